//! Tools for any database. The host does the work, and its answers pass through unread.

use leine_sdk::{Held, Intent, Need, Result, sql};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Part of a table's or column's name.
    search: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Table {
    /// As `db_tables` lists it; several with commas.
    #[schemars(with = "String")]
    table: Names,
    /// Gives the joins from `table` to this one instead.
    join_to: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    /// One SELECT in the database's own dialect.
    sql: String,
}

#[derive(Deserialize, JsonSchema)]
struct Write {
    /// One or several INSERT, UPDATE or DELETE statements, separated by semicolons.
    sql: String,
    #[serde(flatten)]
    intent: Intent,
}

#[derive(Deserialize, JsonSchema)]
struct Export {
    #[serde(flatten)]
    read: Read,
    #[serde(flatten)]
    intent: Intent,
}

fn tables(arguments: Search) -> Result<Held> {
    sql::tables(arguments.search.as_deref())
}

fn describe(arguments: Table) -> Result<Held> {
    let table = match arguments.table {
        Names::One(name) => name,
        Names::Several(names) => names.join(","),
    };
    sql::describe(&arguments.join_to.iter().fold(table, |from, to| from + " -> " + to))
}

fn query(arguments: Read) -> Result<Held> {
    sql::query(&arguments.sql)
}

fn explain(arguments: Read) -> Result<Held> {
    sql::explain(&arguments.sql)
}

fn propose(arguments: Write) -> Result<Held> {
    sql::propose(&arguments.sql, arguments.intent)
}

fn propose_export(arguments: Export) -> Result<Held> {
    sql::propose_export(&arguments.read.sql, arguments.intent)
}

leine_sdk::plugin! {
    name: "database",
    description: "Reads PostgreSQL, MySQL and SQLite, and proposes changes",
    tools: [
        ("db_tables", tables, Need::SqlRead, "Lists the tables and views you may read."),
        ("db_describe", describe, Need::SqlRead,
            "Shows tables' columns, keys, indexes and row estimates, and what is masked."),
        ("db_query", query, Need::SqlRead,
            "Runs one read-only SQL statement, also on catalogs. On large tables, filter by an indexed column. \
             Masked columns may only be selected, counted or tested for NULL; stand-in tokens \
             may be compared with = or IN."),
        ("db_explain", explain, Need::SqlRead, "Shows a query's plan without running it."),
        ("db_propose", propose, Need::SqlPropose,
            "Proposes a change and previews its rows. Nothing changes until a person approves; \
             the statements then commit together. Follow it with proposal_status."),
        ("db_propose_export", propose_export, Need::SqlExport,
            "Proposes writing a query's rows to a file for a person. You do not see the file, \
             and nothing is written until they approve."),
    ],
}
