//! Masks that leave a part of a column open: its harmless text, some JSON keys, or some rows.
//!
//! To every other guard such a column is masked. Under its own name a cover has only the placeholder.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use super::MASKED;
use crate::private::scrub;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Open {
    /// All but what has the shape of something private.
    Text,
    /// These keys of a JSON object, with a dot before each nested one.
    Keys(BTreeSet<String>),
    /// The rows that have one of `keys` in the column `by`.
    Rows { by: String, keys: BTreeSet<String> },
}

impl Open {
    /// What an answer shows of a value. The database itself picks the rows.
    pub fn part_of<'v>(&self, value: &'v str) -> Cow<'v, str> {
        match self {
            Self::Text => scrub(value),
            Self::Keys(keys) => open_keys(value, "", keys),
            Self::Rows { .. } => value.into(),
        }
    }

    /// Completes "it may only be …".
    pub(super) fn uses(&self) -> String {
        let some = |keys: &BTreeSet<String>| {
            Vec::from_iter(keys.iter().take(8).map(|it| &**it)).join(", ")
        };
        match self {
            Self::Text => {
                "selected by itself in the outermost query, counted, or tested with IS NULL".into()
            }
            Self::Keys(keys) => {
                format!("selected by itself, or read by one of its open keys ({})", some(keys))
            }
            Self::Rows { by, keys } => {
                format!(
                    "selected by itself, or used beside `{by} = '…'` with one of its open keys ({})",
                    some(keys)
                )
            }
        }
    }
}

/// Whether `steps` lead to an open key, or into one.
pub(super) fn is_open(steps: &[&str], keys: &BTreeSet<String>) -> bool {
    (1..=steps.len()).any(|count| {
        keys.contains(&steps[..count].join("."))
            && !steps[..count].iter().any(|step| step.contains('.'))
    })
}

/// `start` is the path of `json`, with its last dot. The text stays as it is if nothing in it is hidden.
fn open_keys<'v>(json: &'v str, start: &str, keys: &BTreeSet<String>) -> Cow<'v, str> {
    let masked = || if start.is_empty() { MASKED.into() } else { format!("\"{MASKED}\"").into() };
    let leads_on = start.is_empty()
        || keys.range(start.to_owned()..).next().is_some_and(|it| it.starts_with(start));
    let Some(Ok(Members(members))) = leads_on.then(|| serde_json::from_str(json)) else {
        return if json == "null" { json.into() } else { masked() };
    };
    let (mut shown, mut is_whole) = (Vec::new(), true);
    for (key, value) in &members {
        let path = format!("{start}{key}");
        let value = match key.contains('.') {
            false if keys.contains(&path) => value.get().into(),
            false => open_keys(value.get(), &format!("{path}."), keys),
            true => open_keys(value.get(), ".", &BTreeSet::new()),
        };
        let key = scrub(key);
        is_whole &= matches!((&key, &value), (Cow::Borrowed(_), Cow::Borrowed(_)));
        shown.push(format!("{}: {value}", serde_json::Value::from(key)));
    }
    if is_whole { json.into() } else { format!("{{{}}}", shown.join(", ")).into() }
}

/// Those of an object, in their order and also where a key is repeated.
struct Members<'j>(Vec<(String, &'j RawValue)>);

impl<'j> serde::Deserialize<'j> for Members<'j> {
    fn deserialize<D: serde::Deserializer<'j>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Members(Vec::new()))
    }
}

impl<'j> serde::de::Visitor<'j> for Members<'j> {
    type Value = Self;

    fn expecting(&self, text: &mut std::fmt::Formatter) -> std::fmt::Result {
        text.write_str("an object")
    }

    fn visit_map<A: serde::de::MapAccess<'j>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// By the host's name for it, a column of a result that holds real values: its own name, and what
/// an answer may show of it.
pub type Opened = BTreeMap<String, (String, std::sync::Arc<Open>)>;
