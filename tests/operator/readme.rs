//! A newcomer in an empty home, who types only what the README says.
//!
//! `LEINE_TEST_RELEASE` names an unpacked release archive whose binary and README to use.

use std::path::PathBuf;

use leine_testkit::{Client, Lifecycle, Project, Session};
use serde_json::{Value, json};

/// The lines of the README's code blocks in `language`.
fn code<'a>(readme: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let blocks = readme.split("```").skip(1).step_by(2);
    blocks.filter_map(move |block| block.strip_prefix(language)).flat_map(str::lines)
}

/// The server as the client would start it.
fn installed_server(project: &Project) -> Client {
    let file = std::fs::read(project.folder().join(".mcp.json")).unwrap();
    let entry = &serde_json::from_slice::<Value>(&file).unwrap()["mcpServers"]["leine"];
    let mut command = project.program(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    Client::start(command.current_dir("/"), Lifecycle::Handshake)
}

#[test]
fn the_readme_leads_from_an_empty_home_to_an_approval() {
    let (binary, readme) = match std::env::var_os("LEINE_TEST_RELEASE").map(PathBuf::from) {
        Some(folder) => {
            (folder.join("leine"), std::fs::read_to_string(folder.join("README.md")).unwrap())
        }
        None => (crate::LEINE.as_str().into(), include_str!("../../README.md").into()),
    };
    let mut project = Project::new(binary);
    project.env("LEINE_HOME", "");
    let shop = Session::open(&format!("sqlite:{}", project.folder().join("shop.db").display()));
    shop.execute(include_str!("../../demo/shop.sql"));
    let mut commands = code(&readme, "sh").filter_map(|line| line.strip_prefix("leine "));
    let mut type_next = |expected: &str, id: &str| {
        let line = commands.next().unwrap().split('#').next().unwrap().replace("ID", id);
        assert!(line.starts_with(expected), "the README goes on with `{line}`");
        project.confirm(&line.split_whitespace().collect::<Vec<_>>()).ok().clone()
    };

    type_next("init", "");
    type_next("install", "");
    type_next("check", "").has("0 errors");
    let agent = installed_server(&project);
    assert_eq!(
        agent.query("SELECT id, email FROM customers WHERE id = 1").rows(),
        json!([[1, "[masked]"]])
    );
    let mut refusal = code(&readme, "text").filter(|line| !line.is_empty());
    let answer = agent.query(refusal.next().unwrap().strip_prefix("> ").unwrap());
    answer.has(refusal.next().unwrap()).has(refusal.next().unwrap());

    project.edit(
        "propose = []",
        code(&readme, "toml").find(|line| line.starts_with("propose")).unwrap(),
    );
    type_next("accept", "");
    let id = agent.propose("UPDATE orders SET status = 'refunded' WHERE id = 1003").proposal();
    type_next("proposals", "").has(&id);
    assert_eq!(shop.value("SELECT status FROM orders WHERE id = 1003"), "shipped");
    type_next("approve", &id);
    assert_eq!(shop.value("SELECT status FROM orders WHERE id = 1003"), "refunded");
}
