//! Tells the values that the commit must repeat from those that it gets anew, and hashes the former.

use std::collections::{HashMap, HashSet};

use leine_policy::sql::{Flow, Freshness};
use sha2::{Digest, Sha256};

use super::image::{Image, RowImages};
use super::present::{Clock, Present, SET_AT_COMMIT};
use super::sources::{Sources, Stamp};
use super::stamps::Stamps;
use super::trace::{Touched, Trace, Work};
use crate::rows::{Cell, CellKind};

/// Up to this many fresh values of a column are looked for inside a value that builds on it.
const MOST_SEARCHED: usize = 64;
/// A time may be given as its date alone.
const SHORTEST_START: usize = 8;
/// No value's text holds a NUL and is of this kind.
const UNPINNED: Cell = Cell { kind: CellKind::Null, text: "\0", length: 1 };

/// Marks the fresh values in `trace`, and returns a hash of everything else that it changes.
pub fn pin(trace: &mut Trace, work: &Work, clock: Clock) -> String {
    let (mut seen, present, stamps) = (Seen::default(), clock.present(), Stamps::new(work.code));

    let mut whole = Sha256::new();
    // Engines differ from run to run in which cascade they follow first.
    let mut tables = Vec::new();
    let count = trace.touched.len();
    for (at, touched) in trace.touched.iter_mut().enumerate() {
        let mut sources = Sources::new(touched, work, &stamps);
        let names_it = |name: &str| name.split(" or ").any(|it| it == touched.table.name);
        sources.follows_unshown =
            touched.change > 0 && trace.unshown.iter().any(|(table, _)| names_it(&table.name));

        let mut rows: Vec<_> = touched
            .rows
            .iter_mut()
            .map(|row| sources.mark(row, &Run { seen: &seen, present: &present }))
            .collect();
        rows.sort_unstable();
        let name = serde_json::json!([
            touched.change,
            touched.cause,
            touched.table.schema,
            touched.table.name
        ]);
        tables.push(
            Sha256::new().chain_update(name.to_string()).chain_update(rows.concat()).finalize(),
        );
        if at + 1 < count {
            seen.add(touched);
        }
    }
    tables.sort_unstable();
    tables.iter().for_each(|table| whole.update(table));
    let statements: Vec<_> = work.permit.changes.iter().map(|change| &change.written).collect();
    let mut unshown: Vec<_> =
        trace.unshown.iter().map(|(table, counts)| (&table.schema, &table.name, counts)).collect();
    unshown.sort_unstable();
    whole.update(serde_json::json!([statements, unshown, trace.caveats]).to_string());
    hex::encode(whole.finalize())
}

/// The fresh values of this run so far, by their column's name in lower case and then their table's.
#[derive(Default)]
struct Seen(HashMap<String, HashMap<String, HashSet<String>>>);

impl Seen {
    fn add(&mut self, touched: &Touched) {
        for row in touched
            .rows
            .iter()
            .filter(|row| !row.fresh[1].is_empty() || !row.partly_fresh.is_empty())
        {
            let [_, Some(after)] = row.sides() else { continue };
            for at in row.fresh[1].iter().chain(row.partly_fresh.iter().map(|it| &it.0)) {
                let column =
                    self.0.entry(touched.table.columns[*at].name.to_lowercase()).or_default();
                column
                    .entry(touched.table.name.to_lowercase())
                    .or_default()
                    .insert(after[*at].text.to_owned());
            }
        }
    }

    fn is_in(&self, table: &str, column: &str, cell: Cell) -> bool {
        let values = self.0.get(column).and_then(|tables| tables.get(table));
        values.is_some_and(|values| values.contains(cell.text))
    }

    /// Whether `cell` is one of the values that `flow` reads in `tables`, or is made of one.
    fn flows_into(&self, cell: Cell, flow: &Flow, tables: &dyn Fn(&str) -> bool) -> bool {
        let columns = self
            .0
            .iter()
            .filter(|(name, _)| flow.names.contains(*name) || flow.names.contains("*"));
        columns.flat_map(|(_, by_table)| by_table).filter(|(table, _)| tables(table)).any(
            |(_, values)| {
                values.contains(cell.text)
                    || (flow.is_built
                        && values.len() <= MOST_SEARCHED
                        && values.iter().any(|it| has_part(cell.text, it)))
            },
        )
    }
}

/// Whether `part` is in `text`, and is no piece of a longer number there. Zeros may pad it.
fn has_part(text: &str, part: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices(part).any(|(at, _)| {
        !text[..at].trim_end_matches('0').ends_with(is_digit)
            && !text[at + part.len()..].starts_with(is_digit)
    })
}

/// What the commit must repeat of a new value.
enum Pinned {
    Wholly,
    Not,
    /// Not, but it is shown: within the same second, a new time reads like the old one.
    Quietly,
    /// All but the time in it, as in this text.
    Partly(String),
}

/// What the run has shown before a row.
struct Run<'a> {
    seen: &'a Seen,
    present: &'a Present,
}

impl Sources {
    fn is_fresh_already(&self, at: usize, cell: Cell, run: &Run) -> bool {
        let is_stamp = || run.present.blank(cell.text, false).is_some_and(|it| it == SET_AT_COMMIT);
        cell.kind != CellKind::Null
            && (run.seen.is_in(&self.names.0, &self.names.1[at], cell)
                || (self.follows_unshown && is_stamp()))
    }

