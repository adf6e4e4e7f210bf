use leine_testkit::Engine;
use serde_json::json;

use super::{CHANGE, CUSTOMER, ORDER, Team};

#[test]
fn an_agent_has_only_its_share() {
    let team = Team::accepted(Engine::Sqlite, "");
    let (night, intern) = (team.serve("night"), team.serve("intern"));
    night.query(CUSTOMER).has("first");
    intern.query(ORDER).has("open");
    intern.query(CUSTOMER).refused("not-granted");
    intern.propose(CHANGE).refused("not-granted");
    intern.call("db_tables", json!({})).has("orders").lacks("customers").lacks("salaries");
    intern.call("connections", json!({})).has("shop").lacks("books").lacks("customers");
    night.call("db_tables", json!({"connection": "books"})).refused("not-granted");
    let wish = json!({"connection": "shop", "name": "salaries", "reason": "Curious"});
    intern.call("request_access", wish).error();
    assert!(night.tool_names().contains(&"db_propose".into()));
    assert!(!intern.tool_names().contains(&"db_propose".into()));
}

#[test]
fn once_there_are_agents_a_known_one_must_be_named() {
    let team = Team::new(Engine::Sqlite, "");
    team.project.run(&["serve"]).fails().has("none was named").has("intern, night, support");
    team.project.run(&["serve", "--agent", "other"]).fails().has("no `[agents.other]`");
}

#[test]
fn an_agent_cannot_have_more_than_its_connection() {
    for wider in [r#"read = ["*"]"#, r#"read = ["salaries"]"#, r#"propose = ["customers"]"#] {
        let team =
            Team::new(Engine::Sqlite, &format!("[agents.wide]\nrights.shop = {{ {wider} }}"));
        team.project.run(&["serve", "--agent", "wide"]).fails().has("is not within");
    }
}

#[test]
fn an_agent_with_all_of_read_still_lacks_what_is_on_request() {
    let team = Team::new(Engine::Sqlite, "[agents.wide]\nrights.shop = { read = ['*'] }");
    team.project.edit(r#"read = ["orders", "customers"]"#, r#"read = ["*"]"#);
    let wide = team.serve("wide");
    wide.query(CUSTOMER).has("first");
    wide.query("SELECT amount FROM salaries").refused("not-granted");
}

#[test]
fn a_wider_agent_waits_for_accept() {
    let team = Team::accepted(Engine::Sqlite, "");
    let intern = team.serve("intern");
    team.project.edit(r#"{ read = ["orders"] }"#, r#"{ read = ["orders", "customers"] }"#);
    intern.query(CUSTOMER).refused("not-accepted");
    team.project.accept();
    intern.query(CUSTOMER).has("first");
}

#[test]
fn a_grant_reaches_only_its_agent_and_only_within_its_ask() {
    let team = Team::accepted(Engine::Sqlite, "");
    let salary = json!({"connection": "shop", "sql": "SELECT amount FROM salaries"});
    let read = |agent| team.serve(agent).call("db_query", salary.clone());
    team.project.confirm(&["grant", "shop", "salaries", "--for", "1h", "--agent", "night"]).ok();
    read("night").has("100");
    read("support").error();
    team.project.confirm(&["grant", "shop", "salaries", "--for", "1h"]).ok();
    read("support").has("100");
    read("intern").refused("not-granted");
}

#[test]
fn records_name_the_agent_and_proposals_are_its_own() {
    let team = Team::accepted(Engine::Sqlite, "");
    let (night, support) = (team.serve("night"), team.serve("support"));
    let wish = json!({"sql": CHANGE, "reason": "Paid", "dedupe_key": "order-1"});
    let id = night.call("db_propose", wish.clone()).proposal();
    for tool in ["proposal_status", "proposal_withdraw"] {
        support.call(tool, json!({"id": id})).error().lacks("pending");
    }
    support.call("db_propose", wish).lacks(&id);
    let proposals = team.project.records(&["proposals"]);
    assert_eq!(proposals.iter().find(|p| p["id"] == id).unwrap()["agent"], "night");
    team.project.approve(&id).ok().has("night");
    assert_eq!(night.status(&id)["state"], "committed");
    assert_eq!(team.shop.value(ORDER), "paid");
    let withdrawals = team.audit(&["--tool", "proposal_withdraw"]);
    assert_eq!(withdrawals[0]["agent"], "support");
    assert!(team.audit(&["--agent", "night"]).iter().any(|entry| entry["tool"] == "db_propose"));
}
