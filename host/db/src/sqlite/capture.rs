//! Temporary triggers that report every changed row, whichever statement, cascade or trigger changed it.

use std::collections::HashMap;
use std::hash::BuildHasher;

use leine_policy::config::Dialect;
use leine_policy::sql::{Relation, quote};
use rusqlite::functions::Context;
use rusqlite::types::{Value, ValueRef};

use super::handle::spell_exactly;
use crate::change::image::{Image, RowImages};
use crate::rows::Cell;

/// A function takes only so many arguments.
const VALUES_PER_CALL: usize = 100;

/// The net change of one row.
pub struct Event {
    /// The position of its table among the watched ones.
    pub table: usize,
    /// Its key after its first change, or before that if it was deleted.
    pub key: Image,
    pub row: RowImages,
}

#[derive(Default)]
pub struct Capture {
    /// The old and the new values of the row that is being reported, each with its key in front.
    sides: [Vec<Value>; 2],
    pub events: Vec<Event>,
    /// By table and present key, the event of each row that is still there, and the hash of its state.
    living: HashMap<(usize, Image), (usize, u64)>,
    /// A foreign key acts before its row is reported, so a row's later change can arrive first.
    /// By the hash of a state that no report has led to: its event, and whether that starts with it.
    awaited: HashMap<u64, (usize, bool)>,
    /// Every report, also a second one for the same row.
    pub reports: u64,
    /// This many events end the statement.
    pub too_many: u64,
}

fn name(name: &str) -> String {
    quote(name, Dialect::Sqlite)
}

/// The columns by which SQLite itself tells a table's rows apart.
pub fn stored_key(table: &Relation) -> Vec<String> {
    match &table.stored_by[..] {
        [] => {
            let is_free =
                |id: &&str| table.columns.iter().all(|it| !it.name.eq_ignore_ascii_case(id));
            vec![
                ["_rowid_", "rowid", "oid"]
                    .into_iter()
                    .find(is_free)
                    .unwrap_or("_rowid_")
                    .to_owned(),
            ]
        }
        key => key.iter().map(|column| name(column)).collect(),
    }
}

/// The statements that set up the triggers for the table at position `at`.
pub fn triggers(at: usize, table: &Relation) -> String {
    let key = stored_key(table);
    let columns: Vec<_> =
        key.iter().cloned().chain(table.columns.iter().map(|it| name(&it.name))).collect();
    let side = |number: usize, row: &str| {
        let call = |columns: &[String]| {
            let values: String = columns.iter().map(|column| format!(", {row}.{column}")).collect();
            format!("SELECT leine_values({number}{values}); ")
        };
        columns.chunks(VALUES_PER_CALL).map(call).collect::<String>()
    };
    let (old, new) = (side(0, "old"), side(1, "new"));
    let events = [("INSERT", new.clone()), ("UPDATE", format!("{old}{new}")), ("DELETE", old)];
    let trigger = |(event, body): (&str, String)| {
        format!(
            "CREATE TEMP TRIGGER leine_{at}_{event} AFTER {event} ON main.{} BEGIN {body} SELECT leine_row({at}, {}); END;",
            name(&table.name),
            key.len()
        )
    };
    events.map(trigger).concat()
}

impl Capture {
    pub fn add_values(&mut self, call: &Context) -> rusqlite::Result<()> {
        let side = &mut self.sides[usize::from(call.get::<bool>(0)?)];
        side.extend((1..call.len()).map(|at| match call.get_raw(at) {
            ValueRef::Text(bytes) if let Ok(text) = str::from_utf8(bytes) => {
                Value::Text(text.into())
            }
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Null => Value::Null,
        }));
        Ok(())
    }

    /// Returns whether there is room for more.
    pub fn end_row(&mut self, table: usize, key_length: usize) -> bool {
        let sides = std::mem::take(&mut self.sides);
        let spelled = sides
            .each_ref()
            .map(|values| values.iter().map(|it| spell_exactly(it.into())).collect::<Vec<_>>());
        let cells = spelled.each_ref().map(|values| {
            values.iter().map(|(kind, text)| Cell::new(*kind, text)).collect::<Vec<_>>()
        });
        let [old, new] = cells.each_ref().map(|cells| {
            let (key, values) = cells.split_at_checked(key_length)?;
            Some((Image::new(key.iter().copied()), values))
        });
        self.reports += 1;
        let Some((key, _)) = new.as_ref().or(old.as_ref()) else { return true };
        let hasher = self.awaited.hasher().clone();
        let [from, to] = [&old, &new].map(|side| {
            let state = side.as_ref().map(|(_, values)| Image::new(values.iter().copied()));
            hasher.hash_one((table, side.as_ref().map_or(key, |it| &it.0), state))
        });
        let before = || old.as_ref().map(|(_, values)| Image::new(values.iter().copied()));
        let after = new.as_ref().map(|(_, values)| *values);
        let place = old.as_ref().map(|(key, _)| (table, key.clone()));
        let living = place.as_ref().and_then(|place| self.living.get(place)).copied();
        let follows = living.is_some_and(|(_, state)| state == from);
        if let Some((at, is_start)) =
            self.awaited.remove(&to).filter(|_| !follows && (new.is_some() || living.is_some()))
        {
            if is_start {
                let event = &mut self.events[at];
                event.row = RowImages::new(before(), event.row.sides()[1].as_deref());
                event.key = key.clone();
            }
            self.awaited.insert(from, (at, is_start));
        } else {
            let at = living.map_or(self.events.len(), |it| it.0);
            match self.events.get_mut(at) {
                Some(event) => event.row = RowImages::new(event.row.before.take(), after),
                None => self.events.push(Event {
                    table,
                    key: key.clone(),
                    row: RowImages::new(before(), after),
                }),
            }
            self.awaited.extend((!follows).then_some((from, (at, living.is_none()))));
            if let Some(place) = place {
                self.living.remove(&place);
            }
            self.living.extend(new.map(|(key, _)| ((table, key), (at, to))));
        }
        (self.events.len() as u64) < self.too_many
    }
}
