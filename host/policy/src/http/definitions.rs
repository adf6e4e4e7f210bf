//! Entries of a `map` parameter that the service itself defines, such as a build's parameters.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::parameter::{LONGEST_TEXT, is_text};
use super::probe::Level;
use super::reply::{MASKED, ReplyRule, select};
use super::scrub::REDACTED;
use super::service::Lookup;
use super::{Object, listed, plain, quoted};
use crate::{Result, Rule};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Definitions {
    pub parameter: String,
    pub get: Lookup,
    /// Replies to `get` that refuse the proposal, unless they mean `ok`.
    #[serde(default)]
    pub replies: Vec<ReplyRule<Level>>,
    /// Points at each definition; the next three point into one.
    pub items: String,
    pub name: String,
    pub default: String,
    #[serde(default)]
    pub choices: Option<String>,
    /// Names that the service would take as an instruction of its own.
    #[serde(default)]
    pub reserved: Vec<String>,
    /// Replaces the route's path when nothing is defined.
    #[serde(default)]
    pub path_if_none: Option<String>,
}

/// Every entry that will take effect.
#[derive(Clone, Debug, Default)]
pub(super) struct Effective {
    /// Defaults are sent too, so that a later change to one does not alter what was approved.
    pub sent: Object,
    /// Entries whose default cannot be read or sent, with as much as is known of it.
    pub left_to_service: Object,
}

impl Definitions {
    /// `reply` has to be scrubbed, as its defaults are shown.
    pub fn complete(&self, given: &Object, reply: &Value) -> Result<Effective> {
        let named = |item| Some((Value::pointer(item, &self.name)?.as_str()?, item));
        let defined: Vec<_> = select(reply, &self.items).into_iter().filter_map(named).collect();
        let is_reserved = |name: &str| self.reserved.iter().any(|reserved| reserved == name);
        let open = || defined.iter().map(|(name, _)| *name).filter(|name| !is_reserved(name));
        if let Some(unknown) = given.keys().find(|key| !open().any(|name| name == *key)) {
            return Err(Rule::Parameter.refuse(
                format!(
                    "{} is not among the `{}` that can be set",
                    quoted(unknown),
                    self.parameter
                ),
                format!("those are: {}", listed(open())),
            ));
        }
        let mut effective = Effective::default();
        for (name, item) in &defined {
            let default = item.pointer(&self.default).filter(|default| !default.is_null());
            let is_whole = |text: &str| {
                let is_scrubbed = text.contains(REDACTED) || text.contains(MASKED);
                !is_scrubbed && is_text(text) && text.len() as u64 <= LONGEST_TEXT
            };
            let (into, value) = match (given.get(*name), default.map(plain)) {
                (Some(value), _) => (&mut effective.sent, self.checked(name, item, value)?),
                (None, Some(default)) if is_whole(&default) && !is_reserved(name) => {
                    (&mut effective.sent, default)
                }
                (None, default) => {
                    (&mut effective.left_to_service, default.unwrap_or_else(|| "[hidden]".into()))
                }
            };
            into.insert((*name).to_owned(), value.into());
        }
        Ok(effective)
    }

    fn checked(&self, name: &str, item: &Value, value: &Value) -> Result<String> {
        let value = plain(value);
        let choices = self.choices.as_ref().and_then(|choices| item.pointer(choices)?.as_array());
        let choices: Vec<String> = match (choices, item.pointer(&self.default)) {
            (Some(choices), _) => choices.iter().map(plain).collect(),
            (None, Some(Value::Bool(_))) => vec!["true".into(), "false".into()],
            _ => return Ok(value),
        };
        if choices.contains(&value) {
            return Ok(value);
        }
        Err(Rule::Parameter.refuse(
            format!("{} is not a choice for {}", quoted(&value), quoted(name)),
            format!("give one of: {}", listed(choices.iter().map(String::as_str))),
        ))
    }
}
