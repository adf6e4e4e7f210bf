//! Runs a statement with its visits to large tables counted and its indexes chosen safely.
//!
//! SQLite estimates no rows. So each large table is read through a subquery that counts the rows
//! it visits, and the statement is stopped at `scan_rows`.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use leine_policy::config::Dialect;
use leine_policy::sql::{
    Explain, Reach, ReadPermit, Relation, RelationKind, Script, lex_own, telling_order,
};
use leine_policy::{Error, Result};
use rusqlite::Connection;

use super::handle::{Failure, STEPS_PER_LOOK, allow_skip_scans, fetch};
use super::shape::{Shaper, indexed_by, own_order};
use super::{Sqlite, authorizer, catalog};
use crate::catalog::Stamp;
use crate::rows::Sink;
use crate::session::schema_changed;

/// For what cannot be counted, the steps of the virtual machine that one row is taken to cost.
const STEPS_PER_ROW: u64 = 5;
const COLUMNS_TOLD_APART: usize = 64;
/// Each takes a few plans. Further mentions of a table are read in its own order.
const MOST_TUNED: usize = 12;

/// A statement in the form in which it runs.
pub struct Shaped<'a> {
    pub text: String,

    /// Each step of the plan, indented.
    plan: Vec<String>,
    large: Vec<&'a Relation>,
    /// A large table that is read where its rows cannot be counted.
    uncounted: Option<&'a Relation>,
}

fn query_plan(db: &Connection, sql: &str) -> Result<Vec<String>, Failure> {
    let mut depths = BTreeMap::from([(0_i64, 0)]);
    let mut statement = db.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))?;
    let steps = statement.query_map([], |row| {
        let depth = depths.get(&row.get(1)?).copied().unwrap_or(0);
        depths.insert(row.get(0)?, depth + 1);
        Ok("  ".repeat(depth) + row.get_ref(3)?.as_str()?)
    })?;
    Ok(steps.collect::<Result<_, _>>()?)
}

impl Sqlite {
    /// Opens a snapshot and puts the query to the authorizer.
    async fn begin_read(&mut self, permit: &ReadPermit<'_>, stamp: &Stamp) -> Result<()> {
        let sql = permit.sql.clone();
        self.handle.meter.slots.lock().clone_from(&permit.slots.texts);
        let begun = self.handle.run(move |db| {
            db.execute_batch("BEGIN; SELECT 1 FROM sqlite_schema LIMIT 0")?;
            Ok((catalog::schema_version(db)?, authorizer::record_own(db, &sql)?))
        });
        let (version, requests) = begun.await?;
        if !self.is_stamp(stamp, version) {
            return Err(schema_changed());
        }
        authorizer::judge(&requests, &permit.sql, &permit.reach, false)
    }

    pub(super) async fn end_read(&mut self) -> Result<()> {
        if self.handle.is_idle() {
            Ok(())
        } else {
            self.handle.run(|db| Ok(db.execute_batch("ROLLBACK")?)).await
        }
    }

