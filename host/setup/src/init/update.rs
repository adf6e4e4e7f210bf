//! Brings a connection in an existing guard.toml up to date, and leaves all else as a person wrote it.

use std::path::Path;

use anyhow::{Context, Result};
use leine_policy::config::split_by;
use toml_edit::{Array, TableLike, Value, value};

use super::{Treatment, Verdict};
use crate::toml::section;

const COLUMN_LISTS: [&str; 5] = ["mask", "stand_in", "lookup", "scrub", "clear"];

#[derive(Default)]
pub struct Update<'a> {
    pub connection: &'a str,
    pub new_tables: Vec<String>,
    /// Entries of `read` that cannot be used.
    pub unusable: Vec<String>,
    pub verdicts: Vec<Verdict<'a>>,
    /// New columns that would be protected although they look harmless.
    pub clear: Vec<String>,
    /// Entries for columns that no longer exist.
    pub lost: Vec<String>,
}

fn list<'t>(connection: &'t mut dyn TableLike, key: &str) -> Result<&'t mut Array> {
    let list = connection.entry(key).or_insert(value(Array::new()));
    list.as_array_mut().with_context(|| format!("`{key}` is not a list"))
}

/// On a line of its own. A comment belongs to whatever follows it, so the last one moves along.
fn push(list: &mut Array, entry: &str, reason: &str) {
    let text = |raw: Option<&toml_edit::RawString>| {
        raw.and_then(|it| it.as_str()).unwrap_or_default().trim_end().to_owned()
    };
    let last = list.iter_mut().last().map(Value::decor_mut);
    let before = last.map(|decor| {
        let suffix = text(decor.suffix());
        decor.set_suffix("");
        suffix
    });
    let comments = before.unwrap_or_default() + &text(Some(list.trailing()));
    list.push_formatted(Value::from(entry).decorated(format!("{comments}\n  "), ""));
    list.set_trailing_comma(true);
    list.set_trailing(format!(" # {reason}\n"));
}

/// The comments before an entry stay.
fn remove(list: &mut Array, at: usize) {
    let text = |it: Option<&toml_edit::RawString>| {
        it.and_then(|it| it.as_str()).unwrap_or_default().to_owned()
    };
    let comments = text(list.remove(at).decor().prefix()).trim_end().to_owned();
    let joined = |rest: String| {
        if comments.is_empty() {
            rest
        } else {
            format!("{comments}\n{}", rest.trim_start_matches('\n'))
        }
    };
    match list.get_mut(at).map(Value::decor_mut) {
        Some(next) => next.set_prefix(joined(text(next.prefix()))),
        None => list.set_trailing(joined(text(Some(list.trailing())))),
    }
}

impl Update<'_> {
    /// Returns whether the file has changed.
    pub fn apply(&self, guard: &Path) -> Result<bool> {
        crate::file::edit(guard, |text| {
            let mut document = crate::toml::parse(text)?;
            let connection =
                section(section(document.as_table_mut(), "connections")?, self.connection)?;
            self.remove_lost(connection)?;
            for table in &self.unusable {
                let read = list(connection, "read")?;
                let at = read.iter().position(|it| it.as_str() == Some(table));
                at.into_iter().for_each(|at| remove(read, at));
            }
            for table in &self.new_tables {
                push(list(connection, "read")?, table, "new");
            }
            for column in &self.clear {
                push(list(connection, "clear")?, column, "new, and looks harmless");
            }
            for verdict in &self.verdicts {
                match &verdict.treatment {
                    Treatment::Mask | Treatment::Login => {
                        push(list(connection, "mask")?, &verdict.entry(), verdict.reason)
                    }
                    Treatment::Scrub => {
                        push(list(connection, "scrub")?, &verdict.entry(), verdict.reason)
                    }
                    Treatment::Keys { open, .. } => {
                        section(connection, "open_keys")?
                            .insert(&verdict.key_entry(), value(Array::from_iter(open)));
                    }
                }
            }
            Ok(document.to_string())
        })
    }

    fn remove_lost(&self, connection: &mut dyn TableLike) -> Result<()> {
        let is_lost = |entry: &str| self.lost.iter().any(|it| it == entry);
        for key in COLUMN_LISTS {
            let Some(list) = connection.get_mut(key).and_then(|it| it.as_array_mut()) else {
                continue;
            };
            while let Some(at) =
                Vec::from_iter(list.iter()).iter().position(|it| it.as_str().is_some_and(is_lost))
            {
                remove(list, at);
            }
        }
        if connection.contains_key("open_keys") {
            let keyed = section(connection, "open_keys")?;
            let entries: Vec<_> = keyed.iter().map(|(entry, _)| entry.to_owned()).collect();
            entries
                .iter()
                .filter(|it| is_lost(split_by(it).0))
                .for_each(|it| drop(keyed.remove(it)));
        }
        Ok(())
    }
}
