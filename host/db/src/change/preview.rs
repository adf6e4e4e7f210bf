//! From the rows that changes touched to what the agent and the reviewer are shown.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use leine_policy::proposal::{Cause, Counts, Preview, RowChange, SideEffect, TableChange};
use leine_policy::sql::{Cover, MASKED, Relation};
use serde_json::Value;

use super::image::{Image, RowImages, key_of};
use super::present::SET_AT_COMMIT;
use super::summary::{Sortable, Summary};
use super::trace::{Trace, Work};
use crate::rows::{Cell, CellKind, shortened};

const HIDDEN_TABLE: &str = "(a table that is not granted)";
/// Of a longer value the masked overview, which is stored, keeps only the start.
const CELL_BYTES: usize = 2000;
/// The rows of each table in an overview. More than `FEW` get a summary.
const SAMPLE: usize = 20;
const FEW: u64 = 5;
const PAGE: usize = 50;
/// Rows without a visible key are sorted by this many columns.
const SORTING_COLUMNS: usize = 3;

#[derive(Clone, Copy)]
pub struct View {
    /// Whether it has real values, and the rows of tables that are not granted.
    pub reveals: bool,
    /// Counts from 1. None is the overview, with a sample of each table.
    pub page: Option<usize>,
}

/// The rows that all statements change in one table, for one cause.
struct Group<'t> {
    table: &'t Relation,
    cause: Option<Cause>,
    rows: Vec<(usize, &'t RowImages)>,
    counts: Counts,
    assigned: Vec<bool>,
    /// For each column, how its values are hidden.
    covers: Vec<Option<Cover>>,
}

pub fn build(trace: &Trace, work: &Work, view: View) -> Preview {
    let mut preview = Preview {
        caveats: trace.caveats.clone(),
        statements: work.permit.changes.iter().map(|change| change.written.clone()).collect(),
        ..Preview::default()
    };
    let label = |table: &Relation| match work.reach_of(table).public_label(table) {
        None if !view.reveals => HIDDEN_TABLE.to_owned(),
        _ => table.label(),
    };
    let (mut shown, mut counted) = (0, BTreeMap::<(String, Cause), Counts>::new());
    for mut group in groups(trace, work, view) {
        let reach = work.reach_of(group.table);
        let is_open = view.reveals
            || (reach.is_readable(group.table) && reach.refuse_if_blocked(group.table).is_ok());
        if let Some(cause) = group.cause.filter(|_| !is_open) {
            *counted.entry((label(group.table), cause)).or_default() += group.counts;
            continue;
        }
        group.sort();
        let window = match view.page {
            None => 0..SAMPLE,
            Some(page) => {
                let end = page.saturating_mul(PAGE);
                end.saturating_sub(PAGE + shown)..end.saturating_sub(shown)
            }
        };
        shown += group.rows.len();
        preview.truncated |= window.start > 0 || window.end < group.rows.len();
        let list = if group.cause.is_none() { &mut preview.changes } else { &mut preview.indirect };
        list.push(group.show(window, view));
    }
    preview.pages = shown.div_ceil(PAGE);
    if !counted.is_empty() {
        preview.notes.push(
            "rows of a table that the agent may not read are shown only after the passphrase"
                .into(),
        );
    }
    for (name, counts) in &trace.unshown {
        let outline = work.permit.reach.catalog.outline(&name.schema, &name.name);
        *counted
            .entry((label(work.table(name).unwrap_or(&outline)), Cause::Trigger))
            .or_default() += *counts;
    }
    if !trace.unshown.is_empty() {
        preview.caveats.insert(
            0,
            "the rows that triggers change are only counted: this database cannot show them".into(),
        );
    }
    preview.indirect.extend(counted.into_iter().map(|((table, cause), counts)| TableChange {
        table,
        cause: Some(cause),
        counts: Some(counts),
        ..TableChange::default()
    }));
    let mut by_table = BTreeMap::<_, Counts>::new();
    preview
        .indirect
        .iter()
        .for_each(|it| *by_table.entry(it.table.clone()).or_default() += it.counts());
    preview.side_effects =
        by_table.into_iter().map(|(table, counts)| SideEffect { table, counts }).collect();
    preview
}

fn groups<'t>(trace: &'t Trace, work: &Work, view: View) -> Vec<Group<'t>> {
    let mut groups: Vec<Group> = Vec::new();
    for touched in &trace.touched {
        let table = touched.table;
        let at = groups
            .iter()
            .position(|it| it.table.is(table) && it.cause == touched.cause)
            .unwrap_or_else(|| {
                let (count, shield) = (
                    table.columns.len(),
                    work.reach_of(table).shield(table).filter(|_| !view.reveals),
                );
                let covers =
                    (0..count).map(|at| Some(shield?.columns[at].as_ref()?.cover)).collect();
                let (rows, counts) = Default::default();
                groups.push(Group {
                    table,
                    cause: touched.cause,
                    rows,
                    counts,
                    assigned: vec![false; count],
                    covers,
                });
                groups.len() - 1
            });
        let (group, counts) = (&mut groups[at], touched.counts());
        group.rows.extend(touched.rows.iter().map(|row| (touched.change, row)));
        group.counts += counts;
        if touched.cause.is_none() && counts.updated > 0 {
            let updated = &work.permit.changes[touched.change].flows.updated;
            group
                .assigned
                .iter_mut()
                .zip(updated)
                .for_each(|(assigned, is_updated)| *assigned |= is_updated);
        }
    }
    groups.sort_by_key(|group| (group.cause, group.cause.map(|_| group.table.label())));
    groups
}

