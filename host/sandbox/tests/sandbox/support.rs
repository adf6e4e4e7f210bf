//! Guests, fake doors and shorthands.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use leine_policy::config::Limits;
use leine_policy::proposal::Intent;
use leine_policy::{Error, Result, Rule};
pub use leine_sandbox::sha256;
use leine_sandbox::{Doors, Plugin, Reply, Sandbox};
use leine_testkit::build_guest;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;

pub const DATABASE: &[u8] = include_bytes!("../../../../plugins/built/database.wasm");
pub const ROWS: &str = r#"{"columns":["name"],"rows":[["Zaphod-7431"]],"truncated":false}"#;

/// The core module of the misbehaving guest.
pub static ROGUE: LazyLock<Vec<u8>> =
    LazyLock::new(|| build_guest("build-guest", "tests/guests/rogue"));

/// A sandbox whose compiled code outlasts the test run.
pub fn sandbox() -> Sandbox {
    Sandbox::new(PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("plugin-cache"))
}

/// Drops `bytes` in as `name` and pins them.
pub fn drop_in(sandbox: &Sandbox, name: &str, bytes: &[u8]) -> Result<Arc<Plugin>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(format!("{name}.wasm")), bytes).unwrap();
    sandbox.dropped(folder.path(), name, &sha256(bytes))
}

/// The misbehaving guest, in a sandbox of its own.
pub fn rogue() -> Arc<Plugin> {
    static PACKED: LazyLock<Vec<u8>> = LazyLock::new(|| sandbox().pack("rogue", &ROGUE).unwrap());
    drop_in(&sandbox(), "rogue", &PACKED).unwrap()
}

pub fn database() -> Arc<Plugin> {
    sandbox().built_in("database").unwrap()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, rule: Rule, words: &str) {
    let error = result.unwrap_err();
    assert!(error.rule() == Some(rule) && error.to_string().contains(words), "{error}");
}

pub fn refusal() -> Error {
    Rule::FullScan.refuse("`orders` would be read whole", "filter by `id`")
}

pub fn short_time() -> Limits {
    Limits { time: Duration::from_millis(50), ..Limits::default() }
}

/// Records requests. The SQL `refuse`, `fail`, `wait` and `outlast` choose how it answers.
pub struct FakeDoors {
    pub requests: Mutex<Vec<String>>,
    /// Each `wait` takes a permit.
    pub gate: Semaphore,
}

impl FakeDoors {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { requests: Mutex::default(), gate: Semaphore::new(0) })
    }

    pub async fn call(
        self: &Arc<Self>,
        plugin: &Plugin,
        tool: &str,
        arguments: Value,
    ) -> Result<String> {
        let limits = Limits { time: Duration::from_secs(600), ..Limits::default() };
        self.call_within(plugin, tool, arguments, limits).await
    }

    pub async fn call_within(
        self: &Arc<Self>,
        plugin: &Plugin,
        tool: &str,
        arguments: Value,
        limits: Limits,
    ) -> Result<String> {
        plugin.call(tool, &arguments.to_string(), self.clone(), &limits).await
    }

    pub async fn until_requests(&self, count: usize) {
        while self.requests.lock().len() < count {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn record(&self, request: String) -> Result<String> {
        self.requests.lock().push(request);
        Ok(ROWS.into())
    }

    fn record_proposal(&self, request: &str, intent: Intent) -> Result<String> {
        self.record(format!(
            "{request}; {}, {:?}, {:?}",
            intent.reason, intent.dedupe_key, intent.after
        ))
    }
}

#[async_trait]
impl Doors for FakeDoors {
    async fn sql_tables(&self, search: Option<&str>) -> Result<String> {
        self.record(format!("tables {search:?}"))
    }

    async fn sql_describe(&self, table: &str) -> Result<String> {
        self.record(format!("describe {table}"))
    }

    async fn sql_query(&self, sql: &str) -> Result<String> {
        let rows = self.record(format!("query {sql}"));
        match sql {
            "refuse" => return Err(refusal()),
            "fail" => return Err(Error::failed("division by zero")),
            "wait" => self.gate.acquire().await.unwrap().forget(),
            "outlast" => {
                tokio::time::sleep(short_time().time).await;
                return Err(Rule::TimeLimit.refuse("the statement was cancelled", "add a filter"));
            }
            _ => {}
        }
        rows
    }

    async fn sql_explain(&self, sql: &str) -> Result<String> {
        self.record(format!("explain {sql}"))
    }

    async fn sql_propose(&self, sql: &str, intent: Intent) -> Result<String> {
        self.record_proposal(&format!("propose {sql}"), intent)
    }

    async fn sql_propose_export(&self, sql: &str, intent: Intent) -> Result<String> {
        self.record_proposal(&format!("export {sql}"), intent)
    }

    async fn http_fetch(&self, route: &str, parameters: &str) -> Result<Box<dyn Reply>> {
        let shape: Value = serde_json::from_str(parameters).unwrap();
        let number = |name| shape[name].as_u64().unwrap() as usize;
        let end = if route == "refuse" { Err(refusal()) } else { Ok(None) };
        Ok(Box::new(Body { pieces: number("pieces"), piece: "x".repeat(number("bytes")), end }))
    }

    async fn http_propose(&self, route: &str, parameters: &str, intent: Intent) -> Result<String> {
        self.record_proposal(&format!("send {route} {parameters}"), intent)
    }
}

struct Body {
    pieces: usize,
    piece: String,
    end: Result<Option<String>>,
}

#[async_trait]
impl Reply for Body {
    fn status(&self) -> u16 {
        206
    }

    fn header(&self, name: &str) -> Option<String> {
        Some(format!("value of {name}"))
    }

    async fn next(&mut self) -> Result<Option<String>> {
        let Some(left) = self.pieces.checked_sub(1) else { return self.end.clone() };
        self.pieces = left;
        Ok(Some(self.piece.clone()))
    }
}
