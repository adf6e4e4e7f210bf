//! Joins and plans whose order of rows would follow protected values.

use leine_testkit::Engine;

use serde_json::json;

use super::shop::{Shop, check_each};

on_variants! {
    sqlite: [an_or_keeps_no_order_of_values, an_automatic_index_carries_no_masked_column, a_masked_second_key_orders_nothing],
postgres: [joins_of_stand_ins_keep_no_order_of_values, a_measured_plan_counts_no_masked_work],
    mysql: [an_odd_plan_reads_no_masked_index, a_stopped_clock_runs_again],
}

fn joins_of_stand_ins_keep_no_order_of_values(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE people AS SELECT i AS id, md5(i::text) AS email FROM generate_series(1, 400) i;
             CREATE INDEX ON people (email); ANALYZE people;
             CREATE VIEW renamed AS SELECT id, email AS address FROM people",
        )
        .with("mask = []\nstand_in = ['people.email']");
    let by_value = shop.db.rows("SELECT id FROM people ORDER BY email LIMIT 20");
    let queries = [
        "SELECT a.id FROM renamed a JOIN renamed b ON a.address = b.address LIMIT 20",
        "SELECT a.id FROM renamed a JOIN renamed b USING (address) LIMIT 20",
        "SELECT a.id FROM people a FULL JOIN people b ON a.email = b.email LIMIT 20",
        "SELECT a.id FROM people a FULL JOIN people b USING (email) LIMIT 20",
        "SELECT id FROM people a WHERE EXISTS (SELECT FROM people b WHERE a.email = b.email) LIMIT 20",
    ];
    for sql in queries {
        assert_ne!(shop.query(sql).rows(), by_value, "{sql}");
        shop.assert_reads(&[sql.trim_end_matches("LIMIT 20")]);
    }
}

fn an_odd_plan_reads_no_masked_index(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE INDEX by_email ON customers (email);
         CREATE VIEW ids AS SELECT id FROM customers;
         CREATE VIEW names AS SELECT id, name FROM customers",
    );
    shop.assert_hides(&[
        "SELECT * FROM ids",
        "SELECT id FROM names WHERE now(6) > 0",
        "SELECT id FROM names WHERE (SELECT rand()) < 2",
    ]);
    // MariaDB takes no such alias.
    shop.assert_emails_do_not_matter(&["SELECT id FROM customers AS `😀`"]);
}

fn a_stopped_clock_runs_again(engine: Engine) {
    let shop = Shop::new(engine);
    let now = || shop.query("SELECT now(6)").rows();
    assert_ne!(now(), now());
}

fn an_or_keeps_no_order_of_values(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE UNIQUE INDEX by_email ON customers (email)")
        .with("mask = []\nstand_in = ['customers.email']");
    let tokens = shop.query("SELECT email FROM customers WHERE id < 3 ORDER BY id").rows();
    let [ada, bo] = [0, 1].map(|row| tokens[row][0].as_str().unwrap());
    let queries = [
        format!("SELECT id FROM customers WHERE email = '{ada}' OR email = '{bo}'"),
        "SELECT a.id FROM customers a, customers b, customers c
         WHERE b.id = 1 AND c.id = 2 AND (a.email = b.email OR a.email = c.email)"
            .to_owned(),
    ];
    check_each(&queries, |sql| assert_eq!(shop.query(sql).rows(), json!([[1], [2]])));
}

fn an_automatic_index_carries_no_masked_column(engine: Engine) {
    let wide: String = (0..63).map(|at| format!("c{at} integer, ")).collect();
    let tables = [
        "org integer, pin text, name text, shown text AS (name)".to_owned(),
        format!("org integer, {wide} pin text, name text, shown text"),
    ];
    check_each(&tables, |columns| {
        let shop = Shop::new(engine)
            .after(&format!(
                "CREATE TABLE staff ({columns});
                 INSERT INTO staff (org, pin, name) VALUES (1, 'c', 'x'), (1, 'a', 'y'), (1, 'b', 'z')"
            ))
            .with("mask = ['staff.pin']");
        let sql =
            "SELECT s.name, s.shown IS s.shown FROM salaries o LEFT JOIN staff s ON s.org = o.id";
        assert_eq!(shop.query(sql).rows(), json!([["x", 1], ["y", 1], ["z", 1]]));
    });
}

fn a_masked_second_key_orders_nothing(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            r#"ALTER TABLE customers ADD COLUMN "old email" text DEFAULT 'a';
               CREATE INDEX by_both ON customers ("old email", email)"#,
        )
        .writable();
    shop.propose(
        r#"UPDATE customers SET name = row_number() OVER () FROM salaries WHERE "old email" = 'a'"#,
    )
    .has(r#""after":[1,"1""#)
    .has(r#""after":[2,"2""#);
    shop.assert_hides(&[r#"SELECT id FROM customers WHERE "old email" = 'a'"#]);
}

fn a_measured_plan_counts_no_masked_work(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE VIEW ranks AS SELECT id, (SELECT count(*) FROM customers x WHERE x.email < c.email) AS n
                 FROM customers c UNION ALL SELECT id, 0 FROM orders;
             CREATE VIEW grouped AS SELECT email, id FROM customers GROUP BY email, id, ROLLUP (plan)",
        )
        .with("lookup = ['customers.email']");
    let plan = shop.query("EXPLAIN ANALYZE SELECT id FROM ranks WHERE id = 2");
    assert_eq!(plan.ok().matches("actual=").count(), 1, "{plan}");
    shop.explain("SELECT id FROM customers WHERE email = 'a'").lacks("rows=").ok();
    shop.query("SELECT id FROM grouped").refused("masked-column");
}
