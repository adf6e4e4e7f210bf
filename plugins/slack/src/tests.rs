use leine_sdk::testing::{FakeHost, Reply, Request};

use super::*;

fn call(host: &mut FakeHost, tool: &str, arguments: Value) -> Value {
    host.call(Plugin, tool, arguments).unwrap().parse().unwrap()
}

fn channel_page(name: &str, next: &str) -> Reply {
    let channels = json!([{"id": "C1", "name": name, "is_member": true}]);
    Reply::new(
        json!({"ok": true, "channels": channels, "response_metadata": {"next_cursor": next}}),
    )
}

#[test]
fn a_list_that_breaks_off_says_so() {
    let limited = Reply::new("").with_status(429).with_header("retry-after", "60");
    let mut host = FakeHost::default().reply(channel_page("ops", "two")).reply(limited);
    let expected = json!({"channels": [{"id": "C1", "name": "ops", "member": true}],
        "incomplete": "HTTP 429: rate limited; try again in 60 s", "cursor": "two"});
    assert_eq!(call(&mut host, "slack_channels", json!({})), expected);
}

#[test]
fn a_token_for_public_channels_lists_those() {
    let refusal = json!({"ok": false, "error": "missing_scope", "needed": "groups:read"});
    let host = FakeHost::default().reply(Reply::new(refusal)).reply(channel_page("dev", "two"));
    let mut host = host.reply(channel_page("ops", ""));
    let answer = call(&mut host, "slack_channels", json!({"search": "#OPS"}));
    assert_eq!(answer, json!({"channels": [{"id": "C1", "name": "ops", "member": true}]}));
    let last = json!({"types": "public_channel", "limit": 200, "cursor": "two"});
    assert_eq!(host.requests[2], Request::Fetch("channels".into(), last));
}

#[test]
fn blocks_and_attachments_are_shown_once() {
    let brief = |message| message::brief(&message)["text"].take();
    let typed = json!({"text": "a &lt; b", "blocks": [{"type": "rich_text", "elements": [{"text": "a < b"}]}]});
    assert_eq!(brief(typed), "a < b");
    let alert = json!({"text": "",
        "blocks": [{"type": "section", "text": {"text": "Down"}, "accessory": {"type": "button", "value": "id-7"}}],
        "attachments": [{"fallback": "Host db1", "fields": [{"title": "Host", "value": "db1"}]}, {"fallback": "Graph"}]});
    assert_eq!(brief(alert), "Down\nHost\ndb1\nGraph");
}

#[test]
fn a_page_that_is_too_long_is_fetched_again_with_fewer_messages() {
    let page = |count| {
        Reply::new(json!({"ok": true, "messages": vec![json!({"text": "x".repeat(90)}); count]}))
    };
    let mut host = FakeHost::default().with_answer_limit(400).reply(page(4)).reply(page(2));
    call(&mut host, "slack_history", json!({"channel": "C1", "limit": 4}));
    let again = json!({"to": "C1", "limit": 2, "cursor": null});
    assert_eq!(host.requests[1], Request::Fetch("history".into(), again));
}

#[test]
fn a_thread_is_found_in_any_spelling() {
    let link = "https://x.slack.com/archives/C1/p1700000000123456";
    let reply =
        "https://x.slack.com/archives/C1/p1700000999000000?thread_ts=1700000000.123456&cid=C1";
    for thread in ["1700000000.123456", "1700000000123456", "p1700000000123456", link, reply] {
        assert_eq!(Place::new("C1", Some(thread)).unwrap().thread.unwrap(), "1700000000.123456");
    }
    assert_eq!(Place::new(link, None).unwrap().channel, "C1");
    assert!(Place::new("C2", Some(link)).is_err());
}
