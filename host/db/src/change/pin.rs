//! Tells the values that the commit must repeat from those that it gets anew, and hashes the former.

use std::collections::{HashMap, HashSet};

use leine_policy::sql::{Flow, Freshness};
use leine_policy::text::words;
use sha2::{Digest, Sha256};

use super::doubts::Doubts;
use super::image::{Image, RowImages};
use super::present::{Clock, Present, SET_AT_COMMIT};
use super::sources::Sources;
use super::trace::{Touched, Trace, Work};
use crate::rows::{Cell, CellKind};

/// A time may be given as its date alone.
const SHORTEST_START: usize = 8;
/// No value's text holds a NUL and is of this kind.
const UNPINNED: Cell = Cell { kind: CellKind::Null, text: "\0", length: 1 };

/// Marks the fresh values in `trace`, and returns a hash of everything else that it changes.
pub fn pin(trace: &mut Trace, work: &Work, clock: Clock, doubts: &mut Doubts) -> String {
    let mut run = Run { seen: Seen::default(), present: clock.present(), doubts, change: 0 };
    let mut whole = Sha256::new();
    // Engines differ from run to run in which cascade they follow first.
    let mut tables = Vec::new();
    let count = trace.touched.len();
    for (at, touched) in trace.touched.iter_mut().enumerate() {
        let mut sources = Sources::new(touched, work);
        run.change = touched.change;
        let names_it = |name: &str| name.split(" or ").any(|it| it == touched.table.name);
        sources.follows_unshown =
            touched.change > 0 && trace.unshown.iter().any(|(table, _)| names_it(&table.name));

        let mut rows: Vec<_> =
            touched.rows.iter_mut().map(|row| sources.mark(row, &mut run)).collect();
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
            run.seen.add(touched);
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

    /// The fresh values of the columns that `flow` reads in `tables`.
    fn read_by<'s>(
        &'s self,
        flow: &'s Flow,
        tables: &'s dyn Fn(&str) -> bool,
    ) -> impl Iterator<Item = &'s HashSet<String>> {
        let columns = self
            .0
            .iter()
            .filter(|(name, _)| flow.names.contains(*name) || flow.names.contains("*"));
        columns.flat_map(|(_, by_table)| by_table).filter(|(table, _)| tables(table)).map(|it| it.1)
    }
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
    seen: Seen,
    present: Present,
    doubts: &'a mut Doubts,
    /// The position of the statement at hand.
    change: usize,
}

impl Run<'_> {
    fn is_present(&self, cell: Cell) -> bool {
        self.present.blank(cell.text, false).is_some_and(|it| it == SET_AT_COMMIT)
    }

    /// Only the time is left out of a value that also holds data.
    fn without_time(&self, cell: Cell, may_be_shifted: bool) -> Option<Pinned> {
        let text = self.present.blank(cell.text, may_be_shifted)?;
        Some(if text == SET_AT_COMMIT { Pinned::Not } else { Pinned::Partly(text) })
    }

    /// What two runs have in common of a value.
    fn compare(&mut self, column: (&str, usize), cell: Cell) -> Pinned {
        let (column, timeless) = ((self.change, column), self.without_time(cell, true));
        match timeless {
            _ if self.doubts.repeats(column, cell.text) => Pinned::Wholly,
            Some(Pinned::Partly(text)) if self.doubts.repeats(column, &text) => {
                Pinned::Partly(text)
            }
            _ => Pinned::Not,
        }
    }
}

impl Sources {
    /// Whether an earlier statement of this run has made the value.
    fn is_fresh_already(&self, at: usize, cell: Cell, run: &mut Run) -> bool {
        if cell.kind == CellKind::Null || !self.follows_unshown {
            return cell.kind != CellKind::Null
                && run.seen.is_in(&self.names.0, &self.names.1[at], cell);
        }
        run.doubts.need_second_run();
        !matches!(run.compare((&self.names.0, at), cell), Pinned::Wholly)
            || run.seen.is_in(&self.names.0, &self.names.1[at], cell)
    }

    fn judge_kept(&self, at: usize, cell: Cell, run: &mut Run) -> Pinned {
        let (flow, level) = &self.columns[1][at];
        if (self.is_own && flow.freshness() == Freshness::Clock)
            || self.is_fresh_already(at, cell, run)
        {
            Pinned::Not
        } else if *level != Freshness::Steady && run.without_time(cell, true).is_some() {
            Pinned::Quietly
        } else {
            Pinned::Wholly
        }
    }

    fn judge(&self, at: usize, before: Option<Cell>, cell: Cell, run: &mut Run) -> Pinned {
        let (flow, level) = &self.columns[usize::from(before.is_some())][at];
        let is_spelled = |it: &String| {
            cell.text == it || (it.len() >= SHORTEST_START && cell.text.starts_with(it))
        };
        if cell.kind == CellKind::Null
            || (flow.literals.iter().any(is_spelled) && !cell.text.eq_ignore_ascii_case("now"))
        {
            return Pinned::Wholly;
        } else if before == Some(cell) {
            return self.judge_kept(at, cell, run);
        }
        let may_read = |table: &str| match flow.scope.contains("*") {
            true => {
                flow.names.contains("*")
                    || self.origin.as_ref().is_none_or(|sql| {
                        words(table).all(|part| words(sql).any(|word| word == part))
                    })
            }
            false => flow.scope.contains(table),
        };
        let is_copy = run.seen.read_by(flow, &may_read).any(|values| values.contains(cell.text));
        let builds_on_fresh = flow.is_built && run.seen.read_by(flow, &may_read).next().is_some();
        let certain = match level {
            _ if is_copy && !flow.is_built => Some(Pinned::Not),
            Freshness::Clock | Freshness::Unforeseen => Some(Pinned::Not),
            _ if builds_on_fresh => None,
            Freshness::Steady => return Pinned::Wholly,
            Freshness::Maybe => Some(run.without_time(cell, false).unwrap_or(Pinned::Wholly)),
            Freshness::Computed => run.without_time(cell, true).filter(|_| flow.names.is_empty()),
            Freshness::Doubtful => run.is_present(cell).then_some(Pinned::Not),
        };
        // What is certain in a first run may rest on a value that the second finds to be data.
        let compared =
            (certain.is_none() || is_copy).then(|| run.compare((&self.names.0, at), cell));
        if certain.is_none() {
            run.doubts.need_second_run();
        }
        certain.or(compared).unwrap_or(Pinned::Not)
    }

    /// One generated column may build on another.
    fn follow_generated(&self, pins: &mut [Pinned], after: &[Cell], run: &mut Run) {
        for (at, sources) in self.generated.iter().cycle().take(self.generated.len().pow(2)) {
            if sources.iter().any(|it| matches!(pins[*it], Pinned::Not)) {
                pins[*at] = Pinned::Not;
            } else if sources.iter().any(|it| matches!(pins[*it], Pinned::Partly(_))) {
                run.doubts.need_second_run();
                pins[*at] = run.compare((&self.names.0, *at), after[*at]);
            } else if sources.iter().any(|it| matches!(pins[*it], Pinned::Quietly)) {
                pins[*at] = Pinned::Quietly;
            }
        }
    }

    /// Returns the hash of what the commit must repeat of the row.
    fn mark(&self, row: &mut RowImages, run: &mut Run) -> [u8; 32] {
        let [mut before, mut after] = row.sides();
        let mut pins = Vec::new();
        if let Some(after) = &after {
            pins.extend(
                (0..after.len())
                    .map(|at| self.judge(at, before.as_ref().map(|it| it[at]), after[at], run)),
            );
            self.follow_generated(&mut pins, after, run);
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
