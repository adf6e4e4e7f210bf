//! The hourly budget of scanned rows.

use leine_policy::{Error, Result};
use serde_json::json;

use crate::budgets::{SpentRow, spent_params};
use crate::clock::{self, HOUR, wait_until};
use crate::record::Record;
use crate::{Ledger, keys};

const BUDGET: &str = "scanned_rows_per_hour";

/// The scans of the last hour, the earliest first: when each stops counting, and its rows.
#[derive(Clone, Default)]
pub struct Scanned(Vec<(i64, u64)>);

impl Scanned {
    pub fn rows(&self) -> u64 {
        self.0.iter().map(|(_, rows)| rows).sum()
    }

    /// The refusal of a scan for which `wanted` rows of `per_hour` would have to be free.
    pub fn refusal(&self, wanted: u64, per_hour: u64) -> Error {
        let mut left = self.rows();
        let freeing = self.0.iter().find(|(_, rows)| {
            left -= rows;
            left.saturating_add(wanted) <= per_hour
        });
        wait_until(
            freeing.or(self.0.last()).map_or(0, |(until, _)| *until),
            clock::now(),
            format!("this scan would pass what is left of {per_hour} in `{BUDGET}`"),
            " if it stays within `scan_rows`, filter narrowly on an indexed column, or have a person allow it through `db_propose_read`",
        )
    }
}

impl Ledger {
    pub async fn scanned(&self, scope: &str) -> Result<Scanned> {
        let sql = "SELECT hash, at FROM spent WHERE scope = $1 AND budget = $2 AND at > $3 AND at < $4 ORDER BY at";
        let now = clock::now();
        let spent: Vec<(String, i64)> =
            self.store.fetch(sql, params![scope, BUDGET, now - HOUR, now + HOUR]).await?;
        let scan =
            |(entry, at): &(String, i64)| Some((at + HOUR, entry.split_once(' ')?.1.parse().ok()?));
        Ok(Scanned(spent.iter().filter_map(scan).collect()))
    }

    pub async fn spend_rows(&self, scope: &str, rows: u64) -> Result<()> {
        let entry = format!("{} {rows}", keys::new_id()?);
        transaction!(self.store, Kill, |tx| {
            let sql = "DELETE FROM spent WHERE scope = $1 AND budget = $2 AND at <= $3";
            tx.connection.execute(sql, params![scope, BUDGET, tx.now - HOUR]).await?;
            let row: SpentRow = (scope.into(), BUDGET.into(), entry, tx.now);
            tx.connection.insert("spent", 4, &spent_params(&row)).await?;
            let record = Record::event("spend", json!({ "budget": BUDGET, "rows": rows }));
            tx.append(record.about(scope, None)).await.map(drop)
        })
    }
}
