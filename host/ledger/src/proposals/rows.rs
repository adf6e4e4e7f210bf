//! Proposals as rows, and what every change of state entails.

use leine_policy::Result;
use leine_policy::proposal::State;
use serde_json::json;

use super::{Proposal, no_such};
use crate::record::{Record, sha256};
use crate::store::{Param, Transaction, encode, placeholders};

pub(super) const BY_ID: &str = "SELECT body FROM proposals WHERE id = $1";

impl Transaction<'_> {
    pub(super) async fn select(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<Proposal>> {
        let rows: Vec<(String,)> = self.connection.fetch(sql, params).await?;
        rows.iter().map(|(body,)| Proposal::read(body, self.now)).collect()
    }

    pub(super) async fn proposal(&mut self, id: &str) -> Result<Proposal> {
        self.select(BY_ID, params![id]).await?.pop().ok_or_else(|| no_such(id))
    }

    pub(super) async fn proposal_of(&mut self, agent: Option<&str>, id: &str) -> Result<Proposal> {
        let proposal = self.proposal(id).await?;
        if proposal.agent.as_deref() == agent { Ok(proposal) } else { Err(no_such(id)) }
    }

    pub(crate) async fn proposals_in(&mut self, state: State) -> Result<Vec<Proposal>> {
        let sql = "SELECT body FROM proposals WHERE state = $1";
        let mut proposals = self.select(sql, params![state.name()]).await?;
        proposals.retain(|proposal| proposal.state == state);
        Ok(proposals)
    }

    pub(crate) async fn save_proposal(&mut self, proposal: &Proposal) -> Result<()> {
        let sql = format!(
            "INSERT INTO proposals VALUES ({}) ON CONFLICT (id) \
             DO UPDATE SET state = excluded.state, sent = excluded.sent, body = excluded.body",
            placeholders(1, 13)
        );
        let sent = proposal.approved.filter(|_| !proposal.came_to_nothing());
        let (key, body) = (proposal.dedupe_key.as_ref().map(sha256), encode(proposal)?);
        let row = params![
            &proposal.id,
            &proposal.scope,
            proposal.agent.as_deref().unwrap_or_default(),
            &proposal.config,
            proposal.state.name(),
            key.as_deref().unwrap_or_default(),
            &proposal.digest,
            proposal.recipient.as_deref().unwrap_or_default(),
            proposal.after.as_deref().unwrap_or_default(),
            proposal.created.as_microsecond(),
            proposal.expires.as_microsecond(),
            sent.map_or(0, |at| at.as_microsecond()),
            &body,
        ];
        self.connection.execute(&sql, row).await.map(drop)
    }

    /// Saves and audits a change of state. `by` is set if a person caused it.
    pub(crate) async fn record_state(
        &mut self,
        proposal: &Proposal,
        action: &str,
        by: Option<&str>,
    ) -> Result<()> {
        self.save_proposal(proposal).await?;
        let mut detail = json!({
            "proposal": proposal.id,
            "state": proposal.state,
            "tool": proposal.tool,
            "effect_sha256": sha256(proposal.effect.to_string()),
        });
        if let Some(explanation) = &proposal.explanation {
            detail["explanation"] = explanation.as_str().into();
        }
        let mut record = match by {
            Some(_) => Record::decision(action, by, detail),
            None => Record::event(action, detail),
        };
        if matches!(proposal.state, State::Failed | State::Unknown) {
            record.outcome = proposal.state.name().into();
        }
        self.append(record.about(&proposal.scope, proposal.agent.as_deref())).await.map(drop)
    }

    /// Records an ending, and fails what waited for a proposal that came to nothing.
    pub(super) async fn conclude(
        &mut self,
        proposal: &Proposal,
        action: &str,
        by: Option<&str>,
    ) -> Result<()> {
        self.record_state(proposal, action, by).await?;
        let mut lost = Vec::from_iter(proposal.came_to_nothing().then(|| proposal.clone()));
        while let Some(first) = lost.pop() {
            let sql = "SELECT body FROM proposals WHERE state = 'pending' AND after_id = $1";
            for mut waiting in self.select(sql, params![&first.id]).await? {
                let why =
                    format!("it had to follow `{}`, which is {}", first.id, first.state.name());
                waiting.end(State::Failed, Some(&why), self.now);
                self.record_state(&waiting, "abandon", None).await?;
                lost.push(waiting);
            }
        }
        Ok(())
    }

    /// Writes down what has expired, so that a clock set back cannot revive it.
    pub(super) async fn expire_proposals(&mut self) -> Result<()> {
        let sql = "SELECT body FROM proposals WHERE state = 'pending' AND expires <= $1 \
            ORDER BY expires DESC";
        for proposal in self.select(sql, params![self.now]).await? {
            self.conclude(&proposal, "expire", None).await?;
        }
        Ok(())
    }
}
