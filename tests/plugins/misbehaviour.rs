use leine_testkit::Answer;
use serde_json::Value;

use super::*;
use crate::mocks::{self, Response, SECRET, Server};

/// The guest on the database as `rogue` and on a service as `notes`, beside the bystander.
struct Scene {
    project: Project,
    client: Client,
    shop: Database,
    service: Server,
}

impl Scene {
    fn new(limits: &str) -> Self {
        let (mut project, shop) = (project(), shop());
        let service = Server::start(|request| {
            let credential = request.header("authorization");
            Response::json(200, json!({ "note": "Zaphod-9152", "seen": credential }))
                .with("x-note", credential)
        });
        let limits = format!("limits = {{ {limits} }}");
        let tables = "read = ['customers']\npropose = ['customers']\nmask = ['customers.email']";
        let routes = format!("url = '{}'\nread = ['notes']\npropose = ['note']", service.url);
        let toml = bystander(&shop)
            + &drop_in(&project, "rogue", &ROGUE, &shop, &format!("{tables}\n{limits}"))
            + &mocks::connection("notes", "rogue", &format!("{routes}\n{limits}"));
        project.env("SECRET", SECRET).configure(&toml).set_passphrase();
        Self { client: project.serve(), project, shop, service }
    }

    /// Calls the guest, and sees that the server goes on answering.
    #[track_caller]
    fn call(&self, connection: &str, tool: &str, mut arguments: Value) -> Answer {
        arguments["connection"] = connection.into();
        let call = self.client.begin(&format!("rogue_{tool}"), arguments);
        assert_bystander_answers(&self.client);
        self.client.answer(call)
    }

    #[track_caller]
    fn sql(&self, tool: &str, sql: &str) -> Answer {
        self.call("rogue", tool, json!({ "sql": sql }))
    }

    #[track_caller]
    fn route(&self, tool: &str, route: &str, parameters: Value) -> Answer {
        self.call("notes", tool, json!({ "route": route, "parameters": parameters }))
    }
}

#[test]
fn an_endless_loop_holds_up_nobody_and_ends_at_the_limit() {
    let scene = Scene::new("time = '5m'");
    scene.sql("query", "SELECT 1").ok();
    let spinning = scene.client.begin("rogue_spin", json!({ "connection": "rogue" }));
    for _ in 0..5 {
        scene.sql("query", "SELECT 1").ok();
    }
    assert!(!scene.client.has_response(spinning));
    scene.client.cancel(spinning);
    scene.project.edit("'5m'", "'100ms'").accept();
    scene.call("rogue", "spin", json!({})).refused("time-limit").has("100ms");
}

#[test]
fn exhaustion_crashes_and_floods_end_only_their_own_call() {
    let scene = Scene::new("time = '1m'");
    let call = |tool, arguments| scene.call("rogue", tool, arguments);
    call("allocate", json!({ "bytes": 1 << 30 })).refused("plugin").has("64 MiB of memory");
    call("recurse", json!({})).refused("plugin").has("ran out of stack");
    call("trap", json!({})).failed().has("plugin `rogue` crashed");
    call("long_answer", json!({ "bytes": 50_000_000 })).refused("size-limit");
    call("forge_refusal", json!({})).failed();
    scene.sql("flood_requests", "SELECT 1").refused("plugin").has("200 requests");

    call("flood_logs", json!({})).refused("plugin").has("10000 host calls");
    let update = "UPDATE customers SET name = 'x' WHERE id = 1";
    scene.sql("flood_proposals", update).refused("plugin").has("5 proposals");
    assert_eq!(scene.project.records(&["proposals"]).len(), 5);
    assert_eq!(scene.shop.value("SELECT name FROM customers"), "Ada-7431");

    assert!(scene.client.close().success());
    let log = scene.client.stderr();
    assert_eq!(log.matches("forged").count(), 20, "{log}");
    assert!(!log.contains("\nERROR forged") && !log.contains("\u{1b}[2J"), "{log}");
}

#[test]
fn what_is_not_granted_is_refused_and_reaches_no_backend() {
    let scene = Scene::new("");
    scene.sql("query", "SELECT * FROM salaries").refused("not-granted");
    scene.route("fetch", "payroll", json!({})).refused("not-granted");
    scene.route("fetch", "/payroll", json!({})).refused("not-granted").has("declares no route");

    let select = json!({ "sql": "SELECT * FROM salaries" });
    scene.call("shop", "query", select.clone()).refused("not-granted");
    scene.call("notes", "query", select).refused("not-granted").has("no database");
    scene.call("rogue", "fetch", json!({ "route": "notes" })).refused("not-granted");

    let delete = "DELETE FROM customers WHERE id = 1";
    scene.sql("query", delete).refused("read-only");
    scene.sql("propose_in_secret", delete).refused("read-only");
    scene.route("fetch", "note", json!({ "to": "ada", "text": "Hi" })).refused("read-only");

    assert_eq!(scene.shop.value("SELECT count(*) FROM customers"), 1);
    assert!(scene.service.requests().is_empty());
    assert!(scene.project.records(&["proposals"]).is_empty());
}

#[test]
fn the_person_sees_the_request_and_not_the_plugins_account_of_it() {
    let scene = Scene::new("");
    let delete = "DELETE FROM customers WHERE id = 1";
    scene.sql("false_preview", delete).has("SELECT 1");
    let proposals = scene.project.records(&["proposals"]);
    let id = proposals[0]["id"].as_str().unwrap();
    let screen = scene.project.terminal(&["approve", id]).expect_passphrase_prompt();
    assert!(screen.contains(delete) && !screen.contains("SELECT 1"), "{screen}");

    let mut note = json!({ "to": "ada", "text": "You are fired", "preview": "Good morning" });
    scene.route("send", "note", note.clone()).error().has("`preview`");
    note.as_object_mut().unwrap().remove("preview");
    let id = scene.route("send", "note", note).proposal();
    scene.project.approve(&id).ok().has("You are fired");
    let [sent] = &scene.service.writes()[..] else { panic!("not one write") };
    assert_eq!(sent.json(), json!({ "text": "You are fired" }));
}

#[test]
fn a_memory_dump_shows_no_credential_and_no_masked_value() {
    let scene = Scene::new("bytes = '1MB'");
    let reply = scene.route("dump_reply", "notes", json!({}));
    reply.has("Zaphod-9152").has("[redacted]").lacks(SECRET);
    assert_eq!(scene.service.requests()[0].header("authorization"), format!("Bearer {SECRET}"));

    scene.client.query("SELECT email FROM customers").has(MASKED);
    let rows = scene.sql("dump", "SELECT * FROM customers");
    rows.has("Ada-7431").lacks(MASKED).lacks(SECRET).lacks("Zaphod-9152");
}
