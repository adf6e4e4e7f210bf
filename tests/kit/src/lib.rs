//! Throwaway servers, projects, terminals and an MCP client for Leine's tests.
//!
//! Everything is synchronous, listens on loopback only, and panics when something is wrong.
//! These variables choose other programs than the ones found on the machine:
//!
//! | Variable | Names |
//! |---|---|
//! | `LEINE_TEST_PG_BIN` | the folder with `initdb` and `postgres` |
//! | `LEINE_TEST_MARIADBD` | MariaDB's `mariadbd` |
//! | `LEINE_TEST_MYSQLD` | Oracle's `mysqld`, which is otherwise taken from the [`cache`] |
//! | `LEINE_TEST_PGBOUNCER` | `pgbouncer` |
//!
//! Under root the servers run as `nobody`, who must be able to reach these programs. Oracle's
//! `mysqld` may lie anywhere, since it changes its user by itself.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic here is how a test fails"
)]

mod answer;
mod client;
mod compare;
mod daemon;
mod database;
mod http;
mod mysql;
mod postgres;
mod project;
mod relay;
mod session;
mod terminal;
mod tls;
mod variant;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use answer::Answer;
pub use client::{Client, Lifecycle};
pub use compare::{blank_masked, row_lines, same_rows};
pub use daemon::free_port;
pub use database::{Database, Engine};
pub use http::{HttpClient, HttpHost, HttpReply};
pub use mysql::MySql;
pub use postgres::{PgBouncer, Postgres};
pub use project::{PASSPHRASE, Project};
pub use relay::{Fault, Relay};
pub use session::{Session, Table};
pub use terminal::{Run, Terminal};
pub use tls::Certificates;
pub use variant::Variant;

/// The bound on every wait. Only a hang reaches it, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `holds` is true.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}

/// The folder in which scripts/test and scripts/bench install their tools.
pub fn cache() -> PathBuf {
    std::env::var_os("LEINE_CACHE")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cache/leine"), PathBuf::from)
}

/// `PATH` with the cache's Node.js in front.
pub fn path_with_node() -> String {
    format!("{}:{}", cache().join("node/bin").display(), std::env::var("PATH").unwrap())
}

/// Runs one of the scripts that build the guest in `folder` and print its path, and reads that.
pub fn build_guest(script: &str, folder: &str) -> Vec<u8> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts").join(script);
    let run = std::process::Command::new(script).arg(folder).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    std::fs::read(String::from_utf8(run.stdout).unwrap().trim()).unwrap()
}

/// Every file below `folder`.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries
        .map(|entry| entry.unwrap().path())
        .flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] })
        .collect()
}
