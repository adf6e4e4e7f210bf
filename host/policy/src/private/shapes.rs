//! Finds e-mail addresses, numbers and credentials in text. Names of people have no shape.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::http::TOKEN_SHAPES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Marker {
    Secret,
    Link,
    Email,
    Iban,
    Card,
    Ip,
    Phone,
}

impl Marker {
    pub const ALL: [Self; 7] =
        [Self::Secret, Self::Link, Self::Email, Self::Iban, Self::Card, Self::Ip, Self::Phone];

    pub fn text(self) -> &'static str {
        ["[secret]", "[link]", "[email]", "[iban]", "[card]", "[ip]", "[phone]"][self as usize]
    }
}

/// Hashes of passwords, and what a key with a telling name has as its value in JSON, PHP or prose.
const STORED_SECRETS: &str = r#"(?x-u)
      \$(?:2[abxy]|argon2i?d?|scrypt|[156yPH])\$[A-Za-z0-9./+=$,]{20,}
    | pbkdf2[a-z0-9_:-]*\$[A-Za-z0-9./+=$]{20,}
    | (?i:password|passwd|passwort|secret|token|api[_-]?key|(?:private|access|secret)[_-]?key)
        \\?["']?(?:;s:[0-9]+:|\x20?[:=]\x20?)\\?["']?([^\s"'\\&;,]{6,})
"#;
const LINKS: &str = r#"(?-u)https?://[^\s"'<>]+"#;
const EMAILS: &str = r"(?-u)[A-Za-z0-9._%+'\x80-\xff-]+(?:@|%40|\\u0040)[A-Za-z0-9\x80-\xff-]+(?:\.[A-Za-z0-9\x80-\xff-]+)*\.[A-Za-z]{2,}";
const IBANS: &str = r"(?-u)\b[A-Za-z]{2}[0-9]{2}(?:[\x20-]?[A-Za-z0-9]){11,30}";
/// A run of digits with what people put between them.
const NUMBERS: &str = r"(?-u)[+(]?[0-9](?:(?:[\x20./()-]|\xc2\xa0){0,3}[0-9]){5,}";
const SIXES: &str = r"(?-u)[0-9A-Fa-f]{0,4}:[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:.]*[0-9A-Fa-f]";
const LINK_KEYS: &[&str] = &["auth", "code", "key", "password", "secret", "sig", "token"];

/// Given a match, gives the parts of it that are private.
type Judge = fn(&str, Range<usize>, &mut Vec<(Range<usize>, Marker)>);

#[expect(clippy::expect_used, reason = "the patterns are fixed")]
static FINDERS: LazyLock<[(Regex, Option<Judge>); 7]> = LazyLock::new(|| {
    let judges: [(&str, Option<Judge>); 7] = [
        (TOKEN_SHAPES, None),
        (STORED_SECRETS, None),
        (LINKS, Some(link)),
        (EMAILS, Some(|_, at, found| found.push((at, Marker::Email)))),
        (IBANS, Some(iban)),
        (NUMBERS, Some(numbers)),
        (SIXES, Some(ipv6)),
    ];
    judges.map(|(pattern, judge)| (Regex::new(pattern).expect("a pattern"), judge))
});

/// In order, and without overlaps.
pub fn find(text: &str) -> Vec<(Range<usize>, Marker)> {
    let mut found = Vec::new();
    for (pattern, judge) in &*FINDERS {
        for whole in pattern.find_iter(text.as_bytes()) {
            match judge {
                Some(judge) => judge(text, whole.range(), &mut found),
                // The last group that took part is the secret itself.
                None => {
                    let groups = pattern.captures_at(text.as_bytes(), whole.start());
                    let secret = groups.iter().flat_map(|it| it.iter().flatten()).last();
                    found.extend(secret.map(|it| (it.range(), Marker::Secret)));
                }
            }
        }
    }
    found.sort_by_key(|(at, marker)| (at.start, std::cmp::Reverse(at.end), *marker));
    found.dedup_by(|(later, _), (earlier, _)| {
        let overlaps = later.start < earlier.end;
        earlier.end = earlier.end.max(if overlaps { later.end } else { 0 });
        overlaps
    });
    found
}

