//! What the agent can do with a write: see a dry run of it, and nothing more.

use std::collections::BTreeSet;

use leine_testkit::Engine;
use serde_json::{Value, json};

use super::shop::{MASKED, Shop, trigger};

on_variants! {
    all: [
        a_preview_shows_before_and_after_and_changes_nothing,
        several_statements_are_one_transaction,
        cascades_and_triggers_show_and_count,
        only_writes_to_listed_tables_are_taken,
        masks_hold_inside_proposals,
        a_unique_column_does_not_confirm_a_guess,
    ],
    base: [
        every_attempt_counts_against_the_hourly_limit,
            equal_proposals_at_once_count_as_one,
                proposals_need_a_passphrase_to_be_set,
                a_clock_that_was_ahead_blocks_no_proposals,
    ],
    postgres: [an_attempt_that_reaches_no_database_is_free],
    mysql: [an_attempt_that_reaches_no_database_is_free],

}

fn changed_rows(shop: &Shop, sql: &str) -> Value {
    shop.propose(sql).json()["changes"][0]["rows"].take()
}

fn a_preview_shows_before_and_after_and_changes_nothing(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let before = shop.data();
    let answer = shop.propose("UPDATE orders SET total = total + 1 WHERE note = 'gift';").json();
    assert_eq!((&answer["state"], &answer["duplicate"]), (&json!("pending"), &json!(false)));
    let change = &answer["changes"][0];
    assert_eq!(change["table"], "orders");
    assert_eq!(change["columns"], json!(["id", "total"]));
    assert_eq!(change["rows"], json!([{"before": [1, 30], "after": [1, 31]}]));
    for (sql, before, after) in [
        ("DELETE FROM orders WHERE id = 3", json!([3, 2, 10, null]), json!(null)),
        ("UPDATE orders SET id = 7 WHERE id = 3", json!([3]), json!([7])),
        (
            "INSERT INTO customers (id, name) VALUES (5, 'Ed')",
            json!(null),
            json!([5, "Ed", null, "free"]),
        ),
        ("UPDATE customers SET plan = 'free' WHERE id = 1", json!([1, "pro"]), json!([1, "free"])),
        ("DELETE FROM customers WHERE id = 2", json!([2, "Bo", MASKED, "free"]), json!(null)),
    ] {
        assert_eq!(changed_rows(&shop, sql), json!([{"before": before, "after": after}]), "{sql}");
    }
    shop.propose("UPDATE orders SET total = -1 WHERE id = 1").failed().has("total_positive");
    shop.propose("INSERT INTO orders VALUES (9, 77, 1, NULL)").failed();
    assert_eq!(shop.data(), before);
}

fn several_statements_are_one_transaction(engine: Engine) {
    let shop = Shop::new(engine).writable();
    shop.propose("UPDATE orders SET total = 0 WHERE id = 1; UPDATE orders SET total = -1").failed();
    assert_eq!(shop.total(1), 30);
    shop.commit(
        "INSERT INTO customers (id, name) VALUES (5, 'Ed; -- it''s');
         INSERT INTO orders VALUES (6, 5, 10, NULL); -- uses the row above
         UPDATE orders SET total = total * 2 WHERE customer_id = 5",
    );
    let sql =
        "SELECT name, total FROM orders o JOIN customers c ON c.id = customer_id WHERE o.id = 6";
    assert_eq!(shop.db.rows(sql), json!([["Ed; -- it's", 20]]));
}

fn cascades_and_triggers_show_and_count(engine: Engine) {
    let mut shop = Shop::new(engine)
        .after("CREATE TABLE history (total integer)")
        .after(&trigger(
            engine,
            "keep",
            "AFTER UPDATE ON orders",
            "INSERT INTO history VALUES (OLD.total)",
        ))
        .with("limits.write_rows = 4")
        .writable();
    let deleting = "DELETE FROM customers WHERE id = 1";
    assert_eq!(
        shop.propose(deleting).json()["side_effects"],
        json!([{"table": "orders", "inserted": 0, "updated": 0, "deleted": 3}])
    );
    assert_eq!(
        shop.propose("UPDATE orders SET total = 1 WHERE id <= 2").json()["side_effects"],
        json!([{"table": "history", "inserted": 2, "updated": 0, "deleted": 0}])
    );
    for sql in [
        "DELETE FROM orders",
        "DELETE FROM customers WHERE id <= 2",
        "UPDATE orders SET total = 1 WHERE id <= 3",
        "DELETE FROM orders WHERE id <= 3; DELETE FROM orders WHERE id > 3",
    ] {
        shop.propose(sql).refused("write-limit").has("write_rows");
    }
    assert_eq!(shop.db.value("SELECT count(*) FROM history"), 0);
    shop.set("limits.write_rows = 5");
    shop.project.accept();
    shop.commit("DELETE FROM orders");
}

