//! The time limit, a cancellation and a closed stdin all stop the statement inside the database.

use std::time::Duration;

use leine_testkit::{Engine, eventually};
use serde_json::json;

use super::shop::Shop;

on_every_engine!(
    the_time_limit_stops_the_statement,
    cancelling_stops_the_statement,
    closing_stdin_stops_the_statement_and_the_server,
    other_calls_do_not_wait_for_a_slow_one,
    a_killed_server_leaves_the_record_of_its_call,
);

fn patient_shop(engine: Engine) -> Shop {
    Shop::new(engine).with("limits.time = \"1h\"\nlimits.scan_rows = 1_000_000_000_000_000")
}

fn slow_query(engine: Engine) -> &'static str {
    engine.pick(
        "WITH RECURSIVE n(i) AS (SELECT min(id) FROM orders UNION ALL SELECT i + 1 FROM n)
         SELECT count(*) AS slow_one FROM n",
        "SELECT pg_sleep(600) AS slow_one",
        "SELECT SLEEP(600) AS slow_one FROM salaries",
    )
}

fn is_running(shop: &Shop) -> bool {
    let sleepers = match shop.db.engine {
        // A running read holds the file's shared lock.
        Engine::Sqlite => {
            let lock = "PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE; ROLLBACK";
            return shop.db.try_execute(lock).is_err();
        }
        Engine::Postgres => {
            "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
        }
        Engine::MariaDb => {
            "information_schema.processlist WHERE instr(info, concat(database(), '`')) AND state = 'User sleep'"
        }
    };
    shop.db.read_server().value(&format!("SELECT count(*) FROM {sleepers}")) != 0
}

fn begin_slow_query(shop: &Shop) -> u64 {
    shop.query("SELECT id FROM orders").ok();
    let id = shop.begin("db_query", json!({"sql": slow_query(shop.db.engine)}));
    eventually("the statement runs", || {
        if shop.has_response(id) {
            panic!("{}", shop.answer(id));
        }
        std::thread::sleep(Duration::from_millis(100));
        is_running(shop)
    });
    id
}

fn assert_stops(shop: &Shop) {
    eventually("the statement is gone", || !is_running(shop));
}

fn the_time_limit_stops_the_statement(engine: Engine) {
    let mut shop = patient_shop(engine).with("limits.time = \"1s\"");
    shop.query(slow_query(engine)).refused("time-limit");
    assert_stops(&shop);
    shop.set("limits.time = \"60s\"");
    shop.assert_reads(&["SELECT id FROM orders"]);
}

fn cancelling_stops_the_statement(engine: Engine) {
    let shop = patient_shop(engine);
    let id = begin_slow_query(&shop);
    shop.cancel(id);
    assert_stops(&shop);
    shop.assert_reads(&["SELECT id FROM orders"]);
    assert!(!shop.has_response(id), "a cancelled request was answered");
}

fn closing_stdin_stops_the_statement_and_the_server(engine: Engine) {
    let shop = patient_shop(engine);
    begin_slow_query(&shop);
    assert!(shop.close().success(), "{}", shop.stderr());
    assert_stops(&shop);
}

fn other_calls_do_not_wait_for_a_slow_one(engine: Engine) {
    let shop = patient_shop(engine);
    let slow = begin_slow_query(&shop);
    let begin = |n| (n, shop.begin("db_query", json!({"sql": format!("SELECT {n}")})));
    for (n, id) in (0..31).map(begin).collect::<Vec<_>>() {
        assert_eq!(shop.answer(id).rows(), json!([[n]]));
    }
    assert!(!shop.has_response(slow));
    shop.cancel(slow);
    assert_stops(&shop);
}

fn a_killed_server_leaves_the_record_of_its_call(engine: Engine) {
    let shop = patient_shop(engine);
    begin_slow_query(&shop);
    shop.kill();
    assert!(shop.audit_text().contains("slow_one"));
    shop.assert_chain_holds();
}
