use std::io::{Read, Write};
use std::net::TcpStream;

use leine_testkit::{Engine, HttpClient, HttpHost, Lifecycle, eventually};
use serde_json::json;

use super::{CHANGE, ORDER, Team};

fn served() -> (Team, HttpHost, String) {
    let team = Team::accepted(Engine::Sqlite, "");
    let (host, token) = (team.host(), team.token("night"));
    (team, host, token)
}

/// Starts a call that takes `seconds`.
fn wait(mut client: HttpClient, proposal: &str, seconds: u32) -> HttpClient {
    let call = json!({"name": "proposal_status", "arguments": {"id": proposal, "wait": seconds}});
    client.begin("tools/call", call).unwrap();
    client
}

#[test]
fn it_does_not_start_unsafely() {
    let team = Team::new(Engine::Sqlite, "");
    let serve = |arguments: &[&str]| team.project.run(&[&["serve", "--http"], arguments].concat());
    serve(&["0.0.0.0:0"]).fails().has("--public-url");
    serve(&["0", "--public-url", "http://leine.test"]).fails().has("https://");
    serve(&["0", "--agent", "night"]).fails().has("cannot be used with");
    serve(&["somewhere"]).fails().has("write a port");
    team.project.configure("");
    serve(&["0"]).fails().has("[agents.NAME]");
}

#[test]
fn only_its_own_host_and_origin_are_answered() {
    let team = Team::accepted(Engine::Sqlite, "");
    let command = team.project.command(&["serve", "--public-url", "https://leine.test/mcp"]);
    let (host, token) = (HttpHost::start(command), team.token("night"));
    for (header, value, status) in [
        ("host", "localhost", 200),
        ("host", "leine.test", 200),
        ("host", "other.test", 403),
        ("origin", &format!("http://127.0.0.1:{}", host.port), 200),
        ("origin", "https://leine.test", 200),
        ("origin", "http://leine.test", 403),
        ("origin", "http://localhost:1", 403),
        ("origin", "https://other.test", 403),
        ("origin", "null", 403),
    ] {
        let mut client = HttpClient::new(host.port, &token).with(header, value);
        assert_eq!(client.knock(), status, "{header}: {value}");
    }
}

#[test]
fn bodies_and_headers_are_limited() {
    let (_team, host, token) = served();
    let mut client = host.client(&token, Lifecycle::Handshake);
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    for (excess, status) in [(0, 200), (1, 413)] {
        let mut client = client.twin();
        client.send("POST", &(" ".repeat((4 << 20) - ping.len() + excess) + ping)).unwrap();
        assert_eq!(client.reply().unwrap().status, status);
    }
    let reply = client.twin().with("padding", &"x".repeat(200_000)).request("ping", json!({}));
    assert!(reply.ok().is_none_or(|reply| reply.status == 431));
    client.query(ORDER).has("open");
}

#[test]
fn a_busy_token_is_refused_and_holds_up_no_other() {
    let (team, host, token) = served();
    let id = team.serve("night").propose(CHANGE).proposal();
    let mut client = host.client(&token, Lifecycle::Handshake);
    // A session's call runs on when its client hangs up, and must still count.
    for _ in 0..128 {
        assert_eq!(wait(client.twin(), &id, 50).status(), 200);
    }
    assert_eq!(client.twin().knock(), 429);
    host.client(&team.token("intern"), Lifecycle::Stateless).query(ORDER).has("open");
    team.project.run(&["reject", &id]).ok();
    eventually("there is room again", || client.twin().knock() == 200);
    client.query(ORDER).has("open");
}

#[test]
fn connections_are_limited() {
    let (_team, host, token) = served();
    let connect = || TcpStream::connect(("127.0.0.1", host.port)).unwrap();
    let open: Vec<_> = (0..512).map(|_| connect()).collect();
    let mut reply = String::new();
    connect().read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 503"), "{reply}");
    drop(open);
    let ask = || HttpClient::new(host.port, &token).try_call("connections", json!({}));
    eventually("there is room again", || ask().is_ok());
}

#[test]
fn the_stalest_session_makes_room() {
    let (_team, host, token) = served();
    let open = || host.client(&token, Lifecycle::Handshake).twin();
    let mut sessions: Vec<_> = (0..64).map(|_| open()).collect();
    assert_eq!(sessions[0].knock(), 200);
    assert_eq!(open().knock(), 200);
    assert_eq!([0, 1, 2].map(|n| sessions[n].knock()), [200, 404, 200]);
}

#[test]
fn a_session_with_a_running_call_is_not_evicted() {
    let (team, host, token) = served();
    let id = team.serve("night").propose(CHANGE).proposal();
    let mut waiting = wait(host.client(&token, Lifecycle::Handshake), &id, 50);
    assert_eq!(waiting.status(), 200);
    (0..65).for_each(|_| drop(host.client(&token, Lifecycle::Handshake)));
    team.project.run(&["reject", &id]).ok();
    assert!(waiting.reply().unwrap().body.contains("rejected"));
}

#[test]
fn a_body_that_stalls_or_holds_too_much_is_refused() {
    let (_team, host, token) = served();
    let mut stalled = TcpStream::connect(("127.0.0.1", host.port)).unwrap();
    write!(stalled, "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\ncontent-length: 9\r\n\r\n{{").unwrap();
    let mut client = host.client(&token, Lifecycle::Stateless);
    assert_eq!(client.request("tools/list", json!({"all": vec![0; 30_000]})).unwrap().status, 413);
    let mut reply = String::new();
    stalled.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");
}

#[test]
fn a_token_that_is_revoked_during_a_call_gets_401() {
    let (team, host, token) = served();
    let id = team.serve("night").propose(CHANGE).proposal();
    let mut waiting = wait(host.client(&token, Lifecycle::Stateless), &id, 50);
    eventually("the call runs", || !team.audit(&["--tool", "proposal_status"]).is_empty());
    let listed = team.project.records(&["token", "list"]);
    team.project.run(&["token", "revoke", listed[0]["id"].as_str().unwrap()]).ok();
    assert_eq!(waiting.reply().unwrap().status, 401);
}

#[test]
fn a_signal_lets_short_calls_finish_and_cancels_long_ones() {
    let (team, mut host, token) = served();
    let id = team.serve("night").propose(CHANGE).proposal();
    let session = host.client(&token, Lifecycle::Handshake);
    let mut stream = session.twin();
    stream.send("GET", "").unwrap();
    let [mut long, mut short] = [50, 1].map(|seconds| wait(session.twin(), &id, seconds));
    assert_eq!([stream.status(), long.status(), short.status()], [200; 3]);
    assert!(host.stop().success());
    assert!(short.reply().unwrap().body.contains("pending"));
    assert_eq!(stream.reply().unwrap().status, 200);
    for outcome in ["ok", "cancelled"] {
        assert_eq!(team.audit(&["--tool", "proposal_status", "--outcome", outcome]).len(), 1);
    }
}

#[test]
fn both_lifecycles_hear_of_new_tools() {
    let (team, host, token) = served();
    let [mut session, mut listener] =
        [Lifecycle::Handshake, Lifecycle::Stateless].map(|kind| host.client(&token, kind));
    session.send("GET", "").unwrap();
    let news = json!({"notifications": {"toolsListChanged": true}});
    listener.begin("subscriptions/listen", news).unwrap();
    assert_eq!([session.status(), listener.status()], [200, 200]);
    assert!(session.twin().request("tools/list", json!({})).unwrap().body.contains("db_propose"));
    team.project.edit(r#"propose = ["orders"]"#, "");
    for mut client in [session, listener] {
        client.expect("notifications/tools/list_changed");
    }
}
