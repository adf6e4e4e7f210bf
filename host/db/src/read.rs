//! Queries and their plans.

use async_trait::async_trait;
use leine_policy::rights::Access;
use leine_policy::sql::inquiry::{Granted, Inquiry};
use leine_policy::sql::{Explain, Purpose, ReadPermit};
use leine_policy::text::prefix;
use leine_policy::{Error, Result, Rule};
use serde_json::json;

use crate::browsing::listing;
use crate::catalog::Known;
use crate::database::{Database, Job, Task, discreet};
use crate::harvest;
use crate::page::Page;
use crate::rows::Sink;
use crate::session::{Session, schema_changed};

#[derive(Default)]
pub struct Answer {
    pub json: String,
    pub(crate) rows: u64,
    /// Whether it is the plan of a statement that did not run.
    pub is_only_planned: bool,
    /// The tables whose rights it took.
    pub used: Vec<String>,
    /// Each stand-in in the answer as the database's token, its column and real value.
    pub issued: Vec<(String, String, String)>,
}

impl<'a> Job<'a> {
    pub(crate) async fn permit_read(
        self,
        purpose: Purpose,
        known: &'a Known,
        always_barriers: bool,
    ) -> Result<ReadPermit<'a>> {
        self.witness.sees(self.script, &known.catalog, self.access);
        let permit = ReadPermit::with_barriers(
            self.script,
            purpose,
            &known.catalog,
            self.access,
            self.stand_ins,
            always_barriers,
        )?;
        if !permit.lookups.is_empty() && !self.access.matches_any() {
            self.witness.spend(&permit.lookups).await?;
        }
        Ok(permit)
    }
}

/// Whether a failure could have come from a row that a view leaves out: a condition can lead the
/// view's own expressions to it. The read is then repeated behind barriers.
pub(crate) fn is_suspect<T>(permit: &ReadPermit, result: &Result<T>) -> bool {
    matches!(result, Err(Error::Failed(_))) && permit.reach.hides_rows && !permit.reach.is_repeated
}

impl Database {
    pub async fn read(&self, job: Job<'_>, purpose: Purpose) -> Result<Answer> {
        self.run(job.access, &self.cache, &job.script.names(), Read(job, purpose)).await
    }

    /// Judges a read as [`Self::read`] would, but does not run it.
    pub async fn weigh(&self, job: Job<'_>) -> Result<Weight> {
        self.run(job.access, &self.cache, &job.script.names(), Weighing(job)).await
    }
}

struct Read<'a>(Job<'a>, Purpose);

#[async_trait]
impl Task for Read<'_> {
    type Output = Answer;

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<Answer> {
        let Self(job, purpose) = *self;
        if let Some(inquiry) = Inquiry::new(job.script, &known.catalog, job.access)? {
            job.witness.sees(job.script, &known.catalog, job.access);
            return Box::pin(inquire(session, &inquiry, job.access, purpose, known)).await;
        }
        let mut permit = job.permit_read(purpose, known, false).await?;
        let mut answer = answer(session, &permit, known).await;
        if is_suspect(&permit, &answer) && session.is_usable() {
            permit = job.permit_read(purpose, known, true).await?;
            answer = self::answer(session, &permit, known).await;
        }
        let answer = answer.map_err(|error| discreet(error, &permit.reach, job.stand_ins))?;
        let issued = if answer.rows > 0 && !permit.slots.texts.is_empty() {
            Box::pin(harvest::issued(session, job, known, &answer, permit.reach.is_repeated)).await
        } else {
            Vec::new()
        };
        Ok(Answer { used: permit.reach.used(), issued, ..answer })
    }
}

async fn inquire(
    session: &mut dyn Session,
    inquiry: &Inquiry<'_>,
    access: &Access<'_>,
    purpose: Purpose,
    known: &Known,
) -> Result<Answer> {
    if purpose == Purpose::Explain || inquiry.permit.explain.is_some() {
        return Err(Rule::Syntax
            .refuse("a query on a catalog has no plan to show", "send it to `db_query` as it is"));
    }
    // What passed the guard must still be what the names mean.
    if !session.is_current(&known.stamp).await? {
        return Err(schema_changed());
    }
    let granted = Granted { listing: &listing(session, known).await?, access };
    let page = Sink::Page(Page::of_inquiry(&inquiry.permit));
    session.inquire(inquiry, &granted, page).await.map(Sink::into_answer)
}

/// What a read would cost and reveal.
pub struct Weight {
    /// By its plan, or else all those of its tables. None if that would count rows that are hidden.
    pub rows: Option<u64>,
    pub is_planned: bool,
    /// The protected columns that it matches with a value.
    pub matched: Vec<String>,
    pub guesses: usize,
    pub used: Vec<String>,
}

struct Weighing<'a>(Job<'a>);

#[async_trait]
impl Task for Weighing<'_> {
    type Output = Weight;

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<Weight> {
        let Job { access, script, stand_ins, witness, .. } = self.0;
        witness.sees(script, &known.catalog, access);
        let mut permit =
            ReadPermit::new(script, Purpose::Explain, &known.catalog, access, stand_ins)?;
        permit.explain = Some(Explain::Plan);
        let reach = &permit.reach;
        // The plan for a guess would already speak of it.
        if permit.matched.is_empty() {
            session
                .explain(&permit, &known.stamp)
                .await
                .map_err(|error| discreet(error, reach, stand_ins))?;
        }
        let mut rows = access.take_scanned();
        let is_planned =
            rows > 0 && !leine_policy::text::words(&permit.sql).any(|it| it == "recursive");
        if !is_planned {
            rows = 0;
            for table in reach.relations.iter().filter(|it| !it.is_partition) {
                rows += session.estimate_rows(&known.catalog, table).await?.unwrap_or_default();
            }
        }
        let matched = permit.matched.iter().map(|it| it.to_string()).collect();
        let counts_hidden = reach.passes_hidden_rows()
            || (!is_planned && reach.relations.iter().any(|it| reach.public_label(it).is_none()));
        let (rows, guesses) = ((!counts_hidden).then_some(rows), permit.lookups.len());
        Ok(Weight { rows, is_planned, matched, guesses, used: reach.used() })
    }
}

async fn answer(
    session: &mut dyn Session,
    permit: &ReadPermit<'_>,
    known: &Known,
) -> Result<Answer> {
    let limits = &permit.reach.connection().limits;
    if permit.explain.is_some() {
        let plan = plan_answer(&session.explain(permit, &known.stamp).await?, limits.bytes);
        return Ok(Answer { is_only_planned: permit.explain == Some(Explain::Plan), ..plan });
    }
    let page = Page::new(permit);
    session.read(permit, &known.stamp, Sink::Page(page)).await.map(Sink::into_answer)
}

fn plan_answer(lines: &[String], bytes: usize) -> Answer {
    let mut room = bytes.saturating_sub(40);
    let shown: Vec<_> = lines
        .iter()
        .map(|line| prefix(line, 1000))
        .take_while(|line| {
            room.checked_sub(json!(line).to_string().len() + 1).map(|left| room = left).is_some()
        })
        .collect();
    let mut answer = json!({ "plan": shown });
    if shown.len() < lines.len() {
        answer["truncated"] = true.into();
    }
    Answer { json: answer.to_string(), ..Answer::default() }
}
