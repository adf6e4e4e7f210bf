//! What a sampled value looks like, beyond the shapes that scrubbing finds.

use std::collections::HashSet;

use leine_policy::private::{is_person_role, is_uuid, listed, name_words};

/// A name that ends like this is that of a reference, which is random but opens nothing.
const REFERENCES: &str = "id ids uid uuid guid sku upc ean gtin isbn barcode slug number sha md commit revision version \
    oid base checksum etag ref reference file filename path";
const STREETS: &str = "street st avenue ave road rd lane ln drive dr way close grove court boulevard blvd place square rue";
const GERMAN_STREETS: &[&str] = &["straße", "strasse", "str", "weg", "platz", "gasse", "allee"];
/// A shorter value equals another by chance.
const SHORTEST_COPY: usize = 8;

/// The part of `values` that pass, from 0 to 1.
pub fn share(values: &[&str], test: impl Fn(&str) -> bool) -> f64 {
    values.iter().filter(|it| test(it)).count() as f64 / values.len().max(1) as f64
}

pub fn ends_in(name: &str, words: &str) -> bool {
    name_words(name).last().is_some_and(|last| listed(words, last))
}

pub fn is_reference(name: &str) -> bool {
    ends_in(name, REFERENCES)
}

/// Whether a value under such a name reads like a key all the same, as one in base64 or in mixed case does.
pub fn may_unlock(name: &str, value: &str) -> bool {
    let is_mixed = value.contains(char::is_uppercase) && value.contains(char::is_lowercase);
    let is_handed_out =
        value.contains(['_', '.']) || is_person_role(name) || ends_in(name, "uid path file");
    is_random(value) && (!is_reference(name) || (is_mixed && value.len() >= 24 && !is_handed_out))
}

/// A time, a short number or a word without digits.
pub fn is_plain(value: &str) -> bool {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let is_date = matches!(value.as_bytes(), [b'1' | b'2', _, _, _, b'-', _, _, b'-', ..]);
    let is_epoch =
        value.parse::<u32>().is_ok_and(|it| (1_000_000_000..2_000_000_000).contains(&it));
    is_date
        || is_epoch
        || is_uuid(value)
        || (value.parse::<f64>().is_ok() && digits < 7)
        || (digits == 0 && !value.contains(' '))
}

/// Whether it reads like a key: one long word that keeps changing between kinds of characters.
pub fn is_random(value: &str) -> bool {
    let kind = |b: &u8| u8::from(b.is_ascii_digit()) + 2 * u8::from(b.is_ascii_uppercase());
    let changes =
        |word: &str| word.as_bytes().windows(2).filter(|it| kind(&it[0]) != kind(&it[1])).count();
    let mut words = value.split(|c: char| !c.is_ascii_alphanumeric());
    !is_uuid(value)
        && !value.contains(' ')
        && words
            .any(|word| word.len() >= 12 && changes(word) * 4 >= word.len() && !is_camel_case(word))
}

fn is_camel_case(word: &str) -> bool {
    word.bytes().all(|b| b.is_ascii_alphabetic()) && name_words(word).len() * 4 <= word.len()
}

/// A truth value or a small count.
pub fn is_switch(value: &str) -> bool {
    listed("true false t f yes no y n on off", &value.to_lowercase()) || value.parse::<i8>().is_ok()
}

/// Whether a few short words make up all of `values`, as they do for a state or a preference.
pub fn is_enumeration(values: &[&str]) -> bool {
    let is_word = |it: &&str| {
        it.len() <= 32
            && it.trim_end_matches(char::is_numeric).len() > it.len() / 2
            && it
                .trim_end_matches(char::is_numeric)
                .chars()
                .all(|c| c.is_alphabetic() || "_-".contains(c))
    };
    are_few(values) && values.iter().all(is_word)
}

/// Whether `values` repeat a few.
pub fn are_few(values: &[&str]) -> bool {
    let distinct = HashSet::<_>::from_iter(values).len();
    distinct <= 20 && distinct * 3 <= values.len()
}

pub fn is_prose(value: &str) -> bool {
    value.split_ascii_whitespace().nth(3).is_some()
}

/// By PHP, or as YAML, XML or JSON.
pub fn is_serialized(value: &str) -> bool {
    matches!(value.as_bytes(), [b'a' | b'O', b':', b'0'..=b'9', ..])
        || ["---", "<?xml", "{\"", "[{", "[[", "[\""].iter().any(|start| value.starts_with(start))
}

/// Whether a serialized value has a part that is private by no shape that scrubbing knows.
pub fn hides_more(serialized: &str) -> bool {
    let scrubbed = leine_policy::private::scrub(serialized);
    scrubbed
        .split(['"', '\n', '>', '<'])
        .map(|it| it.rsplit(": ").next().unwrap_or(it))
        .any(|it| is_street(it) || (it.len() >= 16 && is_random(it) && !it.contains(['/', '.'])))
}

/// Two to four words with capitals.
pub fn is_persons_name(value: &str) -> bool {
    let words: Vec<_> = value.split(' ').take(5).collect();
    let is_name = |word: &&str| {
        word.starts_with(char::is_uppercase) && !word.contains(|c: char| c.is_ascii_digit())
    };
    (2..=4).contains(&words.len()) && [words[0], words[words.len() - 1]].iter().all(is_name)
}

/// A house number before or after the name of a street.
pub fn is_street(value: &str) -> bool {
    let mut lines = value.split([',', '\n', ';']).take(4).filter(|line| line.len() < 60);
    lines.any(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        let is_number =
            |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.len() <= 5;
        let bare = |word: &str| word.trim_end_matches('.').to_lowercase();
        match words[..] {
            [number, first, .., last] if is_number(number) => {
                [first, last].iter().any(|it| listed(STREETS, &bare(it)))
            }
            [.., street, number] => {
                is_number(number) && GERMAN_STREETS.iter().any(|it| bare(street).ends_with(it))
            }
            _ => false,
        }
    })
}

/// What is known to be private, by which its copies are found.
#[derive(Default)]
pub struct Known<'a> {
    values: HashSet<&'a str>,
    /// The words in the names of people, in lower case.
    names: HashSet<String>,
}

fn words(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| !c.is_alphabetic()).filter(|it| it.len() > 1)
}

impl<'a> Known<'a> {
    pub fn add(&mut self, column: &str, values: &[&'a str]) {
        if name_words(column).concat().ends_with("name") {
            let names = values
                .iter()
                .flat_map(|it| words(it))
                .filter(|it| it.starts_with(char::is_uppercase));
            self.names.extend(names.map(str::to_lowercase));
        }
        // Numbers and dates turn up anywhere.
        let is_telling = |it: &&&str| {
            it.len() >= SHORTEST_COPY && it.contains(char::is_alphabetic) && !is_uuid(it)
        };
        if values.iter().collect::<HashSet<_>>().len() * 20 > values.len() {
            self.values.extend(values.iter().filter(is_telling));
        }
    }

    pub fn has(&self, value: &str) -> bool {
        self.values.contains(value)
    }

    /// Whether two words in a row are parts of names.
    pub fn names_someone(&self, value: &str) -> bool {
        let is_short = !is_prose(value);
        let is_name = |word: &str| {
            (is_short || word.starts_with(char::is_uppercase))
                && self.names.contains(&word.to_lowercase())
        };
        let mut was_name = false;
        !self.names.is_empty()
            && words(value).map(is_name).any(|is| std::mem::replace(&mut was_name, is) && is)
    }
}
