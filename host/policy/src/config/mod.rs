//! guard.toml: the record of who may do what.

mod agents;
mod digest;
mod explain;
mod parse;
mod target;
/// A read of fewer rows costs nothing of `scanned_rows_per_hour`, and works when none of that is left.
pub const CHEAP_ROWS: u64 = 10_000;

#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

pub use agents::{Agent, AgentRights};
pub use parse::{ConfigError, Place, parse};
pub use target::{DatabaseUrl, Dialect, TlsMode};
pub use values::{Expiry, parse_duration};

/// The plugins inside the binary. Their names cannot be pinned to a file.
pub const BUILT_IN_PLUGINS: &[&str] =
    &["database", "jenkins", "matrix", "slack", "teams", "whatsapp"];

/// A checked guard.toml, with limits inherited and paths made absolute.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub limits: Limits,
    pub connections: BTreeMap<String, Connection>,
    /// The pinned SHA-256 of each dropped-in plugin.
    pub plugins: BTreeMap<String, String>,
    pub agents: BTreeMap<String, Agent>,
    /// A PostgreSQL ledger in place of the embedded one.
    pub ledger: Option<Login>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Connection {
    pub name: String,
    pub plugin: String,
    /// The pin of `plugin`, unless it is built in.
    pub plugin_sha256: Option<String>,
    pub why: String,
    pub expires: Expiry,
    pub url: Option<String>,
    /// `url`, taken apart, if it names a database.
    pub database: Option<DatabaseUrl>,
    pub user: Option<String>,
    pub secret: Option<Secret>,
    pub writer: Option<Login>,
    pub read: Vec<String>,
    pub ask: Vec<String>,
    pub propose: Vec<String>,
    /// For an agent: the `ask` of the whole connection, which its own `read` cannot override.
    pub withheld: Vec<String>,
    /// Columns of a database, or JSON fields in an HTTP reply.
    pub mask: Vec<String>,
    pub stand_in: Vec<String>,
    pub lookup: Vec<String>,
    /// Columns or JSON fields of free text, in which only what has the shape of something private is hidden.
    pub scrub: Vec<String>,
    /// By `table.column` of JSON, or `table.value by key`, the keys that are not masked.
    pub open_keys: BTreeMap<String, Vec<String>>,
    /// Columns that stay readable although they were added later, or look private.
    pub clear: Vec<String>,
    /// Stand-in columns of other connections, as `connection.table.column`, that proposals may use.
    pub resolve: Vec<String>,
    /// SQL functions that are admitted although Leine cannot tell that they only read.
    pub functions: Vec<String>,
    /// Foreign tables and triggers that a dry run may reach although a rollback may not undo them.
    pub outside: Vec<String>,
    /// Whether the agent may see running statements, locks and the use of tables.
    pub diagnostics: bool,
    pub export: Option<PathBuf>,
    pub only: BTreeMap<String, Vec<String>>,
    /// Route parameters that guard.toml fixes, such as a sender's id.
    pub settings: BTreeMap<String, String>,
    pub redact: Vec<String>,
    pub ca_file: Option<PathBuf>,
    pub allow_http: bool,
    pub limits: Limits,
}

/// A database and the password for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Login {
    pub database: DatabaseUrl,
    pub secret: Option<Secret>,
}

/// Where a secret is kept. guard.toml never holds one.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Secret {
    Env(String),
    File(PathBuf),
    Command(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub rows: u64,
    pub bytes: usize,
    pub time: Duration,
    pub scan_rows: u64,
    /// None is no limit.
    pub scanned_rows_per_hour: Option<u64>,
    pub calls_per_minute: u64,
    pub proposals_per_hour: u64,
    pub per_recipient_per_hour: u64,
    pub lookups_per_hour: u64,
    pub write_rows: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            rows: 1000,
            bytes: 48_000,
            time: Duration::from_secs(10),
            scan_rows: 100_000,
            scanned_rows_per_hour: None,
            calls_per_minute: 600,
            proposals_per_hour: 20,
            per_recipient_per_hour: 5,
            lookups_per_hour: 10,
            write_rows: 100,
        }
    }
}

/// An entry of `open_keys` as its column, and the column of the keys if they are those of rows.
pub fn split_by(entry: &str) -> (&str, Option<&str>) {
    entry.rsplit_once(" by ").map_or((entry, None), |(column, by)| (column, Some(by)))
}

impl Connection {
    /// What the connection reaches, for people. It holds no secret.
    pub fn target(&self) -> String {
        match (&self.database, &self.url, &self.secret) {
            (Some(database), ..) => database.target(),
            (None, Some(url), _) => url.trim_end_matches('/').to_owned(),
            // Only the credential tells two accounts of a hosted service apart.
            (None, None, Some(secret)) => format!("{} ({secret})", self.plugin),
            (None, None, None) => self.plugin.clone(),
        }
    }

    /// What proposals, grants, dedupe keys and limits belong to.
    pub fn scope(&self) -> String {
        format!("{} {}", self.name, self.target())
    }

    /// The login for dry runs and commits: `writer`, or else the connection's own.
    pub fn write_login(&self) -> Option<Login> {
        self.writer.clone().or_else(|| self.read_login())
    }

    pub fn read_login(&self) -> Option<Login> {
        Some(Login { database: self.database.clone()?, secret: self.secret.clone() })
    }
}

impl std::fmt::Display for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Env(name) => write!(f, "variable {name}"),
            Self::File(path) => write!(f, "file {}", path.display()),
            Self::Command(words) => write!(f, "command {}", words.join(" ")),
        }
    }
}
