//! Writes that only PostgreSQL knows.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{Shop, trigger};

fn shop() -> Shop {
    Shop::new(Engine::Postgres)
}

#[test]
fn its_own_forms_of_write_commit() {
    let shop = shop().writable();
    shop.commit("UPDATE orders o SET note = c.name FROM customers c WHERE c.id = o.customer_id");
    shop.commit(
        "DELETE FROM orders USING customers c WHERE c.id = customer_id AND c.plan = 'free'",
    );
    shop.commit("WITH n AS (SELECT 1 AS id) DELETE FROM orders WHERE id IN (TABLE n) RETURNING id");
    assert_eq!(
        shop.db.rows("SELECT note FROM orders ORDER BY id"),
        json!([["Ada"], ["Di"], ["Ada"]])
    );

    let upsert = "INSERT INTO salaries VALUES (1, 5) ON CONFLICT (id) DO UPDATE SET amount = excluded.amount";
    assert_eq!(
        shop.propose(upsert).json()["changes"][0]["rows"],
        json!([{"before": [1, 987_654], "after": [1, 5]}])
    );
}

#[test]
fn a_write_inside_a_cte_needs_its_own_grant() {
    let shop = shop().with(r#"propose = ["orders"]"#).writable();
    let sql = "WITH d AS (DELETE FROM salaries RETURNING id) DELETE FROM orders WHERE id IN (SELECT id FROM d)";
    assert!(shop.propose(sql).rule().is_some());
}

#[test]
fn deferred_constraints_are_checked_at_the_end_of_the_dry_run() {
    let shop = shop()
        .after("CREATE TABLE refunds (order_id integer REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
        .writable();
    shop.propose("INSERT INTO refunds VALUES (9)").failed();
    shop.commit("INSERT INTO refunds VALUES (9); INSERT INTO orders VALUES (9, 1, 1)");
}

#[test]
fn a_dry_run_does_not_queue_behind_a_lock() {
    let shop = shop().with("limits.time = \"1h\"").writable();
    shop.db.execute("BEGIN; UPDATE orders SET total = 1 WHERE id = 1");
    shop.propose("DELETE FROM orders WHERE id = 1").error().has("lock");
    shop.db.execute("ROLLBACK");
    shop.propose("DELETE FROM orders WHERE id = 1").ok();
}

#[test]
fn what_reaches_outside_the_transaction_is_refused() {
    let shop = shop();
    let here =
        format!("host=127.0.0.1 port={} user=postgres dbname={}", shop.db.port(), shop.db.name());
    let reach = format!("PERFORM dblink_exec('{here}', 'DELETE FROM salaries')");
    let foreign = format!(
        "CREATE EXTENSION postgres_fdw;
         CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}');
         CREATE FOREIGN TABLE remote (id integer) SERVER far",
        shop.db.port()
    );
    let shop = shop
        .after("CREATE EXTENSION dblink")
        .after(&trigger(Engine::Postgres, "reach", "AFTER DELETE ON orders", &reach))
        .after(&foreign)
        .writable();
    for sql in [
        "DELETE FROM orders WHERE id = 1",
        "DELETE FROM customers WHERE id = 2",
        "DELETE FROM remote",
    ] {
        shop.propose(sql).refused("dry-run").has("outside");
    }
    assert_eq!(shop.db.value("SELECT count(*) FROM salaries"), 1);
}

#[test]
fn a_trigger_cannot_raise_a_masked_value() {
    let raise = "RAISE NOTICE '%', OLD.email; RAISE EXCEPTION 'keep %', OLD.email";
    let shop =
        shop().after(&trigger(Engine::Postgres, "keep", "BEFORE DELETE ON customers", raise));
    let shop = shop.writable();
    let id = shop.propose("DELETE FROM customers WHERE id = 1").has("only the reviewer").proposal();
    shop.project.approve(&id).fails().lacks(super::shop::SECRET);
}
