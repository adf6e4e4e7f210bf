//! The real binary, over stdio, against real servers.

#![cfg(test)]

mod process;
mod sql;

use leine_testkit::Project;

const LEINE: &str = env!("CARGO_BIN_EXE_leine");

fn project() -> Project {
    Project::new(LEINE)
}
