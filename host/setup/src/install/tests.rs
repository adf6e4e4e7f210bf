use std::fs;

use serde_json::{Value, json};

use super::*;

const GUARD: &str = r#"version = 1
[connections.shop]
plugin = "database"
expires = "never"
url = "postgres://reader@localhost/shop"
secret = { env = "SHOP_PASSWORD" }
writer = { url = "postgres://writer@localhost/shop", secret = { file = "~/keys [old]/shop" } }
[connections.local]
plugin = "database"
expires = "never"
url = "sqlite:local.db"
"#;

fn with_server(test: impl FnOnce(Server<'_>)) {
    let home = tempfile::tempdir().unwrap();
    let project = home.path().join("my \"shop\" ü");
    let guard = project.join("guard.toml");
    crate::file::create(&guard, GUARD).unwrap();
    test(Server {
        name: "leine",
        binary: Path::new("/opt/my tools/leine"),
        guard: &guard,
        config: &crate::test_config(GUARD),
        agent: None,
        project: &project,
        user_home: home.path(),
        leine_home: Some(Path::new("/var/leine")),
        codex_home: None,
    });
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn every_client_gets_absolute_paths_and_its_variables_once() {
    with_server(|server| {
        for client in Client::ALL {
            let first = install(client, &server).unwrap();
            assert!(first.changed && !install(client, &server).unwrap().changed, "{client:?}");
            assert_eq!(first.dropped_variables.len(), usize::from(client == Client::ClaudeDesktop));
            let text = read(&first.file);
            if client == Client::Codex {
                let entry = &crate::toml::parse(&text).unwrap()["mcp_servers"]["leine"];
                assert_eq!(entry["args"][2].as_str(), server.guard.to_str());
                assert_eq!(entry["env_vars"][0].as_str(), Some("SHOP_PASSWORD"));
                assert_eq!(entry["env"]["LEINE_HOME"].as_str(), Some("/var/leine"));
                continue;
            }
            let (key, variable) = match client {
                Client::VsCode => ("servers", json!("${env:SHOP_PASSWORD}")),
                Client::Cursor => ("mcpServers", json!("${env:SHOP_PASSWORD}")),
                Client::Gemini => ("mcpServers", json!("${SHOP_PASSWORD}")),
                _ => ("mcpServers", Value::Null),
            };
            let entry = &serde_json::from_str::<Value>(&text).unwrap()[key]["leine"];
            assert_eq!(entry["command"], "/opt/my tools/leine");
            assert_eq!(entry["args"], json!(["serve", "--config", server.guard]));
            assert_eq!(entry["env"]["SHOP_PASSWORD"], variable);
            assert_eq!(entry["env"]["LEINE_HOME"], "/var/leine");
        }
    });
}

#[test]
fn everything_else_in_the_file_stays() {
    let commented = "\u{feff}// top\r\n{\r\n\t\"big\": 12345678901234567890123, /* why */\r\n\t\"servers\": {\r\n\
        \t\t\"other\": { \"url\": \"http://x//y\" }, // theirs\r\n\
        \t\t\"leine\": {\r\n\t\t\t\"timeout\": 5, // mine\r\n\t\t},\r\n\t},\r\n}\r\n";
    let toml = "# top\nmodel = \"x\" # why\n\n[mcp_servers.other]\ncommand = 'y'\n\n[tui]\na = 1\n";
    with_server(|server| {
        for (client, before) in [(Client::VsCode, commented), (Client::Codex, toml)] {
            crate::file::create(&client.file(&server), before).unwrap();
            let after = read(&install(client, &server).unwrap().file);
            let mut lines = after.split('\n');
            assert!(before.split('\n').all(|old| lines.any(|new| new == old)), "{after}");
            assert!(after.contains("/opt/my tools/leine"));
        }
    });
}

#[test]
fn a_file_that_is_not_understood_is_left_alone() {
    let cases = [
        (Client::Cursor, "{ \"a\": "),
        (Client::Gemini, "{ \"mcpServers\": [1] }"),
        (Client::ClaudeCode, "[1]"),
        (Client::Codex, "token = hunter2"),
    ];
    with_server(|server| {
        for (client, text) in cases {
            crate::file::create(&client.file(&server), text).unwrap();
            let error = format!("{:#}", install(client, &server).unwrap_err());
            assert!(error.contains("was left as it is") && !error.contains("hunter2"), "{error}");
            assert_eq!(read(&client.file(&server)), text);
        }
    });
}

#[test]
fn another_project_keeps_its_entry_while_it_exists() {
    with_server(|server| {
        let guard = server.user_home.join("guard.toml");
        let second = Server { guard: &guard, ..server.clone() };
        for client in [Client::ClaudeDesktop, Client::Codex] {
            install(client, &server).unwrap();
            assert!(format!("{:#}", install(client, &second).unwrap_err()).contains("--name"));
            assert!(
                install(client, &Server { name: "leine-2", ..second.clone() }).unwrap().changed
            );
        }
        fs::remove_file(server.guard).unwrap();
        assert!(install(Client::Codex, &second).unwrap().changed);
    });
}

#[test]
fn a_server_that_could_not_start_is_not_installed() {
    with_server(|server| {
        assert!(
            install(Client::Cursor, &Server { binary: Path::new("leine"), ..server.clone() })
                .is_err()
        );
        assert!(
            install(Client::Cursor, &Server { agent: Some("nobody"), ..server.clone() }).is_err()
        );
        assert!(install(Client::Cursor, &Server { name: "a.b", ..server.clone() }).is_err());
        assert!(!Client::Cursor.file(&server).exists());
    });
}

#[test]
fn permission_rules_join_those_already_there() {
    with_server(|server| {
        let mine = r#"{ "permissions": { "allow": ["Bash(ls)"], "deny": ["WebFetch"] } }"#;
        crate::file::create(&server.project.join(".claude/settings.local.json"), mine).unwrap();
        let settings: Value =
            serde_json::from_str(&read(&add_permission_rules(&server).unwrap().file)).unwrap();
        let deny = settings["permissions"]["deny"].as_array().unwrap();
        let guard = format!("Edit(/{})", server.guard.display());
        let secret = r"Read(//home/user/keys \[old\]/shop)";
        for rule in
            ["WebFetch", "Read(//var/leine/**)", "Read(//project/local.db*)", secret, &guard]
        {
            assert!(deny.contains(&json!(rule)), "{rule} in {deny:?}");
        }
        assert_eq!(settings["permissions"]["allow"], json!(["Bash(ls)"]));
        assert!(!add_permission_rules(&server).unwrap().changed);
    });
}
