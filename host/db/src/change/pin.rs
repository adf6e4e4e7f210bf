//! Tells the values that the commit must repeat from those that it gets anew, and hashes the former.

use std::collections::{HashMap, HashSet};

use leine_policy::sql::{Flow, Freshness};
use sha2::{Digest, Sha256};

use super::image::{Image, RowImages};
use super::present::{Clock, Present, SET_AT_COMMIT};
use super::sources::Sources;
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

        let mut rows: Vec<_> =
            touched.rows.iter_mut().map(|row| sources.mark(row, &seen, &present)).collect();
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

impl Sources {
    /// Returns the hash of what the commit must repeat of the row.
    fn mark(&self, row: &mut RowImages, seen: &Seen, present: &Present) -> [u8; 32] {
        let [mut before, mut after] = row.sides();
        let (table, names) = &self.names;
        let is_known = |at: usize, cell: Cell| {
            let is_stamp = || present.blank(cell.text, false).is_some_and(|it| it == SET_AT_COMMIT);
            cell.kind != CellKind::Null
                && (seen.is_in(table, &names[at], cell) || (self.follows_unshown && is_stamp()))
        };
        let old = before.iter().flatten().enumerate().filter(|(at, cell)| is_known(*at, **cell));
        let old: Vec<_> = old.map(|(at, _)| at).collect();
        let (mut new, mut partly, mut unpinned) = (Vec::new(), Vec::new(), Vec::new());
        let may_read = |table: &str| self.origin.as_ref().is_none_or(|sql| sql.contains(table));
        for (at, cell) in
            after.iter().flatten().enumerate().filter(|(_, it)| it.kind != CellKind::Null)
        {
            let (flow, stamp) = &self.columns[usize::from(before.is_some())][at];
            let is_kept = before.as_ref().is_some_and(|before| before[at] == *cell);
            let is_given = |it: &String| {
                cell.text == it || (it.len() >= SHORTEST_START && cell.text.starts_with(it))
            };
            let is_literal =
                flow.literals.iter().any(is_given) && !cell.text.eq_ignore_ascii_case("now");
            let keeps_own = is_kept && flow.has_choice && flow.names.contains(&names[at]);
            let level = if keeps_own { *stamp } else { flow.freshness().max(*stamp) };
            let builds_on_fresh =
                flow.is_built && flow.names.iter().any(|name| seen.0.contains_key(name));
            let level =
                if builds_on_fresh && !is_kept { level.max(Freshness::Maybe) } else { level };

            let is_copy =
                || !is_kept && !flow.names.is_empty() && seen.flows_into(*cell, flow, &may_read);
            // Only the time is left out of a value that also holds data.
            let blanked = || match level {
                Freshness::Maybe => present.blank(cell.text, false),
                Freshness::Computed => present.blank(cell.text, true),
                _ => None,
            };
            if is_literal {
                continue;
            } else if (is_kept && old.contains(&at)) || is_copy() {
                new.push(at);
            } else if is_kept && flow.source == Freshness::Steady && level != Freshness::Steady {
                // Within the same second, a new time reads like the old one.
                unpinned.push(at);
            } else if let Some(text) = blanked().filter(|it| it != SET_AT_COMMIT) {
                partly.push((at, text));
            } else if level != Freshness::Steady
                && (level != Freshness::Maybe || blanked().is_some())
            {
                new.push(at);
            }
        }
        // One generated column may build on another.
        for (at, sources) in self.generated.iter().cycle().take(self.generated.len().pow(2)) {
            let is_new =
                |column: &usize| new.contains(column) || partly.iter().any(|it| it.0 == *column);
            if after.is_none() || is_new(at) {
                continue;
            } else if sources.iter().any(is_new) {
                new.push(*at);
            } else if !unpinned.contains(at) && sources.iter().any(|it| unpinned.contains(it)) {
                unpinned.push(*at);
            }
        }
        for (at, text) in &partly {
            after.iter_mut().for_each(|cells| cells[*at] = Cell::new(CellKind::Null, text));
        }
        before.iter_mut().for_each(|cells| old.iter().for_each(|at| cells[*at] = UNPINNED));
        after
            .iter_mut()
            .for_each(|cells| new.iter().chain(&unpinned).for_each(|at| cells[*at] = UNPINNED));
        let mut hash = Sha256::new();
        for side in [before, after] {
            hash.update([u8::from(side.is_some())]);
            hash.update(Image::new(side.unwrap_or_default()).bytes());
        }
        (row.fresh, row.partly_fresh) = ([old, new], partly);
        hash.finalize().into()
    }
}
