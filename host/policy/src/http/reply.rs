//! What a reply means, and what of it may be seen.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Object, Request, Scrubber, Scrubbing, plain, whole};
use crate::text::{prefix, visible_line, wildcard};

pub(super) const MASKED: &str = "[masked]";
const LONGEST_TOLD: usize = 500;

/// A reply that has been read whole and not yet scrubbed.
#[derive(Clone, Default)]
pub struct Received {
    pub status: u16,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// Null unless the body is JSON.
    pub json: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Meaning {
    Committed,
    Failed,
    Unknown,
}

/// One kind of reply. Its sources are JSON pointers into the body, or the names of headers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReplyRule<M> {
    /// Such as `201, 303` or `4xx`.
    pub status: String,
    /// Patterns by source, all of which have to match. Their named groups are told.
    #[serde(default)]
    pub when: BTreeMap<String, String>,
    pub means: M,
    /// Sources by the name under which they are told.
    #[serde(default)]
    pub tell: BTreeMap<String, String>,
    #[serde(default)]
    pub note: Option<String>,
}

impl<M> ReplyRule<M> {
    pub fn statuses(&self) -> impl Iterator<Item = &str> {
        self.status.split(',').map(str::trim)
    }

    pub fn matches(&self, reply: &Received) -> bool {
        let status = reply.status.to_string();
        let holds = |(source, pattern): (&String, &String)| {
            let found = reply.get(source).zip(whole(pattern));
            found.is_some_and(|(value, pattern)| pattern.is_match(&plain(&value)))
        };
        self.statuses().any(|wanted| status.starts_with(wanted.trim_end_matches('x')))
            && self.when.iter().all(holds)
    }

    /// `reply` has to be scrubbed, or a group could cut a secret into pieces that pass.
    pub fn told(&self, reply: &Received) -> Object {
        let mut told = reply.tell(&self.tell);
        for (source, pattern) in &self.when {
            let Some((value, pattern)) = reply.get(source).zip(whole(pattern)) else { continue };
            let value = plain(&value);
            let Some(groups) = pattern.captures(&value) else { continue };
            for name in pattern.capture_names().flatten() {
                let Some(group) = groups.name(name).map(|group| group.as_str()) else { continue };
                let value = group.parse::<u32>().map_or_else(|_| brief(group.into()), Value::from);
                told.insert(name.to_owned(), value);
            }
        }
        told
    }

    /// The note and what is told, as one line.
    pub fn sentence(&self, reply: &Received) -> String {
        let note = self.note.clone();
        let note = note.unwrap_or_else(|| format!("the service answered HTTP {}", reply.status));
        let told = self.told(reply);
        let told = told.iter().map(|(name, value)| format!("; {name}: {}", plain(value)));
        visible_line(&told.fold(note, |line, part| line + &part)).into_owned()
    }
}

fn brief(value: Value) -> Value {
    let text = plain(&value);
    if text.len() > LONGEST_TOLD {
        format!("{}…", prefix(&text, LONGEST_TOLD)).into()
    } else {
        value
    }
}

impl Received {
    pub(super) fn get(&self, source: &str) -> Option<Value> {
        match source.starts_with('/') {
            true => self.json.pointer(source).filter(|value| !value.is_null()).cloned(),
            false => self.headers.get(&source.to_lowercase()).map(|value| value.as_str().into()),
        }
    }

    pub(super) fn tell(&self, sources: &BTreeMap<String, String>) -> Object {
        let entry =
            |(name, source): (&String, &String)| Some((name.clone(), brief(self.get(source)?)));
        sources.iter().filter_map(entry).collect()
    }

    pub(super) fn scrubbed(&self, mask: &[String], scrubber: &Scrubber) -> Self {
        let mut reply = self.clone();
        clean(&mut reply.json, mask, scrubber);
        reply.headers.values_mut().for_each(|value| *value = scrubber.scrub(value));
        reply
    }
}

/// The values that a JSON pointer reaches, in which `*` stands for each item of a list.
pub(super) fn select<'a>(value: &'a Value, pointer: &str) -> Vec<&'a Value> {
    let Some((list, rest)) = pointer.split_once("/*") else {
        return value.pointer(pointer).into_iter().collect();
    };
    let items = value.pointer(list).and_then(Value::as_array);
    items.into_iter().flatten().flat_map(|item| select(item, rest)).collect()
}

impl Request {
    /// Whether a successful reply goes through [`Self::scrubbing`] rather than [`Self::clean`].
    pub fn streams(&self, content_type: &str) -> bool {
        // A route that calls JSON a stream does not get around `mask`.
        self.reading.stream && (self.reading.mask.is_empty() || !content_type.contains("json"))
    }

    pub fn scrubbing(&self, scrubber: &Scrubber) -> Scrubbing {
        scrubber.stream(self.reading.starts_midway)
    }

    pub fn shows_header(&self, name: &str) -> bool {
        name == "retry-after" || self.reading.headers.iter().any(|declared| declared == name)
    }

    /// Applies `only`, `mask` and the scrubber to a JSON reply.
    pub fn clean(&self, json: &mut Value, scrubber: &Scrubber) {
        if let Some((listing, allowed)) = &self.reading.listing {
            allowed.filter(listing, json);
        }
        clean(json, &self.reading.mask, scrubber);
    }
}

fn clean(json: &mut Value, mask: &[String], scrubber: &Scrubber) {
    let split = |entry: &String| {
        entry.trim_start_matches("*.").split('.').map(str::to_lowercase).collect::<Vec<_>>()
    };
    let personal = scrubber.personal_fields.iter().map(split).collect();
    Cleaner { mask: mask.iter().map(split).collect(), personal, scrubber, keys: Vec::new() }
        .clean(json);
}

/// Scrubs each string by itself, so that JSON's escapes hide nothing and no pattern breaks it.
struct Cleaner<'a> {
    mask: Vec<Vec<String>>,
    personal: Vec<Vec<String>>,
    scrubber: &'a Scrubber,
    /// The keys that lead to the current value, in lower case.
    keys: Vec<String>,
}

impl Cleaner<'_> {
    fn clean(&mut self, value: &mut Value) {
        match value {
            Value::Null => {}
            _ if self.is_in(&self.mask) => *value = MASKED.into(),
            Value::Bool(_) => {}
            Value::String(text) if self.is_in(&self.personal) => {
                *text = crate::private::scrub(&self.scrubber.scrub(text)).into_owned()
            }
            Value::String(text) => *text = self.scrubber.scrub(text),
            Value::Number(number) => {
                let digits = number.to_string();
                let scrubbed = self.scrubber.scrub(&digits);
                if scrubbed != digits {
                    *value = scrubbed.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean(item)),
            Value::Object(entries) => {
                for (key, mut item) in std::mem::take(entries) {
                    self.keys.push(key.to_lowercase());
                    self.clean(&mut item);
                    self.keys.pop();
                    entries.insert(self.scrubber.scrub(&key), item);
                }
            }
        }
    }

    fn is_in(&self, fields: &[Vec<String>]) -> bool {
        fields.iter().any(|parts| {
            let mut pairs = parts.iter().rev().zip(self.keys.iter().rev());
            parts.len() <= self.keys.len() && pairs.all(|(part, key)| wildcard(part, key))
        })
    }
}
