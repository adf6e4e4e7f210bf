//! `leine grant`, `revoke`, `pause` and `resume`.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use jiff::civil::Time;
use leine_policy::config::{Expiry, parse_duration};
use leine_policy::rights::SCANS;
use leine_policy::text::visible_line;

use super::Context;
use crate::terminal::{local_time, say};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("end").required(true))]
pub struct Grant {
    connection: String,
    /// A table or capability that the connection's `ask` lists, or limits.scan_rows to lift the limits on scans
    name: String,
    /// How long, like 30m or 1h
    #[arg(long = "for", group = "end", value_name = "DURATION", value_parser = parse_duration)]
    span: Option<Duration>,
    /// A time of day like 18:00, or a date
    #[arg(long, group = "end", value_name = "TIME")]
    until: Option<String>,
    /// Only for this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

impl Grant {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let guard = context.file.current()?;
        let (link, ledger) = (guard.link(&self.connection)?, guard.ledger().await?);
        if self.agent.is_some() {
            guard.links_for(self.agent.as_deref())?;
        }
        let grant = || -> anyhow::Result<_> {
            Ok(link.connection.grant(
                &self.name,
                self.agent.as_deref(),
                self.end(&guard.place.zone)?,
            )?)
        };
        let who = self.agent.as_deref().unwrap_or("every agent");
        let right = if self.name == SCANS {
            "scan tables of any size".into()
        } else {
            format!("read {}", visible_line(&self.name))
        };
        let target = link.connection.target();
        say(format!(
            "Let {who} {right} on {} ({target}) until {}.",
            self.connection,
            local_time(grant()?.until)
        ));
        let by = context.confirm(&ledger).await?;
        ledger.grant(grant()?, &by).await?;
        say("Granted.");
        Ok(())
    }

    fn end(&self, zone: &jiff::tz::TimeZone) -> anyhow::Result<Timestamp> {
        let now = Timestamp::now();
        let Some(until) = &self.until else {
            return Ok(now.checked_add(self.span.unwrap_or_default())?);
        };
        let end = match Time::strptime("%H:%M", until) {
            Ok(time) => now.to_zoned_datetime(zone.clone()).with().time(time).build()?.timestamp(),
            Err(_) => Expiry::parse(until, zone)
                .map_err(anyhow::Error::msg)?
                .at()
                .context("a grant needs an end")?,
        };
        ensure!(end > now, "`{until}` has passed; give a later time, a date, or `--for`");
        Ok(end)
    }
}

#[derive(clap::Args)]
pub struct Revoke {
    connection: String,
    /// Without it, all of the connection's grants
    name: Option<String>,
}

impl Revoke {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let guard = context.file.current()?;
        let ended = guard
            .ledger()
            .await?
            .revoke(&guard.link(&self.connection)?.scope, self.name.as_deref())
            .await?;
        ended.iter().for_each(|grant| say(format!("Revoked {}.", visible_line(&grant.name))));
        if ended.is_empty() {
            say("No such grant is live.");
        }
        Ok(())
    }
}

pub async fn pause(context: &Context) -> anyhow::Result<()> {
    // An emergency stop must work even when guard.toml is broken.
    let named = async { context.file.current()?.named_ledger().await };
    let ledger = named.await.unwrap_or_else(|error| {
        eprintln!("leine: pausing the embedded ledger only, because of this: {error}");
        context.file.host.local.clone()
    });
    ledger.pause().await?;
    say("Paused. Nothing is read or committed until `leine resume`.");
    Ok(())
}

pub async fn resume(context: &Context) -> anyhow::Result<()> {
    let ledger = context.ledger().await?;
    say("Let agents read and propose again.");
    ledger.resume(&context.confirm(&ledger).await?).await?;
    say("Resumed.");
    Ok(())
}
