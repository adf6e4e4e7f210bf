//! Codex, which is configured in TOML and passes on only the variables listed in `env_vars`.

use anyhow::{Context, Result};
use toml_edit::{Array, Item, value};

use super::Launch;
use crate::toml::{section, set};

pub fn add_server(text: &str, launch: &Launch<'_>) -> Result<String> {
    let mut document = crate::toml::parse(text)?;
    let entry = section(section(document.as_table_mut(), "mcp_servers")?, launch.name)?;
    let old_args = entry.get("args").and_then(Item::as_array).into_iter().flatten();
    let old_args: Vec<_> = old_args.filter_map(|arg| arg.as_str().map(String::from)).collect();
    launch.check_replaces(&old_args)?;
    set(entry, "command", launch.command.into());
    if old_args != launch.args {
        set(entry, "args", launch.args.iter().copied().collect());
    }
    for &name in &launch.variables {
        let listed = entry.entry("env_vars").or_insert(value(Array::new())).as_array_mut();
        let listed = listed.context("its `env_vars` is not a list")?;
        if !listed.iter().any(|old| old.as_str() == Some(name)) {
            listed.push(name);
        }
    }
    if let Some(home) = launch.leine_home {
        set(section(entry, "env")?, "LEINE_HOME", home.into());
    }
    Ok(document.to_string())
}
