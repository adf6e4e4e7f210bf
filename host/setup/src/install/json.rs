//! Clients configured in JSON, which may have comments and trailing commas.

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};

use super::{Client, Launch};

pub fn add_server(text: &str, client: Client, launch: &Launch<'_>) -> Result<String> {
    edit(text, |root| {
        let servers =
            object(root, if client == Client::VsCode { "servers" } else { "mcpServers" })?;
        let entry = object(&servers, launch.name)?;
        let old_args = entry.array_value("args").map(|args| strings(&args)).unwrap_or_default();
        launch.check_replaces(&old_args)?;
        if matches!(client, Client::ClaudeCode | Client::VsCode) {
            set(&entry, "type", "stdio".into());
        }
        set(&entry, "command", launch.command.into());
        if old_args != launch.args {
            set(
                &entry,
                "args",
                CstInputValue::Array(launch.args.iter().map(|&arg| arg.into()).collect()),
            );
        }
        if let Some(home) = launch.leine_home {
            set(&object(&entry, "env")?, "LEINE_HOME", home.into());
        }
        for name in &launch.variables {
            let reference = match client {
                Client::Cursor | Client::VsCode => format!("${{env:{name}}}"),
                Client::Gemini => format!("${{{name}}}"),
                // The first passes on every variable, the others have no way to refer to one.
                Client::ClaudeCode | Client::ClaudeDesktop | Client::Codex => continue,
            };
            let env = object(&entry, "env")?;
            if env.get(name).is_none() {
                env.append(name, reference.into());
            }
        }
        Ok(())
    })
}

pub fn edit(text: &str, change: impl FnOnce(&CstObject) -> Result<()>) -> Result<String> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let root = CstRootNode::parse(text, &options).context("it is not valid JSON")?;
    change(&root.object_value_or_create().context("it does not hold a JSON object")?)?;
    Ok(root.to_string())
}

pub fn object(parent: &CstObject, key: &str) -> Result<CstObject> {
    parent.object_value_or_create(key).with_context(|| format!("its `{key}` is not an object"))
}

pub fn strings(array: &CstArray) -> Vec<String> {
    let decode = |node: &CstNode| node.as_string_lit()?.decoded_value().ok();
    array.elements().iter().filter_map(decode).collect()
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
}
