//! What a proposal is, whatever its effect, and how it is shown.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What every proposal carries besides its effect.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    pub reason: String,
    pub dedupe_key: Option<String>,
    /// The id of a proposal that must commit first.
    pub after: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Committing,
    Committed,
    Failed,
    Unknown,
    Rejected,
    Withdrawn,
    Expired,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Committing => "committing",
            Self::Committed => "committed",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
            Self::Rejected => "rejected",
            Self::Withdrawn => "withdrawn",
            Self::Expired => "expired",
        }
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Committing)
    }
}

/// An effect as the agent or the reviewer sees it. Parts that do not apply are empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preview {
    /// The SQL statements, or the method and path of a request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub statements: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<TableChange>,
    /// What cascades and triggers touch besides `changes`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub side_effects: Vec<SideEffect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recipient: Option<String>,
    /// A message as its recipient will read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// A request's other parameters, or an export's file and row count.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub details: serde_json::Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Preview {
    /// The effect in a few words.
    pub fn summary(&self) -> String {
        let changes = self.changes.iter().map(|change| {
            let verb = match change.rows.first() {
                Some(RowChange { before: None, .. }) => "insert",
                Some(RowChange { after: None, .. }) => "delete",
                _ => "update",
            };
            let count = change.rows.len();
            format!("{verb} {count} row{} in {}", if count == 1 { "" } else { "s" }, change.table)
        });
        let mut parts: Vec<_> =
            changes.chain(self.recipient.iter().map(|to| format!("send to {to}"))).collect();
        if parts.is_empty() {
            parts.extend(
                self.statements
                    .first()
                    .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")),
            );
        }
        crate::text::prefix(&parts.join(", "), 100).to_owned()
    }
}

/// The rows that one statement changes in its own table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableChange {
    pub table: String,
    pub columns: Vec<String>,
    pub rows: Vec<RowChange>,
    /// Columns that the statement assigns, which matters where both sides read `[masked]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assigned: Vec<String>,
}

/// An insert has no `before`, a delete no `after`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowChange {
    pub before: Option<Vec<Value>>,
    pub after: Option<Vec<Value>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SideEffect {
    pub table: String,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

/// How an attempt to commit ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It took effect. The value is what the agent is told, such as a row count.
    Committed(Value),
    /// It certainly took no effect.
    Failed(String),
    /// It may have taken effect, so it is never tried again.
    Unknown(String),
}
