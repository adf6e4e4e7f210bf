//! `[agents.NAME]`: a caller's share of the connections.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Config, Connection};
use crate::{Result, Rule};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    #[serde(default)]
    pub why: String,
    /// Connections that the agent has with all their rights.
    #[serde(default)]
    pub connections: Vec<String>,
    /// Connections of which it has only the listed rights.
    #[serde(default)]
    pub rights: BTreeMap<String, AgentRights>,
}

/// Each entry must lie within the same list of the connection.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentRights {
    pub read: Vec<String>,
    pub ask: Vec<String>,
    pub propose: Vec<String>,
    pub export: bool,
}

impl Config {
    /// The connections as `agent` has them.
    pub fn connections_for(&self, agent: Option<&str>) -> Result<Vec<Connection>> {
        if agent.is_none() && self.agents.is_empty() {
            return Ok(self.connections.values().cloned().collect());
        }
        let Some(agent) = agent.and_then(|name| self.agents.get(name)) else {
            let names: Vec<_> = self.agents.keys().map(String::as_str).collect();
            return Err(Rule::NotGranted.refuse(
                agent.map_or("guard.toml defines agents, and none was named".into(), |name| {
                    format!("guard.toml has no `[agents.{name}]`")
                }),
                match names.is_empty() {
                    true => "add it, or leave out `--agent`".into(),
                    false => format!("give `--agent` one of: {}", names.join(", ")),
                },
            ));
        };
        Ok(self.connections.values().filter_map(|connection| agent.narrow(connection)).collect())
    }
}

impl Agent {
    fn narrow(&self, connection: &Connection) -> Option<Connection> {
        let Some(rights) = self.rights.get(&connection.name) else {
            return self.connections.contains(&connection.name).then(|| connection.clone());
        };
        Some(Connection {
            read: rights.read.clone(),
            ask: rights.ask.clone(),
            propose: rights.propose.clone(),
            export: connection.export.clone().filter(|_| rights.export),
            withheld: connection.ask.clone(),
            ..connection.clone()
        })
    }

    /// The first entry that names no connection or reaches beyond one.
    pub(super) fn check(&self, connections: &BTreeMap<String, Connection>) -> Result<(), String> {
        for name in self.connections.iter().chain(self.rights.keys()) {
            let connection =
                connections.get(name).ok_or_else(|| format!("there is no connection `{name}`"))?;
            let Some(rights) = self.rights.get(name) else { continue };
            let lists = [
                ("read", &rights.read, &connection.read),
                ("ask", &rights.ask, &connection.ask),
                ("propose", &rights.propose, &connection.propose),
            ];
            for (key, wanted, granted) in lists {
                let covered = |entry: &&String| {
                    granted.iter().any(|right| crate::rights::covers(right, entry))
                };
                if let Some(entry) = wanted.iter().find(|entry| !covered(entry)) {
                    return Err(format!("`{entry}` is not within `{key}` of connection `{name}`"));
                }
            }
        }
        Ok(())
    }
}
