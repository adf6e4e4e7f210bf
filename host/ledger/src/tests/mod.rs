//! One suite for both stores. Separate `Ledger`s share nothing but the store, like processes.

mod audit;
mod controls;
mod proposals;
mod secrets;
mod stores;

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use leine_policy::config::DatabaseUrl;
use leine_policy::{Result, Rule};
use leine_testkit::{Database, PASSPHRASE, Postgres};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::*;

thread_local! {
    /// Added to the clock. Each test runs on a thread of its own.
    pub static TIME_SKIPPED: Cell<i64> = const { Cell::new(0) };
}

const SCOPE: &str = "shop sqlite:/shop.db";
const CONFIG: &str = "/project/guard.toml";
const CALL: Call = Call {
    client: "editor",
    agent: None,
    connection: "shop",
    scope: SCOPE,
    tool: "db_query",
    arguments: r#"{"sql":"SELECT 1"}"#,
    operation: "SELECT 1",
    right: "read",
};

struct World {
    folder: TempDir,
    database: Option<Database>,
}

impl World {
    fn embedded() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), database: None }
    }

    fn shared(server: &Postgres) -> Self {
        Self { database: Some(server.database()), ..Self::embedded() }
    }

    fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    fn url(&self) -> Option<(DatabaseUrl, Option<String>)> {
        let database = self.database.as_ref()?;
        let url = DatabaseUrl {
            host: "127.0.0.1".into(),
            port: database.port(),
            user: "postgres".into(),
            name: database.name().into(),
            ..DatabaseUrl::default()
        };
        Some((url, None))
    }

    fn process(&self) -> Ledger {
        Ledger::new(&self.home(), self.url())
    }

    async fn tamper(&self, sql: &str) {
        self.process().store.location.open().await.unwrap().script(sql).await.unwrap();
    }
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

fn on_both(test: impl AsyncFn(&World)) {
    for world in [World::embedded(), World::shared(Postgres::shared())] {
        println!("shared: {}", world.database.is_some());
        runtime().block_on(test(&world));
    }
}

fn skip(micros: i64) {
    TIME_SKIPPED.set(TIME_SKIPPED.get() + micros);
}

/// Asserts a refusal, and returns its text.
#[track_caller]
fn refused<T>(rule: Rule, result: Result<T>) -> String {
    let error = result.err().expect("it was not refused");
    assert_eq!(error.rule(), Some(rule), "{error}");
    error.to_string()
}

async fn approver(ledger: &Ledger) -> Approver {
    ledger.set_passphrase(None, PASSPHRASE, None).await.unwrap();
    ledger.verify_passphrase(None, PASSPHRASE).await.unwrap()
}

async fn call(ledger: &Ledger, call: &Call<'_>, per_minute: u64) -> Result<()> {
    let (id, verdict) = ledger.admit(call, per_minute, |_, _| Ok(())).await?;
    let ending = Ending::of(&verdict, Duration::from_millis(3));
    ledger.finish(id, Ending { used: vec!["orders".into()], ..ending }).await?;
    verdict
}

async fn entries(ledger: &Ledger, tool: &str) -> Vec<Entry> {
    let filter = Filter { tool: Some(tool.into()), limit: Some(10_000), ..Filter::default() };
    ledger.search(&filter).await.unwrap()
}
