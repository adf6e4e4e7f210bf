//! The agent's side: filing a proposal, or finding that it was filed before.

use std::sync::atomic::Ordering;

use leine_ledger::{Dedupe, Filed, NewProposal, Proposal, ProposalLimits};
use leine_policy::proposal::{Intent, Preview, State};
use leine_policy::text::prefix;
use leine_policy::{Error, Result, Rule};
use serde_json::{Value, json};

use super::effect::{Effect, Tried};
use super::status::{settle, status};
use crate::entry::Entry;
use crate::redaction::{Moment, Redactor, protects_any};

const LONGEST_REASON: usize = 2000;
/// The budget that dry runs count against.
const ATTEMPTS: &str = "proposals_per_hour";
/// Starts each fingerprint. One of another form says nothing about the data.
pub(super) const FINGERPRINT_FORM: &str = "2.";
/// Of the answer to a change, however many rows that has.
const LONGEST_ANSWER: usize = 4000;
/// Marks SQL that lies encrypted in the vault, under the name that follows.
const SEALED: &str = "sealed:";

/// Returns the agent's answer and the rights that it took.
pub async fn propose(
    entry: &Entry,
    effect: Effect,
    intent: Intent,
) -> Result<(String, Vec<String>)> {
    let (link, ledger) = (&entry.link, &entry.ledger);
    let limits = &link.connection.limits;
    if intent.reason.trim().is_empty() || intent.reason.len() > LONGEST_REASON {
        let message = format!("`reason` must have 1 to {LONGEST_REASON} bytes");
        return Err(Rule::Parameter
            .refuse(message, "tell the reviewer in a sentence or two why this is needed"));
    }
    let digest = entry.keyed("payloads", &effect.payload(entry).await?).await?;
    let _turn = link.turns.wait_for(&digest).await;
    if let Some(answer) = answer_again(entry, &effect, &intent, &digest).await? {
        return Ok((answer, Vec::new()));
    }
    let mut attempt = None;
    let filed = async {
        if effect.runs_on_a_database() {
            attempt =
                Some(ledger.spend_attempt(&link.scope, ATTEMPTS, limits.proposals_per_hour).await?);
        }
        try_and_file(entry, &effect, &intent, &digest).await
    };
    let result = match filed.await {
        Ok((Filed { proposal, duplicate: false }, tried)) => {
            return Ok((
                answer(&proposal, &tried.preview, false, room(entry, &effect)),
                tried.used,
            ));
        }
        Ok((Filed { proposal, .. }, tried)) => {
            Ok(answer(&proposal, &tried.preview, true, room(entry, &effect)))
        }
        Err(error) => answer_again(entry, &effect, &intent, &digest).await?.ok_or(error),
    };
    // Another host has filed the same in the meantime, or nothing ran at all.
    let is_free = result.is_ok() || !entry.has_reached_database.load(Ordering::Relaxed);
    if let Some(attempt) = attempt.filter(|_| is_free) {
        ledger.refund(attempt).await?;
    }
    Ok((result?, Vec::new()))
}

fn room(entry: &Entry, effect: &Effect) -> usize {
    let bytes = entry.link.connection.limits.bytes;
    if matches!(effect, Effect::Change { .. }) { bytes.min(LONGEST_ANSWER) } else { bytes }
}

/// The answer to a proposal that was filed before.
async fn answer_again(
    entry: &Entry,
    effect: &Effect,
    intent: &Intent,
    digest: &str,
) -> Result<Option<String>> {
    let (link, ledger) = (&entry.link, &entry.ledger);
    let (agent, key) = (link.agent.as_deref(), intent.dedupe_key.as_deref());
    let dedupe = Dedupe { scope: &link.scope, agent, digest, key };
    let Some(earlier) = ledger.find_duplicate(dedupe).await? else { return Ok(None) };
    // A commit that a crash left open may turn out to have failed, which frees its key.
    settle(&entry.guard, ledger, earlier).await?;
    let Some(earlier) = ledger.find_duplicate(dedupe).await? else { return Ok(None) };
    let mut preview = earlier.preview.clone();
    // The ledger has hashes in place of the literals that the agent has just sent again.
    if Effect::read(&earlier.effect)?.sql_mut().is_some_and(|sql| sql.starts_with(SEALED)) {
        preview.statements = effect.clone().sql_mut().cloned().into_iter().collect();
    }
    Ok(Some(answer(&earlier, &preview, true, room(entry, effect))))
}

