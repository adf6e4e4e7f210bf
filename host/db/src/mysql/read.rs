//! The checks of a query's plan, and running it.

use std::collections::BTreeSet;
use std::time::Instant;

use leine_policy::config::CHEAP_ROWS;
use leine_policy::config::Dialect;
use leine_policy::sql::{Explain, Kind, Reach, ReadPermit, lex_own, outermost, telling_order};
use leine_policy::{Error, Result, Rule};

use super::MySql;
use super::batch::prepare;
use super::errors::{Failure, PLAN_WITHHELD};
use super::faults;
use super::link::Reply;
use super::plan::Step;
use super::scans::{self, Reading};
use super::shape::{Shaper, Use};
use super::ties::with_varying_counts;

use crate::catalog::Stamp;
use crate::rows::Sink;
use crate::session::schema_changed;

/// The warning with which MariaDB ends a statement at `ROWS EXAMINED` or a recursion at its limit,
/// and its error during a sort.
const INTERRUPTED: u16 = 1931;
const SORT_ABORTED: u16 = 1028;
const SYNTAX: u16 = 1064;
/// Warnings that a value is not whole.
const CUT_VALUES: &[(u16, &str)] = &[
    (1260, "the server cut a value at group_concat_max_len"),
    (1301, "the server gave NULL for a value longer than max_allowed_packet"),
];
/// What the server ends at a limit of its own.
const CAN_BE_CUT: &[&str] = &["recursive", "group_concat", "json_arrayagg", "json_objectagg"];
/// What the planner takes for a constant, although it differs from one statement to the next.
const ERRATIC: &[&str] =
    &["rand", "random_bytes", "uuid", "uuid_short", "uuid_v4", "uuid_v7", "sys_guid", "sysdate"];
/// The same, unless the session's clock is stopped.
const CLOCKS: &[&str] = &[
    "now",
    "curdate",
    "curtime",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "unix_timestamp",
    "utc_date",
    "utc_time",
    "utc_timestamp",
];
/// A condition that is pushed down to the index would still be tested in the index's order.
const SORTED_RANGES: &str = "mrr=on,mrr_cost_based=off,index_condition_pushdown=off";
const LONGEST_LIST: u32 = 1 << 30;
/// Holds the keys of a few hundred thousand rows, so that a range is sorted in one piece.
const SORT_BUFFER: u32 = 16 << 20;

/// A query whose plan has been judged.
pub struct Checked<'a> {
    pub shaper: Shaper<'a>,
    text: String,
    words: Words,
    columns: Vec<String>,
    /// None if the login may not see the plan of a view.
    steps: Option<Vec<Step>>,
    pub scans: Result<Reading>,
}

