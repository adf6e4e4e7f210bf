//! Reads that a person lets through once: a larger scan, or an exact match on a masked column.

use leine_db::{Job, Weight};
use leine_policy::Result;
use leine_policy::proposal::{Outcome, Preview};
use serde_json::{Map, Value, json};

use super::effect::Tried;
use crate::allowance::{ANY_ROWS, scanning};
use crate::entry::Entry;

/// Judges a read with no limit on its scans, and does not run it.
pub async fn weigh(entry: &Entry, sql: &str, matches_any: bool) -> Result<Weight> {
    let (parsed, connection) =
        (entry.parse(sql).await?, scanning(&entry.link.connection, ANY_ROWS));
    let job = Job { access: &parsed.access.under(&connection, matches_any), ..parsed.job() };
    entry.link.reader(&parsed.access).await?.weigh(job).await
}

pub fn cost(weight: &Weight) -> (String, Value) {
    let reads = if weight.is_planned { "reads about" } else { "may read all of about" };
    let cost =
        weight.rows.map_or("is not estimated, as that would count hidden rows".into(), |rows| {
            format!("{reads} {rows} rows, perhaps many times over, within the time limit")
        });
    ("cost".into(), cost.into())
}

pub fn try_out(sql: &str, weight: Weight) -> Tried {
    let reveals = match weight.matched.join(", ") {
        columns if columns.is_empty() => "no masked value".to_owned(),
        columns if weight.guesses == 1 => {
            format!("which rows have the statement's value in {columns}")
        }
        columns => {
            format!("for each of {} values, which rows have it in {columns}", weight.guesses)
        }
    };
    let preview = Preview {
        statements: vec![sql.to_owned()],
        details: Map::from_iter([cost(&weight), ("reveals".into(), reveals.into())]),
        notes: vec!["the agent may run it once within an hour, and masks stay on".into()],
        ..Preview::default()
    };
    let evidence = Some(json!([sql, weight.matched]).to_string());
    Tried { preview, evidence, used: weight.used, ..Tried::default() }
}

pub fn let_through(matched: &[String]) -> Outcome {
    Outcome::Committed(leine_ledger::pass(
        "send the same statement to `db_query`; it passes once",
        matched,
    ))
}
