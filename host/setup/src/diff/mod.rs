//! What a change to guard.toml widens and narrows, in plain words. In doubt, it widens.

mod connection;
mod lists;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::config::{Config, Connection, Limits};
use leine_policy::text::visible_line;
use serde::Serialize;

use crate::table::markdown_text;
use crate::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Widens,
    Narrows,
    Neither,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub effect: Effect,
    /// A connection's name, or another part of the file.
    pub subject: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Diff {
    pub changes: Vec<Change>,
}

impl Diff {
    /// For a file that was never accepted, `old` is `Config::default()`.
    pub fn new(old: &Config, new: &Config) -> Self {
        let Config { limits, connections, plugins, agents, ledger } = new;
        let mut diff = Self::default();
        for (name, old, new) in pairs(&old.connections, connections) {
            connection::compare(&mut diff.about(name), old, new);
        }
        diff.about("default limits").limits(&old.limits, limits);
        for (name, old, new) in pairs(&old.plugins, plugins).filter(|(_, old, new)| old != new) {
            let mut notes = diff.about(&format!("plugin {name}"));
            match (old, new) {
                (_, Some(pin)) => {
                    notes.add(Effect::Widens, format!("admits the code with sha256 {pin}"))
                }
                (_, None) => notes.add(Effect::Narrows, "is no longer admitted"),
            }
        }
        match (old.agents.is_empty(), agents.is_empty()) {
            (true, false) => {
                diff.about("agents").add(Effect::Narrows, "every caller must now name an agent")
            }
            (false, true) => {
                diff.about("agents").add(Effect::Widens, "every caller now has every connection")
            }
            _ => {}
        }
        for (name, before, after) in pairs(&old.agents, agents).filter(|(_, old, new)| old != new) {
            diff.about(&format!("agent {name}")).add(
                Effect::Neither,
                after.map_or("is removed".into(), |agent| {
                    format!(
                        "is {} (why: {:?})",
                        if before.is_some() { "changed" } else { "new" },
                        agent.why
                    )
                }),
            );
            diff.agent(name, old, new);
        }
        if old.ledger != *ledger {
            let place = ledger
                .as_ref()
                .map_or("on this machine".into(), |it| format!("by {}", words::login(it)));
            let text = format!("proposals, grants, limits and the audit log are now kept {place}");
            diff.about("ledger").add(Effect::Widens, text);
        }
        diff
    }

    pub fn widens(&self) -> bool {
        self.changes.iter().any(|change| change.effect == Effect::Widens)
    }

    pub fn terminal(&self) -> String {
        self.render(|title| format!("{title}\n"), |line| format!("  {}\n", visible_line(line)))
    }

    pub fn markdown(&self) -> String {
        self.render(
            |title| format!("## {title}\n\n"),
            |line| format!("- {}\n", markdown_text(line)),
        )
    }

    fn render(&self, title: impl Fn(&str) -> String, line: impl Fn(&str) -> String) -> String {
        let groups = [
            (Effect::Widens, "Widens"),
            (Effect::Narrows, "Narrows"),
            (Effect::Neither, "Also changes"),
        ];
        let blocks = groups.into_iter().filter_map(|(effect, name)| {
            let changes = self.changes.iter().filter(|change| change.effect == effect);
            let lines: String =
                changes.map(|it| line(&format!("{}: {}", it.subject, it.text))).collect();
            (!lines.is_empty()).then(|| title(name) + &lines)
        });
        if self.changes.is_empty() {
            "No right changes.\n".into()
        } else {
            blocks.collect::<Vec<_>>().join("\n")
        }
    }

    fn agent(&mut self, agent: &str, old: &Config, new: &Config) {
        let shares = |config: &Config| -> BTreeMap<_, _> {
            let shares = config.connections_for(Some(agent)).into_iter().flatten();
            shares.map(|share| (share.name.clone(), share)).collect()
        };
        let none = Connection::default();
        for (name, old, new) in pairs(&shares(old), &shares(new)) {
            let (old, new) = (old.unwrap_or(&none), new.unwrap_or(&none));
            lists::rights(&mut self.about(&format!("agent {agent} on {name}")), old, new);
        }
    }

    fn about(&mut self, subject: &str) -> Notes<'_> {
        Notes { subject: subject.to_owned(), changes: &mut self.changes }
    }
}

/// Collects the changes to one subject.
struct Notes<'a> {
    subject: String,
    changes: &'a mut Vec<Change>,
}

impl Notes<'_> {
    fn add(&mut self, effect: Effect, text: impl Into<String>) {
        self.changes.push(Change { effect, subject: self.subject.clone(), text: text.into() });
    }

    fn limits(&mut self, old: &Limits, new: &Limits) {
        for ((key, before, from), (_, after, to)) in
            words::limits(old).into_iter().zip(words::limits(new))
        {
            if before != after {
                self.add(
                    widens_if(after > before),
                    format!("the limit {key} goes from {from} to {to}"),
                );
            }
        }
    }
}

fn widens_if(wider: bool) -> Effect {
    if wider { Effect::Widens } else { Effect::Narrows }
}

/// Every key of either map, with its old and its new value.
fn pairs<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, Option<&'a T>, Option<&'a T>)> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    keys.into_iter().map(|key| (key, old.get(key), new.get(key)))
}