impl MySql {
    /// Checks a query in the open transaction, which then holds its tables' definitions fixed.
    pub(super) async fn check<'a>(
        &mut self,
        text: &str,
        mut shaper: Shaper<'a>,
        stamp: Option<&Stamp>,
    ) -> Result<Checked<'a>, Failure> {
        let tokens = lex_own(text, Dialect::MySql)?;
        let (words, steady) = self.prepare_check(text, &mut shaper).await?;
        let (mut text, mut counts_vary) = (text.to_owned(), false);
        let mut shaped = shaper.shape(&text)?;
        let mut columns = self.link.compile(&shaped).await?;
        // When it only compiles, MySQL can take the space after an expression for a part of its name.
        let is_alias = |name: &str| tokens.iter().any(|token| token.unquoted() == name);
        for name in columns.iter_mut().filter(|name| name.ends_with(' ') && !is_alias(name)) {
            name.truncate(name.trim_end().len());
        }
        let steps = loop {
            let steps = self.plan(&shaped, steady).await?;
            if !counts_vary && self.may_miscount(&text, steps.as_deref(), &shaper) {
                (text, counts_vary) = (with_varying_counts(&text), true);
                shaped = shaper.shape(&text)?;
                continue;
            }
            if hashes_real_values(steps.as_deref(), &shaper) && self.loop_joins().await? {
                continue;
            }
            let Some((used, index, is_range)) = telling(steps.as_deref(), &shaper) else {
                break steps;
            };
            if !used.takes_hints {
                shaper.inlines_views = true;
            } else if is_range && shaper.sorted.insert(&used.table.name) {
                self.sort_ranges().await?;
            } else if !shaper.banned.insert((&used.table.name, index)) {
                return Err(telling_order().into());
            }
            shaped = shaper.shape(&text)?;
        };
        if let Some(stamp) = stamp
            && !self.holds(stamp).await?
        {
            return Err(schema_changed().into());
        }
        if let Some(steps) = steps.as_deref().filter(|_| self.is_mariadb) {
            faults::refuse_lost_subqueries(steps, &text)?;
        }
        let scans = match &steps {
            Some(steps) => scans::check(steps, &tokens, &shaper, &self.sizes),
            None => Ok(Reading::without_plan(shaper.reach)),
        };
        Ok(Checked { shaper, words, text: shaped, columns, steps, scans })
    }

    /// What comes before a query's plan. Returns its words and its [`Self::steady_order`].
    async fn prepare_check(
        &mut self,
        text: &str,
        shaper: &mut Shaper<'_>,
    ) -> Result<(Words, [&'static str; 2]), Failure> {
        self.refuse_other_tables(&shaper.shape(text)?, shaper.reach).await?;
        if self.is_mariadb {
            faults::refuse_forms(text)?;
            faults::refuse_lost_truths(text, shaper.reach)?;
        }
        let words = Words::of(text, shaper.reach);
        shaper.has_commas = has_commas(text, shaper.reach);
        shaper.is_erratic = words.has(ERRATIC) || (words.has(CLOCKS) && !self.stop_clock().await?);
        let steady = self.steady_order(&words, shaper);
        self.usual_tables = steady[1];
        Ok((words, steady))
    }

    /// Compiles `statements` and checks `queries`, in two round trips. Returns a shaper for each
    /// query whose first plan passes; the others need [`Self::check`].
    pub(super) async fn check_at_once<'a>(
        &mut self,
        queries: &[String],
        mut statements: Vec<String>,
        reach: &'a Reach<'a>,
    ) -> Result<Vec<Option<Shaper<'a>>>, Failure> {
        let (mut shapers, mut explains) = (Vec::new(), Vec::new());
        for query in queries {
            let mut shaper = Shaper::new(reach);
            self.prepare_check(query, &mut shaper).await?;
            let shaped = shaper.shape(query)?;
            explains.push(self.explain_sql(&shaped));
            statements.push(shaped);
            shapers.push(shaper);
        }
        let compiled: Vec<_> = statements.iter().map(|sql| prepare(sql)).collect();
        self.link.batch(&compiled.join("; ")).await.map_err(Failure::while_compiling)?;
        let plans = match self.link.batch(&explains.join("; ")).await {
            Err(failure) if failure.is_fatal() => return Err(failure),
            Err(_) => return Ok(queries.iter().map(|_| None).collect()),
            Ok(plans) => plans,
        };
        let passes = |((shaper, query), plan): ((Shaper<'a>, &String), Reply)| {
            let steps: Vec<_> = plan.rows.into_iter().map(Step::parse).collect::<Option<_>>()?;
            scans::check(&steps, &lex_own(query, Dialect::MySql).ok()?, &shaper, &self.sizes)
                .ok()?;
            let tells = telling(Some(&steps), &shaper).is_some()
                || hashes_real_values(Some(&steps), &shaper);
            (!tells).then_some(shaper)
        };
        Ok(shapers.into_iter().zip(queries).zip(plans).map(passes).collect())
    }

    fn explain_sql(&self, query: &str) -> String {
        format!(
            "EXPLAIN {} {query}",
            if self.is_mariadb { "EXTENDED" } else { "FORMAT=TRADITIONAL" }
        )
    }

    /// Until the next call. False where the server lets no session set its time.
    async fn stop_clock(&mut self) -> Result<bool, Failure> {
        if self.is_clock_stopped {
            return Ok(true);
        }
        match self.link.batch("SET timestamp = @@timestamp").await {
            Err(failure) if failure.is_fatal() => return Err(failure),
            stopped => self.is_clock_stopped = stopped.is_ok(),
        }
        Ok(self.is_clock_stopped)
    }

    /// A name without a database finds no table. This refuses those with one, wherever they stand.
    pub(super) async fn refuse_other_tables(
        &mut self,
        text: &str,
        reach: &Reach<'_>,
    ) -> Result<(), Failure> {
        let tokens = lex_own(text, Dialect::MySql)?;
        let is = |at: usize, sign| tokens.get(at).is_some_and(|token| token.is(sign));
        let is_other_pair = |at: &usize| {
            let Some([first, dot, second]) = tokens.get(*at..at + 3) else { return false };
            let found = reach.catalog.find(Some(&first.unquoted()), &second.unquoted());
            first.is_name()
                && dot.kind == Kind::Dot
                && second.is_name()
                && !(is(at.wrapping_sub(1), ".") || is(at + 3, ".") || is(at + 3, "("))
                && !found.is_some_and(|found| reach.relations.iter().any(|it| it.is(found)))
        };
        let mut pairs: Vec<_> =
            (0..tokens.len()).filter(is_other_pair).map(|at| &tokens[at]).collect();
        if pairs.is_empty() {
            return Ok(());
        }
        // Nearly all are columns behind an alias, which is no database's name.
        if self.databases.is_none() {
            let names = self.link.rows("SHOW DATABASES").await?.concat();
            self.databases = Some(names.iter().map(|name| name.text().to_lowercase()).collect());
        }
        pairs.retain(|first| {
            self.databases.iter().any(|all| all.contains(&first.unquoted().to_lowercase()))
        });
        if pairs.is_empty() {
            return Ok(());
        }
        // With a third part, a name is valid syntax wherever a column is, and nowhere as a table.
        let mut probe = text.to_owned();
        pairs.iter().rev().for_each(|first| probe.insert_str(first.start, "leine__."));
        let is_syntax_error =
            |tried: Result<_, Failure>| tried.is_err_and(|it| it.number() == Some(SYNTAX));
        if is_syntax_error(self.link.compile(&probe).await)
            && !is_syntax_error(self.link.compile(text).await)
        {
            let message = "the statement reaches a table that is not granted";
            return Err(Rule::NotGranted
                .refuse(message, "use the tables that `db_tables` lists")
                .into());
        }
        Ok(())
    }

    async fn plan(
        &mut self,
        text: &str,
        [steady, usual]: [&str; 2],
    ) -> Result<Option<Vec<Step>>, Failure> {
        let explain = format!("SET {steady}; {}; SET {usual}", self.explain_sql(text));
        let rows = match self.link.rows(&explain).await {
            Err(failure) if matches!(failure.number(), Some(PLAN_WITHHELD | 1142 | 1143)) => {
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
        let setting = format!("SET optimizer_switch = '{SORTED_RANGES}', {buffer} = {SORT_BUFFER}");
        self.sorts_ranges = true;
        self.link.batch(&setting).await.map(drop)
    }

    /// Until the next call, the session joins by nested loops. Returns whether that is new.
    async fn loop_joins(&mut self) -> Result<bool, Failure> {
        if std::mem::replace(&mut self.loops_joins, true) {
            return Ok(false);
        }
        let switch = if self.is_mariadb { "join_cache_hashed" } else { "block_nested_loop" };
        self.link.batch(&format!("SET optimizer_switch = '{switch}=off'")).await.map(|_| true)
    }

    async fn check_read<'a>(
        &mut self,
        permit: &'a ReadPermit<'a>,
        stamp: &Stamp,
    ) -> Result<Checked<'a>, Failure> {
        self.start_transaction("START TRANSACTION READ ONLY", &permit.reach, &permit.slots).await?;
        let checked = self.check(&permit.sql, Shaper::new(&permit.reach), Some(stamp)).await?;
        if let Ok(reading) = &checked.scans {
            permit.reach.note_scan(reading.rows);
        }
        Ok(checked)
    }

    /// Runs a query and ends its transaction, unless it fails.
    async fn run(&mut self, checked: &Checked<'_>, mut sink: Sink) -> Result<Sink, Failure> {
        let Checked { shaper, text, words, .. } = checked;
        let budget = checked.scans.as_ref().map_err(Clone::clone)?.bound.as_ref();
        // The server plans for a limit, and might then turn to an index that the check did not see.
        let has_open_index = shaper.uses.iter().any(|used| shaper.usable(used).next().is_some());
        let most = if has_open_index { u64::MAX } else { sink.rows_wanted() };
        let mut settings =
            format!("SET {}, sql_select_limit = {most}", self.steady_order(words, shaper)[0]);
        if checked.steps.is_none() {
            settings += &format!(", max_join_size = {}", self.limits.scan_rows);
        }
        // How many warnings there are can follow what a view does not show. So nothing may be cut.
        let is_quiet = shaper.reach.hides_rows || shaper.reach.computes_on_protected();
        if is_quiet {
            settings += &format!(", group_concat_max_len = {LONGEST_LIST}");
        }
        if is_quiet && self.is_mariadb {
            settings += &format!(", max_recursive_iterations = {}", u32::MAX);
        }
        sink.columns(checked.columns.iter().map(String::as_str))?;
        let bound = budget.filter(|_| self.is_mariadb).and_then(|budget| {
            Some((&budget.refusal, format!("{} {}", rows_examined(text)?, budget.visits)))
        });
        // MySQL has no such bound, and no estimate knows how far a recursion goes. On MariaDB, the
        // warning that the bound was met could be lost among others.
        let is_unforeseen = shaper.is_erratic || words.has(&["recursive"]);
        let counted = budget.filter(|_| if self.is_mariadb { is_quiet } else { is_unforeseen });
        let planned = checked.scans.as_ref().map_or(0, |it| it.rows);
        let is_charged = self.limits.scanned_rows_per_hour.is_some()
            && (planned >= CHEAP_ROWS || words.has(&["recursive"]));
        let visits_before = if counted.is_some() || is_charged { self.visits().await? } else { 0 };
        let (refusal, clause) = bound.unzip();
        let (clause, reset) = (clause.unwrap_or_default(), self.reset());

        let overran = |refusal: &Error| {
            shaper.reach.note_scan(shaper.reach.connection().limits.scan_rows);
            Failure::from(refusal.clone())
        };
        let sql = format!("{settings}; {text} {clause}; SHOW WARNINGS LIMIT 65535; {reset}");
        let warnings = match (self.link.stream(&sql, 1, &mut sink).await, refusal) {
            (Err(failure), Some(refusal)) if failure.number() == Some(SORT_ABORTED) => {
                return Err(overran(refusal));
            }
            (warnings, _) => warnings?,
        };
        if (counted.is_some() || is_charged) && self.link.is_usable() {
            let visits = self.visits().await?.saturating_sub(visits_before);
            if let Some(budget) = counted.filter(|it| visits > it.visits) {
                return Err(overran(&budget.refusal));
            }
            // Sorting visits a row again.
            shaper.reach.note_scan(visits.min(if words.has(&["recursive"]) {
                self.limits.scan_rows
            } else {
                planned
            }));
        }
        // Past the most warnings, the one that matters may have been dropped.
        let may_be_lost = warnings.len() >= self.most_warnings && !is_quiet;
        if let Some(refusal) = refusal.filter(|_| warnings.contains(&INTERRUPTED) || may_be_lost) {
            return Err(overran(refusal));
        }
        if warnings.contains(&INTERRUPTED) {
            sink.note_cut("the server ended the recursion at max_recursive_iterations")?;
        } else if let Some((_, reason)) =
            CUT_VALUES.iter().find(|(number, _)| warnings.contains(number))
        {
            sink.note_cut(reason)?;
        } else if may_be_lost && words.has(CAN_BE_CUT) {
            sink.note_cut("the server gave too many warnings to tell if it cut the result")?;
        }
        Ok(sink)
    }

    /// Like [`Self::run`], for a query that reads no table of the user's.
    pub(super) async fn run_unplanned(
        &mut self,
        text: String,
        reach: &Reach<'_>,
        sink: Sink,
    ) -> Result<Sink, Failure> {
        let (columns, words) = (self.link.compile(&text).await?, Words::of(&text, reach));
        let shaper = Shaper::new(reach);
        self.usual_tables = self.steady_order(&words, &shaper)[1];
        let text =
            if self.may_miscount(&text, None, &shaper) { with_varying_counts(&text) } else { text };
        self.run(
            &Checked {
                shaper,
                text,
                words,
                columns,
                steps: Some(Vec::new()),
                scans: Ok(Reading::default()),
            },
            sink,
        )
        .await
    }

    /// The rows that the session has read so far. MariaDB's bound also counts those of temporary tables.
    async fn visits(&mut self) -> Result<u64, Failure> {
        let kinds = if self.is_mariadb { "read|tmp" } else { "read" };
        let counters = self
            .link
            .rows(&format!("SHOW SESSION STATUS WHERE variable_name REGEXP '^Handler_({kinds})'"))
            .await?;
        Ok(counters.iter().filter_map(|counter| counter[1].number::<u64>()).sum())
    }

    pub(super) async fn read_rows(
        &mut self,
        permit: &ReadPermit<'_>,
        stamp: &Stamp,
        sink: Sink,
    ) -> Result<Sink, Failure> {
        let checked = self.check_read(permit, stamp).await?;
        self.run(&checked, sink).await
    }

    pub(super) async fn read_plan(
        &mut self,
        permit: &ReadPermit<'_>,
        stamp: &Stamp,
    ) -> Result<Vec<String>, Failure> {
        let checked = self.check_read(permit, stamp).await?;
        let steps = checked.steps.as_ref().ok_or_else(|| {
            Error::failed(
                "the login needs SHOW VIEW, and SELECT on the view's tables, to see this plan",
            )
        })?;
        let mut lines: Vec<_> = match permit.reach.hides_rows {
            // The server reads rows by their keys while it plans, and then plans by what they hold.
            true => vec!["the steps would speak of rows that a view leaves out".to_owned()],
            false => steps.iter().map(|step| step.render(&checked.shaper)).collect(),
        };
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

/// A table that the plan would read by a telling index, that index, and whether it reads a range of it.
fn telling<'a>(steps: Option<&[Step]>, shaper: &Shaper<'a>) -> Option<(Use<'a>, String, bool)> {
    match steps.filter(|_| !shaper.is_erratic) {
        Some(steps) => steps.iter().find_map(|step| {
            let (used, index) = step.telling_index(shaper)?;
            Some((used.clone(), index.to_owned(), step.access == "range"))
        }),
        None => shaper
            .uses
            .iter()
            .find_map(|used| Some((used.clone(), shaper.usable(used).next()?.name.clone(), false))),
    }
}

