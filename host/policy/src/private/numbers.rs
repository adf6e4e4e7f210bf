//! Tells phone, card and account numbers and IP addresses from other numbers.

use std::net::Ipv6Addr;
use std::ops::Range;

use super::shapes::{Found, Marker};

/// No private number is written with more.
pub const LONGEST: usize = 64;

fn is(text: &[u8], at: usize, test: fn(&u8) -> bool) -> bool {
    text.get(at).is_some_and(test)
}

/// Whether the byte at `at`, or one at `beyond` behind a dot, goes on with digits.
fn has_more_digits(text: &[u8], at: usize, beyond: usize) -> bool {
    is(text, at, u8::is_ascii_digit)
        || (text.get(at) == Some(&b'.') && is(text, beyond, u8::is_ascii_digit))
}

/// Whether a hash or UUID goes on in `rest`, the bytes beside a number from the nearest on.
fn has_more_hex<'t>(rest: impl Iterator<Item = &'t u8> + Clone) -> bool {
    let has_dash = rest.clone().next() == Some(&b'-');
    let word =
        rest.skip(usize::from(has_dash)).take(LONGEST).take_while(|it| it.is_ascii_alphanumeric());
    word.clone().count() > if has_dash { 3 } else { 0 } && { word }.all(u8::is_ascii_hexdigit)
}

/// Where a number that starts at `start` could end, the last place first.
fn word_ends(text: &[u8], start: usize, is_part: fn(&u8) -> bool) -> impl Iterator<Item = usize> {
    let is_inside = |it: &&u8| is_part(it) || b" +./()\\-".contains(it) || !it.is_ascii();
    let length = text[start..].iter().take(LONGEST).take_while(is_inside).count();
    (start + 1..=start + length)
        .rev()
        .filter(move |end| is_part(&text[end - 1]) && !is(text, *end, is_part))
}

pub fn iban(text: &[u8], at: Range<usize>) -> Option<Found> {
    let is_valid = |end: &usize| {
        let signs = text[at.start..*end].iter().filter(|it| it.is_ascii_alphanumeric());
        let compact: String = signs.map(|it| char::from(it.to_ascii_uppercase())).collect();
        compact.parse::<iban::Iban>().is_ok()
    };
    if is(text, at.start.wrapping_sub(1), u8::is_ascii_digit) {
        return None;
    }
    let mut ends = word_ends(text, at.start, u8::is_ascii_alphanumeric)
        .chain(word_ends(text, at.end, u8::is_ascii_digit))
        .filter(|end| *end >= at.end);
    Some((at.start..ends.find(is_valid)?, Marker::Iban))
}

pub fn ipv4(text: &[u8], at: Range<usize>) -> Option<Found> {
    // A port may follow a dot, as it does in the output of BSD's tools.
    let is_part = has_more_digits(text, at.start.wrapping_sub(1), at.start.wrapping_sub(2))
        || is(text, at.end, u8::is_ascii_digit);
    let (before, written) = (&text[..at.start], str::from_utf8(&text[at.clone()]).ok()?);
    let is_version =
        [&b"ersion "[..], b"ersion=", b"ersion: ", b" v"].iter().any(|lead| before.ends_with(lead))
            || (before.ends_with(b"/") && !before.ends_with(b"//") && written.ends_with(".0.0"));
    let is_valid = written.split('.').all(|it| it.parse::<u8>().is_ok());
    (is_valid && !is_part && !is_version).then_some((at, Marker::Ip))
}

pub fn ipv6(text: &[u8], mut at: Range<usize>) -> Option<Found> {
    // The colon of a label such as `ip:` belongs to no address.
    if is(text, at.start.wrapping_sub(1), u8::is_ascii_alphanumeric) {
        at.start += text[at.clone()].iter().position(|it| *it == b':')? + 1;
    }
    let written = str::from_utf8(&text[at.clone()]).ok()?;
    let without_port = written.rsplit_once(':').unwrap_or_default().0;
    let is_valid = [written, without_port].iter().any(|it| it.parse::<Ipv6Addr>().is_ok())
        && written.contains(|c: char| c.is_ascii_digit());
    (is_valid && at.len() > 6 && !is(text, at.end, u8::is_ascii_alphanumeric))
        .then_some((at, Marker::Ip))
}

/// A run may hold several numbers, or a date beside one. The longest that is private wins.
pub fn number(text: &[u8], at: Range<usize>) -> Option<Found> {
    let (before, earlier) = (at.start.wrapping_sub(1), at.start.wrapping_sub(2));
    let first = text[at.clone()].iter().take_while(|it| it.is_ascii_digit()).count();
    let follows_digits =
        is(text, earlier, u8::is_ascii_digit) && is(text, before, |it| b":/-".contains(it));
    let is_glued = has_more_digits(text, before, earlier)
        || has_more_hex(text[..at.start].iter().rev())
        || (follows_digits && first < 3);
    // Only 0, or the 1 of North America, can start so short a group.
    let can_start = first > 2
        || (first == 2 && text[at.start] == b'0')
        || (first == 1
            && is(text, at.start + 4, u8::is_ascii_digit)
            && is(text, at.start + 3, u8::is_ascii_digit));
    if first > 0 && (is_glued || !can_start) {
        return None;
    }
    let ends = word_ends(text, at.start, u8::is_ascii_digit);
    let mut ends = ends
        .filter(|end| !has_more_hex(text[*end..].iter()) && !has_more_digits(text, *end, end + 1));
    ends.find_map(|end| Some((at.start..end, kind_of(str::from_utf8(&text[at.start..end]).ok()?)?)))
}

fn kind_of(written: &str) -> Option<Marker> {
    let groups: Vec<_> =
        written.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty()).collect();
    let (lengths, digits) = (Vec::from_iter(groups.iter().map(|it| it.len())), groups.concat());
    let is_period = written.contains('.') && written.contains('-');
    let is_date = is_period
        || (matches!(lengths[..], [1 | 2, 1 | 2, 4, ..]) && written.contains(['.', '/', '-']));
    let is_phone = match written.trim_start_matches('(').as_bytes() {
        [b'+', b'0', ..] => false,
        [b'+', ..] => {
            (8..=15).contains(&digits.len())
                && !(matches!(lengths[..], [_, ..9]) && written.contains('.'))
        }
        [b'0', b'0'..=b'9', ..] => {
            (9..=15).contains(&digits.len()) && !is_date && !written.starts_with("000")
        }
        _ => matches!(lengths[..], [3, 3, 4] | [1, 3, 3, 4]),
    };
    let is_card = (13..=19).contains(&digits.len())
        && lengths[..lengths.len() - 1].iter().all(|it| *it >= 4)
        && !written.contains('/')
        && !written.starts_with('+')
        && !(groups.len() == 2 && written.contains('.'))
        && card_validate::Validate::from(&digits).is_ok();
    if is_card {
        Some(Marker::Card)
    } else if lengths == [3, 2, 4] && written.matches('-').count() == 2 {
        Some(Marker::Private)
    } else {
        is_phone.then_some(Marker::Phone)
    }
}
