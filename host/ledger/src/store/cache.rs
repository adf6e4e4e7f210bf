//! What a process remembers of the ledger, so that a call needs one statement.

use std::sync::Arc;

use leine_policy::Result;
use leine_policy::rights::Controls;

use super::{Connection, decode, open, trouble};
use crate::clock::{self, MINUTE, SECOND};
use crate::controls::StoredControls;
use crate::record::{Head, Record, kind};
use crate::windows::{SLICE, Windows};

/// How far the clocks of two hosts may differ without a recent call being overlooked.
const CLOCK_SKEW: i64 = 5 * SECOND;

/// Holds committed facts only, so it stays valid across lost connections and dropped futures.
#[derive(Clone, Default)]
pub(crate) struct Cache {
    /// The last record that `windows` accounts for. `controls` is at least as new.
    pub head: Option<Head>,
    pub windows: Windows,
    pub controls: Arc<Controls>,
    stamp: i64,
}

impl Cache {
    /// Brings `controls` up to date, and returns the ledger's present head.
    pub(super) async fn refresh_controls(&mut self, connection: &mut Connection) -> Result<Head> {
        let sql = "SELECT format, seq, hash, stamp, \
            (SELECT body FROM documents WHERE name = 'controls' AND stamp <> $1) FROM head";
        let row = connection.fetch(sql, params![self.stamp]).await?.pop();
        let (format, seq, hash, stamp, body): (i64, i64, Vec<u8>, i64, Option<String>) =
            row.ok_or_else(|| trouble("its head is missing"))?;
        open::require_known(format)?;
        if stamp != self.stamp {
            let body = body.ok_or_else(|| trouble("its controls are missing"))?;
            self.controls = Arc::new(decode::<StoredControls>(&body)?.0);
            self.stamp = stamp;
        }
        Ok(Head { seq, hash })
    }

    /// Reads what others have appended, but no further back than the last minute.
    pub(super) async fn catch_up(&mut self, connection: &mut Connection) -> Result<Head> {
        let head = self.refresh_controls(connection).await?;
        let known = self.head.as_ref().map_or(0, |head| head.seq);
        if head.seq > known {
            let sql = "SELECT scope, at / $4, count(*) FROM audit \
                WHERE kind = 'call' AND seq <= $2 AND seq > coalesce( \
                    (SELECT seq FROM audit WHERE seq > $1 AND at < $3 ORDER BY seq DESC LIMIT 1), $1) \
                GROUP BY 1, 2 ORDER BY 2";
            let now = clock::now();
            let since = now - MINUTE - CLOCK_SKEW;
            let slices: Vec<(String, i64, i64)> =
                connection.fetch(sql, params![known, head.seq, since, SLICE]).await?;
            for (scope, slice, calls) in slices {
                self.windows.count(&scope, (slice * SLICE).min(now), calls as u64);
            }
        }
        self.head = Some(head.clone());
        Ok(head)
    }

    /// Accounts for a record that this process has committed.
    pub(super) fn advance(&mut self, record: Record) {
        if record.kind == kind::CALL {
            self.windows.count(&record.scope, record.at, 1);
        }
        self.head = Some(Head { seq: record.seq, hash: record.hash });
    }
}
