//! Changes under the lock that all writers of a ledger share.

use std::sync::LazyLock;

use jiff::Timestamp;
use leine_policy::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::MutexGuard;

use super::{Cache, Connection, Param, Slot, decode, encode, placeholders, trouble};
use crate::clock;
use crate::record::{Head, Record};

/// PostgreSQL grants this lock in order of arrival, and autovacuum never holds it.
const POSTGRES_LOCK: &str = "pg_advisory_xact_lock(465557089893)";

pub(super) const READ_DOCUMENT: &str = "SELECT body FROM documents WHERE name = $1";

/// For SQLite and for PostgreSQL.
pub(super) static APPEND: LazyLock<[String; 2]> = LazyLock::new(|| {
    let values = placeholders(1, Record::WIDTH - 1);
    [
        // A moved head leaves the hash NULL. With a SELECT, SQLite would build a temporary table.
        format!(
            "INSERT OR IGNORE INTO audit VALUES ({values}, (SELECT $15 FROM head WHERE hash = $16))"
        ),
        format!(
            "WITH moved AS (UPDATE head SET seq = $1, hash = $15 FROM {POSTGRES_LOCK} \
             WHERE hash = $16 RETURNING 1) INSERT INTO audit SELECT {values}, $15 FROM moved"
        ),
    ]
});

pub(super) fn append_params<'a>(
    record: &'a Record,
    after: &'a Head,
) -> impl Iterator<Item = Param<'a>> {
    record.params().into_iter().chain([(&after.hash).into()])
}

/// What a change must survive once it is committed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    Kill,
    PowerLoss,
}

impl Connection {
    pub(super) async fn lock(&mut self, durability: Durability) -> Result<()> {
        let (sqlite_sync, postgres_sync) = match durability {
            Durability::Kill => ("", ""),
            Durability::PowerLoss => {
                ("PRAGMA synchronous = FULL;", "SET LOCAL synchronous_commit = on;")
            }
        };
        // The timeout frees the lock of a frozen host. The planner settings keep a plan that was
        // made for an empty log from scanning a long one.
        let sql = self.pick(
            format!("{sqlite_sync} BEGIN IMMEDIATE"),
            format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; {postgres_sync}
                 SET LOCAL idle_in_transaction_session_timeout = '8s';
                 SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SELECT {POSTGRES_LOCK}"
            ),
        );
        self.script(&sql).await
    }

    pub(super) async fn unlock(&mut self, ending: &str) -> Result<()> {
        let sql = format!("{ending}{}", self.pick("; PRAGMA synchronous = NORMAL", ""));
        self.script(&sql).await
    }

    /// Appends `record` and moves the head in one statement, unless the head is no longer `after`.
    pub(super) async fn append(&mut self, record: &Record, after: &Head) -> Result<bool> {
        let params: Vec<_> = append_params(record, after).collect();
        Ok(self.execute(self.pick(&APPEND[0], &APPEND[1]), &params).await? == 1)
    }
}

/// Dropping one closes its connection, which rolls it back and frees the lock at once.
pub(crate) struct Transaction<'a> {
    pub connection: Connection,
    pub head: Head,
    pub now: i64,
    slot: MutexGuard<'a, Slot>,
    appended: Vec<Record>,
}

impl<'a> Transaction<'a> {
    pub(super) async fn start(
        mut slot: MutexGuard<'a, Slot>,
        mut connection: Connection,
    ) -> Result<Self> {
        let head = slot.cache.catch_up(&mut connection).await?;
        Ok(Self { connection, head, now: clock::now(), slot, appended: Vec::new() })
    }

    pub fn time(&self) -> Timestamp {
        clock::timestamp(self.now)
    }

    /// The ledger as it was when the lock was taken.
    pub fn cache(&mut self) -> &mut Cache {
        &mut self.slot.cache
    }

    pub async fn append(&mut self, mut record: Record) -> Result<i64> {
        record.seal(&self.head, self.now);
        if !self.connection.append(&record, &self.head).await? {
            return Err(trouble("its head moved while it was locked"));
        }
        self.head = Head { seq: record.seq, hash: record.hash.clone() };
        self.appended.push(record);
        Ok(self.head.seq)
    }

    /// Appends records that already form a chain from the head on.
    pub async fn append_sealed(&mut self, records: Vec<Record>) -> Result<()> {
        let Some(last) = records.last() else { return Ok(()) };
        let values: Vec<_> = records.iter().flat_map(Record::params).collect();
        if self.connection.insert("audit", Record::WIDTH, &values).await? != records.len() as u64 {
            return Err(trouble("it has records beyond its head"));
        }
        let sql = "UPDATE head SET seq = $1, hash = $2";
        self.connection.execute(sql, params![last.seq, &last.hash]).await?;
        self.head = Head { seq: last.seq, hash: last.hash.clone() };
        self.appended.extend(records);
        Ok(())
    }

    pub async fn document<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T> {
        let row = self.connection.fetch::<(String,)>(READ_DOCUMENT, params![name]).await?.pop();
        row.map_or_else(|| Ok(T::default()), |(body,)| decode(&body))
    }

    pub async fn save(&mut self, name: &str, document: &impl Serialize) -> Result<()> {
        let sql = "INSERT INTO documents VALUES ($1, $2) \
            ON CONFLICT (name) DO UPDATE SET body = excluded.body";
        self.connection.execute(sql, params![name, &encode(document)?]).await.map(drop)
    }

    pub async fn end<T>(self, result: Result<T>) -> Result<T> {
        let Self { mut connection, mut slot, appended, .. } = self;
        if result.is_ok() {
            connection.unlock("COMMIT").await?;
            appended.into_iter().for_each(|record| slot.cache.advance(record));
        } else if connection.unlock("ROLLBACK").await.is_err() {
            return result;
        }
        slot.connection = Some(connection);
        result
    }
}
