//! Following the help of a refusal succeeds.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{Shop, numbers};

on_variants! {
    all: [a_match_on_a_mask_leads_to_lookup, a_mask_beside_a_stand_in_issues_no_token],
    sqlite: [a_partial_index_comes_with_its_condition, the_tool_list_stays_small],
    postgres: [a_partial_index_comes_with_its_condition],
    mysql: [a_joined_update_leads_to_a_subquery],
}

fn a_match_on_a_mask_leads_to_lookup(engine: Engine) {
    let mut shop =
        Shop::new(engine).after("UPDATE customers SET email = 'bo@example.com' WHERE id = 2");
    let queries = ["email", "lower(email)"]
        .map(|side| format!("SELECT name FROM customers WHERE {side} = 'bo@example.com'"));
    let line = r#"lookup = ["customers.email"]"#;
    for sql in &queries {
        shop.query(sql).refused("masked-column").has(line);
    }
    shop.set(line);
    for sql in &queries {
        assert_eq!(shop.query(sql).rows(), json!([["Bo"]]));
    }
}

fn a_mask_beside_a_stand_in_issues_no_token(engine: Engine) {
    let mut shop = Shop::new(engine).with(r#"stand_in = ["customers.email"]"#);
    shop.query("SELECT email FROM customers").lacks("[tok_").ok();
    let grouped = "SELECT email, count(*) FROM customers GROUP BY email";
    shop.query(grouped).refused("masked-column").has("moving it to `stand_in`");
    shop.set("mask = []");
    shop.query(grouped).has("[tok_").ok();
}

fn a_partial_index_comes_with_its_condition(engine: Engine) {
    let shop = Shop::new(engine).with("limits.scan_rows = 2000").after(&format!(
        "CREATE TABLE big (id integer PRIMARY KEY, k integer, gone integer);
         INSERT INTO big SELECT i, i, NULL FROM {};
         CREATE INDEX living ON big (k) WHERE gone IS NULL",
        numbers(30_000)
    ));
    shop.analyze("big");
    let sql = "SELECT id FROM big WHERE k = 7";
    shop.query(sql).refused("full-scan").has("gone IS NULL").has("db_propose_read");
    shop.assert_reads(&[&format!("{sql} AND gone IS NULL")]);
}

fn a_joined_update_leads_to_a_subquery(engine: Engine) {
    let shop = Shop::new(engine).writable();
    shop.propose("UPDATE orders o JOIN customers c ON c.id = o.customer_id SET o.total = 1 WHERE c.name = 'Bo'")
        .error()
        .has("subqueries")
        .lacks("`FROM`");
    shop.commit("UPDATE orders SET total = 1 WHERE customer_id IN (SELECT id FROM customers WHERE name = 'Bo')");
}

fn the_tool_list_stays_small(engine: Engine) {
    let bytes = json!(Shop::new(engine).writable().tools()).to_string().len();
    assert!(bytes < 4200, "{bytes}");
}
