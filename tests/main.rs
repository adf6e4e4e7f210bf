//! The real binary, over stdio, against real servers.

#![cfg(test)]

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

use leine_testkit::Project;

/// Long runs can name a release build, which lacks the test hooks.
const LEINE: &str = match option_env!("LEINE_TEST_BINARY") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_leine"),
};

fn project() -> Project {
    Project::new(LEINE)
}
