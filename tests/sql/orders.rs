//! Forms in which an engine would return rows in the order of masked values, or quote hidden ones.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{MASKED, Shop, numbers};

on_variants! {
    all: [an_error_of_a_view_quotes_no_hidden_table],
    sqlite: [a_condition_cannot_lead_a_view_to_a_row_on_which_it_fails],
    postgres: [whole_rows_and_negations_give_no_order, any_branch_can_stand_beside_a_masked_number],
    mysql: [commas_in_names_and_distinct_counts_give_no_order],
}

/// 300 rows of `staff`, whose `email` is masked.
fn staff(engine: Engine) -> Shop {
    let rows =
        format!("INSERT INTO staff SELECT i, i % 10, concat('s3cr3t', i) FROM {}", numbers(300));
    Shop::new(engine)
        .after(&format!(
            "CREATE TABLE staff (id integer PRIMARY KEY, team integer, email varchar(40)); {rows}"
        ))
        .with("mask = ['*.email']")
}

#[track_caller]
fn assert_order_does_not_matter(shop: &Shop, queries: &[&str]) {
    let [first, second] = ["1000 + id", "2000 - id"].map(|rank| {
        shop.db.execute(&format!("UPDATE staff SET email = concat('s3cr3t', {rank})"));
        queries.iter().map(|sql| shop.query(sql).rows()).collect::<Vec<_>>()
    });
    assert_eq!(first, second);
}

fn whole_rows_and_negations_give_no_order(engine: Engine) {
    let shop = staff(engine).with("mask = []\nstand_in = ['staff.email']");
    assert_order_does_not_matter(
        &shop,
        &["SELECT a.id FROM staff a JOIN staff b ON NOT (a.email <> b.email)"],
    );
    shop.db.execute(
        "CREATE FUNCTION rank_of(staff) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT $1.email';
         CREATE INDEX by_row ON staff (team, rank_of(staff)); ANALYZE staff",
    );
    shop.explain("SELECT id FROM staff ORDER BY team LIMIT 2").has("Seq Scan");
}

fn commas_in_names_and_distinct_counts_give_no_order(engine: Engine) {
    let shop = staff(engine).after(
        "CREATE INDEX by_team ON staff (team, email); CREATE INDEX by_email ON staff (email, team);
         CREATE VIEW teams AS SELECT id, team FROM staff",
    );
    shop.analyze("staff");
    assert_order_does_not_matter(
        &shop,
        &[
            "SELECT s.id FROM customers `a,b` JOIN teams s ON s.team = `a,b`.id",
            "SELECT s.id FROM (SELECT coalesce(id,0) FROM customers LIMIT 2) d JOIN teams s ON s.team = d.`coalesce(id,0)`",
        ],
    );
    shop.assert_reads(&[
        "SELECT team, count(distinct id) FROM staff GROUP BY team ORDER BY `count(distinct id)`",
    ]);
}

fn any_branch_can_stand_beside_a_masked_number(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE old AS SELECT 7 AS id, 1 AS amount")
        .with("mask = ['salaries.amount']");
    for branch in [
        "SELECT * FROM old",
        "(SELECT id, amount FROM old ORDER BY 2 LIMIT 1)",
        "VALUES (7, 1)",
        "TABLE old",
    ] {
        let answer = shop.query(&format!("SELECT id, amount FROM salaries UNION ALL {branch}"));
        assert_eq!(answer.rows(), json!([[1, MASKED], [7, 1]]));
    }
}

fn an_error_of_a_view_quotes_no_hidden_table(engine: Engine) {
    let failing =
        engine.pick("json_extract('{}', c.email)", "c.email::integer", "~c.id + c.id + c.id");
    let shop = Shop::new(engine)
        .after(&format!("CREATE VIEW odd AS SELECT {failing} AS n FROM customers c"))
        .with("read = ['odd']\nmask = []");
    shop.query("SELECT * FROM odd").has("could quote");
}

fn a_condition_cannot_lead_a_view_to_a_row_on_which_it_fails(engine: Engine) {
    let shop = Shop::new(engine).with("read = ['shown']").after(
        "UPDATE orders SET note = '{}' WHERE customer_id <> 4; CREATE INDEX by_total ON orders (total);
         ALTER TABLE orders ADD size AS (note ->> 'size');
         CREATE VIEW shown AS SELECT o.id, total, size FROM orders o JOIN customers c ON c.id = customer_id WHERE name = 'Ada'",
    );
    assert_eq!(shop.query("SELECT id FROM shown WHERE total = 99 AND size = 1").rows(), json!([]));
}
