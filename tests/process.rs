//! The server as a process, and as clients of both lifecycles meet it.

use std::os::unix::fs::PermissionsExt;

use leine_testkit::{Client, Engine, Lifecycle, Run, cache, path_with_node};
use serde_json::{Value, json};

use crate::LEINE;
use crate::sql::shop::Shop;

const LIFECYCLES: [Lifecycle; 2] = [Lifecycle::Handshake, Lifecycle::Stateless];

fn shop_with_every_tool() -> Shop {
    Shop::new(Engine::Sqlite).with("propose = [\"orders\"]\nask = [\"salaries\"]\nexport = \"out\"")
}

fn serve(shop: &Shop, lifecycle: Lifecycle) -> Client {
    Client::start(&mut shop.project.command(&["serve"]), lifecycle)
}

#[test]
fn both_lifecycles_list_and_call_the_same_tools() {
    let shop = shop_with_every_tool();
    let [old, new] = LIFECYCLES.map(|lifecycle| serve(&shop, lifecycle));
    assert_eq!(old.greeting["serverInfo"]["name"], "leine");
    assert!(
        new.greeting["supportedVersions"].to_string().contains("2026-07-28"),
        "{}",
        new.greeting
    );
    assert_eq!(old.tools(), new.tools());
    for client in [old, new] {
        let call = json!({"name": "db_query", "arguments": {"sql": "SELECT 7"}});
        let result = client.request("tools/call", call)["result"].take();
        assert!(result["content"][0]["text"].as_str().unwrap().contains("[[7]]"), "{result}");
        assert_eq!(result.get("structuredContent"), None, "the answer is sent twice");
        assert!(client.close().success());
    }
}

#[test]
fn the_tool_list_follows_from_the_file() {
    let reading = "connections db_describe db_explain db_propose_read db_query db_tables proposal_status proposal_withdraw";
    assert_eq!(Shop::new(Engine::Sqlite).tool_names().join(" "), reading);
    let all = "connections db_describe db_explain db_propose db_propose_export db_propose_read db_query \
               db_tables proposal_status proposal_withdraw request_access";
    assert_eq!(shop_with_every_tool().tool_names().join(" "), all);
}

#[test]
fn schemas_are_flat_and_annotations_truthful() {
    for tool in shop_with_every_tool().tools() {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        assert!((10..2000).contains(&tool["description"].as_str().unwrap().len()), "{tool}");
        assert!(schema["type"] == "object" && !tool.to_string().contains(":null"), "{tool}");
        for property in schema["properties"].as_object().unwrap().values() {
            assert!(property["type"].is_string(), "{tool}");
        }
        let files_something =
            ["propose", "withdraw", "request"].iter().any(|verb| name.contains(verb));
        assert_eq!(tool["annotations"]["readOnlyHint"], !files_something, "{tool}");
    }
}

#[test]
fn bad_requests_get_errors_and_the_server_goes_on() {
    let shop = Shop::new(Engine::Sqlite);
    for tool in ["approve", "db_propose"] {
        let response = shop.request("tools/call", json!({"name": tool, "arguments": {}}));
        assert!(
            response["error"].is_object() || response["result"]["isError"] == true,
            "{response}"
        );
    }
    for (arguments, culprit) in [
        (json!({}), "sql"),
        (json!({"sql": [7]}), "sql"),
        (json!({"query": "SELECT 1"}), "sql"),
        (json!({"sql": "SELECT 1", "connection": "shap"}), "shap"),
    ] {
        shop.call("db_query", arguments).error().has(culprit);
    }
    shop.send_line("");
    shop.send_line("{not json");
    shop.query("SELECT 1").ok();
}

#[test]
fn stdout_is_only_json_rpc_and_stderr_holds_no_payload() {
    let mut shop = Shop::new(Engine::Sqlite);
    shop.project.env("LEINE_LOG", "trace").env("RUST_LOG", "trace");
    for lifecycle in LIFECYCLES {
        let client = serve(&shop, lifecycle);
        client.query("SELECT amount AS payload_mark FROM salaries").ok();
        client.query("SELECT payload_mark FROM salaries").error();
        client.send_line("{payload_mark");
        client.close();
        for line in client.stdout().lines() {
            assert_eq!(serde_json::from_str::<Value>(line).unwrap()["jsonrpc"], "2.0");
        }
        let log = client.stderr();
        assert!(
            !log.is_empty() && !log.contains("payload_mark") && !log.contains("987654]"),
            "{log}"
        );
    }
}

#[test]
fn it_serves_from_any_folder_and_keeps_a_private_home() {
    let shop = Shop::new(Engine::Sqlite).with(r#"url = "sqlite:beside.db""#);
    let folder = shop.project.folder();
    shop.db.execute(&format!("VACUUM INTO '{}'", folder.join("beside.db").display()));
    let mut command = shop.project.command(&["serve", "--config"]);
    command.arg(folder.join("guard.toml")).current_dir("/").env_remove("LEINE_HOME");
    Client::start(&mut command, Lifecycle::Handshake).query("SELECT id FROM orders").ok();
    let home = std::fs::metadata(shop.project.user_home().join(".leine")).unwrap();
    assert_eq!(home.permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_mistake_in_the_file_is_reported_with_its_line() {
    let project = crate::project();
    project.run(&["check"]).fails().has("guard.toml");
    project.configure("[connections.shop]\nplugin = \"database\"\nreed = [\"*\"]\n");
    project.run(&["check"]).fails().has("line 4").has("`read`");
}

#[test]
fn the_mcp_inspector_lists_and_calls_in_both_lifecycles() {
    let shop = shop_with_every_tool();
    for era in ["legacy", "modern"] {
        let inspect = |arguments: &[&str]| {
            let mut command =
                shop.project.program(cache().join("inspector/node_modules/.bin/mcp-inspector"));
            command.env("PATH", path_with_node()).args([
                "--cli",
                &LEINE,
                "serve",
                "--protocol-era",
                era,
            ]);
            Run::piped(command.arg("--method").args(arguments), "")
        };
        let query = |sql| inspect(&["tools/call", "--tool-name", "db_query", "--tool-arg", sql]);
        inspect(&["tools/list", "--strict"]).ok().has("db_propose");
        query("sql=SELECT * FROM customers").ok().has("Ada").has("[masked]");
        query("sql=DELETE FROM orders").fails().has("refused[read-only]");
    }
}
