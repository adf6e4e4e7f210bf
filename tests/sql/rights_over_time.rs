//! Grants, the emergency stop and `accept` reach a running server at its next call.

use leine_testkit::{Engine, eventually};
use serde_json::json;

use super::shop::Shop;

on_every_engine!(a_table_on_request_is_readable_only_during_a_grant);

const SALARIES: &str = "SELECT amount FROM salaries";
const ORDERS: &str = "SELECT id FROM orders";

fn with_salaries_on_request(engine: Engine) -> Shop {
    Shop::new(engine).with(r#"ask = ["salaries"]"#).writable()
}

fn a_table_on_request_is_readable_only_during_a_grant(engine: Engine) {
    let shop = with_salaries_on_request(engine);
    let tools = shop.tools();
    assert_eq!(shop.tables().json()["on_request"], json!(["salaries"]));
    shop.query(SALARIES).refused("not-granted").has("request_access");
    let request = json!({"connection": "shop", "name": "salaries", "reason": "Payroll is late"});
    shop.call("request_access", request).has("leine grant").ok();
    shop.query(SALARIES).refused("not-granted");
    shop.propose("UPDATE salaries SET amount = 1").refused("not-granted");

    shop.project.confirm(&["grant", "shop", "salaries", "--for", "1h"]).ok();
    shop.query(SALARIES).has("987654");
    assert_eq!(shop.tools(), tools);
    shop.project.run(&["revoke", "shop", "salaries"]).ok();
    shop.query(SALARIES).refused("not-granted");
    let audit = shop.audit_text();
    assert!(
        ["Payroll is late", "\"grant\"", "\"revoke\""].iter().all(|text| audit.contains(text)),
        "{audit}"
    );
}

#[test]
fn a_grant_runs_out() {
    let shop = with_salaries_on_request(Engine::Sqlite);
    shop.project.confirm(&["grant", "shop", "salaries", "--for", "1s"]).ok();
    eventually("the grant ends", || shop.query(SALARIES).rule() == Some("not-granted"));
}

#[test]
fn a_grant_needs_the_passphrase_and_never_exceeds_the_file() {
    let mut shop = with_salaries_on_request(Engine::Sqlite).with(r#"read = ["orders"]"#);
    shop.project.accept();
    let grant = |name| ["grant", "shop", name, "--for", "1h"];
    shop.project.run(&grant("salaries")).fails();
    shop.project.terminal(&grant("salaries")).confirm("not the passphrase").fails();
    shop.query(SALARIES).refused("not-granted");
    shop.project.confirm(&grant("customers")).fails().has("ask");
    shop.query("SELECT id FROM customers").refused("not-granted");

    shop.project.confirm(&grant("salaries")).ok();
    shop.set("ask = []");
    shop.project.accept();
    shop.query(SALARIES).refused("not-granted");
}

#[test]
fn pause_stops_everything_until_a_person_resumes() {
    let shop = Shop::new(Engine::Sqlite).writable();
    let id = shop.propose("DELETE FROM orders").proposal();
    shop.project.run(&["pause"]).ok();
    for answer in [shop.query(ORDERS), shop.tables(), shop.propose("DELETE FROM salaries")] {
        answer.refused("paused");
    }
    shop.project.approve(&id).fails();
    shop.project.run(&["resume"]).fails();
    shop.project.serve().query(ORDERS).refused("paused");
    shop.project.confirm(&["resume"]).ok();
    assert_eq!(shop.query(ORDERS).rows().as_array().unwrap().len(), 5);
    let audit = shop.audit_text();
    assert!(audit.contains("\"pause\"") && audit.contains("\"resume\""), "{audit}");
}

#[test]
fn an_edit_closes_its_connection_until_it_is_accepted() {
    let shop = Shop::new(Engine::Sqlite).writable();
    let query =
        |connection| shop.call("db_query", json!({"connection": connection, "sql": ORDERS}));
    shop.project.configure(&(shop.toml() + &shop.db.connection("other", r#"read = ["orders"]"#)));
    query("other").refused("not-accepted").has("leine accept");
    query("shop").ok();
    shop.project.accept();

    shop.project.edit(r#"mask = ["customers.email"]"#, "");
    query("shop").refused("not-accepted");
    query("other").ok();
    shop.project.run(&["accept"]).fails();
    query("shop").refused("not-accepted");
    shop.project.confirm(&["accept"]).ok().has("customers.email");
    query("shop").ok();

    shop.project.edit("version = 1", "version = 1 # A comment changes no right.");
    query("shop").ok();
    shop.project.edit("version = 1", "version = 1\nlimits.rows = 5");
    query("shop").refused("not-accepted");
    query("other").refused("not-accepted");
}

#[test]
fn accept_puts_into_force_only_what_it_showed() {
    let mut shop = Shop::new(Engine::Sqlite).writable().with("limits.rows = 5");
    let mut terminal = shop.project.terminal(&["accept"]);
    terminal.expect_passphrase_prompt();
    shop.set("mask = []");
    terminal.type_secret(leine_testkit::PASSPHRASE);
    terminal.finish();
    shop.query("SELECT email FROM customers").refused("not-accepted");
}

#[test]
fn nothing_unaccepted_resolves_a_secret_on_postgres() {
    let shop =
        Shop::new(Engine::Postgres).writable().with(r#"secret = { command = ["touch", "ran"] }"#);
    shop.query(ORDERS).refused("not-accepted");
    shop.project.run(&["check"]);
    assert!(!shop.project.folder().join("ran").exists());
}