fn only_writes_to_listed_tables_are_taken(engine: Engine) {
    let shop = Shop::new(engine)
        .with("read = [\"orders\", \"customers\"]\npropose = [\"orders\"]")
        .writable();
    let before = shop.data();
    for sql in [
        "UPDATE customers SET plan = 'pro'",
        "DELETE FROM salaries",
        "DELETE FROM orders WHERE id = 1; DELETE FROM customers WHERE id = 3",
        "UPDATE orders SET total = (SELECT amount FROM salaries)",
        "INSERT INTO orders SELECT 9, 1, amount, NULL FROM salaries",
    ] {
        shop.propose(sql).refused("not-granted");
    }
    for sql in [
        "DROP TABLE orders",
        "TRUNCATE orders",
        "DELETE FROM orders; COMMIT",
        "DELETE FROM orders; CREATE TABLE commits_on_mysql (id integer)",
        "SELECT * FROM orders",
        "",
    ] {
        assert!(shop.propose(sql).rule().is_some(), "{sql}");
    }
    let effect = engine.pick("load_extension('x')", "pg_read_file('PG_VERSION')", "LOAD_FILE('x')");
    shop.propose(&format!("UPDATE orders SET note = {effect}")).refused("function");
    shop.call("db_propose", json!({"sql": "DELETE FROM orders"})).error().has("reason");
    assert_eq!(shop.data(), before);
    assert!(shop.project.records(&["proposals"]).is_empty());
}

fn masks_hold_inside_proposals(engine: Engine) {
    let shop = Shop::new(engine).writable();
    for sql in [
        "DELETE FROM customers WHERE email LIKE 'a%'",
        "UPDATE customers SET name = email WHERE id = 1",
        "UPDATE orders SET note = (SELECT email FROM customers WHERE id = 1)",
        "INSERT INTO orders SELECT id + 10, id, 1, email FROM customers",
        "INSERT INTO customers (id, name) SELECT id + 10, email FROM customers WHERE id = 1",
        "UPDATE customers SET email = '[masked]' WHERE id = 1",
        "INSERT INTO customers VALUES (5, 'Ed', '[masked]', 'pro')",
        engine.pick(
            "INSERT INTO customers (id, name) VALUES (1, 'x') ON CONFLICT (id) DO UPDATE SET name = email",
            "INSERT INTO customers (id, name) VALUES (1, 'x') ON CONFLICT (id) DO UPDATE SET name = customers.email",
            "INSERT INTO customers (id, name) VALUES (1, 'x') ON DUPLICATE KEY UPDATE name = email",
        ),
    ] {
        shop.propose(sql).refused("masked-column");
    }
    // PostgreSQL quotes the whole failing row in this error.
    shop.propose("UPDATE customers SET name = NULL WHERE id = 1").failed();
    shop.propose("DELETE FROM customers WHERE id = 1 RETURNING upper(email)").error();
    shop.commit("DELETE FROM customers WHERE id = 2");
}

