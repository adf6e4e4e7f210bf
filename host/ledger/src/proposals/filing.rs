//! Filing a proposal once, within the hourly limits.

use leine_policy::proposal::{Intent, Preview, State};
use leine_policy::{Result, Rule};
use serde_json::Value;

use super::{Proposal, ProposalLimits};
use crate::budgets::require_room;
use crate::clock::{self, DAY, HOUR};
use crate::record::sha256;
use crate::store::Transaction;
use crate::{Ledger, keys};

#[derive(Clone, Debug, Default)]
pub struct NewProposal {
    /// The path of its guard.toml.
    pub config: String,
    pub connection: String,
    pub scope: String,
    pub target: String,
    pub agent: Option<String>,
    pub tool: String,
    pub intent: Intent,
    pub effect: Value,
    /// Equal for equal operations, whatever their reason.
    pub digest: String,
    /// Masked, as it is stored in clear.
    pub preview: Preview,
    pub fingerprint: String,
    /// A keyed hash of the recipient.
    pub recipient: Option<String>,
}

/// What makes two proposals the same.
#[derive(Clone, Copy, Debug)]
pub struct Dedupe<'a> {
    pub scope: &'a str,
    pub agent: Option<&'a str>,
    pub digest: &'a str,
    pub key: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub struct Filed {
    pub proposal: Proposal,
    /// Whether the proposal was there before.
    pub duplicate: bool,
}

impl Proposal {
    fn holds_its_key(&self, now: i64) -> bool {
        if let Some(is_usable) = self.is_usable_pass(now) {
            return is_usable;
        }
        match self.state {
            State::Pending | State::Committing | State::Unknown => true,
            State::Committed | State::Rejected => {
                self.ended.is_some_and(|ended| now < ended.as_microsecond() + DAY)
            }
            State::Failed | State::Withdrawn | State::Expired => false,
        }
    }
}

/// Until when each proposal counts against the hourly limits.
struct Counted {
    all: Vec<i64>,
    to_recipient: Vec<i64>,
    hint: &'static str,
}

impl Transaction<'_> {
    async fn find_duplicate(&mut self, dedupe: Dedupe<'_>) -> Result<Option<Proposal>> {
        let (column, value) = match dedupe.key {
            Some(key) => ("dedupe_key", sha256(key)),
            None => ("digest", dedupe.digest.to_owned()),
        };
        let sql = format!(
            "SELECT body FROM proposals WHERE {column} = $1 AND scope = $2 AND agent = $3 \
             AND (expires > $4 OR sent > 0) \
             ORDER BY created DESC"
        );
        // What was never sent has ended by its expiry, and so lets go a day after that at most.
        let agent = dedupe.agent.unwrap_or_default();
        let earlier =
            self.select(&sql, params![&value, dedupe.scope, agent, self.now - DAY]).await?;
        match earlier.into_iter().find(|proposal| proposal.holds_its_key(self.now)) {
            Some(holder) if holder.digest != dedupe.digest => Err(Rule::DedupeConflict.refuse(
                format!(
                    "this `dedupe_key` belongs to proposal `{}`, which does something else",
                    holder.id
                ),
                "use a new `dedupe_key` for a new operation",
            )),
            holder => Ok(holder),
        }
    }

    /// Pending proposals count however old they are, or a backlog could be sent in one burst.
    /// Those from far ahead, made by a clock that has since been corrected, do not.
    async fn counted(&mut self, scope: &str, to: Option<&str>) -> Result<Counted> {
        let sql = "SELECT state, recipient, created, expires, sent FROM proposals \
            WHERE scope = $1 AND (state = 'pending' OR created > $2 OR sent > $2) AND created < $3 AND sent < $3";
        let rows: Vec<(String, String, i64, i64, i64)> =
            self.connection.fetch(sql, params![scope, self.now - HOUR, self.now + HOUR]).await?;
        let (mut all, mut to_recipient) = (Vec::new(), Vec::new());
        let mut hint = "";
        for (state, recipient, created, expires, sent) in rows {
            let mut counts_until = sent + HOUR;
            if state == State::Pending.name() {
                counts_until = expires;
                hint = ", or sooner once pending proposals are decided or withdrawn";
            }
            all.push(counts_until.max(created + HOUR));
            if to == Some(&recipient) && counts_until > self.now {
                to_recipient.push(counts_until);
            }
        }
        Ok(Counted { all, to_recipient, hint })
    }

    async fn require_room_to_file(
        &mut self,
        new: &NewProposal,
        limits: ProposalLimits,
    ) -> Result<()> {
        let Counted { all, to_recipient, hint } =
            self.counted(&new.scope, new.recipient.as_deref()).await?;
        require_room("proposals_per_hour", limits.per_hour, all, 1, self.now, hint)?;
        let (limit, wanted) = (limits.per_recipient_per_hour, new.recipient.iter().len());
        require_room("per_recipient_per_hour", limit, to_recipient, wanted, self.now, hint)
    }

    async fn require_viable(&mut self, agent: Option<&str>, after: &str) -> Result<()> {
        let first = self.proposal_of(agent, after).await?;
        if !first.came_to_nothing() {
            return Ok(());
        }
        Err(Rule::Parameter.refuse(
            format!("proposal `{after}` is {}, so nothing can follow it", first.state.name()),
            "propose that step again and give its new id as `after`",
        ))
    }
}

