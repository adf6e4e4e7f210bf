//! The tool list, which follows from guard.toml alone.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use leine_policy::manifest::{Need, Tool};
use serde_json::{Map, Value, json};

use crate::link::Link;

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub schema: Map<String, Value>,
    /// False if it files or withdraws something, which still changes no backend.
    pub only_reads: bool,
    /// Whether its answers carry text from outside the organisation's own database.
    pub is_open_world: bool,
}

static PROPOSE_READ: LazyLock<Tool> = LazyLock::new(|| {
    Tool {
    name: "db_propose_read".into(),
    description: "Asks a person to let one refused read through: a larger scan, or an exact match on a masked column. \
        Once it is committed, the same statement passes db_query once."
        .into(),
    input_schema: Map::from_iter([
        ("type".into(), json!("object")),
        ("properties".into(), json!({ "sql": { "type": "string" }, "reason": { "type": "string" } })),
        ("required".into(), json!(["sql", "reason"])),
    ]),
    needs: Need::SqlAsk,
}
});

/// Its plugin's, and the host's own that goes with `db_query`.
pub fn tools_of(link: &Link) -> impl Iterator<Item = &Tool> {
    let manifest = link.plugin.as_ref().ok().map(|plugin| plugin.manifest());
    let asking = manifest.and_then(|it| it.tool("db_query")).map(|_| &*PROPOSE_READ);
    manifest.into_iter().flat_map(|it| &it.tools).chain(asking)
}

/// Sorted by name.
pub fn list_tools(links: &[Arc<Link>]) -> Vec<Listed> {
    let mut tools: BTreeMap<&str, (Listed, Vec<&str>)> = BTreeMap::new();
    for link in links {
        let offered = tools_of(link);
        for tool in offered.filter(|tool| tool.needs.is_met_by(&link.connection)) {
            let listed = || Listed {
                name: tool.name.clone(),
                description: tool.description.clone(),
                schema: tool.input_schema.clone(),
                only_reads: !tool.needs.proposes(),
                is_open_world: matches!(tool.needs, Need::Read(_) | Need::Propose(_)),
            };
            tools
                .entry(&tool.name)
                .or_insert_with(|| (listed(), Vec::new()))
                .1
                .push(&link.connection.name);
        }
    }
    let mut listed: Vec<_> = tools
        .into_values()
        .map(|(tool, connections)| with_connection(tool, &connections))
        .collect();
    let proposes = listed.iter().any(|tool| !tool.only_reads);
    listed.extend(host_tools(proposes, links.iter().any(|link| !link.connection.ask.is_empty())));
    listed.sort_by(|a, b| a.name.cmp(&b.name));
    listed
}

fn with_connection(mut tool: Listed, connections: &[&str]) -> Listed {
    tool.schema.entry("properties").or_insert_with(|| json!({}))["connection"] =
        json!({ "type": "string", "enum": connections });
    if connections.len() > 1
        && let Some(required) =
            tool.schema.entry("required").or_insert_with(|| json!([])).as_array_mut()
    {
        required.push("connection".into());
    }
    tool
}

fn host_tools(proposes: bool, asks: bool) -> impl Iterator<Item = Listed> {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let id = text("The proposal's id");
    let wait =
        json!({ "type": "integer", "description": "Seconds to wait for a decision, at most 50" });
    let tools = [
        (
            true,
            "connections",
            true,
            "Lists the connections with their purpose, rights, limits, expiry and status.",
            json!({}),
            json!([]),
        ),
        (
            proposes,
            "proposal_status",
            true,
            "Gives a proposal's state, and its result or the reviewer's reason for rejecting it. Only a person can commit one.",
            json!({ "id": id, "wait": wait }),
            json!(["id"]),
        ),
        (
            proposes,
            "proposal_withdraw",
            false,
            "Takes back a pending proposal.",
            json!({ "id": id }),
            json!(["id"]),
        ),
        (
            asks,
            "request_access",
            false,
            "Asks a person for timed access to a table or capability that a connection lists under `ask`.",
            json!({ "connection": text("The connection's name"), "name": text("The table or capability"), "reason": text("Why it is needed") }),
            json!(["connection", "name", "reason"]),
        ),
    ];
    tools.into_iter().filter(|tool| tool.0).map(
        |(_, name, only_reads, description, properties, required)| {
            let members =
                [("type", json!("object")), ("properties", properties), ("required", required)];
            let schema = members
                .into_iter()
                .filter(|(_, value)| *value != json!([]))
                .map(|(key, value)| (key.to_owned(), value));
            Listed {
                name: name.into(),
                description: description.into(),
                schema: schema.collect(),
                only_reads,
                is_open_world: false,
            }
        },
    )
}
