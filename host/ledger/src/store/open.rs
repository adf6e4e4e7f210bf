//! Connecting, and bringing a ledger to the current format.

use std::time::Duration;

use leine_policy::config::{DatabaseUrl, Dialect, TlsMode};
use leine_policy::{Result, Rule};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};

use super::presence::{Presence, require_not_lost};
use super::{Connection, Durability, bounded, trouble};
use crate::home::Home;

/// For each format, the statements for both engines and those for SQLite alone.
const MIGRATIONS: &[(&str, &str)] =
    &[(include_str!("../../migrations/1.sql"), include_str!("../../migrations/1.sqlite.sql"))];
const FORMAT: i64 = MIGRATIONS.len() as i64;

/// One row: the format, the last record, and a stamp that changes with the controls.
const HEAD: &str = "
    CREATE TABLE IF NOT EXISTS head (
        format BIGINT NOT NULL, seq BIGINT NOT NULL, hash {BYTES} NOT NULL, stamp BIGINT NOT NULL
    )";

pub(super) const SQLITE_FILE: &str = "ledger.db";

pub(super) const SQLITE_PRAGMAS: [(&str, &str); 4] = [
    ("synchronous", "NORMAL"),
    ("fullfsync", "ON"),
    ("temp_store", "MEMORY"),
    // Checkpoints in the background do most of the work; this one lets the log start over.
    ("wal_autocheckpoint", "8000"),
];

pub(crate) enum Location {
    Embedded(Home, Presence),
    Shared(DatabaseUrl, Option<String>),
}

impl Location {
    pub fn require_present(&self) -> Result<()> {
        match self {
            Self::Embedded(home, presence) => presence.require_same(home),
            Self::Shared(..) => Ok(()),
        }
    }

    pub async fn open(&self) -> Result<Connection> {
        bounded(async {
            let mut connection = match self {
                Self::Embedded(home, presence) => open_sqlite(home, presence).await?,
                Self::Shared(url, password) => open_postgres(url, password.as_deref()).await?,
            };
            // A ledger without tables fails this read, and real trouble recurs in `migrate`.
            if read_format(&mut connection).await != Ok(Some(FORMAT)) {
                migrate(&mut connection).await?;
            }
            Ok(connection)
        })
        .await
    }
}

async fn open_sqlite(home: &Home, presence: &Presence) -> Result<Connection> {
    presence.require_same(home)?;
    // SQLite does not wait for its own lock while it switches a new file to WAL.
    let _opening = home.lock("ledger.lock").await?;
    require_not_lost(home)?;
    home.create_once(SQLITE_FILE, &[])?;
    let path = home.path(SQLITE_FILE);
    let options = SqliteConnectOptions::new()
        .filename(&path)
        .journal_mode(SqliteJournalMode::Wal)
        .busy_timeout(Duration::from_secs(8))
        .row_buffer_size(1024)
        .disable_statement_logging();
    let options =
        SQLITE_PRAGMAS.iter().fold(options, |options, (name, value)| options.pragma(*name, *value));
    let sqlite = options.connect().await;
    let sqlite = sqlite.map_err(|error| trouble(format!("`{}`: {error}", path.display())))?;
    presence.note(home).map(|()| Connection::Sqlite(sqlite))
}

async fn open_postgres(url: &DatabaseUrl, password: Option<&str>) -> Result<Connection> {
    if url.dialect != Dialect::Postgres {
        return Err(Rule::Config.refuse(
            format!("`{}` cannot hold a shared ledger", url.target()),
            "give `[ledger]` a `postgres://` url",
        ));
    }
    let mut options = PgConnectOptions::new_without_pgpass()
        .host(&url.host)
        .port(url.port)
        .username(&url.user)
        .password(password.unwrap_or_default())
        .database(&url.name)
        .application_name("leine-ledger")
        .extra_float_digits(None)
        .ssl_mode(match url.tls {
            TlsMode::Disable => PgSslMode::Disable,
            TlsMode::Allow | TlsMode::Prefer => PgSslMode::Prefer,
            TlsMode::Require if url.root_certificate.is_none() => PgSslMode::Require,
            TlsMode::Require | TlsMode::VerifyCa => PgSslMode::VerifyCa,
            TlsMode::VerifyFull => PgSslMode::VerifyFull,
        })
        .disable_statement_logging();
    if let Some(path) = &url.root_certificate {
        options = options.ssl_root_cert(path);
    }
    if let (Some(certificate), Some(key)) = (&url.client_certificate, &url.client_key) {
        options = options.ssl_client_cert(certificate).ssl_client_key(key);
    }
    let postgres = options.connect().await;
    postgres
        .map(Connection::Postgres)
        .map_err(|error| trouble(format!("`{}`: {error}", url.target())))
}

async fn read_format(connection: &mut Connection) -> Result<Option<i64>> {
    let rows: Vec<(i64,)> = connection.fetch("SELECT format FROM head", &[]).await?;
    Ok(rows.first().map(|row| row.0))
}

pub(super) fn require_known(format: i64) -> Result<()> {
    if format <= FORMAT {
        return Ok(());
    }
    Err(Rule::Ledger.refuse(
        format!("the ledger has format {format}, and this Leine reads formats up to {FORMAT}"),
        "upgrade Leine on this machine",
    ))
}

async fn migrate(connection: &mut Connection) -> Result<()> {
    let (bytes, row_key) =
        connection.pick(("BLOB", "INTEGER PRIMARY KEY"), ("BYTEA", "BIGINT PRIMARY KEY"));
    let spell = |sql: &str| sql.replace("{BYTES}", bytes).replace("{ROW_KEY}", row_key);
    connection.lock(Durability::PowerLoss).await?;
    connection.script(&spell(HEAD)).await?;
    let format = read_format(connection).await?;
    if format.is_none() {
        connection.execute("INSERT INTO head VALUES (0, 0, $1, 0)", params![&Vec::new()]).await?;
    }
    let format = format.unwrap_or(0);
    require_known(format)?;
    for (common, sqlite) in MIGRATIONS.iter().skip(format as usize) {
        connection.script(&(spell(common) + connection.pick(sqlite, ""))).await?;
    }
    connection.execute("UPDATE head SET format = $1", params![FORMAT]).await?;
    connection.unlock("COMMIT").await
}