    async fn large_tables<'a>(&mut self, reach: &Reach<'a>) -> Result<Vec<&'a Relation>> {
        let tables =
            reach.relations.iter().copied().filter(|table| !table.is_view() && !table.system);
        let tables: Vec<_> = tables.collect();
        // A full-text index is as large as the table in which it keeps one row for each of its own.
        let measured_by = |table: &Relation| {
            let mut shadows = table.depends.iter().map(|shadow| &shadow.name);
            shadows
                .find(|name| name.ends_with("_docsize") || name.ends_with("_rowid"))
                .unwrap_or(&table.name)
                .clone()
        };
        let names: Vec<_> = tables.iter().map(|table| measured_by(table)).collect();
        let (most, (mut known, known_for)) =
            (self.limits.scan_rows, std::mem::take(&mut self.large));
        let is_writing = self.parked.is_some();
        let measured = self.handle.run(move |db| {
            let version =
                db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
            // Versions of two handles do not compare.
            let now = (if is_writing { -1 } else { version }, most);
            if now != known_for || is_writing {
                known.clear();
            }
            for name in
                names.into_iter().filter(|name| !known.contains_key(name)).collect::<Vec<_>>()
            {
                known.insert(name.clone(), catalog::has_more_than(db, &name, most)?);
            }
            Ok((known, now))
        });
        self.large = measured.await?;
        Ok(tables
            .into_iter()
            .filter(|table| self.large.0.get(&measured_by(table)) == Some(&true))
            .collect())
    }

    async fn plan_of(&mut self, text: &str) -> Result<Vec<String>> {
        let text = text.to_owned();
        self.handle.run(move |db| query_plan(db, &text)).await
    }

    pub(super) async fn shape<'a>(
        &mut self,
        text: &str,
        reach: &'a Reach<'a>,
        with_plan: bool,
    ) -> Result<Shaped<'a>> {
        let large = self.large_tables(reach).await?;
        let mut shaper = Shaper::new(reach, large);
        self.set_planner(reach, true).await?;
        if shaper.large.is_empty()
            && !reach.protects_any()
            && !with_plan
            && !reach.relations.iter().any(|it| it.is_respelled)
        {
            let (plan, large) = Default::default();
            return Ok(Shaped { text: text.to_owned(), plan, large, uncounted: None });
        }
        let mut plan = self.steer(text, &mut shaper).await?;
        // An automatic index sorts its rows by every column that it carries.
        if reach.protects_any()
            && shaper.indexes_protected(&plan)
            && self.carries_protected(text, reach).await?
        {
            self.set_planner(reach, false).await?;
            shaper = Shaper::new(reach, shaper.large);
            plan = self.steer(text, &mut shaper).await?;
        }
        let text = shaper.shape(text)?;
        Ok(Shaped { text, plan, large: shaper.large, uncounted: shaper.uncounted })
    }

    async fn set_planner(&mut self, reach: &Reach<'_>, automatic_indexes: bool) -> Result<()> {
        let tells = |table: &&Relation| table.indexes.iter().any(|it| reach.is_telling(table, it));
        let may_skip = !reach.relations.iter().any(tells);
        let set = self.handle.run(move |db| {
            allow_skip_scans(db, may_skip);
            Ok(db.pragma_update(None, "automatic_index", automatic_indexes)?)
        });
        set.await
    }

    /// Settles how `shaper` has each table read, and returns the plan for that.
    async fn steer<'a>(&mut self, text: &str, shaper: &mut Shaper<'a>) -> Result<Vec<String>> {
        let mut plan = self.plan_of(&shaper.shape(text)?).await?;
        // Where SQLite cannot merge a counting subquery into its query, it would copy the whole table.
        let copies = |plan: &[String]| {
            plan.iter()
                .filter(|step| {
                    ["MATERIALIZE ", "CO-ROUTINE ", "LIST SUBQUERY "]
                        .iter()
                        .any(|it| step.contains(it))
                })
                .count()
        };
        if !shaper.large.is_empty()
            && copies(&plan) > 0
            && copies(&plan) > copies(&self.plan_of(text).await?)
        {
            shaper.counts = false;
            plan = self.plan_of(&shaper.shape(text)?).await?;
        }
        while let Some(table) =
            shaper.telling_steps(&plan).into_iter().find(|it| !shaper.hints.contains_key(&*it.name))
        {
            shaper.hints.insert(&table.name, vec![Some(own_order(table))]);
            plan = self.plan_of(&shaper.shape(text)?).await?;
        }
        // The plan of a change also has the steps of its foreign keys, which take no hints.
        let unsteered = shaper.telling_steps(&plan).len();
        if unsteered > 0 && Script::parse_own(text, Dialect::Sqlite)?.require_read().is_ok() {
            return Err(telling_order());
        }
        let steered =
            shaper.reach.relations.iter().filter(|it| shaper.hints.contains_key(&*it.name));
        for table in steered.copied().collect::<Vec<_>>() {
            let mentions = shaper.aliases.get(&*table.name).map_or(0, Vec::len).min(MOST_TUNED);
            let mut hints = vec![Some(own_order(table)); mentions + 1];
            let safe = table.indexes.iter().filter(|index| {
                !shaper.reach.is_telling(table, index) && index.name != "primary key"
            });
            let choices: Vec<_> = [None].into_iter().chain(safe.map(Some)).collect();
            for at in 0..mentions {
                // The planner's own choice comes first, and then any index that it can search.
                for index in &choices {
                    let mut tried = hints.clone();
                    tried[at] = index.map(indexed_by);
                    shaper.hints.insert(&table.name, tried.clone());
                    let Ok(other) = self.plan_of(&shaper.shape(text)?).await else { continue };
                    let searches = |plan: &[String], name: &str| {
                        plan.iter().filter(|step| step.contains(&format!("INDEX {name} ("))).count()
                    };
                    let is_of_use = index
                        .is_none_or(|it| searches(&other, &it.name) > searches(&plan, &it.name));
                    if is_of_use && shaper.telling_steps(&other).len() <= unsteered {
                        (hints, plan) = (tried, other);
                        break;
                    }
                }
            }
            shaper.hints.insert(&table.name, hints);
        }
        Ok(plan)
    }

    /// Whether the statement reads a protected column at all. A cover names them all, used or not.
    async fn carries_protected(&mut self, text: &str, reach: &Reach<'_>) -> Result<bool> {
        // SQLite takes a generated column for a use of every column, and does not tell late ones apart.
        let is_read_whole = |table: &&Relation| {
            reach.shield(table).is_some()
                && (table.columns.len() >= COLUMNS_TOLD_APART
                    || table.columns.iter().any(|it| it.generated.is_some()))
        };
        if reach.relations.iter().any(is_read_whole) {
            return Ok(true);
        }
        if reach.may_read_protected || !reach.relations.iter().any(|relation| relation.is_view()) {
            return Ok(reach.may_read_protected);
        }
        let text = text.to_owned();
        let requests = self.handle.run(move |db| authorizer::record(db, &text)).await?;
        Ok(requests.iter().filter(|request| request.accessor.is_some()).any(|request| {
            let authorizer::Action::Read { table, column } = &request.action else { return false };
            reach
                .catalog
                .find(None, table)
                .is_some_and(|table| reach.protected(table).any(|(name, _)| name == column))
        }))
    }

    pub(super) async fn run_shaped(
        &mut self,
        shaped: &Shaped<'_>,
        reach: &Reach<'_>,
        sink: Sink,
    ) -> Result<Sink> {
        if let Some(table) = shaped.certain_scan() {
            return Err(reach.full_scan(table));
        }
        let (meter, most) = (self.handle.meter.clone(), self.limits.scan_rows);
        *meter.rows_left.lock() = vec![most; shaped.large.len()];
        let looks = shaped
            .uncounted
            .map_or(u64::MAX, |_| most.saturating_mul(STEPS_PER_ROW) / STEPS_PER_LOOK + 1);
        meter.looks_left.store(looks, Relaxed);
        let text = shaped.text.clone();
        let fetched = self.handle.run(move |db| fetch(&mut db.prepare(&text)?, sink)).await;
        let looked = looks.wrapping_sub(meter.looks_left.load(Relaxed));
        reach.note_scan(self.rows_read(looked, shaped, reach).await);
        let fetched = fetched.map_err(|error| match error {
            Error::Failed(_) if reach.computes_on_protected() || reach.computes_on_hidden() => Error::failed(
                "the database reported an error beside a view that computes on masked or hidden values, which its text could quote",
            ),
            error => error,
        });
        let ran_out = meter.looks_left.swap(u64::MAX, Relaxed) > looks;
        let exceeded = meter.exceeded.lock().take().and_then(|at| shaped.large.get(at).copied());
        exceeded
            .or(shaped.uncounted.filter(|_| ran_out))
            .map_or(fetched, |table| Err(reach.full_scan(table)))
    }

    /// About how many rows a statement has read, after this many looks at the meter.
    async fn rows_read(&mut self, looks: u64, shaped: &Shaped<'_>, reach: &Reach<'_>) -> u64 {
        // A row that is filtered and summed up takes about twice the steps of one that is only passed.
        let by_steps = looks.saturating_mul(STEPS_PER_LOOK) / (2 * STEPS_PER_ROW);
        let may_count = leine_policy::text::words(&shaped.text).any(|it| it == "count");
        if self.limits.scanned_rows_per_hour.is_none() || (looks == 0 && !may_count) {
            return by_steps;
        }
        let tables: Vec<_> =
            reach.relations.iter().filter(|it| !it.is_view()).map(|it| (*it).clone()).collect();
        let (program, most) = (format!("EXPLAIN {}", shaped.text), self.limits.scan_rows);
        let rows = self.handle.run(move |db| {
            // SQLite counts the rows of a whole table in a single step.
            let counts = may_count
                && db
                    .prepare(&program)?
                    .query_map([], |step| step.get::<_, String>(1))?
                    .flatten()
                    .any(|it| it == "Count");
            let size = |table| {
                Some(
                    catalog::estimate_rows(db, table, if counts { most } else { 0 })
                        .ok()??
                        .min(most),
                )
            };
            let stored: Option<u64> = tables.iter().map(size).sum();
            Ok(stored.map_or(by_steps, |rows| if counts { rows } else { rows.min(by_steps) }))
        });
        rows.await.unwrap_or(by_steps)
    }

    pub(super) async fn read_rows(
        &mut self,
        permit: &ReadPermit<'_>,
        stamp: &Stamp,
        sink: Sink,
    ) -> Result<Sink> {
        self.begin_read(permit, stamp).await?;
        let shaped = self.shape(&permit.sql, &permit.reach, false).await?;
        self.run_shaped(&shaped, &permit.reach, sink).await
    }

    pub(super) async fn read_plan(
        &mut self,
        permit: &ReadPermit<'_>,
        stamp: &Stamp,
    ) -> Result<Vec<String>> {
        self.begin_read(permit, stamp).await?;
        let reach = &permit.reach;
        let shaped = self.shape(&permit.sql, reach, true).await?;
        // A step names a table by any alias, so beneath a view only its kind is shown.
        let hides_tables = reach.relations.iter().any(|table| !reach.is_readable(table));
        let show = |step: &String| match [
            "SCAN ",
            "SEARCH ",
            "BLOOM FILTER ",
            "MATERIALIZE ",
            "CO-ROUTINE ",
            "RIGHT-JOIN ",
        ]
        .iter()
        .find_map(|verb| Some(step.find(verb)? + verb.len()))
        {
            Some(end) if hides_tables => format!("{}a table or a part of a view", &step[..end]),
            _ => step.replace("main.", ""),
        };
        let mut lines: Vec<_> = shaped.plan.iter().map(show).collect();
        if permit.explain == Some(Explain::Measured) {
            let started = Instant::now();
            let rows = self.run_shaped(&shaped, reach, Sink::Count(0)).await?.into_count();
            lines.push(format!(
                "Execution Time: {:.3} ms, rows={rows}",
                started.elapsed().as_secs_f64() * 1e3
            ));
        }
        lines.extend(
            shaped
                .certain_scan()
                .map(|table| format!("db_query would be {}", reach.full_scan(table))),
        );
        Ok(lines)
    }
}

