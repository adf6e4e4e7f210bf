//! Notices an embedded ledger that was deleted, emptied or replaced.

use std::os::unix::fs::MetadataExt;

use leine_policy::{Error, Result, Rule};
use parking_lot::Mutex;

use super::open::SQLITE_FILE;
use super::trouble;
use crate::home::Home;

/// It says that the home has had a ledger, so that a lost one does not pass for a new one.
const MARKER: &str = "ledger.made";
/// Processes see each other's records only while they share all of these.
const FILES: [&str; 3] = [SQLITE_FILE, "ledger.db-wal", "ledger.db-shm"];

#[derive(Default)]
pub(crate) struct Presence(Mutex<Option<Opened>>);

struct Opened {
    /// The device and number of each of [`FILES`].
    files: [Option<(u64, u64)>; 3],
    /// A ledger never shrinks.
    bytes: u64,
    is_lost: bool,
    /// While it is open, SQLite removes none of the files.
    _connection: rusqlite::Connection,
}

/// The files as they are now, and the size of the first.
fn look(home: &Home) -> ([Option<(u64, u64)>; 3], u64) {
    let files = FILES.map(|name| std::fs::metadata(home.path(name)).ok());
    let bytes = files[0].as_ref().map_or(0, |it| it.len());
    (files.map(|file| file.map(|it| (it.dev(), it.ino()))), bytes)
}

/// Before SQLite opens the file, since it would delete the journal of an empty one.
pub(super) fn require_not_lost(home: &Home) -> Result<()> {
    if look(home).1 > 0 || !home.path(MARKER).exists() {
        return Ok(());
    }
    Err(Rule::Ledger.refuse(
        format!("`{}` is missing or empty, although it was in use", home.path(SQLITE_FILE).display()),
        "remove every `ledger.*` file of that folder, and then put a backup's in their place or start anew",
    ))
}

impl Presence {
    /// The caller has opened the ledger, and holds the home's lock.
    pub(super) fn note(&self, home: &Home) -> Result<()> {
        let mut state = self.0.lock();
        if state.is_none() {
            let connection = rusqlite::Connection::open(home.path(SQLITE_FILE)).map_err(trouble)?;
            connection.query_row("PRAGMA schema_version", [], |_| Ok(())).map_err(trouble)?;
            let (files, bytes) = look(home);
            *state = Some(Opened { files, bytes, is_lost: false, _connection: connection });
        }
        home.create_once(MARKER, &[])
    }

    pub(super) fn require_same(&self, home: &Home) -> Result<()> {
        let is_same = self.0.lock().as_mut().is_none_or(|opened| {
            let (files, bytes) = look(home);
            !opened.is_lost
                && files == opened.files
                && bytes >= std::mem::replace(&mut opened.bytes, bytes)
        });
        if is_same { Ok(()) } else { Err(self.give_up()) }
    }

    /// Returns the refusal that every later call gets too.
    pub(super) fn give_up(&self) -> Error {
        self.0.lock().iter_mut().for_each(|opened| opened.is_lost = true);
        Rule::Ledger.refuse(
            "the ledger was deleted, emptied or replaced while Leine was running",
            "a person must look at the state folder, and start Leine again",
        )
    }
}
