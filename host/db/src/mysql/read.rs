//! The second layer, the checks of the plan, and running a query.

use std::collections::BTreeSet;
use std::time::Instant;

use leine_policy::config::Dialect;
use leine_policy::sql::{ColumnPattern, Explain, Kind, Reach, ReadPermit, Token, lex};
use leine_policy::{Error, Result, Rule, hooks};

use super::errors::{Failure, PLAN_WITHHELD, UNKNOWN_COLUMN};
use super::plan::Step;
use super::scans::{self, Budget};
use super::shape::{Exposure, Shaper};
use super::statement::outermost;
use super::value::literal;
use super::{MySql, RESET};
use crate::catalog::Stamp;
use crate::rows::Sink;
use crate::session::schema_changed;

/// The warning with which MariaDB ends a statement at `ROWS EXAMINED`, and its error during a sort.
const TOO_MANY_VISITS: &str = "1931";
const SORT_ABORTED: u16 = 1028;
/// Holds the keys of a few hundred thousand rows, so that a range is sorted in one piece.
const SORT_BUFFER: u32 = 16 << 20;

/// A query that has passed the second layer.
pub struct Checked<'a> {
    pub shaper: Shaper<'a>,
    text: String,
    columns: Vec<String>,
    /// None if the login may not see the plan of a view.
    steps: Option<Vec<Step>>,
    pub scans: Result<Option<Budget>>,
}

