//! One database that holds a ledger, and this process's connection to it.

mod batch;
mod cache;
mod connection;
mod direct;
mod open;
mod presence;
mod transaction;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use leine_policy::rights::Controls;
use leine_policy::{Error, Result, Rule};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, MutexGuard, OnceCell};

pub(crate) use cache::Cache;
pub(crate) use connection::{Connection, Param, Row, placeholders, storable};
pub(crate) use open::Location;
pub(crate) use presence::Presence;
pub(crate) use transaction::{Durability, Transaction};

use crate::clock;
use crate::home::Home;
use crate::record::{Head, Record};

const PATIENCE: Duration = Duration::from_secs(10);
const RECORDS_PER_CHECKPOINT: i64 = 1024;

pub(crate) fn trouble(cause: impl Display) -> Error {
    Rule::Ledger.refuse(
        format!("the ledger cannot be used: {cause}"),
        "nothing runs without an audit record; try again once the ledger is reachable and has disk space",
    )
}

pub(crate) async fn bounded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| trouble(format!("it did not answer within {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, work).await.map_err(late)?
}

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(trouble)
}

pub(crate) fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    // The parser's own message may quote the content.
    serde_json::from_str(text).map_err(|_| trouble("one of its entries is damaged"))
}

pub(crate) struct Store {
    pub location: Location,
    pub master_key: OnceCell<[u8; 32]>,
    slot: Mutex<Slot>,
    queue: batch::Queue,
}

/// A user takes the connection out and returns it when done, so a dropped future closes it.
#[derive(Default)]
struct Slot {
    connection: Option<Connection>,
    direct: Option<direct::Direct>,
    cache: Cache,
}

impl Slot {
    /// Any trouble, such as another writer's lock, is left to the path that can wait and report it.
    fn append_directly(&mut self, home: &Home, record: &Record, after: &Head) -> bool {
        if self.direct.is_none() {
            self.direct = direct::Direct::open(&home.path(open::SQLITE_FILE)).ok();
        }
        self.direct.as_mut().is_some_and(|direct| direct.append(record, after).unwrap_or(false))
    }
}

/// Runs `$step`, which is harmless to repeat, on the kept connection, or else on a new one.
macro_rules! reconnecting {
    ($store:expr, $slot:expr, |$connection:ident| $step:expr) => {
        loop {
            $store.location.require_present()?;
            let kept = $slot.connection.take();
            let is_new = kept.is_none();
            let mut $connection = match kept {
                Some(connection) => connection,
                None => Box::pin($store.location.open()).await?,
            };
            match $step.await {
                Ok(value) => break ($connection, value),
                Err(error) if is_new => return Err(error),
                Err(_) => tracing::debug!("reconnecting to the ledger"),
            }
        }
    };
}

impl Store {
    pub fn new(location: Location) -> Self {
        Self {
            location,
            master_key: OnceCell::new(),
            slot: Mutex::default(),
            queue: batch::Queue::default(),
        }
    }

    /// A short read. Long ones open their own connection, so that calls do not wait for them.
    pub async fn fetch<T: Row>(&self, sql: &str, params: &[Param<'_>]) -> Result<Vec<T>> {
        bounded(async {
            let mut slot = self.slot.lock().await;
            let (connection, rows) =
                reconnecting!(self, slot, |connection| connection.fetch(sql, params));
            slot.connection = Some(connection);
            Ok(rows)
        })
        .await
    }

    pub async fn document<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let row = self.fetch::<(String,)>(transaction::READ_DOCUMENT, params![name]).await?.pop();
        row.map_or_else(|| Ok(T::default()), |(body,)| decode(&body))
    }

    pub async fn controls(&self) -> Result<Arc<Controls>> {
        bounded(async {
            let mut slot = self.slot.lock().await;
            let (connection, _) = reconnecting!(self, slot, |connection| slot
                .cache
                .refresh_controls(&mut connection));
            slot.connection = Some(connection);
            Ok(slot.cache.controls.clone())
        })
        .await
    }

