//! An open file, the work done on it, and the means to stop that work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use leine_policy::{Error, Result, Rule};
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde_json::Value;

use super::capture::Capture;
use super::collations;
use crate::rows::{Cell, CellKind, Sink};

const LOCK_WAIT: Duration = Duration::from_secs(2);
/// SQLite builds each value whole, in this process.
const LONGEST_VALUE: i32 = 32 << 20;
/// For all that SQLite holds in this process. Compiling a statement cannot be interrupted.
const MOST_MEMORY: i64 = 256 << 20;
/// How many steps of its virtual machine SQLite takes between two looks at [`Meter`].
pub const STEPS_PER_LOOK: u64 = 1000;

/// What a running statement reports to, and is stopped by.
#[derive(Default)]
pub struct Meter {
    is_abandoned: AtomicBool,
    pub looks_left: AtomicU64,
    /// How many more rows may be visited, for each large table.
    pub rows_left: Mutex<Vec<u64>>,
    /// The large table that ran out.
    pub exceeded: Mutex<Option<usize>>,
    pub capture: Mutex<Capture>,
    /// What `leine_slot` reads.
    pub slots: Mutex<Vec<String>>,
}

pub struct Handle {
    /// None while work is running.
    db: Option<Connection>,
    pub meter: Arc<Meter>,
}

impl Handle {
    pub async fn open(path: &str, writable: bool) -> Result<Self> {
        let meter = Arc::new(Meter { looks_left: u64::MAX.into(), ..Meter::default() });
        let (file, shared) = (path.to_owned(), meter.clone());
        let opened = tokio::task::spawn_blocking(move || open(&file, writable, shared))
            .await
            .map_err(Error::failed)?;
        let db = opened.map_err(|error| Error::failed(format!("cannot open `{path}`: {error}")))?;
        Ok(Self { db: Some(db), meter })
    }

    pub fn is_idle(&self) -> bool {
        self.db.as_ref().is_some_and(Connection::is_autocommit)
    }

    pub async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        let mut db = self.db.take().ok_or_else(|| Error::failed("the database file was closed"))?;
        let (result, db) = tokio::task::spawn_blocking(move || (work(&mut db), db))
            .await
            .map_err(Error::failed)?;
        self.db = Some(db);
        result.map_err(|Failure(error)| error)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.meter.is_abandoned.store(true, Relaxed);
    }
}

fn open(path: &str, writable: bool, meter: Arc<Meter>) -> rusqlite::Result<Connection> {
    let mode =
        if writable { OpenFlags::SQLITE_OPEN_READ_WRITE } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
    let mut db = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(LOCK_WAIT)?;
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, LONGEST_VALUE)?;
    db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    db.pragma_update_and_check(None, "hard_heap_limit", MOST_MEMORY, |_| Ok(()))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // Much existing SQL has strings in double quotes.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, true)?;
    super::functions::register(&db, &meter)?;
    db.collation_needed(collations::stand_in)?;
    let should_stop =
        move || meter.is_abandoned.load(Relaxed) || meter.looks_left.fetch_sub(1, Relaxed) == 0;
    db.progress_handler(STEPS_PER_LOOK as i32, Some(should_stop))?;
    Ok(db)
}

/// Whether a skip-scan pays follows how many distinct values an index starts with, which may be protected.
pub fn allow_skip_scans(db: &Connection, allow: bool) {
    const SKIP_SCAN: u32 = 0x4000;
    #[allow(unsafe_code, reason = "rusqlite does not wrap this call")]
    // SAFETY: this operation takes an open handle and the mask of what to turn off.
    unsafe {
        rusqlite::ffi::sqlite3_test_control(
            rusqlite::ffi::SQLITE_TESTCTRL_OPTIMIZATIONS,
            db.handle(),
            if allow { 0 } else { SKIP_SCAN },
        );
    }
}

pub struct Failure(pub Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self(match (error.sqlite_error_code(), error) {
            (Some(ErrorCode::DatabaseBusy), _) => Rule::TimeLimit
                .refuse("another program holds a lock that this needs", "try again shortly"),
            (Some(ErrorCode::TooBig), _) => Rule::SizeLimit.refuse(
                format!("a value is longer than {LONGEST_VALUE} bytes"),
                "leave that column out, or select its length()",
            ),
            (Some(ErrorCode::OutOfMemory), _) => Rule::SizeLimit.refuse(
                format!("the statement needs more than {} MiB of memory", MOST_MEMORY >> 20),
                "write it more simply, or ask for less at once",
            ),
            // The rest of this error repeats the statement, splices included.
            (_, rusqlite::Error::SqlInputError { msg, .. }) => Error::Failed(msg),
            (_, error) => Error::failed(error),
        })
    }
}

/// The kind of a value and its text, of which a long one keeps about `most` bytes.
fn spell(value: ValueRef<'_>, most: usize) -> (CellKind, std::borrow::Cow<'_, str>, usize) {
    let whole = |kind, text: String| (kind, text.clone().into(), text.len());
    match value {
        ValueRef::Null => (CellKind::Null, "".into(), 0),
        ValueRef::Integer(number) => whole(CellKind::Integer, number.to_string()),
        ValueRef::Real(number) if number.is_finite() => {
            whole(CellKind::Float, Value::from(number).to_string())
        }
        ValueRef::Real(number) => {
            whole(CellKind::Float, if number < 0.0 { "-Inf" } else { "Inf" }.into())
        }
        ValueRef::Text(bytes) => {
            let text = String::from_utf8_lossy(bytes);
            let length = text.len();
            (CellKind::Text, text, length)
        }
        ValueRef::Blob(bytes) => (
            CellKind::Binary,
            format!("\\x{}", hex::encode(&bytes[..bytes.len().min(most)])).into(),
            2 + 2 * bytes.len(),
        ),
    }
}

pub fn spell_exactly(value: ValueRef<'_>) -> (CellKind, std::borrow::Cow<'_, str>) {
    let (kind, text, _) = spell(value, usize::MAX);
    (kind, text)
}

pub fn fetch(statement: &mut rusqlite::Statement, mut sink: Sink) -> Result<Sink, Failure> {
    sink.columns(statement.column_names())?;
    let (count, most) = (statement.column_count(), sink.cell_bytes());
    collations::forget();
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        collations::require_unused()?;
        let spelled = (0..count)
            .map(|at| Ok(spell(row.get_ref(at)?, most)))
            .collect::<rusqlite::Result<Vec<_>>>()?;
        let cells: Vec<_> = spelled
            .iter()
            .map(|(kind, text, length)| Cell { kind: *kind, text, length: *length })
            .collect();
        if !sink.row(&cells)? {
            break;
        }
    }
    collations::require_unused()?;
    Ok(sink)
}
