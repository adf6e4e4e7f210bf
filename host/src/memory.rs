//! Keeps a connection's baseline at hand, and asks the ledger only about a table that is new to it.

use std::sync::Arc;

use async_trait::async_trait;
use leine_db::Memory;
use leine_ledger::Ledger;
use leine_policy::Result;
use leine_policy::sql::{Baseline, Catalog};
use parking_lot::Mutex;

pub struct KnownColumns {
    ledger: Ledger,
    scope: String,
    kept: Mutex<Arc<Baseline>>,
}

impl KnownColumns {
    pub fn new(ledger: Ledger, scope: String) -> Self {
        Self { ledger, scope, kept: Mutex::default() }
    }
}

#[async_trait]
impl Memory for KnownColumns {
    async fn baseline(&self, catalog: &Catalog) -> Result<Arc<Baseline>> {
        let kept = self.kept.lock().clone();
        if kept.covers(catalog) {
            return Ok(kept);
        }
        let baseline = Arc::new(self.ledger.meet(&self.scope, catalog, false).await?);
        *self.kept.lock() = baseline.clone();
        Ok(baseline)
    }
}