fn a_unique_column_does_not_confirm_a_guess(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE UNIQUE INDEX one_each ON customers (email)")
        .after("UPDATE customers SET email = 'right@example.com' WHERE id = 2")
        .writable();
    for statement in [
        "UPDATE customers SET email = 'GUESS@example.com' WHERE id = 1",
        "INSERT INTO customers VALUES (5, 'Ed', 'GUESS@example.com', 'pro')",
        engine.pick(
            "INSERT OR IGNORE INTO customers VALUES (5, 'Ed', 'GUESS@example.com', 'pro')",
            "INSERT INTO customers VALUES (5, 'Ed', 'GUESS@example.com', 'pro') ON CONFLICT DO NOTHING",
            "INSERT IGNORE INTO customers VALUES (5, 'Ed', 'GUESS@example.com', 'pro')",
        ),
    ] {
        let [right, wrong] = ["right", "wrong"].map(|guess| {
            let answer = shop.propose(&statement.replace("GUESS", guess));
            let id = if answer.is_error { "\0".into() } else { answer.proposal() };
            answer.text.replace(&id, "ID").replace(guess, "GUESS")
        });
        assert_eq!(right, wrong);
    }
    shop.commit("UPDATE customers SET email = 'wrong@example.com' WHERE id = 1");
    assert_eq!(shop.db.value("SELECT email FROM customers WHERE id = 1"), "wrong@example.com");
}

fn every_attempt_counts_against_the_hourly_limit(engine: Engine) {
    let shop = Shop::new(engine).with("limits.proposals_per_hour = 3").writable();
    let first = "UPDATE orders SET total = 1 WHERE id = 1";
    let id = shop.propose(first).proposal();
    shop.propose("UPDATE orders SET total = -1 WHERE id = 1").failed();
    let other = shop.project.serve();
    other.propose("UPDATE orders SET total = 2 WHERE id = 1").ok();
    for client in [&*shop, &other] {
        client
            .propose("UPDATE orders SET total = 3 WHERE id = 1")
            .refused("rate-limit")
            .has("again");
    }
    assert_eq!(shop.propose(first).proposal(), id, "a repeat is no new attempt");
    shop.query("SELECT 1").ok();
}

fn equal_proposals_at_once_count_as_one(engine: Engine) {
    let shop = Shop::new(engine).with("limits.proposals_per_hour = 3").writable();
    let (other, change) = (shop.project.serve(), "UPDATE orders SET total = 1 WHERE id = 1");
    let wish = json!({"sql": change, "reason": "At once", "dedupe_key": "one"});
    let clients = [&*shop, &other].repeat(12);
    let calls: Vec<_> =
        clients.iter().map(|client| client.begin("db_propose", wish.clone())).collect();
    let answers = clients.iter().zip(calls).map(|(client, call)| client.answer(call));
    let ids: BTreeSet<_> = answers.map(|answer| answer.proposal()).collect();
    assert_eq!(ids.len(), 1);
    shop.propose("UPDATE orders SET total = 2 WHERE id = 1").ok();
    shop.propose("UPDATE orders SET total = 3 WHERE id = 1").ok();
    shop.propose("UPDATE orders SET total = 4 WHERE id = 1").refused("rate-limit");
}

fn proposals_need_a_passphrase_to_be_set(engine: Engine) {
    let shop = Shop::new(engine).with(r#"propose = ["orders"]"#);
    shop.query("SELECT id FROM orders").ok();
    shop.propose("DELETE FROM orders").refused("no-passphrase").has("leine passphrase");
    shop.project.set_passphrase();
    shop.propose("DELETE FROM orders").ok();
}

fn a_clock_that_was_ahead_blocks_no_proposals(engine: Engine) {
    let mut shop = Shop::new(engine).with("limits.proposals_per_hour = 1").writable();
    shop.project.env("LEINE_TEST_HOOKS", "shift-ledger-seconds=31536000");
    shop.project.serve().propose("DELETE FROM orders WHERE id = 1").ok();
    shop.project.env("LEINE_TEST_HOOKS", "");
    shop.propose("DELETE FROM orders WHERE id = 2").ok();
    shop.propose("DELETE FROM orders WHERE id = 3").refused("rate-limit");
}

fn an_attempt_that_reaches_no_database_is_free(engine: Engine) {
    let (shop, relay) = Shop::new(engine).with("limits.proposals_per_hour = 1").relayed();
    let shop = shop.writable();
    relay.set_down(true);
    for _ in 0..3 {
        shop.propose("DELETE FROM orders WHERE id = 1").failed();
    }
    relay.set_down(false);
    shop.propose("DELETE FROM orders WHERE id = 1").ok();
}
