//! What became of a proposal, also after a crash in the middle of its commit.

use std::sync::Arc;
use std::time::Duration;

use leine_ledger::{Ledger, Proposal};
use leine_policy::Result;
use leine_policy::proposal::{Outcome, State};
use serde_json::{Value, json};

use super::review::enter;
use super::{Effect, request};
use crate::guard::Guard;

/// A database needs a moment to notice that the committer's connection is gone.
const ASKS: u32 = 20;
const ASK_PAUSE: Duration = Duration::from_millis(100);

pub fn status(proposal: &Proposal) -> Value {
    let mut status = json!({ "proposal": proposal.id, "state": proposal.state });
    let extras = [
        ("result", proposal.result.clone()),
        ("reason", proposal.explanation.clone().map(Value::from)),
        (
            "after",
            proposal.after.clone().filter(|_| proposal.state == State::Pending).map(Value::from),
        ),
    ];
    for (key, value) in extras {
        value.into_iter().for_each(|value| status[key] = value);
    }
    status
}

pub async fn status_with_follow_up(guard: &Arc<Guard>, proposal: &Proposal) -> Value {
    let mut status = status(proposal);
    if let (Some(told), Ok(Effect::Request(effect))) =
        (&proposal.result, Effect::read(&proposal.effect))
    {
        match async {
            request::follow_up(&enter(guard, proposal, "proposal_status").await?, &effect, told)
                .await
        }
        .await
        {
            Ok(news) => status["result"]
                .as_object_mut()
                .into_iter()
                .for_each(|result| result.extend(news.clone())),
            Err(error) => status["note"] = format!("there is no later news: {error}").into(),
        }
    }
    status
}

/// Gives a commit that lost its committer an outcome: the database's word, or else `unknown`.
pub async fn settle(guard: &Arc<Guard>, ledger: &Ledger, proposal: Proposal) -> Result<Proposal> {
    let is_abandoned = proposal.state == State::Committing && ledger.is_abandoned(&proposal)?;
    if !(is_abandoned || proposal.state == State::Unknown) {
        return Ok(proposal);
    }
    let outcome =
        match Box::pin(ask_database(guard, &proposal, if is_abandoned { ASKS } else { 1 })).await {
            Ok(Some(true)) => Outcome::Committed(
                json!({ "note": "the database confirmed the commit after an interruption" }),
            ),
            Ok(Some(false)) => Outcome::Failed(
                "the commit was interrupted, and the database rolled it back".into(),
            ),
            _ if is_abandoned => Outcome::Unknown(
                "the commit was interrupted; a person must check whether it took effect".into(),
            ),
            _ => return Ok(proposal),
        };
    ledger.settle(&proposal.id, outcome).await
}

async fn ask_database(guard: &Arc<Guard>, proposal: &Proposal, asks: u32) -> Result<Option<bool>> {
    let Some(marker) = &proposal.marker else { return Ok(None) };
    let entry = enter(guard, proposal, "settle").await?;
    let (access, connection) = (entry.access()?, &entry.link.connection);
    entry.audit(&format!("ask for the fate of proposal {}", proposal.id)).await?;
    // The reader may be a replica, which knows less.
    let is_same_server = connection
        .writer
        .as_ref()
        .is_none_or(|writer| writer.database.target() == connection.target());
    let database = if is_same_server {
        entry.link.reader(&access).await?
    } else {
        entry.link.writer(&access).await?
    };
    for _ in 1..asks {
        if let Some(committed) = database.fate(&access, marker).await? {
            return Ok(Some(committed));
        }
        tokio::time::sleep(ASK_PAUSE).await;
    }
    database.fate(&access, marker).await
}
