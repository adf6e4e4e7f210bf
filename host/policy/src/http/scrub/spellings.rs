//! The forms in which a secret or a stand-in's value comes back from a service.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use url::Url;

use crate::http::parameter::{Escaping, phone};
use crate::http::template::percent_encoded;

/// Encodings and parts shorter than this would match by chance.
const SHORTEST_DERIVED: usize = 8;

fn escaped(text: &str) -> BTreeSet<String> {
    let json = serde_json::Value::from(text).to_string();
    let json = &json[1..json.len() - 1];
    let ascii_json = json.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    let percent = percent_encoded(text);
    let lower_percent = percent.split('%').enumerate().map(|(index, part)| match index {
        0 => part.to_owned(),
        _ => format!("%{}{}", part[..2].to_lowercase(), &part[2..]),
    });
    let entities = Escaping::Entities.apply(text);
    BTreeSet::from([
        text.to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        ascii_json.collect(),
        lower_percent.collect(),
        percent.replace("%2F", "/"),
        percent_encoded(&percent),
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        entities.replace('"', "&quot;").replace('\'', "&#39;"),
        entities.replace('"', "&quot;").replace('\'', "&#x27;"),
        Escaping::Markdown.apply(text),
        text.replace('\'', r"'\''"),
        text.replace('\n', "\r\n"),
        entities,
        percent,
    ])
}

/// The base64 digits that `text` alone decides, wherever it stands in what was encoded.
fn inside_base64(text: &str) -> impl Iterator<Item = String> {
    (0..3usize).flat_map(move |before| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], text.as_bytes()].concat());
        let digits = encoded.get((before * 8).div_ceil(6)..(before + text.len()) * 8 / 6);
        let digits = digits.unwrap_or_default();
        [digits.to_owned(), digits.replace('+', "-").replace('/', "_")]
    })
}

pub(super) fn of_secret(secret: &str, user: Option<&str>) -> BTreeSet<String> {
    let secret = secret.trim();
    let mut parts = vec![secret.to_owned()];
    if let Some(url) = Url::parse(secret).ok().filter(Url::has_host) {
        let is_long = |part: &String| part.len() >= 2 * SHORTEST_DERIVED;
        let segments = url.path().split('/').map(str::to_owned);
        parts.extend(segments.chain(url.query().map(str::to_owned)).filter(is_long));
        // Short of a date or a version, any value in the query may be the key.
        let is_key = |value: &String| is_long(value) || value.chars().any(char::is_alphabetic);
        let values = url.query_pairs().map(|(_, value)| value.into_owned());
        parts.extend(values.filter(|value| value.len() >= SHORTEST_DERIVED && is_key(value)));
    }
    let mut spellings: BTreeSet<_> = parts.iter().flat_map(|part| escaped(part)).collect();
    for part in &parts {
        let whole = [BASE64_STANDARD.encode(part), hex::encode(part), hex::encode_upper(part)];
        spellings
            .extend(inside_base64(part).chain(whole).filter(|it| it.len() >= SHORTEST_DERIVED));
    }
    spellings.extend(user.map(|user| BASE64_STANDARD.encode(format!("{user}:{secret}"))));
    spellings.remove("");
    spellings
}

pub(super) fn of_value(value: &str) -> BTreeSet<String> {
    let value = value.trim().replace("\r\n", "\n");
    let mut spellings = escaped(&value);
    spellings.extend([value.to_lowercase(), value.to_uppercase()]);
    let number = phone(&value);
    let bare = number.as_ref().map_or(value.as_str(), |number| &number[1..]);
    // Ids of messages often hold their recipient.
    spellings.extend(inside_base64(bare).filter(|digits| digits.len() >= SHORTEST_DERIVED));
    spellings.insert(bare.to_owned());
    spellings.extend(number.iter().flat_map(|number| [percent_encoded(number), number.clone()]));
    spellings.remove("");
    spellings
}
