//! What a plugin says about itself. Like everything from a plugin, it is untrusted.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::Connection;
use crate::http::Service;

/// The host's own tools, whose names no plugin may take.
pub const HOST_TOOLS: &[&str] =
    &["connections", "proposal_status", "proposal_withdraw", "request_access"];

/// The latest format that this Leine reads. Raise it with any new key or value, routes included.
pub const FORMAT: u64 = 1;

const MAX_BYTES: usize = 256_000;
const MAX_TOOLS: usize = 64;
/// The longest tool name that every client accepts.
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(default = "first_format")]
    pub format: u64,
    pub name: String,
    pub description: String,
    pub tools: Vec<Tool>,
    /// Absent for a plugin that reaches a database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<Service>,
}

/// The one key that every format has. Leine 0.1.0 built plugins without it.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Header {
    #[serde(default = "first_format")]
    format: u64,
}

fn first_format() -> u64 {
    1
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ManifestError {
    #[error(
        "it needs a later Leine: its manifest has format {0}, and this Leine reads formats up to {FORMAT}"
    )]
    LaterFormat(u64),
    /// The cause may quote the plugin's text.
    #[error("its manifest is invalid: {0}")]
    Invalid(String),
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
    /// That of the host's own tool, which asks a person to let a read through.
    #[serde(skip)]
    SqlAsk,
    /// A capability in `read` or `ask`.
    Read(String),
    /// A capability in `propose`.
    Propose(String),
}

impl Manifest {
    /// Reads and checks a manifest.
    pub fn parse(json: &[u8]) -> Result<Self, ManifestError> {
        if json.len() > MAX_BYTES {
            return Err(ManifestError::Invalid(format!("it is larger than {MAX_BYTES} bytes")));
        }
        let invalid = |error: serde_json::Error| ManifestError::Invalid(error.to_string());
        // The format is read first, or a later format's keys would be reported as mistakes.
        let Header { format } = serde_json::from_slice(json).map_err(invalid)?;
        if format > FORMAT {
            return Err(ManifestError::LaterFormat(format));
        }
        let manifest: Self = serde_json::from_slice(json).map_err(invalid)?;
        manifest.check().map_err(ManifestError::Invalid)?;
        Ok(manifest)
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    fn check(&self) -> Result<(), String> {
        if self.format == 0 {
            return Err("`format` starts at 1".into());
        }
        let name = &self.name;
        check_name(name)?;
        check_description(name, &self.description)?;
        if !(1..=MAX_TOOLS).contains(&self.tools.len()) {
            return Err(format!("it must list 1 to {MAX_TOOLS} tools"));
        }
        let start = tool_prefix(name);
        for (index, tool) in self.tools.iter().enumerate() {
            tool.check(&start)?;
            if self.tools[..index].iter().any(|earlier| earlier.name == tool.name) {
                return Err(format!("the tool `{}` is listed twice", tool.name));
            }
            self.check_need(tool)?;
        }
        self.http.iter().try_for_each(Service::check)
    }

    /// A misspelt capability would otherwise just keep the tool off the list.
    fn check_need(&self, tool: &Tool) -> Result<(), String> {
        let service = self.http.as_ref();
        let (key, capability, declared) = match &tool.needs {
            Need::Read(name) => ("read", name, service.map(Service::read_capabilities)),
            Need::Propose(name) => ("propose", name, service.map(Service::propose_capabilities)),
            Need::SqlRead | Need::SqlPropose | Need::SqlExport | Need::SqlAsk => return Ok(()),
        };
        if declared.is_some_and(|declared| declared.contains(capability.as_str())) {
            return Ok(());
        }
        Err(format!("`{}` needs `{capability}`, which no route has as its `{key}`", tool.name))
    }
}

impl Tool {
    /// The schemas of the tool's arguments, by name.
    pub fn arguments(&self) -> Option<&Map<String, Value>> {
        self.input_schema.get("properties")?.as_object()
    }

    fn check(&self, start: &str) -> Result<(), String> {
        let name = &self.name;
        if HOST_TOOLS.contains(&name.as_str()) {
            return Err(format!("the tool `{name}` is one of Leine's own"));
        }
        if !name.starts_with(start) || !is_word(name, b"-_") {
            return Err(format!(
                "the tool `{name}` must start with `{start}` and hold at most {MAX_NAME} of a-z, 0-9, `-` and `_`"
            ));
        }
        check_description(name, &self.description)?;
        let schema = &self.input_schema;
        let is_flat = schema.get("type").is_some_and(|kind| kind == "object")
            && ["$defs", "$ref", "allOf", "anyOf", "oneOf"]
                .iter()
                .all(|key| !schema.contains_key(*key));
        match self.arguments().filter(|_| is_flat) {
            None => Err(format!("the schema of `{name}` must be a flat object with `properties`")),
            Some(arguments) if arguments.contains_key("connection") => {
                Err(format!("`{name}` declares the argument `connection`, which the host adds"))
            }
            Some(_) => Ok(()),
        }
    }
}

/// What the name of each of a plugin's tools starts with.
pub fn tool_prefix(plugin: &str) -> String {
    if plugin == "database" { "db_".to_owned() } else { format!("{plugin}_") }
}

pub fn check_name(name: &str) -> Result<(), String> {
    // With no underscore in a name, no plugin's prefix starts with another's.
    if !is_word(name, b"-") {
        return Err(format!("the name `{name}` may hold only a-z, 0-9 and `-`"));
    }
    if name == "db" {
        return Err("the name `db` is taken by the database tools".into());
    }
    Ok(())
}

fn is_word(text: &str, punctuation: &[u8]) -> bool {
    (1..=MAX_NAME).contains(&text.len())
        && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9') || punctuation.contains(&b))
}

fn check_description(owner: &str, description: &str) -> Result<(), String> {
    if description.len() > MAX_DESCRIPTION {
        return Err(format!("the description of `{owner}` is longer than {MAX_DESCRIPTION} bytes"));
    }
    Ok(())
}

impl Need {
    pub fn proposes(&self) -> bool {
        matches!(self, Self::SqlPropose | Self::SqlExport | Self::SqlAsk | Self::Propose(_))
    }

