//! Dry runs, and the transaction that a person's approval commits.
//!
//! An engine runs the changes and gives a [`Trace`] of every row, before and after. From that come
//! the hash that the commit is held to ([`pin`]) and what people are shown ([`preview`]).

pub mod cascade;
pub mod code;
pub mod collector;
mod doubts;
pub mod image;
mod pin;
pub mod present;
mod preview;
mod sources;
mod summary;
mod telling;
pub mod trace;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::proposal::{Outcome, Preview};
use leine_policy::refusal::time_limit;
use leine_policy::sql::{Catalog, Names, Purpose, Reach, ReadPermit, Script, Verb, WritePermit};
use serde_json::{Value, json};

use self::doubts::Doubts;
use self::preview::View;
use self::trace::{Spread, Work, within};
use crate::catalog::{Cache, Known};
use crate::database::{Database, Job, Task, discreet};
use crate::pool::Lease;
use crate::rows::Sink;
use crate::session::Session;

/// Of each statement whose dry run is withheld, this many matched rows are shown.
const MATCHED_SAMPLE: usize = 20;
/// After this, a clock that shows whole seconds shows another.
const CLOCK_TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Rehearsal {
    pub preview: Preview,
    /// A hash of all that must be the same at the commit; none if the changes were not run. It
    /// rests on real values, so keep it only keyed.
    pub evidence: Option<String>,
    /// Cascades and triggers included.
    pub rows: u64,
    pub used: Vec<String>,
}

/// A transaction in which the changes have run. Dropping it rolls them back.
pub struct Uncommitted {
    pub rehearsal: Rehearsal,
    /// See [`Database::fate`].
    pub marker: Option<String>,
    lease: Lease,
    time: Duration,
}

impl Uncommitted {
    pub async fn commit(mut self) -> Outcome {
        let commit = self.lease.session.commit(json!({ "rows": self.rehearsal.rows }));
        let late = |_| {
            Outcome::Unknown(format!(
                "the database did not answer the commit within {:?}",
                self.time
            ))
        };
        tokio::time::timeout(self.time, commit).await.unwrap_or_else(late)
    }
}

impl Database {
    /// Runs the changes and rolls them back. `page` picks rows in place of the overview.
    ///
    /// Only `for_reviewer` has real values, or runs what could give protected ones away.
    pub async fn rehearse(
        &self,
        job: Job<'_>,
        for_reviewer: bool,
        page: Option<usize>,
    ) -> Result<Rehearsal> {
        let trial = Trial::new(job, Some(View { reveals: for_reviewer, page }));
        // Constraints, defaults and triggers are not stamped, so nothing kept is trusted here.
        self.run(job.access, &Cache::default(), &job.script.names(), trial).await
    }

    /// Runs the changes and leaves the transaction open. Only a commit may call this.
    pub async fn stage(&self, job: Job<'_>) -> Result<Uncommitted> {
        let (trial, time) = (Trial::new(job, None), job.access.connection().limits.time);
        let (rehearsal, mut lease) =
            self.attempt(job.access, &Cache::default(), &job.script.names(), &trial).await?;
        let marker = tokio::time::timeout(time, lease.session.marker())
            .await
            .map_err(|_| time_limit(time))??;
        Ok(Uncommitted { rehearsal, marker, lease, time })
    }
}

struct Trial<'a> {
    job: Job<'a>,
    /// None for the run that is to be committed.
    view: Option<View>,
    deadline: Instant,
}

#[async_trait]
impl Task for Trial<'_> {
    type Output = Rehearsal;

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<Rehearsal> {
        let job = self.job;
        job.witness.sees(job.script, &known.catalog, job.access);
        let permit = WritePermit::new(job.script, &known.catalog, job.access, job.stand_ins)?;
        if !permit.lookups.is_empty() {
            job.witness.spend(&permit.lookups).await?;
        }
        let mut result = self.settle(session, &permit).await;
        if self.view.is_some() || result.is_err() {
            let ended = session.roll_back().await;
            result = result.and_then(|rehearsal| ended.map(|()| rehearsal));
        }
        let rehearsal = match result {
            Ok(Some(rehearsal)) => Ok(rehearsal),
            Ok(None) => self.matched_rows(session, &permit, known).await,
            Err(error) => Err(error),
        };
        rehearsal.map_err(|error| discreet(error, &permit.reach, job.stand_ins))
    }
}

impl<'a> Trial<'a> {
    fn new(job: Job<'a>, view: Option<View>) -> Self {
        Self { job, view, deadline: Instant::now() + job.access.connection().limits.time }
    }

