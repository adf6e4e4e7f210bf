//! The columns that each connection's database had when this home first met it.

use leine_policy::Result;
use leine_policy::sql::Baseline;

use crate::Ledger;

fn name(scope: &str) -> String {
    format!("columns of {scope}")
}

impl Ledger {
    pub async fn baseline(&self, scope: &str) -> Result<Baseline> {
        self.local.document(&name(scope)).await
    }

    /// Takes `now` as the baseline if there is none, and otherwise adds its new tables.
    pub async fn meet(&self, scope: &str, now: &Baseline) -> Result<Baseline> {
        transaction!(self.local, Kill, |tx| {
            let mut baseline: Baseline = tx.document(&name(scope)).await?;
            baseline.add(now);
            tx.save(&name(scope), &baseline).await?;
            Ok(baseline)
        })
    }
}
