//! PostgreSQL's row security, under a login to which it applies.

use leine_testkit::{Database, Engine};
use serde_json::json;

use super::shop::Shop;

fn shop(policies: &str) -> Shop {
    Shop::on(Database::new(Engine::Postgres).limited())
        .after(&format!("ALTER TABLE orders ENABLE ROW LEVEL SECURITY; {policies}"))
}

#[test]
fn an_answer_says_when_it_was_filtered() {
    let shop = shop("CREATE VIEW own WITH (security_invoker) AS SELECT * FROM orders");
    for table in ["orders", "own"] {
        let answer = shop.query(&format!("SELECT count(*) FROM {table}"));
        assert_eq!(answer.json()["filtered_by_row_security"], json!(["orders"]));
    }
    shop.query("SELECT count(*) FROM customers").lacks("filtered");
    shop.project.run(&["check"]).has("row security decides");
    shop.project.run(&["init", shop.db.url(), "--config", "new.toml"]).ok().has("CREATE POLICY");
    shop.db.execute("CREATE POLICY every ON orders FOR SELECT USING (true)");
    shop.query("SELECT count(*) FROM orders").has("[[5]]").lacks("filtered");
    shop.project.run(&["check"]).lacks("row security decides");
}

#[test]
fn a_masked_column_is_followed_into_the_functions_of_a_policy_that_decides() {
    let shop = shop(
        "CREATE FUNCTION is_late(integer) RETURNS boolean STABLE LANGUAGE sql AS 'SELECT email > ''n'' FROM customers WHERE id = $1';
         CREATE FUNCTION shows(integer) RETURNS boolean STABLE LANGUAGE sql AS 'SELECT is_late($1)';
         CREATE POLICY late ON orders USING (shows(customer_id))",
    );
    shop.query("SELECT id FROM orders").refused("masked-column").has("row security");
    shop.db.execute(&format!(
        "CREATE POLICY every ON orders FOR SELECT TO {} USING (true)",
        shop.db.reader()
    ));
    shop.assert_reads(&["SELECT id FROM orders"]);
}

#[test]
fn the_cost_of_a_read_counts_no_filtered_row() {
    let shop = shop("CREATE POLICY first ON orders USING (id = 1)");
    shop.project.set_passphrase();
    shop.call("db_propose_read", json!({"sql": "SELECT * FROM orders", "reason": "For the audit"}))
        .has("not estimated")
        .proposal();
}
