//! The example of docs/plugins.md.

use serde_json::json;

use crate::support::*;

#[test]
fn the_tutorial_quotes_the_example() {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let source = squeezed(include_str!("../../../../examples/tickets/src/lib.rs"));
    let blocks: Vec<_> =
        include_str!("../../../../docs/plugins.md").split("```rust").skip(1).collect();
    assert!(!blocks.is_empty());
    for (code, _) in blocks.iter().map(|block| block.split_once("```").unwrap()) {
        assert!(source.contains(&squeezed(code)), "{code}");
    }
}

#[tokio::test]
async fn the_example_is_built_dropped_in_and_called() {
    let (sandbox, doors) = (sandbox(), FakeDoors::new());
    let packed = sandbox.pack("tickets", &build("build-guest", "examples/tickets")).unwrap();
    let plugin = drop_in(&sandbox, "tickets", &packed).unwrap();
    let arguments = json!({ "ticket": 7, "text": "Sent", "reason": "asked for" });
    doors.call(&plugin, "tickets_propose_comment", arguments).await.unwrap();
    let sent = r#"send comment {"ticket":7,"text":"Sent"}; asked for, None, None"#;
    assert_eq!(*doors.requests.lock(), [sent]);
}
