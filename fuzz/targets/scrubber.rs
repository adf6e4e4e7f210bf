//! A secret survives no surroundings and no chunking.
//!
//! An input is four bytes that choose padding and chunks, the secret, a line break and a body in
//! which each `$` stands for the secret.

#![no_main]

use std::sync::LazyLock;

use leine_policy::config::Connection;
use leine_policy::http::{Request, Scrubber, permit_read};
use leine_policy::rights::Access;
use serde_json::json;

/// A stream holds back the last 32 KiB, and first lets go of text at 288 KiB.
const PADDINGS: [usize; 2] = [256 << 10, 288 << 10];
const REPLACEMENTS: [&str; 2] = ["[redacted]", "\u{fffd}"];

static REQUEST: LazyLock<Request> = LazyLock::new(|| {
    let connection = Connection {
        url: Some("http://127.0.0.1:1".into()),
        read: vec!["logs".into()],
        ..Connection::default()
    };
    let route = json!({ "read": "logs", "path": "/log", "stream": true });
    let service = serde_json::from_value(json!({ "auth": "none", "routes": { "log": route } }));
    permit_read(&Access::assumed(&connection, &[]), &service.unwrap(), "log", "{}").unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [padding, shift, first, second, rest @ ..] = input else { return };
    let Some(end) = rest.iter().position(|byte| *byte == b'\n') else { return };
    let Ok(secret) = str::from_utf8(&rest[..end]).map(str::trim) else { return };
    if !(4..200).contains(&secret.len()) || secret.contains(char::is_control) {
        return;
    }
    let body = rest[end..].split(|byte| *byte == b'$').collect::<Vec<_>>().join(secret.as_bytes());
    let scrubber = Scrubber::new(&Connection::default(), Some(secret)).unwrap();
    let mut stream = REQUEST.scrubbing(&scrubber);
    let padding = PADDINGS.get(usize::from(*padding)).map(|bytes| bytes - usize::from(*shift));
    let mut scrubbed = stream.push(&vec![b'\n'; padding.unwrap_or_default()]);
    for chunk in body.chunks(usize::from(*first) + 1) {
        chunk.chunks(usize::from(*second) + 1).for_each(|chunk| scrubbed += &stream.push(chunk));
    }
    if padding.is_some() {
        (0..32).for_each(|_| scrubbed += &stream.push(&[b'\n'; 1024]));
    }
    scrubbed += &stream.finish();
    // What the scrubber itself writes may spell a secret by chance.
    let kept = REPLACEMENTS.iter().fold(scrubbed, |text, own| text.replace(own, "\n"));
    assert!(!kept.contains(secret));
});
