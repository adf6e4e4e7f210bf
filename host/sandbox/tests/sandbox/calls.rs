//! Calls of well-behaved plugins.

use std::sync::Arc;

use leine_policy::{Error, Rule};
use leine_sandbox::caps;
use serde_json::json;
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test]
async fn each_database_tool_reaches_its_door() {
    let (plugin, doors) = (database(), FakeDoors::new());
    let long = "ü".repeat(100_000);
    for (tool, arguments, request) in [
        ("db_tables", json!({}), "tables None"),
        ("db_tables", json!({ "search": "ord" }), r#"tables Some("ord")"#),
        ("db_describe", json!({ "table": "t" }), "describe t"),
        ("db_query", json!({ "sql": "a\n\"b\"" }), "query a\n\"b\""),
        ("db_query", json!({ "sql": long }), &format!("query {long}")),
        ("db_explain", json!({ "sql": "s" }), "explain s"),
        (
            "db_propose",
            json!({ "sql": "a; b", "reason": "r", "dedupe_key": "k", "after": "p" }),
            r#"propose a; b; r, Some("k"), Some("p")"#,
        ),
        ("db_propose_export", json!({ "sql": "s", "reason": "r" }), "export s; r, None, None"),
    ] {
        assert_eq!(doors.call(&plugin, tool, arguments).await.unwrap(), ROWS);
        assert_eq!(std::mem::take(&mut *doors.requests.lock()), [request]);
    }
}

#[tokio::test]
async fn a_doors_errors_arrive_intact() {
    let (plugin, doors) = (database(), FakeDoors::new());
    let query = |sql| doors.call(&plugin, "db_query", json!({ "sql": sql }));
    assert_eq!(query("refuse").await, Err(refusal()));
    assert_eq!(query("fail").await, Err(Error::failed("division by zero")));
}

#[tokio::test]
async fn bad_arguments_are_named_and_reach_no_door() {
    let (plugin, doors) = (database(), FakeDoors::new());
    for (tool, arguments, cause) in [
        (
            "db_query",
            json!({ "sql": "s", "max": 1 }),
            "there is no argument `max`; `db_query` takes `sql`",
        ),
        ("db_query", json!({ "sql": 1 }), "the argument `sql` must be a string"),
        ("db_query", json!(["s"]), "the arguments must be a JSON object"),
        ("db_propose", json!({ "sql": "s" }), "the argument `reason` is missing"),
        ("db_drop", json!({}), "plugin `database` has no tool `db_drop`"),
    ] {
        assert_eq!(doors.call(&plugin, tool, arguments).await, Err(Error::failed(cause)));
    }
    let huge = json!({ "sql": " ".repeat(caps::ARGUMENT_BYTES) });
    assert_refused(doors.call(&plugin, "db_query", huge).await, Rule::SizeLimit, "the call has");
    assert!(doors.requests.lock().is_empty());
}

#[tokio::test]
async fn a_backends_own_time_limit_wins_and_a_silent_backend_is_cut_off() {
    let (plugin, doors) = (database(), FakeDoors::new());
    let query = |sql| doors.call_within(&plugin, "db_query", json!({ "sql": sql }), short_time());
    assert_refused(query("outlast").await, Rule::TimeLimit, "the statement was cancelled");
    assert_refused(query("wait").await, Rule::TimeLimit, "time limit of 50ms");
}

#[tokio::test]
async fn calls_beyond_the_pool_wait_and_dropping_one_frees_its_place() {
    let (plugin, doors) = (database(), FakeDoors::new());
    let slots = caps::CONCURRENT_CALLS as usize;
    let mut calls = JoinSet::new();
    let mut start = || {
        let (plugin, doors) = (Arc::clone(&plugin), Arc::clone(&doors));
        calls.spawn(async move { doors.call(&plugin, "db_query", json!({ "sql": "wait" })).await })
    };
    let first = start();
    doors.until_requests(1).await;
    for _ in 0..slots + 10 {
        start();
    }
    doors.until_requests(slots).await;
    assert_eq!(doors.requests.lock().len(), slots);

    first.abort();
    doors.until_requests(slots + 1).await;
    assert!(calls.join_next().await.unwrap().unwrap_err().is_cancelled());
    // The cancelled call left the gate, or it would use up one of these.
    doors.gate.add_permits(slots + 10);
    assert_eq!(calls.join_all().await, vec![Ok(ROWS.to_owned()); slots + 10]);
}

#[tokio::test]
async fn a_200_mb_reply_streams_through_in_large_or_many_pieces() {
    let (plugin, doors) = (rogue(), FakeDoors::new());
    for (pieces, bytes) in [(3200, 65_536), (2 * caps::HOST_CALLS, 10)] {
        let arguments =
            json!({ "route": "log", "parameters": { "pieces": pieces, "bytes": bytes } });
        let expected =
            json!({ "status": 206, "header": "value of x-note", "bytes": pieces * bytes });
        assert_eq!(doors.call(&plugin, "rogue_fetch", arguments).await, Ok(expected.to_string()));
    }
    let cut = json!({ "route": "refuse", "parameters": { "pieces": 2, "bytes": 10 } });
    assert_eq!(doors.call(&plugin, "rogue_fetch", cut).await, Err(refusal()));
}

#[tokio::test]
async fn a_proposed_request_reaches_its_door() {
    let doors = FakeDoors::new();
    let arguments = json!({ "route": "post", "parameters": { "to": "a" } });
    doors.call(&rogue(), "rogue_send", arguments).await.unwrap();
    assert_eq!(*doors.requests.lock(), [r#"send post {"to":"a"}; a test, None, None"#]);
}
