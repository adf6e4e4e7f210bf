//! Judges each column by its name, its type, a sample of its values and its relations, together.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use leine_policy::private::{Marker, find, is_free_text, is_login, looks_private, name_words};
use serde_json::Value;

use super::{Column, Table};

/// A column is taken for what this share of its sampled values is.
const SHARE: f64 = 0.3;
/// A shorter value equals another by chance.
const SHORTEST_COPY: usize = 8;
const LONGEST_KEY: usize = 64;
/// With more, the keys are data themselves.
const MOST_KEYS: usize = 200;
const DEEPEST_KEY: usize = 4;
/// A name that ends like this is that of a reference, which is random but opens nothing.
const REFERENCES: &[&str] = &[
    "id",
    "ids",
    "uuid",
    "guid",
    "sku",
    "upc",
    "ean",
    "isbn",
    "slug",
    "number",
    "sha",
    "commit",
    "version",
    "checksum",
    "ref",
    "reference",
];
/// Under these, a JSON object or a table of settings keeps what a column would not be called.
const PRIVATE_KEYS: &[&str] = &["name", "key", "user", "author", "actor", "nonce", "hash"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Treatment {
    Mask,
    /// A mask, on a column by which people are known.
    Login,
    Scrub,
    /// A mask but for these keys of JSON, or of the rows' column `by`.
    Keys {
        by: Option<String>,
        open: BTreeSet<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Verdict<'a> {
    pub table: &'a Table,
    pub column: &'a str,
    pub treatment: Treatment,
    /// It quotes no value.
    pub reason: &'static str,
}

fn share(values: &[&str], test: impl Fn(&str) -> bool) -> f64 {
    values.iter().filter(|it| test(it)).count() as f64 / values.len().max(1) as f64
}

/// The kind of private thing that is all of `value`.
fn as_a_whole(value: &str) -> Option<Marker> {
    let found = find(value).into_iter().find(|(at, _)| at.len() * 10 >= value.trim().len() * 8);
    found.map(|(_, marker)| marker)
}

/// Whether it reads like a key: one long word that keeps changing between kinds of characters.
fn is_random(value: &str) -> bool {
    let is_uuid = value.len() == 36 && value.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let kind = |b: &u8| u8::from(b.is_ascii_digit()) + 2 * u8::from(b.is_ascii_uppercase());
    let changes =
        |word: &str| word.as_bytes().windows(2).filter(|it| kind(&it[0]) != kind(&it[1])).count();
    let mut words = value.split(|c: char| !c.is_ascii_alphanumeric());
    !is_uuid
        && !value.contains(' ')
        && words.any(|word| word.len() >= 12 && changes(word) * 4 >= word.len())
}

fn lower_words(value: &str) -> impl Iterator<Item = String> {
    value.split(|c: char| !c.is_alphabetic()).filter(|it| it.len() > 2).map(str::to_lowercase)
}

fn is_reference(name: &str) -> bool {
    name_words(name).last().is_some_and(|last| REFERENCES.contains(&&**last))
}

/// What is known to be private, by which its copies are found.
#[derive(Default)]
struct Known<'a> {
    values: HashSet<&'a str>,
    /// The words in the names of people.
    names: HashSet<String>,
}

impl Known<'_> {
    fn is_copy(&self, value: &str) -> bool {
        self.values.contains(value)
            || lower_words(value).filter(|it| self.names.contains(it)).count() > 1
    }

    /// Whether a key of JSON or of rows can stay open, going by its name and its values.
    fn is_harmless(&self, table: &Table, key: &str, values: &[&str]) -> bool {
        let last = key.rsplit('.').next().unwrap_or_default();
        let is_switch = |it: &&str| ["true", "false", "yes", "no", "0", "1"].contains(it);
        let is_named = key.split('.').any(|step| looks_private(&table.name, step, "text"))
            || name_words(last).last().is_some_and(|word| PRIVATE_KEYS.contains(&&**word))
            || is_free_text(last);
        let tells = |it: &&str| {
            let has_key = || !is_reference(last) && it.split(['"', ' ']).any(is_random);
            !find(it).is_empty() || has_key() || self.is_copy(it)
        };
        let is_data =
            key.len() > LONGEST_KEY || !find(key).is_empty() || is_random(key) || self.is_copy(key);
        let only_switches =
            !values.is_empty() && values.iter().all(is_switch) && last.contains(['_', '-']);
        !is_data && (!is_named || only_switches) && !values.iter().any(tells)
    }

    fn open_keys(&self, table: &Table, by_key: &BTreeMap<String, Vec<&str>>) -> BTreeSet<String> {
        let mut keys: Vec<_> =
            by_key.iter().filter(|(key, values)| self.is_harmless(table, key, values)).collect();
        keys.sort_by_key(|(_, values)| std::cmp::Reverse(values.len()));
        keys.into_iter().take(MOST_KEYS).map(|(key, _)| key.clone()).collect()
    }
}

