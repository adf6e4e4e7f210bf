//! Whether a connection is open, and what its lists and the live grants allow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Connection;
use crate::text::{nearest, wildcard};
use crate::{Result, Rule};

/// The name of the grant that lifts the limits on scans. `ask` need not list it.
pub const SCANS: &str = "limits.scan_rows";

/// What people have decided, as the ledger holds it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controls {
    pub has_passphrase: bool,
    pub paused: bool,
    pub grants: Vec<Grant>,
    /// By the absolute path of a guard.toml.
    pub accepted: BTreeMap<String, Acceptance>,
}

/// Timed access to an entry of `ask`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// See [`Connection::scope`].
    pub scope: String,
    pub name: String,
    /// None is every agent.
    pub agent: Option<String>,
    pub until: Timestamp,
}

/// The version of a guard.toml that a person put into force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    /// The file itself, for showing what has changed since.
    pub text: String,
    pub outer_digest: String,
    pub connection_digests: BTreeSet<String>,
}

/// Which guard.toml a connection comes from, and in which version.
#[derive(Clone, Debug)]
pub struct Version {
    pub path: String,
    pub outer_digest: String,
    pub connection_digest: String,
}

impl Controls {
    /// Until a passphrase is set, nobody could accept anything, so everything counts as accepted.
    pub fn accepts(&self, version: &Version) -> bool {
        !self.has_passphrase
            || self.accepted.get(&version.path).is_some_and(|accepted| {
                accepted.outer_digest == version.outer_digest
                    && accepted.connection_digests.contains(&version.connection_digest)
            })
    }
}

/// Proof that a connection was open at the time of a call. Every permit starts from one.
#[derive(Clone, Debug)]
pub struct Access<'a> {
    connection: &'a Connection,
    granted: Vec<String>,
    has_passphrase: bool,
    /// Whether a person has let one statement match any masked column.
    matches_any: bool,
    /// About how many rows the call has read.
    scanned: Arc<AtomicU64>,
}

/// Where a table or capability stands in `read` and `ask`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Readable,
    /// Listed in `ask`, with no live grant.
    OnRequest,
    Hidden,
}

impl<'a> Access<'a> {
    pub fn open(
        connection: &'a Connection,
        version: &Version,
        agent: Option<&str>,
        controls: &Controls,
        now: Timestamp,
    ) -> Result<Self> {
        let name = &connection.name;
        if controls.paused {
            return Err(
                Rule::Paused.refuse("a person has paused Leine", "ask them to run `leine resume`")
            );
        }
        if !controls.accepts(version) {
            return Err(Rule::NotAccepted.refuse(
                format!("connection `{name}` is new or has changed in guard.toml"),
                "ask a person to review the change with `leine accept`",
            ));
        }
        if connection.expires.has_passed(now) {
            return Err(Rule::Expired.refuse(
                format!("connection `{name}` expired at {}", connection.expires),
                format!("ask a person to extend `connections.{name}.expires` in guard.toml"),
            ));
        }
        let applies = |grant: &&Grant| {
            grant.until > now
                && (grant.agent.is_none() || grant.agent.as_deref() == agent)
                && grant.scope == connection.scope()
        };
        let granted =
            controls.grants.iter().filter(applies).map(|grant| grant.name.clone()).collect();
        Ok(Self {
            connection,
            granted,
            has_passphrase: controls.has_passphrase,
            matches_any: false,
            scanned: Arc::default(),
        })
    }

    /// Access to a connection that is open and has `granted`, for testing decisions.
    #[cfg(any(test, feature = "test-hooks"))]
    pub fn assumed(connection: &'a Connection, granted: &[&str]) -> Self {
        Self {
            connection,
            granted: granted.iter().map(|name| (*name).to_owned()).collect(),
            has_passphrase: true,
            matches_any: false,
            scanned: Arc::default(),
        }
    }

