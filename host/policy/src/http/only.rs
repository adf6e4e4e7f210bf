//! `only`: which values of a parameter a connection may use, and which a listing may show.

use serde_json::Value;

use super::parameter::{Kind, Parameter, without_separators};
use super::plain;
use super::service::Listing;
use crate::text::wildcard;

/// The entries of one key of `only`, spelled as the parameter's values are.
#[derive(Clone, Debug)]
pub(super) struct Allowed {
    parameter: Parameter,
    patterns: Vec<String>,
}

impl Allowed {
    pub fn new(parameter: &Parameter, entries: &[String]) -> Self {
        let spell = |entry: &String| match parameter.kind {
            Kind::Phone => without_separators(entry),
            Kind::Email => entry.trim().to_lowercase(),
            Kind::Path => entry.trim().trim_matches('/').to_owned(),
            _ => entry.trim().to_owned(),
        };
        Self { parameter: parameter.clone(), patterns: entries.iter().map(spell).collect() }
    }

    /// `value` has to be normalised.
    pub fn admits(&self, value: &Value) -> bool {
        let value = plain(value);
        self.patterns.iter().any(|pattern| match self.parameter.kind {
            Kind::Path => reached(pattern, &value).last() == Some(&true),
            _ => wildcard(pattern, &value),
        })
    }

    /// Whether `value` is admitted or is a folder in which something could be.
    pub fn leads_to_admitted(&self, value: &Value) -> bool {
        let leads = |pattern: &String| reached(pattern, &plain(value)).contains(&true);
        self.admits(value) || (self.parameter.kind == Kind::Path && self.patterns.iter().any(leads))
    }

    /// Removes the excluded items under `holder`, and says whether any remain.
    pub fn filter(&self, listing: &Listing, holder: &mut Value) -> bool {
        let Some(found) = holder.pointer_mut(&listing.items) else { return false };
        let Value::Array(items) = found else {
            // Not the list that the manifest promised, so nothing tells what it holds.
            *found = Value::Null;
            return false;
        };
        items.retain_mut(|item| {
            let has_admitted = !listing.items.is_empty() && self.filter(listing, item);
            has_admitted || item.pointer(&listing.field).is_some_and(|value| self.admits(value))
        });
        !items.is_empty()
    }
}

/// For each count of the pattern's segments, whether that many can match all of `path`.
/// `*` stays within a segment; `**` stands for any number of them.
fn reached(pattern: &str, path: &str) -> Vec<bool> {
    let parts: Vec<_> = pattern.split('/').collect();
    let skip_empty = |mut reached: Vec<bool>| {
        for (index, part) in parts.iter().enumerate() {
            reached[index + 1] |= reached[index] && *part == "**";
        }
        reached
    };
    let start = skip_empty((0..=parts.len()).map(|count| count == 0).collect());
    path.split('/').fold(start, |before, segment| {
        let mut after = vec![false; before.len()];
        for (index, part) in parts.iter().enumerate().filter(|(index, _)| before[*index]) {
            match *part {
                "**" => after[index] = true,
                _ => after[index + 1] |= wildcard(part, segment),
            }
        }
        skip_empty(after)
    })
}
