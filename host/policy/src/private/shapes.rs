//! Finds e-mail addresses, numbers and credentials in cells and in HTTP replies. Names in prose have no shape.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{listed, name_words, numbers, patterns};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Marker {
    Secret,
    Link,
    Email,
    Iban,
    Card,
    Ip,
    Phone,
    /// A name, address, birthday or social security number.
    Private,
}

impl Marker {
    pub const ALL: [Self; 8] = [
        Self::Secret,
        Self::Link,
        Self::Email,
        Self::Iban,
        Self::Card,
        Self::Ip,
        Self::Phone,
        Self::Private,
    ];

    pub fn text(self) -> &'static str {
        match self {
            Self::Secret => "[secret]",
            Self::Link => "[link]",
            Self::Email => "[email]",
            Self::Iban => "[iban]",
            Self::Card => "[card]",
            Self::Ip => "[ip]",
            Self::Phone => "[phone]",
            Self::Private => "[private]",
        }
    }
}

pub type Found = (Range<usize>, Marker);

/// One kind of private text.
pub struct Shape {
    pattern: Regex,
    /// Every match has one of these ASCII characters, so most texts need no search.
    clues: u128,
    verdict: Verdict,
}

enum Verdict {
    /// Every match is private, or its last group if it has any.
    Always(Marker),
    /// Gives what is private at a match.
    Judged(fn(&[u8], Range<usize>) -> Option<Found>),
}

#[expect(clippy::expect_used, reason = "the patterns are fixed")]
fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

pub static CREDENTIALS: LazyLock<[Shape; 2]> = LazyLock::new(|| {
    [
        Shape::new(patterns::TOKENS, b"-_.:=/1ABE", Verdict::Always(Marker::Secret)),
        Shape::new(patterns::STORED_SECRETS, b"$:=>", Verdict::Always(Marker::Secret)),
    ]
});

pub static PERSONAL: LazyLock<[Shape; 8]> = LazyLock::new(|| {
    const DIGITS: &[u8] = b"0123456789";
    [
        Shape::new(patterns::LINKS, b"/?%", Verdict::Judged(link)),
        Shape::new(patterns::EMAILS, b"@%&\\", Verdict::Judged(email)),
        Shape::new(patterns::IBANS, DIGITS, Verdict::Judged(numbers::iban)),
        Shape::new(patterns::NUMBERS, DIGITS, Verdict::Judged(numbers::number)),
        Shape::new(patterns::NAMED_PHONES, DIGITS, Verdict::Always(Marker::Phone)),
        Shape::new(patterns::IPV4, DIGITS, Verdict::Judged(numbers::ipv4)),
        Shape::new(patterns::IPV6, b":", Verdict::Judged(numbers::ipv6)),
        Shape::new(patterns::PERSONAL_FIELDS, b":=>", Verdict::Always(Marker::Private)),
    ]
});

/// A bit for each ASCII character in `text`. Other bytes set some too, which only costs a search.
fn characters(text: &[u8]) -> u128 {
    text.iter().fold(0, |seen, byte| seen | 1 << (byte % 128))
}

impl Shape {
    fn new(pattern: &str, clues: &[u8], verdict: Verdict) -> Self {
        Self { pattern: compiled(pattern), clues: characters(clues), verdict }
    }

    /// The first private part whose match starts at `from` or later.
    pub fn find_at(&self, text: &[u8], mut from: usize) -> Option<Found> {
        loop {
            let whole = self.pattern.find_at(text, from)?;
            match self.verdict {
                Verdict::Always(marker) if self.pattern.captures_len() == 1 => {
                    return Some((whole.range(), marker));
                }
                Verdict::Always(marker) => {
                    let groups = self.pattern.captures_at(text, whole.start())?;
                    let value = groups.iter().flatten().last()?;
                    let text = str::from_utf8(value.as_bytes())
                        .unwrap_or_default()
                        .trim_end_matches([' ', '.', ';']);
                    if !listed(patterns::NO_VALUES, &text.to_lowercase()) {
                        return Some((value.range(), marker));
                    }
                    from = value.start();
                }
                Verdict::Judged(judge) => match judge(text, whole.range()) {
                    None if whole.len() > numbers::LONGEST => from = whole.end(),
                    // Its next word may be the start of something private.
                    None => {
                        let mut rest = whole.as_bytes().iter().skip(1);
                        from = whole.start()
                            + 1
                            + rest.position(|it| b" /-,;".contains(it)).unwrap_or(whole.len() - 1)
                    }
                    found => return found,
                },
            }
        }
    }
}