    /// Runs the changes, and once more if that leaves open which values are fresh.
    async fn settle(
        &self,
        session: &mut dyn Session,
        permit: &WritePermit<'_>,
    ) -> Result<Option<Rehearsal>> {
        let mut doubts = Doubts::default();
        let first = self.apply(session, permit, &mut doubts).await?;
        if !doubts.matter {
            return Ok(first);
        }
        session.roll_back().await?;
        tokio::time::sleep(CLOCK_TICK).await;
        self.apply(session, permit, &mut doubts.settled()).await
    }

    /// None if the result must be withheld from whoever asks.
    async fn apply(
        &self,
        session: &mut dyn Session,
        permit: &WritePermit<'_>,
        doubts: &mut Doubts,
    ) -> Result<Option<Rehearsal>> {
        let (access, connection) = (self.job.access, self.job.access.connection());
        let Spread { references, mut tables, mut code } = session.spread(permit).await?;
        code.follow_outputs();
        let shows_triggers = !tables.is_empty();
        tables.extend(references.iter().map(|it| &it.child).chain(code.tables()).cloned());
        tables.retain(|name| permit.reach.relations.iter().all(|it| it.full_name() != *name));
        let relations: BTreeSet<_> = tables.into_iter().map(|it| it.name).collect();
        let mut beyond = None;
        if !relations.is_empty() {
            let names = Names { relations: relations.clone(), ..Names::default() };
            let catalog = Cache::default().assemble(session, names, connection).await?.catalog;
            beyond = Some(Catalog { baseline: permit.reach.catalog.baseline.clone(), ..catalog });
        }
        let related = beyond.as_ref().map(|catalog| {
            let found =
                relations.iter().filter_map(|name| catalog.relations.get(&*catalog.key(name)));
            Reach::new(catalog, access, found.flat_map(|all| all.iter()).collect())
        });
        let related = related.transpose()?;
        let work = &Work {
            permit,
            references: &references,
            related: related.as_ref(),
            code: &code,
            shows_triggers,
            deadline: self.deadline,
            is_repeat: self.job.is_repeat,
        };

        let clock = session.begin(work).await?;
        if self.view.is_some_and(|view| !view.reveals) && telling::is_telling(work) {
            return Ok(None);
        }
        let mut trace = session.apply(work).await?;
        let evidence = Some(pin::pin(&mut trace, work, clock, doubts));
        let preview = self.view.map(|view| preview::build(&trace, work, view)).unwrap_or_default();
        Ok(Some(Rehearsal { preview, evidence, rows: trace.rows, used: permit.reach.used() }))
    }

    /// The rows that the changes would meet, read as any query of the agent's would be.
    async fn matched_rows(
        &self,
        session: &mut dyn Session,
        permit: &WritePermit<'_>,
        known: &Known,
    ) -> Result<Rehearsal> {
        let job = self.job;
        let limit = job.access.connection().limits.write_rows;
        let (mut preview, mut matched, mut total) = (Preview::default(), Vec::new(), 0);
        for change in &permit.changes {
            preview.statements.push(change.written.clone());
            let Some(query) = &change.matching_query else { continue };
            let script = Script::parse_own(query, known.catalog.dialect)?;
            let read = ReadPermit::new(
                &script,
                Purpose::Query,
                &known.catalog,
                job.access,
                job.stand_ins,
            )?;
            let sink = Sink::sample(MATCHED_SAMPLE, (limit - total).saturating_add(1));
            let (mut rows, count) = session.read(&read, &known.stamp, sink).await?.into_sample();
            total += count;
            within(total, limit)?;
            let columns = change.table.columns.iter().enumerate().filter(|(_, it)| !it.invisible);
            let (positions, columns): (Vec<_>, Vec<_>) =
                columns.map(|(at, it)| (at, &it.name)).unzip();
            // A token would show that a guess at its value is right.
            let shield = permit.reach.shield(change.table);
            for (cell, at) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(&positions)) {
                if !cell.is_null() && shield.is_some_and(|shield| shield.columns[*at].is_some()) {
                    *cell = leine_policy::sql::MASKED.into();
                }
            }
            let verb = if change.verb == Verb::Delete { "delete" } else { "update" };
            matched.push(json!({ "table": change.table.label(), "verb": verb, "count": count, "columns": columns, "rows": rows }));
        }
        preview
            .details
            .extend((!matched.is_empty()).then(|| ("matched".to_owned(), Value::from(matched))));
        preview.notes.push(
            "only the reviewer sees the dry run, as its result could give masked values away"
                .into(),
        );
        Ok(Rehearsal { preview, used: permit.reach.used(), ..Rehearsal::default() })
    }
}
