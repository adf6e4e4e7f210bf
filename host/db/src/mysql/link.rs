//! One connection: logging in, sending text, and stopping what it left running.

use futures_util::TryStreamExt;
use leine_policy::config::{DatabaseUrl, TlsMode};
use leine_policy::{Error, Result};
use sqlx::mysql::{
    MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow, MySqlSslMode,
};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Either, Executor, SqlSafeStr, Statement};

use super::errors::Failure;
use super::value::{self, Class, Row};
use crate::change::collector::Collector;
use crate::pool::stop_in_background;
use crate::rows::{Cell, Sink};

/// Up to this many unwanted rows are cheaper to read than a new connection is to open.
const MOST_SKIPPED: usize = 2000;
const IDENTITY: &str = "SELECT CONNECTION_ID(), CONCAT(@@hostname, ':', @@port)";

/// What one statement returned.
#[derive(Default)]
pub struct Reply {
    /// Empty if there are no rows.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    Busy,
    Broken,
}

pub struct Link {
    /// Taken only when it is dropped.
    connection: Option<MySqlConnection>,
    options: MySqlConnectOptions,
    state: State,
    /// The connection's id, and the server on which it means this connection.
    identity: Row,
}

/// It names no database, so that only qualified names can be resolved.
fn options(url: &DatabaseUrl, password: Option<&str>) -> MySqlConnectOptions {
    let mode = match url.tls {
        TlsMode::Disable => MySqlSslMode::Disabled,
        TlsMode::Allow | TlsMode::Prefer => MySqlSslMode::Preferred,
        TlsMode::Require if url.root_certificate.is_none() => MySqlSslMode::Required,
        TlsMode::Require | TlsMode::VerifyCa => MySqlSslMode::VerifyCa,
        TlsMode::VerifyFull => MySqlSslMode::VerifyIdentity,
    };
    let mut options = MySqlConnectOptions::new()
        .host(&url.host)
        .port(url.port)
        .username(&url.user)
        .ssl_mode(mode)
        .pipes_as_concat(false)
        .no_engine_substitution(false)
        .timezone(None)
        .found_rows(false)
        .statement_cache_capacity(0)
        .disable_statement_logging();
    if url.host.starts_with('/') {
        options = options.socket(&url.host).ssl_mode(MySqlSslMode::Disabled);
    }
    if let Some(password) = password {
        options = options.password(password);
    }
    if let Some(path) = &url.root_certificate {
        options = options.ssl_ca(path);
    }
    if let Some((certificate, key)) = url.client_certificate.as_ref().zip(url.client_key.as_ref()) {
        options = options.ssl_client_cert(certificate).ssl_client_key(key);
    }
    options
}

impl Link {
    pub async fn open(url: &DatabaseUrl, password: Option<&str>) -> Result<Self> {
        let mut options = options(url, password);
        let mut opened = options.connect().await;
        let may_be_tls = |error: &sqlx::Error| match error {
            sqlx::Error::Io(error) => error.kind() == std::io::ErrorKind::InvalidData,
            other => matches!(other, sqlx::Error::Tls(_)),
        };
        if opened.as_ref().is_err_and(may_be_tls) && url.tls < TlsMode::Require {
            options = options.ssl_mode(MySqlSslMode::Disabled);
            opened = options.connect().await;
        }
        let target = url.target();
        let connection = opened.map_err(|error| match &error {
            sqlx::Error::Database(refusal) => {
                Error::failed(format!("cannot log in to {target}: {}", refusal.message()))
            }
            _ if may_be_tls(&error) => Error::failed(format!(
                "TLS to {target} failed: {error}; check `sslmode` and `sslrootcert` in the url"
            )),
            sqlx::Error::Io(cause) => Error::failed(format!("cannot reach {target}: {cause}")),
            _ => Error::failed(format!("cannot reach {target}: {error}")),
        })?;
        let mut link = Self {
            connection: Some(connection),
            options,
            state: State::Idle,
            identity: Row::new(),
        };
        link.identity = link.rows(IDENTITY).await?.pop().unwrap_or_default();
        Ok(link)
    }

    pub fn is_usable(&self) -> bool {
        self.state == State::Idle
    }

    fn start(&mut self) -> Result<&mut MySqlConnection, Failure> {
        let connection = self.connection.as_mut().filter(|_| self.state == State::Idle);
        let connection = connection.ok_or_else(Failure::lost)?;
        self.state = State::Busy;
        Ok(connection)
    }

    fn finish<T>(&mut self, result: sqlx::Result<T>) -> Result<T, Failure> {
        let result = result.map_err(|error| {
            let reported = error.as_database_error();
            let reported = reported.and_then(|e| e.try_downcast_ref::<MySqlDatabaseError>());
            reported.map_or_else(Failure::lost, Failure::from)
        });
        let is_broken = result.as_ref().is_err_and(Failure::is_fatal);
        self.state = if is_broken { State::Broken } else { State::Idle };
        result
    }

    /// Has the server compile `sql`, which it does only for a single statement. Returns its columns.
    pub async fn compile(&mut self, sql: &str) -> Result<Vec<String>, Failure> {
        let compiled = self.start()?.prepare(AssertSqlSafe(sql).into_sql_str()).await;
        let statement = self.finish(compiled).map_err(Failure::while_compiling)?;
        Ok(names(statement.columns()))
    }

