//! Approved proposals whose effect is to let the agent do something once, within a time.

use jiff::Timestamp;
use leine_policy::Result;
use leine_policy::proposal::State;
use serde_json::{Value, json};

use super::{Dedupe, Proposal};
use crate::Ledger;
use crate::clock::{self, HOUR};

const UNTIL: &str = "usable_until";
const BY_DIGEST: &str = "SELECT body FROM proposals WHERE digest = $1 AND scope = $2 AND agent = $3 AND state = 'committed' AND sent > $4";

/// The result of the commit that issues a pass. `next` tells the agent how to use it, and
/// `matches` are the protected columns that the person let it match.
pub fn pass(next: &str, matches: &[String]) -> Value {
    json!({ UNTIL: clock::timestamp((clock::now() + HOUR) / 1_000_000 * 1_000_000), "used": false, "matches": matches, "next": next })
}

impl Proposal {
    /// None unless its commit has issued a pass.
    pub(super) fn is_usable_pass(&self, now: i64) -> Option<bool> {
        let result = self.result.as_ref().filter(|_| self.state == State::Committed)?;
        let until: Timestamp = result[UNTIL].as_str()?.parse().ok()?;
        Some(result["used"] == false && now < until.as_microsecond())
    }
}

impl Ledger {
    /// Uses up a pass for this operation. Of several callers, one gets true.
    /// `matches` are the protected columns that it would match now.
    pub async fn use_pass(
        &self,
        operation: Dedupe<'_>,
        matches: impl Future<Output = Result<Vec<String>>>,
    ) -> Result<bool> {
        let (agent, since) = (operation.agent.unwrap_or_default(), clock::now() - 2 * HOUR);
        let wanted = params![operation.digest, operation.scope, agent, since];
        // Nearly no call has one, and then needs no lock.
        if self.store.fetch::<(String,)>(BY_DIGEST, wanted).await?.is_empty() {
            return Ok(false);
        }
        let matches = json!(matches.await?);
        transaction!(self.store, PowerLoss, |tx| {
            let approved = tx.select(BY_DIGEST, wanted).await?;
            let Some(mut proposal) = approved.into_iter().find(|it| {
                it.is_usable_pass(tx.now) == Some(true)
                    && it.result.as_ref().is_some_and(|pass| pass["matches"] == matches)
            }) else {
                return Ok(false);
            };
            if let Some(result) = &mut proposal.result {
                result["used"] = true.into();
            }
            tx.record_state(&proposal, "use", None).await.map(|()| true)
        })
    }
}
