//! Checking the chain.

use leine_policy::{Error, Result, Rule};
use serde::Serialize;

use crate::Ledger;
use crate::record::{Head, Record};
use crate::store::trouble;

/// An intact chain. Whoever keeps both values elsewhere can later show that it was not rewritten.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verified {
    pub records: u64,
    /// The hash of the last record, in hex.
    pub head: String,
}

fn broken(seq: i64, what: &str) -> Error {
    Rule::Ledger.refuse(
        format!("the audit log is broken: record {seq} {what}"),
        "keep the ledger as it is and compare it with a backup",
    )
}

impl Ledger {
    /// Refuses with the first record that was changed or removed.
    pub async fn verify(&self) -> Result<Verified> {
        self.verify_from(None).await
    }

    /// Like `verify`, and also requires that a head from an earlier check is still in the chain.
    pub async fn verify_from(&self, anchor: Option<&str>) -> Result<Verified> {
        let mut connection = self.store.location.open().await?;
        let sql = "SELECT seq, hash, (SELECT coalesce(max(seq), 0) FROM audit) FROM head";
        let (seq, hash, last): (i64, Vec<u8>, i64) = connection
            .fetch(sql, &[])
            .await?
            .pop()
            .ok_or_else(|| trouble("its head is missing"))?;
        let head = Head { seq, hash };
        let mut anchor = anchor.map(str::to_lowercase);
        let mut checked = Head::default();
        let mut read_to = i64::MIN;
        while checked.seq < head.seq {
            let page = Record::page(&mut connection, read_to).await?;
            read_to = page.last().ok_or_else(|| broken(checked.seq + 1, "was removed"))?.seq;
            for record in page.into_iter().take((head.seq - checked.seq) as usize) {
                if record.seq > checked.seq + 1 {
                    return Err(broken(checked.seq + 1, "was removed"));
                }
                if record.hash != record.digest(&checked.hash) {
                    return Err(broken(record.seq, "was changed"));
                }
                anchor.take_if(|anchor| *anchor == hex::encode(&record.hash));
                checked = Head { seq: record.seq, hash: record.hash };
            }
        }
        if checked != head || last != head.seq {
            return Err(broken(last, "is not the last one that was written"));
        }
        match anchor {
            Some(anchor) => Err(Rule::Ledger.refuse(
                format!("no record of the audit log has the hash `{anchor}`"),
                "if that was once its head, the log has been rewritten or cut since",
            )),
            None => Ok(Verified { records: head.seq as u64, head: hex::encode(head.hash) }),
        }
    }
}
