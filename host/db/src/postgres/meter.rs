//! Holds a statement to `scan_rows` by the server's own counters, where its plan may be wrong.

use leine_policy::Result;
use leine_policy::sql::plan::Size;
use leine_policy::sql::{Reach, Relation};

use super::Postgres;
use super::wire::Texts;

/// Counters also take in dead rows, and entries that a search only passes.
const MARGIN: f64 = 1.1;
/// Of more partitions and indexes, the sum is too costly to take for each row of a recursion.
const MOST_SUMMED: usize = 200;

const READ: &str = "(SELECT sum(pg_stat_get_xact_tuples_returned(id)) FROM unnest($2::oid[]) id)";

/// The large tables that a statement reads.
pub struct Meter<'a>(pub Vec<(&'a Relation, Size)>);

fn most_rows(scan_rows: u64) -> u64 {
    (scan_rows as f64 * MARGIN) as u64
}

fn setting(at: usize) -> String {
    format!("leine.most_{at}")
}

impl Meter<'_> {
    /// A condition that holds until too many rows have been read, to end a recursion with.
    pub fn condition(&self, scan_rows: u64) -> Option<String> {
        let summed =
            self.0.iter().enumerate().filter(|(_, (_, size))| {
                size.rows > scan_rows as f64 && size.ids.len() <= MOST_SUMMED
            });
        let conditions = summed.map(|(at, (_, Size { ids, .. }))| {
            let counter = |id| format!("pg_catalog.pg_stat_get_xact_tuples_returned({id})");
            let read: Vec<_> = ids.iter().map(counter).collect();
            format!("{} <= pg_catalog.current_setting('{}')::bigint", read.join(" + "), setting(at))
        });
        conditions.reduce(|all, next| format!("{all} AND {next}"))
    }

    /// `results` end with those of [`Postgres::queue_meter_reading`].
    pub fn check(&self, results: &mut Vec<Texts>, reach: &Reach) -> Result<()> {
        let (limit, mut read, mut verdict) = (reach.connection().limits.scan_rows, 0, Ok(()));
        for (table, size) in self.0.iter().rev() {
            let left = results.pop().and_then(super::scalar).and_then(|it| it.parse::<i64>().ok());
            read += left
                .map_or(0, |left| most_rows(limit).saturating_sub_signed(left))
                .min(size.rows as u64);
            if left.is_some_and(i64::is_negative) && size.rows > limit as f64 {
                verdict = Err(reach.full_scan(table));
            }
        }
        if !self.0.is_empty() {
            reach.note_scan(read);
        }
        verdict
    }
}

impl Postgres {
    fn queue_for_each(&mut self, meter: &Meter, sql: &str) {
        for (at, (_, Size { ids, .. })) in meter.0.iter().enumerate() {
            let ids: Vec<_> = ids.iter().map(u32::to_string).collect();
            self.wire.rerun(sql, &[&setting(at), &super::array(&ids)]);
        }
    }

    /// Queues the note of where each counter must stop.
    pub(super) fn queue_meter_start(&mut self, meter: &Meter) {
        let most = most_rows(self.limits.scan_rows);
        self.queue_for_each(
            meter,
            &format!("SELECT set_config($1, ({READ} + {most})::text, true)"),
        );
    }

    pub(super) fn queue_meter_reading(&mut self, meter: &Meter) {
        let sql = format!("SELECT current_setting($1)::numeric - {READ}");
        self.queue_for_each(meter, &sql);
    }
}
