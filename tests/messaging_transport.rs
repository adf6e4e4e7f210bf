//! What holds for every HTTP connection, shown on Slack and WhatsApp.

use leine_testkit::{Answer, Certificates, free_port};
use serde_json::json;

use crate::messaging::{POST, TEXT, message, rate_limit, slack, slack_toml, whatsapp_toml};
use crate::mocks::{Agent, Fault, Response, SECRET, Server, assert_status, chat, connection};

fn history(agent: &Agent) -> Answer {
    agent.call("slack_history", json!({"channel": "C1"}))
}

#[test]
fn a_read_survives_what_a_service_can_do_to_it() {
    let (server, agent) = slack("read = ['history']\nlimits.time = '4s'");
    let elsewhere = chat::slack();
    let after = |fault| {
        server.next("history", fault);
        history(&agent)
    };
    after(rate_limit("0")).has("Disk full");
    after(rate_limit("60")).failed().has("60 s");
    after(Fault::Reply(Response::text(302, "").with("location", &elsewhere.url)))
        .failed()
        .has("redirect");
    after(Fault::Reply(Response::text(200, "<html>Sign in</html>"))).failed().lacks("Sign in");
    after(Fault::Reply(Response::chunked(200, std::iter::repeat(vec![b' '; 1 << 16]))))
        .refused("size-limit");
    after(Fault::Drop).failed().lacks(&server.url);
    after(Fault::Stall).refused("time-limit");
    history(&agent).ok();
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn starting_needs_no_network_and_a_refused_connection_sends_nothing() {
    let keys = format!("url = 'http://127.0.0.1:{}'\nread = ['*']\npropose = ['*']", free_port());
    let agent = Agent::new(&connection("team", "slack", &keys), SECRET);
    assert!(agent.tool_names().contains(&POST.into()));
    history(&agent).failed().has("cannot connect");
    assert_status(&agent.send(POST, message("C1", "hi")), "failed", "nothing was sent");
}

#[test]
fn expiry_ask_limits_and_audit_apply() {
    let (server, agent) = slack("ask = ['history']");
    history(&agent).refused("not-granted").has("request_access");
    assert!(server.requests().is_empty());
    agent.project.confirm(&["grant", "team", "history", "--for", "1h"]).ok();
    history(&agent).ok();
    agent
        .project
        .run(&["audit", "--json"])
        .has("conversations.history?channel=C1")
        .has("not-granted");
    agent.project.edit("'never'", "2020-01-01").accept();
    history(&agent).refused("expired");
    assert_eq!(server.requests().len(), 1);

    let (_server, agent) = slack("read = ['history']\nlimits.calls_per_minute = 1");
    let answers = [(); 3].map(|()| history(&agent));
    assert!(answers.iter().any(|answer| answer.rule() == Some("rate-limit")));
}

#[test]
fn a_misspelt_restriction_closes_the_connection() {
    let (server, agent) = slack("read = ['history']\nonly.channel = ['C9']");
    history(&agent).refused("config").has("`channel` in `only`");
    agent.project.run(&["check"]).fails().has("`channel` in `only`");
    assert!(server.requests().is_empty());
}

#[test]
fn a_private_ca_is_trusted_only_if_named() {
    let certificates = Certificates::generate();
    let server = Server::start_tls(chat::whatsapp, &certificates);
    let send = |keys: &str| {
        Agent::new(&whatsapp_toml(&server, keys), SECRET).send(TEXT, message("+4930901820", "hi"))
    };
    assert_status(&send(""), "failed", "ca_file");
    assert_status(
        &send(&format!("ca_file = {:?}", certificates.key)),
        "failed",
        "no PEM certificate",
    );
    assert!(server.requests().is_empty());
    assert_status(&send(&format!("ca_file = {:?}", certificates.ca)), "committed", "accepted");
}

#[test]
fn plain_http_and_the_proxy_are_for_other_hosts_only_when_allowed() {
    let proxy = Server::start(|_| {
        Response::json(200, json!({"ok": true, "messages": [{"text": "by proxy"}]}))
    });
    let server = chat::slack();
    let mut project = crate::project();
    project.env("HTTP_PROXY", &proxy.url);
    let agent = Agent::within(project, &slack_toml(&server, "read = ['history']"), SECRET);
    history(&agent).has("Disk full");
    // This name is reserved for loopback too, but Leine does not count on a resolver for that.
    agent.project.edit("127.0.0.1", "chat.localhost");
    history(&agent).refused("config").has("allow_http");
    assert!(proxy.requests().is_empty());
    agent.project.edit("read =", "allow_http = true\nread =");
    history(&agent).has("by proxy");
    assert_eq!(
        proxy.requests()[0].path,
        format!("http://chat.localhost:{}/api/conversations.history", server.port)
    );
}

#[test]
fn a_secret_from_a_command_is_fetched_again_once_it_is_turned_down() {
    let server = chat::slack();
    let project = crate::project();
    project.write("token", "outdated");
    let toml = slack_toml(&server, "read = ['history']");
    let agent = Agent::within(
        project,
        &toml.replace("env = 'SECRET'", "command = ['cat', 'token']"),
        SECRET,
    );
    server.next("history", Fault::Reply(Response::text(401, "")));
    history(&agent).failed().has("401");
    agent.project.write("token", SECRET);
    history(&agent).has("Disk full");
}
