//! Large tables may not be read whole.

use leine_testkit::Engine;

use super::shop::{Shop, numbers};

on_every_engine!(
    reading_a_large_table_whole_is_refused,
    narrow_reads_of_a_large_table_pass,
    a_dropped_index_is_noticed,
    a_table_without_statistics_is_guarded_too,
    proposals_may_not_scan,
);

fn without_statistics(engine: Engine) -> Shop {
    Shop::new(engine).with("limits.scan_rows = 2000").after(&format!(
        "CREATE TABLE big (id integer PRIMARY KEY, k integer, v integer);
         INSERT INTO big SELECT i, i % 5000, i FROM {};
         CREATE INDEX big_by_k ON big (k);
         CREATE VIEW all_of_big AS SELECT * FROM big",
        numbers(30_000)
    ))
}

fn with_big_table(engine: Engine) -> Shop {
    let shop = without_statistics(engine);
    shop.analyze("big");
    shop
}

fn reading_a_large_table_whole_is_refused(engine: Engine) {
    let shop = with_big_table(engine);
    shop.query("SELECT * FROM big WHERE v = 7").refused("full-scan").has("big_by_k");
    shop.assert_refuses(
        &["full-scan"],
        &[
            "SELECT * FROM big",
            "SELECT sum(v) FROM big",
            "SELECT sum(v) FROM big WHERE id > 0",
            "SELECT sum(v) FROM big WHERE k >= 0 LIMIT 1",
            "SELECT * FROM big WHERE v = -1 LIMIT 5",
            "SELECT * FROM big ORDER BY v DESC LIMIT 5",
            "SELECT * FROM big LIMIT 5 OFFSET 29000",
            "SELECT * FROM big WHERE id + 0 = 7",
            "SELECT * FROM all_of_big WHERE v = 7",
            "SELECT id FROM orders WHERE total < (SELECT avg(v) FROM big)",
            "WITH b AS (SELECT v, count(*) AS n FROM big GROUP BY v) SELECT max(n) FROM b",
        ],
    );
    shop.explain("SELECT * FROM big WHERE v = 7").has("big").ok();
}

fn narrow_reads_of_a_large_table_pass(engine: Engine) {
    let shop = with_big_table(engine);
    shop.assert_reads(&[
        "SELECT * FROM big WHERE id = 7",
        "SELECT * FROM big WHERE id IN (7, 8, 29999)",
        "SELECT * FROM big WHERE k = 7 AND v > 10",
        "SELECT sum(v) FROM big WHERE id BETWEEN 100 AND 300",
        "SELECT * FROM big ORDER BY id DESC LIMIT 5",
        "SELECT k FROM big ORDER BY k LIMIT 5",
        "SELECT * FROM big WHERE id > 100 ORDER BY id LIMIT 5",
        "SELECT max(id) FROM big",
        "SELECT * FROM all_of_big WHERE id = 7",
        "SELECT b.v FROM orders o JOIN big b ON b.id = o.total WHERE o.id < 4",
        "SELECT sum(total) FROM orders",
    ]);
    assert_eq!(shop.query("SELECT * FROM big LIMIT 5").rows().as_array().unwrap().len(), 5);
    // The shape that just passed, with a literal that makes it wide.
    shop.query("SELECT sum(v) FROM big WHERE id BETWEEN 100 AND 30000").refused("full-scan");
}

fn a_dropped_index_is_noticed(engine: Engine) {
    let mut shop = with_big_table(engine);
    let sql = "SELECT * FROM big WHERE k = 7";
    shop.assert_reads(&[sql; 8]);
    shop.db.execute(&format!("DROP INDEX big_by_k{}", engine.pick("", "", " ON big")));
    shop.query(sql).refused("full-scan");
    shop.set("limits.scan_rows = 100_000");
    shop.assert_reads(&[sql]);
}

fn a_table_without_statistics_is_guarded_too(engine: Engine) {
    let shop = without_statistics(engine);
    shop.query("SELECT sum(v) FROM big").refused("full-scan");
    shop.assert_reads(&["SELECT * FROM big WHERE id = 7"]);

    let sql = "SELECT sum(amount) FROM salaries";
    shop.analyze("salaries");
    shop.assert_reads(&[sql]);
    shop.db.execute("INSERT INTO salaries SELECT id + 1, v FROM big");
    shop.query(sql).refused("full-scan");
}

fn proposals_may_not_scan(engine: Engine) {
    let shop = with_big_table(engine).writable();
    shop.propose("UPDATE big SET k = 0 WHERE v = 7").refused("full-scan");
    shop.propose("UPDATE orders SET total = (SELECT max(v) FROM big) WHERE id = 1")
        .refused("full-scan");
    shop.commit("UPDATE big SET v = 0 WHERE id = 7");
}
