//! What a plugin says about itself. Like everything from a plugin, it is untrusted.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::Connection;
use crate::http::Service;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: String,
    pub description: String,
    pub tools: Vec<Tool>,
    /// Absent for a plugin that reaches a database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<Service>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A flat JSON Schema. The host adds the `connection` argument.
    pub input_schema: Map<String, Value>,
    pub needs: Need,
}

/// The right without which a tool is not listed. A call may propose only if its tool says so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    SqlRead,
    SqlPropose,
    SqlExport,
    /// A capability in `read` or `ask`.
    Read(String),
    /// A capability in `propose`.
    Propose(String),
}

impl Need {
    pub fn proposes(&self) -> bool {
        matches!(self, Self::SqlPropose | Self::SqlExport | Self::Propose(_))
    }

    pub fn is_met_by(&self, connection: &Connection) -> bool {
        let lists = |rights: &[String], name: &str| {
            rights.iter().any(|right| right == name || right == "*")
        };
        match self {
            Self::SqlRead => !connection.read.is_empty() || !connection.ask.is_empty(),
            Self::SqlPropose => !connection.propose.is_empty(),
            Self::SqlExport => connection.export.is_some(),
            Self::Read(name) => lists(&connection.read, name) || lists(&connection.ask, name),
            Self::Propose(name) => lists(&connection.propose, name),
        }
    }
}
