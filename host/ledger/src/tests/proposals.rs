use futures_util::future::join_all;
use leine_policy::proposal::{Intent, Outcome, State};
use serde_json::json;

use super::*;
use crate::clock::{DAY, HOUR, MINUTE};

pub const LIMITS: ProposalLimits = ProposalLimits { per_hour: 20, per_recipient_per_hour: 2 };

pub fn new(digest: &str) -> NewProposal {
    NewProposal {
        config: CONFIG.into(),
        scope: SCOPE.into(),
        digest: digest.into(),
        effect: json!({ "text": "a\0b" }),
        ..NewProposal::default()
    }
}

fn keyed(digest: &str, key: &str) -> NewProposal {
    NewProposal {
        intent: Intent { dedupe_key: Some(key.into()), ..Intent::default() },
        ..new(digest)
    }
}

fn after(digest: &str, id: &str) -> NewProposal {
    NewProposal { intent: Intent { after: Some(id.into()), ..Intent::default() }, ..new(digest) }
}

pub async fn file(ledger: &Ledger, new: NewProposal) -> String {
    ledger.file(new, LIMITS).await.unwrap().proposal.id
}

pub async fn begin(ledger: &Ledger, id: &str, by: &Approver) -> Result<Commit> {
    let lease = Duration::from_secs(60);
    ledger.begin_commit(id, by, Some("742".into()), lease, LIMITS, |_, _| Ok(())).await
}

pub async fn commit(ledger: &Ledger, id: &str, by: &Approver, outcome: Outcome) {
    ledger.end_commit(begin(ledger, id, by).await.unwrap(), outcome).await.unwrap();
}

pub fn done() -> Outcome {
    Outcome::Committed(json!({ "rows": 1 }))
}

#[test]
fn racing_processes_file_once_and_commit_once() {
    on_both(async |world| {
        let by = approver(&world.process()).await;
        let filing = (0..8).map(|_| {
            let ledger = world.process();
            tokio::spawn(async move { ledger.file(new("a"), LIMITS).await.unwrap() })
        });
        let filed = Vec::from_iter(join_all(filing).await.into_iter().map(Result::unwrap));
        assert_eq!(filed.iter().filter(|filed| !filed.duplicate).count(), 1);
        let approving = filed.into_iter().map(|filed| {
            let (ledger, by) = (world.process(), by.clone());
            tokio::spawn(async move { begin(&ledger, &filed.proposal.id, &by).await })
        });
        let commits = join_all(approving).await;
        assert_eq!(commits.iter().flatten().flatten().count(), 1);
    });
}

#[test]
fn each_ending_holds_the_key_for_its_time() {
    on_both(async |world| {
        let ledger = world.process();
        let by = approver(&ledger).await;
        let names = ["committed", "unknown", "failed", "rejected", "withdrawn", "pending"];
        let ids = join_all(names.map(|name| file(&ledger, new(name)))).await;
        skip(HOUR);
        commit(&ledger, &ids[0], &by, done()).await;
        commit(&ledger, &ids[1], &by, Outcome::Unknown("timeout".into())).await;
        commit(&ledger, &ids[2], &by, Outcome::Failed("conflict".into())).await;
        ledger.reject(&ids[3], "wrong order", None).await.unwrap();
        ledger.withdraw(None, &ids[4]).await.unwrap();
        let held = async || {
            let find = async |digest| {
                let dedupe = Dedupe { scope: SCOPE, agent: None, digest, key: None };
                ledger.find_duplicate(dedupe).await.unwrap().map(|_| digest)
            };
            Vec::from_iter(join_all(names.map(find)).await.into_iter().flatten())
        };
        assert_eq!(held().await, ["committed", "unknown", "rejected", "pending"]);
        skip(DAY - MINUTE);
        let expired = ProposalFilter { state: Some(State::Expired), ..ProposalFilter::default() };
        assert_eq!(ledger.proposals(&expired).await.unwrap()[0].id, ids[5]);
        refused(Rule::Expired, begin(&ledger, &ids[5], &by).await);
        assert_eq!(held().await, ["committed", "unknown", "rejected"]);
        skip(2 * MINUTE);
        assert_eq!(held().await, ["unknown"]);
        skip(400 * DAY);
        assert_eq!(held().await, ["unknown"]);
        assert_eq!(ledger.proposal(&ids[3]).await.unwrap().explanation.unwrap(), "wrong order");
    });
}