/// `text` with a marker in place of each private part.
pub fn scrub(text: &str) -> Cow<'_, str> {
    let (mut scrubbed, mut copied) = (String::new(), 0);
    for (at, marker) in find(text) {
        scrubbed += text.get(copied..text.floor_char_boundary(at.start)).unwrap_or_default();
        scrubbed += marker.text();
        copied = text.ceil_char_boundary(at.end);
    }
    if copied == 0 { text.into() } else { (scrubbed + &text[copied..]).into() }
}

/// One that works as a key: it has a parameter of such a name, or a part that reads as random.
fn link(text: &str, at: Range<usize>, found: &mut Vec<(Range<usize>, Marker)>) {
    let url = text[at.clone()].trim_end_matches(['.', ',', ')', ';', '!', '?']);
    let mut names = url.split(['?', '&', '#']).skip(1).filter_map(|pair| pair.split_once('='));
    let is_key = |name: &str| LINK_KEYS.iter().any(|key| name.to_lowercase().contains(key));
    let is_random = |part: &str| {
        let digits = part.bytes().filter(u8::is_ascii_digit).count();
        part.len() >= 16 && (1..part.len()).contains(&digits)
    };
    let is_uuid =
        |part: &str| part.len() == 36 && part.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let path = url.splitn(4, '/').nth(3).unwrap_or_default();
    if names.any(|(name, _)| is_key(name))
        || path.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
        || path.split(['/', '=', '?', '&']).any(is_uuid)
    {
        found.push((at.start..at.start + url.len(), Marker::Link));
    }
}

/// The match may go on into the next words, so each end of a word is tried.
fn iban(text: &str, at: Range<usize>, found: &mut Vec<(Range<usize>, Marker)>) {
    let is_valid = |end: &usize| {
        let digits: Vec<_> = text[at.start..*end].chars().filter_map(|c| c.to_digit(36)).collect();
        let rotated = digits[4..].iter().chain(&digits[..4]);
        let rest = rotated.fold(0, |rest, it| (rest * if *it > 9 { 100 } else { 10 } + it) % 97);
        let numerals = digits.iter().filter(|it| **it < 10).count();
        rest == 1 && digits.len() >= 15 && numerals >= 10 && !is_in_word(text, *end)
    };
    let end = (at.start + 15..=at.end).rev().find(is_valid);
    found.extend(end.map(|end| (at.start..end, Marker::Iban)));
}

fn is_in_word(text: &str, at: usize) -> bool {
    text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric)
}

fn ipv6(text: &str, at: Range<usize>, found: &mut Vec<(Range<usize>, Marker)>) {
    let is_alone = !is_in_word(text, at.start.wrapping_sub(1)) && !is_in_word(text, at.end);
    if is_alone && at.len() > 6 && text[at.clone()].parse::<Ipv6Addr>().is_ok() {
        found.push((at, Marker::Ip));
    }
}

/// A run may hold several numbers, or a date beside one. The longest that is private wins.
fn numbers(text: &str, at: Range<usize>, found: &mut Vec<(Range<usize>, Marker)>) {
    /// No private number is written in more words.
    const MOST_WORDS: usize = 8;
    let spaces = text[at.clone()].match_indices(' ').map(|(offset, _)| at.start + offset);
    let ends: Vec<_> = spaces.chain([at.end]).collect();
    let (mut start, mut first) = (at.start, 0);
    while first < ends.len() {
        let last = (first..ends.len().min(first + MOST_WORDS)).rev();
        let private = { last }.find_map(|last| Some((last, number(text, start..ends[last])?)));
        found.extend(private.map(|(last, marker)| (start..ends[last], marker)));
        first = private.map_or(first, |(last, _)| last) + 1;
        start = ends[first - 1] + 1;
    }
}