    pub fn connection(&self) -> &'a Connection {
        self.connection
    }

    /// The same access under `connection`, which is its own with other limits.
    pub fn under<'b>(&self, connection: &'b Connection, matches_any: bool) -> Access<'b> {
        let Self { granted, has_passphrase, scanned, .. } = self.clone();
        Access { connection, granted, has_passphrase, matches_any, scanned }
    }

    pub fn matches_any(&self) -> bool {
        self.matches_any
    }

    pub fn may_scan_freely(&self) -> bool {
        self.granted.iter().any(|name| name == SCANS)
    }

    pub(crate) fn note_scan(&self, rows: u64) {
        self.scanned.store(rows, Relaxed);
    }

    /// Counts from zero again.
    pub fn take_scanned(&self) -> u64 {
        self.scanned.swap(0, Relaxed)
    }

    /// `names` says whether an entry of a list names the table or capability in question.
    pub fn standing(&self, names: impl Fn(&str) -> bool) -> Standing {
        let listed = |list: &[String]| list.iter().any(|entry| names(entry));
        if listed(&self.connection.ask) {
            if listed(&self.granted) { Standing::Readable } else { Standing::OnRequest }
        } else if listed(&self.connection.read) && !listed(&self.connection.withheld) {
            Standing::Readable
        } else {
            Standing::Hidden
        }
    }

    /// Refuses unless `standing` lets the agent read `name`.
    pub fn require_readable(&self, name: &str, standing: Standing) -> Result<()> {
        let connection = &self.connection.name;
        match standing {
            Standing::Readable => Ok(()),
            Standing::OnRequest => Err(Rule::NotGranted.refuse(
                format!("`{name}` is readable only while a person grants it"),
                format!("call `request_access` with connection `{connection}`, name `{name}` and a reason"),
            )),
            Standing::Hidden => {
                let granted = self.connection.read.iter().filter(|entry| !entry.contains('*'));
                let meant = nearest(name, granted.map(String::as_str)).filter(|meant| *meant != name);
                let listing = if self.connection.database.is_some() { "db_tables" } else { "connections" };
                Err(Rule::NotGranted.refuse(
                    format!("`{name}` does not exist or is not granted"),
                    format!(
                        "{}use what `{listing}` lists, or have it added to `connections.{connection}.read`",
                        meant.map(|meant| format!("did you mean `{meant}`? otherwise ")).unwrap_or_default()
                    ),
                ))
            }
        }
    }

    /// Refuses unless `propose` lists `name` and a person could decide on the proposal.
    pub fn require_proposable(&self, name: &str, names: impl Fn(&str) -> bool) -> Result<()> {
        if !self.connection.propose.iter().any(|entry| names(entry)) {
            return Err(Rule::NotGranted.refuse(
                format!("proposals for `{name}` are not granted"),
                format!(
                    "have it added to `connections.{}.propose` in guard.toml",
                    self.connection.name
                ),
            ));
        }
        self.require_approver()
    }

    pub fn require_approver(&self) -> Result<()> {
        if self.has_passphrase {
            return Ok(());
        }
        Err(Rule::NoPassphrase.refuse(
            "nobody could approve this, as no passphrase is set",
            "ask a person to run `leine passphrase`",
        ))
    }
}

impl Connection {
    /// A grant, which reaches no further than `ask` and ends no later than the connection.
    pub fn grant(&self, name: &str, agent: Option<&str>, until: Timestamp) -> Result<Grant> {
        let lifts_scans = name == SCANS && self.database.is_some();
        if !lifts_scans && !self.ask.iter().any(|entry| covers(entry, name)) {
            return Err(Rule::NotGranted.refuse(
                format!("`connections.{}.ask` does not list `{name}`", self.name),
                "only what `ask` lists can be granted; anything else needs a change to guard.toml",
            ));
        }
        let until = self.expires.at().map_or(until, |closes| closes.min(until));
        Ok(Grant {
            scope: self.scope(),
            name: name.to_owned(),
            agent: agent.map(str::to_owned),
            until,
        })
    }
}

/// Whether the list entry `right` includes everything that `entry` names.
pub fn covers(right: &str, entry: &str) -> bool {
    let same_depth = right.matches('.').count() == entry.matches('.').count();
    right == "*"
        || (entry != "*" && same_depth && wildcard(&right.to_lowercase(), &entry.to_lowercase()))
}
