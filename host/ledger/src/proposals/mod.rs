//! The life of a proposal, whatever its effect.

mod commit;
mod filing;
mod passes;
mod rows;

use jiff::Timestamp;
use leine_policy::config::Limits;
use leine_policy::proposal::{Preview, State};
use leine_policy::text::prefix;
use leine_policy::{Error, Result, Rule};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use commit::Commit;
pub use filing::{Dedupe, Filed, NewProposal};
pub use passes::pass;

use crate::store::{Param, decode};
use crate::{Approver, Ledger, clock};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub id: String,
    /// The path of its guard.toml.
    pub config: String,
    pub connection: String,
    pub scope: String,
    pub target: String,
    pub agent: Option<String>,
    pub tool: String,
    pub reason: String,
    pub effect: Value,
    pub preview: Preview,
    pub fingerprint: String,
    pub recipient: Option<String>,
    pub after: Option<String>,
    pub digest: String,
    pub dedupe_key: Option<String>,
    /// For the reviewer: an earlier proposal with the same payload, possibly another agent's.
    pub repeats: Option<String>,
    pub state: State,
    pub created: Timestamp,
    pub expires: Timestamp,
    /// When its commit began.
    pub approved: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// What a commit returned.
    pub result: Option<Value>,
    /// Why it was rejected, failed or is unknown.
    pub explanation: Option<String>,
    pub decided_by: Option<String>,
    /// What the backend can later be asked about the commit, such as a transaction id.
    pub marker: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lease: Option<commit::Lease>,
}

/// Every part that is set must match.
#[derive(Clone, Debug, Default)]
pub struct ProposalFilter {
    pub config: Option<String>,
    pub agent: Option<String>,
    pub state: Option<State>,
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct ProposalLimits {
    pub per_hour: u64,
    pub per_recipient_per_hour: u64,
}

impl From<&Limits> for ProposalLimits {
    fn from(limits: &Limits) -> Self {
        Self {
            per_hour: limits.proposals_per_hour,
            per_recipient_per_hour: limits.per_recipient_per_hour,
        }
    }
}

impl Proposal {
    /// Decodes a stored proposal, which expires by the clock, before anybody writes that down.
    fn read(body: &str, now: i64) -> Result<Self> {
        let mut proposal: Self = decode(body)?;
        let expires = proposal.expires.as_microsecond();
        if proposal.state == State::Pending && expires <= now {
            proposal.end(State::Expired, None, expires);
        }
        Ok(proposal)
    }

    pub(crate) fn end(&mut self, state: State, explanation: Option<&str>, at: i64) {
        self.state = state;
        self.explanation = explanation.map(|text| prefix(text, 4000).to_owned());
        self.ended = Some(clock::timestamp(at));
        self.lease = None;
    }

    /// Whether it has ended, certainly without effect.
    fn came_to_nothing(&self) -> bool {
        matches!(self.state, State::Failed | State::Rejected | State::Withdrawn | State::Expired)
    }

    fn require_pending(&self) -> Result<()> {
        if self.state == State::Pending {
            return Ok(());
        }
        let rule = if self.state == State::Expired { Rule::Expired } else { Rule::Parameter };
        Err(rule.refuse(
            format!("proposal `{}` is {}", self.id, self.state.name()),
            "only a pending proposal can be approved, rejected or withdrawn",
        ))
    }
}

fn no_such(id: &str) -> Error {
    Rule::Parameter.refuse(
        format!("there is no proposal `{}`", prefix(id, 64)),
        "use the id that was returned when it was proposed",
    )
}

impl Ledger {
    /// Any agent's proposal, for a reviewer.
    pub async fn proposal(&self, id: &str) -> Result<Proposal> {
        let row = self.store.fetch::<(String,)>(rows::BY_ID, params![id]).await?.pop();
        Proposal::read(&row.ok_or_else(|| no_such(id))?.0, clock::now())
    }

    /// One of `agent`'s own proposals. Those of others do not exist for it.
    pub async fn proposal_of(&self, agent: Option<&str>, id: &str) -> Result<Proposal> {
        let proposal = self.proposal(id).await?;
        if proposal.agent.as_deref() == agent { Ok(proposal) } else { Err(no_such(id)) }
    }

    /// Newest first.
    pub async fn proposals(&self, filter: &ProposalFilter) -> Result<Vec<Proposal>> {
        let now = clock::now();
        let mut sql = "SELECT body FROM proposals WHERE ".to_owned();
        sql += &match filter.state {
            None => "TRUE".into(),
            Some(State::Pending) => format!("state = 'pending' AND expires > {now}"),
            Some(State::Expired) => format!("state IN ('pending', 'expired') AND expires <= {now}"),
            Some(state) => format!("state = '{}'", state.name()),
        };
        let mut params = Vec::new();
        for (column, value) in [("config", &filter.config), ("agent", &filter.agent)] {
            let Some(value) = value else { continue };
            params.push(Param::from(value));
            sql += &format!(" AND {column} = ${}", params.len());
        }
        let limit = filter.limit.unwrap_or(usize::MAX).min(i64::MAX as usize);
        sql += &format!(" ORDER BY created DESC LIMIT {limit}");
        let rows: Vec<(String,)> = self.store.fetch(&sql, &params).await?;
        rows.iter().map(|(body,)| Proposal::read(body, now)).collect()
    }

    /// Takes back one of `agent`'s own proposals. Doing so twice is harmless.
    pub async fn withdraw(&self, agent: Option<&str>, id: &str) -> Result<Proposal> {
        transaction!(self.store, PowerLoss, |tx| {
            let mut proposal = tx.proposal_of(agent, id).await?;
            if proposal.state != State::Withdrawn {
                proposal.require_pending()?;
                proposal.end(State::Withdrawn, None, tx.now);
                tx.conclude(&proposal, "withdraw", None).await?;
            }
            Ok(proposal)
        })
    }

    /// Needs no passphrase, as it widens nothing; `by` only names who did it.
    pub async fn reject(&self, id: &str, reason: &str, by: Option<&Approver>) -> Result<Proposal> {
        transaction!(self.store, PowerLoss, |tx| {
            let mut proposal = tx.proposal(id).await?;
            proposal.require_pending()?;
            proposal.end(State::Rejected, Some(reason).filter(|text| !text.is_empty()), tx.now);
            proposal.decided_by = by.map(|by| by.name().to_owned());
            let by = by.map_or("", Approver::name);
            tx.conclude(&proposal, "reject", Some(by)).await?;
            Ok(proposal)
        })
    }
}
