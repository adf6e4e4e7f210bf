//! Pausing, grants and acceptance.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use leine_policy::Result;
use leine_policy::rights::{Acceptance, Controls, Grant};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::record::{Record, sha256};
use crate::store::Transaction;
use crate::{Approver, Ledger, keys};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredControls(#[serde(with = "Fields")] pub Controls);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Controls")]
struct Fields {
    has_passphrase: bool,
    paused: bool,
    grants: Vec<Grant>,
    accepted: BTreeMap<String, Acceptance>,
}

/// Whoever edits guard.toml chooses the shared ledger, so that ledger can accept nothing, and its
/// lack of a passphrase counts for nothing.
pub(crate) fn in_force<'a>(stored: &'a Controls, local: Option<&Controls>) -> Cow<'a, Controls> {
    let Some(local) = local else { return Cow::Borrowed(stored) };
    Cow::Owned(Controls {
        has_passphrase: stored.has_passphrase || local.has_passphrase,
        paused: stored.paused || local.paused,
        grants: stored.grants.clone(),
        accepted: local.accepted.clone(),
    })
}

impl Transaction<'_> {
    /// Changes the controls together with a record, which is what tells other processes.
    pub(crate) async fn change_controls(
        &mut self,
        record: Record,
        change: impl FnOnce(&mut Controls),
    ) -> Result<()> {
        let now = self.time();
        let mut controls = Controls::clone(&self.cache().controls);
        controls.grants.retain(|grant| grant.until > now);
        change(&mut controls);
        self.save("controls", &StoredControls(controls)).await?;
        self.restamp().await?;
        self.append(record).await.map(drop)
    }

    /// Makes every process read the controls again.
    pub(crate) async fn restamp(&mut self) -> Result<()> {
        let sql = "UPDATE head SET stamp = $1 \
            WHERE EXISTS (SELECT 1 FROM documents WHERE name = 'controls')";
        let stamp = i64::from_le_bytes(keys::random()?);
        self.connection.execute(sql, params![stamp]).await.map(drop)
    }
}

impl Ledger {
    /// The controls as they are now.
    pub async fn controls(&self) -> Result<Controls> {
        let local = self.local_controls().await?;
        let stored = self.store.controls().await?;
        if stored.has_passphrase && local.as_ref().is_some_and(|local| !local.has_passphrase) {
            self.adopt_approvers().await?;
        }
        Ok(in_force(&stored, local.as_deref()).into_owned())
    }

    /// The home's controls, if they are not the store's.
    pub(crate) async fn local_controls(&self) -> Result<Option<Arc<Controls>>> {
        if self.is_shared() { Box::pin(self.local.controls()).await.map(Some) } else { Ok(None) }
    }

    pub async fn pause(&self) -> Result<()> {
        transaction!(self.store, PowerLoss, |tx| {
            let record = Record::decision("pause", None, json!({}));
            tx.change_controls(record, |controls| controls.paused = true).await
        })
    }

    /// Lifts a pause of the shared ledger and one of this home alike.
    pub async fn resume(&self, by: &Approver) -> Result<()> {
        let is_home_paused = self.local_controls().await?.is_some_and(|local| local.paused);
        for store in [&self.store].into_iter().chain(is_home_paused.then_some(&self.local)) {
            transaction!(store, PowerLoss, |tx| {
                tx.require(by).await?;
                let record = Record::decision("resume", Some(by.name()), json!({}));
                tx.change_controls(record, |controls| controls.paused = false).await
            })?;
        }
        Ok(())
    }

    /// Replaces an earlier grant of the same thing, and settles the requests that it answers.
    pub async fn grant(&self, grant: Grant, by: &Approver) -> Result<()> {
        transaction!(self.store, PowerLoss, |tx| {
            tx.require(by).await?;
            tx.settle_requests(&grant).await?;
            let detail = json!({ "name": grant.name, "until": grant.until });
            let record = Record::decision("grant", Some(by.name()), detail)
                .about(&grant.scope, grant.agent.as_deref());
            let replace = |controls: &mut Controls| {
                controls.grants.retain(|old| Grant { until: grant.until, ..old.clone() } != grant);
                controls.grants.push(grant.clone());
            };
            tx.change_controls(record, replace).await
        })
    }

    /// Ends the live grants in `scope`, all or those of one name, and returns them.
    pub async fn revoke(&self, scope: &str, name: Option<&str>) -> Result<Vec<Grant>> {
        transaction!(self.store, PowerLoss, |tx| {
            let mut revoked = Vec::new();
            let record =
                Record::decision("revoke", None, json!({ "name": name })).about(scope, None);
            let remove = |controls: &mut Controls| {
                revoked.extend(controls.grants.extract_if(.., |grant| {
                    grant.scope == scope
                        && name.is_none_or(|name| name.eq_ignore_ascii_case(&grant.name))
                }));
            };
            tx.change_controls(record, remove).await?;
            Ok(revoked)
        })
    }

    /// Puts a guard.toml into force in this home. `by` must hold for [`Ledger::local`].
    pub async fn accept(&self, path: &str, acceptance: Acceptance, by: &Approver) -> Result<()> {
        let detail = json!({ "config": path, "sha256": sha256(&acceptance.text) });
        let record = || Record::decision("accept", Some(by.name()), detail.clone());
        transaction!(self.local, PowerLoss, |tx| {
            tx.require(by).await?;
            let put = |controls: &mut Controls| {
                controls.accepted.insert(path.to_owned(), acceptance);
            };
            tx.change_controls(record(), put).await
        })?;
        if self.is_shared() {
            transaction!(self.store, PowerLoss, |tx| tx.append(record()).await)?;
        }
        Ok(())
    }
}
