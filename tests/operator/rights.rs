use leine_testkit::Engine;
use serde_json::{Value, json};

use crate::mocks::connection;
use crate::sql::shop::Shop;

fn jenkins(rights: &str) -> String {
    connection("ci", "jenkins", &format!("url = 'http://127.0.0.1:9'\nuser = 'agent'\n{rights}"))
}

#[test]
fn rights_show_tools_grants_last_use_and_what_is_closed() {
    let keys =
        "read = ['customers', 'orders']\nask = ['salaries']\npropose = ['orders', 'customers']";
    let mut shop = Shop::new(Engine::Sqlite).with(keys).writable();
    shop.query("SELECT name FROM customers").ok();
    shop.propose("UPDATE orders SET total = 1 WHERE id = 1").proposal();
    shop.project.confirm(&["grant", "shop", "salaries", "--for", "1h"]).ok();
    let report = shop.project.run(&["rights", "--json"]).json()["connections"][0].take();
    let used = report["rights"].as_array().unwrap().iter().filter(|it| !it["last_used"].is_null());
    assert_eq!(
        Value::from_iter(used.map(|right| json!([right["kind"], right["name"]]))),
        json!([["read", "customers"], ["read", "orders"], ["propose", "orders"]])
    );
    assert!(report["grants"][0]["name"] == "salaries" && report["closed"].is_null(), "{report}");
    shop.project.run(&["rights", "--markdown"]).ok().has("## shop").has("db\\_propose");
    shop.set("limits.rows = 5");
    shop.project.run(&["rights"]).ok().has("Closed").has("leine accept");
}

#[test]
fn accept_and_diff_show_the_routes_of_new_rights_only() {
    let project = crate::project();
    project.configure(&jenkins("read = ['logs']")).confirm(&["passphrase"]).ok();
    project.confirm(&["accept"]).ok().has("/consoleText").has("basic auth").lacks("POST");
    std::fs::copy(project.folder().join("guard.toml"), project.folder().join("old.toml")).unwrap();
    project.configure(&jenkins("read = ['logs']\npropose = ['stop']"));
    for run in [project.run(&["rights", "--diff", "old.toml"]), project.confirm(&["accept"])] {
        run.ok().has("Widens").has("propose stop: POST").lacks("/consoleText");
    }
    project.run(&["rights", "--diff", "missing.toml"]).fails().has("missing.toml");
}

#[test]
fn install_names_dropped_variables_and_adds_rules_only_when_told() {
    let project = crate::project();
    project.configure(&jenkins("read = ['logs']"));
    project.run(&["install", "claude-desktop", "--name", "ci"]).ok().has("variable SECRET");
    let settings = project.folder().join(".claude/settings.local.json");
    project.run(&["install", "claude-code"]).ok().has("--rules");
    assert!(!settings.exists());
    project.confirm(&["install", "claude-code"]).ok().has("already has the server");
    assert!(std::fs::read_to_string(settings).unwrap().contains("Bash(leine approve *)"));
    project.run(&["install", "claude"]).fails().has("claude-code");
}

#[test]
fn every_command_completes_and_is_documented() {
    let (project, manual) = (crate::project(), include_str!("../../docs/commands.md"));
    let help = project.run(&["--help"]).ok().stdout.clone();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"serve"), "{help}");
    let script = project.run(&["completions", "bash"]);
    for command in commands.into_iter().filter(|command| *command != "help") {
        script.ok().has(command);
        assert!(manual.contains(&format!("`{command}")), "docs/commands.md lacks `{command}`");
    }
}
