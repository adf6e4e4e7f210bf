//! Proposals that send an HTTP request.

use leine_policy::Result;
use leine_policy::http::{self, Draft, Tokens};
use leine_policy::proposal::Outcome;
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
        let prepare = async { entry.link.http(&entry.access()?).await?.prepare(&draft).await };
        draft = entry.audited(&request.line(), prepare).await?;
    }
    let evidence = json!(draft.revealed_preview()?).to_string();
    Ok((draft, evidence))
}

pub async fn try_out(entry: &Entry, effect: &http::Effect, for_reviewer: bool) -> Result<Tried> {
    let (draft, evidence) = prepared(entry, effect).await?;
    Ok(Tried {
        preview: if for_reviewer { draft.revealed_preview()? } else { draft.preview()? },
        evidence: Some(evidence),
        recipient: draft.recipient(),
        used: vec![draft.capability().to_owned()],
        completed: Some(Effect::Request(Box::new(draft.effect().clone()))),
    })
}

pub async fn stage(entry: &Entry, effect: &http::Effect) -> Result<(Staged, String)> {
    // A missing secret must leave the proposal pending.
    entry.link.http(&entry.access()?).await?;
    let (draft, evidence) = prepared(entry, effect).await?;
    remember_sent(entry, draft.tokens()).await?;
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
    if !effect.has_follow_ups() {
        return Ok(Map::new());
    }
    let access = entry.access()?;
    let steps = effect.follow_ups(&access, told)?;
    for step in &steps {
        entry.audit(&step.request().line()).await?;
    }
    entry.link.http(&access).await?.follow_up(&steps, &sent_tokens(entry).await?).await
}

/// The name under which the vault keeps what was sent. It goes by plugin, because a second
/// connection, or a renamed one, may read the same channel.
fn sent_through(entry: &Entry) -> String {
    format!("sent:{}", entry.link.connection.plugin)
}

async fn remember_sent(entry: &Entry, tokens: &Tokens) -> Result<()> {
    let row = |(token, value)| (sent_through(entry), token, value);
    entry.ledger.remember(&entry.link.scope, tokens.clone().into_iter().map(row).collect()).await
}

/// The stand-ins that have been sent, whose values must come back as tokens.
pub async fn sent_tokens(entry: &Entry) -> Result<Tokens> {
    let kept = entry.ledger.recall(&[sent_through(entry)]).await?;
    Ok(kept.into_values().flatten().map(|sent| (sent.column, sent.value)).collect())
}
