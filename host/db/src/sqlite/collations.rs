//! An application's own collations, which only that application can work out.
//!
//! SQLite asks for a column's collation as soon as a subquery lists the column, as a cover does. So
//! each gets a stand-in, and a statement fails only if that is called.

use std::cell::Cell;

use leine_policy::{Error, Result};
use rusqlite::Connection;

thread_local! {
    /// The one that the thread's statement has called.
    static CALLED: Cell<Option<String>> = const { Cell::new(None) };
}

pub fn stand_in(db: &Connection, name: &str) -> rusqlite::Result<()> {
    let own = name.to_owned();
    db.create_collation(name, move |a, b| {
        CALLED.set(Some(own.clone()));
        a.cmp(b)
    })
}

pub fn forget() {
    CALLED.take();
}

pub fn require_unused() -> Result<()> {
    CALLED
        .take()
        .map_or(Ok(()), |name| Err(Error::failed(format!("no such collation sequence: {name}"))))
}