fn number(text: &str, at: Range<usize>) -> Option<Marker> {
    let (written, bytes) = (text.get(at.clone())?, text.as_bytes());
    // Hexadecimal digits and dashes make it part of a hash or UUID.
    let is_part = |at: usize, beyond: usize| {
        bytes.get(at).is_some_and(|it| {
            it.is_ascii_hexdigit()
                || (*it == b'-' && bytes.get(beyond).is_some_and(u8::is_ascii_hexdigit))
        })
    };
    let is_glued = !written.starts_with(['+', '('])
        && is_part(at.start.wrapping_sub(1), at.start.wrapping_sub(2));
    if is_glued || is_part(at.end, at.end + 1) || !written.ends_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let digits: Vec<_> = written.chars().filter_map(|c| c.to_digit(10)).collect();
    let groups: Vec<_> =
        written.split(|c: char| !c.is_ascii_digit()).map(str::len).filter(|it| *it > 0).collect();
    let is_date = matches!(groups[..], [1 | 2, 1 | 2, 4, ..])
        && !written.starts_with('+')
        && written.contains(['.', '/', '-']);
    let is_phone = match written.trim_start_matches('(').as_bytes() {
        [b'+', ..] => {
            (8..=15).contains(&digits.len()) && !(groups.len() == 2 && written.contains('.'))
        }
        [b'0', b'0'..=b'9', ..] => {
            (9..=15).contains(&digits.len()) && !is_date && !written.starts_with("000")
        }
        _ => matches!(groups[..], [3, 3, 4] | [1, 3, 3, 4]),
    };
    if written.parse::<Ipv4Addr>().is_ok() {
        Some(Marker::Ip)
    } else if is_card(&digits, &groups) && !written.contains(['.', '/', '+']) {
        Some(Marker::Card)
    } else {
        is_phone.then_some(Marker::Phone)
    }
}

/// By its first digit, its length, its groups and Luhn's check.
fn is_card(digits: &[u32], groups: &[usize]) -> bool {
    let doubled =
        |(at, digit): (usize, &u32)| if at % 2 == 1 { digit * 2 % 10 + digit / 5 } else { *digit };
    (14..=19).contains(&digits.len())
        && (2..=6).contains(&digits[0])
        && (groups.len() == 1 || groups[..groups.len() - 1].iter().all(|it| *it >= 4))
        && digits.iter().rev().enumerate().map(doubled).sum::<u32>() % 10 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_parts_read_as_markers() {
        for (text, scrubbed) in [
            ("Write to o'neil+x@mail.example.org.", "Write to [email]."),
            ("jörg@bücher.de or a%40b.org", "[email] or [email]"),
            ("call +49 (0)30 1234 5678, or 030/12345678", "call [phone], or [phone]"),
            ("on 2024-05-01 (202) 555-0143 rang", "on 2024-05-01 [phone] rang"),
            ("DE89 3704 0044 0532 0130 00 is mine", "[iban] is mine"),
            ("order 7 4111 1111 1111 1111 12/27", "order 7 [card] 12/27"),
            ("from 192.0.2.1 and 2001:db8::7.", "from [ip] and [ip]."),
            ("see https://example.org/reset/6-cgk1x2-64766d767251aa3b/.", "see [link]."),
            ("https://example.org/?access_token=abc", "[link]"),
            (r#"s:10:"secret_key";s:8:"hunter22";"#, r#"s:10:"secret_key";s:8:"[secret]";"#),
            ("Password: hunter22 ok", "Password: [secret] ok"),
        ] {
            assert_eq!(scrub(text), scrubbed);
        }
    }

    #[test]
    fn ordinary_text_stays() {
        for text in [
            "2024-05-01 10:30:00+02 and 01.02.2024 09:15",
            "order 100015 for 1,234,567.89, version 1.2.3, at 1714559400000",
            "https://example.org/2024/05/a-long-title-of-a-post?page=2",
            "0f8bf257-0123-4567-8901-234567890123 std::vector +12.3456789",
            "4111 1111 1111 1112 @home",
        ] {
            assert_eq!(scrub(text), text);
        }
    }
}
