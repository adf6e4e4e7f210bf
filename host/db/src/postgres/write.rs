//! Changes on PostgreSQL, with each row's old and new values.

use leine_policy::config::Dialect;
use leine_policy::proposal::{RowChange, SideEffect};
use leine_policy::sql::{Change, Name, Verb, WritePermit, quote};
use leine_policy::{Result, Rule};

use super::{Postgres, scalar};
use crate::rows::Sink;
use crate::session::{Tally, Triggers};

/// These count what the transaction has done so far, whichever trigger or cascade did it.
const COUNTS: &str = "SELECT n.nspname, c.relname, s.nspname, r.relname, counts.* FROM pg_class c \
    CROSS JOIN LATERAL (SELECT pg_stat_get_xact_tuples_inserted(c.oid), pg_stat_get_xact_tuples_updated(c.oid), \
      pg_stat_get_xact_tuples_deleted(c.oid)) AS counts (inserted, updated, deleted) \
    JOIN pg_namespace n ON n.oid = c.relnamespace \
    JOIN pg_class r ON r.oid = coalesce(pg_partition_root(c.oid), c.oid) JOIN pg_namespace s ON s.oid = r.relnamespace \
    WHERE c.relkind = 'r' AND c.oid >= 16384 AND inserted + updated + deleted > 0";

fn name(name: &str) -> String {
    quote(name, Dialect::Postgres)
}

/// The change, returning whether each row was there before, then its old and its new columns.
fn returning(change: &Change) -> String {
    let Change { table, qualifier, .. } = change;
    let list = |column: &dyn Fn(usize, String) -> String| {
        table
            .columns
            .iter()
            .enumerate()
            .map(|(at, c)| column(at, name(&c.name)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let own = list(&|_, column| format!("{qualifier}.{column}"));
    let stored = format!("{}.{}", name(&table.schema), name(&table.name));
    match change.verb {
        Verb::Delete => format!("{} RETURNING true, {own}", change.sql),
        Verb::Update => {
            // The table joined to itself by address still shows each row as it was.
            let Change { with, target, assignments, .. } = change;
            let from =
                if change.from.is_empty() { String::new() } else { format!("{}, ", change.from) };
            let filter = if change.filter.is_empty() { "true" } else { &change.filter };
            format!(
                "{with} UPDATE {target} SET {assignments} FROM {from}\
                 (SELECT tableoid AS leine__table, ctid AS leine__row, {} FROM {stored}) AS leine__old \
                 WHERE ({filter}) AND leine__row = {qualifier}.ctid AND leine__table = {qualifier}.tableoid {} \
                 RETURNING true, {}, {own}",
                list(&|at, column| format!("{column} AS leine__{at}")),
                change.rest,
                list(&|at, _| format!("leine__{at}")),
            )
        }
        Verb::Insert if change.is_upsert => {
            // A subquery sees the table as it was before the statement.
            let keys =
                table.indexes.iter().filter(|index| index.unique && index.predicate.is_none());
            let is_plain = |key: &&leine_policy::sql::Index| {
                key.columns.iter().all(|k| table.columns.iter().any(|c| c.name == *k))
            };
            let same_key = keys.filter(is_plain).map(|key| {
                let equal = key
                    .columns
                    .iter()
                    .map(|column| format!("leine__old.{0} = {qualifier}.{0}", name(column)));
                format!("({})", equal.collect::<Vec<_>>().join(" AND "))
            });
            let same_row = same_key.chain(["false".to_owned()]).collect::<Vec<_>>().join(" OR ");
            let old = |column: &str| {
                format!("(SELECT {column} FROM {stored} AS leine__old WHERE {same_row} LIMIT 1)")
            };
            let columns = list(&|_, column| old(&format!("leine__old.{column}")));
            format!("{} RETURNING {}, {columns}, {own}", change.sql, old("true"))
        }
        Verb::Insert => format!("{} RETURNING false, {own}", change.sql),
    }
}

impl Postgres {
    pub(super) async fn begin_write(&mut self, permit: &WritePermit<'_>) -> Result<Triggers> {
        // A row that somebody else changes meanwhile then fails the transaction, and is not skipped.
        self.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ WRITE");
        self.fill(&permit.slots);
        self.wire.run("SET LOCAL lock_timeout = '2s'", &[]);
        self.wire.run("SET LOCAL synchronous_commit = on", &[]);
        self.wire.run("SELECT current_setting('track_counts')", &[]);
        if scalar(self.last_rows(false).await?).as_deref() != Some("on") {
            return Err(Rule::DryRun.refuse(
                "the server does not count changed rows, so cascades cannot be seen",
                "have `track_counts` turned on, as it is by default",
            ));
        }
        self.wire.rerun(COUNTS, &[]);
        self.baseline = self.last_rows(false).await?;
        let triggers = self.follow_triggers(permit).await?;
        for change in &permit.changes {
            self.check_calls(&change.sql, &permit.reach).await?;
            self.check(&change.sql, &permit.reach).await?.scans?;
        }
        Ok(triggers)
    }

    pub(super) async fn apply_change(
        &mut self,
        permit: &WritePermit<'_>,
        change: &Change<'_>,
        most: u64,
    ) -> Result<Vec<RowChange>> {
        let mut sink = Sink::values(most);
        self.wire.bind("", &returning(change), &[], false);
        self.wire.fetch("", most);
        self.wire
            .exchange(Some(&mut sink), false)
            .await
            .map_err(self.explain_failure(Some(&permit.reach)))?;
        let rows = sink.into_values().into_iter().map(|mut row| {
            let last = row.split_off(row.len().saturating_sub(change.table.columns.len()));
            match change.verb {
                Verb::Delete => RowChange { before: Some(last), after: None },
                _ => RowChange {
                    before: (row.first() == Some(&true.into())).then(|| row.split_off(1)),
                    after: Some(last),
                },
            }
        });
        Ok(rows.collect())
    }

    pub(super) async fn tally_changes(&mut self, permit: &WritePermit<'_>) -> Result<Vec<Tally>> {
        self.wire.run("SET CONSTRAINTS ALL IMMEDIATE", &[]);
        self.wire.rerun(COUNTS, &[]);
        let mut results = self
            .wire
            .exchange(None, false)
            .await
            .map_err(self.explain_failure(Some(&permit.reach)))?;
        let tallies = results.pop().unwrap_or_default().into_iter().map(|row| {
            // Counts of earlier transactions stay in these numbers until the server gets round to them.
            let earlier = self.baseline.iter().find(|earlier| earlier[..2] == row[..2]);
            let number = |row: &[Option<String>], at: usize| {
                row[at].as_deref().and_then(|n| n.parse::<u64>().ok())
            };
            let count = |at| {
                number(&row, at)
                    .unwrap_or(0)
                    .saturating_sub(earlier.and_then(|row| number(row, at)).unwrap_or(0))
            };
            let name = |at: usize| Name {
                schema: row[at].clone().unwrap_or_default(),
                name: row[at + 1].clone().unwrap_or_default(),
            };
            let counts = SideEffect {
                table: String::new(),
                inserted: count(4),
                updated: count(5),
                deleted: count(6),
            };
            Tally { table: name(0), root: name(2), counts }
        });
        Ok(tallies.collect())
    }
}
