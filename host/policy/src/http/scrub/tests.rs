use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

const SECRET: &str = "s3cr3t/K+y &<ü>\"x9Qw";
const TOKEN: &str = "[tok_0123456789abcdef]";

fn scrubber(secret: &str, redact: &[&str]) -> Scrubber {
    let redact = redact.iter().map(|pattern| (*pattern).to_owned()).collect();
    let connection = Connection { user: Some("agent".into()), redact, ..Connection::default() };
    Scrubber::new(&connection, Some(secret)).unwrap()
}

fn streamed(mut stream: Scrubbing, text: &str, chunk: usize) -> String {
    let scrubbed: String = text.as_bytes().chunks(chunk).map(|bytes| stream.push(bytes)).collect();
    scrubbed + &stream.finish()
}

#[test]
fn a_secret_goes_in_its_usual_encodings() {
    let scrubber = scrubber(SECRET, &[]);
    for spelling in [
        SECRET,
        "s3cr3t%2FK%2By%20%26%3C%C3%BC%3E%22x9Qw",
        "s3cr3t%2fK%2by%20%26%3c%c3%bc%3e%22x9Qw",
        "s3cr3t%2FK%2By+%26%3C%C3%BC%3E%22x9Qw",
        r#"s3cr3t/K+y &<\u00fc>\"x9Qw"#,
        "s3cr3t/K+y &amp;&lt;ü&gt;&quot;x9Qw",
        &hex::encode(SECRET),
        &BASE64_STANDARD.encode(SECRET),
        &BASE64_STANDARD.encode(format!("agent:{SECRET}")),
    ] {
        assert_eq!(scrubber.scrub(&format!("a {spelling} b")), "a [redacted] b", "{spelling}");
    }
    for before in ["x", "xy", "xyz"] {
        let scrubbed = scrubber.scrub(&BASE64_URL_SAFE_NO_PAD.encode(format!("{before}{SECRET}!")));
        assert!(scrubbed.replace(REDACTED, "").len() <= 8, "{scrubbed}");
    }
}

#[test]
fn the_parts_of_a_secret_url_go_too() {
    let scrubber =
        scrubber("https://h.example/flows/0a1b2c3d4e5f6a7b8c9d/run?v=2016-06-01&k=Zk9-qq7Lw", &[]);
    assert_eq!(
        scrubber.scrub("0a1b2c3d4e5f6a7b8c9d, Zk9-qq7Lw, 2016-06-01"),
        "[redacted], [redacted], 2016-06-01"
    );
}

#[test]
fn other_credentials_go_by_their_shape() {
    let scrubber = scrubber(SECRET, &[]);
    let key =
        ["-----BEGIN RSA PRIVATE KEY-----", "[2027-01-02] MIIE", "-----END RSA PRIVATE KEY-----"];
    for (text, scrubbed) in [
        (format!("x ghp_{} y", "a1".repeat(18)), "x [redacted] y"),
        (format!("xoxb-{}", "12-ab".repeat(5)), "[redacted]"),
        (format!("AKIA{}", "A2".repeat(8)), "[redacted]"),
        (key.join("\n") + "\nnext", "[redacted]\nnext"),
        ("git clone https://bob:hunter2@h/r".into(), "git clone https://bob:[redacted]@h/r"),
        (
            "-H 'Authorization: Basic Ym9iOmh1bnRlcjI='".into(),
            "-H 'Authorization: Basic [redacted]'",
        ),
        ("DB_PASSWORD=hunter2 make".into(), "DB_PASSWORD=[redacted] make"),
    ] {
        assert_eq!(scrubber.scrub(&text), scrubbed);
    }
    let ordinary =
        "commit 1134567890abcdef1234567890abcdef12345678 at http://h:8080/a@b: bad token: x";
    assert_eq!(scrubber.scrub(ordinary), ordinary);
}

#[test]
fn colours_links_and_console_notes_do_not_hide_a_secret() {
    let text =
        "a hun\x1b[1;31mter\x1b[8mha:////4Kz+x==\x1b[0m2-h\x1b]8;;http://h\x07un\x1b(Bter2\x1b[m b";
    for chunk in 1..8 {
        let stream = scrubber("hunter2-hunter2", &[]).stream(false);
        assert_eq!(streamed(stream, text, chunk), "a [redacted] b");
    }
}

#[test]
fn overlapping_matches_leave_nothing() {
    assert_eq!(scrubber("abcdefgh", &["xab", "ghij", "q*"]).scrub("-xabcdefghij-"), "-[redacted]-");
}

#[test]
fn no_cut_between_batches_changes_the_result() {
    let scrubber = scrubber(SECRET, &["^pin \\d+$"]);
    let middle = format!("ü {SECRET}\npin 1234\nx pin 1\npassword=hunter2 €");
    for shift in (0..middle.len()).step_by(3) {
        let (before, after) = (" ".repeat(BATCH - shift), " ".repeat(2 * WINDOW));
        let text = format!("{before}{middle}{after}");
        let scrubbed = streamed(scrubber.stream(false), &text, BATCH + WINDOW);
        assert_eq!(scrubbed.trim(), "ü [redacted]\n[redacted]\nx pin 1\npassword=[redacted] €");
        assert!(scrubbed.starts_with(&before) && scrubbed.ends_with(&after));
    }
}

#[test]
fn a_giant_line_takes_bounded_memory_and_a_giant_match_goes_whole() {
    let mut stream = scrubber(SECRET, &["key .*"]).stream(false);
    let mut scrubbed = stream.push(b"a key ");
    for _ in 0..100 {
        scrubbed += &stream.push(&[b'z'; 10_000]);
        assert!(stream.text.len() < WINDOW + BATCH);
    }
    scrubbed += &stream.push(b"\nnext");
    assert_eq!(scrubbed + &stream.finish(), "a [redacted]\nnext");
}

#[test]
fn no_offset_yields_a_piece_of_a_secret() {
    let scrubber = scrubber("first-half\nsecond-half", &[]);
    let log = "first-half\nsecond-half\n".repeat(1500) + "end\n";
    for offset in 1..24 {
        let scrubbed = streamed(scrubber.stream(true), &log[offset..], 4096);
        assert_eq!(scrubbed.replace(REDACTED, "").trim(), "end");
    }
    assert_eq!(streamed(scrubber.stream(true), "ond-half\nend\n", 4096), "");
}

#[test]
fn a_value_that_is_read_back_is_its_token_again() {
    let scrub = |value: &str, text: &str| {
        let tokens = Tokens::from([(TOKEN.to_owned(), value.to_owned())]);
        scrubber(SECRET, &[]).with_stand_ins(&tokens).unwrap().scrub(text).replace(TOKEN, "T")
    };
    assert_eq!(scrub("+49 170 1234567", "+49 170 1234567, +491701234567, 491701234567"), "T, T, T");
    assert_eq!(
        scrub("Ann@Example.com", "<mailto:ann@example.com|Ann%40Example.com>"),
        "<mailto:T|T>"
    );
    assert_eq!(scrub("Black & <White>", "Black &amp; &lt;White&gt;"), "T");
    assert_eq!(scrub("+49 170 1234567", "id.HBgMNDkxNzAxMjM0NTY3FQIA"), "id.HBgMTFQIA");
    assert_eq!(scrub("Al", "Also, Al is normal"), "Also, T is normal");
}
