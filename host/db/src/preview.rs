//! From the rows that changes touched to what the agent and the reviewer are shown.

use std::cmp::Ordering;

use leine_policy::proposal::{Preview, RowChange, SideEffect, TableChange};
use leine_policy::sql::{Change, Cover, MASKED, Relation, WritePermit};
use leine_policy::{Result, Rule};
use serde_json::{Value, json};

use crate::rows::{Cell, CellKind, shortened};
use crate::session::{Tally, Triggers};

const SET_AT_COMMIT: &str = "[set at commit]";
const HIDDEN_TABLE: &str = "(a table that is not granted)";
/// Of a longer value the masked preview, which is stored, keeps only the start.
const CELL_BYTES: usize = 2000;

#[derive(Default)]
pub struct Rehearsal {
    pub masked: Preview,
    pub revealed: Preview,
    /// All that must be the same at the commit. It holds real values: keep only a keyed hash.
    pub evidence: String,
    /// Whether the changes were not run, so that only `masked` says anything.
    pub is_withheld: bool,
    /// Cascades and triggers included.
    pub rows: u64,
    pub used: Vec<String>,
}

pub fn build(
    permit: &WritePermit,
    applied: Vec<Vec<RowChange>>,
    tallies: Vec<Tally>,
    triggers: &Triggers,
) -> Result<Rehearsal> {
    let mut rehearsal = Rehearsal { used: permit.reach.used(), ..Rehearsal::default() };
    let mut evidence = Vec::new();
    for (at, (change, rows)) in permit.changes.iter().zip(&applied).enumerate() {
        let earlier = permit.changes[..at]
            .iter()
            .zip(&applied)
            .filter(|(earlier, _)| earlier.table.is(change.table));
        let touched: Vec<_> =
            earlier.flat_map(|(_, rows)| rows).filter_map(|row| row.after.as_ref()).collect();
        let by_trigger: Vec<_> = change
            .table
            .columns
            .iter()
            .map(|c| triggers.words.contains(&c.name.to_lowercase()))
            .collect();
        let is_stamped =
            |at: usize| triggers.stamped.contains(&change.table.columns[at].name.to_lowercase());
        let varying = change
            .varying
            .iter()
            .enumerate()
            .map(|(at, varies)| *varies || (change.assigned[at] && is_stamped(at)));
        let steady = Steady {
            change,
            varying: varying.collect(),
            by_trigger,
            touched,
            follows_others: at > 0,
        };
        let mut facts: Vec<_> = rows.iter().map(|row| steady.facts(row).to_string()).collect();
        facts.sort();
        evidence.push(json!([change.written, facts]));
        let rows: Vec<_> = rows.iter().map(|row| steady.labelled(row)).collect();
        rehearsal.rows += rows.len() as u64;
        rehearsal.revealed.changes.push(table_change(change, rows.clone()));
        rehearsal.masked.changes.push(masked(permit, change, rows));
        rehearsal.masked.statements.push(change.written.clone());
    }
    rehearsal.revealed.statements = rehearsal.masked.statements.clone();
    for (relation, counts) in side_effects(permit, &applied, tallies)? {
        rehearsal.rows += counts.inserted + counts.updated + counts.deleted;
        let table = permit.reach.public_label(&relation).unwrap_or_else(|| HIDDEN_TABLE.to_owned());
        rehearsal.masked.side_effects.push(SideEffect { table, ..counts.clone() });
        rehearsal.revealed.side_effects.push(SideEffect { table: relation.label(), ..counts });
    }
    rehearsal.masked.side_effects.sort();
    rehearsal.revealed.side_effects.sort();
    rehearsal.evidence = json!([evidence, rehearsal.revealed.side_effects]).to_string();
    Ok(rehearsal)
}

/// Tells the cells that a later run must repeat from those that the database sets afresh.
struct Steady<'a> {
    change: &'a Change<'a>,
    /// For each column, whether the statement or a trigger sets it from the clock or by chance.
    varying: Vec<bool>,
    /// For each column, whether a trigger mentions it.
    by_trigger: Vec<bool>,
    /// The rows that earlier statements left in the same table.
    touched: Vec<&'a Vec<Value>>,
    follows_others: bool,
}

