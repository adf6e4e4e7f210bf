//! The person's side, for the terminal and the page alike: see what would happen, then commit that.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use leine_ledger::{Approver, Proposal, ProposalLimits};
use leine_policy::proposal::{Preview, State};
use leine_policy::{Error, Result, Rule, hooks};

use super::filing::{FINGERPRINT_FORM, fingerprint, unseal};
use crate::entry::Entry;
use crate::guard::{Guard, GuardFile};

/// Added to the time limit, after which another machine takes a commit for abandoned.
const LEASE_MARGIN: Duration = Duration::from_secs(60);

/// A proposal as it would commit now.
pub struct Inspection {
    /// With real values only for an approver.
    pub preview: Preview,
    /// What [`approve`] holds the commit to. None if the dry run waits for the passphrase.
    pub shown: Option<String>,
    /// Whether that is something else than when it was proposed.
    pub differs: bool,
}

pub enum Approval {
    /// The proposal in its final state.
    Done(Box<Proposal>),
    /// The effect is no longer what was shown. The proposal is still pending.
    Stale,
}

/// The guard.toml that a proposal is judged by: its own as that is now, or `here` if that file is
/// gone, as it is when its project has moved.
pub fn guard_of(here: &GuardFile, proposal: &Proposal) -> Result<Arc<Guard>> {
    let own = Path::new(&proposal.config);
    if own.exists() || !here.path.exists() {
        GuardFile::new(here.host.clone(), own).current()
    } else {
        here.current()
    }
}

/// The proposal's own connection.
pub(super) async fn enter(guard: &Arc<Guard>, proposal: &Proposal, command: &str) -> Result<Entry> {
    let guard = match guard.path == proposal.config {
        true => guard.clone(),
        false => guard_of(&GuardFile::new(guard.host.clone(), Path::new(&guard.path)), proposal)?,
    };
    // A database file inside the project has moved with it.
    let folder = |config: &str| {
        format!("sqlite:{}/", Path::new(config).parent().unwrap_or(Path::new("")).display())
    };
    let moved = proposal.scope.replacen(&folder(&proposal.config), &folder(&guard.path), 1);
    let links = guard.links_for(proposal.agent.as_deref())?;
    let link = links
        .iter()
        .find(|link| [&proposal.scope, &moved].contains(&&link.scope))
        .ok_or_else(|| {
            let message = format!(
                "`{}` no longer has connection `{}` to {}",
                guard.path, proposal.connection, proposal.target
            );
            Rule::NotGranted.refuse(message, "reject the proposal, or restore the connection")
        })?;
    Entry::for_person(guard, link.clone(), command).await
}

async fn enter_pending(
    guard: &Arc<Guard>,
    proposal: &Proposal,
    command: &str,
    operation: &str,
) -> Result<Entry> {
    if proposal.state != State::Pending {
        return Err(Error::failed(format!(
            "proposal `{}` is {}, not pending",
            proposal.id,
            proposal.state.name()
        )));
    }
    let entry = enter(guard, proposal, command).await?;
    entry.access()?;
    entry.audit(&format!("{operation} of proposal {}", proposal.id)).await?;
    Ok(entry)
}

/// Repeats the dry run, and holds no lock afterwards.
pub async fn inspect(
    guard: &Arc<Guard>,
    proposal: &Proposal,
    revealed_to: Option<&Approver>,
    page: Option<usize>,
) -> Result<Inspection> {
    let entry = enter_pending(guard, proposal, "review", "dry run").await?;
    let tried =
        unseal(&entry, proposal).await?.try_out(&entry, revealed_to.is_some(), page).await?;
    let shown = fingerprint(&entry, tried.evidence.as_deref()).await?;
    let differs = proposal.fingerprint.starts_with(FINGERPRINT_FORM)
        && shown.as_ref().is_some_and(|shown| *shown != proposal.fingerprint);
    Ok(Inspection { preview: tried.preview, shown, differs })
}

/// Commits at most once, and only what `shown` stands for. An error leaves the proposal pending.
pub async fn approve(
    guard: &Arc<Guard>,
    proposal: &Proposal,
    shown: &str,
    by: &Approver,
) -> Result<Approval> {
    let entry = enter_pending(guard, proposal, "approve", "last run").await?;
    let (staged, evidence) = unseal(&entry, proposal).await?.stage(&entry, &proposal.id).await?;
    if fingerprint(&entry, Some(&evidence)).await?.as_deref() != Some(shown) {
        return Ok(Approval::Stale);
    }
    let limits = &entry.link.connection.limits;
    let still_open = |controls: &_, now| entry.link.open(controls, now).map(drop);
    die_if("die-before-intent");
    let lease = limits.time + LEASE_MARGIN;
    let commit = entry
        .ledger
        .begin_commit(
            &proposal.id,
            by,
            staged.marker(),
            lease,
            ProposalLimits::from(limits),
            still_open,
        )
        .await?;
    die_if("die-after-intent");
    let outcome = staged.commit(&entry).await;
    die_if("die-after-commit");
    Ok(Approval::Done(Box::new(entry.ledger.end_commit(commit, outcome).await?)))
}

fn die_if(hook: &str) {
    if hooks::enabled(hook) {
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}
