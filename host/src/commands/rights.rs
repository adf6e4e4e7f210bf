//! `leine rights`.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use jiff::Timestamp;
use leine_ledger::{Proposal, ProposalFilter};
use leine_policy::config;
use leine_policy::manifest::Need;
use leine_policy::rights::Controls;
use leine_setup::rights::{Facts, Offer, Report, Use};

use super::{Context, accept};
use crate::guard::Guard;
use crate::link::Link;
use crate::terminal::{say, say_json};

#[derive(clap::Args)]
pub struct Rights {
    /// Say what has widened and narrowed since this version of the file
    #[arg(long, value_name = "OLD.toml")]
    diff: Option<PathBuf>,
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    #[arg(long)]
    markdown: bool,
}

impl Rights {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let guard = context.file.current()?;
        if let Some(old) = &self.diff {
            return self.compare(old, &guard);
        }
        let (report, zone) = (Report::new(&guard.config, &facts(&guard).await?), &guard.place.zone);
        if self.json {
            return say_json(&report);
        }
        say(if self.markdown { report.markdown(zone) } else { report.terminal(zone) }.trim_end());
        Ok(())
    }

    fn compare(&self, old: &Path, guard: &Guard) -> anyhow::Result<()> {
        // The old version is a copy, so its relative paths still start at the current file.
        let read = || anyhow::Ok(config::parse(&std::fs::read_to_string(old)?, &guard.place)?);
        let old = read().with_context(|| format!("`{}`", old.display()))?;
        let diff = accept::changes(&old, guard)?;
        if self.json {
            return say_json(&diff);
        }
        say(if self.markdown { diff.markdown() } else { diff.terminal() }.trim_end());
        Ok(())
    }
}

async fn facts(guard: &Guard) -> anyhow::Result<Facts> {
    let ledger = guard.ledger().await?;
    let controls = ledger.controls().await?;
    let proposals = ledger.proposals(&ProposalFilter::default()).await?;
    let mut facts = Facts { now: Timestamp::now(), ..Facts::default() };
    for name in guard.config.connections.keys() {
        let link = guard.link(name)?;
        facts.offers.insert(name.clone(), offer(&link, &controls));
        let used =
            |proposed| move |(used, at)| Use { connection: name.clone(), name: used, proposed, at };
        facts.uses.extend(ledger.last_used(&link.scope).await?.into_iter().map(used(false)));
        for proposal in proposals.iter().filter(|proposal| proposal.scope == link.scope) {
            let names = proposed_names(&link, proposal).into_iter();
            facts.uses.extend(names.map(|name| (name, proposal.created)).map(used(true)));
        }
    }
    Ok(Facts { grants: controls.grants, ..facts })
}

fn offer(link: &Link, controls: &Controls) -> Offer {
    let tools = crate::broker::tools_of(link);
    let tools = tools.filter(|tool| tool.needs.is_met_by(&link.connection));
    let closed = link.require_usable(controls).err();
    let mut offer = Offer {
        tools: tools.map(|tool| tool.name.clone()).collect(),
        closed: closed.map(|error| super::check::sentence(&error)),
        ..Offer::default()
    };
    offer.tools.sort();
    if let Ok(service) = link.service() {
        let kinds = [(false, service.read_capabilities()), (true, service.propose_capabilities())];
        for (proposes, capabilities) in kinds {
            for name in capabilities {
                let routes = service.describe_capability(name, proposes);
                offer.routes.insert((name.to_owned(), proposes), routes);
            }
        }
    }
    offer
}

/// The tables or the capability for which a proposal needed `propose`.
fn proposed_names(link: &Link, proposal: &Proposal) -> Vec<String> {
    let tool = link.plugin.as_ref().ok().and_then(|plugin| plugin.manifest().tool(&proposal.tool));
    match tool.map(|tool| &tool.needs) {
        Some(Need::Propose(capability)) => vec![capability.clone()],
        _ => proposal.preview.changes.iter().map(|change| change.table.clone()).collect(),
    }
}
