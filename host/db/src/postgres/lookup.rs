//! Key lookups, which cannot scan and call nothing, in one round trip.

use std::collections::HashSet;

use leine_policy::Result;
use leine_policy::sql::{KeyLookup, Names, ReadPermit};

use super::Postgres;

use super::wire::Texts;
use crate::catalog::Stamp;
use crate::rows::Sink;

const MOST_SHAPES: usize = 1000;
const MOST_STAMPS: usize = 32;

/// What a connection has learned from earlier lookups.
#[derive(Default)]
pub struct Lookups {
    /// A shape is prepared when it comes a second time.
    seen: HashSet<String>,
    /// The server's snapshot at the last check of a stamp, and the stamps that held in it.
    snapshot: String,
    current: Vec<(i64, Names)>,
    /// Whether the check before that saw the same snapshot.
    is_quiet: bool,
}

impl Lookups {
    fn holds(&self, stamp: &Stamp) -> bool {
        self.current.iter().any(|(sum, names)| *sum == stamp.sum && *names == stamp.names)
    }

    fn note(&mut self, stamp: &Stamp, snapshot: String) {
        self.is_quiet = snapshot == self.snapshot;
        if !self.is_quiet || self.current.len() == MOST_STAMPS {
            self.current.clear();
        }
        self.snapshot = snapshot;
        if !self.holds(stamp) {
            self.current.push((stamp.sum, stamp.names.clone()));
        }
    }
}

impl Postgres {
    pub(super) async fn look_up(
        &mut self,
        permit: &ReadPermit<'_>,
        lookup: &KeyLookup,
        stamp: &Stamp,
        mut sink: Sink,
    ) -> Result<Sink> {
        // While the snapshot is the same, nothing has committed, so the catalog is the same too. The
        // query itself makes that a condition, and if it finds no row, it is run the long way.
        if self.lookups.is_quiet && self.lookups.holds(stamp) {
            let (before, after) = lookup.shape.split_at(lookup.end_of_filter);
            let gate =
                format!("pg_catalog.txid_current_snapshot()::text = ${}", lookup.values.len() + 1);
            let gated = KeyLookup {
                shape: format!("{before} AND {gate} {after}"),
                values: lookup.values.iter().chain([&self.lookups.snapshot]).cloned().collect(),
                ..*lookup
            };
            self.run_lookup(permit, &gated, stamp, false, &mut sink).await?;
            if sink.has_rows() {
                return Ok(sink);
            }
        }
        let mut results = self.run_lookup(permit, lookup, stamp, true, &mut sink).await?;
        let snapshot = results.pop().and_then(|mut rows| rows.pop()?.pop()?);
        self.lookups.note(stamp, snapshot.unwrap_or_default());
        Ok(sink)
    }

    /// Returns the results of the statements that came along, of which the stamp's is the last.
    async fn run_lookup(
        &mut self,
        permit: &ReadPermit<'_>,
        lookup: &KeyLookup,
        stamp: &Stamp,
        checks_stamp: bool,
        sink: &mut Sink,
    ) -> Result<Vec<Texts>> {
        // With the stamp in its text, a prepared statement does not outlive the columns that it returns.
        let shape = format!("{} /* {} */", lookup.shape, stamp.sum);
        let is_known = self.lookups.seen.contains(&shape);
        // A connection of our own is read-only by default, and a lookup leaves nothing to roll back.
        let is_bare = self.settled == Some(self.limits.time);
        if !is_bare {
            self.begin_read();
        }
        let values: Vec<_> = lookup.values.iter().map(String::as_str).collect();
        self.wire.bind("query", &shape, &values, is_known);
        if checks_stamp {
            self.queue_stamp_check(stamp);
        }

        self.wire.fetch("query", sink.rows_wanted());
        let results = self.wire.exchange(Some(sink), !is_bare).await;
        let mut results = results.map_err(self.explain_failure(Some(&permit.reach)))?;
        lookup.check_result(&self.wire.sources, &permit.reach)?;
        results.retain(|rows| !rows.is_empty());
        if !is_known {
            if self.lookups.seen.len() == MOST_SHAPES {
                self.lookups.seen.clear();
            }
            self.lookups.seen.insert(shape);
        }
        Ok(results)
    }
}