/// Each value that is no object, under its path. An array with objects in it could hold any key.
fn add_leaves(value: &Value, path: &str, leaves: &mut Vec<(String, Option<String>)>) {
    let is_nested = |it: &Value| it.is_object() || it.is_array();
    match value {
        Value::Object(members) if path.matches('.').count() < DEEPEST_KEY => {
            for (key, member) in members.iter().filter(|(key, _)| !key.contains('.')) {
                add_leaves(
                    member,
                    &if path.is_empty() { key.clone() } else { format!("{path}.{key}") },
                    leaves,
                );
            }
        }
        Value::Object(_) => {}
        Value::Array(items) if items.iter().any(is_nested) => leaves.push((path.into(), None)),
        Value::Null => {}
        Value::String(text) => leaves.push((path.into(), Some(text.clone()))),
        other => leaves.push((path.into(), Some(other.to_string()))),
    }
}

impl Column {
    pub(super) fn sampled(&self) -> Vec<&str> {
        self.sample.iter().flatten().map(|it| &**it).filter(|it| !it.is_empty()).collect()
    }

    pub(super) fn is_text(&self) -> bool {
        let name = self.data_type.to_lowercase();
        name.is_empty()
            || ["char", "text", "clob", "json", "string", "xml", "hstore"]
                .iter()
                .any(|it| name.contains(it))
    }

    fn json_keys(&self, table: &Table, known: &Known) -> Option<BTreeSet<String>> {
        let values = self.sampled();
        let objects: Vec<Value> = values
            .iter()
            .filter(|it| it.starts_with('{'))
            .filter_map(|it| it.parse().ok())
            .collect();
        let is_typed = self.data_type.to_lowercase().starts_with("json") && values.is_empty();
        if !is_typed && objects.len() * 2 <= values.len() {
            return None;
        }
        let mut leaves = Vec::new();
        objects.iter().for_each(|object| add_leaves(object, "", &mut leaves));
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (path, value) in &leaves {
            by_key.entry(path.clone()).or_default().extend(value.as_deref());
        }
        // A key that is open is open with all that lies beneath it.
        by_key.retain(|key, _| {
            leaves.iter().all(|(path, value)| {
                path.strip_prefix(key).is_none_or(|rest| {
                    !rest.starts_with('.') && (value.is_some() || !rest.is_empty())
                })
            })
        });
        Some(known.open_keys(table, &by_key))
    }

