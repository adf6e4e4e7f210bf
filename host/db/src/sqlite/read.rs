//! Runs a statement with its visits to large tables counted and its indexes chosen safely.
//!
//! SQLite estimates no rows. So each large table is read through a subquery that counts the rows
//! it visits, and the statement is stopped at `scan_rows`.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use leine_policy::config::Dialect;
use leine_policy::sql::{
    Explain, Index, Placed, Reach, ReadPermit, Relation, RelationKind, Script, Token, lex_own,
    quote,
};
use leine_policy::{Error, Result, Rule};
use rusqlite::Connection;

use super::handle::{Failure, STEPS_PER_LOOK, fetch};
use super::{Sqlite, authorizer, catalog};
use crate::catalog::Stamp;
use crate::rows::Sink;
use crate::session::schema_changed;

/// For what cannot be counted, the steps of the virtual machine that one row is taken to cost.
const STEPS_PER_ROW: u64 = 5;
const COLUMNS_TOLD_APART: usize = 64;

/// A statement in the form in which it runs.
pub struct Shaped<'a> {
    pub text: String,

    /// Each step of the plan, indented.
    plan: Vec<String>,
    large: Vec<&'a Relation>,
    /// A large table that is read where its rows cannot be counted.
    uncounted: Option<&'a Relation>,
}

struct Shaper<'a> {
    reach: &'a Reach<'a>,
    large: Vec<&'a Relation>,
    /// `NOT INDEXED` or `INDEXED BY`, for tables whose index of choice would tell.
    hints: BTreeMap<&'a str, String>,
    /// Whether to read large tables through a counting subquery.
    counts: bool,
    uncounted: Option<&'a Relation>,
}

fn name(name: &str) -> String {
    quote(name, Dialect::Sqlite)
}

impl<'a> Shaper<'a> {
    fn rewrite(&mut self, text: &str, in_view: bool) -> Result<String> {
        let script = Script::parse_own(text, Dialect::Sqlite)?;
        // A subquery has no rowid.
        let uses_rowid =
            script.tokens().iter().any(|token| ["rowid", "oid", "_rowid_"].contains(&&*token.name));
        script.place_tables(self.reach.catalog, |place| {
            let Some(relation) = place.relation(self.reach.catalog) else {
                return Ok(Placed::Kept);
            };
            if place.is_target {
                return Ok(match self.hints.get(&*relation.name) {
                    Some(hints) if updates_from(script.tokens()) => Placed::Table {
                        name: format!("main.{}", name(&relation.name)),
                        hints: hints.clone(),
                    },
                    _ => Placed::Kept,
                });
            }
            let concerns = |table: &&Relation| {
                self.hints.contains_key(&*table.name) || self.large.iter().any(|l| l.is(table))
            };
            let is_concerned = self.reach.catalog.beneath([relation]).iter().any(concerns);
            if let Some(definition) = relation.definition.as_ref().filter(|_| is_concerned) {
                let columns: Vec<_> =
                    relation.columns.iter().map(|column| name(&column.name)).collect();
                let query = self.rewrite(definition, true)?;
                let columns = columns.join(", ");
                return Ok(Placed::Query(format!(
                    "WITH leine__view({columns}) AS ({query}) SELECT * FROM leine__view"
                )));
            }
            // With its schema, a table in a view cannot be taken for a common table of the agent's.
            let source = format!("main.{}", name(&relation.name));
            let hints =
                self.hints.get(&*relation.name).map_or(place.hints, String::as_str).to_owned();
            let counter = self.large.iter().position(|large| large.is(relation));
            if let Some(at) = counter
                .filter(|_| self.counts && !uses_rowid && relation.kind == RelationKind::Table)
            {
                let key = relation.stored_by.first().map_or("_rowid_".to_owned(), |key| name(key));
                return Ok(Placed::Query(format!(
                    "SELECT * FROM {source} {hints} WHERE leine_visit({at}, {key})"
                )));
            }
            self.uncounted = counter.map(|at| self.large[at]).or(self.uncounted);
            Ok(if in_view || is_concerned {
                Placed::Table { name: source, hints }
            } else {
                Placed::Kept
            })
        })
    }

    /// A table that the plan reads in the order of a protected column.
    fn telling_table(&self, plan: &[String]) -> Option<&'a Relation> {
        self.reach.relations.iter().copied().find(|table| {
            let mut telling =
                table.indexes.iter().filter(|index| self.reach.is_telling(table, index));
            telling.any(|index| {
                // An alias may look like an index, so every occurrence counts.
                let phrase = format!("INDEX {}", index.name);
                let mut uses = plan.iter().flat_map(|step| {
                    step.match_indices(&phrase).map(|(at, _)| &step[at + phrase.len()..])
                });
                uses.any(|terms| {
                    (terms.is_empty() || terms.starts_with(' '))
                        && !self.fixes_protected(terms, table, index)
                })
            })
        })
    }

    /// Whether a step's terms, such as ` (a=? AND b=?)`, give each protected key of an index one value.
    fn fixes_protected(&self, terms: &str, table: &Relation, index: &Index) -> bool {
        let last = index.columns.iter().rposition(|key| self.reach.involves_protected(table, key));
        let mut keys = index.columns.iter().take(last.map_or(0, |last| last + 1));
        let rest = keys.try_fold(terms, |terms, key| {
            let term = terms.strip_prefix(" (").or_else(|| terms.strip_prefix(" AND "))?;
            let is_stored = table.columns.iter().any(|column| column.name == *key);
            term.strip_prefix(if is_stored { key } else { "<expr>" })?
                .strip_prefix("=?")
                .filter(|_| is_stored || !self.reach.involves_protected(table, key))
        });
        rest.is_some()
    }
}

