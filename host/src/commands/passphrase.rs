//! `leine passphrase`.

use leine_ledger::Ledger;
use leine_policy::text::visible_line;

use super::Context;
use crate::terminal::{self, ask_hidden, say};

#[derive(clap::Args)]
pub struct Passphrase {
    /// List the approvers instead
    #[arg(long, conflicts_with = "remove")]
    list: bool,
    /// Take an approver's passphrase away instead
    #[arg(long, value_name = "APPROVER")]
    remove: Option<String>,
}

impl Passphrase {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let ledger = context.ledger().await?;
        if self.list {
            ledger.approvers().await?.iter().for_each(|name| say(visible_line(name)));
            return Ok(());
        }
        let Some(name) = self.remove else { return set(context, ledger).await };
        say(format!("Remove the approver {}.", visible_line(&name)));
        ledger.remove_approver(&name, &context.confirm(&ledger).await?).await?;
        say("Removed. The tokens that they created last until they expire or are revoked.");
        Ok(())
    }
}

async fn set(context: &Context, ledger: Ledger) -> anyhow::Result<()> {
    let (approvers, name) = (ledger.approvers().await?, context.approver.as_deref());
    let is_newcomer = name.is_some_and(|name| !approvers.iter().any(|known| known == name));
    let by = if approvers.is_empty() {
        None
    } else {
        say(if is_newcomer {
            "An existing approver must confirm the new one."
        } else {
            "First, the current passphrase."
        });
        Some(terminal::confirm(&ledger, name.filter(|_| !is_newcomer)).await?)
    };
    ledger.set_passphrase(name, &choose()?, by.as_ref()).await?;
    say("The passphrase is set.");
    if approvers.is_empty() {
        say("From now on a guard.toml applies only after `leine accept`.");
    }
    Ok(())
}

pub fn choose() -> anyhow::Result<String> {
    let passphrase = ask_hidden("New passphrase: ")?;
    anyhow::ensure!(
        ask_hidden("Repeat the passphrase: ")? == passphrase,
        "the two passphrases differ; nothing was changed"
    );
    Ok(passphrase)
}
