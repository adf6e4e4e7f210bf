//! The columns that each connection's tables had when this home first met them.

use leine_policy::Result;
use leine_policy::sql::{Baseline, Catalog};

use crate::Ledger;

fn name(scope: &str) -> String {
    format!("columns of {scope}")
}

impl Ledger {
    pub async fn baseline(&self, scope: &str) -> Result<Baseline> {
        self.local.document(&name(scope)).await
    }

    /// Adds the tables of `catalog` that are not known yet, or starts `anew` with them.
    pub async fn meet(&self, scope: &str, catalog: &Catalog, anew: bool) -> Result<Baseline> {
        transaction!(self.local, Kill, |tx| {
            let mut baseline: Baseline =
                if anew { Baseline::default() } else { tx.document(&name(scope)).await? };
            if anew || !baseline.covers(catalog) {
                baseline.add(catalog);
                tx.save(&name(scope), &baseline).await?;
            }
            Ok(baseline)
        })
    }
}
