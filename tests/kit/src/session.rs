//! Direct SQL, which shares no code with the product and so can judge its answers.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rusqlite::types::ValueRef as SqliteValue;
use serde_json::Value;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlRow, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Row, TypeInfo};
use tokio::runtime::{Builder, Runtime};

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

/// A result, with values as `db_query` must give them. Without rows, only SQLite names columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

enum Link {
    Sqlite(rusqlite::Connection),
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

/// One connection.
pub struct Session(Mutex<Link>);

impl Session {
    /// Connects to a `sqlite:`, `postgres://` or `mysql://` URL.
    #[track_caller]
    pub fn open(url: &str) -> Self {
        Self::try_open(url).unwrap()
    }

    pub fn try_open(url: &str) -> Fallible<Self> {
        let link = if let Some(file) = url.strip_prefix("sqlite:") {
            let connection = rusqlite::Connection::open(file)?;
            connection.busy_timeout(crate::PATIENCE)?;
            connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON")?;
            Link::Sqlite(connection)
        } else if url.starts_with("postgres") {
            let options = url.parse::<PgConnectOptions>()?.ssl_mode(PgSslMode::Disable);
            Link::Postgres(RUNTIME.block_on(options.extra_float_digits(None).connect())?)
        } else {
            let options = url.parse::<MySqlConnectOptions>()?.ssl_mode(MySqlSslMode::Disabled);
            Link::MySql(RUNTIME.block_on(options.pipes_as_concat(false).connect())?)
        };
        Ok(Self(Mutex::new(link)))
    }

    /// Runs any number of statements.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        if let Err(error) = self.try_execute(sql) {
            panic!("{error}\nin: {sql:.2000}");
        }
    }

    pub fn try_execute(&self, sql: &str) -> Fallible<()> {
        if let Link::Sqlite(connection) = &*self.0.lock() {
            return Ok(connection.execute_batch(sql)?);
        }
        self.try_query(sql).map(drop)
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Table {
        match self.try_query(sql) {
            Ok(table) => table,
            Err(error) => panic!("{error}\nin: {sql:.2000}"),
        }
    }

    /// The rows as one JSON array, to compare with `json!([[…]])`.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Value {
        self.query(sql).rows.into()
    }

    /// The first cell.
    #[track_caller]
    pub fn value(&self, sql: &str) -> Value {
        self.query(sql).rows[0][0].clone()
    }

    pub fn try_query(&self, sql: &str) -> Fallible<Table> {
        let raw = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        Ok(match &mut *self.0.lock() {
            Link::Sqlite(connection) => sqlite_table(connection, sql)?,
            Link::Postgres(link) => table(&RUNTIME.block_on(raw.fetch_all(link))?, postgres_cell),
            Link::MySql(link) => table(&RUNTIME.block_on(raw.fetch_all(link))?, mysql_cell),
        })
    }
}

fn table<R: Row>(rows: &[R], cell: fn(&R, usize) -> Option<Value>) -> Table {
    let columns = rows.first().map(Row::columns).unwrap_or_default();
    let cells = |row: &R| (0..row.len()).map(|at| cell(row, at).unwrap_or_default()).collect();
    Table {
        columns: columns.iter().map(|column| column.name().to_owned()).collect(),
        rows: rows.iter().map(cells).collect(),
    }
}

fn postgres_cell(row: &PgRow, at: usize) -> Option<Value> {
    let text = row.try_get_unchecked::<Option<&str>, _>(at).unwrap()?;
    Some(match row.column(at).type_info().name() {
        "BOOL" => (text == "t").into(),
        "INT2" | "INT4" | "INT8" | "OID" => integer(text),
        "FLOAT4" | "FLOAT8" => float(text),
        _ => text.into(),
    })
}

fn mysql_cell(row: &MySqlRow, at: usize) -> Option<Value> {
    let bytes = row.try_get_unchecked::<Option<&[u8]>, _>(at).unwrap()?;
    let Ok(text) = str::from_utf8(bytes) else { return Some(hex::encode(bytes).into()) };
    Some(match row.column(at).type_info().name() {
        "FLOAT" | "DOUBLE" => float(text),
        // ZEROFILL.
        _ if text.len() > 1 && text.starts_with('0') => text.into(),
        name if name.contains("INT") || name == "BOOLEAN" => integer(text),
        _ => text.into(),
    })
}

fn sqlite_table(connection: &rusqlite::Connection, sql: &str) -> rusqlite::Result<Table> {
    let mut statement = connection.prepare(sql)?;
    let columns: Vec<String> = statement.column_names().map(Into::into).collect();
    let rows = statement
        .query_map([], |row| {
            (0..columns.len()).map(|at| row.get_ref(at).map(sqlite_cell)).collect()
        })?
        .collect::<Result<_, _>>()?;
    Ok(Table { columns, rows })
}

fn sqlite_cell(value: SqliteValue) -> Value {
    match value {
        SqliteValue::Null => Value::Null,
        SqliteValue::Integer(number) => integer(&number.to_string()),
        SqliteValue::Real(number) => float(&number.to_string()),
        SqliteValue::Text(text) => String::from_utf8_lossy(text).into(),
        SqliteValue::Blob(bytes) => hex::encode(bytes).into(),
    }
}

fn integer(text: &str) -> Value {
    let exact = text.parse::<i64>().ok().filter(|number| number.unsigned_abs() <= 1 << 53);
    exact.map_or_else(|| text.into(), Value::from)
}

fn float(text: &str) -> Value {
    let finite = text.parse::<f64>().ok().filter(|number| number.is_finite());
    finite.map_or_else(|| text.into(), Value::from)
}
