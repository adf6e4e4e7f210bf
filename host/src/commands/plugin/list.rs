//! `leine plugin list`. It neither compiles nor runs a plugin.

use std::collections::BTreeSet;

use anyhow::Result;
use leine_policy::Error;
use leine_policy::config::BUILT_IN_PLUGINS;
use leine_policy::rights::Controls;
use leine_setup::table;
use serde::Serialize;

use super::Context;
use crate::guard::Guard;
use crate::terminal::{say, say_json};

#[derive(Serialize)]
struct Listed {
    name: String,
    state: &'static str,
    connections: Vec<String>,
    /// Why it waits or is broken.
    cause: Option<String>,
}

pub async fn run(context: &Context, json: bool) -> Result<()> {
    let guard = context.file.current()?;
    let controls = guard.host.local.controls().await?;
    let files = std::fs::read_dir(guard.plugins_folder()).into_iter().flatten().flatten();
    let names: BTreeSet<String> = files
        .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".wasm")?.to_owned()))
        .chain(guard.config.plugins.keys().cloned())
        .chain(guard.config.connections.values().map(|connection| connection.plugin.clone()))
        .chain(BUILT_IN_PLUGINS.iter().map(|name| (*name).to_owned()))
        .collect();
    let listed: Vec<_> =
        names.into_iter().map(|name| look_at(&guard, &controls, name)).collect::<Result<_>>()?;
    if json {
        return say_json(&listed);
    }
    let row = |Listed { name, state, connections, cause }| {
        vec![name, state.to_owned(), connections.join(", "), cause.unwrap_or_default()]
    };
    let heading = ["PLUGIN", "STATE", "CONNECTIONS"].map(str::to_owned).to_vec();
    let rows: Vec<_> = [heading].into_iter().chain(listed.into_iter().map(row)).collect();
    say(table::terminal(&rows).trim_end());
    Ok(())
}

fn look_at(guard: &Guard, controls: &Controls, name: String) -> Result<Listed> {
    let users = guard.config.connections.values().filter(|connection| connection.plugin == name);
    let connections: Vec<_> = users.map(|connection| connection.name.clone()).collect();
    let mut is_accepted = false;
    for connection in &connections {
        is_accepted |= controls.accepts(&guard.link(connection)?.version);
    }
    let folder = guard.plugins_folder();
    let has_file = folder.join(format!("{name}.wasm")).exists();
    let loaded =
        guard.config.plugins.get(&name).map(|pin| guard.host.sandbox.dropped(&folder, &name, pin));
    let waiting = |cause: &str| ("waiting", Some(cause.to_owned()));
    let (state, cause) = match loaded {
        None if BUILT_IN_PLUGINS.contains(&name.as_str()) => {
            ("built-in", has_file.then(|| format!("plugins/{name}.wasm is ignored")))
        }
        None if has_file => waiting(&format!("run `leine plugin add plugins/{name}.wasm`")),
        None => ("broken", Some("it has no file and no pin; run `leine plugin add FILE`".into())),
        Some(Err(Error::Refused(refusal))) => ("broken", Some(refusal.message)),
        Some(Err(Error::Failed(cause))) => ("broken", Some(cause)),
        Some(Ok(_)) if connections.is_empty() => waiting("no connection uses it"),
        Some(Ok(_)) if !is_accepted => waiting("run `leine accept`"),
        Some(Ok(_)) => ("admitted", None),
    };
    Ok(Listed { name, state, connections, cause })
}
