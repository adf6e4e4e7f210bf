//! What the review page shows and decides, through the same code as the terminal's commands.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use leine_ledger::{Approver, Entry, Filter, Ledger, Proposal, ProposalFilter};
use leine_policy::proposal::{Outcome, State};
use leine_policy::text::prefix;
use leine_review::{
    AccessRequest, AuditRecord, Budget, Desk, DeskError, DeskResult, Inbox, Inspection, LiveGrant,
    Related,
};

use super::Context;
use super::check::sentence;
use crate::desk::{self, Approval};
use crate::guard::{Guard, GuardFile};

pub struct LedgerDesk(pub Context);

fn refused(error: leine_policy::Error) -> DeskError {
    DeskError::Refused(sentence(&error))
}

impl LedgerDesk {
    async fn ledger(&self) -> DeskResult<Ledger> {
        self.0.ledger().await.map_err(|error| DeskError::Refused(format!("{error:#}")))
    }

    /// A request is judged by the file that it was made under.
    fn guard(&self, config: &str) -> leine_policy::Result<Arc<Guard>> {
        GuardFile::new(self.0.file.host.clone(), Path::new(config)).current()
    }

    async fn budget(&self, ledger: &Ledger, proposal: &Proposal) -> Option<Budget> {
        proposal.recipient.as_ref()?;
        let link = desk::guard_of(&self.0.file, proposal).ok()?.link(&proposal.connection).ok()?;
        let per_hour = link.connection.limits.per_recipient_per_hour;
        Some(Budget { left: ledger.left_for_recipient(proposal, per_hour).await.ok()?, per_hour })
    }
}

#[async_trait]
impl Desk for LedgerDesk {
    type Proof = Approver;

    async fn unlock(&self, approver: Option<&str>, passphrase: &str) -> DeskResult<Approver> {
        let name = approver.or(self.0.approver.as_deref());
        self.ledger().await?.verify_passphrase(name, passphrase).await.map_err(refused)
    }

    async fn inbox(&self) -> DeskResult<Inbox> {
        let ledger = self.ledger().await?;
        let pending = ProposalFilter { state: Some(State::Pending), ..ProposalFilter::default() };
        let proposals = ledger.proposals(&pending).await.map_err(refused)?;
        let requests = ledger.open_requests().await.map_err(refused)?.into_iter();
        Ok(Inbox {
            paused: ledger.controls().await.map_err(refused)?.paused,
            proposals: proposals.iter().rev().map(listed).collect(),
            requests: Vec::from_iter(requests.map(|request| AccessRequest {
                target: split_scope(&request.scope).1,
                id: request.id,
                connection: request.connection,
                agent: request.agent,
                name: request.name,
                reason: request.reason,
                created: request.created,
            })),
        })
    }

    async fn inspect(
        &self,
        by: &Approver,
        id: &str,
        page: Option<usize>,
    ) -> DeskResult<Inspection> {
        let ledger = self.ledger().await?;
        let proposal = ledger.proposal(id).await.map_err(refused)?;
        let about = Inspection {
            proposal: listed(&proposal),
            repeats: related(&ledger, proposal.repeats.as_deref()).await?,
            waits_on: related(&ledger, proposal.after.as_deref()).await?,
            budget: self.budget(&ledger, &proposal).await,
            ..Inspection::default()
        };
        let tried = async {
            desk::inspect(&desk::guard_of(&self.0.file, &proposal)?, &proposal, Some(by), page)
                .await
        };
        Ok(match tried.await {
            Ok(desk::Inspection { preview, shown, differs }) => {
                let proposal =
                    leine_review::Proposal { summary: preview.summary(), ..about.proposal };
                Inspection {
                    proposal,
                    preview,
                    page,
                    shown: shown.unwrap_or_default(),
                    differs,
                    ..about
                }
            }
            Err(error) => {
                Inspection { preview: proposal.preview, problem: Some(sentence(&error)), ..about }
            }
        })
    }

    async fn approve(&self, by: &Approver, id: &str, shown: &str) -> DeskResult<Outcome> {
        let proposal = self.ledger().await?.proposal(id).await.map_err(refused)?;
        let guard = desk::guard_of(&self.0.file, &proposal).map_err(refused)?;
        let (by, shown) = (by.clone(), shown.to_owned());
        // In a task of its own, so that closing the tab cannot stop a commit halfway.
        let commit =
            tokio::spawn(async move { desk::approve(&guard, &proposal, &shown, &by).await });
        let ended = commit.await.map_err(|error| DeskError::Refused(error.to_string()))?;
        let Approval::Done(done) = ended.map_err(refused)? else { return Err(DeskError::Stale) };
        Ok(match done.state {
            State::Committed => Outcome::Committed(done.result.unwrap_or_default()),
            State::Failed => Outcome::Failed(done.explanation.unwrap_or_default()),
            _ => Outcome::Unknown(done.explanation.unwrap_or_default()),
        })
    }

    async fn reject(&self, by: &Approver, id: &str, reason: &str) -> DeskResult<()> {
        let reason = if reason.is_empty() { "rejected without a reason" } else { reason };
        self.ledger().await?.reject(id, reason, Some(by)).await.map(drop).map_err(refused)
    }

    async fn grant(&self, by: &Approver, request: &str, span: Duration) -> DeskResult<()> {
        let ledger = self.ledger().await?;
        let open = ledger.open_requests().await.map_err(refused)?;
        let request = open.into_iter().find(|open| open.id == request);
        let request = request.ok_or(DeskError::Refused("this request is no longer open".into()))?;
        let link = self.guard(&request.config).and_then(|guard| guard.link(&request.connection));
        let link = link.map_err(refused)?;
        if link.scope != request.scope {
            let why =
                "the connection now reaches another target than was asked for; deny the request";
            return Err(DeskError::Refused(why.into()));
        }
        let until = Timestamp::now().checked_add(span);
        let until = until.map_err(|_| DeskError::Refused("that is too long for a grant".into()))?;
        let grant = link.connection.grant(&request.name, request.agent.as_deref(), until);
        ledger.grant(grant.map_err(refused)?, by).await.map_err(refused)
    }