async fn try_and_file(
    entry: &Entry,
    effect: &Effect,
    intent: &Intent,
    digest: &str,
) -> Result<(Filed, Tried)> {
    let link = &entry.link;
    let mut tried = effect.try_out(entry, false, None).await?;
    let mut effect = tried.completed.take().unwrap_or_else(|| effect.clone());
    let (mut preview, mut intent) = (tried.preview.clone(), intent.clone());
    seal(entry, &mut effect, &mut preview, &mut intent.reason).await?;
    let new = NewProposal {
        config: entry.guard.path.clone(),
        connection: link.connection.name.clone(),
        scope: link.scope.clone(),
        target: link.connection.target(),
        agent: link.agent.clone(),
        tool: entry.tool.clone(),
        effect: serde_json::to_value(effect).map_err(Error::failed)?,
        fingerprint: fingerprint(entry, tried.evidence.as_deref()).await?.unwrap_or_default(),
        recipient: match &tried.recipient {
            Some(recipient) => Some(entry.keyed("recipients", recipient).await?),
            None => None,
        },
        digest: digest.to_owned(),
        intent,
        preview,
    };
    let limits = ProposalLimits::from(&link.connection.limits);
    Ok((entry.ledger.file(new, limits).await?, tried))
}

pub(super) async fn fingerprint(entry: &Entry, evidence: Option<&str>) -> Result<Option<String>> {
    match evidence {
        Some(evidence) => {
            Ok(Some(format!("{FINGERPRINT_FORM}{}", entry.keyed("fingerprints", evidence).await?)))
        }
        None => Ok(None),
    }
}

/// Keeps the values that a proposal compares with protected columns out of the ledger's clear text.
async fn seal(
    entry: &Entry,
    effect: &mut Effect,
    preview: &mut Preview,
    reason: &mut String,
) -> Result<()> {
    let Some(sql) = effect.sql_mut().filter(|_| protects_any(&entry.link.connection)) else {
        return Ok(());
    };
    let mut redactor = Redactor::new(&entry.ledger, Some(&entry.link), Moment::AfterCall).await?;
    let shown = redactor.sql(sql);
    if !redactor.has_found_any() {
        return Ok(());
    }
    *reason = redactor.prose(reason);
    let name = format!("{SEALED}{}", entry.keyed("payloads", sql).await?);
    let text = std::mem::replace(sql, name.clone());
    preview.statements = vec![shown];
    entry.ledger.remember(&entry.link.scope, vec![(name, String::new(), text)]).await
}

pub(super) async fn unseal(entry: &Entry, proposal: &Proposal) -> Result<Effect> {
    let mut effect = Effect::read(&proposal.effect)?;
    if let Some(sql) = effect.sql_mut().filter(|sql| sql.starts_with(SEALED)) {
        let kept =
            entry.ledger.recall(std::slice::from_ref(sql)).await?.into_values().flatten().next();
        *sql = kept
            .ok_or_else(|| Error::failed("the proposal's statements are missing from the ledger"))?
            .value;
    }
    Ok(effect)
}

/// The proposal with as much of its preview as fits.
fn answer(proposal: &Proposal, preview: &Preview, duplicate: bool, bytes: usize) -> String {
    let mut head = status(proposal);
    head["duplicate"] = duplicate.into();
    if !preview.changes.is_empty() {
        head["summary"] = prefix(&preview.summary(), bytes / 4).into();
    }
    if duplicate {
        let again = match Effect::read(&proposal.effect) {
            Ok(Effect::Read { .. }) => "",
            _ => ". To do it again on purpose, send it with a new `dedupe_key`",
        };
        head["note"] = format!(
            "nothing ran now: this repeats an earlier proposal, which is {}{again}",
            proposal.state.name()
        )
        .into();
    }
    let text = |preview: &Preview| {
        let mut answer = head.clone();
        if let (Value::Object(answer), Value::Object(members)) = (&mut answer, json!(preview)) {
            answer.extend(members);
        }
        answer.to_string()
    };
    // The rows of a change that is over would read as if it had just been made.
    if proposal.state != State::Pending && !preview.changes.is_empty() {
        return text(&Preview::default());
    }
    text(&preview.fitted(|preview| text(preview).len() <= bytes))
}
