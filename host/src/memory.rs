//! Keeps a connection's baseline at hand, so that the ledger is asked for it only once.

use std::sync::Arc;

use async_trait::async_trait;
use leine_db::Memory;
use leine_ledger::Ledger;
use leine_policy::Result;
use leine_policy::sql::Baseline;
use parking_lot::Mutex;

pub struct KnownColumns {
    ledger: Ledger,
    scope: String,
    /// A `writer` may see only a few tables, so what it sees is not kept.
    is_for_reader: bool,
    kept: Mutex<Arc<Baseline>>,
}

impl KnownColumns {
    pub fn new(ledger: Ledger, scope: String, is_for_reader: bool) -> Self {
        Self { ledger, scope, is_for_reader, kept: Mutex::default() }
    }
}

#[async_trait]
impl Memory for KnownColumns {
    async fn baseline(&self) -> Result<Arc<Baseline>> {
        if self.kept.lock().is_empty() {
            let stored = self.ledger.baseline(&self.scope).await?;
            *self.kept.lock() = stored.into();
        }
        Ok(self.kept.lock().clone())
    }

    async fn keep(&self, now: Baseline) -> Result<()> {
        if self.is_for_reader {
            self.ledger.meet(&self.scope, &now).await?;
        }
        Ok(())
    }
}
