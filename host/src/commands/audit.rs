//! `leine audit`.

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use leine_ledger::{Entry, Filter};
use leine_policy::config::parse_duration;
use leine_policy::text::{prefix, visible_line};

use super::Context;
use crate::terminal::{local_time, say, say_json};

#[derive(clap::Args)]
pub struct Audit {
    #[command(subcommand)]
    action: Option<Action>,
    /// A date, a time, or how long ago, like 2h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    #[arg(long, value_name = "NAME")]
    connection: Option<String>,
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    #[arg(long, value_parser = ["ok", "refused", "failed", "cancelled", "unknown"])]
    outcome: Option<String>,
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Part of the arguments
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// How many of the latest records
    #[arg(long, default_value_t = 50)]
    limit: usize,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check that no record was changed or removed
    Verify {
        /// The head that an earlier check printed, which must still be in the chain
        #[arg(long, value_name = "HASH")]
        anchor: Option<String>,
        /// The files that `prune` wrote, to check them too
        #[arg(long, value_name = "FILE", num_args = 1..)]
        archive: Vec<PathBuf>,
    },
    /// Move old records into a new file, where they still verify
    Prune {
        /// A date, a time, or how long ago, like 90d
        #[arg(long, value_name = "TIME", value_parser = moment)]
        before: Timestamp,
        #[arg(long, value_name = "FILE")]
        to: PathBuf,
    },
}

fn moment(text: &str) -> Result<Timestamp, String> {
    let local = || {
        Some(text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok()?.timestamp())
    };
    let ago = || Timestamp::now().checked_sub(parse_duration(text).ok()?).ok();
    text.parse()
        .ok()
        .or_else(local)
        .or_else(ago)
        .ok_or_else(|| "write it like 2027-03-31, 2027-03-31T18:00 or 2h".into())
}

impl Audit {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let ledger = context.ledger().await?;
        match &self.action {
            Some(Action::Verify { anchor, archive }) => {
                let verified = ledger.verify_from(anchor.as_deref(), archive).await?;
                if self.json {
                    return say_json(&verified);
                }
                say(format!(
                    "The chain of {} records is intact. Its head is {}",
                    verified.records, verified.head
                ));
                if verified.pruned > 0 {
                    say(format!(
                        "The {} before them were pruned; `--archive` checks those too.",
                        verified.pruned
                    ));
                }
                return Ok(());
            }
            Some(Action::Prune { before, to }) => {
                let file = visible_line(&to.display().to_string()).into_owned();
                say(format!("Move the records from before {} into {file}.", local_time(*before)));
                let moved = ledger.prune(*before, to, &context.confirm(&ledger).await?).await?;
                say(if moved == 0 {
                    "No record is that old.".into()
                } else {
                    format!("Moved {moved} records.")
                });
                return Ok(());
            }
            None => {}
        }
        let Self { since, until, connection, tool, outcome, agent, search: text, limit, .. } = self;
        let mut entries = ledger
            .search(&Filter {
                since,
                until,
                connection,
                tool,
                outcome,
                agent,
                text,
                limit: Some(limit),
            })
            .await?;
        entries.reverse();
        if self.json {
            return say_json(&entries);
        }
        entries.iter().for_each(|entry| say(visible_line(&line(entry))));
        Ok(())
    }
}

fn line(entry: &Entry) -> String {
    let who = [&entry.by, &entry.agent, &entry.client]
        .into_iter()
        .find_map(Option::as_deref)
        .unwrap_or("-");
    let outcome = match (entry.outcome.as_deref(), &entry.rule) {
        (Some("refused"), Some(rule)) => format!("refused[{rule}]"),
        (outcome, _) => outcome.unwrap_or("-").to_owned(),
    };
    let what = entry.operation.clone().unwrap_or_else(|| entry.arguments.to_string());
    let connection = entry.connection.as_deref().unwrap_or("-");
    format!(
        "{}  {who}  {connection}  {}  {outcome}  {}",
        local_time(entry.at),
        entry.tool,
        prefix(&what, 200)
    )
}
