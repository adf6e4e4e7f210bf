//! Finds JSON objects and key/value rows, and the keys in them that can stay open.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::private::{
    Hint, find, hint, is_free_text, is_named_after_goods, is_named_after_people, is_person_role,
    listed, name_words,
};
use serde_json::Value;

use super::values::{
    Known, are_few, ends_in, is_enumeration, is_persons_name, is_plain, is_prose, is_reference,
    is_street, is_switch, may_unlock, share,
};
use super::{Column, Table};

const LONGEST_KEY: usize = 64;
/// With more, the keys are data themselves.
const MOST_KEYS: usize = 200;
const DEEPEST_KEY: usize = 4;
/// Under these, a JSON object or a table of settings keeps what a column would not be called.
const PRIVATE_KEYS: &str = "name key user author actor nonce hash dsn";
/// What the column with the keys of rows is called, the likeliest first.
const KEY_NAMES: &[&str] = &[
    "key",
    "name",
    "property",
    "setting",
    "attribute",
    "field",
    "option",
    "var",
    "variable",
    "path",
];

type ByKey<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// Whether a key can stay open, going by its name and its values.
fn is_harmless(table: &Table, known: &Known, key: &str, values: &[&str]) -> bool {
    let last = key.rsplit(['.', '/']).next().unwrap_or_default();
    let by_name =
        key.split(['.', '/']).map(|step| hint("", step, "text")).max().unwrap_or(Hint::Harmless);
    let is_named = by_name > Hint::Harmless || ends_in(last, PRIVATE_KEYS) || is_free_text(last);
    let is_setting = !values.is_empty()
        && name_words(last).len() > 1
        && (values.iter().all(|it| is_switch(it))
            || (by_name == Hint::Possible && is_enumeration(values)));
    if by_name == Hint::Certain || (is_named && !is_setting) || key.len() > LONGEST_KEY {
        return false;
    }
    let tells = |it: &str| {
        let has_key = it.split(['"', ' ']).any(|part| may_unlock(last, part));
        has_key || known.has(it) || known.names_someone(it) || is_street(it) || !find(it).is_empty()
    };
    let is_written =
        share(values, is_prose) > 0.3 && table.is_about_people() && !ends_in(last, "title");
    let is_somebody = is_person_role(last) && share(values, is_persons_name) > 0.3;
    // A mere number says nothing of what its values are.
    let is_obscure = name_words(key).is_empty()
        && !is_named_after_goods(&table.name)
        && !is_enumeration(values)
        && !values.iter().all(|it| is_switch(it));
    let is_data = key.as_bytes().windows(7).any(|run| run.iter().all(u8::is_ascii_digit));
    let is_personal = is_named_after_people(&table.name)
        && !is_reference(last)
        && !are_few(values)
        && !values.iter().all(|it| is_plain(it));
    !(is_data
        || is_personal
        || tells(key)
        || values.iter().any(|it| tells(it))
        || is_written
        || is_somebody
        || is_obscure)
}

fn open_keys(table: &Table, known: &Known, by_key: &ByKey) -> BTreeSet<String> {
    let mut keys: Vec<_> = by_key.iter().collect();
    keys.sort_by_key(|(_, values)| std::cmp::Reverse(values.len()));
    let harmless = keys.into_iter().filter(|(key, values)| is_harmless(table, known, key, values));
    harmless.take(MOST_KEYS).map(|(key, _)| (*key).to_owned()).collect()
}

/// The values of JSON objects by their paths.
#[derive(Default)]
struct Leaves {
    values: BTreeMap<String, Vec<String>>,
    /// The paths under which there are more keys, which an open key would open too.
    branches: BTreeSet<String>,
}

impl Leaves {
    fn add(&mut self, path: String, value: &Value) {
        let is_nested = |it: &Value| it.is_object() || it.is_array();
        match value {
            Value::Null => {}
            Value::Object(members) => {
                let is_shallow = path.matches('.').count() < DEEPEST_KEY;
                for (key, member) in
                    members.iter().filter(|(key, _)| is_shallow && !key.contains('.'))
                {
                    self.add(
                        if path.is_empty() { key.clone() } else { format!("{path}.{key}") },
                        member,
                    );
                }
                self.branches.insert(path);
            }
            Value::Array(items) if items.iter().any(is_nested) => drop(self.branches.insert(path)),
            Value::String(text) => self.values.entry(path).or_default().push(text.clone()),
            other => self.values.entry(path).or_default().push(other.to_string()),
        }
    }
}

impl Column {
    /// None unless it holds JSON objects.
    pub(super) fn json_keys(&self, table: &Table, known: &Known) -> Option<BTreeSet<String>> {
        let values = self.sampled();
        let filled: Vec<_> = values.iter().filter(|it| !["[]", "null"].contains(it)).collect();
        let objects: Vec<Value> = filled
            .iter()
            .filter(|it| it.starts_with('{'))
            .filter_map(|it| it.parse().ok())
            .collect();
        let is_typed = self.data_type.to_lowercase().starts_with("json");
        let has_objects_in_arrays =
            || filled.iter().any(|it| it.starts_with('[') && it.contains("\":"));
        if objects.len() * 2 <= filled.len() && !(is_typed && filled.is_empty()) {
            // No key leads into an array, so those of people are masked whole.
            return (table.is_about_people() && has_objects_in_arrays()).then(BTreeSet::new);
        }
        let mut leaves = Leaves::default();
        for object in &objects {
            leaves.add(String::new(), object);
        }
        let plain = leaves.values.iter().filter(|(path, _)| !leaves.branches.contains(*path));
        let by_key =
            plain.map(|(path, values)| (&**path, values.iter().map(String::as_str).collect()));
        Some(open_keys(table, known, &by_key.collect()))
    }

    /// The column that says what each of this one's values is, as `meta_key` does for `meta_value`.
    pub(super) fn key_column<'t>(&self, table: &'t Table) -> Option<&'t Column> {
        let name = name_words(&self.name).concat();
        let stem = ["value", "val"].iter().find_map(|end| name.strip_suffix(end))?;
        let is_key = |other: &Column, end: &str| {
            let name = name_words(&other.name).concat();
            let is_numbered =
                name.strip_suffix("id").is_some_and(|it| it.ends_with(end) && end != "key");
            let start = name.strip_suffix(end).filter(|_| other.is_text());
            is_numbered
                || start.is_some_and(|start| {
                    start == stem || start.is_empty() || listed(" old new", stem)
                })
        };
        let mut found =
            KEY_NAMES.iter().filter_map(|end| table.columns.iter().find(|it| is_key(it, end)));
        found.next().filter(|_| self.is_text())
    }

    pub(super) fn row_keys(&self, by: &Column, table: &Table, known: &Known) -> BTreeSet<String> {
        let mut by_key = ByKey::new();
        for (key, value) in by.sample.iter().zip(&self.sample) {
            if let Some(key) = key {
                by_key.entry(key).or_default().extend(value.as_deref().filter(|it| !it.is_empty()));
            }
        }
        open_keys(table, known, &by_key)
    }
}
