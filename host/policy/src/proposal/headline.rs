//! An effect in one line, which leaves out no kind of change.

use super::{Cause, Counts, Preview, TableChange};
use crate::text::prefix;

/// Of more tables with the same kind of change, only the number is given.
const MOST_NAMED: usize = 3;

type Kind = (&'static str, fn(Counts) -> u64);
const DELETE: Kind = ("delete", |counts| counts.deleted);
const UPDATE: Kind = ("update", |counts| counts.updated);
const INSERT: Kind = ("insert", |counts| counts.inserted);

const CASCADE: Option<Cause> = Some(Cause::Cascade);
const TRIGGER: Option<Cause> = Some(Cause::Trigger);

/// What is hardest to take back, and what the statements do not show, comes first.
const ORDER: &[(Kind, Option<Cause>)] = &[
    (DELETE, None),
    (DELETE, CASCADE),
    (DELETE, TRIGGER),
    (UPDATE, CASCADE),
    (UPDATE, None),
    (INSERT, None),
    (UPDATE, TRIGGER),
    (INSERT, TRIGGER),
];

impl Preview {
    pub fn summary(&self) -> String {
        if !self.changes.is_empty() {
            return headline(&self.tables());
        }
        let text = match (&self.recipient, self.statements.first()) {
            (Some(to), _) => format!("send to {to}"),
            (_, Some(first)) => first.split_whitespace().collect::<Vec<_>>().join(" "),
            _ => String::new(),
        };
        match self.statements.len() {
            0 | 1 => prefix(&text, 100).to_owned(),
            count => format!("{}, and {} more", prefix(&text, 100), count - 1),
        }
    }
}

impl TableChange {
    pub fn headline(&self) -> String {
        match self.counts().total() {
            0 => format!("change no rows in {}", self.table),
            _ => headline(&[self]),
        }
    }
}

fn headline(tables: &[&TableChange]) -> String {
    let phrase = |((verb, count), cause): &(Kind, Option<Cause>)| {
        let caused = tables.iter().filter(|table| table.cause == *cause);
        let counted = caused.map(|table| (count(table.counts()), &table.table));
        let counted: Vec<_> = counted.filter(|(rows, _)| *rows > 0).collect();
        let places = match counted.len() {
            0 => return None,
            1..=MOST_NAMED => {
                let each =
                    counted.iter().map(|(count, table)| format!("{} in {table}", rows(*count)));
                each.collect::<Vec<_>>().join(" and ")
            }
            many => {
                format!("{} in {many} tables", rows(counted.iter().map(|(count, _)| count).sum()))
            }
        };
        let way = match cause {
            None => "",
            Some(Cause::Cascade) => " by cascade",
            Some(Cause::Trigger) => " by trigger",
        };
        Some(format!("{verb} {places}{way}"))
    };
    let phrases: Vec<_> = ORDER.iter().filter_map(phrase).collect();
    if phrases.is_empty() { "change no rows".into() } else { phrases.join(", ") }
}

fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}
