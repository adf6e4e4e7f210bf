//! One link of the audit chain.

use leine_policy::Result;
use leine_policy::text::prefix;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::store::{Connection, Param, storable};

const NAME_BYTES: usize = 256;
const TEXT_BYTES: usize = 16_384;

pub(crate) mod kind {
    /// A call that counts against `calls_per_minute`.
    pub const CALL: &str = "call";
    /// A call that ended before it could count.
    pub const UNCOUNTED: &str = "uncounted";
    pub const OUTCOME: &str = "outcome";
    /// What a person decided.
    pub const DECISION: &str = "decision";
    /// Any other change of state.
    pub const EVENT: &str = "event";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub seq: i64,
    #[serde(with = "hex")]
    pub hash: Vec<u8>,
}

/// A row of `audit`, in the order of its columns.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub seq: i64,
    pub at: i64,
    pub kind: String,
    /// In an outcome, the `seq` of its call.
    pub call: i64,
    pub outcome: String,
    pub connection: String,
    pub tool: String,
    pub agent: String,
    pub micros: i64,
    pub rule: String,
    pub scope: String,
    /// The client of a call, or the approver of a decision.
    pub actor: String,
    /// What a call asks of its backend. In an outcome, the call's arguments with less hidden.
    pub operation: String,
    /// A call's arguments, an outcome's rights, or what a decision was about.
    pub detail: String,
    #[serde(with = "hex")]
    pub hash: Vec<u8>,
}

#[rustfmt::skip]
pub(crate) type Columns = (
    i64, i64, String, i64, String, String, String, String, i64, String, String, String, String,
    String, Vec<u8>,
);

impl From<Columns> for Record {
    #[rustfmt::skip]
    fn from(columns: Columns) -> Self {
        let (seq, at, kind, call, outcome, connection, tool, agent, micros, rule, scope, actor,
            operation, detail, hash) = columns;
        Self { seq, at, kind, call, outcome, connection, tool, agent, micros, rule, scope, actor,
            operation, detail, hash }
    }
}

impl Record {
    pub const WIDTH: usize = 15;

    pub fn event(action: &str, detail: Value) -> Self {
        Self {
            kind: kind::EVENT.into(),
            tool: action.into(),
            outcome: "ok".into(),
            detail: text(&detail.to_string()),
            ..Self::default()
        }
    }

    /// `by` is none for a decision that only narrows and so needs no passphrase.
    pub fn decision(action: &str, by: Option<&str>, detail: Value) -> Self {
        let actor = name(by.unwrap_or_default());
        Self { kind: kind::DECISION.into(), actor, ..Self::event(action, detail) }
    }

    /// Files the record under a scope, which starts with the name of its connection.
    pub fn about(self, scope: &str, agent: Option<&str>) -> Self {
        Self {
            connection: name(scope.split(' ').next().unwrap_or_default()),
            scope: storable(scope).into(),
            agent: name(agent.unwrap_or_default()),
            ..self
        }
    }

    pub fn params(&self) -> [Param<'_>; Self::WIDTH] {
        [
            self.seq.into(),
            self.at.into(),
            (&self.kind).into(),
            self.call.into(),
            (&self.outcome).into(),
            (&self.connection).into(),
            (&self.tool).into(),
            (&self.agent).into(),
            self.micros.into(),
            (&self.rule).into(),
            (&self.scope).into(),
            (&self.actor).into(),
            (&self.operation).into(),
            (&self.detail).into(),
            (&self.hash).into(),
        ]
    }

    /// The hash over the previous hash and every column but the last.
    pub fn digest(&self, previous: &[u8]) -> Vec<u8> {
        let mut hasher = Sha256::new_with_prefix(previous);
        for param in self.params() {
            match param {
                Param::Integer(value) => hasher.update(value.to_be_bytes()),
                Param::Text(value) => {
                    hasher.update((value.len() as u64).to_be_bytes());
                    hasher.update(value.as_bytes());
                }
                Param::Bytes(_) => {}
            }
        }
        hasher.finalize().to_vec()
    }

    pub fn seal(&mut self, after: &Head, now: i64) {
        self.seq = after.seq + 1;
        self.at = now;
        self.hash = self.digest(&after.hash);
    }

    /// The next records after `seq`, few enough to hold in memory.
    pub async fn page(connection: &mut Connection, seq: i64) -> Result<Vec<Self>> {
        let sql = "SELECT * FROM audit WHERE seq > $1 ORDER BY seq LIMIT 1000";
        let rows: Vec<Columns> = connection.fetch(sql, params![seq]).await?;
        Ok(rows.into_iter().map(Self::from).collect())
    }
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(crate) fn name(value: &str) -> String {
    capped(value, NAME_BYTES)
}

pub(crate) fn text(value: &str) -> String {
    capped(value, TEXT_BYTES)
}

fn capped(value: &str, bytes: usize) -> String {
    let kept = storable(prefix(value, bytes));
    if value.len() <= bytes {
        return kept.into();
    }
    format!("{kept}… [cut from {} bytes with sha256 {}]", value.len(), sha256(value))
}
