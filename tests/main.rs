//! The real binary, over stdio, against real servers.

#![cfg(test)]

mod accidents;
mod jenkins;
mod matrix;
mod messaging;
mod messaging_stand_ins;
mod messaging_transport;
mod mocks;
mod operator;
mod plugins;
mod process;
mod review;
mod sql;
mod teams;
mod upgrade;

use std::sync::LazyLock;

use leine_testkit::Project;

fn project() -> Project {
    Project::new(&*LEINE)
}

/// Long runs can name a faster build.
static LEINE: LazyLock<String> = LazyLock::new(|| {
    std::env::var("LEINE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_leine").into())
});
