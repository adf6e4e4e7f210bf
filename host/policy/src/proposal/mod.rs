//! What a proposal is, whatever its effect, and how it is shown.

mod fitting;
mod headline;
mod preview;

pub use preview::{Cause, ColumnSummary, Counts, Preview, RowChange, SideEffect, TableChange};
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
