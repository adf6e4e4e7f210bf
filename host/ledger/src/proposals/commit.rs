//! Committing a proposal at most once, and settling a commit that was cut short.

use std::fs::File;
use std::time::Duration;

use jiff::Timestamp;
use leine_policy::proposal::{Outcome, State};
use leine_policy::rights::Controls;
use leine_policy::{Result, Rule};
use serde::{Deserialize, Serialize};

use super::{Proposal, ProposalLimits};
use crate::budgets::require_room;
use crate::clock::{self, HOUR};
use crate::controls::in_force;
use crate::store::Transaction;
use crate::{Approver, Ledger, keys};

/// The sole right to execute a proposal. Dropping it before `end_commit` abandons the commit.
#[derive(Debug)]
pub struct Commit {
    pub proposal: Proposal,
    lease: Lease,
    _lock: File,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lease {
    /// Names a lock file, which exists only in the committer's home.
    attempt: u64,
    until: i64,
}

impl Lease {
    fn file(self) -> String {
        format!("commit-{:016x}.lock", self.attempt)
    }
}

impl Proposal {
    fn end_with(&mut self, outcome: Outcome, now: i64) {
        self.result = None;
        match outcome {
            Outcome::Committed(result) => {
                self.result = Some(result);
                self.end(State::Committed, None, now);
            }
            Outcome::Failed(why) => self.end(State::Failed, Some(&why), now),
            Outcome::Unknown(why) => self.end(State::Unknown, Some(&why), now),
        }
    }
}

impl Transaction<'_> {
    async fn require_turn(&mut self, proposal: &Proposal) -> Result<()> {
        let Some(after) = &proposal.after else { return Ok(()) };
        match self.proposal(after).await?.state {
            State::Committed => Ok(()),
            state => Err(Rule::Parameter.refuse(
                format!(
                    "proposal `{}` must follow `{after}`, which is {}",
                    proposal.id,
                    state.name()
                ),
                format!("it can be approved only once `{after}` is committed"),
            )),
        }
    }

    async fn require_room_to_send(
        &mut self,
        proposal: &Proposal,
        limits: ProposalLimits,
    ) -> Result<()> {
        let sql =
            "SELECT recipient, sent FROM proposals WHERE scope = $1 AND sent > $2 AND sent < $3";
        let sent: Vec<(String, i64)> = self
            .connection
            .fetch(sql, params![&proposal.scope, self.now - HOUR, self.now + HOUR])
            .await?;
        let all = sent.iter().map(|(_, at)| at + HOUR).collect();
        require_room("proposals_per_hour", limits.per_hour, all, 1, self.now, "")?;
        let Some(recipient) = &proposal.recipient else { return Ok(()) };
        let same = sent.iter().filter(|(to, _)| to == recipient).map(|(_, at)| at + HOUR).collect();
        require_room("per_recipient_per_hour", limits.per_recipient_per_hour, same, 1, self.now, "")
    }
}

impl Ledger {
    /// Durably turns a pending proposal into a committing one. Of several callers, one succeeds.
    ///
    /// `lease` is how long other machines wait before they take the commit for abandoned. A
    /// refusal, also one from `recheck`, leaves the proposal pending.
    pub async fn begin_commit(
        &self,
        id: &str,
        by: &Approver,
        marker: Option<String>,
        lease: Duration,
        limits: ProposalLimits,
        recheck: impl Fn(&Controls, Timestamp) -> Result<()>,
    ) -> Result<Commit> {
        let local = self.local_controls().await?;
        let attempt = u64::from_le_bytes(keys::random()?);
        transaction!(self.store, PowerLoss, |tx| {
            tx.require(by).await?;
            let mut proposal = tx.proposal(id).await?;
            proposal.require_pending()?;
            let now = tx.time();
            recheck(&in_force(&tx.cache().controls, local.as_deref()), now)?;
            tx.require_turn(&proposal).await?;
            tx.require_room_to_send(&proposal, limits).await?;
            let lease = Lease { attempt, until: tx.now.saturating_add(clock::micros(lease)) };
            let lock = self.home.lock(&lease.file()).await?;
            proposal.state = State::Committing;
            proposal.approved = Some(now);
            proposal.decided_by = Some(by.name().to_owned());
            proposal.marker = marker;
            proposal.lease = Some(lease);
            tx.record_state(&proposal, "approve", Some(by.name())).await?;
            Ok(Commit { proposal, lease, _lock: lock })
        })
    }

    /// Records what the committer saw. That outranks what others settled meanwhile, if it is sure.
    pub async fn end_commit(&self, commit: Commit, outcome: Outcome) -> Result<Proposal> {
        let proposal = transaction!(self.store, PowerLoss, |tx| {
            let mut proposal = tx.proposal(&commit.proposal.id).await?;
            if proposal.state == State::Committing || !matches!(outcome, Outcome::Unknown(_)) {
                proposal.end_with(outcome, tx.now);
                tx.conclude(&proposal, "commit", None).await?;
            }
            Ok(proposal)
        })?;
        self.home.discard(&commit.lease.file());
        Ok(proposal)
    }

    /// Whether a committing proposal has lost its committer.
    ///
    /// The committer's own home knows at once. Any other waits for the lease to run out.
    pub fn is_abandoned(&self, proposal: &Proposal) -> Result<bool> {
        let Some(lease) = proposal.lease else { return Ok(false) };
        let is_locked = self.home.is_locked(&lease.file())?;
        Ok(is_locked.map_or(clock::now() >= lease.until, |is_locked| !is_locked))
    }

    /// Gives an abandoned or unknown proposal its outcome, and returns any other unchanged.
    pub async fn settle(&self, id: &str, outcome: Outcome) -> Result<Proposal> {
        let (proposal, lease) = transaction!(self.store, PowerLoss, |tx| {
            let mut proposal = tx.proposal(id).await?;
            let is_news =
                proposal.state == State::Unknown && !matches!(outcome, Outcome::Unknown(_));
            if !is_news && !self.is_abandoned(&proposal)? {
                return Ok((proposal, None));
            }
            let lease = proposal.lease;
            proposal.end_with(outcome, tx.now);
            tx.conclude(&proposal, "settle", None).await?;
            Ok((proposal, lease))
        })?;
        if let Some(lease) = lease {
            self.home.discard(&lease.file());
        }
        Ok(proposal)
    }
}
