//! The audit chain, proposals, grants and limits that processes share.
//!
//! One implementation runs on SQLite in the home and on PostgreSQL. Every future is `Send` and may
//! be dropped midway, and all trouble with the store is a `ledger` refusal within a bounded time.

/// The values for a statement's `$1`, `$2` and so on.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::Param::from($value)),*] };
}

/// Runs `$body` under the ledger's lock, keeping its changes only if it returns `Ok`.
macro_rules! transaction {
    ($store:expr, $durability:ident, |$tx:ident| $body:expr) => {{
        let mut $tx = $store.begin($crate::store::Durability::$durability).await?;
        let result: leine_policy::Result<_> = async { $body }.await;
        $tx.end(result).await
    }};
}

mod approvers;
mod archive;
mod baselines;
mod budgets;
mod calls;
mod clock;
mod controls;
mod home;
mod keys;
mod proposals;
mod record;
mod requests;
mod scans;
mod search;
mod store;
#[cfg(test)]
mod tests;
mod tokens;
mod transfer;
mod vault;
mod verify;
mod windows;

use std::path::Path;
use std::sync::Arc;

use leine_policy::config::DatabaseUrl;

pub use approvers::Approver;
pub use budgets::Attempt;
pub use calls::{Call, CallOutcome, Ending, RecordId};
pub use proposals::{
    Commit, Dedupe, Filed, NewProposal, Proposal, ProposalFilter, ProposalLimits, pass,
};
pub use requests::AccessRequest;
pub use scans::Scanned;
pub use search::{Entry, Filter};
pub use tokens::Token;
pub use vault::StandIn;
pub use verify::Verified;

use home::Home;
use store::{Location, Presence, Store};

/// A handle on the ledger. Clones share one connection, which opens on first use.
#[derive(Clone)]
pub struct Ledger {
    home: Home,
    /// The embedded store, which alone says what is accepted on this machine.
    local: Arc<Store>,
    /// The shared store, or else the same as `local`.
    store: Arc<Store>,
}

impl Ledger {
    /// `shared` is a PostgreSQL database and its password.
    pub fn new(home: &Path, shared: Option<(DatabaseUrl, Option<String>)>) -> Self {
        let home = Home::new(home);
        let local = Arc::new(Store::new(Location::Embedded(home.clone(), Presence::default())));
        let store = match shared {
            Some((url, password)) => Arc::new(Store::new(Location::Shared(url, password))),
            None => local.clone(),
        };
        Self { home, local, store }
    }

    /// The embedded ledger of the same home.
    ///
    /// Its `controls` say whether a guard.toml is accepted, before the password of a shared ledger
    /// may be resolved, and its passphrases are the ones that `accept` takes.
    pub fn local(&self) -> Self {
        Self { store: self.local.clone(), ..self.clone() }
    }

    pub fn is_shared(&self) -> bool {
        !Arc::ptr_eq(&self.local, &self.store)
    }
}
