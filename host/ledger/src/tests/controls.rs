use futures_util::future::join_all;
use leine_policy::rights::{Acceptance, Controls, Grant, Version};

use super::*;
use crate::clock::{DAY, HOUR, SECOND};

async fn seen_by_a_call(ledger: &Ledger) -> Controls {
    ledger.admit(&CALL, 999, |controls, _| Ok(controls.clone())).await.unwrap().1.unwrap()
}

fn grant(name: &str) -> Grant {
    let until = clock::timestamp(clock::now() + HOUR);
    Grant { scope: SCOPE.into(), name: name.into(), agent: None, until }
}

fn accepts_anything(controls: &Controls) -> bool {
    let (outer_digest, connection_digest) = ("edited".into(), "edited".into());
    controls.accepts(&Version { path: CONFIG.into(), outer_digest, connection_digest })
}

#[test]
fn decisions_reach_a_running_server_and_are_audited() {
    on_both(async |world| {
        let (server, person) = (world.process(), world.process());
        assert_eq!(seen_by_a_call(&server).await, Controls::default());
        let by = approver(&person).await;
        person.pause().await.unwrap();
        assert!(seen_by_a_call(&server).await.paused);
        person.resume(&by).await.unwrap();
        assert!(!seen_by_a_call(&server).await.paused);
        person.grant(grant("salaries"), &by).await.unwrap();
        person.grant(grant("salaries"), &by).await.unwrap();
        assert_eq!(seen_by_a_call(&server).await.grants.len(), 1);
        assert!(person.revoke(SCOPE, Some("other")).await.unwrap().is_empty());
        assert_eq!(person.revoke(SCOPE, None).await.unwrap().len(), 1);
        assert!(seen_by_a_call(&server).await.grants.is_empty());
        person.accept(CONFIG, Acceptance::default(), &by).await.unwrap();
        assert!(seen_by_a_call(&server).await.accepted.contains_key(CONFIG));
        assert!(server.local().controls().await.unwrap().accepted.contains_key(CONFIG));
        for action in ["passphrase", "pause", "resume", "grant", "revoke", "accept"] {
            assert_eq!(entries(&server, action).await[0].kind, "decision");
        }
        assert_eq!(entries(&server, "grant").await[0].by.as_deref(), Some("approver"));
    });
}

#[test]
fn requests_are_deduplicated_bounded_and_settled() {
    on_both(async |world| {
        let ledger = world.process();
        let ask = async |name: &str| {
            ledger.request_access(CONFIG, "shop", SCOPE, None, name, "why").await
        };
        let first = ask("salaries").await.unwrap();
        for n in 1..20 {
            ask(&format!("table{n}")).await.unwrap();
        }
        assert_eq!(ask("salaries").await.unwrap(), first);
        refused(Rule::RateLimit, ask("more").await);
        ledger.grant(grant("table*"), &approver(&ledger).await).await.unwrap();
        assert_eq!(ledger.open_requests().await.unwrap(), std::slice::from_ref(&first));
        ledger.deny_request(&first.id, None).await.unwrap();
        refused(Rule::Parameter, ledger.deny_request(&first.id, None).await);
        ask("more").await.unwrap();
        skip(DAY);
        assert!(ledger.open_requests().await.unwrap().is_empty());
    });
}

#[test]
fn passphrases_change_only_with_proof() {
    on_both(async |world| {
        let ledger = world.process();
        refused(Rule::NoPassphrase, ledger.verify_passphrase(None, PASSPHRASE).await);
        refused(Rule::Parameter, ledger.set_passphrase(None, "short", None).await);
        let old = approver(&ledger).await;
        refused(Rule::NotGranted, ledger.set_passphrase(None, "taken over", None).await);
        refused(Rule::NotGranted, ledger.set_passphrase(Some("ops"), "taken over", None).await);
        ledger.set_passphrase(Some("ops"), "second person", Some(&old)).await.unwrap();
        refused(
            Rule::NotGranted,
            ledger.set_passphrase(Some("ops"), "taken over", Some(&old)).await,
        );
        refused(Rule::Parameter, ledger.verify_passphrase(None, PASSPHRASE).await);
        ledger.set_passphrase(None, "a new phrase", Some(&old)).await.unwrap();

        refused(Rule::NotGranted, ledger.resume(&old).await);
        refused(Rule::NotGranted, ledger.grant(grant("x"), &old).await);
        refused(Rule::NotGranted, ledger.accept(CONFIG, Acceptance::default(), &old).await);
        refused(Rule::NotGranted, ledger.create_token(CONFIG, "bot", grant("").until, &old).await);
        let ops = ledger.verify_passphrase(Some("ops"), "second person").await.unwrap();
        ledger.accept(CONFIG, Acceptance::default(), &ops).await.unwrap();
        assert_eq!(ledger.approvers().await.unwrap(), ["approver", "ops"]);
    });
}

#[test]
fn parallel_guesses_get_five_tries() {
    on_both(async |world| {
        approver(&world.process()).await;
        let guess = async |_| world.process().verify_passphrase(None, "a guess").await.unwrap_err();
        let errors = join_all((0..8).map(guess)).await;
        let tried = errors.iter().filter(|error| error.rule() == Some(Rule::NotGranted));
        assert_eq!(tried.count(), 5);
        let ledger = world.process();
        refused(Rule::RateLimit, ledger.verify_passphrase(None, PASSPHRASE).await);
        skip(31 * SECOND);
        ledger.verify_passphrase(None, PASSPHRASE).await.unwrap();
        ledger.verify_passphrase(None, PASSPHRASE).await.unwrap();
        assert_eq!(entries(&ledger, "unlock").await.len(), 5);
    });
}

#[test]
fn a_fresh_shared_ledger_does_not_shed_the_passphrase() {
    let world = World::shared(Postgres::shared());
    runtime().block_on(async {
        let ledger = world.process();
        approver(&ledger.local()).await;
        assert!(!accepts_anything(&seen_by_a_call(&ledger).await));
        refused(Rule::NotGranted, ledger.set_passphrase(None, "taken over", None).await);
        ledger.verify_passphrase(None, PASSPHRASE).await.unwrap();
    });
}

#[test]
fn a_prepared_shared_ledger_accepts_nothing_here() {
    let world = World::shared(Postgres::shared());
    runtime().block_on(async {
        let ledger = world.process();
        approver(&ledger.local()).await;
        let elsewhere = Ledger::new(&world.folder.path().join("elsewhere"), world.url());
        let stranger = approver(&elsewhere).await;
        elsewhere.accept(CONFIG, Acceptance::default(), &stranger).await.unwrap();
        refused(Rule::NotGranted, ledger.accept(CONFIG, Acceptance::default(), &stranger).await);
        assert!(seen_by_a_call(&ledger).await.accepted.is_empty());
    });
}

#[test]
fn leaving_a_shared_ledger_does_not_shed_the_passphrase() {
    let world = World::shared(Postgres::shared());
    runtime().block_on(async {
        approver(&Ledger::new(&world.folder.path().join("elsewhere"), world.url())).await;
        seen_by_a_call(&world.process()).await;
        let alone = Ledger::new(&world.home(), None);
        assert!(!accepts_anything(&alone.controls().await.unwrap()));
        alone.verify_passphrase(None, PASSPHRASE).await.unwrap();
    });
}

#[test]
fn a_paused_home_stays_paused_on_a_shared_ledger() {
    let world = World::shared(Postgres::shared());
    runtime().block_on(async {
        world.process().local().pause().await.unwrap();
        assert!(seen_by_a_call(&world.process()).await.paused);
    });
}