impl Ledger {
    /// How many more proposals `per_hour` allows to the recipient of this one.
    pub async fn left_for_recipient(&self, proposal: &Proposal, per_hour: u64) -> Result<u64> {
        transaction!(self.store, Kill, |tx| {
            let counted = tx.counted(&proposal.scope, proposal.recipient.as_deref()).await?;
            Ok(per_hour.saturating_sub(counted.to_recipient.len() as u64))
        })
    }

    /// The proposal that `file` would return in place of a new one.
    pub async fn find_duplicate(&self, dedupe: Dedupe<'_>) -> Result<Option<Proposal>> {
        transaction!(self.store, Kill, |tx| {
            tx.expire_proposals().await?;
            tx.find_duplicate(dedupe).await
        })
    }

    pub async fn file(&self, new: NewProposal, limits: ProposalLimits) -> Result<Filed> {
        transaction!(self.store, PowerLoss, |tx| {
            tx.expire_proposals().await?;
            let (agent, key) = (new.agent.as_deref(), new.intent.dedupe_key.as_deref());
            let dedupe = Dedupe { scope: &new.scope, agent, digest: &new.digest, key };
            if let Some(proposal) = tx.find_duplicate(dedupe).await? {
                return Ok(Filed { proposal, duplicate: true });
            }
            if let Some(after) = &new.intent.after {
                tx.require_viable(agent, after).await?;
            }
            tx.require_room_to_file(&new, limits).await?;
            let sql = "SELECT id FROM proposals WHERE digest = $1 AND scope = $2 \
                AND state NOT IN ('failed', 'withdrawn', 'expired') ORDER BY created DESC LIMIT 1";
            let repeats = tx.connection.fetch(sql, params![&new.digest, &new.scope]).await?.pop();
            let proposal = Proposal {
                id: keys::new_id()?,
                config: new.config,
                connection: new.connection,
                scope: new.scope,
                target: new.target,
                agent: new.agent,
                tool: new.tool,
                reason: new.intent.reason,
                effect: new.effect,
                preview: new.preview,
                fingerprint: new.fingerprint,
                recipient: new.recipient,
                after: new.intent.after,
                digest: new.digest,
                dedupe_key: new.intent.dedupe_key,
                repeats: repeats.map(|(id,): (String,)| id),
                state: State::Pending,
                created: tx.time(),
                expires: clock::timestamp(tx.now + DAY),
                approved: None,
                ended: None,
                result: None,
                explanation: None,
                decided_by: None,
                marker: None,
                lease: None,
            };
            tx.record_state(&proposal, "propose", None).await?;
            Ok(Filed { proposal, duplicate: false })
        })
    }
}
