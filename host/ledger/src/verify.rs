//! Checking the chain.

use std::path::PathBuf;

use leine_policy::{Error, Result, Rule};
use serde::Serialize;

use crate::Ledger;
use crate::archive::start_of_log;
use crate::record::{Head, Record};
use crate::store::trouble;

/// An intact chain. Whoever keeps both values elsewhere can later show that it was not rewritten.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verified {
    pub records: u64,
    /// Earlier ones, whose archives were not looked at.
    pub pruned: u64,
    /// The hash of the last record, in hex.
    pub head: String,
}

pub(crate) fn broken(seq: i64, what: &str) -> Error {
    Rule::Ledger.refuse(
        format!("the audit log is broken: record {seq} {what}"),
        "keep the ledger as it is and compare it with a backup",
    )
}

/// The records that have been found intact so far.
pub(crate) struct Chain {
    pub head: Head,
    /// A hash that is still to be met.
    pub anchor: Option<String>,
}

impl Chain {
    pub fn follow(&mut self, record: Record) -> Result<()> {
        if record.seq > self.head.seq + 1 {
            return Err(broken(self.head.seq + 1, "was removed"));
        }
        if record.hash != record.digest(&self.head.hash) {
            return Err(broken(record.seq, "was changed"));
        }
        self.anchor.take_if(|anchor| *anchor == hex::encode(&record.hash));
        self.head = Head { seq: record.seq, hash: record.hash };
        Ok(())
    }
}

impl Ledger {
    /// Refuses with the first record that was changed or removed.
    pub async fn verify(&self) -> Result<Verified> {
        self.verify_from(None, &[]).await
    }

    /// Like `verify`, and also requires that a head from an earlier check is still in the chain.
    /// With `archives`, they must hold all that was pruned.
    pub async fn verify_from(
        &self,
        anchor: Option<&str>,
        archives: &[PathBuf],
    ) -> Result<Verified> {
        let mut connection = self.store.location.open().await?;
        let sql = "SELECT seq, hash, (SELECT coalesce(max(seq), 0) FROM audit) FROM head";
        let (seq, hash, last): (i64, Vec<u8>, i64) = connection
            .fetch(sql, &[])
            .await?
            .pop()
            .ok_or_else(|| trouble("its head is missing"))?;
        let head = Head { seq, hash };
        let start = start_of_log(&mut connection).await?;
        let mut chain = Chain { head: Head::default(), anchor: anchor.map(str::to_lowercase) };
        chain.follow_archives(archives, start.seq)?;
        if !archives.is_empty() && chain.head != start {
            return Err(broken(chain.head.seq + 1, "is in none of the archives"));
        }
        let skipped = start.seq - chain.head.seq;
        chain.anchor.take_if(|anchor| start.seq > 0 && *anchor == hex::encode(&start.hash));
        let mut read_to = if start.seq > 0 { start.seq } else { i64::MIN };
        chain.head = start;
        while chain.head.seq < head.seq {
            let page = Record::page(&mut connection, read_to).await?;
            read_to = page.last().ok_or_else(|| broken(chain.head.seq + 1, "was removed"))?.seq;
            page.into_iter()
                .take((head.seq - chain.head.seq) as usize)
                .try_for_each(|it| chain.follow(it))?;
        }
        if chain.head != head || last != head.seq {
            return Err(broken(last, "is not the last one that was written"));
        }
        self.require_key().await?;
        match chain.anchor {
            Some(anchor) => Err(Rule::Ledger.refuse(
                format!("no record of the audit log has the hash `{anchor}`"),
                "if that was once its head, the log has been rewritten or cut since, or `--archive` must name what was pruned",
            )),
            None => Ok(Verified { records: (head.seq - skipped) as u64, pruned: skipped as u64, head: hex::encode(head.hash) }),
        }
    }
}
