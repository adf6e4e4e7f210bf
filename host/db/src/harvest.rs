//! Finds the real values behind the tokens of an answer, so that the agent can use them later.
//!
//! The query that makes the answer holds only tokens. The values come from a second run, of which the agent sees nothing.

use std::collections::{BTreeMap, BTreeSet};

use leine_policy::sql::{Purpose, ReadPermit, StandIns};
use leine_policy::stand_in::find_tokens;

use crate::catalog::Known;
use crate::database::Job;
use crate::read::Answer;
use crate::rows::{Cell, Sink};
use crate::session::Session;

/// The token of a longer value can be compared by eye, but not used.
pub const LONGEST_STAND_IN: usize = 64 << 10;

pub struct Harvest {
    pub rows_left: u64,
    stand_ins: StandIns,
    wanted: BTreeSet<String>,
    /// By token and column.
    values: BTreeMap<(String, usize), String>,
}

impl Harvest {
    pub fn row(&mut self, cells: &[Cell]) -> bool {
        for (at, cell) in cells.iter().enumerate() {
            if let Some((token, value)) = self.stand_ins.carried(cell.text)
                && self.wanted.contains(token)
                && cell.length == cell.text.len()
                && cell.length <= LONGEST_STAND_IN
            {
                self.values.entry((token.to_owned(), at)).or_insert_with(|| value.to_owned());
            }
        }
        self.rows_left = self.rows_left.saturating_sub(1);
        self.rows_left > 0
    }
}

/// Each token of `answer` with its column and value. Errors are dropped, as they could quote one.
pub async fn issued(
    session: &mut dyn Session,
    job: Job<'_>,
    known: &Known,
    answer: &Answer,
    had_barriers: bool,
) -> Vec<(String, String, String)> {
    let wanted: BTreeSet<_> = find_tokens(&answer.json).into_iter().map(str::to_owned).collect();
    if wanted.is_empty() {
        return Vec::new();
    }
    let permit = ReadPermit::with_barriers(
        job.script,
        Purpose::Harvest,
        &known.catalog,
        job.access,
        job.stand_ins,
        had_barriers,
    );
    let Ok(permit) = permit else { return Vec::new() };
    let harvest = Harvest {
        rows_left: answer.rows,
        stand_ins: job.stand_ins.clone(),
        wanted,
        values: BTreeMap::new(),
    };
    let Ok(Sink::Harvest(harvest)) =
        session.read(&permit, &known.stamp, Sink::Harvest(harvest)).await
    else {
        return Vec::new();
    };
    let origin = |at: usize| {
        permit.origins.get(at).and_then(Option::as_deref).unwrap_or_default().to_owned()
    };
    harvest.values.into_iter().map(|((token, at), value)| (token, origin(at), value)).collect()
}
