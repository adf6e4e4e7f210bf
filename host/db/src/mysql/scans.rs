//! How many rows of each large table a plan would read.

use std::collections::BTreeMap;

use leine_policy::sql::{Name, Reach, Relation, Token};
use leine_policy::{Error, Result};

use super::plan::Step;
use super::shape::Shaper;
use super::stops::Stop;

/// The server counts a row again each time that it sorts or stores it.
const VISITS_PER_ROW: f64 = 4.0;
const NEARLY_HALF: f64 = 0.48;

/// For a plan that reads a part of a large table: the visits after which it was evidently wrong.
pub struct Budget {
    pub refusal: Error,
    pub visits: u64,
}

/// What a plan that may run will read.
#[derive(Default)]
pub struct Reading {
    pub rows: u64,
    pub bound: Option<Budget>,
}

impl Reading {
    /// For a view whose plan the login may not see.
    pub fn without_plan(reach: &Reach) -> Self {
        let visits = reach.connection().limits.scan_rows as f64 * VISITS_PER_ROW;
        let assumed = reach.connection().limits.scan_rows / 10;
        Self {
            rows: assumed,
            bound: Some(Budget { refusal: beneath_a_view(reach), visits: visits as u64 }),
        }
    }
}

/// The refusal for a table that the catalog does not show.
pub fn beneath_a_view(reach: &Reach) -> Error {
    reach.full_scan(&Relation { system: true, ..Relation::default() })
}

pub fn check(
    steps: &[Step],
    tokens: &[Token],
    shaper: &Shaper,
    sizes: &BTreeMap<Name, u64>,
) -> Result<Reading> {
    let reach = shaper.reach;
    let limit = reach.connection().limits.scan_rows as f64;
    let size = |table: &Relation| sizes.get(&table.full_name()).copied().unwrap_or(0) as f64;
    let mut read: BTreeMap<Name, (&Relation, f64)> = BTreeMap::new();
    let (mut outer_rows, mut work) = (1.0_f64, 0.0);
    for block in steps.chunk_by(|a, b| a.select == b.select) {
        let repeats = ["DEPENDENT", "UNCACHEABLE", "LATERAL"];
        let is_repeated = repeats.iter().any(|word| block[0].role.contains(word));
        let mut loops = if is_repeated { outer_rows } else { 1.0 };
        for (at, step) in block.iter().enumerate() {
            let table = step.uses(shaper).map(|used| used.table);
            let table = table.max_by(|a, b| size(a).total_cmp(&size(b)));
            let mut rows = step.rows;
            // With a limit, the estimate assumes that the filter passes the first rows.
            if step.access == "index" && block.iter().any(Step::filters) {
                rows = rows.max(table.map_or(0.0, size));
            }
            // InnoDB estimates no range at more than half of its table.
            if step.access == "range"
                && let Some(all) = table.map(size).filter(|all| rows >= all * NEARLY_HALF)
            {
                rows = rows.max(all);
            }
            if at == 0 {
                rows = rows.min(early_stop(block, table, tokens, shaper).unwrap_or(rows));
            }
            match table {
                Some(table) if size(table).max(step.rows) > limit => {
                    read.entry(table.full_name()).or_insert((table, 0.0)).1 += loops * rows;
                }
                None if rows > limit && !step.alias.starts_with('<') && has_views(reach) => {
                    return Err(beneath_a_view(reach));
                }
                _ => {}
            }
            work += loops * rows;
            loops *= (rows * step.kept).max(1.0);
        }
        if !is_repeated {
            outer_rows = outer_rows.max(loops);
        }
    }
    if let Some((table, _)) = read.values().find(|(_, rows)| *rows > limit) {
        return Err(reach.full_scan(table));
    }
    let visits = ((limit + work) * VISITS_PER_ROW) as u64;
    // A plan may leave out a table that the run then reads.
    let unplanned = shaper
        .uses
        .iter()
        .map(|used| used.table)
        .filter(|it| shaper.is_erratic && size(it) > limit);
    let large = read.into_values().map(|(table, _)| table).chain(unplanned).next();
    // A small table that is read again and again counts once.
    let stored: f64 = shaper.uses.iter().map(|used| size(used.table)).sum();
    Ok(Reading {
        rows: work.min(stored) as u64,
        bound: large.map(|table| Budget { refusal: reach.full_scan(table), visits }),
    })
}

fn has_views(reach: &Reach) -> bool {
    reach.named.iter().any(|relation| relation.is_view())
}

/// The rows after which a query's first table is left, if nothing sorts or filters them.
fn early_stop(
    block: &[Step],
    table: Option<&Relation>,
    tokens: &[Token],
    shaper: &Shaper,
) -> Option<f64> {
    let first = &block[0];
    let sorts = |step: &Step| step.extra.contains("filesort") || step.extra.contains("temporary");
    if block.iter().any(sorts) {
        return None;
    }
    let stop = match first.uses(shaper).collect::<Vec<_>>()[..] {
        // The first part of a union is `PRIMARY` too, and in brackets it has a limit of its own.
        [only] if tokens[0].is("(") => only.stop.clone()?,
        _ if ["SIMPLE", "PRIMARY"].contains(&&*first.role) => Stop::around(tokens, usize::MAX)?,
        [only] => only.stop.clone()?,
        _ => return None,
    };
    let index = table.and_then(|t| Some((t, t.indexes.iter().find(|i| i.name == first.keys)?)));
    // Each entry of an index ends in the primary key.
    let key = index.filter(|_| first.access != "index").into_iter();
    let key = key.flat_map(|(table, index)| index.columns.iter().chain(&table.primary_key));
    let mut views = shaper.reach.relations.iter().filter_map(|view| view.definition.as_ref());
    let passes_all =
        stop.passes_all(&key.collect::<Vec<_>>()) && !views.any(|text| text.contains(" where "));
    (passes_all || !block.iter().any(Step::filters)).then_some(stop.rows)
}
