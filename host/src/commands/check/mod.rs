//! `leine check`.

mod database;
mod secrets;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use leine_policy::http::{Level, permit_probes};
use leine_policy::text::visible_line;
use leine_policy::{Error, Result};
use serde::Serialize;

use super::{Context, progress};
use crate::entry::Entry;
use crate::guard::Guard;
use crate::link::Link;
use crate::terminal::{Style, say, say_json, styled};

const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);
const MOST_NAMES: usize = 12;

#[derive(clap::Args)]
pub struct Check {
    /// Only what the file itself shows: no secret, backend or ledger is touched
    #[arg(long)]
    offline: bool,
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    /// None for the file as a whole.
    connection: Option<String>,
    level: Level,
    message: String,
}

/// What was found about one connection.
#[derive(Default)]
struct Findings(Vec<(Level, String)>);

impl Findings {
    fn add(&mut self, level: Level, message: impl Into<String>) {
        self.0.push((level, message.into()));
    }

    /// One finding for all of `names`, if there are any.
    fn list(&mut self, level: Level, lead: &str, names: &[String], fix: &str) {
        if !names.is_empty() {
            self.add(level, format!("{lead} {}; {fix}", some_of(names)));
        }
    }

    /// Notes an error, and tells whether there was none.
    fn passes(&mut self, result: Result<()>) -> bool {
        result.inspect_err(|error| self.add(Level::Error, sentence(error))).is_ok()
    }
}

/// An error as one line for a person.
pub fn sentence(error: &Error) -> String {
    match error {
        Error::Refused(refusal) => format!("{}; {}", refusal.message, refusal.help),
        Error::Failed(cause) => cause.clone(),
    }
}

pub fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

impl Check {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut all = Vec::new();
        match context.file.current() {
            Err(error) => {
                self.report(&mut all, None, Findings(vec![(Level::Error, sentence(&error))]))
            }
            Ok(guard) => {
                if guard.config.connections.is_empty() {
                    let message = "there are no connections, so nothing is allowed".into();
                    self.report(&mut all, None, Findings(vec![(Level::Warning, message)]));
                }
                for name in guard.config.connections.keys() {
                    let check = self.connection(&guard, guard.link(name)?);
                    let findings = progress::showing(&format!("Checking {name}"), check).await;
                    self.report(&mut all, Some(name), findings);
                }
            }
        }
        let count = |level| all.iter().filter(|finding| finding.level == level).count();
        let (errors, warnings) = (count(Level::Error), count(Level::Warning));
        let counted = |count, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        let summary = format!("{}, {}", counted(errors, "error"), counted(warnings, "warning"));
        if self.json {
            say_json(&all)?;
        } else if errors == 0 {
            say(&summary);
        }
        anyhow::ensure!(errors == 0, summary);
        Ok(())
    }

    fn report(&self, all: &mut Vec<Finding>, connection: Option<&str>, findings: Findings) {
        if !self.json {
            say(styled(Style::Bold, connection.unwrap_or("guard.toml")));
            for (level, message) in &findings.0 {
                let label = match level {
                    Level::Ok => styled(Style::Green, "ok     "),
                    Level::Warning => styled(Style::Yellow, "warning"),
                    Level::Error => styled(Style::Red, "error  "),
                };
                say(format!("  {label}  {}", visible_line(message)));
            }
            say("");
        }
        let finding =
            |(level, message)| Finding { connection: connection.map(Into::into), level, message };
        all.extend(findings.0.into_iter().map(finding));
    }

    async fn connection(&self, guard: &Arc<Guard>, link: Arc<Link>) -> Findings {
        let mut findings = Findings::default();
        secrets::placement(&mut findings, guard, &link.connection);
        let is_current = expiry(&mut findings, &link);
        if findings.passes(plugin(&link)) && is_current {
            if self.offline {
                findings.add(Level::Ok, "the entry is valid and its plugin loads");
            } else {
                let result = online(&mut findings, guard, link).await;
                findings.passes(result);
            }
        }
        findings
    }
}

/// Tells whether the connection has not expired.
fn expiry(findings: &mut Findings, link: &Link) -> bool {
    let (expires, now) = (&link.connection.expires, Timestamp::now());
    if expires.has_passed(now) {
        findings
            .add(Level::Error, format!("it expired at {expires}; extend `expires`, or remove it"));
    } else if expires.at().is_some_and(|at| at.duration_since(now) < EXPIRY_NOTICE) {
        findings.add(Level::Warning, format!("it expires soon, at {expires}"));
    }
    !expires.has_passed(now)
}

fn plugin(link: &Link) -> Result<()> {
    link.plugin.clone()?;
    match link.connection.database {
        Some(_) => Ok(()),
        None => link.service()?.check_connection(&link.connection),
    }
}

async fn online(findings: &mut Findings, guard: &Arc<Guard>, link: Arc<Link>) -> Result<()> {
    let entry = Entry::for_person(guard.clone(), link, "check").await?;
    let (access, link) = (entry.access()?, &entry.link);
    let connection = &link.connection;
    if (!connection.propose.is_empty() || connection.export.is_some())
        && !entry.controls.has_passphrase
    {
        findings.add(Level::Warning, "proposals are refused until you run `leine passphrase`");
    }
    secrets::exposure(findings, connection);
    if connection.database.is_some() {
        return database::check(findings, &entry, &access).await;
    }
    let probes = permit_probes(&access, link.service()?)?;
    for probe in &probes {
        entry.audit(&probe.request().line()).await?;
    }
    let found = link.http(&access).await?.probe(&probes).await;
    if probes.is_empty() {
        findings.add(
            Level::Ok,
            "the entry is valid; its plugin cannot test a credential without sending",
        );
    } else if found.is_empty() {
        findings.add(Level::Ok, "the service accepts the credential");
    }
    findings.0.extend(found.into_iter().map(|finding| (finding.level, finding.message)));
    Ok(())
}
