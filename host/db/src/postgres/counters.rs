//! Compares the rows that were seen to change with the server's own counts.

use std::collections::BTreeMap;

use leine_policy::Result;
use leine_policy::proposal::Counts;
use leine_policy::sql::Name;

use super::Postgres;
use super::wire::Texts;
use crate::change::cascade::{Action, Cascades, Reference};
use crate::change::trace::{Trace, Work, unobservable, unreadable};

/// What the transaction has done so far to each table, and the table that this is a partition of.
const COUNTS: &str = "SELECT n.nspname, c.relname, s.nspname, r.relname, counts.* FROM pg_class c \
    CROSS JOIN LATERAL (SELECT pg_stat_get_xact_tuples_inserted(c.oid), pg_stat_get_xact_tuples_updated(c.oid), \
      pg_stat_get_xact_tuples_deleted(c.oid)) AS counts (inserted, updated, deleted) \
    JOIN pg_namespace n ON n.oid = c.relnamespace \
    JOIN pg_class r ON r.oid = coalesce(pg_partition_root(c.oid), c.oid) JOIN pg_namespace s ON s.oid = r.relnamespace \
    WHERE c.relkind = 'r' AND c.oid >= 16384 AND inserted + updated + deleted > 0";

pub struct Counters {
    /// Counts of earlier transactions stay in these numbers until the server gets round to them.
    at_start: Texts,
    repeats: BTreeMap<Name, u64>,

    /// Tables to which a cascade may have gone unread.
    unforeseen: Vec<Name>,
}

impl Counters {
    pub async fn start(session: &mut Postgres) -> Result<Self> {
        session.wire.rerun(COUNTS, &[]);
        Ok(Self {
            at_start: session.last_rows(false).await?,
            repeats: BTreeMap::new(),

            unforeseen: Vec::new(),
        })
    }

    pub fn note(&mut self, cascades: &Cascades, unforeseen: Vec<Name>) {
        self.unforeseen.extend(unforeseen);

        cascades
            .repeats
            .iter()
            .for_each(|(table, rows)| *self.repeats.entry(table.clone()).or_default() += rows);
    }

    /// Runs deferred constraints and triggers, and adds to `trace` what only the server has counted.
    pub async fn compare(
        &self,
        session: &mut Postgres,
        trace: &mut Trace<'_>,
        work: &Work<'_>,
    ) -> Result<()> {
        let reach = &work.permit.reach;
        session.wire.run("SET CONSTRAINTS ALL IMMEDIATE", &[]);
        session.wire.rerun(COUNTS, &[]);
        let now = session
            .wire
            .exchange(None, false)
            .await
            .map_err(session.explain_failure(Some(reach)))?
            .pop();
        // Partitions and heirs count under the topmost table, whichever of them a statement named.
        let topmost = |table: &Name| {
            let found = work.table(table)?;
            Some(work.reach_of(found).catalog.with_ancestors(found).pop()?.full_name())
        };
        let mut tables = BTreeMap::<Name, [Counts; 2]>::new();
        for row in now.unwrap_or_default() {
            let earlier = self.at_start.iter().find(|earlier| earlier[..2] == row[..2]);
            let number =
                |row: &[Option<String>], at: usize| row[at].as_deref()?.parse::<u64>().ok();
            let count = |at| {
                number(&row, at)
                    .unwrap_or(0)
                    .saturating_sub(earlier.and_then(|it| number(it, at)).unwrap_or(0))
            };
            let name = |at: usize| Name {
                schema: row[at].clone().unwrap_or_default(),
                name: row[at + 1].clone().unwrap_or_default(),
            };
            tables.entry(topmost(&name(0)).unwrap_or(name(2))).or_default()[0] +=
                Counts { inserted: count(4), updated: count(5), deleted: count(6) };
        }
        for touched in trace
            .touched
            .iter()
            .filter(|it| it.table.kind == leine_policy::sql::RelationKind::Table)
        {
            let name = touched.table.full_name();
            tables.entry(topmost(&name).unwrap_or(name)).or_default()[1] += touched.counts();
        }
        for (table, [counted, seen]) in tables {
            // A row that moves to another partition is counted as deleted and inserted.
            let moved = seen.updated.saturating_sub(counted.updated);
            let beyond = counted
                .inserted
                .checked_sub(seen.inserted + moved)
                .zip(counted.deleted.checked_sub(seen.deleted + moved));
            let outline = reach.catalog.outline(&table.schema, &table.name);
            let relation = work.table(&table).unwrap_or(&outline);
            let Some((inserted, deleted)) = beyond else {
                return Err(unobservable(relation, reach));
            };
            let repeats = self.repeats.get(&table).copied().unwrap_or_default();
            let counts = Counts {
                inserted,
                deleted,
                updated: counted.updated.saturating_sub(seen.updated + repeats),
            };
            let cascades_here = |it: &Reference| {
                it.child == table && [it.on_delete, it.on_update] != [Action::Nothing; 2]
            };
            let may_hide_rows =
                !relation.policies.is_empty() && work.references.iter().any(cascades_here);
            if counts.updated + counts.deleted > 0 && may_hide_rows {
                return Err(unreadable(&table, reach));
            } else if (counts.total() > 0 && work.code.parts.is_empty())
                || (counts.updated > 0 && self.unforeseen.contains(&table))
            {
                return Err(unobservable(relation, reach));
            }
            trace.add_unshown(table, counts)?;
        }
        Ok(())
    }
}
