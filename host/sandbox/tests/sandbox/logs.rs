//! What a plugin can put into the host's diagnostics.

use leine_policy::Rule;
use leine_sandbox::caps;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_flood_of_logs_is_cut_escaped_and_stopped() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).finish();
    let _subscribed = tracing::subscriber::set_default(subscriber);
    let flood = FakeDoors::new().call(&rogue(), "rogue_flood_logs", json!({})).await;
    assert_refused(flood, Rule::Plugin, "10000 host calls");

    let log = std::fs::read_to_string(file.path()).unwrap();
    assert_eq!(log.lines().count(), caps::LOG_LINES as usize);
    for line in log.lines() {
        assert!(line.contains(r"plugin `rogue` says: \u000aERROR forged \u001b[2J"), "{line}");
        assert!(line.len() < caps::QUOTED_BYTES + 200);
    }
}
