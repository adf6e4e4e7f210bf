//! Hourly budgets, such as those for lookups and dry runs.

use std::collections::BTreeSet;

use leine_policy::{Result, Rule};
use serde_json::json;

use crate::clock::{HOUR, wait_until};
use crate::record::Record;
use crate::store::Param;
use crate::{Ledger, keys};

/// One attempt that counts against a budget.
#[derive(Debug)]
pub struct Attempt {
    scope: String,
    budget: String,
    id: String,
}

pub(crate) type SpentRow = (String, String, String, i64);

pub(crate) fn spent_params(row: &SpentRow) -> [Param<'_>; 4] {
    [(&row.0).into(), (&row.1).into(), (&row.2).into(), row.3.into()]
}

/// Refuses unless `wanted` more fit beside those that count until the times in `taken`.
pub(crate) fn require_room(
    key: &str,
    limit: u64,
    mut taken: Vec<i64>,
    wanted: usize,
    now: i64,
    hint: &str,
) -> Result<()> {
    let excess = ((taken.len() + wanted) as u64).saturating_sub(limit) as usize;
    if excess == 0 || wanted == 0 {
        return Ok(());
    }
    taken.sort_unstable();
    let raise = format!("have `limits.{key}` raised in guard.toml");
    Err(match taken.get(excess - 1) {
        Some(free_at) => {
            let message = format!("this would pass the limit of {limit} in `{key}`");
            wait_until(*free_at, now, message, &format!("{hint}, or {raise}"))
        }
        None => Rule::RateLimit.refuse(
            format!("this needs {wanted} at once, and `{key}` is {limit}"),
            format!("ask for fewer, or {raise}"),
        ),
    })
}

impl Ledger {
    /// Counts each of `values` that was not counted within the last hour: all, or none.
    ///
    /// `budget` is the limit's key in guard.toml. Values are kept and audited as keyed hashes.
    pub async fn spend(
        &self,
        scope: &str,
        budget: &str,
        values: &[String],
        per_hour: u64,
    ) -> Result<()> {
        let key = self.key("ledger budgets").await?;
        let hash = |value: &String| hex::encode(&keys::keyed_hash(&key, value)[..16]);
        self.spend_hashes(scope, budget, &values.iter().map(hash).collect(), per_hour).await
    }

    async fn spend_hashes(
        &self,
        scope: &str,
        budget: &str,
        hashes: &BTreeSet<String>,
        per_hour: u64,
    ) -> Result<()> {
        transaction!(self.store, Kill, |tx| {
            // What lies far ahead was counted by a clock that has since been corrected.
            let sql =
                "DELETE FROM spent WHERE scope = $1 AND budget = $2 AND (at <= $3 OR at > $4)";
            tx.connection
                .execute(sql, params![scope, budget, tx.now - HOUR, tx.now + HOUR])
                .await?;
            let sql = "SELECT hash, at FROM spent WHERE scope = $1 AND budget = $2";
            let spent: Vec<(String, i64)> =
                tx.connection.fetch(sql, params![scope, budget]).await?;
            let mut new = hashes.clone();
            let mut taken = Vec::new();
            for (hash, at) in spent {
                new.remove(&hash);
                taken.push(at + HOUR);
            }
            require_room(budget, per_hour, taken, new.len(), tx.now, "")?;
            let rows: Vec<SpentRow> =
                new.into_iter().map(|hash| (scope.into(), budget.into(), hash, tx.now)).collect();
            let values: Vec<_> = rows.iter().flat_map(spent_params).collect();
            tx.connection.insert("spent", 4, &values).await?;
            let record = Record::event("spend", json!({ "budget": budget, "hashes": hashes }));
            tx.append(record.about(scope, None)).await.map(drop)
        })
    }

    /// Counts one attempt, however like an earlier one it is.
    pub async fn spend_attempt(&self, scope: &str, budget: &str, per_hour: u64) -> Result<Attempt> {
        let id = keys::new_id()?;
        self.spend_hashes(scope, budget, &BTreeSet::from([id.clone()]), per_hour).await?;
        Ok(Attempt { scope: scope.into(), budget: budget.into(), id })
    }

    pub async fn refund(&self, attempt: Attempt) -> Result<()> {
        let Attempt { scope, budget, id } = &attempt;
        transaction!(self.store, Kill, |tx| {
            let sql = "DELETE FROM spent WHERE scope = $1 AND budget = $2 AND hash = $3";
            tx.connection.execute(sql, params![scope, budget, id]).await?;
            let record = Record::event("refund", json!({ "budget": budget, "hashes": [id] }));
            tx.append(record.about(scope, None)).await.map(drop)
        })
    }
}