    async fn deny(&self, by: &Approver, request: &str) -> DeskResult<()> {
        self.ledger().await?.deny_request(request, Some(by.name())).await.map(drop).map_err(refused)
    }

    async fn grants(&self) -> DeskResult<Vec<LiveGrant>> {
        let grants = self.ledger().await?.controls().await.map_err(refused)?.grants.into_iter();
        let live = grants.filter(|grant| grant.until > Timestamp::now()).map(|grant| {
            let (connection, target) = split_scope(&grant.scope);
            let id = format!("{}.{}", hex::encode(&grant.scope), hex::encode(&grant.name));
            LiveGrant {
                id,
                connection,
                target,
                agent: grant.agent,
                name: grant.name,
                until: grant.until,
            }
        });
        Ok(live.collect())
    }

    async fn revoke(&self, _: &Approver, grant: &str) -> DeskResult<()> {
        let decode = |part| String::from_utf8(hex::decode(part).ok()?).ok();
        let parts = grant.split_once('.').and_then(|(scope, name)| decode(scope).zip(decode(name)));
        let (scope, name) = parts.ok_or(DeskError::Refused("there is no such grant".into()))?;
        self.ledger().await?.revoke(&scope, Some(&name)).await.map(drop).map_err(refused)
    }

    async fn audit(
        &self,
        search: &str,
        before: Option<u64>,
        limit: usize,
    ) -> DeskResult<Vec<AuditRecord>> {
        let (ledger, mut found) = (self.ledger().await?, Vec::new());
        for filter in readings(search) {
            found.extend(page(&ledger, filter, before, limit).await.map_err(refused)?);
        }
        found.sort_by_key(|entry| Reverse(entry.seq));
        found.dedup_by_key(|entry| entry.seq);
        Ok(found.into_iter().take(limit).map(record).collect())
    }

    async fn pause(&self, _: &Approver) -> DeskResult<()> {
        // An emergency stop must work even when guard.toml is broken.
        let ledger = self.ledger().await.unwrap_or_else(|_| self.0.file.host.local.clone());
        ledger.pause().await.map_err(refused)
    }

    async fn resume(&self, by: &Approver) -> DeskResult<()> {
        self.ledger().await?.resume(by).await.map_err(refused)
    }
}

/// A connection's name and its target.
fn split_scope(scope: &str) -> (String, String) {
    let (name, target) = scope.split_once(' ').unwrap_or((scope, ""));
    (name.into(), target.into())
}

fn listed(proposal: &Proposal) -> leine_review::Proposal {
    leine_review::Proposal {
        id: proposal.id.clone(),
        connection: proposal.connection.clone(),
        target: proposal.target.clone(),
        agent: proposal.agent.clone(),
        summary: proposal.preview.summary(),
        reason: proposal.reason.clone(),
        created: proposal.created,
        expires: proposal.expires,
    }
}

async fn related(ledger: &Ledger, id: Option<&str>) -> DeskResult<Option<Related>> {
    let Some(id) = id else { return Ok(None) };
    let Proposal { id, state, .. } = ledger.proposal(id).await.map_err(refused)?;
    Ok(Some(Related { id, state }))
}

/// Everything that the page's one search field may mean.
fn readings(search: &str) -> Vec<Filter> {
    let (any, word) = (Filter::default, || Some(search.to_owned()));
    if search.is_empty() {
        return vec![any()];
    }
    vec![
        Filter { text: word(), ..any() },
        Filter { tool: word(), ..any() },
        Filter { connection: word(), ..any() },
        Filter { agent: word(), ..any() },
        Filter { outcome: word(), ..any() },
    ]
}

/// The latest `limit` matches, or more, that are numbered below `before`.
async fn page(
    ledger: &Ledger,
    mut filter: Filter,
    before: Option<u64>,
    limit: usize,
) -> leine_policy::Result<Vec<Entry>> {
    let mut asked = limit;
    loop {
        filter.limit = Some(asked);
        let mut entries = ledger.search(&filter).await?;
        let is_all = entries.len() < asked;
        entries.retain(|entry| before.is_none_or(|before| entry.seq.unsigned_abs() < before));
        if is_all || entries.len() >= limit {
            return Ok(entries);
        }
        asked *= 2;
    }
}

fn record(entry: Entry) -> AuditRecord {
    let detail = match (entry.operation, entry.arguments.as_object()) {
        (Some(operation), _) => operation,
        (None, Some(arguments)) => {
            let plain =
                |value: &serde_json::Value| value.as_str().map_or(value.to_string(), Into::into);
            let set = arguments.iter().filter(|(_, value)| !value.is_null());
            Vec::from_iter(set.map(|(key, value)| format!("{key}: {}", plain(value)))).join("\n")
        }
        (None, None) => entry.arguments.to_string(),
    };
    let (action, refused) = match entry.outcome.as_deref() {
        None | Some("ok") => (entry.tool, None),
        Some("refused") => (entry.tool, entry.rule),
        Some(outcome) => (format!("{} ({outcome})", entry.tool), None),
    };
    AuditRecord {
        number: entry.seq.unsigned_abs(),
        at: entry.at,
        actor: entry.by.or(entry.agent).or(entry.client).unwrap_or_default(),
        connection: entry.connection.unwrap_or_default(),
        action,
        refused,
        detail: prefix(&detail, 1000).into(),
    }
}
