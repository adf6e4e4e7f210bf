//! What the page needs from the rest of Leine. Every string here is treated as untrusted.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use leine_policy::proposal::{Outcome, Preview, State};

/// The decisions that the terminal commands make too.
#[async_trait]
pub trait Desk: Send + Sync + 'static {
    /// What a right passphrase yields. The page forgets it when it locks.
    type Proof: Send + Sync + 'static;

    /// Checks the passphrase, and throttles wrong ones.
    async fn unlock(&self, approver: Option<&str>, passphrase: &str) -> DeskResult<Self::Proof>;

    /// Polled every two seconds, so it should reach no backend.
    async fn inbox(&self) -> DeskResult<Inbox>;

    /// Repeats the dry run of a pending proposal and reveals its values.
    async fn inspect(
        &self,
        proof: &Self::Proof,
        id: &str,
        page: Option<usize>,
    ) -> DeskResult<Inspection>;

    /// Commits, or fails with [`DeskError::Stale`] if the effect no longer matches `shown`.
    async fn approve(&self, proof: &Self::Proof, id: &str, shown: &str) -> DeskResult<Outcome>;

    async fn reject(&self, proof: &Self::Proof, id: &str, reason: &str) -> DeskResult<()>;

    async fn grant(&self, proof: &Self::Proof, request: &str, span: Duration) -> DeskResult<()>;

    async fn deny(&self, proof: &Self::Proof, request: &str) -> DeskResult<()>;

    async fn grants(&self) -> DeskResult<Vec<LiveGrant>>;

    async fn revoke(&self, proof: &Self::Proof, grant: &str) -> DeskResult<()>;

    /// Up to `limit` records that contain `search` and are numbered below `before`, newest first.
    async fn audit(
        &self,
        search: &str,
        before: Option<u64>,
        limit: usize,
    ) -> DeskResult<Vec<AuditRecord>>;

    async fn pause(&self, proof: &Self::Proof) -> DeskResult<()>;

    async fn resume(&self, proof: &Self::Proof) -> DeskResult<()>;
}

pub type DeskResult<T> = Result<T, DeskError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeskError {
    /// The effect changed after it was shown. Nothing was committed.
    Stale,
    /// Why it was not done, for the person to read.
    Refused(String),
}

/// What waits for a person.
#[derive(Clone, Debug, Default)]
pub struct Inbox {
    pub paused: bool,
    pub proposals: Vec<Proposal>,
    pub requests: Vec<AccessRequest>,
}

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub id: String,
    pub connection: String,
    pub target: String,
    pub agent: Option<String>,
    /// The effect in a few words, such as `update 2 rows in orders`.
    pub summary: String,
    pub reason: String,
    pub created: Timestamp,
    pub expires: Timestamp,
}

/// A proposal as it would commit now.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    pub proposal: Proposal,
    pub preview: Preview,
    /// Which page of a change's rows `preview` has. None for the overview.
    pub page: Option<usize>,
    /// Whether the dry run now gives something else than when it was proposed.
    pub differs: bool,
    /// Why it cannot commit now. It can still be rejected.
    pub problem: Option<String>,
    /// An earlier proposal with the same effect.
    pub repeats: Option<Related>,
    /// A proposal that must commit first.
    pub waits_on: Option<Related>,
    pub budget: Option<Budget>,
    /// An opaque fingerprint of `preview`, which comes back with the approval.
    pub shown: String,
}

#[derive(Clone, Debug)]
pub struct Related {
    pub id: String,
    pub state: State,
}

/// How many more messages the recipient may get this hour.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub left: u64,
    pub per_hour: u64,
}

#[derive(Clone, Debug, Default)]
pub struct AccessRequest {
    pub id: String,
    pub connection: String,
    pub target: String,
    pub agent: Option<String>,
    /// The table or capability.
    pub name: String,
    pub reason: String,
    pub created: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct LiveGrant {
    /// Opaque; it comes back in [`Desk::revoke`].
    pub id: String,
    pub connection: String,
    pub target: String,
    pub agent: Option<String>,
    pub name: String,
    pub until: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct AuditRecord {
    pub number: u64,
    pub at: Timestamp,
    /// The agent or the approver.
    pub actor: String,
    pub connection: String,
    pub action: String,
    /// The rule that refused it, if one did.
    pub refused: Option<String>,
    pub detail: String,
}
