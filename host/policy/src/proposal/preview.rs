//! An effect as the agent or the reviewer sees it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Parts that do not apply are empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preview {
    /// What the rest does not show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// The SQL statements, or the method and path of a request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub statements: Vec<String>,
    /// The rows that the statements themselves change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<TableChange>,
    /// Those that cascades and triggers change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub indirect: Vec<TableChange>,
    /// The counts of `indirect`, by table.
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
    /// How many pages the changed rows fill.
    #[serde(skip)]
    pub pages: usize,
    /// Whether rows, columns or text were left out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Cascade,
    Trigger,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

/// The rows that change in one table, for one cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableChange {
    pub table: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Of all its rows. None if `rows` has them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
    /// The columns that tell its rows apart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// The key and what changes; all of them if rows come or go.
    pub columns: Vec<String>,
    pub rows: Vec<RowChange>,
    /// Columns that the statement assigns, which matters where both sides read `[masked]`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assigned: Vec<String>,
    /// For many rows, what happens to each column.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub summary: Vec<ColumnSummary>,
}

/// An insert has no `before`, a delete no `after`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowChange {
    pub before: Option<Vec<Value>>,
    pub after: Option<Vec<Value>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnSummary {
    pub column: String,
    /// How many rows gain, lose or change a value in it.
    pub rows: u64,
    /// The values, or their range. Empty where there are none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub before: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub after: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SideEffect {
    pub table: String,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Counts {
    pub fn total(self) -> u64 {
        self.inserted + self.updated + self.deleted
    }

    /// Counts a row by the sides that it has.
    pub fn add_row(&mut self, has_before: bool, has_after: bool) {
        match (has_before, has_after) {
            (false, _) => self.inserted += 1,
            (_, false) => self.deleted += 1,
            _ => self.updated += 1,
        }
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

impl TableChange {
    pub fn counts(&self) -> Counts {
        self.counts.unwrap_or_else(|| {
            let mut counts = Counts::default();
            self.rows
                .iter()
                .for_each(|row| counts.add_row(row.before.is_some(), row.after.is_some()));
            counts
        })
    }

    pub fn has_deletions(&self) -> bool {
        self.counts().deleted > 0
    }
}

impl RowChange {
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "insert",
            (_, None) => "delete",
            _ => "update",
        }
    }
}

impl Preview {
    /// Its tables as a person should read them: deletions first, then what follows indirectly.
    pub fn tables(&self) -> Vec<&TableChange> {
        let mut tables: Vec<_> = self.changes.iter().chain(&self.indirect).collect();
        tables.sort_by_key(|table| {
            (!table.has_deletions(), table.has_deletions() == table.cause.is_some())
        });
        tables
    }
}
