//! Checking a statement's plan, and running a query.

use std::collections::BTreeMap;

use leine_policy::Result;
use leine_policy::config::Dialect;
use leine_policy::sql::plan::{self, Plan, Scans, Size};
use leine_policy::sql::{Explain, Name, Reach, ReadPermit, Script, telling_order};

use super::meter::Meter;
use super::wire::Texts;
use super::{Postgres, catalog, scalar};
use crate::catalog::Stamp;
use crate::rows::Sink;

fn parse(rows: Option<Texts>) -> Result<Plan> {
    Plan::parse(rows.and_then(scalar).unwrap_or_default().as_bytes())
}

/// A statement whose plan has been judged.
pub struct Checked<'a> {
    text: String,
    plan: Plan,
    meter: Meter<'a>,
    /// About how many rows it reads.
    rows: u64,
    /// The refusal of a full scan, if one is due.
    pub scans: Result<()>,
}

impl Postgres {
    pub(super) fn queue_explain(&mut self, sql: &str) {
        self.wire.run(&format!("EXPLAIN (VERBOSE, FORMAT JSON) {sql}"), &[]);
    }

    pub(super) async fn results(&mut self, reach: &Reach<'_>) -> Result<Vec<Texts>> {
        self.wire.exchange(None, false).await.map_err(self.explain_failure(Some(reach)))
    }

    fn queue_planner_settings(&mut self, reach: &Reach) {
        // Whether a cache for a cover's placeholders pays would follow the statistics of the real values.
        if self.can_memoize && reach.may_read_protected {
            self.wire.rerun("SET LOCAL enable_memoize = off", &[]);
        }
    }

    /// Like [`Self::check`] for statements that run under the same settings, mostly in one round trip.
    pub(super) async fn check_all(
        &mut self,
        texts: &[String],
        reach: &Reach<'_>,
        dead_rows: u64,
    ) -> Result<()> {
        for is_last in [false, false, true] {
            self.queue_planner_settings(reach);
            texts.iter().for_each(|text| self.queue_explain(text));
            self.queue_sizes(&reach.relations);
            let mut results = self.results(reach).await?;
            let sizes = catalog::sizes(results.pop().unwrap_or_default());
            let plans = results.split_off(results.len().saturating_sub(texts.len()));
            let mut is_steady = true;
            for (text, rows) in texts.iter().zip(plans) {
                let plan = parse(Some(rows))?;
                plan.check_tables(reach)?;
                let tells = !plan::telling_settings(&plan, reach).is_empty();
                if tells && is_last {
                    return Err(telling_order());
                } else if tells
                    || Scans::new(reach, &sizes).allowing(dead_rows).check(&plan).is_err()
                {
                    self.check(text, reach).await?.scans?;
                    // What steers this plan also steers those that have passed.
                    is_steady = false;
                }
            }
            if is_steady || texts.len() == 1 {
                break;
            }
        }
        Ok(())
    }

