//! Joins and plans whose order of rows would follow protected values.

use leine_testkit::Engine;

use super::shop::Shop;

on_variants! {
    postgres: [joins_of_stand_ins_keep_no_order_of_values],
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