/// In order, and without overlaps.
pub fn find(text: &str) -> Vec<Found> {
    let (text, mut found) = (text.as_bytes(), Vec::new());
    let present = characters(text);
    for shape in CREDENTIALS.iter().chain(&*PERSONAL).filter(|it| it.clues & present != 0) {
        found.extend(std::iter::successors(shape.find_at(text, 0), |(last, _)| {
            shape.find_at(text, last.end)
        }));
    }
    found.sort_by_key(|(at, marker)| (at.start, std::cmp::Reverse(at.end), *marker));
    found.dedup_by(|(later, _), (earlier, _)| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    found
}

/// `text` with a marker in place of each private part.
pub fn scrub(text: &str) -> Cow<'_, str> {
    let found = find(text);
    if found.is_empty() {
        return text.into();
    }
    let mut changes: Vec<_> =
        found.iter().map(|(at, marker)| (at.clone(), marker.text())).collect();
    changes.extend(telling_lengths(text, &found).map(|at| (at, "?")));
    changes.sort_by_key(|(at, _)| at.start);
    let (mut scrubbed, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, replacement) in changes {
        if let Some(kept) = text.get(copied..text.floor_char_boundary(at.start)) {
            scrubbed.extend([kept, replacement]);
        }
        copied = copied.max(text.ceil_char_boundary(at.end));
    }
    (scrubbed + &text[copied..]).into()
}

/// The lengths that PHP has put before those of its strings that hold something private.
fn telling_lengths(text: &str, found: &[Found]) -> impl Iterator<Item = Range<usize>> {
    static HEADS: LazyLock<Regex> = LazyLock::new(|| compiled(patterns::PHP_STRINGS));
    HEADS.captures_iter(text.as_bytes()).filter_map(move |head| {
        let (start, digits) = (head.get(0)?.end(), head.get(1)?.range());
        let (next, _) = found.get(found.partition_point(|(at, _)| at.start < start))?;
        (next.start - start < text[digits.clone()].parse().ok()?).then_some(digits)
    })
}

/// Images for dense screens have names like `logo@2x.png`.
fn email(text: &[u8], at: Range<usize>) -> Option<Found> {
    let is_image = [".png", ".jpg", ".jpeg", ".webp", ".gif", ".svg"]
        .iter()
        .any(|end| text[at.clone()].ends_with(end.as_bytes()));
    (!is_image).then_some((at, Marker::Email))
}

/// One that works as a key: it has a parameter of such a name, or a part that reads as random.
fn link(text: &[u8], at: Range<usize>) -> Option<Found> {
    const WORDS: &str = "auth code otp pass pwd sig sid";
    const STEMS: &[&str] =
        &["apikey", "authorization", "passw", "secret", "sess", "signature", "ticket", "token"];
    let url = String::from_utf8_lossy(&text[at.clone()]);
    let kept = url.trim_end_matches(['.', ',', ')', ';', '!', '?', '\\']);
    let length = kept.len();
    let escapes =
        [("\\u0026", "&"), ("%26", "&"), ("%2F", "/"), ("%3A", ":"), ("%3D", "="), ("%3F", "?")];
    let kept = escapes.iter().fold(Cow::from(kept), |url, (escape, sign)| {
        if url.contains(escape) { url.replace(escape, sign).into() } else { url }
    });
    let kept = &*kept;
    let mut names = kept.split(['?', '&', '#']).skip(1).filter_map(|pair| pair.split_once('='));
    let is_key = |name: &str| {
        let words = name_words(name);
        words.iter().any(|word| {
            listed(WORDS, word) || word.ends_with("key") || STEMS.iter().any(|it| word.contains(it))
        })
    };
    let is_random = |part: &str| {
        let count = |test: fn(&u8) -> bool| part.bytes().filter(test).count();
        let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
        let is_mixed = capitals * 4 > part.len() && count(u8::is_ascii_lowercase) > 1;
        (part.len() >= 16 && (1..part.len()).contains(&digits)) || (part.len() >= 10 && is_mixed)
    };
    let from_host = kept
        .split_once(':')
        .filter(|_| !kept.starts_with("www."))
        .map_or(kept, |it| it.1.trim_start_matches(['/', '\\']));
    let path = from_host.split_once(['/', '?', '#']).unwrap_or_default().1;
    let is_private = names.any(|(name, _)| is_key(name))
        || path.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
        || path.split(['/', '=', '?', '&', '\\', '.', '#']).any(is_uuid);
    is_private.then(|| (at.start..at.end - (url.len() - length), Marker::Link))
}

