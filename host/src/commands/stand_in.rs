//! `leine stand-in`.

use anyhow::ensure;
use leine_policy::sql::{ColumnPattern, StandIns};

use super::Context;
use crate::entry::Entry;
use crate::terminal::{ask, say};

#[derive(clap::Args)]
pub struct StandIn {
    connection: String,
    /// `table.column`, as `stand_in` lists it
    column: String,
}

impl StandIn {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let guard = context.file.current()?;
        let link = guard.link(&self.connection)?;
        let wanted = ColumnPattern::new(&self.column);
        let is_listed =
            link.connection.stand_in.iter().any(|entry| ColumnPattern::new(entry).covers(wanted));
        ensure!(
            is_listed,
            "`connections.{}.stand_in` does not list `{}`",
            self.connection,
            self.column
        );
        let entry = Entry::for_person(guard, link, "stand-in").await?;
        entry.access()?;
        say(format!("Make a token with which the agent can find a value in {}.", self.column));
        let by = context.confirm(&entry.ledger).await?;
        let value = ask("Value: ")?;
        let token =
            StandIns::new(&entry.stand_in_key().await?, Default::default()).token_of(&value);
        entry.audit(&format!("{} made {token} for {}", by.name(), self.column)).await?;
        entry.ledger.remember(&entry.link.scope, vec![(token.clone(), self.column, value)]).await?;
        say(token);
        Ok(())
    }
}
