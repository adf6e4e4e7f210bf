use leine_policy::proposal::State;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use super::proposals::{LIMITS, begin, commit, done, file, new};
use super::secrets::{EMAIL, recall, remember};
use super::*;

#[test]
fn a_newer_format_is_refused() {
    on_both(async |world| {
        world.tamper("UPDATE head SET format = 99").await;
        let text = refused(Rule::Ledger, call(&world.process(), &CALL, 9).await);
        assert!(text.contains("format 99") && text.contains("upgrade"), "{text}");
    });
}

#[test]
fn no_record_means_no_call() {
    on_both(async |world| {
        let ledger = world.process();
        call(&ledger, &CALL, 9).await.unwrap();
        world.tamper("ALTER TABLE audit RENAME TO away").await;
        refused(Rule::Ledger, ledger.admit(&CALL, 9, |_, _| Ok(())).await);
        refused(Rule::Ledger, ledger.file(new("a"), LIMITS).await);
        world.tamper("ALTER TABLE away RENAME TO audit").await;
        call(&ledger, &CALL, 9).await.unwrap();
        assert!(ledger.proposals(&ProposalFilter::default()).await.unwrap().is_empty());
    });
}

#[test]
fn calls_resume_after_an_outage() {
    let mut server = Postgres::start();
    let (world, runtime) = (World::shared(&server), runtime());
    let ledger = world.process();
    let try_call = || runtime.block_on(call(&ledger, &CALL, 3));
    try_call().unwrap();
    server.restart();
    try_call().unwrap();
    server.stop();
    refused(Rule::Ledger, try_call());
    server.restart();
    try_call().unwrap();
    refused(Rule::RateLimit, try_call());
    assert_eq!(runtime.block_on(ledger.verify()).unwrap().records, 7);
}

#[test]
fn a_ledger_moves_whole_and_once() {
    let world = World::shared(Postgres::shared());
    runtime().block_on(async {
        let (local, shared) = (world.process().local(), world.process());
        let by = approver(&local).await;
        for _ in 0..600 {
            call(&local, &CALL, 600).await.unwrap();
        }
        let (sent, pending) = (file(&local, new("a")).await, file(&local, new("b")).await);
        commit(&local, &sent, &by, done()).await;
        remember(&local, "t", "email", EMAIL).await;
        local.spend_attempt(SCOPE, "budget", 1).await.unwrap();
        local.pause().await.unwrap();
        let before = local.verify().await.unwrap();

        assert_eq!(local.move_to(&shared).await.unwrap().records, before.records + 1);
        let host = Ledger::new(&world.folder.path().join("elsewhere"), world.url());
        host.verify_from(Some(&before.head), &[]).await.unwrap();
        assert!(host.controls().await.unwrap().paused);
        assert_eq!(recall(&host, "t").await.unwrap(), [format!("email={EMAIL}")]);
        assert_eq!(file(&host, new("a")).await, sent);
        refused(Rule::RateLimit, call(&host, &CALL, 600).await);
        refused(Rule::RateLimit, host.spend_attempt(SCOPE, "budget", 1).await);
        refused(Rule::Parameter, begin(&local, &pending, &by).await);
        commit(&host, &pending, &by, done()).await;
        refused(Rule::Ledger, local.move_to(&shared).await);
        shared.resume(&by).await.unwrap();
        assert!(!shared.controls().await.unwrap().paused);
    });
}

/// The fixture is frozen: every later release must still read it.
#[test]
fn format_1_stays_readable() {
    let world = World::shared(Postgres::shared());
    runtime().block_on(async {
        std::fs::create_dir(world.home()).unwrap();
        std::fs::write(world.home().join("ledger.key"), [1; 32]).unwrap();
        let options = SqliteConnectOptions::new().filename(world.home().join("ledger.db"));
        let mut sqlite = options.create_if_missing(true).connect().await.unwrap();
        sqlx::raw_sql(include_str!("../../fixtures/format-1.sql"))
            .execute(&mut sqlite)
            .await
            .unwrap();
        sqlite.close().await.unwrap();

        let shared = world.process();
        shared.local().move_to(&shared).await.unwrap();
        assert_eq!(shared.tokens(CONFIG).await.unwrap()[0].agent, "bot");
        for ledger in [shared.local(), shared] {
            ledger.verify().await.unwrap();
            ledger.verify_passphrase(None, "format one").await.unwrap();
            assert!(ledger.controls().await.unwrap().accepted.contains_key(CONFIG));
            assert_eq!(entries(&ledger, "db_query").await[0].used, ["orders"]);
            assert_eq!(recall(&ledger, "t").await.unwrap(), [format!("email={EMAIL}")]);
            let proposals = ledger.proposals(&ProposalFilter::default()).await.unwrap();
            assert_eq!(proposals[0].state, State::Committed);
        }
    });
}

#[test]
fn a_lock_that_is_never_freed_ends_in_a_refusal() {
    let world = World::shared(Postgres::shared());
    runtime().block_on(async {
        let ledger = world.process();
        call(&ledger, &CALL, 9).await.unwrap();
        let mut holder = ledger.store.location.open().await.unwrap();
        holder.script("BEGIN; LOCK TABLE head").await.unwrap();
        assert!(refused(Rule::Ledger, call(&ledger, &CALL, 9).await).contains("did not answer"));
        drop(holder);
        call(&ledger, &CALL, 9).await.unwrap();
        ledger.verify().await.unwrap();
    });
}

#[test]
fn concurrent_calls_share_a_commit_and_its_fate() {
    let world = World::shared(Postgres::shared());
    let ledger = world.process();
    let calls = || futures_util::future::join_all((0..40).map(|_| call(&ledger, &CALL, 50)));
    runtime().block_on(async {
        assert!(calls().await.iter().all(Result::is_ok));
        world.tamper("ALTER TABLE audit ADD CONSTRAINT shut CHECK (FALSE) NOT VALID").await;
        calls().await.into_iter().for_each(|result| drop(refused(Rule::Ledger, result)));
        world.tamper("ALTER TABLE audit DROP CONSTRAINT shut").await;
        assert_eq!(calls().await.iter().filter(|result| result.is_ok()).count(), 10);
        assert_eq!(ledger.verify().await.unwrap().records, 2 * 50 + 30);
        world.tamper("UPDATE head SET seq = 0, hash = ''").await;
        calls().await.into_iter().for_each(|result| drop(refused(Rule::Ledger, result)));
    });
    let commits = world.database.unwrap().value("SELECT count(DISTINCT xmin::text) FROM audit");
    assert!(commits.as_u64().unwrap() < 65, "{commits}");
}
