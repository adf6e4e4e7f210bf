//! The append that every call waits for, made on the caller's own thread.
//!
//! sqlx runs SQLite on a worker thread, and the two hand-offs cost more than the insert.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags, ToSql, params_from_iter};

use super::Param;
use super::transaction::{APPEND, append_params};
use crate::record::{Head, Record};

pub(super) struct Direct(Connection);

impl Direct {
    /// For a ledger that is open, and so in the current format.
    pub fn open(path: &Path) -> rusqlite::Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        // Waiting for a lock would hold up every other call, so that is left to the worker.
        connection.busy_timeout(Duration::ZERO)?;
        for (name, value) in super::open::SQLITE_PRAGMAS {
            connection.pragma_update(None, name, value)?;
        }
        Ok(Self(connection))
    }

    /// Like [`super::Connection::append`].
    pub fn append(&mut self, record: &Record, after: &Head) -> rusqlite::Result<bool> {
        let mut statement = self.0.prepare_cached(&APPEND[0])?;
        Ok(statement.execute(params_from_iter(append_params(record, after)))? == 1)
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Integer(value) => ValueRef::Integer(*value),
            Self::Text(value) => ValueRef::Text(value.as_bytes()),
            Self::Bytes(value) => ValueRef::Blob(value),
        }))
    }
}
