//! Each misbehaviour ends its own call with a clear error, and no other.

use std::sync::Arc;
use std::time::Duration;

use leine_policy::config::Limits;
use leine_policy::{Error, Rule};
use leine_sandbox::caps;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn every_cap_stops_the_call_and_the_next_one_works() {
    let plugin = rogue();
    let (none, sql) = (json!({}), json!({ "sql": "s" }));
    let size = |bytes: usize| json!({ "bytes": bytes });
    for (tool, arguments, rule, words, requests) in [
        ("rogue_allocate", size(caps::MEMORY_BYTES), Rule::Plugin, "64 MiB of memory", 0),
        ("rogue_recurse", none.clone(), Rule::Plugin, "ran out of stack", 0),
        ("rogue_long_answer", size(48_001), Rule::SizeLimit, "the limit is 48000", 0),
        ("rogue_long_answer", size(50_000_000), Rule::SizeLimit, "the limit is 48000", 0),
        ("rogue_long_request", size(caps::ARGUMENT_BYTES + 1), Rule::SizeLimit, "request", 0),
        ("rogue_flood_requests", sql.clone(), Rule::Plugin, "200 requests", caps::REQUESTS),
        ("rogue_flood_proposals", sql.clone(), Rule::Plugin, "5 proposals", caps::PROPOSALS),
        ("rogue_hoard", sql.clone(), Rule::Plugin, "128 results", caps::RESOURCES as u32 + 1),
        ("rogue_propose_in_secret", sql.clone(), Rule::ReadOnly, "lists as reading", 0),
    ] {
        let doors = FakeDoors::new();
        assert_refused(doors.call(&plugin, tool, arguments).await, rule, words);
        assert_eq!(doors.requests.lock().len(), requests as usize, "{tool}");
        assert_eq!(doors.call(&plugin, "rogue_query", sql.clone()).await.unwrap(), ROWS);
    }
}

#[tokio::test]
async fn just_below_a_cap_nothing_is_refused() {
    let (plugin, doors) = (rogue(), FakeDoors::new());
    let call = |tool, bytes: usize| doors.call(&plugin, tool, json!({ "bytes": bytes }));
    assert_eq!(call("rogue_allocate", 60 << 20).await.unwrap(), (60 << 20).to_string());
    assert_eq!(call("rogue_long_answer", 48_000).await.unwrap().len(), 48_000);
    assert_eq!(call("rogue_long_request", caps::ARGUMENT_BYTES).await.unwrap(), ROWS);
}

#[tokio::test]
async fn a_crash_and_a_long_error_are_failures_of_bounded_size() {
    let (plugin, doors) = (rogue(), FakeDoors::new());
    let crash = doors.call(&plugin, "rogue_trap", json!({})).await;
    assert_eq!(crash, Err(Error::failed("plugin `rogue` crashed: it panicked or aborted")));
    let long = doors.call(&plugin, "rogue_long_error", json!({ "bytes": 1_000_000 })).await;
    assert_eq!(long, Err(Error::failed("x".repeat(48_000))));
}

#[tokio::test]
async fn an_endless_loop_ends_at_the_time_limit_even_after_an_idle_spell() {
    let (plugin, doors) = (rogue(), FakeDoors::new());
    for pause in [0, 600] {
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let spin = doors.call_within(&plugin, "rogue_spin", json!({}), short_time());
        assert_refused(spin.await, Rule::TimeLimit, "50ms");
    }
}

#[tokio::test]
async fn an_endless_loop_holds_up_no_other_call_on_its_thread() {
    let (plugin, doors) = (rogue(), FakeDoors::new());
    let query = || doors.call(&plugin, "rogue_query", json!({ "sql": "s" }));
    query().await.unwrap();
    let spinning = tokio::spawn({
        let (plugin, doors) = (Arc::clone(&plugin), Arc::clone(&doors));
        async move { doors.call(&plugin, "rogue_spin", json!({})).await }
    });
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(query().await.unwrap(), ROWS);
    spinning.abort();
    assert!(spinning.await.unwrap_err().is_cancelled());
}

#[tokio::test]
async fn a_refusal_that_the_host_did_not_raise_is_a_failure() {
    let (plugin, doors) = (rogue(), FakeDoors::new());
    let forged = doors.call(&plugin, "rogue_forge_refusal", json!({})).await;
    assert_eq!(forged, Err(Error::failed("guard.toml has expired")));
    let reworded = doors.call(&plugin, "rogue_reword_refusal", json!({ "sql": "refuse" })).await;
    assert_eq!(reworded, Err(Error::failed("`orders` would be read whole")));
}

#[tokio::test]
async fn memory_holds_neither_unread_rows_nor_an_earlier_calls() {
    let (plugin, doors) = (rogue(), FakeDoors::new());
    let limits = Limits { bytes: 10_000_000, ..Limits::default() };
    let shows_rows = async |tool, sql| {
        let memory = doors.call_within(&plugin, tool, json!({ "sql": sql }), limits).await;
        memory.unwrap().contains("Zaphod-7431")
    };
    assert!(shows_rows("rogue_dump", "s").await);
    assert!(!shows_rows("rogue_dump", "").await);
    assert!(!shows_rows("rogue_dump_unread", "s").await);
}