impl<'a> Shaped<'a> {
    /// A large table that the plan reads from end to end, with nothing that could stop it early.
    fn certain_scan(&self) -> Option<&'a Relation> {
        let tokens =
            lex_own(&self.text, Dialect::Sqlite).ok().filter(|_| !self.large.is_empty())?;
        let may_stop = tokens.iter().any(|token| token.is_any(&["limit", "exists", "min", "max"]))
            || tokens
                .windows(2)
                .any(|run| run[0].is("where") && run[1].is_any(&["0", "1", "false"]));
        let scans = |table: &&Relation| {
            self.plan.iter().filter_map(|step| step.trim_start().strip_prefix("SCAN ")).any(
                |rest| {
                    let is_partial = table
                        .indexes
                        .iter()
                        .any(|index| index.predicate.is_some() && rest.ends_with(&index.name));
                    let rest =
                        rest.strip_prefix("main.").and_then(|it| it.strip_prefix(&table.name));
                    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' ')) && !is_partial
                },
            )
        };
        let is_indexed_whole = |table: &&Relation| {
            self.plan
                .iter()
                .any(|step| step.contains(&format!("main.{} USING AUTOMATIC", table.name)))
        };
        let large = || self.large.iter().copied().filter(|table| table.kind == RelationKind::Table);
        large().find(scans).filter(|_| !may_stop).or_else(|| large().find(is_indexed_whole))
    }
}
