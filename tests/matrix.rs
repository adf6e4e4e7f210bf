//! The Matrix connector through the binary, against a real Synapse.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use leine_testkit::{cache, eventually, free_port};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mocks::{Agent, assert_status, connection};

struct Synapse {
    port: u16,
    supervisor: Child,
    _folder: TempDir,
}

impl Synapse {
    fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let config = json!({
            "server_name": "localhost", "report_stats": false,
            "listeners": [{"port": port, "bind_addresses": ["127.0.0.1"], "type": "http",
                "resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "signing_key": format!("ed25519 a_test {}", "A".repeat(43)), "macaroon_secret_key": "test",
            "trusted_key_servers": [], "federation_domain_whitelist": [],
            "enable_registration": true, "enable_registration_without_verification": true,
            "rc_message": {"per_second": 1000, "burst_count": 1000}, "bcrypt_rounds": 4,
        });
        std::fs::write(folder.path().join("synapse.yaml"), config.to_string()).unwrap();
        let python = cache().join("services/bin/python");
        assert!(python.exists(), "Synapse is missing; scripts/test installs it");
        // The shell ends the server when our end of its pipe closes, however the test ends.
        let script = r#""$0" -m synapse.app.homeserver -c synapse.yaml >log 2>&1 & read -r _; kill $!; wait"#;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]).arg(python).current_dir(&folder).stdin(Stdio::piped());
        let supervisor = shell.spawn().unwrap();
        eventually("Synapse listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, supervisor, _folder: folder }
    }

    /// Calls the client API without any code of the product.
    fn call(&self, token: &str, request: &str, body: Value) -> Value {
        let (method, path) = request.split_once(' ').unwrap();
        let body = body.to_string();
        let login = if token.is_empty() {
            String::new()
        } else {
            format!("Authorization: Bearer {token}\r\n")
        };
        let head = format!(
            "{method} /_matrix/client/v3/{path} HTTP/1.0\r\n{login}Content-Length: {}",
            body.len()
        );
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
        reply.split_once("\r\n\r\n").unwrap().1.parse().unwrap()
    }

    fn register(&self, name: &str) -> String {
        let account =
            json!({"username": name, "password": "test", "auth": {"type": "m.login.dummy"}});
        self.call("", "POST register", account)["access_token"].as_str().unwrap().into()
    }

    fn create_room(&self, token: &str, name: &str) -> String {
        let room =
            self.call(token, "POST createRoom", json!({"name": name, "preset": "public_chat"}));
        room["room_id"].as_str().unwrap().into()
    }
}

impl Drop for Synapse {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.supervisor.wait();
    }
}

#[test]
fn a_room_is_read_and_gets_exactly_the_approved_message() {
    let synapse = Synapse::start();
    let (person, bot) = (synapse.register("person"), synapse.register("bot"));
    let [support, board, foreign] =
        ["Support", "Board", "Foreign"].map(|name| synapse.create_room(&person, name));
    for room in [&support, &board] {
        synapse.call(&bot, &format!("POST join/{room}"), json!({}));
    }
    for (id, text) in ["one", "two", &format!("the token is {bot}")].into_iter().enumerate() {
        let send = format!("PUT rooms/{support}/send/m.room.message/{id}");
        synapse.call(&person, &send, json!({"msgtype": "m.text", "body": text}));
    }
    let keys = format!(
        "url = 'http://127.0.0.1:{}'\nread = ['*']\npropose = ['message']\n\
         only.to = ['{support}', '{foreign}']\nlimits.time = '60s'",
        synapse.port
    );
    let agent = Agent::new(&connection("chat", "matrix", &keys), &bot);

    let rooms = agent.call("matrix_channels", json!({})).json();
    assert_eq!(rooms, json!({"channels": [{"id": support, "name": "Support"}]}));
    agent.call("matrix_history", json!({"channel": board})).refused("not-granted");
    let page = |cursor: &Value| {
        agent
            .call("matrix_history", json!({"channel": support, "limit": 2, "cursor": cursor}))
            .json()
    };
    let texts = |page: &Value| {
        Value::from_iter(page["messages"].as_array().unwrap().iter().map(|it| it["text"].clone()))
    };
    let newest = page(&Value::Null);
    assert_eq!(texts(&newest), json!(["the token is [redacted]", "two"]));
    let oldest = page(&newest["cursor"]);
    assert_eq!((texts(&oldest), oldest.get("cursor")), (json!(["one"]), None));

    let from_bot = || {
        let events =
            synapse.call(&person, &format!("GET rooms/{support}/messages?dir=b"), json!({}));
        let sent = |it: &&Value| it["sender"] == "@bot:localhost" && it["type"] == "m.room.message";
        Value::from_iter(
            events["chunk"].as_array().unwrap().iter().filter(sent).map(|it| it["content"].clone()),
        )
    };
    let message = json!({"to": support, "text": "@room <b>Fixed</b> in Köln"});
    let id = agent.propose("matrix_propose_message", message.clone()).proposal();
    assert_eq!(from_bot(), json!([]));
    agent.project.approve(&id).ok().has(&support);
    agent.project.approve(&id);
    assert_eq!(agent.propose("matrix_propose_message", message.clone()).proposal(), id);
    assert_eq!(
        from_bot(),
        json!([{"msgtype": "m.text", "body": message["text"], "m.mentions": {}}])
    );
    assert_status(&agent.status(&id), "committed", "event");
    let unread = synapse.call(&person, "GET notifications?only=highlight", json!({}));
    assert_eq!(unread["notifications"], json!([]));

    // With the same transaction id, Synapse would answer as before and drop this one.
    agent.send("matrix_propose_message", json!({"to": support, "text": "Another"}));
    assert_eq!(from_bot()[0]["body"], "Another");
    let refused = agent.send("matrix_propose_message", json!({"to": foreign, "text": "Hello"}));
    assert_status(&refused, "failed", "M_FORBIDDEN");
    agent.project.run(&["check"]).has("@bot:localhost");
}
