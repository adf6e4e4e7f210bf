//! Claude Code's permission rules that keep its own tools off what Leine guards.

use std::path::Path;

use anyhow::{Context, Result};
use leine_policy::config::{Dialect, Secret};

use super::{Client, Installed, Server, json, secrets};

/// The personal file, because the rules hold this machine's paths.
const SETTINGS: &str = ".claude/settings.local.json";

/// What only a person should start. All but `passphrase` would ask for the passphrase anyway.
const COMMANDS: [&str; 9] =
    ["accept", "approve", "grant", "ledger", "passphrase", "resume", "review", "stand-in", "token"];

pub fn permission_rules(server: &Server<'_>) -> Vec<String> {
    let state = server.leine_home.map_or_else(|| server.user_home.join(".leine"), Path::to_owned);
    let mut closed = vec![folder(&state)];
    closed.extend(secrets(server.config).filter_map(|secret| match secret {
        Secret::File(path) if !path.starts_with(&state) => Some(file(path)),
        _ => None,
    }));
    for connection in server.config.connections.values() {
        closed.extend(connection.export.as_deref().map(folder));
        for database in
            connection.database.iter().chain(connection.writer.iter().map(|it| &it.database))
        {
            closed.extend(database.client_key.as_deref().map(file));
            if database.dialect == Dialect::Sqlite {
                // The wildcard covers its journal and write-ahead log.
                closed.push(format!("{}*", file(database.name.as_ref())));
            }
        }
    }
    closed.sort();
    closed.dedup();
    let fixed =
        [server.guard, &Client::ClaudeCode.file(server), &server.project.join(SETTINGS)].map(file);
    let mut rules: Vec<_> = closed.iter().map(|path| format!("Read({path})")).collect();
    rules.extend(closed.iter().chain(&fixed).map(|path| format!("Edit({path})")));
    rules.extend(COMMANDS.map(|command| format!("Bash(leine {command} *)")));
    rules
}

/// Adds [`permission_rules`] to those that the project's personal settings deny already.
pub fn add_permission_rules(server: &Server<'_>) -> Result<Installed> {
    let file = server.project.join(SETTINGS);
    let changed = crate::file::edit(&file, |text| {
        json::edit(text, |root| {
            let deny = json::object(root, "permissions")?.array_value_or_create("deny");
            let deny = deny.context("its `deny` is not a list")?;
            let present = json::strings(&deny);
            for rule in permission_rules(server).into_iter().filter(|rule| !present.contains(rule))
            {
                deny.ensure_multiline();
                deny.append(rule.into());
            }
            Ok(())
        })
    })?;
    Ok(Installed { file, changed, dropped_variables: Vec::new() })
}

/// A gitignore pattern. An absolute one starts with two slashes.
fn file(path: &Path) -> String {
    let mut pattern = String::from("/");
    for c in path.to_string_lossy().trim_end_matches('/').chars() {
        if "\\*?[]".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}

fn folder(path: &Path) -> String {
    format!("{}/**", file(path))
}
