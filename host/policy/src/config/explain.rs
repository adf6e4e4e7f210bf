//! Rewords what the TOML parser and serde report. No message repeats a value, which may be a secret.

use super::values::DATE_FORMS;
use crate::text::{is_hidden, nearest, prefix};

pub(super) const BACKSLASH: &str =
    "backslashes do not separate folders here; write the path with `/`, like \"data/shop.db\"";

pub(super) fn explain(error: &toml::de::Error, text: &str) -> String {
    let message = error.message();
    let span = error.span().unwrap_or_default();
    let start = prefix(text, span.start).rfind('\n').map_or(0, |at| at + 1);
    let line = text[start..].lines().next().unwrap_or_default().trim_matches([' ', '\t']);
    if message.starts_with("duplicate key") {
        let key = text.get(span).unwrap_or_default();
        return format!("`{key}` appears twice; merge the two or remove one");
    }
    if line.starts_with("[[") {
        return "a heading has single brackets, like [connections.shop]".into();
    }
    let is_syntax = toml::from_str::<toml::Table>(text).is_err();
    if is_syntax { syntax(message, line) } else { shape(message) }
}

fn syntax(message: &str, line: &str) -> String {
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let key = line.split('=').next().unwrap_or_default().trim();
    let is_bare_value = says(&["must be quoted", "invalid float", "invalid date", "invalid time"]);
    let advice = if says(&["carriage return"]) {
        "a line ends in a lone carriage return; save the file with LF or CRLF line endings"
    } else if says(&["escape", "unicode"]) && line.starts_with("redact") {
        "a backslash in double quotes starts an escape; put the pattern in single quotes, like '\\d+'"
    } else if says(&["escape", "unicode"]) {
        BACKSLASH
    } else if line.contains(['“', '”', '„', '‘', '’']) {
        "the line has typographic quotes; use straight ones, like \"text\""
    } else if line.contains(|c: char| c != '\t' && (is_hidden(c) || c == '\u{a0}')) {
        "the line has a non-breaking space or hidden character; type it again"
    } else if line.starts_with("//") || line.starts_with(';') {
        "a comment starts with `#`"
    } else if is_bare_value && key.ends_with("expires") {
        return format!("this is not a date; {DATE_FORMS}");
    } else if is_bare_value {
        "text needs quotes, like \"10s\" or [\"orders\"]"
    } else if says(&["invalid basic string", "invalid literal string"]) {
        "the closing quote is missing"
    } else if says(&["key with no value"]) {
        "expected `key = value`"
    } else if says(&["invalid unquoted key"]) {
        "a name with accents or punctuation needs quotes, like [connections.\"läden\"]"
    } else if says(&["unclosed table"]) {
        "a heading is a name without spaces in brackets, like [connections.my-shop]"
    } else if says(&["unexpected key or value"]) {
        "the value is followed by more text; write numbers like 1000 and lists like [\"a\", \"b\"]"
    } else {
        message
    };
    advice.into()
}

/// serde lists the valid keys between backticks.
fn shape(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field") || message.starts_with("unknown variant") {
        let key = quoted.next().unwrap_or_default();
        let valid: Vec<_> = quoted.collect();
        return match nearest(key, valid.iter().copied()) {
            _ if ["password", "token"].contains(&key) => {
                format!(
                    "guard.toml holds no `{key}`; say where it is kept, like `secret = {{ env = \"NAME\" }}`"
                )
            }
            Some(meant) => format!("unknown key `{key}`; did you mean `{meant}`?"),
            None => format!("unknown key `{key}`; the keys here are {}", valid.join(", ")),
        };
    }
    let Some((_, expected)) = message.rsplit_once(", expected ") else {
        return message.replace("missing field", "missing key");
    };
    let expected = match expected {
        "a sequence" => "a list; write it in brackets, like [\"orders\"]",
        "u64" => "a whole number without quotes, like 1000",
        "a string" => "text; put it in quotes",
        "a boolean" => "true or false, without quotes",
        _ if expected == "a map" || expected.starts_with("struct ") => {
            "a table, like { key = \"value\" }"
        }
        _ => expected,
    };
    format!("expected {expected}")
}
