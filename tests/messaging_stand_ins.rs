//! Messages to and about people whom the agent knows only by their tokens.

use leine_testkit::{Database, Engine};
use serde_json::{Value, json};

use crate::messaging::{POST, TEXT, message, slack_toml, whatsapp_toml};
use crate::mocks::{Agent, Fault, Response, SECRET, Server, assert_status, chat};

const RESOLVE: &str = "resolve = ['shop.customers.phone', 'shop.customers.email']";

fn shop(messaging: &str) -> (Database, Agent) {
    let db = Database::new(Engine::Sqlite);
    db.execute(
        "CREATE TABLE customers (id integer PRIMARY KEY, phone text, email text);
         CREATE TABLE charges (id integer PRIMARY KEY, customer_id integer, cents integer);
         CREATE TABLE refunds (customer_id integer PRIMARY KEY, cents integer);
         INSERT INTO customers VALUES (1, '+49 170 5550101', 'R&D@s3cr3t.example'),
             (2, '+1 (202) 5550102', 'bo@s3cr3t.example'), (3, '+491705550101', 'cy@s3cr3t.example');
         INSERT INTO charges VALUES (1, 1, 900), (2, 1, 900), (3, 2, 500), (4, 2, 500), (5, 3, 100)",
    );
    let keys =
        "read = ['*']\npropose = ['refunds']\nstand_in = ['customers.phone', 'customers.email']";
    let agent = Agent::new(&(db.connection("shop", keys) + "\n" + messaging), SECRET);
    (db, agent)
}

fn token(agent: &Agent, column: &str, id: u32) -> String {
    let rows = agent.query(&format!("SELECT {column} FROM customers WHERE id = {id}")).rows();
    rows[0][0].as_str().unwrap().to_owned()
}

fn assert_blind(agent: &Agent) {
    for value in ["555010", "s3cr3t"] {
        assert!(!(agent.stdout() + &agent.stderr()).contains(value), "{}", agent.stdout());
        agent.project.assert_home_lacks(value);
    }
}

#[test]
fn customers_charged_twice_are_refunded_and_told_blind() {
    let server = Server::start(chat::whatsapp);
    let (db, agent) = shop(&whatsapp_toml(&server, RESOLVE));
    let twice = agent.query(
        "SELECT c.id, c.phone, c.email, h.cents FROM customers c JOIN charges h ON h.customer_id = c.id
         GROUP BY c.id, c.phone, c.email, h.cents HAVING count(*) > 1 ORDER BY c.id",
    );
    for row in twice.rows().as_array().unwrap() {
        let sql = format!("INSERT INTO refunds VALUES ({}, {})", row[0], row[3]);
        let refund = agent.propose("db_propose", json!({"sql": sql})).proposal();
        let text = format!("The receipt went to {}.", row[2].as_str().unwrap());
        let told =
            agent.propose(TEXT, json!({"to": row[1], "text": text, "after": refund})).proposal();
        agent.project.run(&["proposals"]).lacks("555010").lacks("s3cr3t");
        agent.project.approve(&refund).ok();
        agent.project.confirm(&["approve", "--reveal", &told]).ok().has("555010").has("s3cr3t");
        assert_status(&agent.status(&told), "committed", "accepted");
    }
    assert_eq!(db.rows("SELECT * FROM refunds"), json!([[1, 900], [2, 500]]));
    let sent =
        server.writes().into_iter().map(|it| json!([it.json()["to"], it.json()["text"]["body"]]));
    let expected = json!([
        ["+491705550101", "The receipt went to R&D@s3cr3t.example."],
        ["+12025550102", "The receipt went to bo@s3cr3t.example."],
    ]);
    assert_eq!(Value::from_iter(sent), expected);
    assert_blind(&agent);
}

#[test]
fn only_limits_and_errors_go_by_the_real_recipient_without_naming_it() {
    let server = Server::start(chat::whatsapp);
    let keys = format!("{RESOLVE}\nonly.to = ['+49*']\nlimits.per_recipient_per_hour = 1");
    let (_db, agent) = shop(&whatsapp_toml(&server, &keys));
    let [one, abroad, same_as_one] = [1, 2, 3].map(|id| token(&agent, "phone", id));
    agent.propose(TEXT, message(&abroad, "hi")).refused("not-granted").has(&abroad);
    agent.propose(TEXT, message(&token(&agent, "email", 1), "hi")).refused("parameter");
    let id = agent.propose(TEXT, message(&one, "hi")).proposal();
    agent.propose(TEXT, message(&same_as_one, "ho")).refused("rate-limit");
    let error = json!({"error": {"code": 131_026, "message": "491705550101 is not on WhatsApp"}});
    server.next("messages", Fault::Reply(Response::json(400, error)));
    agent.project.approve(&id).fails();
    assert_status(&agent.status(&id), "failed", &format!("{one} is not on WhatsApp"));
    assert_blind(&agent);
}

#[test]
fn a_message_that_is_read_back_holds_the_token() {
    let server = chat::slack();
    let keys = "read = ['history']\npropose = ['message']\nresolve = ['shop.customers.email']";
    let (_db, agent) = shop(&slack_toml(&server, keys));
    agent.propose(POST, message("C1", &token(&agent, "phone", 1))).refused("stand-in");
    let text = format!("Wrote to {}", token(&agent, "email", 1));
    assert_status(&agent.send(POST, message("C1", &text)), "committed", "ts");
    assert_eq!(server.writes()[0].json()["text"], "Wrote to R&amp;D@s3cr3t.example");
    agent.call("slack_history", json!({"channel": "C1"})).has(&text);

    // Neither the end of `resolve` nor another name for the connection lets the value out.
    agent
        .project
        .edit("resolve = ['shop.customers.email']", "")
        .edit("connections.team", "connections.chat")
        .accept();
    agent.project.serve().call("slack_history", json!({"channel": "C1"})).has(&text);
    assert_blind(&agent);
}

#[test]
fn having_seen_a_token_is_no_way_to_test_a_guess() {
    let server = chat::slack();
    let (_db, agent) = shop(&slack_toml(
        &server,
        &format!("read = ['history']\npropose = ['message']\n{RESOLVE}"),
    ));
    let by_token = agent.propose(POST, message("C1", &token(&agent, "email", 2))).proposal();
    agent.project.approve(&by_token).ok();
    agent
        .propose(POST, message("C1", "bo@s3cr3t.example"))
        .lacks("[tok_")
        .has(r#""duplicate":false"#);
}
