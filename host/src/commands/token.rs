//! `leine token`.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use leine_policy::config::parse_duration;
use leine_policy::text::visible_line;

use super::Context;
use crate::terminal::{local_time, say, say_json};

#[derive(clap::Subcommand)]
pub enum Token {
    /// Print a new token for an agent; it cannot be shown again
    #[command(after_help = "Example:\n  leine token create support --for 7d > support.token")]
    Create {
        agent: String,
        /// How long it lasts
        #[arg(long = "for", value_name = "DURATION", default_value = "30d")]
        #[arg(value_parser = parse_duration)]
        span: Duration,
    },
    /// List the live tokens, without their secrets
    List {
        #[arg(long)]
        json: bool,
    },
    /// End a token, with its sessions and running calls
    Revoke { id: String },
}

impl Token {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let guard = context.file.current()?;
        let ledger = guard.named_ledger().await?;
        match self {
            Self::Create { agent, span } => {
                ensure!(
                    guard.config.agents.contains_key(&agent),
                    "guard.toml has no `[agents.{agent}]`; add it, or name an agent that it has"
                );
                let end = || Timestamp::now().checked_add(span).ok().context("`--for` is too long");
                // Standard output holds the token alone, so that it can go into a file.
                eprintln!(
                    "Let whoever holds this token act as {} under {} until {}.",
                    visible_line(&agent),
                    visible_line(&guard.path),
                    local_time(end()?)
                );
                let by = context.confirm(&ledger).await?;
                let (token, secret) = ledger.create_token(&guard.path, &agent, end()?, &by).await?;
                say(secret);
                eprintln!("It is shown only now. `leine token revoke {}` ends it.", token.id);
            }
            Self::List { json: true } => say_json(&ledger.tokens(&guard.path).await?)?,
            Self::List { json: false } => {
                let tokens = ledger.tokens(&guard.path).await?;
                for token in &tokens {
                    let (until, by) = (local_time(token.expires), &token.created_by);
                    let line = format!("{}  until {until}  {} (by {by})", token.id, token.agent);
                    say(visible_line(&line));
                }
                if tokens.is_empty() {
                    say("No token is live.");
                }
            }
            Self::Revoke { id } => {
                let token = ledger.revoke_token(&id).await?;
                say(format!("Revoked a token of {}.", visible_line(&token.agent)));
            }
        }
        Ok(())
    }
}
