//! One connection to either engine, behind the few operations that the ledger needs.

use std::borrow::Cow;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use leine_policy::Result;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Executor, FromRow, PgConnection, SqliteConnection};

use super::{bounded, trouble};

pub(crate) enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

pub(crate) enum Param<'a> {
    Integer(i64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
}

/// Spells out NUL, which PostgreSQL cannot store in text.
pub(crate) fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\\u0000").into() } else { text.into() }
}

impl From<i64> for Param<'_> {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(storable(value))
    }
}

impl<'a> From<&'a String> for Param<'a> {
    fn from(value: &'a String) -> Self {
        value.as_str().into()
    }
}

impl<'a> From<&'a Vec<u8>> for Param<'a> {
    fn from(value: &'a Vec<u8>) -> Self {
        Self::Bytes(value)
    }
}

/// A tuple that both engines can decode.
pub(crate) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin + 'static
{
}

impl<T> Row for T where
    T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin + 'static
{
}

macro_rules! bind {
    ($query:expr, $params:expr) => {
        $params.iter().fold($query, |query, param| match param {
            Param::Integer(value) => query.bind(*value),
            Param::Text(value) => query.bind(&**value),
            Param::Bytes(value) => query.bind(*value),
        })
    };
}

/// `$first, …` for `count` values.
pub(crate) fn placeholders(first: usize, count: usize) -> String {
    (first..first + count).map(|n| format!("${n}")).collect::<Vec<_>>().join(", ")
}

// Statements are built from constants and placeholders only, hence `AssertSqlSafe`.
impl Connection {
    /// The one of two spellings that this engine understands.
    pub fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        match self {
            Self::Sqlite(_) => sqlite,
            Self::Postgres(_) => postgres,
        }
    }

    /// Runs one prepared statement and returns how many rows it changed.
    pub fn execute<'a>(
        &'a mut self,
        sql: &'a str,
        params: &'a [Param<'a>],
    ) -> BoxFuture<'a, Result<u64>> {
        let sql = AssertSqlSafe(sql);
        bounded(async move {
            match self {
                // Awaiting the end of the stream too could cost a second thread hand-off.
                Self::Sqlite(sqlite) => {
                    let mut results = sqlite.execute_many(bind!(sqlx::query(sql), params));
                    let done = results.try_next().await.map_err(trouble)?;
                    Ok(done.map_or(0, |done| done.rows_affected()))
                }
                Self::Postgres(postgres) => {
                    let done = postgres.execute(bind!(sqlx::query(sql), params)).await;
                    Ok(done.map_err(trouble)?.rows_affected())
                }
            }
        })
        .boxed()
    }

    pub fn fetch<'a, T: Row>(
        &'a mut self,
        sql: &'a str,
        params: &'a [Param<'a>],
    ) -> BoxFuture<'a, Result<Vec<T>>> {
        bounded(self.scan(sql, params)).boxed()
    }

    /// Like `fetch`, without a time limit, for work that grows with the log.
    pub fn scan<'a, T: Row>(
        &'a mut self,
        sql: &'a str,
        params: &'a [Param<'a>],
    ) -> BoxFuture<'a, Result<Vec<T>>> {
        let sql = AssertSqlSafe(sql);
        async move {
            let rows: sqlx::Result<Vec<T>> = match self {
                Self::Sqlite(sqlite) => {
                    let rows = sqlite.fetch_all(bind!(sqlx::query(sql), params)).await;
                    rows.and_then(|rows| rows.iter().map(T::from_row).collect())
                }
                Self::Postgres(postgres) => {
                    let rows = postgres.fetch_all(bind!(sqlx::query(sql), params)).await;
                    rows.and_then(|rows| rows.iter().map(T::from_row).collect())
                }
            };
            rows.map_err(trouble)
        }
        .boxed()
    }

    /// Runs several statements without values.
    pub fn script<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result<()>> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        bounded(async move {
            match self {
                Self::Sqlite(sqlite) => sqlite.execute(script).await.map(drop),
                Self::Postgres(postgres) => postgres.execute(script).await.map(drop),
            }
            .map_err(trouble)
        })
        .boxed()
    }

    /// Inserts rows of `width` values each, many per statement, skipping keys that exist.
    /// Returns how many it inserted.
    pub async fn insert(&mut self, table: &str, width: usize, values: &[Param<'_>]) -> Result<u64> {
        let mut inserted = 0;
        for batch in values.chunks(width * 250) {
            let rows: Vec<_> = (0..batch.len() / width)
                .map(|row| format!("({})", placeholders(row * width + 1, width)))
                .collect();
            let rows = rows.join(", ");
            let sql = format!("INSERT INTO {table} VALUES {rows} ON CONFLICT DO NOTHING");
            inserted += self.execute(&sql, batch).await?;
        }
        Ok(inserted)
    }
}
