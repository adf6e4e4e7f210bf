//! `leine proposals`, `approve` and `reject`.

use std::num::NonZeroUsize;

use anyhow::{bail, ensure};
use leine_ledger::{Proposal, ProposalFilter};
use leine_policy::proposal::State;
use leine_policy::text::visible_line;
use serde_json::json;

use super::{Context, preview};
use crate::desk::{self, Approval, Inspection};

use crate::terminal::{Style, ask, local_time, say, say_json, styled};

#[derive(clap::Args)]
pub struct List {
    /// Show what this one would do now, page by page
    #[arg(conflicts_with_all = ["all", "json"])]
    id: Option<String>,
    #[arg(long, requires = "id", value_name = "NUMBER", default_value = "1")]
    page: NonZeroUsize,
    /// After the passphrase, show the real values
    #[arg(long, requires = "id")]
    reveal: bool,
    /// Also those that are decided
    #[arg(long)]
    all: bool,
    #[arg(long)]
    json: bool,
}

impl List {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let ledger = context.ledger().await?;
        if let Some(id) = &self.id {
            let (proposal, page) = (ledger.proposal(id).await?, Some(self.page.get()));
            let by = if self.reveal { Some(context.confirm(&ledger).await?) } else { None };
            let guard = desk::guard_of(&context.file, &proposal)?;
            let inspection = desk::inspect(&guard, &proposal, by.as_ref(), page).await?;
            say(preview::heading(&proposal));
            show(&proposal, &inspection, page);
            return Ok(());
        }
        let states = if self.all {
            vec![None]
        } else {
            [State::Committing, State::Unknown, State::Pending].map(Some).to_vec()
        };
        let mut proposals: Vec<Proposal> = Vec::new();
        for state in states {
            for mut proposal in
                ledger.proposals(&ProposalFilter { state, ..ProposalFilter::default() }).await?
            {
                if matches!(proposal.state, State::Committing | State::Unknown)
                    && let Ok(guard) = desk::guard_of(&context.file, &proposal)
                {
                    proposal = desk::settle(&guard, &ledger, proposal).await?;
                }
                if state != Some(State::Unknown)
                    || proposals.iter().all(|known| known.id != proposal.id)
                {
                    proposals.push(proposal);
                }
            }
        }
        if self.json {
            let records = proposals.iter().map(|p| {
                json!({ "id": p.id, "state": p.state, "connection": p.connection, "target": p.target, "agent": p.agent,
                    "tool": p.tool, "reason": p.reason, "created": p.created, "expires": p.expires, "after": p.after,
                    "preview": p.preview, "result": p.result, "explanation": p.explanation, "decided_by": p.decided_by })
            });
            return say_json(&records.collect::<Vec<_>>());
        }
        for proposal in &proposals {
            let Proposal { id, state, connection, .. } = proposal;
            let (time, summary) = (local_time(proposal.created), proposal.preview.summary());
            say(format!(
                "{}  {:<10} {time}  {connection}: {}",
                styled(Style::Bold, id),
                state.name(),
                visible_line(&summary)
            ));
            say(format!("    {}", visible_line(&proposal.reason)));
        }
        let requests = ledger.open_requests().await?;
        for request in &requests {
            say(format!(
                "{}  {}: {}",
                styled(Style::Bold, "access request"),
                request.connection,
                visible_line(&request.name)
            ));
            say(format!("    {}", visible_line(&request.reason)));
        }
        if proposals.is_empty() && requests.is_empty() {
            say("Nothing waits for a decision.");
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Approve {
    id: String,
    /// After the passphrase, show the real values and ask once more
    #[arg(long)]
    reveal: bool,
}

impl Approve {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let ledger = context.ledger().await?;
        let proposal = ledger.proposal(&self.id).await?;
        let proposal =
            desk::settle(&desk::guard_of(&context.file, &proposal)?, &ledger, proposal).await?;
        let guard = || desk::guard_of(&context.file, &proposal);
        if proposal.state == State::Committed {
            say(format!("Proposal {} is already committed; nothing was done.", proposal.id));
            return Ok(());
        }
        say(preview::heading(&proposal));
        let mut inspection = desk::inspect(&guard()?, &proposal, None, None).await?;
        show(&proposal, &inspection, None);
        let by = context.confirm(&ledger).await?;
        // A recipient or text behind a token is part of what the person must have seen.
        let has_tokens = proposal.recipient.is_some()
            && !leine_policy::stand_in::find_tokens(&proposal.effect.to_string()).is_empty();
        if self.reveal || has_tokens || inspection.shown.is_none() {
            inspection = desk::inspect(&guard()?, &proposal, Some(&by), None).await?;
            show(&proposal, &inspection, None);
            let answer = ask("Commit? [y/N] ")?.trim().to_lowercase();
            ensure!(
                answer == "y" || answer == "yes",
                "nothing was committed; the proposal is still pending"
            );
        }
        match desk::approve(&guard()?, &proposal, &inspection.shown.unwrap_or_default(), &by)
            .await?
        {
            Approval::Stale => bail!(
                "what it would do changed while you read, so nothing was committed; run `leine approve` again"
            ),
            Approval::Done(done) if done.state == State::Committed => {
                say(format!(
                    "Proposal {} is committed: {}",
                    done.id,
                    visible_line(&json!(done.result).to_string())
                ));
                Ok(())
            }
            Approval::Done(done) => bail!(
                "proposal {} is {}: {}",
                done.id,
                done.state.name(),
                done.explanation.unwrap_or_default()
            ),
        }
    }
}

fn show(proposal: &Proposal, inspection: &Inspection, page: Option<usize>) {
    say(match page {
        None => preview::overview(&proposal.id, &inspection.preview),
        Some(number) => preview::page(&proposal.id, &inspection.preview, number),
    });
    if inspection.differs {
        say(styled(
            Style::Yellow,
            "The data has changed: these values differ from those that were proposed.\n",
        ));
    }
}

#[derive(clap::Args)]
pub struct Reject {
    id: String,
    /// What the agent is told
    #[arg(long, default_value = "rejected without a reason")]
    reason: String,
}

impl Reject {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let proposal = context.ledger().await?.reject(&self.id, &self.reason, None).await?;
        say(format!("Proposal {} is rejected.", proposal.id));
        Ok(())
    }
}
