//! Checking a statement's plan, and running a query.

use std::collections::BTreeMap;

use leine_policy::sql::plan::{self, Plan, Scans, Size};
use leine_policy::sql::{Explain, Name, Reach, ReadPermit};
use leine_policy::{Result, Rule};

use super::wire::Texts;
use super::{Postgres, catalog, scalar};
use crate::catalog::Stamp;
use crate::rows::Sink;

fn parse(rows: Option<Texts>) -> Result<Plan> {
    Plan::parse(rows.and_then(scalar).unwrap_or_default().as_bytes())
}

impl Postgres {
    fn queue_explain(&mut self, sql: &str) {
        self.wire.run(&format!("EXPLAIN (VERBOSE, FORMAT JSON) {sql}"), &[]);
    }

    async fn results(&mut self, reach: &Reach<'_>) -> Result<Vec<Texts>> {
        self.wire.exchange(None, false).await.map_err(self.explain_failure(Some(reach)))
    }

    /// The second layer, in the open transaction. Returns the plan, and a full scan's refusal if due.
    pub(super) async fn check(
        &mut self,
        text: &str,
        probe: &str,
        reach: &Reach<'_>,
    ) -> Result<(Plan, Result<()>)> {
        self.queue_explain(text);

        self.queue_sizes(&reach.relations);
        let mut results = self.results(reach).await?;
        let sizes = catalog::sizes(results.pop().unwrap_or_default());
        let plan = parse(results.pop())?;
        // A mask only tests for NULL, so the statement's own plan mostly passes, and says more than the probe's.
        if plan::check_probe(&plan, text, reach).is_err() {
            self.queue_explain(probe);
            plan::check_probe(&parse(self.results(reach).await?.pop())?, probe, reach)?;
        }
        let (plan, verdict) = self.judge(plan, text, reach, &sizes).await?;
        // The planner minds only cost. Where its choice reads too much, another plan may not.
        for setting in ["enable_seqscan", "enable_indexscan"].iter().filter(|_| verdict.is_err()) {
            self.wire.run("SAVEPOINT other_plan", &[]);
            self.wire.run(&format!("SET LOCAL {setting} = off"), &[]);
            self.queue_explain(text);
            let other = parse(self.results(reach).await?.pop())?;
            if let passing @ Ok((_, Ok(()))) = self.judge(other, text, reach, &sizes).await {
                return passing;
            }
            self.wire.run("ROLLBACK TO other_plan", &[]);
        }
        Ok((plan, verdict))
    }

    /// Steers `plan` away from the order of protected columns, and weighs its scans.
    async fn judge(
        &mut self,
        mut plan: Plan,
        text: &str,
        reach: &Reach<'_>,
        sizes: &BTreeMap<Name, Size>,
    ) -> Result<(Plan, Result<()>)> {
        let mut turned_off = Vec::new();
        loop {
            let settings = plan::telling_settings(&plan, reach);
            if settings.is_empty() {
                break;
            }
            if settings.iter().any(|setting| turned_off.contains(setting)) {
                let message =
                    "the database can only return these rows in the order of a masked column";
                return Err(Rule::MaskedColumn.refuse(message, "join or filter on other columns"));
            }
            // What takes their place may have been turned off for this login.
            let replacements =
                ["enable_seqscan", "enable_bitmapscan", "enable_sort", "enable_nestloop"]
                    .map(|name| (name, "on"));
            for (setting, state) in settings.iter().map(|name| (*name, "off")).chain(replacements) {
                self.wire.run(&format!("SET LOCAL {setting} = {state}"), &[]);
            }
            turned_off.extend(settings);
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
        Ok((plan, verdict))
    }

    /// Checks a read. After a refusal the transaction is over, and otherwise still open.
    async fn check_read(
        &mut self,
        permit: &ReadPermit<'_>,
        text: &str,
        must_not_scan: bool,
    ) -> Result<(Plan, Result<()>)> {
        let checked = match self.check(text, &permit.sql.probe, &permit.reach).await {
            Ok((_, Err(refusal))) if must_not_scan => Err(refusal),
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
        text: &str,
        stamp: &Stamp,
        mut sink: Sink,
    ) -> Result<Sink> {
        if let Some(lookup) = &permit.key_lookup {
            return self.look_up(permit, lookup, stamp, sink).await;
        }
        self.begin_read();
        let _ = self.check_read(permit, text, true).await?;
        // Binding locks the tables, so nothing can change between the stamp's check and the rows.
        self.wire.bind("query", text, &[], false);
        self.queue_stamp_check(stamp);
        self.wire.fetch("query", sink.rows_wanted());
        self.wire
            .exchange(Some(&mut sink), true)
            .await
            .map_err(self.explain_failure(Some(&permit.reach)))?;
        Ok(sink)
    }

    pub(super) async fn read_plan(
        &mut self,
        permit: &ReadPermit<'_>,
        stamp: &Stamp,
    ) -> Result<Vec<String>> {
        self.begin_read();
        let measures = permit.explain == Some(Explain::Measured);
        let (mut plan, verdict) = self.check_read(permit, &permit.sql.text, measures).await?;
        self.queue_stamp_check(stamp);
        if measures {
            self.wire.run(
                &format!("EXPLAIN (ANALYZE, VERBOSE, TIMING OFF, FORMAT JSON) {}", permit.sql.text),
                &[],
            );
        }
        let mut results = self
            .wire
            .exchange(None, true)
            .await
            .map_err(self.explain_failure(Some(&permit.reach)))?;
        if measures {
            plan = parse(results.pop())?;
        }
        let mut lines = plan::render(&plan, &permit.reach, permit.stand_ins.is_some());
        lines.extend(verdict.err().map(|refusal| format!("db_query would be {refusal}")));
        Ok(lines)
    }
}