/// Unlike other changes, `UPDATE … FROM` works its values out in the order in which it finds its rows.
fn updates_from(tokens: &[Token]) -> bool {
    let next = |at: &usize| Some(tokens[*at].partner + 1).filter(|next| *next < tokens.len());
    let mut outermost = std::iter::successors(Some(0), next);
    outermost.any(|at| tokens[at].is("set"))
        && outermost.any(|at| tokens[at].is("from") && !tokens[at - 1].is("distinct"))
}

fn is_plain_change(text: &str) -> Result<bool> {
    let script = Script::parse_own(text, Dialect::Sqlite)?;
    Ok(script.require_writes().is_ok() && !updates_from(script.tokens()))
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
        let mut shaper =
            Shaper { reach, large, hints: BTreeMap::new(), counts: true, uncounted: None };
        // An automatic index sorts its rows by every column that it carries.
        let automatic = !reach.protects_any() || !self.carries_protected(text, reach).await?;
        self.handle
            .run(move |db| Ok(db.pragma_update(None, "automatic_index", automatic)?))
            .await?;
        if shaper.large.is_empty() && !reach.protects_any() && !with_plan {
            return Ok(Shaped {
                text: text.to_owned(),

                plan: Vec::new(),
                large: Vec::new(),
                uncounted: None,
            });
        }
        let mut shaped = shaper.rewrite(text, false)?;
        let mut plan = self.plan_of(&shaped).await?;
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
            shaped = shaper.rewrite(text, false)?;
            plan = self.plan_of(&shaped).await?;
        }
        while let Some(table) = shaper.telling_table(&plan) {
            // The table of a plain change takes no hint, and its rows are sorted for the preview.
            if shaper.hints.contains_key(&*table.name) && is_plain_change(text)? {
                break;
            } else if shaper.hints.contains_key(&*table.name) {
                let message =
                    "the database can only return these rows in the order of a masked column";
                return Err(Rule::MaskedColumn.refuse(message, "join or filter on other columns"));
            }
            let safe = table
                .indexes
                .iter()
                .filter(|index| !reach.is_telling(table, index) && index.name != "primary key");
            // A table without a rowid ignores `NOT INDEXED`, but its key is an index with a name.
            let own_order = match table.indexes.first().filter(|key| key.columns == table.stored_by)
            {
                Some(key) if key.name != "primary key" => format!("INDEXED BY {}", name(&key.name)),
                _ => "NOT INDEXED".into(),
            };
            let choices: Vec<_> = safe.map(|index| Some(&index.name)).chain([None]).collect();
            for index in choices {
                shaper.hints.insert(
                    &table.name,
                    index.map_or(own_order.clone(), |index| format!("INDEXED BY {}", name(index))),
                );
                shaped = shaper.rewrite(text, false)?;
                let tried = self.plan_of(&shaped).await;
                let searches = |plan: &Vec<String>| {
                    index.is_none_or(|index| {
                        plan.iter().any(|step| step.contains(&format!("INDEX {index} (")))
                    })
                };
                if index.is_none() || tried.as_ref().is_ok_and(searches) {
                    plan = tried?;
                    break;
                }
            }
        }
        Ok(Shaped { text: shaped, plan, large: shaper.large, uncounted: shaper.uncounted })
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
        let fetched = fetched.map_err(|error| match error {
            Error::Failed(_) if reach.computes_on_protected() => Error::failed(
                "the database reported an error beside a view that computes on masked values, which its text could quote",
            ),
            error => error,
        });
        let ran_out = meter.looks_left.swap(u64::MAX, Relaxed) > looks;
        let exceeded = meter.exceeded.lock().take().and_then(|at| shaped.large.get(at).copied());
        exceeded
            .or(shaped.uncounted.filter(|_| ran_out))
            .map_or(fetched, |table| Err(reach.full_scan(table)))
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
        let may_stop = tokens.iter().any(|token| token.is_any(&["limit", "exists", "min", "max"]));
        let scans = |table: &&Relation| {
            self.plan.iter().filter_map(|step| step.trim_start().strip_prefix("SCAN ")).any(
                |rest| {
                    let is_partial = table
                        .indexes
                        .iter()
                        .any(|index| index.predicate.is_some() && rest.ends_with(&index.name));
                    let rest = rest.strip_prefix("main.").unwrap_or(rest).strip_prefix(&table.name);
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
