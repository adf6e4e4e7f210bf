//! `leine accept`.

use leine_policy::config;
use leine_policy::text::visible_line;
use leine_setup::diff::Diff;

use super::Context;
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
    say(Diff::new(&old, &guard.config).terminal());
    let by = context.confirm(ledger).await?;
    ledger.accept(&guard.path, guard.acceptance(), &by).await?;
    say("Accepted. Running servers follow from their next call.");
    Ok(())
}
