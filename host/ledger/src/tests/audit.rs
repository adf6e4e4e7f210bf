use futures_util::future::join_all;
use serde_json::json;

use super::*;
use crate::clock::{HOUR, SECOND};

#[test]
fn calls_are_found_with_their_outcomes() {
    on_both(async |world| {
        let ledger = world.process();
        call(&ledger, &CALL, 9).await.unwrap();
        skip(HOUR);
        let later = clock::timestamp(clock::now());
        let other = Call { connection: "hr", agent: Some("bot"), operation: "100% Off", ..CALL };
        let deny = |_: &_, _| Err::<(), _>(Rule::Expired.refuse("", ""));
        refused(Rule::Expired, ledger.admit(&other, 9, deny).await.unwrap().1);
        let failed = Ending { outcome: CallOutcome::Failed, ..Ending::default() };
        ledger.record(&Call { tool: "nothing", ..CALL }, failed).await.unwrap();
        ledger.admit(&CALL, 9, |_, _| Ok(())).await.unwrap().1.unwrap();

        let all = ledger.search(&Filter::default()).await.unwrap();
        let ends = Vec::from_iter(all.iter().map(|entry| (&entry.outcome, &entry.rule)));
        let expected = [
            json!([null, "read"]),
            json!(["failed", "read"]),
            json!(["refused", "expired"]),
            json!(["ok", "read"]),
        ];
        assert_eq!(json!(ends), json!(expected));
        assert_eq!(
            (&all[3].arguments, all[3].duration_ms),
            (&json!({"sql": "SELECT 1"}), Some(3.0))
        );

        let any = Filter::default;
        for (filter, expected) in [
            (Filter { outcome: Some("ok".into()), ..any() }, vec![1]),
            (Filter { outcome: Some("refused".into()), ..any() }, vec![3]),
            (Filter { connection: Some("hr".into()), ..any() }, vec![3]),
            (Filter { agent: Some("bot".into()), ..any() }, vec![3]),
            (Filter { tool: Some("nothing".into()), ..any() }, vec![4]),
            (Filter { text: Some("% off".into()), ..any() }, vec![3]),
            (Filter { text: Some("s%1".into()), ..any() }, vec![]),
            (Filter { since: Some(later), ..any() }, vec![5, 4, 3]),
            (Filter { until: Some(later), ..any() }, vec![1]),
            (Filter { limit: Some(1), ..any() }, vec![5]),
        ] {
            let found = ledger.search(&filter).await.unwrap();
            assert_eq!(Vec::from_iter(found.iter().map(|entry| entry.seq)), expected, "{filter:?}");
        }
    });
}

#[test]
fn last_use_follows_the_log() {
    on_both(async |world| {
        let ledger = world.process();
        call(&ledger, &CALL, 9).await.unwrap();
        let first = ledger.last_used(SCOPE).await.unwrap()["orders"];
        assert_eq!(ledger.last_used(SCOPE).await.unwrap()["orders"], first);
        call(&ledger, &CALL, 9).await.unwrap();
        assert!(ledger.last_used(SCOPE).await.unwrap()["orders"] > first);
        assert!(ledger.last_used("other").await.unwrap().is_empty());
    });
}

#[test]
fn awkward_text_is_recorded_within_bounds() {
    on_both(async |world| {
        let ledger = world.process();
        let arguments = format!("\0{}", "ü".repeat(500_000));
        call(&ledger, &Call { client: "a\0b", arguments: &arguments, ..CALL }, 9).await.unwrap();
        let entry = entries(&ledger, "db_query").await.remove(0);
        let kept = entry.arguments.as_str().unwrap();
        assert!(kept.len() < 17_000 && kept.contains(&record::sha256(&arguments)));
        assert_eq!(entry.client.unwrap(), r"a\u0000b");
        ledger.verify().await.unwrap();
    });
}