#[test]
fn keys_repeat_on_purpose_and_belong_to_scope_and_agent() {
    on_both(async |world| {
        let ledger = world.process();
        let first = file(&ledger, keyed("a", "one")).await;
        assert_eq!(file(&ledger, keyed("a", "one")).await, first);
        assert_eq!(file(&ledger, new("a")).await, first);
        refused(Rule::DedupeConflict, ledger.file(keyed("b", "one"), LIMITS).await);
        let again = ledger.file(keyed("a", "two"), LIMITS).await.unwrap();
        assert_eq!(again.proposal.repeats.as_ref(), Some(&first));
        file(&ledger, NewProposal { scope: "other".into(), ..keyed("b", "one") }).await;
        let bots =
            file(&ledger, NewProposal { agent: Some("bot".into()), ..keyed("b", "one") }).await;
        refused(Rule::Parameter, ledger.proposal_of(Some("bot"), &first).await);
        refused(Rule::Parameter, ledger.withdraw(Some("bot"), &first).await);
        let own = ProposalFilter { agent: Some("bot".into()), ..ProposalFilter::default() };
        assert_eq!(ledger.proposals(&own).await.unwrap(), [ledger.proposal(&bots).await.unwrap()]);
    });
}

#[test]
fn hourly_limits_count_old_pending_proposals_and_apply_again_when_sending() {
    on_both(async |world| {
        let ledger = world.process();
        let by = approver(&ledger).await;
        let to = |digest| NewProposal { recipient: Some("hash".into()), ..new(digest) };
        let (a, b) = (file(&ledger, to("a")).await, file(&ledger, to("b")).await);
        skip(2 * HOUR);
        let text = refused(Rule::RateLimit, ledger.file(to("c"), LIMITS).await);
        assert!(text.contains("per_recipient_per_hour") && text.contains("try again"), "{text}");
        let two = ProposalLimits { per_hour: 2, ..LIMITS };
        refused(Rule::RateLimit, ledger.file(new("c"), two).await);

        commit(&ledger, &a, &by, done()).await;
        refused(Rule::RateLimit, ledger.file(to("c"), LIMITS).await);
        for (per_hour, per_recipient_per_hour) in [(1, 9), (9, 1)] {
            let limits = ProposalLimits { per_hour, per_recipient_per_hour };
            let begun = ledger.begin_commit(&b, &by, None, Duration::ZERO, limits, |_, _| Ok(()));
            refused(Rule::RateLimit, begun.await);
        }
        skip(HOUR);
        let c = ledger.file(to("c"), two).await.unwrap().proposal.id;
        ledger.withdraw(None, &c).await.unwrap();
        refused(Rule::RateLimit, ledger.file(new("d"), two).await);
    });
}

#[test]
fn a_commit_needs_its_turn_its_rights_and_a_current_passphrase() {
    on_both(async |world| {
        let ledger = world.process();
        let by = approver(&ledger).await;
        let a = file(&ledger, new("a")).await;
        let b = file(&ledger, after("b", &a)).await;
        let c = file(&ledger, after("c", &b)).await;
        let d = file(&ledger, after("d", &c)).await;
        refused(Rule::Parameter, begin(&ledger, &b, &by).await);
        let paused = |_: &_, _| Err(Rule::Paused.refuse("", ""));
        refused(
            Rule::Paused,
            ledger.begin_commit(&a, &by, None, Duration::ZERO, LIMITS, paused).await,
        );
        let stranger = approver(&Ledger::new(&world.folder.path().join("other"), None)).await;
        refused(Rule::NotGranted, begin(&ledger, &a, &stranger).await);
        commit(&ledger, &a, &by, done()).await;
        commit(&ledger, &b, &by, Outcome::Failed("conflict".into())).await;
        assert_eq!(ledger.proposal(&d).await.unwrap().state, State::Failed);
        refused(Rule::Parameter, ledger.file(after("e", &b), LIMITS).await);
    });
}

#[test]
fn only_an_abandoned_commit_is_settled() {
    on_both(async |world| {
        let (ledger, other) = (world.process(), world.process());
        let by = approver(&ledger).await;
        let id = file(&ledger, new("a")).await;
        let running = begin(&ledger, &id, &by).await.unwrap();
        let unknown = || Outcome::Unknown("cut short".into());
        let seen = other.settle(&id, unknown()).await.unwrap();
        assert_eq!((seen.state, seen.marker.as_deref()), (State::Committing, Some("742")));

        let other_machine = Ledger::new(&world.folder.path().join("elsewhere"), world.url());
        assert!(!other_machine.is_abandoned(&seen).unwrap());
        skip(2 * MINUTE);
        assert!(other_machine.is_abandoned(&seen).unwrap() && !other.is_abandoned(&seen).unwrap());

        drop(running);
        leine_testkit::eventually("the lock is free", || other.is_abandoned(&seen).unwrap());
        assert_eq!(other.settle(&id, unknown()).await.unwrap().state, State::Unknown);
        refused(Rule::Parameter, begin(&ledger, &id, &by).await);
        assert_eq!(other.settle(&id, done()).await.unwrap().state, State::Committed);
        let late = other.settle(&id, Outcome::Failed("late".into())).await.unwrap();
        assert_eq!(late.result, Some(json!({ "rows": 1 })));
    });
}