    /// Whether the value is a constant of the statement or its triggers, or that of another column which they copy.
    fn is_given(&self, at: usize, before: Option<&[Cell]>, after: &[Cell]) -> bool {
        let ((flow, Stamp { steady, .. }), cell) =
            (&self.columns[usize::from(before.is_some())][at], after[at]);
        let is_spelled = |it: &String| {
            cell.text == it || (it.len() >= SHORTEST_START && cell.text.starts_with(it))
        };
        let is_copied = |(other, name): (usize, &String)| {
            let is_steady = self.columns[usize::from(before.is_some())][other].0.freshness()
                == Freshness::Steady;
            other != at
                && is_steady
                && after[other] == cell
                && steady.paths.contains(&format!("new.{name}"))
                && self.columns[usize::from(before.is_some())][other].1.level == Freshness::Steady
        };
        (flow.literals.iter().chain(&steady.literals).any(is_spelled)
            && !cell.text.eq_ignore_ascii_case("now"))
            || (!steady.paths.is_empty() && self.names.1.iter().enumerate().any(is_copied))
    }

    fn judge(&self, at: usize, before: Option<&[Cell]>, after: &[Cell], run: &Run) -> Pinned {
        let ((flow, stamp), cell) = (&self.columns[usize::from(before.is_some())][at], after[at]);
        if cell.kind == CellKind::Null || self.is_given(at, before, after) {
            return Pinned::Wholly;
        }
        if before.is_some_and(|before| before[at] == cell) {
            let is_set = self.is_own && flow.source != Freshness::Steady && !flow.has_choice;
            return match flow.source.max(stamp.level) {
                _ if is_set || self.is_fresh_already(at, cell, run) => Pinned::Not,
                Freshness::Steady => Pinned::Wholly,
                // Data that the statement has kept from the clock stays pinned.
                _ if stamp.level == Freshness::Steady
                    && self.is_own
                    && run.present.blank(cell.text, true).is_none() =>
                {
                    Pinned::Wholly
                }
                _ => Pinned::Quietly,
            };
        }
        let may_read = |table: &str| match flow.scope.contains("*") {
            true => {
                flow.names.contains("*")
                    || self.origin.as_ref().is_none_or(|sql| sql.contains(table))
            }
            false => flow.scope.contains(table),
        };
        if run.seen.flows_into(cell, flow, &may_read) {
            return Pinned::Not;
        }
        let is_fresh =
            |name: &str| run.seen.0.get(name).is_some_and(|by| by.keys().any(|it| may_read(it)));
        let inherited = match flow.is_built {
            // A trigger's value that is computed from a fresh one of its row.
            true if !flow.has_choice
                && flow.paths.iter().filter_map(|it| it.strip_prefix("new.")).any(is_fresh) =>
            {
                Freshness::Computed
            }
            true if flow.names.iter().any(|it| is_fresh(it)) => Freshness::MaybeComputed,
            _ => Freshness::Steady,
        };
        let level = flow.freshness().max(stamp.level).max(inherited);
        // Only the time is left out of a value that also holds data.
        let blanked = match level {
            Freshness::Steady => return Pinned::Wholly,
            Freshness::Clock | Freshness::Unforeseen => return Pinned::Not,
            _ => run.present.blank(cell.text, level != Freshness::Maybe),
        };
        match blanked {
            Some(text) if text != SET_AT_COMMIT => Pinned::Partly(text),
            None if level != Freshness::Computed => Pinned::Wholly,
            _ => Pinned::Not,
        }
    }

    /// One generated column may build on another.
    fn follow_generated(&self, pins: &mut [Pinned]) {
        for (at, sources) in self.generated.iter().cycle().take(self.generated.len().pow(2)) {
            if sources.iter().any(|it| matches!(pins[*it], Pinned::Not | Pinned::Partly(_))) {
                pins[*at] = Pinned::Not;
            } else if sources.iter().any(|it| matches!(pins[*it], Pinned::Quietly)) {
                pins[*at] = Pinned::Quietly;
            }
        }
    }

    /// Returns the hash of what the commit must repeat of the row.
    fn mark(&self, row: &mut RowImages, run: &Run) -> [u8; 32] {
        let [mut before, mut after] = row.sides();
        let mut pins = Vec::new();
        if let Some(after) = &after {
            pins.extend((0..after.len()).map(|at| self.judge(at, before.as_deref(), after, run)));
            self.follow_generated(&mut pins);
        }
        let (mut old, mut new, mut partly) = (Vec::new(), Vec::new(), Vec::new());
        for (at, cell) in before.iter_mut().flatten().enumerate() {
            if self.is_fresh_already(at, *cell, run) {
                *cell = UNPINNED;
                old.push(at);
            }
        }
        for (at, (cell, pin)) in after.iter_mut().flatten().zip(&pins).enumerate() {
            match pin {
                Pinned::Wholly => {}
                Pinned::Quietly => *cell = UNPINNED,
                Pinned::Not => {
                    *cell = UNPINNED;
                    new.push(at);
                }
                Pinned::Partly(text) => {
                    *cell = Cell::new(CellKind::Null, text);
                    partly.push((at, text.clone()));
                }
            }
        }
        let mut hash = Sha256::new();
        for side in [before, after] {
            hash.update([u8::from(side.is_some())]);
            hash.update(Image::new(side.unwrap_or_default()).bytes());
        }
        (row.fresh, row.partly_fresh) = ([old, new], partly);
        hash.finalize().into()
    }
}