    pub fn is_met_by(&self, connection: &Connection) -> bool {
        let lists = |rights: &[String], name: &str| {
            rights.iter().any(|right| right == name || right == "*")
        };
        match self {
            Self::SqlRead | Self::SqlAsk => {
                !connection.read.is_empty() || !connection.ask.is_empty()
            }
            Self::SqlPropose => !connection.propose.is_empty(),
            Self::SqlExport => connection.export.is_some(),
            Self::Read(name) => lists(&connection.read, name) || lists(&connection.ask, name),
            Self::Propose(name) => lists(&connection.propose, name),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(plugin: &str, tools: &[&str], schema: &Value) -> Result<Manifest, String> {
        let tool = |name| json!({ "name": name, "description": "", "input_schema": schema, "needs": "sql_read" });
        let tools: Vec<_> = tools.iter().map(tool).collect();
        let manifest = json!({ "name": plugin, "description": "", "tools": tools });
        Manifest::parse(manifest.to_string().as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn the_format_is_judged_before_any_other_key() {
        let parse = |keys: &str| {
            let schema = json!({ "type": "object", "properties": {} });
            let tool = json!({ "name": "crm_find", "description": "", "input_schema": schema, "needs": "sql_read" });
            let json = format!(r#"{{"name":"crm","description":"","tools":[{tool}]{keys}}}"#);
            Manifest::parse(json.as_bytes()).map(|manifest| manifest.format)
        };
        assert_eq!(parse(""), Ok(1));
        assert_eq!(parse(r#","format":1"#), Ok(1));
        let later = FORMAT + 1;
        let with_new_key = format!(r#","prompts":[],"format":{later}"#);
        assert_eq!(parse(&with_new_key), Err(ManifestError::LaterFormat(later)));
        for keys in [r#","prompts":[]"#, r#","format":0"#, r#","format":"1""#, r#","format":null"#]
        {
            assert!(matches!(parse(keys), Err(ManifestError::Invalid(_))), "{keys}");
        }
    }

    #[test]
    fn a_plugin_keeps_to_its_own_tool_names() {
        let schema = json!({ "type": "object", "properties": {} });
        assert!(parse("my-crm", &["my-crm_find"], &schema).is_ok());
        assert!(parse("database", &["db_query"], &schema).is_ok());
        for (plugin, tools, cause) in [
            ("crm", &["db_query"][..], "must start with `crm_`"),
            ("crm", &["crm_a b"], "a-z, 0-9"),
            ("db", &["db_query"], "taken by the database tools"),
            ("slack_propose", &["slack_propose_message"], "may hold only"),
            ("proposal", &["proposal_status"], "Leine's own"),
            ("crm", &["crm_a", "crm_a"], "listed twice"),
            ("crm", &[], "1 to 64 tools"),
        ] {
            let error = parse(plugin, tools, &schema).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn schemas_are_flat_objects_without_a_connection() {
        for (schema, cause) in [
            (json!({ "type": "string" }), "flat object"),
            (json!({ "type": "object", "properties": {}, "oneOf": [] }), "flat object"),
            (json!({ "type": "object", "properties": { "connection": {} } }), "the host adds"),
            (json!({ "type": "object", "title": "x".repeat(MAX_BYTES) }), "larger than"),
        ] {
            let error = parse("crm", &["crm_find"], &schema).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn routes_are_checked_and_tools_need_what_routes_offer() {
        let parse = |needs: Value, path: &str| {
            let schema = json!({ "type": "object", "properties": {} });
            let tool = json!({ "name": "crm_find", "description": "", "input_schema": schema, "needs": needs });
            let http = json!({ "routes": { "find": { "read": "people", "path": path } } });
            let manifest =
                json!({ "name": "crm", "description": "", "tools": [tool], "http": http });
            Manifest::parse(manifest.to_string().as_bytes()).map_err(|error| error.to_string())
        };
        assert!(parse(json!({ "read": "people" }), "/people").is_ok());
        for (needs, path, cause) in [
            (json!({ "read": "persons" }), "/people", "needs `persons`"),
            (json!({ "propose": "people" }), "/people", "no route has as its `propose`"),
            (json!({ "read": "people" }), "/people/{undeclared}", "route `find`"),
        ] {
            let error = parse(needs, path).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
