//! `leine plugin add`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use leine_policy::http::Service;
use leine_policy::manifest::{Need, Tool};
use leine_policy::text::visible_line;
use leine_sandbox::{Plugin, caps, sha256};
use leine_setup::plugin::Pin;
use leine_setup::table;

use super::Context;
use crate::terminal::say;

pub fn run(context: &Context, file: &Path) -> Result<()> {
    let (sandbox, label) = (&context.file.host.sandbox, file.display().to_string());
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(caps::FILE_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read `{label}`"))?;
    let packed = sandbox.pack(&label, &bytes)?;
    let plugin = sandbox.inspect(&label, &packed)?;
    let (name, service) = (&plugin.manifest().name, plugin.manifest().http.as_ref());
    super::check_name(name)?;
    show(&plugin);

    let guard = &context.file.path;
    let folder = guard.with_file_name("plugins");
    let capabilities: Option<Vec<_>> = service.map(|service| {
        let names = service.read_capabilities().into_iter().chain(service.propose_capabilities());
        names.map(str::to_owned).collect()
    });
    let pin = Pin {
        name,
        sha256: &sha256(&packed),
        capabilities: capabilities.as_deref(),
        today: Timestamp::now().to_zoned_datetime(TimeZone::system()).date(),
    };
    // An earlier version stays in place unless the pin could be written.
    let staged = super::stage(&folder, &packed)?;
    let added = leine_setup::plugin::add(guard, &pin)?;
    super::put(staged, &folder.join(format!("{name}.wasm")))?;

    if packed != bytes {
        say("The file had no manifest section. The pinned one has it.");
    }
    say(format!("Pinned plugins/{name}.wasm at SHA-256 {}.", pin.sha256));
    if let Some(connection) = added {
        say(format!("Fill in `[connections.{connection}]` in guard.toml; it has no rights yet."));
    }
    say("If a passphrase is set, `leine accept` puts the change into force.");
    Ok(())
}

fn show(plugin: &Plugin) {
    let manifest = plugin.manifest();
    say(format!("{}: {}\n", manifest.name, visible_line(&manifest.description)));
    let row = |tool: &Tool| vec![tool.name.clone(), right(&tool.needs), tool.description.clone()];
    let alone = |lines: &[String]| lines.iter().map(|line| vec![line.clone()]).collect();
    let routes = manifest.http.as_ref().map_or_else(|| vec!["none".into()], Service::describe);
    let parts: [(_, Vec<_>); 3] = [
        ("Tools", manifest.tools.iter().map(row).collect()),
        ("Imports", alone(plugin.imports())),
        ("Routes", alone(&routes)),
    ];
    for (heading, rows) in parts {
        say(format!("{heading}\n{}", table::terminal(&rows)));
    }
}

fn right(need: &Need) -> String {
    match need {
        Need::SqlRead | Need::SqlAsk => "read tables".into(),
        Need::SqlPropose => "propose on tables".into(),
        Need::SqlExport => "export".into(),
        Need::Read(capability) => format!("read {capability}"),
        Need::Propose(capability) => format!("propose {capability}"),
    }
}
