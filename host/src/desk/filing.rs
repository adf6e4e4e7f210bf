//! The agent's side: filing a proposal, or finding that it was filed before.

use leine_ledger::{Dedupe, Filed, NewProposal, Proposal, ProposalLimits};
use leine_policy::proposal::{Intent, Preview};
use leine_policy::{Error, Result, Rule};
use serde_json::{Value, json};

use super::effect::{Effect, Tried};
use super::status::{settle, status};
use crate::entry::Entry;
use crate::redaction::{Moment, Redactor, protects_any};

const LONGEST_REASON: usize = 2000;
/// The budget that dry runs count against.
const ATTEMPTS: &str = "proposals_per_hour";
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
    // Another host may have filed the same in the meantime. Then this was a repeat, which is free.
    let repeated = match filed.await {
        Ok((Filed { proposal, duplicate }, tried)) => {
            let answer = answer(&proposal, &tried.masked, duplicate, limits.bytes);
            if !duplicate {
                return Ok((answer, tried.used));
            }
            answer
        }
        Err(error) => answer_again(entry, &effect, &intent, &digest).await?.ok_or(error)?,
    };
    if let Some(attempt) = attempt {
        ledger.refund(attempt).await?;
    }
    Ok((repeated, Vec::new()))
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
    Ok(Some(answer(&earlier, &preview, true, link.connection.limits.bytes)))
}

async fn try_and_file(
    entry: &Entry,
    effect: &Effect,
    intent: &Intent,
    digest: &str,
) -> Result<(Filed, Tried)> {
    let link = &entry.link;
    let mut tried = effect.try_out(entry, false).await?;
    let mut effect = tried.completed.take().unwrap_or_else(|| effect.clone());
    let (mut preview, mut intent) = (tried.masked.clone(), intent.clone());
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
        Some(evidence) => entry.keyed("fingerprints", evidence).await.map(Some),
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
    let mut preview = preview.clone();
    let mut head = status(proposal);
    head["duplicate"] = duplicate.into();
    loop {
        let mut answer = head.clone();
        if let (Value::Object(answer), Value::Object(members)) = (&mut answer, json!(preview)) {
            answer.extend(members);
        }
        let text = answer.to_string();
        if text.len() <= bytes || preview == Preview::default() {
            return text;
        }
        head["truncated"] = true.into();
        if preview.changes.iter().any(|change| !change.rows.is_empty()) {
            preview
                .changes
                .iter_mut()
                .for_each(|change| change.rows.truncate(change.rows.len() / 2));
        } else {
            preview = Preview::default();
        }
    }
}