    /// Judges the tables, row order and scans of a statement's plan, in the open transaction.
    pub(super) async fn check<'a>(
        &mut self,
        text: &str,
        reach: &'a Reach<'a>,
    ) -> Result<Checked<'a>> {
        self.queue_planner_settings(reach);
        self.queue_explain(text);
        self.queue_sizes(&reach.relations);
        let mut results = self.results(reach).await?;
        let sizes = catalog::sizes(results.pop().unwrap_or_default());
        let plan = parse(results.pop())?;
        plan.check_tables(reach)?;
        let checked = self.judge(plan, text, reach, &sizes, Vec::new()).await?;
        // The planner minds only cost. Where its choice reads too much, another plan may not.
        for setting in
            ["enable_seqscan", "enable_indexscan"].iter().filter(|_| checked.scans.is_err())
        {
            self.wire.run("SAVEPOINT other_plan", &[]);
            self.wire.run(&format!("SET LOCAL {setting} = off"), &[]);
            self.queue_explain(text);
            let other = parse(self.results(reach).await?.pop())?;
            if let passing @ Ok(Checked { scans: Ok(()), .. }) =
                self.judge(other, text, reach, &sizes, vec![setting]).await
            {
                return passing;
            }
            self.wire.run("ROLLBACK TO other_plan", &[]);
        }
        Ok(checked)
    }

    /// Steers `plan` away from the order of protected columns, and weighs its scans.
    async fn judge<'a>(
        &mut self,
        mut plan: Plan,
        text: &str,
        reach: &'a Reach<'a>,
        sizes: &BTreeMap<Name, Size>,
        mut turned_off: Vec<&'static str>,
    ) -> Result<Checked<'a>> {
        loop {
            let settings = plan::telling_settings(&plan, reach);
            if settings.is_empty() {
                break;
            }
            if settings.iter().any(|setting| turned_off.contains(setting)) {
                return Err(telling_order());
            }
            turned_off.extend(settings.iter().copied());
            // What takes their place may have been turned off for this login.
            let replacements =
                ["enable_seqscan", "enable_bitmapscan", "enable_sort", "enable_nestloop"]
                    .into_iter()
                    .filter(|name| !turned_off.contains(name))
                    .map(|name| (name, "on"));
            for (setting, state) in settings.iter().map(|name| (*name, "off")).chain(replacements) {
                self.wire.run(&format!("SET LOCAL {setting} = {state}"), &[]);
            }
            self.queue_explain(text);
            plan = parse(self.results(reach).await?.pop())?;
        }
        let mut scans = Scans::new(reach, sizes);
        let mut verdict = scans.check(&plan);
        if verdict.is_err() && !scans.questions.is_empty() {
            // A login that may read a view may lack the right to ask about its tables.
            self.wire.run("SAVEPOINT questions", &[]);
            scans.questions.iter().for_each(|question| self.wire.run(question, &[]));
            if let Ok(mut answers) = self.results(reach).await {
                for question in std::mem::take(&mut scans.questions).into_iter().rev() {
                    scans.answers.insert(question, parse(answers.pop())?.rows());
                }
                verdict = scans.check(&plan);
            }
            self.wire.run("ROLLBACK TO questions", &[]);
        }
        let is_recursive = plan.is_recursive();
        Ok(Checked {
            text: text.to_owned(),
            plan,
            meter: Meter(scans.large_tables()),
            rows: match is_recursive {
                // No estimate knows how far it goes.
                true => scans
                    .large_tables()
                    .iter()
                    .map(|(_, size)| size.rows as u64)
                    .sum::<u64>()
                    .min(self.limits.scan_rows)
                    .max(scans.rows()),
                false => scans.rows(),
            },
            scans: verdict,
        })
    }

    async fn check_query<'a>(
        &mut self,
        permit: &'a ReadPermit<'a>,
        stamp: &Stamp,
    ) -> Result<Checked<'a>> {
        let reach = &permit.reach;
        self.begin_read();
        self.fill(&permit.slots);
        // Parsing locks the tables, so what the stamp stands for holds until the transaction ends.
        self.wire.parse(&permit.sql);
        self.queue_stamp_check(stamp);
        self.check_calls(&[&permit.sql], reach).await?;
        let checked = self.check(&permit.sql, reach).await?;
        // No estimate knows how far a recursion goes, so it is made to watch the counters.
        let condition = checked
            .meter
            .condition(self.limits.scan_rows)
            .filter(|_| checked.plan.is_recursive() && checked.scans.is_ok());
        let Some(condition) = condition else { return Ok(checked) };
        let Some(text) =
            Script::parse_own(&permit.sql, Dialect::Postgres)?.check_recursion(&condition)
        else {
            return Ok(checked);
        };
        self.queue_meter_start(&checked.meter);
        Ok(Checked { meter: checked.meter, ..self.check(&text, reach).await? })
    }

    /// Checks a read. After a refusal the transaction is over, and otherwise still open.
    async fn check_read<'a>(
        &mut self,
        permit: &'a ReadPermit<'a>,
        stamp: &Stamp,
        must_not_scan: bool,
    ) -> Result<Checked<'a>> {
        let checked = match self.check_query(permit, stamp).await {
            Ok(Checked { scans: Err(refusal), .. }) if must_not_scan => Err(refusal),
            checked => checked,
        };
        if checked.is_err() && self.wire.is_usable() {
            crate::session::Session::roll_back(self).await?;
        }
        checked
    }

    pub(super) async fn read_rows(
        &mut self,
        permit: &ReadPermit<'_>,
        stamp: &Stamp,
        mut sink: Sink,
    ) -> Result<Sink> {
        if let Some(lookup) = &permit.key_lookup {
            return self.look_up(permit, lookup, stamp, sink).await;
        }
        let Checked { text, meter, rows, .. } = self.check_read(permit, stamp, true).await?;
        permit.reach.note_scan(rows);
        self.wire.bind("query", &text, &[], false);
        self.queue_meter_start(&meter);
        self.wire.fetch("query", sink.rows_wanted());
        self.queue_meter_reading(&meter);
        let results = self.wire.exchange(Some(&mut sink), true).await;
        // After an error no counter can be read, and the plan may have been wrong.
        if results.is_err() {
            let stored: u64 = meter.0.iter().map(|(_, size)| size.rows as u64).sum();
            permit.reach.note_scan(stored.min(self.limits.scan_rows).max(rows));
        }
        meter.check(
            &mut results.map_err(self.explain_failure(Some(&permit.reach)))?,
            &permit.reach,
        )?;
        Ok(sink)
    }

    pub(super) async fn read_plan(
        &mut self,
        permit: &ReadPermit<'_>,
        stamp: &Stamp,
    ) -> Result<Vec<String>> {
        let measures = permit.explain == Some(Explain::Measured);
        let Checked { text, mut plan, meter, rows, scans } =
            self.check_read(permit, stamp, measures).await?;
        permit.reach.note_scan(rows);
        if measures {
            self.queue_meter_start(&meter);
            self.wire.run(&format!("EXPLAIN (ANALYZE, VERBOSE, BUFFERS, FORMAT JSON) {text}"), &[]);
            self.queue_meter_reading(&meter);
        }
        let results = self.wire.exchange(None, true).await;
        let mut results = results.map_err(self.explain_failure(Some(&permit.reach)))?;
        if measures {
            meter.check(&mut results, &permit.reach)?;
            plan = parse(results.pop())?;
        }
        let mut lines = plan::render(&plan, &permit.reach);
        lines.extend(scans.err().map(|refusal| format!("db_query would be {refusal}")));
        Ok(lines)
    }
}
