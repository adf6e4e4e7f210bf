//! `leine passphrase`.

use super::Context;
use crate::terminal::{self, ask_hidden, say};

pub async fn run(context: &Context) -> anyhow::Result<()> {
    let ledger = context.ledger().await?;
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
    let passphrase = ask_hidden("New passphrase: ")?;
    anyhow::ensure!(
        ask_hidden("Repeat the passphrase: ")? == passphrase,
        "the two passphrases differ; nothing was changed"
    );
    ledger.set_passphrase(name, &passphrase, by.as_ref()).await?;
    say("The passphrase is set.");
    if approvers.is_empty() {
        say("From now on a guard.toml applies only after `leine accept`.");
    }
    Ok(())
}