impl MySql {
    /// Checks a query in the open transaction, which then holds its tables' definitions fixed.
    pub(super) async fn check<'a>(
        &mut self,
        text: &str,
        probe: &str,
        mut shaper: Shaper<'a>,
        stamp: Option<&Stamp>,
    ) -> Result<Checked<'a>, Failure> {
        let tokens = lex(text, Dialect::MySql)?;
        self.refuse_other_tables(&tokens, shaper.reach).await?;
        let mut shaped = shaper.shape(text)?;
        let columns = self.link.compile(&shaped).await?;
        self.compile_probe(probe, shaper.reach).await?;
        let steps = loop {
            let steps = self.plan(&shaped, shaper.reach).await?;
            let telling = match &steps {
                Some(steps) => steps.iter().find_map(|step| {
                    step.telling_index(&shaper).map(|found| (found, step.access == "range"))
                }),
                None => shaper.uses.iter().find_map(|used| {
                    shaper.open(used.table).next().map(|index| ((used.table, index), false))
                }),
            };
            let Some(((table, index), is_range)) = telling else { break steps };
            if is_range && shaper.sorted.insert(&table.name) {
                self.sort_ranges().await?;
            } else {
                shaper.banned.insert((&table.name, &index.name));
            }
            shaped = shaper.shape(text)?;
        };
        if let Some(stamp) = stamp
            && !self.holds(stamp).await?
        {
            return Err(schema_changed().into());
        }
        let scans = match &steps {
            Some(steps) => scans::check(steps, &tokens, &shaper, &self.sizes),
            None => Ok(Some(Budget::without_plan(shaper.reach))),
        };
        Ok(Checked { shaper, text: shaped, columns, steps, scans })
    }

    /// A name without a database finds no table. This refuses those with one, wherever they stand.
    async fn refuse_other_tables(
        &mut self,
        tokens: &[Token<'_>],
        reach: &Reach<'_>,
    ) -> Result<(), Failure> {
        let pairs = tokens.windows(3).filter(|run| {
            let found = reach.catalog.find(Some(&run[0].unquoted()), &run[2].unquoted());
            let is_named = found.is_some_and(|found| reach.named.iter().any(|r| r.is(found)));
            run[0].is_name() && run[1].kind == Kind::Dot && run[2].is_name() && !is_named
        });
        let pairs: BTreeSet<_> = pairs.map(|run| (run[0].unquoted(), run[2].unquoted())).collect();
        if pairs.is_empty() {
            return Ok(());
        }
        // Nearly all are columns behind an alias, which is no database's name.
        let schemas = self.link.rows("SHOW DATABASES").await?.concat();
        let schemas: BTreeSet<_> = schemas.iter().map(|name| name.text().to_lowercase()).collect();
        for (schema, table) in pairs.iter().filter(|(s, _)| schemas.contains(&s.to_lowercase())) {
            let exists = format!(
                "SELECT 1 FROM information_schema.tables WHERE table_schema = {} AND table_name = {}",
                literal(schema),
                literal(table)
            );
            if !self.link.rows(&exists).await?.is_empty() {
                let message = "the statement reaches a table that is not granted";
                let help = "use the tables that `db_tables` lists";
                return Err(Rule::NotGranted.refuse(message, help).into());
            }
        }
        Ok(())
    }

    /// The probe must compile although its tables lack their protected columns.
    async fn compile_probe(&mut self, probe: &str, reach: &Reach<'_>) -> Result<(), Failure> {
        let protected = reach.named.iter().flat_map(|relation| {
            reach.protected(relation).map(move |(column, _)| (*relation, column))
        });
        let protected: Vec<_> = protected.collect();
        let Some(first) = protected.first().filter(|_| !hooks::enabled("no-engine-check")) else {
            return Ok(());
        };
        let probe = Shaper::new(reach, Exposure::Absent).shape(probe)?;
        let error = match self.link.compile(&probe).await {
            Err(Failure::Server(error)) if self.link.is_usable() => error,
            other => return other.map(drop),
        };
        let message = error.message.to_lowercase();
        let missed = protected.iter().find(|(_, column)| {
            error.number == UNKNOWN_COLUMN
                && message.contains(&format!("{}'", column.to_lowercase()))
        });
        let (relation, column) = missed.unwrap_or(first);
        Err(reach.engine_refusal(relation, column).into())
    }

    /// MariaDB orders tied rows of a table in memory by their address, which any value can shift.
    fn steady_order(&self, reach: &Reach) -> &'static str {
        let has_masks = ColumnPattern::all(reach.connection()).next().is_some();
        if self.is_mariadb && has_masks { "SET tmp_table_size = 0;" } else { "" }
    }

    async fn plan(&mut self, text: &str, reach: &Reach<'_>) -> Result<Option<Vec<Step>>, Failure> {
        let form = if self.is_mariadb { "EXTENDED" } else { "FORMAT=TRADITIONAL" };
        let steady = self.steady_order(reach);
        let explain = format!("{steady} EXPLAIN {form} {text}; SET tmp_table_size = DEFAULT");
        let rows = match self.link.rows(&explain).await {
            Err(failure) if matches!(failure.number(), Some(PLAN_WITHHELD | 1142)) => {
                return Ok(None);
            }
            rows => rows?,
        };
        let steps: Option<_> = rows.into_iter().map(Step::parse).collect();
        Ok(Some(steps.ok_or_else(|| Error::failed("the server's plan has an unknown form"))?))
    }

    /// Until the next call, the session fetches the rows of an index range in the order of their keys.
    async fn sort_ranges(&mut self) -> Result<(), Failure> {
        let buffer = if self.is_mariadb { "mrr_buffer_size" } else { "read_rnd_buffer_size" };
        let setting =
            format!("SET optimizer_switch = 'mrr=on,mrr_cost_based=off', {buffer} = {SORT_BUFFER}");
        self.sorts_ranges = true;
        self.link.batch(&setting).await.map(drop)
    }

    async fn check_read<'a>(
        &mut self,
        permit: &'a ReadPermit<'a>,
        text: &str,
        stamp: &Stamp,
    ) -> Result<Checked<'a>, Failure> {
        let exposure = match permit.stand_ins {
            _ if text != permit.sql.text => Exposure::All,
            Some(_) => Exposure::Compared,
            None => Exposure::None,
        };
        self.start_transaction("READ ONLY").await?;
        let shaper = Shaper::new(&permit.reach, exposure);
        self.check(text, &permit.sql.probe, shaper, Some(stamp)).await
    }

    /// Runs a query and ends its transaction, unless it fails.
    async fn run(&mut self, checked: &Checked<'_>, mut sink: Sink) -> Result<Sink, Failure> {
        let Checked { shaper, text, .. } = checked;
        let budget = checked.scans.as_ref().map_err(Clone::clone)?;
        // The server plans for a limit, and might then turn to an index that the check did not see.
        let has_open_index = shaper.uses.iter().any(|u| shaper.open(u.table).next().is_some());
        let most = if has_open_index { u64::MAX } else { sink.rows_wanted() };
        let mut sql = format!("{} SET sql_select_limit = {most}", self.steady_order(shaper.reach));
        if checked.steps.is_none() {
            sql += &format!(", max_join_size = {}", self.limits.scan_rows);
        }
        sink.columns(checked.columns.iter().map(String::as_str))?;
        let bound = budget.as_ref().filter(|_| self.is_mariadb).and_then(|budget| {
            Some((&budget.refusal, format!("{} {}", rows_examined(text)?, budget.visits)))
        });
        let Some((refusal, clause)) = bound else {
            self.link.stream(&format!("{sql}; {text}; {RESET}"), &mut sink).await?;
            return Ok(sink);
        };
        let is_exceeded =
            match self.link.stream(&format!("{sql}; {text} {clause}"), &mut sink).await {
                Err(failure) if failure.number() == Some(SORT_ABORTED) => true,
                Err(failure) => return Err(failure),
                Ok(()) if !self.link.is_usable() => false,
                Ok(()) => {
                    let warnings = self.link.rows(&format!("SHOW WARNINGS; {RESET}")).await?;
                    warnings.iter().any(|warning| warning[1].text() == TOO_MANY_VISITS)
                }
            };
        if is_exceeded { Err(refusal.clone().into()) } else { Ok(sink) }
    }

    pub(super) async fn read_rows(
        &mut self,
        permit: &ReadPermit<'_>,
        text: &str,
        stamp: &Stamp,
        sink: Sink,
    ) -> Result<Sink, Failure> {
        let checked = self.check_read(permit, text, stamp).await?;
        self.run(&checked, sink).await
    }

    pub(super) async fn read_plan(
        &mut self,
        permit: &ReadPermit<'_>,
        stamp: &Stamp,
    ) -> Result<Vec<String>, Failure> {
        let checked = self.check_read(permit, &permit.sql.text, stamp).await?;
        let steps = checked.steps.as_ref().ok_or_else(|| {
            Error::failed(
                "the login needs SHOW VIEW, and SELECT on the view's tables, to see this plan",
            )
        })?;
        let mut lines: Vec<_> = steps.iter().map(|step| step.render(&checked.shaper)).collect();
        if permit.explain == Some(Explain::Measured) {
            let started = Instant::now();
            let rows = self.run(&checked, Sink::Count(0)).await?.into_count();
            let elapsed = started.elapsed().as_secs_f64() * 1e3;
            lines.push(format!("Execution Time: {elapsed:.3} ms, rows={rows}"));
        }
        lines.extend(checked.scans.err().map(|refusal| format!("db_query would be {refusal}")));
        Ok(lines)
    }
}

/// The words that add MariaDB's bound to a query, if its form allows one.
fn rows_examined(text: &str) -> Option<&'static str> {
    let tokens = lex(text, Dialect::MySql).ok()?;
    let has = |word| outermost(&tokens, 0..tokens.len()).any(|at| tokens[at].is(word));
    if has("fetch") || has("rows") || !has("select") {
        return None;
    }
    Some(if has("limit") { "ROWS EXAMINED" } else { "LIMIT ROWS EXAMINED" })
}
