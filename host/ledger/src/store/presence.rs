//! Notices an embedded ledger that was deleted, emptied or replaced.

use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use leine_policy::{Error, Result, Rule};

use super::open::SQLITE_FILE;
use crate::home::Home;

/// It says that the home has had a ledger, so that a lost one does not pass for a new one.
const MARKER: &str = "ledger.made";

/// The device and number of the file that this process has opened.
#[derive(Default)]
pub(crate) struct Presence(OnceLock<(u64, u64)>);

/// None if the file is missing or empty.
fn identity(home: &Home) -> Option<(u64, u64)> {
    let file = std::fs::metadata(home.path(SQLITE_FILE)).ok().filter(|it| it.len() > 0)?;
    Some((file.dev(), file.ino()))
}

pub(super) fn replaced() -> Error {
    Rule::Ledger.refuse(
        "the ledger was deleted, emptied or replaced while Leine was running",
        "a person must look at the state folder, and start Leine again",
    )
}

/// Before SQLite opens the file, since it would delete the journal of an empty one.
pub(super) fn require_not_lost(home: &Home) -> Result<()> {
    if identity(home).is_some() || !home.path(MARKER).exists() {
        return Ok(());
    }
    Err(Rule::Ledger.refuse(
        format!(
            "`{}` is missing or empty, although it was in use",
            home.path(SQLITE_FILE).display()
        ),
        "restore it from a backup; or to start anew, remove every `ledger.*` file of that folder",
    ))
}

impl Presence {
    /// The caller holds the home's lock.
    pub(super) fn note(&self, home: &Home) -> Result<()> {
        if let Some(file) = identity(home) {
            self.0.get_or_init(|| file);
        }
        home.create_once(MARKER, &[])
    }

    pub(super) fn require_same(&self, home: &Home) -> Result<()> {
        match self.0.get() {
            Some(opened) if identity(home) != Some(*opened) => Err(replaced()),
            _ => Ok(()),
        }
    }
}