    /// Runs statements in one round trip, up to the first that fails.
    pub async fn batch(&mut self, sql: &str) -> Result<Vec<Reply>, Failure> {
        let (mut replies, mut reply, mut classes) = (Vec::new(), Reply::default(), Vec::new());
        let stream = self.start()?.fetch_many(AssertSqlSafe(sql));
        let fetched = stream.try_for_each(|step| {
            match step {
                Either::Right(row) => {
                    if reply.rows.is_empty() {
                        classes = Class::of_columns(&row);
                        reply.columns = names(sqlx::Row::columns(&row));
                    }
                    reply.rows.push(value::keep(&row, &classes));
                }
                Either::Left(_) => replies.push(std::mem::take(&mut reply)),
            }
            std::future::ready(Ok(()))
        });
        let fetched = fetched.await;
        self.finish(fetched).map(|()| replies)
    }

    /// Like [`Self::batch`], but the rows of all statements after the first go to `collector`.
    /// Returns how many rows each of those affected.
    pub async fn collect(
        &mut self,
        sql: &str,
        collector: &mut Collector,
    ) -> Result<Vec<u64>, Failure> {
        let (mut affected, mut classes) = (Vec::new(), Vec::new());
        let fetched = self.start()?.fetch_many(AssertSqlSafe(sql)).try_for_each(|step| {
            match step {
                Either::Right(row) => with_cells(&row, &mut classes, |cells| collector.row(cells)),
                Either::Left(done) => {
                    affected.push(done.rows_affected());
                    classes.clear();
                    collector.start_statement();
                }
            }
            std::future::ready(Ok(()))
        });
        let fetched = fetched.await;
        self.finish(fetched).map(|()| affected.split_off(1))
    }

    /// The rows of all the statements.
    pub async fn rows(&mut self, sql: &str) -> Result<Vec<Row>, Failure> {
        Ok(self.batch(sql).await?.into_iter().flat_map(|reply| reply.rows).collect())
    }

    /// Feeds `sink` with the rows of the statement at position `wanted`, and returns the number of
    /// each warning that a later one shows. If many more rows follow than the sink wants, the
    /// connection is given up.
    pub async fn stream(
        &mut self,
        sql: &str,
        wanted: usize,
        sink: &mut Sink,
    ) -> Result<Vec<u16>, Failure> {
        let (mut ended, mut warnings) = (0, Vec::new());
        let mut stream = self.start()?.fetch_many(AssertSqlSafe(sql));
        let (mut classes, mut wants_more, mut skipped) = (Vec::new(), Ok(true), 0);
        let fetched = loop {
            let row = match stream.try_next().await {
                Ok(Some(Either::Right(row))) => row,
                Ok(Some(Either::Left(_))) => {
                    ended += 1;
                    continue;
                }
                end => break end.map(drop),
            };
            if ended != wanted {
                let number = value::bytes(&row, 1).and_then(|digits| str::from_utf8(digits).ok());
                warnings.push(number.and_then(|digits| digits.parse().ok()).unwrap_or_default());
                continue;
            }
            if wants_more != Ok(true) {
                skipped += 1;
                if skipped > MOST_SKIPPED {
                    return wants_more.map(|_| warnings).map_err(Failure::Other);
                }
                continue;
            }
            wants_more = with_cells(&row, &mut classes, |cells| sink.row(cells));
        };
        drop(stream);
        self.finish(fetched)?;
        wants_more.map(|_| warnings).map_err(Failure::Other)
    }
}

fn names(columns: &[impl Column]) -> Vec<String> {
    columns.iter().map(|column| column.name().to_owned()).collect()
}

/// `classes` are those of the row's result, or empty at its first row.
fn with_cells<T>(row: &MySqlRow, classes: &mut Vec<Class>, then: impl FnOnce(&[Cell]) -> T) -> T {
    if classes.is_empty() {
        *classes = Class::of_columns(row);
    }
    let shown: Vec<_> =
        classes.iter().enumerate().map(|(at, it)| it.show(value::bytes(row, at))).collect();
    then(&shown.iter().map(|(kind, text)| Cell::new(*kind, text)).collect::<Vec<_>>())
}

impl Drop for Link {
    /// The server does not notice a closed connection while a statement runs.
    fn drop(&mut self) {
        let Some(abandoned) = self.connection.take() else { return };
        let (state, options) = (self.state, self.options.clone());
        let identity = std::mem::take(&mut self.identity);
        stop_in_background(async move {
            if state == State::Idle {
                let _ = sqlx::Connection::close(abandoned).await;
            } else if let (State::Busy, [id, server]) = (state, &identity[..])
                && let Ok(mut other) = options.connect().await
            {
                // Behind a balancer this may be another server, where the id is somebody else's.
                let reached = other.fetch_one(IDENTITY).await;
                if reached.is_ok_and(|row| {
                    value::keep(&row, &Class::of_columns(&row)).get(1) == Some(server)
                }) {
                    let kill = format!("KILL QUERY {}", id.to_sql());
                    let _ = other.execute(AssertSqlSafe(kill)).await;
                }
                let _ = sqlx::Connection::close(other).await;
            }
        });
    }
}
