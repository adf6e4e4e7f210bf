//! Queries and their plans.

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::sql::{Purpose, ReadPermit};
use leine_policy::text::prefix;
use serde_json::json;

use crate::catalog::Known;
use crate::database::{Database, Job, Task, discreet};
use crate::harvest;
use crate::rows::{Page, Sink};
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
    ) -> Result<ReadPermit<'a>> {
        self.witness.sees(self.script, &known.catalog, self.access);
        let permit =
            ReadPermit::new(self.script, purpose, &known.catalog, self.access, self.stand_ins)?;
        if !permit.lookups.is_empty() {
            self.witness.spend(&permit.lookups).await?;
        }
        Ok(permit)
    }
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
        let permit = job.permit_read(purpose, known).await?;
        let limits = &job.access.connection().limits;
        let answer = if permit.explain.is_some() {
            session
                .explain(&permit, &known.stamp)
                .await
                .map(|lines| plan_answer(&lines, limits.bytes))
        } else {
            let page = Page::new(limits, permit.numbers_as_text.clone());
            let sink = session.read(&permit, &known.stamp, Sink::Page(page)).await;
            sink.map(Sink::into_answer)
        };
        let answer = answer.map_err(|error| discreet(error, &permit.reach, job.stand_ins))?;
        let issued = if answer.rows > 0 && !permit.slots.texts.is_empty() {
            Box::pin(harvest::issued(session, job, known, &answer)).await
        } else {
            Vec::new()
        };
        Ok(Answer { used: permit.reach.used(), issued, ..answer })
    }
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
