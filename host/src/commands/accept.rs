//! `leine accept`.

use leine_policy::config::{self, Config, Connection};
use leine_policy::http::Service;
use leine_policy::rights::covers;
use leine_policy::text::visible_line;
use leine_setup::diff::{Change, Diff, Effect};

use super::Context;
use crate::guard::Guard;
use crate::terminal::say;

pub async fn run(context: &Context) -> anyhow::Result<()> {
    // What is shown is what is accepted, whatever happens to the file meanwhile.
    let guard = context.file.current()?;
    let ledger = &guard.host.local;
    if ledger.approvers().await?.is_empty() {
        // A new host takes over the approvers of its shared ledger as it reads the controls.
        guard.ledger().await?.controls().await?;
    }
    let earlier = ledger.controls().await?.accepted.remove(&guard.path);
    let old = earlier
        .and_then(|earlier| config::parse(&earlier.text, &guard.place).ok())
        .unwrap_or_default();
    say(format!("Changes in {}:\n", visible_line(&guard.path)));
    say(changes(&old, &guard)?.terminal());
    let by = context.confirm(ledger).await?;
    ledger.accept(&guard.path, guard.acceptance(), &by).await?;
    say("Accepted. Running servers follow from their next call.");
    Ok(())
}

/// What has changed since `old`, with the routes behind each right that is new.
pub fn changes(old: &Config, guard: &Guard) -> anyhow::Result<Diff> {
    let mut diff = Diff::new(old, &guard.config);
    for (name, new) in &guard.config.connections {
        let (old, link) = (old.connections.get(name), guard.link(name)?);
        let lines = match (&link.plugin, link.service()) {
            _ if old == Some(new) => continue,
            (Err(error), _) => vec![format!("its routes cannot be shown: {error}")],
            (_, Ok(service)) => new_routes(service, old, new),
            (Ok(_), Err(_)) => continue,
        };
        let last = diff.changes.iter().rposition(|change| change.subject == *name);
        let at = last.map_or(diff.changes.len(), |last| last + 1);
        let change = |text| Change { effect: Effect::Widens, subject: name.clone(), text };
        diff.changes.splice(at..at, lines.into_iter().map(change));
    }
    Ok(diff)
}

fn new_routes(service: &Service, old: Option<&Connection>, new: &Connection) -> Vec<String> {
    // Under another plugin, the same name can stand for other routes.
    let old = old.filter(|old| old.plugin == new.plugin && old.plugin_sha256 == new.plugin_sha256);
    let mut lines = Vec::new();
    if old.is_none() {
        let is_common = |line: &String| !line.starts_with("read ") && !line.starts_with("propose ");
        lines.extend(service.describe().into_iter().filter(is_common));
    }
    let kinds =
        [("read", service.read_capabilities()), ("propose", service.propose_capabilities())];
    for (kind, capabilities) in kinds {
        let proposes = kind == "propose";
        for capability in capabilities {
            let names = |list: &[String]| list.iter().any(|entry| covers(entry, capability));
            let has = |it: &Connection| match proposes {
                true => names(&it.propose),
                false => names(&it.read) || names(&it.ask),
            };
            if has(new) && !old.is_some_and(has) {
                let routes = service.describe_capability(capability, proposes);
                lines.extend(routes.iter().map(|route| format!("{kind} {capability}: {route}")));
            }
        }
    }
    lines
}
