//! The real binary, over stdio, against real servers.

#![cfg(test)]

mod jenkins;
mod matrix;
mod messaging;
mod messaging_stand_ins;
mod messaging_transport;
mod mocks;
mod plugins;
mod process;
mod sql;
mod teams;

use leine_testkit::Project;

const LEINE: &str = env!("CARGO_BIN_EXE_leine");

fn project() -> Project {
    Project::new(LEINE)
}