pub fn is_uuid(value: &str) -> bool {
    value.split('-').map(str::len).eq([8, 4, 4, 4, 12])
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
            (r#"s:10:"secret_key";s:8:"hunter22";"#, r#"s:10:"secret_key";s:?:"[secret]";"#),
            (
                "(192.0.2.1/24) to 8.8.8.8-8.8.4.4, ip:2001:db8::7",
                "([ip]/24) to [ip]-[ip], ip:[ip]",
            ),
            ("Tel. 612 345 678, SSN 078-05-1120", "Tel. [phone], SSN [private]"),
            (
                r#"{"last_name": "De Vries", "password": "a b"}"#,
                r#"{"last_name": "[private]", "password": "[secret]"}"#,
            ),
            (
                "id: 7\nstreet:\n- Old Lane\n- New Lane\nplan: pro",
                "id: 7\nstreet:\n- [private]\nplan: pro",
            ),
            (
                "first_name=Anna&plan=pro {'street': 'Old Lane 4'}",
                "first_name=[private]&plan=pro {'street': '[private]'}",
            ),
            (
                r#"password: "two words", <pwd>abc</pwd>"#,
                r#"password: "[secret]", <pwd>[secret]</pwd>"#,
            ),
            ("street: |\n  Old Lane 4\nplan: pro", "street: |\n  [private]\nplan: pro"),
            (
                r"j\u00f6rg@b\u00fccher.de 030\/12345678 To=%2B491711234567",
                "[email] [phone] To=%2B[phone]",
            ),
            (
                "请联系anna@example.org谢谢 {'phone1': '2025550143'}",
                "请联系[email]谢谢 {'phone1': '[phone]'}",
            ),
            ("next=https%3A%2F%2Fexample.org%2F9f8a7b6c5d4e3f2a1b0c", "next=[link]"),
            (
                r#"{"cvv":123,"password":["old one","new one"]}"#,
                r#"{"cvv":[secret],"password":["[secret]"]}"#,
            ),
            (
                "user%5Bpassword%5D=hunter22&a=1 **Kennwort:** hunter22",
                "user%5Bpassword%5D=[secret]&a=1 **Kennwort:** [secret]",
            ),
            (
                "User(firstName=Anna, plan=pro) 4111+1111+1111+1111",
                "User(firstName=[private], plan=pro) [card]",
            ),
            (
                r#"{"street1":"Unknown Soldier Rd"} [phone] => 2025550143"#,
                r#"{"street1":"[private]"} [phone] => [phone]"#,
            ),
            ("Password:  hunter22 ok", "Password:  [secret] ok"),
            (r#"{"password": "it's so"}"#, r#"{"password": "[secret]"}"#),
            ("card-4111111111111111exp, 4111 1111 1111 1111-12/27", "card-[card]exp, [card]-12/27"),
            ("2024-05-01/0171 1234567 or +1.2025550143", "2024-05-01/[phone] or [phone]"),
            ("DE 89 3704 0044 0532 0130 00, DE89370400440532013000EUR", "[iban], [iban]EUR"),
            ("www.example.org?t=9f8a7b6c5d4e3f2a1b0c app://in?code=7", "[link] [link]"),
            ("2001:db8:5e00::/64 and 192.168.001.010", "[ip]/64 and [ip]"),
            (
                "BEGIN:VCARD\nADR;TYPE=HOME:;;Old Lane\nEND",
                "BEGIN:VCARD\nADR;TYPE=HOME:[private]\nEND",
            ),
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
            r#"10:30:00 +0200 1234 ms, iPhone 15 2024-05-01, 08.00-12.00 13.00-17.00, {"is_secret":false}"#,
            "10:05:07 2024-05-01, 09:00 01.02.2024, 01.02.24 - 05.02.24, 01/02/2024 1234",
            "Chrome/120.0.0.0 Face::add logo@2x.png https://example.org/?barcode=1&design=blue",
        ] {
            assert_eq!(scrub(text), text);
        }
    }
}
