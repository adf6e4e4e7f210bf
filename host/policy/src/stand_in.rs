//! Tokens that stand in for personal data.

use std::collections::BTreeMap;
use std::ops::Range;

const PREFIX: &str = "[tok_";
/// The hexadecimal digits in a token.
pub const DIGITS: usize = 16;

pub fn token(digits: &str) -> String {
    format!("{PREFIX}{digits}]")
}

fn positions(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(PREFIX).filter_map(|(start, _)| {
        let digits = start + PREFIX.len();
        let (last, hex) = text.as_bytes().get(digits..=digits + DIGITS)?.split_last()?;
        let is_token = *last == b']' && hex.iter().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        is_token.then_some(start..digits + DIGITS + 1)
    })
}

/// Every token in `text`, brackets included.
pub fn find_tokens(text: &str) -> Vec<&str> {
    positions(text).map(|range| &text[range]).collect()
}

/// Swaps each token that `values` knows for its value, in one pass.
pub fn replace_tokens(text: &str, values: &BTreeMap<String, String>) -> String {
    let mut replaced = String::with_capacity(text.len());
    let mut copied = 0;
    for range in positions(text) {
        if let Some(value) = values.get(&text[range.clone()]) {
            replaced.push_str(&text[copied..range.start]);
            replaced.push_str(value);
            copied = range.end;
        }
    }
    replaced + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_tokens_are_replaced() {
        let text = "to [tok_0123456789abcdef], not [tok_0123] or [tok_ü123456789abcde]";
        assert_eq!(find_tokens(text), ["[tok_0123456789abcdef]"]);
        let values = BTreeMap::from([(token("0123456789abcdef"), "Ann".to_owned())]);
        assert_eq!(
            replace_tokens(text, &values),
            "to Ann, not [tok_0123] or [tok_ü123456789abcde]"
        );
    }
}
