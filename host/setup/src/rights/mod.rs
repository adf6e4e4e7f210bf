//! Who has which tools, rights and limits, why, and until when.

mod render;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;
use leine_policy::config::{Config, Connection};
use leine_policy::rights::{Grant, covers};
use serde::Serialize;

use crate::words;

/// What guard.toml alone does not say.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// By the name of the connection.
    pub offers: BTreeMap<String, Offer>,
    pub grants: Vec<Grant>,
    pub uses: Vec<Use>,
    pub now: Timestamp,
}

/// What a connection's plugin makes of its rights.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub tools: Vec<String>,
    /// The routes behind each capability, such as `GET /api/json`, and whether it proposes.
    pub routes: BTreeMap<(String, bool), Vec<String>>,
    /// Why every call is refused now, if it is.
    pub closed: Option<String>,
}

/// When a table or capability was last read, or named in a proposal.
#[derive(Clone, Debug)]
pub struct Use {
    pub connection: String,
    /// Spelled as guard.toml would: a table in the default schema goes without the schema.
    pub name: String,
    pub proposed: bool,
    pub at: Timestamp,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub connections: Vec<ConnectionReport>,
    pub agents: Vec<AgentReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ConnectionReport {
    pub name: String,
    pub plugin: String,
    pub plugin_sha256: Option<String>,
    pub target: String,
    pub why: String,
    pub expires: String,
    pub expired: bool,
    pub closed: Option<String>,
    pub login: String,
    pub writer: Option<String>,
    pub tools: Vec<String>,
    pub rights: Vec<Right>,
    /// The keys that hide, narrow or relax something.
    pub terms: Vec<Term>,
    pub limits: BTreeMap<&'static str, String>,
    pub grants: Vec<Grant>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Right {
    /// `read`, `ask` or `propose`.
    pub kind: &'static str,
    pub name: String,
    pub routes: Vec<String>,
    pub last_used: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Term {
    pub key: String,
    pub values: Vec<String>,
    pub meaning: String,
}

/// One agent's share of one connection.
#[derive(Clone, Debug, Serialize)]
pub struct AgentReport {
    pub agent: String,
    pub why: String,
    pub connection: String,
    pub read: Vec<String>,
    pub ask: Vec<String>,
    pub propose: Vec<String>,
    pub export: bool,
}

impl Report {
    pub fn new(config: &Config, facts: &Facts) -> Self {
        let agents = config.agents.iter().flat_map(|(name, agent)| {
            config.connections_for(Some(name)).into_iter().flatten().map(|share| AgentReport {
                agent: name.clone(),
                why: agent.why.clone(),
                connection: share.name,
                read: share.read,
                ask: share.ask,
                propose: share.propose,
                export: share.export.is_some(),
            })
        });
        Self {
            connections: config.connections.values().map(|it| connection(it, facts)).collect(),
            agents: agents.collect(),
        }
    }
}

fn connection(connection: &Connection, facts: &Facts) -> ConnectionReport {
    let offer = facts.offers.get(&connection.name).cloned().unwrap_or_default();
    let is_live = |grant: &&Grant| grant.until > facts.now && grant.scope == connection.scope();
    let user = connection.database.as_ref().map(|it| &it.user).or(connection.user.as_ref());
    let secret = words::secret(connection.secret.as_ref());
    ConnectionReport {
        name: connection.name.clone(),
        plugin: connection.plugin.clone(),
        plugin_sha256: connection.plugin_sha256.clone(),
        target: connection.target(),
        why: connection.why.clone(),
        expires: connection.expires.to_string(),
        expired: connection.expires.has_passed(facts.now),
        login: user
            .filter(|user| !user.is_empty())
            .map_or(secret.clone(), |user| format!("{user} with {secret}")),
        writer: connection.writer.as_ref().map(words::login),
        rights: rights(connection, &offer, &facts.uses),
        tools: offer.tools,
        closed: offer.closed,
        terms: terms(connection),
        limits: words::limits(&connection.limits)
            .into_iter()
            .map(|(key, _, text)| (key, text))
            .collect(),
        grants: facts.grants.iter().filter(is_live).cloned().collect(),
    }
}

fn rights(connection: &Connection, offer: &Offer, uses: &[Use]) -> Vec<Right> {
    let right = |kind: &'static str, entry: &String| {
        let counts = |used: &&Use| {
            used.connection == connection.name
                && used.proposed == (kind == "propose")
                && covers(entry, &used.name)
        };
        let routes = offer.routes.iter().filter(|((capability, proposes), _)| {
            *proposes == (kind == "propose") && covers(entry, capability)
        });
        Right {
            kind,
            name: entry.clone(),
            routes: routes.flat_map(|(_, routes)| routes.clone()).collect(),
            last_used: uses.iter().filter(counts).map(|used| used.at).max(),
        }
    };
    let lists =
        [("read", &connection.read), ("ask", &connection.ask), ("propose", &connection.propose)];
    lists
        .into_iter()
        .flat_map(|(kind, list)| list.iter().map(move |entry| right(kind, entry)))
        .collect()
}

fn terms(connection: &Connection) -> Vec<Term> {
    let term = |key: &str, values: &[String], meaning: &str| Term {
        key: key.into(),
        values: values.into(),
        meaning: meaning.into(),
    };
    let path = |path: &Option<std::path::PathBuf>| {
        Vec::from_iter(path.iter().map(|it| it.display().to_string()))
    };
    let lookup = format!("exact matches, {}", words::lookup_warning(&connection.limits));
    let mut terms = vec![
        term("mask", &connection.mask, "never shown"),
        term(
            "stand_in",
            &connection.stand_in,
            "shown as tokens, which tell equal values apart from others",
        ),
        term("lookup", &connection.lookup, &lookup),
        term("scrub", &connection.scrub, "shown without addresses, numbers and credentials"),
        term(
            "open_keys",
            &Vec::from_iter(
                connection
                    .open_keys
                    .iter()
                    .map(|(column, keys)| format!("{column} [{}]", keys.join(" "))),
            ),
            "masked but for these keys",
        ),
        term("clear", &connection.clear, "shown, however private they look"),
        term("resolve", &connection.resolve, "their tokens may be used in proposals here"),
        term("functions", &connection.functions, "trusted to only read"),
        term("outside", &connection.outside, "reached by dry runs, which may not undo it"),
        term(
            "diagnostics",
            &Vec::from_iter(connection.diagnostics.then(|| "true".into())),
            "running statements, locks and the use of tables are shown, without values",
        ),
        term("export", &path(&connection.export), "approved exports go here unmasked"),
        term("redact", &connection.redact, "removed from replies"),
        term("ca_file", &path(&connection.ca_file), "trusted to sign certificates"),
        term(
            "allow_http",
            &Vec::from_iter(connection.allow_http.then(|| "true".into())),
            "the secret may travel unencrypted",
        ),
    ];
    terms.retain(|term| !term.values.is_empty());
    for (parameter, values) in &connection.only {
        terms.push(term(&format!("only.{parameter}"), values, "every other value is refused"));
    }
    for (parameter, value) in &connection.settings {
        terms.push(term(&format!("settings.{parameter}"), std::slice::from_ref(value), "fixed"));
    }
    terms
}