fn covered(cell: Cell, cover: Option<Cover>) -> Cell {
    match cover {
        Some(cover) if cover == Cover::Derived || cell.kind != CellKind::Null => {
            Cell::new(CellKind::Text, MASKED)
        }
        _ => cell,
    }
}

impl Group<'_> {
    /// A row's sides as they may be shown.
    fn visible<'r>(&self, row: &'r RowImages) -> [Option<Vec<Cell<'r>>>; 2] {
        let mut sides = row.sides();
        for (at, text) in &row.partly_fresh {
            sides[1].iter_mut().for_each(|after| after[*at] = Cell::new(CellKind::Text, text));
        }

        for (cells, fresh) in sides.iter_mut().zip(&row.fresh) {
            let Some(cells) = cells else { continue };
            fresh.iter().for_each(|at| cells[*at] = Cell::new(CellKind::Text, SET_AT_COMMIT));
            cells
                .iter_mut()
                .zip(&self.covers)
                .for_each(|(cell, cover)| *cell = covered(*cell, *cover));
        }
        sides
    }

    /// The order in which an engine met the rows may follow a masked column. Inserts keep theirs.
    fn sort(&mut self) {
        let mut by = key_of(self.table);
        by.extend(0..self.covers.len().min(SORTING_COLUMNS));
        by.retain(|at| self.covers[*at].is_none());
        by.truncate(SORTING_COLUMNS);
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by_cached_key(|(change, row)| {
            let [before, after] = self.visible(row);
            let is_ordered = before.is_none() && self.cause.is_none();
            let cells = before.as_ref().or(after.as_ref()).filter(|_| !is_ordered);
            let key: Vec<_> = cells
                .iter()
                .flat_map(|cells| by.iter().map(|at| Sortable::new(cells[*at])))
                .collect();
            let mut rest = DefaultHasher::new();
            [&before, &after]
                .into_iter()
                .flatten()
                .filter(|_| !is_ordered)
                .for_each(|it| Image::new(it.iter().copied()).hash(&mut rest));
            (after.is_some(), before.is_none(), key, *change, rest.finish())
        });
        self.rows = rows;
    }

    fn show(&self, window: std::ops::Range<usize>, view: View) -> TableChange {
        let (table, key) = (self.table, key_of(self.table));
        let mut summaries = vec![Summary::default(); table.columns.len()];
        for (_, row) in &self.rows {
            let [before, after] = self.visible(row);
            for (at, summary) in summaries.iter_mut().enumerate() {
                let [old, new] = [&before, &after].map(|side| Some(side.as_ref()?[at]));
                if old != new || (self.assigned[at] && self.covers[at].is_some()) {
                    summary.add(old, new);
                }
            }
        }
        let is_whole = key.is_empty() || self.counts.updated < self.counts.total();
        let is_shown = |at: &usize| {
            is_whole || key.contains(at) || self.assigned[*at] || summaries[*at].rows > 0
        };
        let columns: Vec<_> = (0..table.columns.len()).filter(is_shown).collect();
        let value =
            |cell: Cell| match cell.text.len() > CELL_BYTES && !view.reveals && view.page.is_none()
            {
                true => Value::from(shortened(cell, CELL_BYTES)),
                false => cell.to_value(),
            };
        let rows = self.rows.iter().take(window.end).skip(window.start).map(|(_, row)| {
            let [before, after] = self
                .visible(row)
                .map(|side| side.map(|cells| columns.iter().map(|at| value(cells[*at])).collect()));
            RowChange { before, after }
        });
        let rows: Vec<_> = rows.collect();
        let name = |at: &usize| table.columns[*at].name.clone();
        let is_summed = |at: &&usize| {
            summaries[**at].rows > 0 && self.counts.total() > FEW && view.page.is_none()
        };
        TableChange {
            table: table.label(),
            cause: self.cause,
            counts: (rows.len() < self.rows.len()).then_some(self.counts),
            key: key.iter().map(name).collect(),
            assigned: columns.iter().filter(|at| self.assigned[**at]).map(name).collect(),
            summary: columns
                .iter()
                .filter(is_summed)
                .map(|at| summaries[*at].finish(name(at)))
                .collect(),
            columns: columns.iter().map(name).collect(),
            rows,
        }
    }
}
