//! `leine ledger`.

use anyhow::Context as _;
use leine_policy::text::visible_line;

use super::Context;
use crate::secrets;
use crate::terminal::say;

#[derive(clap::Subcommand)]
pub enum Ledger {
    /// Move the embedded ledger into the empty database that `[ledger]` names
    Move,
}

impl Ledger {
    /// It comes before `accept`, after which servers would start to fill the new ledger.
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let guard = context.file.current()?;
        let (local, login) = (&guard.host.local, guard.config.ledger.as_ref());
        let login =
            login.context("guard.toml names no shared ledger; add `[ledger]` with a `url`")?;
        let source =
            login.secret.as_ref().map(|secret| format!(" with the password from {secret}"));
        say(visible_line(&format!(
            "Move everything in the ledger of {}, and its key, to {}{}.",
            guard.host.home.display(),
            login.database.target(),
            source.unwrap_or_default()
        )));
        let has_passphrase = local.controls().await?.has_passphrase;
        if has_passphrase {
            context.confirm(local).await?;
        }
        let password = secrets::resolve(login.secret.as_ref(), &guard.place.folder).await?;
        let copy = local.move_to(&guard.ledger_at(login, password)).await?;
        say(format!("Moved {} records, and the copy verifies.", copy.records));
        if has_passphrase {
            say("Servers use it once you have run `leine accept`.");
        }
        Ok(())
    }
}