/// Whether a query, its views or its tables have a name with a comma.
fn has_commas(text: &str, reach: &Reach) -> bool {
    let views = reach.relations.iter().filter_map(|view| view.definition.as_deref());
    let mut tokens =
        views.chain([text]).flat_map(|text| lex_own(text, Dialect::MySql).unwrap_or_default());
    tokens.any(|token| (token.is_name() || token.is_label) && token.text.contains(','))
        || reach.relations.iter().flat_map(|it| &it.columns).any(|column| column.name.contains(','))
}

/// A large hash join returns rows in an order that follows the hashes of what it compares.
fn hashes_real_values(steps: Option<&[Step]>, shaper: &Shaper) -> bool {
    let hashes =
        |step: &Step| ["hash join", "BNLH", "BKAH"].iter().any(|it| step.extra.contains(it));
    shaper.reach.real_uses.equates
        && steps.is_none_or(|steps| shaper.is_erratic || steps.iter().any(hashes))
}

/// Every word of a query and of its views.
pub struct Words(BTreeSet<String>);

impl Words {
    fn of(text: &str, reach: &Reach) -> Self {
        let views = reach.relations.iter().filter_map(|view| view.definition.as_deref());
        Self(views.chain([text]).flat_map(leine_policy::text::words).collect())
    }

    pub fn has(&self, wanted: &[&str]) -> bool {
        wanted.iter().any(|word| self.0.contains(*word))
    }
}

/// The words that add MariaDB's bound to a query, if its form allows one.
fn rows_examined(text: &str) -> Option<&'static str> {
    let tokens = lex_own(text, Dialect::MySql).ok()?;
    let has = |word| outermost(&tokens, 0..tokens.len()).any(|at| tokens[at].is(word));
    if has("fetch") || has("rows") || !has("select") {
        return None;
    }
    Some(if has("limit") { "ROWS EXAMINED" } else { "LIMIT ROWS EXAMINED" })
}