    pub async fn begin(&self, durability: Durability) -> Result<Transaction<'_>> {
        bounded(async { self.begin_in(self.slot.lock().await, durability).await }).await
    }

    async fn begin_in<'a>(
        &self,
        mut slot: MutexGuard<'a, Slot>,
        durability: Durability,
    ) -> Result<Transaction<'a>> {
        let (connection, ()) = reconnecting!(self, slot, |connection| connection.lock(durability));
        let known = slot.cache.head.as_ref().map_or(0, |head| head.seq);
        let tx = Transaction::start(slot, connection).await?;
        // Only an older copy moves the head back. A shared ledger may fail over to one.
        if let Location::Embedded(_, presence) = &self.location
            && known > tx.head.seq
        {
            return tx.end(Err(presence.give_up())).await;
        }
        Ok(tx)
    }

    /// Appends the record that `write` makes of the ledger's state and the time.
    ///
    /// Every change of state moves the head, so a record that fits the cached head was made from a
    /// cache that is current. Otherwise `write` runs again under the lock.
    pub async fn append<T>(
        self: &Arc<Self>,
        write: impl Fn(&mut Cache, i64) -> (Record, T),
    ) -> Result<(i64, T)> {
        if matches!(self.location, Location::Shared(..)) && self.slot.try_lock().is_err() {
            return Box::pin(bounded(self.append_batched(&write))).await;
        }
        let (seq, value) = bounded(async {
            let mut slot = self.slot.lock().await;
            self.location.require_present()?;
            let mut in_doubt = None;
            if let Some(head) = slot.cache.head.clone()
                && let Some(mut connection) = slot.connection.take()
            {
                let now = clock::now();
                let (mut record, value) = write(&mut slot.cache, now);
                record.seal(&head, now);
                let appended = match &self.location {
                    Location::Embedded(home, _) => Ok(slot.append_directly(home, &record, &head)),
                    Location::Shared(..) => connection.append(&record, &head).await,
                };
                match appended {
                    Ok(appended) => {
                        slot.connection = Some(connection);
                        if appended {
                            slot.cache.advance(record);
                            return Ok((head.seq + 1, value));
                        }
                    }
                    Err(_) => in_doubt = Some((record, value)),
                }
            }
            Box::pin(self.append_locked(slot, in_doubt, &write)).await
        })
        .await?;
        if seq % RECORDS_PER_CHECKPOINT == 0 && matches!(self.location, Location::Embedded(..)) {
            tokio::spawn(self.clone().checkpoint());
        }
        Ok((seq, value))
    }

    /// `in_doubt` is a record that may have arrived although its connection broke.
    async fn append_locked<T>(
        &self,
        slot: MutexGuard<'_, Slot>,
        in_doubt: Option<(Record, T)>,
        write: &impl Fn(&mut Cache, i64) -> (Record, T),
    ) -> Result<(i64, T)> {
        let mut tx = self.begin_in(slot, Durability::Kill).await?;
        if let Some((record, value)) = in_doubt {
            let sql = "SELECT seq FROM audit WHERE seq = $1 AND hash = $2";
            let found = tx.connection.fetch(sql, params![record.seq, &record.hash]).await?.pop();
            if let Some((seq,)) = found {
                return tx.end(Ok((seq, value))).await;
            }
        }
        let now = tx.now;
        let (record, value) = write(tx.cache(), now);
        let appended = tx.append(record).await;
        tx.end(appended.map(|seq| (seq, value))).await
    }

    /// Flushes SQLite's log beside the calls, which would otherwise wait for the disk.
    async fn checkpoint(self: Arc<Self>) {
        let flush = async { self.location.open().await?.script("PRAGMA wal_checkpoint").await };
        if let Err(error) = flush.await {
            tracing::debug!(%error, "a checkpoint of the ledger was skipped");
        }
    }
}
