//! The two records of a tool call.

use std::time::Duration;

use jiff::Timestamp;
use leine_policy::rights::Controls;
use leine_policy::{Error, Result, Rule};
use serde_json::Value;

use crate::controls::in_force;
use crate::record::{self, Record, kind};
use crate::store::{Cache, storable};
use crate::{Ledger, clock};

/// What is recorded before a call acts. Parts that do not apply are empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call<'a> {
    pub client: &'a str,
    pub agent: Option<&'a str>,
    pub connection: &'a str,
    pub scope: &'a str,
    pub tool: &'a str,
    /// The tool's arguments, as JSON.
    pub arguments: &'a str,
    /// What the backend is asked to do.
    pub operation: &'a str,
    /// The right that admits the call, recorded as its rule unless it is refused.
    pub right: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordId {
    seq: i64,
    has_ended: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallOutcome {
    #[default]
    Ok,
    Refused,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, Default)]
pub struct Ending {
    pub outcome: CallOutcome,
    pub rule: Option<Rule>,
    /// The rights that the call used.
    pub used: Vec<String>,
    pub duration: Duration,
    /// The call's arguments again, if its first record hid more of them than it had to.
    pub arguments: Option<String>,
}

impl Ending {
    /// The ending of a call that returned `result`, with no rights used.
    pub fn of<T>(result: &Result<T>, duration: Duration) -> Self {
        let (outcome, rule) = match result {
            Ok(_) => (CallOutcome::Ok, None),
            Err(Error::Refused(refusal)) => (CallOutcome::Refused, Some(refusal.rule)),
            Err(Error::Failed(_)) => (CallOutcome::Failed, None),
        };
        Self { outcome, rule, duration, ..Self::default() }
    }

    fn close(&self, record: Record) -> Record {
        let outcome = match self.outcome {
            CallOutcome::Ok => "ok",
            CallOutcome::Refused => "refused",
            CallOutcome::Failed => "failed",
            CallOutcome::Cancelled => "cancelled",
        };
        Record {
            outcome: outcome.into(),
            rule: self.rule.map_or(record.rule, |rule| rule.name().into()),
            micros: clock::micros(self.duration),
            ..record
        }
    }
}

/// The scope under which a process counts the calls that no connection's limit does.
const STRAY: &str = "";
/// Beyond this many of them in a minute, their records are brief.
const MOST_STRAY: u64 = 60;

impl Call<'_> {
    /// For one of a flood of calls that do not act.
    fn brief_record(&self) -> Record {
        Record { detail: record::name(self.arguments), ..self.record(kind::UNCOUNTED) }
    }

    fn record(&self, kind: &str) -> Record {
        Record {
            kind: kind.into(),
            connection: record::name(self.connection),
            tool: record::name(self.tool),
            agent: record::name(self.agent.unwrap_or_default()),
            rule: record::name(self.right),
            scope: storable(self.scope).into(),
            actor: record::name(self.client),
            operation: record::text(self.operation),
            detail: record::text(self.arguments),
            ..Record::default()
        }
    }
}

impl Ledger {
    /// Applies the rate limit, then `decide`, and records the call with the deciding rule.
    ///
    /// The outer error means that nothing may act, as there is no record. The inner one is on
    /// record as the call's outcome. `decide` may run twice; its last answer counts.
    pub async fn admit<T>(
        &self,
        call: &Call<'_>,
        calls_per_minute: u64,
        decide: impl Fn(&Controls, Timestamp) -> Result<T>,
    ) -> Result<(RecordId, Result<T>)> {
        let local = self.local_controls().await?;
        let appended = self.store.append(|cache, now| {
            let mut record = call.record(kind::CALL);
            let room =
                cache.windows.require_room(&record.scope, call.connection, calls_per_minute, now);
            if room.is_err() {
                record = call.brief_record();
            }
            let controls = in_force(&cache.controls, local.as_deref());
            let verdict = room.and_then(|()| decide(&controls, clock::timestamp(now)));
            if verdict.is_err() {
                record = Ending::of(&verdict, Duration::ZERO).close(record);
            }
            (record, (verdict, controls.has_passphrase))
        });
        let (seq, (verdict, has_passphrase)) = appended.await?;
        if has_passphrase && local.is_some_and(|local| !local.has_passphrase) {
            Box::pin(self.adopt_approvers()).await?;
        }
        Ok((RecordId { seq, has_ended: verdict.is_err() }, verdict))
    }

    /// Records how an admitted call ended. For one that `admit` refused, it does nothing.
    pub async fn finish(&self, id: RecordId, ending: Ending) -> Result<()> {
        if id.has_ended {
            return Ok(());
        }
        let used = Value::from(ending.used.as_slice()).to_string();
        let outcome = || Record {
            kind: kind::OUTCOME.into(),
            call: id.seq,
            detail: used.clone(),
            operation: record::text(ending.arguments.as_deref().unwrap_or_default()),
            ..Record::default()
        };
        self.store.append(|_, _| (ending.close(outcome()), ())).await.map(drop)
    }

    /// Records, in one step, a call that ended without reaching a connection.
    pub async fn record(&self, call: &Call<'_>, ending: Ending) -> Result<()> {
        let write = |cache: &mut Cache, now| {
            let is_stray = call.operation.is_empty() && ending.outcome != CallOutcome::Ok;
            cache.windows.count(STRAY, now, is_stray.into());
            let is_flood =
                is_stray && cache.windows.require_room(STRAY, "", MOST_STRAY, now).is_err();
            (
                ending.close(if is_flood {
                    call.brief_record()
                } else {
                    call.record(kind::UNCOUNTED)
                }),
                (),
            )
        };
        self.store.append(write).await.map(drop)
    }

    /// Records an operation within a call before it acts. [`Self::finish`] adds how it ended.
    pub async fn begin(&self, call: &Call<'_>) -> Result<RecordId> {
        let (seq, ()) = self.store.append(|_, _| (call.record(kind::UNCOUNTED), ())).await?;
        Ok(RecordId { seq, has_ended: false })
    }
}