    /// The column that says what each of this one's values is, as `meta_key` does for `meta_value`.
    fn key_column<'t>(&self, table: &'t Table) -> Option<&'t Column> {
        let words = name_words(&self.name);
        let (last, stem) =
            words.split_last().filter(|(last, _)| ["value", "val"].contains(&&***last))?;
        let is_key = |other: &&Column| {
            let words = name_words(&other.name);
            words.split_last().is_some_and(|(own, start)| {
                own != last
                    && ["key", "name", "setting", "attribute", "field", "var"].contains(&&**own)
                    && (start == stem || start.is_empty() || stem.is_empty())
            })
        };
        table.columns.iter().find(is_key).filter(|key| key.is_text() && self.is_text())
    }

    fn row_keys(&self, by: &Column, table: &Table, known: &Known) -> BTreeSet<String> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (key, value) in by.sample.iter().zip(&self.sample) {
            key.iter()
                .for_each(|key| by_key.entry(key.clone()).or_default().extend(value.as_deref()));
        }
        known.open_keys(table, &by_key)
    }

    /// What needs no knowledge of other columns.
    fn by_itself(&self, table: &Table) -> Option<(Treatment, &'static str)> {
        let values = self.sampled();
        let is_email = share(&values, |it| as_a_whole(it) == Some(Marker::Email)) >= SHARE;
        let mask =
            if is_email || is_login(&self.name) { Treatment::Login } else { Treatment::Mask };
        let is_label = table
            .columns
            .iter()
            .any(|it| it.key_column(table).is_some_and(|key| key.name == self.name));
        let is_whole = |it: &str| as_a_whole(it).is_some() && !it.starts_with(['{', '[']);
        if self.refers_to.is_some() || is_label {
            None
        } else if looks_private(&table.name, &self.name, &self.data_type) {
            Some((mask, "by its name"))
        } else if !self.is_text() {
            None
        } else if share(&values, is_whole) >= SHARE && self.key_column(table).is_none() {
            Some((mask, "holds addresses, numbers or credentials"))
        } else {
            let is_plain =
                |it: &str| is_random(it) && !it.starts_with(['{', '[']) && !it.contains("://");
            let holds_keys = share(&values, is_plain) >= SHARE
                && !is_reference(&self.name)
                && self.key_column(table).is_none();
            holds_keys.then_some((mask, "holds random keys"))
        }
    }

    fn beside(
        &self,
        table: &Table,
        known: &Known,
        has_private: bool,
    ) -> Option<(Treatment, &'static str)> {
        let values = self.sampled();
        if self.data_type == "tsvector" {
            return has_private.then_some((Treatment::Mask, "holds the words of private columns"));
        } else if !self.is_text() || self.refers_to.is_some() {
            None
        } else if let Some(by) = self.key_column(table) {
            let open = self.row_keys(by, table, known);
            Some((Treatment::Keys { by: Some(by.name.clone()), open }, "keys and values"))
        } else if let Some(open) = self.json_keys(table, known) {
            Some((Treatment::Keys { by: None, open }, "JSON"))
        } else if share(&values, |it| known.is_copy(it)) > 0.5 && !is_reference(&self.name) {
            Some((Treatment::Mask, "repeats private values"))
        } else if values.iter().any(|it| !find(it).is_empty()) {
            Some((Treatment::Scrub, "some values hold addresses, numbers or credentials"))
        } else {
            is_free_text(&self.name).then_some((Treatment::Scrub, "people write here"))
        }
    }
}

/// The columns that need protection, in the order of their tables.
pub fn judge(tables: &[Table]) -> Vec<Verdict<'_>> {
    let all = || {
        tables
            .iter()
            .enumerate()
            .flat_map(|(at, table)| table.columns.iter().map(move |it| (at, table, it)))
    };
    let (mut verdicts, mut known) = (BTreeMap::new(), Known::default());
    for (at, table, column) in all() {
        let Some(verdict) = column.by_itself(table) else { continue };
        let values = column.sampled();
        if name_words(&column.name).concat().ends_with("name") && verdict.0 == Treatment::Mask {
            known.names.extend(values.iter().flat_map(|it| lower_words(it)));
        }
        let is_distinct = values.iter().collect::<HashSet<_>>().len() * 2 > values.len();
        known
            .values
            .extend(values.into_iter().filter(|it| is_distinct && it.len() >= SHORTEST_COPY));
        verdicts.insert((at, &*column.name), verdict);
    }
    // Search vectors come last, as they follow what the other columns are.
    for is_vector in [false, true] {
        for (at, table, column) in all().filter(|it| (it.2.data_type == "tsvector") == is_vector) {
            if !verdicts.contains_key(&(at, &*column.name)) {
                let has_private = verdicts.range((at, "")..(at + 1, "")).next().is_some();
                verdicts.extend(
                    column.beside(table, &known, has_private).map(|it| ((at, &*column.name), it)),
                );
            }
        }
    }
    while let Some((at, _, column)) = all().find(|(at, _, column)| {
        let parent = column.refers_to.as_ref().and_then(|(label, name)| {
            Some((tables.iter().position(|it| it.label() == *label)?, &**name))
        });
        parent.is_some_and(|parent| verdicts.contains_key(&parent))
            && !verdicts.contains_key(&(*at, &*column.name))
    }) {
        verdicts.insert((at, &*column.name), (Treatment::Mask, "refers to a masked column"));
    }
    let found = all().filter_map(|(at, table, column)| {
        let (treatment, reason) = verdicts.remove(&(at, &*column.name))?;
        Some(Verdict { table, column: &column.name, treatment, reason })
    });
    found.collect()
}
