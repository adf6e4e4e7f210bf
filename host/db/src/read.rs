//! Queries and their plans.

use async_trait::async_trait;
use leine_policy::sql::{Purpose, ReadPermit};
use leine_policy::text::prefix;
use leine_policy::{Error, Result};
use serde_json::json;

use crate::catalog::Known;
use crate::database::{Database, Job, Task, discreet};
use crate::harvest;
use crate::page::Page;
use crate::rows::Sink;
use crate::session::Session;

#[derive(Default)]
pub struct Answer {
    pub json: String,
    pub(crate) rows: u64,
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
        if !permit.lookups.is_empty() {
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
}

struct Read<'a>(Job<'a>, Purpose);

#[async_trait]
impl Task for Read<'_> {
    type Output = Answer;

    async fn run(&self, session: &mut dyn Session, known: &mut Known) -> Result<Answer> {
        let Self(job, purpose) = *self;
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

async fn answer(
    session: &mut dyn Session,
    permit: &ReadPermit<'_>,
    known: &Known,
) -> Result<Answer> {
    let limits = &permit.reach.connection().limits;
    if permit.explain.is_some() {
        return Ok(plan_answer(&session.explain(permit, &known.stamp).await?, limits.bytes));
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
