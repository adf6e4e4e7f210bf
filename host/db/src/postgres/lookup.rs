//! Key lookups, which cannot scan and call nothing, in one round trip.

use leine_policy::Result;
use leine_policy::sql::{KeyLookup, ReadPermit};

use super::Postgres;
use crate::catalog::Stamp;
use crate::rows::Sink;

const MOST_SHAPES: usize = 1000;

impl Postgres {
    pub(super) async fn look_up(
        &mut self,
        permit: &ReadPermit<'_>,
        lookup: &KeyLookup,
        stamp: &Stamp,
        mut sink: Sink,
    ) -> Result<Sink> {
        // With the stamp in its text, a prepared statement does not outlive the columns that it returns.
        let shape = format!("{} /* {} */", lookup.shape, stamp.sum);
        let is_known = self.shapes.contains(&shape);
        // A connection of our own is read-only by default, and a lookup leaves nothing to roll back.
        let is_bare = self.settled == Some(self.limits.time) && permit.slots.texts.is_empty();
        if !is_bare {
            self.begin_read();
            self.fill(&permit.slots);
        }
        // Binding locks the table, so nothing can change between the stamp's check and the rows.
        let values: Vec<_> = lookup.values.iter().map(String::as_str).collect();
        self.wire.bind("query", &shape, &values, is_known);
        self.queue_stamp_check(stamp);
        self.wire.fetch("query", sink.rows_wanted());
        let results = self.wire.exchange(Some(&mut sink), !is_bare).await;
        results.map_err(self.explain_failure(Some(&permit.reach)))?;
        if !is_known {
            if self.shapes.len() == MOST_SHAPES {
                self.shapes.clear();
            }
            self.shapes.insert(shape);
        }
        Ok(sink)
    }
}
