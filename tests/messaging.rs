//! Slack, Teams and WhatsApp through the binary, against mocks.

use serde_json::{Value, json};

use crate::mocks::chat::{self, TEAMS_SIGNATURE, THREAD};
use crate::mocks::{Agent, Fault, Response, SECRET, Server, assert_status, connection};

pub const POST: &str = "slack_propose_message";
pub const TEXT: &str = "whatsapp_propose_message";

pub fn slack_toml(server: &Server, keys: &str) -> String {
    connection("team", "slack", &format!("url = '{}/api'\n{keys}", server.url))
}

pub fn slack(keys: &str) -> (Server, Agent) {
    let server = chat::slack();
    let agent = Agent::new(&slack_toml(&server, keys), SECRET);
    (server, agent)
}

pub fn whatsapp_toml(server: &Server, keys: &str) -> String {
    let sender = "settings.phone_number_id = '1055'\npropose = ['*']";
    connection("phone", "whatsapp", &format!("url = '{}/v23.0'\n{sender}\n{keys}", server.url))
}

fn whatsapp(keys: &str) -> (Server, Agent) {
    let server = Server::start(chat::whatsapp);
    let agent = Agent::new(&whatsapp_toml(&server, keys), SECRET);
    (server, agent)
}

pub fn message(to: &str, text: &str) -> Value {
    json!({"to": to, "text": text})
}

fn json_fault(status: u16, body: Value) -> Fault {
    Fault::Reply(Response::json(status, body))
}

pub fn rate_limit(seconds: &str) -> Fault {
    Fault::Reply(Response::text(429, "").with("retry-after", seconds))
}

#[test]
fn slack_lists_every_page_but_only_what_only_admits() {
    let (server, agent) = slack("read = ['*']\nonly.to = ['C1', 'C5']");
    let channel = |n| json!({"id": format!("C{n}"), "name": format!("room-{n}"), "member": true});
    assert_eq!(
        agent.call("slack_channels", json!({})).json(),
        json!({"channels": [channel(1), channel(5)]})
    );
    agent.call("slack_history", json!({"channel": "C2"})).refused("not-granted");
    agent.call("slack_history", json!({"channel": "#room-1"})).refused("parameter");
    assert_eq!(server.requests().len(), 3);

    server.next("list", Fault::Pass).next("list", rate_limit("60"));
    let cut = agent.call("slack_channels", json!({})).has("incomplete").has("60 s").json();
    let rest = agent.call("slack_channels", json!({"cursor": cut["cursor"]})).json();
    assert_eq!(rest, json!({"channels": [channel(5)]}));
}

