//! Dry runs, and the transaction that a person's approval commits.

use async_trait::async_trait;
use leine_policy::proposal::{Outcome, Preview, RowChange, TableChange};
use leine_policy::sql::{ColumnPattern, Purpose, ReadPermit, Script, WritePermit};
use leine_policy::{Error, Result, Rule};
use serde_json::json;

use crate::catalog::{Cache, Known};
use crate::database::{Database, Job, Task, discreet};
use crate::pool::Lease;
use crate::preview::{self, Rehearsal};
use crate::rows::Sink;
use crate::session::Session;

/// A transaction in which the changes have run. Dropping it rolls them back.
pub struct Uncommitted {
    pub rehearsal: Rehearsal,
    /// See [`Database::fate`].
    pub marker: Option<String>,
    lease: Lease,
}

impl Uncommitted {
    pub async fn commit(mut self) -> Outcome {
        self.lease.session.commit(json!({ "rows": self.rehearsal.rows })).await
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    /// The agent, or a terminal before the passphrase.
    Anyone,
    Reviewer,
    Commit,
}

impl Database {
    /// Runs the changes and rolls them back.
    ///
    /// Where their mere success could give protected values away, they run only `for_reviewer`.
    pub async fn rehearse(&self, job: Job<'_>, for_reviewer: bool) -> Result<Rehearsal> {
        let audience = if for_reviewer { Audience::Reviewer } else { Audience::Anyone };
        // Constraints, defaults and triggers are not stamped, so nothing kept is trusted here.
        self.run(job.access, &Cache::default(), &job.script.names(), Trial(job, audience)).await
    }

    /// Runs the changes and leaves the transaction open. Only a commit may call this.
    pub async fn stage(&self, job: Job<'_>) -> Result<Uncommitted> {
        let trial = Trial(job, Audience::Commit);
        let (rehearsal, mut lease) =
            self.attempt(job.access, &Cache::default(), &job.script.names(), &trial).await?;
        Ok(Uncommitted { rehearsal, marker: lease.session.marker().await?, lease })
    }
}

struct Trial<'a>(Job<'a>, Audience);

#[async_trait]
impl Task for Trial<'_> {
    type Output = Rehearsal;

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<Rehearsal> {
        let Self(job, audience) = *self;
        job.witness.sees(job.script, &known.catalog, job.access);
        let permit = WritePermit::new(job.script, &known.catalog, job.access, job.stand_ins)?;
        if !permit.lookups.is_empty() {
            job.witness.spend(&permit.lookups).await?;
        }
        let mut result = self.apply(session, &permit).await;
        if audience != Audience::Commit || result.is_err() {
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

impl Trial<'_> {
    /// None if the result must be withheld from the audience.
    async fn apply(
        &self,
        session: &mut dyn Session,
        permit: &WritePermit<'_>,
    ) -> Result<Option<Rehearsal>> {
        let connection = self.0.access.connection();
        let triggers = session.begin(permit).await?;
        let triggers_read_protected = ColumnPattern::all(connection)
            .any(|pattern| triggers.words.iter().any(|word| pattern.names_column(word)));
        if self.1 == Audience::Anyone
            && (triggers_read_protected || permit.changes.iter().any(|change| change.is_blind))
        {
            return Ok(None);
        }
        let limit = connection.limits.write_rows;
        let (mut applied, mut total) = (Vec::new(), 0);
        for change in &permit.changes {
            let rows = session.apply(permit, change, (limit - total).saturating_add(1)).await?;
            total += rows.len() as u64;
            within(total, limit)?;
            applied.push(rows);
        }
        let tallies = session.tally(permit).await?;
        let rehearsal = preview::build(permit, applied, tallies, &triggers)?;
        within(rehearsal.rows, limit)?;
        Ok(Some(rehearsal))
    }

    /// The rows that the changes would meet, read as any query of the agent's would be.
    async fn matched_rows(
        &self,
        session: &mut dyn Session,
        permit: &WritePermit<'_>,
        known: &Known,
    ) -> Result<Rehearsal> {
        let Self(job, _) = *self;
        let limit = job.access.connection().limits.write_rows;
        let mut preview = Preview::default();
        let mut total = 0;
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
            let sink = Sink::values((limit - total).saturating_add(1));
            let rows = session.read(&read, &known.stamp, sink).await?.into_values();
            total += rows.len() as u64;
            within(total, limit)?;
            let rows =
                rows.into_iter().map(|row| RowChange { before: Some(row), after: None }).collect();
            let TableChange { table, columns, rows, .. } = preview::masked(permit, change, rows);
            let rows: Vec<_> = rows.into_iter().filter_map(|row| row.before).collect();
            let matched = preview.details.entry("matched").or_insert_with(|| json!([]));
            matched.as_array_mut().into_iter().for_each(|all| {
                all.push(json!({ "table": table, "columns": columns, "rows": rows }))
            });
        }
        preview.notes.push(
            "only the reviewer sees the dry run, as its result could give masked values away"
                .into(),
        );
        Ok(Rehearsal {
            masked: preview,
            is_withheld: true,
            used: permit.reach.used(),
            ..Rehearsal::default()
        })
    }
}

fn within(rows: u64, limit: u64) -> Result<()> {
    if rows <= limit {
        return Ok(());
    }
    Err(Rule::WriteLimit.refuse(
        format!("the proposal would change more than {limit} rows, cascades and triggers included"),
        "narrow it or split it up, or have `limits.write_rows` raised in guard.toml",
    ))
}

/// The refusal for something that a rollback might not undo, unless `outside` admits `name`.
pub fn require_inside(permit: &WritePermit, name: &str, why: &str) -> Result<(), Error> {
    let connection = permit.reach.connection();
    let is_admitted = |entry: &String| {
        let entry = entry.rsplit('.').next().unwrap_or_default().to_lowercase();
        leine_policy::text::wildcard(&entry, &name.to_lowercase())
    };
    if connection.outside.iter().any(is_admitted) {
        return Ok(());
    }
    Err(Rule::DryRun.refuse(
        format!("`{name}` {why}, so a dry run could not be undone"),
        format!("a person who accepts that can add \"{name}\" to `connections.{}.outside` in guard.toml", connection.name),
    ))
}
