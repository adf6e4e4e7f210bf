//! Whether a transaction committed, asked after its committer has lost the answer.
//!
//! A crash or a failover can lose a transaction's id, which another then gets. So the marker also
//! names the server's present life, and `committed` is believed only within that life.

use leine_policy::Result;
use leine_policy::proposal::Outcome;

use super::wire::Failure;
use super::{Postgres, scalar};

/// Crash recovery resets the statistics, also when the server's first process lives on.
const LIFE: &str = "concat(extract(epoch FROM pg_postmaster_start_time()), '/', \
    extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()))";

/// Classes of errors with which the server itself turns a commit down. Others may be a pooler's.
const REFUSALS: &[&str] = &["22", "23", "25", "40", "P0"];

impl Postgres {
    pub(super) async fn mark(&mut self) -> Result<Option<String>> {
        // The host now writes down its intent, for which the transaction must stay open.
        self.queue_deadline(self.limits.time);
        self.wire.run(&format!("SELECT txid_current() || ' ' || {LIFE}"), &[]);
        self.last_rows(false).await.map(scalar)
    }

    pub(super) async fn commit_marked(&mut self, told: serde_json::Value) -> Outcome {
        self.wire.run("COMMIT", &[]);
        match self.wire.exchange(None, false).await {
            Ok(_) => Outcome::Committed(told),
            Err(Failure::Server(error))
                if !error.is_fatal()
                    && REFUSALS.iter().any(|class| error.code.starts_with(class)) =>
            {
                Outcome::Failed(format!(
                    "the database refused the commit with error {}",
                    error.code
                ))
            }
            Err(_) => Outcome::Unknown("the connection was lost during the commit".into()),
        }
    }

    pub(super) async fn fate_of(&mut self, marker: &str) -> Result<Option<bool>> {
        let (id, life) = marker.split_once(' ').unwrap_or((marker, ""));
        let question =
            format!("SELECT txid_status($1::bigint), {LIFE} WHERE NOT pg_is_in_recovery()");
        let row = self.ask(&question, &[id]).await?.pop().unwrap_or_default();
        Ok(match &row.into_iter().flatten().collect::<Vec<_>>()[..] {
            // Had ours committed, its id would not have been given out again.
            [status, _] if status == "aborted" => Some(false),
            [status, now] if status == "committed" && now == life => Some(true),
            _ => None,
        })
    }
}