impl Steady<'_> {
    fn is_key(&self, at: usize) -> bool {
        let table = self.change.table;
        table.primary_key.is_empty() || table.primary_key.contains(&table.columns[at].name)
    }

    fn facts(&self, row: &RowChange) -> Value {
        let is_same_row =
            |a: &[Value], b: &[Value]| (0..a.len()).all(|at| !self.is_key(at) || a[at] == b[at]);
        // An earlier statement, or its triggers, may have put this run's clock or ids into the row.
        let before = row
            .before
            .as_ref()
            .filter(|row| !self.touched.iter().any(|earlier| is_same_row(earlier, row)));
        let is_old = |at: usize| !(self.follows_others && self.by_trigger[at]) || self.is_key(at);
        let is_given = |at: usize| self.change.assigned[at] && !self.varying[at];
        let only = |row: Option<&Vec<Value>>, keep: &dyn Fn(usize) -> bool| {
            row.map(|row| {
                row.iter()
                    .enumerate()
                    .filter(|(at, _)| keep(*at))
                    .map(|(_, v)| v.clone())
                    .collect::<Vec<_>>()
            })
        };
        json!([only(before, &is_old), only(row.after.as_ref(), &is_given)])
    }

    fn labelled(&self, row: &RowChange) -> RowChange {
        let mut row = row.clone();
        for (at, cell) in row.after.iter_mut().flatten().enumerate() {
            let column = &self.change.table.columns[at];
            let is_changed = row
                .before
                .as_ref()
                .map_or(self.by_trigger[at] && !cell.is_null(), |before| before[at] != *cell);
            let is_set_by_database =
                !self.change.assigned[at] && column.generated.is_none() && is_changed;
            let keeps_old = row.before.is_some() && !self.change.assigned[at];
            if is_set_by_database || (self.varying[at] && !keeps_old) {
                *cell = SET_AT_COMMIT.into();
            }
        }
        row
    }
}

fn table_change(change: &Change, mut rows: Vec<RowChange>) -> TableChange {
    // The order in which an engine met the rows may follow an index on a masked column.
    rows.sort_by(|a, b| {
        compare(a.before.as_deref().unwrap_or_default(), b.before.as_deref().unwrap_or_default())
    });
    let names = || change.table.columns.iter().map(|column| column.name.clone());
    let is_update = rows.iter().any(|row| row.before.is_some() && row.after.is_some());
    let assigned = names().zip(&change.assigned).filter(|(_, assigned)| **assigned && is_update);
    TableChange {
        table: change.table.label(),
        columns: names().collect(),
        assigned: assigned.map(|(name, _)| name).collect(),
        rows,
    }
}

fn compare(a: &[Value], b: &[Value]) -> Ordering {
    let key = |value: &Value| (value.as_i64(), value.to_string());
    a.iter().map(key).cmp(b.iter().map(key))
}

pub fn masked(permit: &WritePermit, change: &Change, mut rows: Vec<RowChange>) -> TableChange {
    let shield = permit.reach.shield(change.table);
    for row in rows.iter_mut().flat_map(|row| row.before.iter_mut().chain(&mut row.after)) {
        for (at, cell) in row.iter_mut().enumerate() {
            let protection = shield.and_then(|shield| shield.columns.get(at)?.as_ref());
            if protection
                .is_some_and(|protection| protection.cover == Cover::Derived || !cell.is_null())
            {
                *cell = MASKED.into();
            } else if let Some(text) = cell.as_str().filter(|text| text.len() > CELL_BYTES) {
                *cell = shortened(Cell::new(CellKind::Text, text), CELL_BYTES).into();
            }
        }
    }
    table_change(change, rows)
}

/// What the tallies hold beyond the statements' own rows.
fn side_effects(
    permit: &WritePermit,
    applied: &[Vec<RowChange>],
    tallies: Vec<Tally>,
) -> Result<Vec<(Relation, SideEffect)>> {
    let catalog = permit.reach.catalog;
    let mut effects: Vec<(Relation, SideEffect)> = Vec::new();
    for Tally { table, root, counts } in tallies {
        let ancestors =
            catalog.get(&table).map(|table| catalog.with_ancestors(table)).unwrap_or_default();
        let target = ancestors
            .into_iter()
            .rev()
            .find(|table| permit.changes.iter().any(|change| change.table.is(table)));
        let relation = target
            .or_else(|| catalog.get(&root))
            .cloned()
            .unwrap_or_else(|| catalog.outline(&root.schema, &root.name));
        match effects
            .iter_mut()
            .find(|(known, _)| (&known.schema, &known.name) == (&relation.schema, &relation.name))
        {
            Some((_, sum)) => {
                sum.inserted += counts.inserted;
                sum.updated += counts.updated;
                sum.deleted += counts.deleted;
            }
            None => effects.push((relation, counts)),
        }
    }
    for (change, rows) in permit.changes.iter().zip(applied) {
        let is_own = |table: &Relation| {
            (&table.schema, &table.name) == (&change.table.schema, &change.table.name)
        };
        let Some((_, counts)) = effects.iter_mut().find(|(table, _)| is_own(table)) else {
            continue;
        };
        for row in rows {
            let own = match (&row.before, &row.after) {
                (None, _) if counts.inserted == 0 && change.is_upsert => {
                    return Err(Rule::DryRun.refuse(
                        "the upsert changes the key by which its old row would be found",
                        "use an UPDATE for that row",
                    ));
                }
                (None, _) => &mut counts.inserted,
                (_, None) => &mut counts.deleted,
                // A row that moves to another partition is counted as deleted and inserted.
                _ if counts.updated == 0 => {
                    counts.deleted = counts.deleted.saturating_sub(1);
                    &mut counts.inserted
                }
                _ => &mut counts.updated,
            };
            *own = own.saturating_sub(1);
        }
    }
    effects.retain(|(_, counts)| counts.inserted + counts.updated + counts.deleted > 0);
    Ok(effects)
}
