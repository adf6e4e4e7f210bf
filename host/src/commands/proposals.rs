//! `leine proposals`, `approve` and `reject`.

use std::path::Path;

use anyhow::{bail, ensure};
use leine_ledger::{Proposal, ProposalFilter};
use leine_policy::proposal::State;
use leine_policy::text::visible_line;
use serde_json::json;

use super::{Context, preview};
use crate::desk::{self, Approval, Inspection};
use crate::guard::GuardFile;
use crate::terminal::{Style, ask, local_time, say, say_json, styled};

#[derive(clap::Args)]
pub struct List {
    /// Also those that are decided
    #[arg(long)]
    all: bool,
    #[arg(long)]
    json: bool,
}

fn guard_file_of(context: &Context, proposal: &Proposal) -> GuardFile {
    GuardFile::new(context.file.host.clone(), Path::new(&proposal.config))
}

impl List {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let ledger = context.ledger().await?;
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
                    && let Ok(guard) = guard_file_of(context, &proposal).current()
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
        let file = guard_file_of(context, &proposal);
        let proposal = desk::settle(&file.current()?, &ledger, proposal).await?;
        if proposal.state == State::Committed {
            say(format!("Proposal {} is already committed; nothing was done.", proposal.id));
            return Ok(());
        }
        say(preview::heading(&proposal));
        let mut inspection = desk::inspect(&file.current()?, &proposal, None).await?;
        show(&inspection);
        let by = context.confirm(&ledger).await?;
        // A recipient or text behind a token is part of what the person must have seen.
        let has_tokens = proposal.recipient.is_some()
            && !leine_policy::stand_in::find_tokens(&proposal.effect.to_string()).is_empty();
        if self.reveal || has_tokens || inspection.shown.is_none() {
            inspection = desk::inspect(&file.current()?, &proposal, Some(&by)).await?;
            show(&inspection);
            let answer = ask("Commit? [y/N] ")?.trim().to_lowercase();
            ensure!(
                answer == "y" || answer == "yes",
                "nothing was committed; the proposal is still pending"
            );
        }
        match desk::approve(&file.current()?, &proposal, &inspection.shown.unwrap_or_default(), &by)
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

fn show(inspection: &Inspection) {
    say(preview::body(&inspection.preview));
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