#[test]
fn slack_reads_history_attachments_and_threads() {
    let (_server, agent) = slack("read = ['history']\nmask = ['user']\nredact = ['ORD-\\d+']");
    let first = agent.call("slack_history", json!({"channel": "C1"})).json();
    let expected = json!([
        {"ts": "1700000002.000100", "from": "alerts", "text": "Disk full\nHost\ndb1"},
        {"ts": "1700000001.000100", "from": "[masked]", "text": "use [redacted] for [redacted]"},
    ]);
    assert_eq!(first["messages"], expected);
    let older = agent.call("slack_history", json!({"channel": "C1", "cursor": first["cursor"]}));
    older.has("Is checkout down?").has(r#""replies":1"#).lacks("cursor");
    agent.call("slack_history", json!({"channel": "C1", "thread": THREAD})).has("Yes");
    agent.call("slack_history", json!({"channel": "C2"})).failed().has("not_in_channel");
}

#[test]
fn a_reply_is_scrubbed_as_a_cell_is() {
    let text = "Refund DE89 3704 0044 0532 0130 00 and tell zoe@example.com";
    let history = json!({"ok": true, "messages": [{"ts": "1.1", "user": "U1", "text": text}]});
    for (keys, shown) in [("", text), ("scrub = ['text']", "Refund [iban] and tell [email]")] {
        let (server, agent) = slack(&format!("read = ['history']\n{keys}"));
        server.next("history", Fault::Reply(Response::json(200, history.clone())));
        let answer = agent.call("slack_history", json!({"channel": "C1"})).json();
        assert_eq!(answer["messages"][0]["text"], shown);
    }
}

#[test]
fn slack_posts_inert_text_once_and_only_after_approval() {
    let (server, agent) = slack("propose = ['message']");
    let text = "<!channel> see <https://x.example|this> & @here";
    let arguments = json!({"to": "C1", "text": text, "thread": "p1700000000000100"});
    let proposal = agent.propose(POST, arguments.clone());
    assert_eq!(json!([proposal.json()["recipient"], proposal.json()["text"]]), json!(["C1", text]));
    assert!(server.requests().is_empty());
    let id = proposal.proposal();
    agent.project.approve(&id).ok().has(text).has("C1").has(THREAD);
    agent.project.approve(&id);
    assert_eq!(agent.propose(POST, arguments).has(r#""duplicate":true"#).proposal(), id);
    let [post] = &server.writes()[..] else { panic!("not one post") };
    assert_eq!(
        post.json()["text"],
        "&lt;!channel&gt; see &lt;https://x.example|this&gt; &amp; @here"
    );
    assert_eq!(post.json()["thread_ts"], THREAD);
    assert_status(&agent.status(&id), "committed", "1700000009.000100");
    agent.propose(POST, json!({"to": "C1", "text": "x", "thread": "17000"})).refused("parameter");
    agent.propose(POST, message("C1", &"x".repeat(4001))).refused("parameter");
}

#[test]
fn a_send_is_failed_only_when_that_is_certain_and_is_never_repeated() {
    let (server, agent) =
        slack("propose = ['message']\nlimits = { time = '3s', per_recipient_per_hour = 20 }");
    let elsewhere = chat::slack();
    let faults = [
        (
            json_fault(
                200,
                json!({"ok": false, "error": "invalid_blocks", "errors": ["too long"]}),
            ),
            "failed",
            "too long",
        ),
        (json_fault(200, json!({"ok": false, "error": "fatal_error"})), "unknown", "fatal_error"),
        (rate_limit("0"), "failed", "429"),
        (Fault::Reply(Response::text(307, "").with("location", &elsewhere.url)), "unknown", "307"),
        (Fault::Cut(Response::text(200, r#"{"ok":"#)), "unknown", "200"),
        (Fault::Drop, "unknown", "not sent again"),
        (Fault::Stall, "unknown", "time limit"),
    ];
    for (count, (fault, state, text)) in (1..).zip(faults) {
        server.next("postMessage", fault);
        let arguments = message("C1", &format!("number {count}"));
        let status = agent.send(POST, arguments.clone());
        assert_status(&status, state, text);
        agent.project.approve(status["proposal"].as_str().unwrap()).fails();
        if state == "unknown" {
            assert_status(&agent.propose(POST, arguments).json(), state, r#""duplicate":true"#);
        }
        assert_eq!(server.writes().len(), count);
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_message_can_wait_for_another_proposal() {
    let (server, agent) = slack("propose = ['message']");
    let first = agent.propose(POST, message("C1", "first")).proposal();
    let second =
        agent.propose(POST, json!({"to": "C1", "text": "second", "after": first})).proposal();
    agent.project.approve(&second).fails();
    assert!(server.writes().is_empty());
    agent.project.approve(&first).ok();
    agent.project.approve(&second).ok();
    assert_eq!(
        Value::from_iter(server.writes().iter().map(|it| it.json()["text"].take())),
        json!(["first", "second"])
    );
}

#[test]
fn check_finds_surplus_and_missing_slack_scopes() {
    let server = chat::slack();
    let mut project = crate::project();
    project.env("SECRET", SECRET).configure(&slack_toml(&server, "read = ['history']"));
    project.run(&["check"]).has("does not need: chat:write, files:write");
    project.edit("'history'", "'channels'").run(&["check"]).fails().has("channels:read");
    project.env("SECRET", "wrong").run(&["check"]).fails().has("invalid_auth");
    assert!(server.writes().is_empty());
}

#[test]
fn teams_takes_a_card_and_its_url_stays_secret() {
    let (server, url) = chat::teams();
    let agent = Agent::new(&connection("ops", "teams", "propose = ['message']"), &url);
    let send = |text| agent.send("teams_propose_message", json!({"text": text}));
    assert_status(&send("[a](https://x.example)"), "committed", "does not confirm");
    let shown = &server.writes()[0].json()["attachments"][0]["content"]["body"][0]["inlines"];
    assert_eq!(*shown, json!([{"type": "TextRun", "text": "[a](https://x.example)"}]));

    server.next(
        "invoke",
        json_fault(401, json!({"error": {"code": format!("bad {TEAMS_SIGNATURE}")}})),
    );
    assert_status(&send("two"), "failed", "bad [redacted]");
    server.next("invoke", Fault::Drop);
    assert_status(&send("three"), "unknown", "not sent again");
    server.next("invoke", rate_limit("1"));
    assert_status(&send("four"), "failed", "429");
    for part in [TEAMS_SIGNATURE, "7f3a9c1e5b2d4f60a8c7"] {
        assert!(!agent.stdout().contains(part));
        agent.project.assert_home_lacks(part);
    }
}

#[test]
fn whatsapp_sends_texts_and_templates() {
    let (server, agent) = whatsapp("only.template = ['refund']");
    let status = agent.send(TEXT, message("+49 (0)170 123-4567", "Hello"));
    assert_status(&status, "committed", "accepted");
    assert!(!status.to_string().contains("delivered"));
    let template = |name| json!({"to": "+491701234567", "template": name, "language": "de", "values": ["12 €"]});
    agent.propose("whatsapp_propose_template", template("advert")).refused("not-granted");
    assert_status(
        &agent.send("whatsapp_propose_template", template("refund")),
        "committed",
        "accepted",
    );
    let [text, template] = &server.writes()[..] else { panic!("not two messages") };
    assert_eq!(
        json!([text.json()["to"], text.json()["text"]["body"]]),
        json!(["+491701234567", "Hello"])
    );
    let components = json!([{"type": "body", "parameters": [{"type": "text", "text": "12 €"}]}]);
    assert_eq!(template.json()["template"]["components"], components);

    for (code, state, text) in
        [(131_047, "failed", "template"), (131_056, "failed", "131056"), (1, "unknown", "code")]
    {
        server.next("messages", json_fault(400, json!({"error": {"code": code}})));
        assert_status(&agent.send(TEXT, message("+4930901820", &code.to_string())), state, text);
    }
    agent.project.run(&["check"]).has("sender: Shop");
}

#[test]
fn two_spellings_of_a_number_are_one_recipient() {
    let (_server, agent) = whatsapp(
        "only.to = ['+49 170 *']\nlimits = { per_recipient_per_hour = 2, proposals_per_hour = 3 }",
    );
    let propose = |to, text| agent.propose(TEXT, message(to, text));
    propose("0170 1234567", "a").refused("parameter").has("country code");
    propose("+49 171 1234567", "a").refused("not-granted");
    assert_eq!(
        propose("+49 170 1234567", "a").proposal(),
        propose("+49-170-123 45 67", "a").proposal()
    );
    propose("+49 (170) 1234567", "b").ok();
    propose("+491701234567", "c").refused("rate-limit");
    propose("+491707654321", "c").ok();
    propose("+491700000000", "c").refused("rate-limit");
}

#[test]
fn limits_and_only_hold_again_when_sending() {
    let (server, agent) = whatsapp("only.to = ['+*']\nlimits.per_recipient_per_hour = 3");
    let backlog =
        ["a", "b"].map(|text| agent.propose(TEXT, message("+491701234567", text)).proposal());
    let abroad = agent.propose(TEXT, message("+12025550123", "c")).proposal();
    agent.project.edit("hour = 3", "hour = 1").edit("+*", "+49*").accept();
    agent.project.approve(&backlog[0]).ok();
    agent.project.approve(&backlog[1]).fails().has("rate-limit");
    agent.project.approve(&abroad).fails().has("only.to");
    assert_eq!(server.writes().len(), 1);
}
