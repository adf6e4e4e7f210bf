//! Proposals that send an HTTP request.

use leine_ledger::ProposalFilter;
use leine_policy::Result;
use leine_policy::http::{self, Draft, Tokens};
use leine_policy::proposal::{Outcome, State};
use serde_json::{Map, Value, json};

use super::effect::{Effect, Staged, Tried};
use crate::entry::Entry;

pub async fn draft(entry: &Entry, effect: &http::Effect) -> Result<Draft> {
    effect.permit(&entry.access()?, &entry.resolve(effect.tokens()).await?)
}

/// The draft with the service's own defaults, and what a person is shown of it.
async fn prepared(entry: &Entry, effect: &http::Effect) -> Result<(Draft, String)> {
    let mut draft = draft(entry, effect).await?;
    if let Some(request) = draft.definitions_request()? {
        entry.audit(&request.line()).await?;
        draft = entry.link.http(&entry.access()?).await?.prepare(&draft).await?;
    }
    let evidence = json!(draft.revealed_preview()?).to_string();
    Ok((draft, evidence))
}

pub async fn try_out(entry: &Entry, effect: &http::Effect) -> Result<Tried> {
    let (draft, evidence) = prepared(entry, effect).await?;
    Ok(Tried {
        masked: draft.preview()?,
        revealed: draft.revealed_preview()?,
        evidence: Some(evidence),
        recipient: draft.recipient(),
        used: Vec::new(),
        completed: Some(Effect::Request(Box::new(draft.effect().clone()))),
    })
}

pub async fn stage(entry: &Entry, effect: &http::Effect) -> Result<(Staged, String)> {
    // A missing secret must leave the proposal pending.
    entry.link.http(&entry.access()?).await?;
    let (draft, evidence) = prepared(entry, effect).await?;
    Ok((Staged::Request(Box::new(draft)), evidence))
}

pub async fn send(entry: &Entry, draft: &Draft) -> Outcome {
    match async { entry.link.http(&entry.access()?).await }.await {
        Ok(client) => client.send(draft).await,
        Err(error) => Outcome::Failed(error.to_string()),
    }
}

/// What has become of a committed request since, such as the build that it started.
pub async fn follow_up(
    entry: &Entry,
    effect: &http::Effect,
    told: &Value,
) -> Result<Map<String, Value>> {
    let access = entry.access()?;
    let steps = effect.follow_ups(&access, told)?;
    for step in &steps {
        entry.audit(&step.request().line()).await?;
    }
    if steps.is_empty() {
        return Ok(Map::new());
    }
    entry.link.http(&access).await?.follow_up(&steps, &sent_tokens(entry).await?).await
}

/// The stand-ins that this connection has sent, whose values must come back as tokens.
pub async fn sent_tokens(entry: &Entry) -> Result<Tokens> {
    if entry.link.connection.resolve.is_empty() {
        return Ok(Tokens::new());
    }
    let proposals = entry.ledger.proposals(&ProposalFilter::default()).await?;
    let sent = proposals
        .iter()
        .filter(|proposal| proposal.scope == entry.link.scope && proposal.state != State::Pending);
    let effects: Vec<_> = sent.map(|proposal| proposal.effect.to_string()).collect();
    let tokens: Vec<_> = effects
        .iter()
        .flat_map(|effect| leine_policy::stand_in::find_tokens(effect))
        .map(str::to_owned)
        .collect();
    let issued = entry.ledger.recall(&tokens).await?;
    Ok(issued
        .into_iter()
        .filter_map(|(token, mut places)| Some((token, places.pop()?.value)))
        .collect())
}