#[test]
fn the_rate_limit_is_shared_and_refusals_do_not_extend_it() {
    on_both(async |world| {
        let (one, two) = (world.process(), world.process());
        call(&one, &CALL, 2).await.unwrap();
        call(&two, &CALL, 2).await.unwrap();
        skip(40 * SECOND);
        for ledger in [&one, &two, &world.process()] {
            let text = refused(Rule::RateLimit, call(ledger, &CALL, 2).await);
            assert!(text.contains("try again in "), "{text}");
        }
        call(&one, &Call { scope: "shop elsewhere", ..CALL }, 2).await.unwrap();
        skip(21 * SECOND);
        call(&one, &CALL, 2).await.unwrap();
        call(&two, &CALL, 2).await.unwrap();
        skip(-HOUR);
        refused(Rule::RateLimit, call(&two, &CALL, 2).await);
        skip(61 * SECOND);
        call(&two, &CALL, 2).await.unwrap();
    });
}

#[test]
fn eight_processes_starting_at_once_keep_limit_and_chain() {
    on_both(async |world| {
        let processes = Vec::from_iter((0..8).map(|_| world.process()));
        let clients = processes.iter().cycle().take(200).cloned();
        let calls =
            clients.map(|ledger| tokio::spawn(async move { call(&ledger, &CALL, 120).await }));
        let rules = join_all(calls).await.into_iter().filter_map(|done| done.unwrap().err());
        assert_eq!(Vec::from_iter(rules.map(|error| error.rule())), [Some(Rule::RateLimit); 80]);
        assert_eq!(processes[0].verify().await.unwrap().records, 2 * 120 + 80);
    });
}

#[test]
fn dropped_futures_leave_no_lock_and_no_damage() {
    on_both(async |world| {
        let (ledger, other) = (world.process(), world.process());
        for polls in 0..25 {
            let mut work = Box::pin(async {
                call(&ledger, &CALL, 999).await.unwrap();
                ledger.pause().await.unwrap();
            });
            let mut left = polls;
            std::future::poll_fn(|context| {
                left -= 1;
                if left < 0 { std::task::Poll::Ready(()) } else { work.as_mut().poll(context) }
            })
            .await;
            drop(work);
            call(&other, &CALL, 999).await.unwrap();
            call(&ledger, &CALL, 999).await.unwrap();
        }
        assert!(ledger.verify().await.unwrap().records >= 100);
    });
}

#[test]
fn verify_finds_changed_and_removed_records() {
    for (sql, expected) in [
        ("UPDATE audit SET detail = '{}' WHERE seq = 3", "record 3 was changed"),
        ("UPDATE audit SET at = at + 1 WHERE seq = 4", "record 4 was changed"),
        ("DELETE FROM audit WHERE seq = 1", "record 1 was removed"),
        ("DELETE FROM audit WHERE seq = 4", "record 4 was removed"),
        ("UPDATE head SET seq = 2, hash = (SELECT hash FROM audit WHERE seq = 2)", "not the last"),
    ] {
        on_both(async |world| {
            let ledger = world.process();
            call(&ledger, &CALL, 9).await.unwrap();
            call(&ledger, &CALL, 9).await.unwrap();
            world.tamper(sql).await;
            let text = refused(Rule::Ledger, ledger.verify().await);
            assert!(text.contains(expected), "{text}");
        });
    }
}

#[test]
fn an_anchor_exposes_a_log_that_was_cut_with_care() {
    on_both(async |world| {
        let ledger = world.process();
        call(&ledger, &CALL, 9).await.unwrap();
        let anchor = ledger.verify().await.unwrap().head;
        call(&ledger, &CALL, 9).await.unwrap();
        ledger.verify_from(Some(&anchor), &[]).await.unwrap();
        let cut = "DELETE FROM audit WHERE seq > 1;
            UPDATE head SET seq = 1, hash = (SELECT hash FROM audit)";
        world.tamper(cut).await;
        ledger.verify().await.unwrap();
        refused(Rule::Ledger, ledger.verify_from(Some(&anchor), &[]).await);
    });
}
