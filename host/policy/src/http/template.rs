//! Fills `{name}` and `{name?}` in a route's path, query and body. Other braces are literal.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::parameter::{Kind, Parameter, is_segment};
use super::service::Route;
use super::{Object, plain};
use crate::{Result, Rule};

/// Stands for a random value that the host chooses when it sends, such as a transaction id.
pub(super) const UNIQUE: &str = "unique";
/// `{"$each": "{list}", "$as": TEMPLATE}` is a list with one `TEMPLATE` for each item.
const EACH: &str = "$each";
const AS: &str = "$as";

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn percent_encoded(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string()
}

#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Literal(&'a str),
    Slot { name: &'a str, optional: bool },
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
}

pub(super) fn pieces(template: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (open, _) in template.match_indices('{') {
        let ahead = crate::text::prefix(&template[open + 1..], 66);
        let Some((inside, _)) = ahead.split_once('}') else { continue };
        let name = inside.strip_suffix('?').unwrap_or(inside);
        if is_identifier(name) {
            pieces.extend((done < open).then(|| Piece::Literal(&template[done..open])));
            pieces.push(Piece::Slot { name, optional: name.len() < inside.len() });
            done = open + inside.len() + 2;
        }
    }
    pieces.extend((done < template.len()).then(|| Piece::Literal(&template[done..])));
    pieces
}

/// Every string in `value`, without the keys of objects.
pub(super) fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(entries) => entries.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

pub(super) fn map_strings(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(entries) => {
            entries.iter().map(|(key, item)| (key.clone(), map_strings(item, change))).collect()
        }
        other => other.clone(),
    }
}

impl Route {
    /// The name in each slot of the templates, and whether that slot is optional.
    pub fn slots(&self) -> impl Iterator<Item = (&str, bool)> {
        let values = self.query.values().chain(&self.body).chain(&self.form);
        let templates = [self.path.as_str()].into_iter().chain(values.flat_map(strings));
        templates.flat_map(pieces).filter_map(|piece| match piece {
            Piece::Slot { name, optional } => Some((name, optional)),
            Piece::Literal(_) => None,
        })
    }

    pub fn takes(&self, parameter: &str) -> bool {
        self.slots().any(|(name, _)| name == parameter)
    }
}

/// Checked values, ready to go into templates. What has a slot without a value is left out.
pub(super) struct Filler<'a> {
    parameters: &'a BTreeMap<String, Parameter>,
    values: Object,
}

impl<'a> Filler<'a> {
    pub fn new(parameters: &'a BTreeMap<String, Parameter>, values: &Object) -> Self {
        let escaped = |(name, value): (&String, &Value)| {
            let escaping = parameters.get(name).map(|it| it.escape).unwrap_or_default();
            (name.clone(), map_strings(value, &|text| escaping.apply(text)))
        };
        Self { parameters, values: values.iter().map(escaped).collect() }
    }

    pub fn path(&self, template: &str) -> Result<String> {
        let mut path = String::new();
        for segment in template.split('/').skip(1) {
            let Some(filled) = self.text(segment) else { continue };
            match pieces(segment)[..] {
                [] | [Piece::Literal(_)] => path.extend(["/", segment]),
                [Piece::Slot { name, .. }] if self.is_path(name) => {
                    let prefix = self.parameters.get(name).and_then(|it| it.prefix.as_deref());
                    for part in filled.split('/').flat_map(|part| prefix.into_iter().chain([part]))
                    {
                        path.extend(["/", &percent_encoded(part)]);
                    }
                }
                ref mixed if is_segment(&filled) => {
                    path.push('/');
                    path.extend(mixed.iter().map(|piece| match piece {
                        Piece::Literal(text) => (*text).to_owned(),
                        slot => percent_encoded(&self.piece(slot).unwrap_or_default()),
                    }));
                }
                _ => {
                    return Err(Rule::Parameter.refuse(
                        format!("the value for `{segment}` would change the request's path"),
                        "give a value that has no slash and is not `.` or `..`",
                    ));
                }
            }
        }
        Ok(path)
    }

    fn is_path(&self, name: &str) -> bool {
        self.parameters.get(name).is_some_and(|parameter| parameter.kind == Kind::Path)
    }

    /// A query or a form. A list repeats its key.
    pub fn pairs(&self, template: &Value) -> String {
        let Some(Value::Object(entries)) = self.json(template) else { return String::new() };
        let mut pairs = Vec::new();
        for (key, value) in &entries {
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                pairs.push(format!("{}={}", percent_encoded(key), percent_encoded(&plain(item))));
            }
        }
        pairs.join("&")
    }

    pub fn json(&self, template: &Value) -> Option<Value> {
        match template {
            Value::String(text) => match pieces(text)[..] {
                [Piece::Slot { name, .. }] => self.values.get(name).cloned(),
                _ => self.text(text).map(Value::from),
            },
            Value::Array(items) => Some(items.iter().filter_map(|item| self.json(item)).collect()),
            Value::Object(entries) if entries.contains_key(EACH) => self.each(entries),
            Value::Object(entries) => {
                let entry = |(key, item): (&String, _)| Some((key.clone(), self.json(item)?));
                Some(entries.iter().filter_map(entry).collect())
            }
            other => Some(other.clone()),
        }
    }

    fn each(&self, entries: &Object) -> Option<Value> {
        let [Piece::Slot { name, .. }] = pieces(entries.get(EACH)?.as_str()?)[..] else {
            return None;
        };
        let fill = |item: &Value| {
            let values = Object::from_iter([(name.to_owned(), item.clone())]);
            Self { parameters: self.parameters, values }.json(entries.get(AS)?)
        };
        self.values.get(name)?.as_array()?.iter().map(fill).collect()
    }

    fn text(&self, template: &str) -> Option<String> {
        pieces(template).iter().map(|piece| self.piece(piece)).collect()
    }

    fn piece(&self, piece: &Piece) -> Option<String> {
        match piece {
            Piece::Literal(text) => Some((*text).to_owned()),
            Piece::Slot { name, .. } => self.values.get(*name).map(plain),
        }
    }
}
