//! Times what the sandbox adds: `cargo run --release -p leine-sandbox --example overhead`.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use leine_policy::config::{BUILT_IN_PLUGINS, Limits};
use leine_policy::proposal::Intent;
use leine_policy::{Error, Result};
use leine_sandbox::{Doors, Reply, Sandbox};

const CALLS: usize = 20_000;

/// Answers a query at once, and nothing else.
struct Echo;

fn closed<T>() -> Result<T> {
    Err(Error::failed("only queries are timed"))
}

#[async_trait]
impl Doors for Echo {
    async fn sql_query(&self, sql: &str) -> Result<String> {
        Ok(sql.to_owned())
    }
    async fn sql_tables(&self, _: Option<&str>) -> Result<String> {
        closed()
    }
    async fn sql_describe(&self, _: &str) -> Result<String> {
        closed()
    }
    async fn sql_explain(&self, _: &str) -> Result<String> {
        closed()
    }
    async fn sql_propose(&self, _: &str, _: Intent) -> Result<String> {
        closed()
    }
    async fn sql_propose_export(&self, _: &str, _: Intent) -> Result<String> {
        closed()
    }
    async fn http_fetch(&self, _: &str, _: &str) -> Result<Box<dyn Reply>> {
        closed()
    }
    async fn http_propose(&self, _: &str, _: &str, _: Intent) -> Result<String> {
        closed()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let home = tempfile::tempdir()?;
    for cache in ["empty", "filled"] {
        let start = Instant::now();
        let sandbox = Sandbox::new(home.path().join("cache"));
        let loaded = BUILT_IN_PLUGINS.iter().flat_map(|name| sandbox.built_in(name)).count();
        println!("{cache} cache\n  load {loaded} plugins: {:.1?}", start.elapsed());

        let (plugin, limits) = (sandbox.built_in("database")?, Limits::default());
        let mut times = Vec::with_capacity(CALLS);
        for id in 0..CALLS {
            let arguments = format!(r#"{{"sql":"SELECT * FROM orders WHERE id = {id}"}}"#);
            let start = Instant::now();
            plugin.call("db_query", &arguments, Arc::new(Echo), &limits).await?;
            times.push(start.elapsed());
        }
        println!("  first call: {:.1?}", times[0]);
        times.sort();
        println!(
            "  call: median {:.1?}, 99th percentile {:.1?}",
            times[CALLS / 2],
            times[CALLS / 100 * 99]
        );
    }
    Ok(())
}
