//! The `leine` binary.

mod allowance;
mod broker;
mod commands;
mod desk;
mod entry;
mod guard;
mod host;
mod link;
mod mcp;
mod memory;
mod redaction;
mod secrets;
mod terminal;
mod tokens;

use std::process::ExitCode;

use clap::Parser;
use leine_policy::text::visible;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// A call makes hundreds of small allocations, and the system's allocator took a seventh of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = commands::Cli::parse();
    start_logging();
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("leine: {}", visible(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: commands::Cli) -> anyhow::Result<()> {
    // One thread: a call is mostly waiting, and a hand-off between threads costs more than its work.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let result = cli.run().await;
        leine_db::wind_down().await;
        result
    });
    runtime.shutdown_background();
    result
}

/// Only Leine's own events: at their finer levels, its libraries log whole messages and statements.
fn start_logging() {
    let level =
        std::env::var("LEINE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::WARN);
    let stderr = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(stderr)
        .with(Targets::new().with_target("leine", level))
        .init();
}
