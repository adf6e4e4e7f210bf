use leine_testkit::{Engine, HttpClient, HttpHost, Lifecycle, eventually};
use serde_json::json;

use super::{CUSTOMER, ORDER, Team};

#[test]
fn a_token_needs_a_person_and_is_kept_only_as_a_hash() {
    let team = Team::accepted(Engine::Sqlite, "");
    let project = &team.project;
    project.run(&["token", "create", "night"]).fails().has("terminal");
    project.terminal(&["token", "create", "night"]).confirm("not the one").fails();
    project.confirm(&["token", "create", "other"]).fails().has("no `[agents.other]`");
    project.run(&["token", "list"]).ok().has("No token");
    let token = team.token("night");
    team.host().client(&token, Lifecycle::Stateless).query(ORDER).has("open");
    project.run(&["token", "list"]).ok().has("night").lacks(&token);
    project.run(&["token", "revoke", &token]).fails().lacks(&token);
    project.assert_home_lacks(&token["leine_".len()..]);
}

#[test]
fn a_token_stands_for_its_agent_in_both_lifecycles() {
    let team = Team::accepted(Engine::Sqlite, "");
    let (host, night, intern) = (team.host(), team.token("night"), team.token("intern"));
    for lifecycle in [Lifecycle::Handshake, Lifecycle::Stateless] {
        for (token, has_all) in [(&night, true), (&intern, false)] {
            let mut client = host.client(token, lifecycle);
            let tools = client.request("tools/list", json!({})).unwrap().body;
            assert_eq!(
                (tools.contains("db_query"), tools.contains("db_propose\"")),
                (true, has_all)
            );
            assert_eq!(client.query(CUSTOMER).rule(), (!has_all).then_some("not-granted"));
        }
    }
    for entry in team.audit(&["--tool", "db_query"]) {
        assert_eq!(entry["agent"], if entry["outcome"] == "ok" { "night" } else { "intern" });
        assert_eq!(entry["client"], "leine-testkit 1");
    }
}

#[test]
fn no_token_no_answer() {
    let team = Team::accepted(Engine::Sqlite, "");
    let (host, token) = (team.host(), team.token("night"));
    let mut client = host.client(&token, Lifecycle::Handshake);
    assert_eq!(client.twin().with("authorization", &format!("bearer {token}")).knock(), 200);
    for wrong in ["Bearer", "Bearer leine_00", &token, &format!("Basic {token}")] {
        assert_eq!(client.twin().with("authorization", wrong).knock(), 401, "{wrong}");
    }
    client.headers.remove("authorization");
    for verb in ["POST", "GET", "DELETE", "OPTIONS"] {
        client.send(verb, "").unwrap();
        let reply = client.reply().unwrap();
        assert_eq!((reply.status, &*reply.headers["www-authenticate"]), (401, "Bearer"));
    }
}

#[test]
fn a_token_holds_for_one_guard_toml_while_that_has_its_agent() {
    let team = Team::accepted(Engine::Sqlite, "");
    let (host, token) = (team.host(), team.token("night"));
    let text = std::fs::read(team.project.folder().join("guard.toml")).unwrap();
    team.project.write("other.toml", text);
    let other = HttpHost::start(team.project.command(&["serve", "--config", "other.toml"]));
    assert_eq!(HttpClient::new(other.port, &token).knock(), 401);
    let mut client = host.client(&token, Lifecycle::Stateless);
    team.project.edit("[agents.night]", "[agents.night");
    client.query(ORDER).refused("config");
    team.project.edit("[agents.night", "[agents.day]");
    assert_eq!(client.knock(), 401);
}

#[test]
fn a_session_does_not_cross_tokens() {
    let team = Team::accepted(Engine::Sqlite, "");
    let host = team.host();
    let mut owner = host.client(&team.token("night"), Lifecycle::Handshake);
    for agent in ["night", "intern"] {
        let mut other =
            owner.twin().with("authorization", &format!("Bearer {}", team.token(agent)));
        assert_eq!(other.knock(), 404);
        for verb in ["GET", "DELETE"] {
            other.send(verb, "").unwrap();
            assert_eq!(other.reply().unwrap().status, 404);
        }
    }
    owner.query(ORDER).has("open");
}

#[test]
fn revoking_ends_streams_and_running_calls() {
    let team = Team::accepted(Engine::Sqlite, "");
    let (host, token, kept) = (team.host(), team.token("night"), team.token("night"));
    let id = team.serve("night").propose(super::CHANGE).proposal();
    let mut session = host.client(&token, Lifecycle::Handshake);
    let (mut stream, mut call) = (session.twin(), session.twin());
    let mut listener = host.client(&token, Lifecycle::Stateless);
    stream.send("GET", "").unwrap();
    let news = json!({"notifications": {"toolsListChanged": true}});
    listener.begin("subscriptions/listen", news).unwrap();
    let wait = json!({"name": "proposal_status", "arguments": {"id": id, "wait": 50}});
    call.begin("tools/call", wait).unwrap();
    let waits = || team.audit(&["--tool", "proposal_status"]);
    eventually("the call runs", || !waits().is_empty());
    assert_eq!([stream.status(), listener.status()], [200, 200]);

    team.revoke();
    assert_eq!(session.knock(), 401);
    for mut open in [stream, listener, call] {
        assert!(!open.reply().unwrap().body.contains("pending"));
    }
    eventually("the call is cancelled", || waits()[0]["outcome"] == "cancelled");
    host.client(&kept, Lifecycle::Handshake).query(ORDER).has("open");
}

#[test]
fn a_token_expires() {
    let team = Team::accepted(Engine::Sqlite, "");
    let host = team.host();
    let mut client = host.client(&team.project.token("night", "5s"), Lifecycle::Handshake);
    client.send("GET", "").unwrap();
    assert_eq!(client.reply().unwrap().status, 200);
    assert_eq!(client.knock(), 401);
    assert!(team.project.records(&["token", "list"]).is_empty());
}
