//! The database that the call's connection names. Every result is JSON, already masked.

use crate::{Held, Intent, Result, host};

/// The readable tables and views, or those and the columns whose names contain `search`.
pub fn tables(search: Option<&str>) -> Result<Held> {
    host::sql_tables(search).map(Held)
}

/// The columns, keys and indexes of a table, or of several with commas. For `a -> b`, the joins between them.
pub fn describe(table: &str) -> Result<Held> {
    host::sql_describe(table).map(Held)
}

/// The rows of one read statement.
pub fn query(sql: &str) -> Result<Held> {
    host::sql_query(sql).map(Held)
}

/// The plan of one read statement, which is not run.
pub fn explain(sql: &str) -> Result<Held> {
    host::sql_explain(sql).map(Held)
}

/// Proposes one or several statements. They commit together once a person approves.
pub fn propose(sql: &str, intent: Intent) -> Result<Held> {
    host::sql_propose(sql, intent).map(Held)
}

/// Proposes to write the rows of a read statement to a file for a person.
pub fn propose_export(sql: &str, intent: Intent) -> Result<Held> {
    host::sql_propose_export(sql, intent).map(Held)
}
