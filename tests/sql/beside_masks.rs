//! What stands beside a protected column reads as it would without one.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{MASKED, Shop, check_each, numbers};

on_variants! {
    all: [a_union_keeps_the_values_beside_a_placeholder, an_unused_token_costs_no_scan, a_number_is_no_guess_at_a_text],
    sqlite: [a_negated_test_keeps_its_precedence, a_common_table_may_have_the_name_of_a_views_own, each_mention_gets_its_own_index, a_text_is_not_the_number_it_spells, a_row_id_keeps_its_name, a_row_id_belongs_to_the_nearest_table, an_applications_collation_is_only_listed],
    postgres: [a_lookup_opens_no_sibling, grouped_columns_keep_their_names, tokens_are_compared_only_where_they_can_be, a_position_before_unknown_columns_is_known, a_date_can_be_looked_up],
    mysql: [
        long_decimals_keep_their_tokens,
        a_cover_keeps_totals_and_zero_dates,
        a_constant_is_counted_once,
        a_view_keeps_its_collation,
        a_text_is_not_joined_to_a_number,
        distinct_texts_are_joined_once,
        a_unique_stand_in_determines_its_row,
        a_document_can_be_taken_apart, several_columns_are_counted_together,
        a_date_can_be_looked_up,
    ],
}

fn a_union_keeps_the_values_beside_a_placeholder(engine: Engine) {
    let shop = Shop::new(engine).with("mask = ['salaries.amount']");
    let after = shop.query(
        "SELECT id, amount FROM salaries UNION ALL SELECT id, total FROM orders WHERE id = 2",
    );
    assert_eq!(after.rows(), json!([[1, MASKED], [2, 45]]));
    let before = shop.query("SELECT total FROM orders WHERE id = 2 UNION ALL SELECT NULL UNION ALL SELECT amount FROM salaries");
    assert_eq!(before.json()["columns"], json!(["total"]));
    assert_eq!(before.rows(), json!([[45], [null], [MASKED]]));
}

fn with_many_customers(engine: Engine) -> Shop {
    let customers =
        format!("INSERT INTO customers SELECT i + 4, 'n', NULL, 'free' FROM {}", numbers(6000));
    let orders = format!("INSERT INTO orders SELECT i + 5, i, 1, NULL FROM {}", numbers(6000));
    let shop = Shop::new(engine).after(&customers).after(&orders).with("limits.scan_rows = 1000");
    shop.analyze("customers");
    shop.analyze("orders");
    shop
}

fn an_unused_token_costs_no_scan(engine: Engine) {
    let shop = with_many_customers(engine).with("mask = []\nstand_in = ['customers.email']");
    shop.assert_reads(&[
        "SELECT id FROM orders WHERE customer_id = (SELECT id FROM customers WHERE id = 7)",
        "SELECT id FROM customers WHERE id = (SELECT max(id) FROM customers)",
        "SELECT EXISTS (SELECT 1 FROM customers)",
    ]);
}

fn a_number_is_no_guess_at_a_text(engine: Engine) {
    let shop = Shop::new(engine).with("mask = []\nlookup = ['customers.email']");
    let answer = shop.query("SELECT id FROM customers WHERE email = 0");
    match engine {
        Engine::Sqlite => assert_eq!(answer.rows(), json!([])),
        _ => drop(answer.refused("masked-column")),
    }
}

fn each_mention_gets_its_own_index(engine: Engine) {
    let mut shop = with_many_customers(engine).after(
        "UPDATE customers SET plan = id / 10;
         CREATE INDEX by_plan ON customers (plan); CREATE UNIQUE INDEX by_both ON customers (plan, email)",
    );
    let alike =
        "SELECT id, email FROM customers WHERE plan = (SELECT plan FROM customers WHERE id = 33)";
    assert_eq!(shop.query(alike).rows().as_array().unwrap().len(), 10);
    shop.set("limits.scan_rows = 100_000");
    let report = "SELECT c.*, s.n FROM customers c
        LEFT JOIN (SELECT customer_id, count(*) AS n FROM orders GROUP BY 1) s ON s.customer_id = c.id";
    shop.explain(report).has("AUTOMATIC");
}

fn a_text_is_not_the_number_it_spells(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE codes (id integer, code, label text);
                INSERT INTO codes VALUES (1, 1, x'00ff'), (2, '1', 'a'), (3, 1.0, 'b')",
        )
        .with("stand_in = ['codes.code', 'codes.label']\nlookup = ['codes.code']");
    shop.assert_reads(&[
        "SELECT count(DISTINCT code) FROM codes",
        "SELECT id FROM codes WHERE code = 1",
        "SELECT id FROM codes WHERE code = '1'",
    ]);
    let token = shop.query("SELECT label FROM codes WHERE id = 1").rows()[0][0].clone();
    let found =
        shop.query(&format!("SELECT id FROM codes WHERE label = '{}'", token.as_str().unwrap()));
    assert_eq!(found.rows(), json!([[1]]));
}

fn assert_names(shop: &Shop, queries: &[&str]) {
    check_each(queries, |sql| {
        assert_eq!(shop.query(sql).json()["columns"], json!(shop.db.query(sql).columns), "{sql}");
    });
}

fn a_row_id_keeps_its_name(engine: Engine) {
    assert_names(&Shop::new(engine), &["SELECT rowid, email FROM customers ORDER BY rowid"]);
}

fn grouped_columns_keep_their_names(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE TYPE nested AS (a json, b integer);
         ALTER TABLE customers ADD meta json DEFAULT '{}', ADD spot point, ADD more nested",
    );
    let queries = [
        "SELECT id, CAST(meta AS text), spot[0], meta::text || 'x', more FROM customers GROUP BY id",
        "SELECT meta FROM (SELECT CASE WHEN id = 0 THEN NULL ELSE meta END FROM customers GROUP BY id) x",
        "SELECT id, name FROM customers GROUP BY GROUPING SETS ((id), (id, plan))",
        "SELECT pg_catalog.count(email) FROM customers",
    ];
    assert_names(&shop, &queries);
    shop.assert_reads(&queries);
}

fn a_position_before_unknown_columns_is_known(engine: Engine) {
    let shop = Shop::new(engine);
    let list = r#"SELECT id, email, e.* FROM customers, json_each('{"a": 1}') e"#;
    assert_eq!(shop.query(&format!("{list} ORDER BY 1 DESC")).rows()[0][0], 4);
    shop.query(&format!("{list} ORDER BY 2")).refused("masked-column");
}

fn a_date_can_be_looked_up(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE births (id integer, born date); INSERT INTO births VALUES (1, '1990-01-02')")
        .with("lookup = ['births.born']");
    shop.assert_reads(&["SELECT id FROM births WHERE born = DATE '1990-01-02'"]);
}

fn long_decimals_keep_their_tokens(engine: Engine) {
    let long = "34028236692093846346337460743176821145";
    let shop = Shop::new(engine)
        .after(&format!(
            "CREATE TABLE hosts (id integer, address decimal(39), part decimal(50, 2));
             INSERT INTO hosts VALUES (1, {long}0, {long}.5), (2, {long}1, {long}.5), (3, 10, 10)"
        ))
        .with("stand_in = ['hosts.address', 'hosts.part']\nlookup = ['hosts.part']");
    shop.assert_reads(&["SELECT count(DISTINCT address), count(DISTINCT part) FROM hosts"]);
    let tokens = shop.query("SELECT address, part FROM hosts ORDER BY id").rows();
    assert_eq!(tokens[2][0], tokens[2][1]);
    let sql = format!("SELECT id FROM hosts WHERE part = '{}'", tokens[0][1].as_str().unwrap());
    assert_eq!(shop.query(&sql).rows(), json!([[1], [2]]));
    shop.query("SELECT id FROM hosts WHERE part = 10.001").refused("syntax");
}

fn distinct_texts_are_joined_once(engine: Engine) {
    let rows = format!(
        "INSERT INTO orders SELECT i + 5, 1, 1, concat('n', i % 150) FROM {}",
        numbers(600)
    );
    let shop = Shop::new(engine).after(&rows);
    shop.assert_reads(&["SELECT group_concat(DISTINCT note ORDER BY note) FROM orders"]);
}

fn a_unique_stand_in_determines_its_row(engine: Engine) {
    let shop = Shop::new(engine)
        .after("DELETE FROM customers WHERE email IS NULL; ALTER TABLE customers MODIFY email varchar(80) NOT NULL UNIQUE")
        .with("mask = []\nstand_in = ['customers.email']");
    shop.assert_reads(&["SELECT name, count(*) FROM customers GROUP BY email"]);
}

fn a_document_can_be_taken_apart(engine: Engine) {
    let shop = Shop::new(engine)
        .after("ALTER TABLE customers ADD meta json; UPDATE customers SET meta = '[1, 2]'");
    shop.assert_reads(&[
        "SELECT c.id, j.x FROM customers c, JSON_TABLE(c.meta, '$[*]' COLUMNS (x int PATH '$')) j",
    ]);
}

fn a_row_id_belongs_to_the_nearest_table(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE VIRTUAL TABLE bios USING fts5(text); INSERT INTO bios VALUES ('cats'), ('dogs')",
    );
    let found =
        shop.query("SELECT id, email FROM customers WHERE id IN (SELECT rowid FROM bios('dogs'))");
    assert_eq!(found.rows(), json!([[2, MASKED]]));
}

fn an_applications_collation_is_only_listed(engine: Engine) {
    let shop = Shop::new(engine).after(
        "PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = replace(sql, 'name varchar(80)', 'name varchar(80) COLLATE LOCALIZED');
         PRAGMA writable_schema = RESET",
    );
    let rows = shop.query("SELECT name, email FROM customers WHERE id = 1").rows();
    assert_eq!(rows, json!([["Ada", MASKED]]));
    shop.query("SELECT id FROM customers ORDER BY name").failed().has("LOCALIZED");
}

fn several_columns_are_counted_together(engine: Engine) {
    let shop = Shop::new(engine).with("mask = []\nstand_in = ['customers.email']");
    shop.assert_reads(&[
        "SELECT count(DISTINCT email, plan), count(DISTINCT plan, email) FROM customers",
    ]);
}

fn tokens_are_compared_only_where_they_can_be(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE odd (id integer, fixed char(6), free varchar(6), span numrange);
             INSERT INTO odd VALUES (1, 'a', 'a', '[1.0,2)'), (2, 'a ', 'a ', '[1,2)')",
        )
        .with("stand_in = ['odd.fixed', 'odd.free', 'odd.span']");
    shop.assert_reads(&["SELECT x.id, y.id FROM odd x JOIN odd y ON x.fixed = y.free"]);
    shop.assert_refuses(
        &["masked-column"],
        &[
            "SELECT id FROM odd WHERE free IN (SELECT fixed FROM odd)",
            "SELECT count(DISTINCT span) FROM odd",
        ],
    );
}

#[test]
fn mariadb_reads_a_table_as_it_was() {
    let shop = Shop::new(Engine::MariaDb).after("ALTER TABLE salaries ADD SYSTEM VERSIONING");
    shop.assert_reads(&["SELECT id FROM salaries FOR SYSTEM_TIME AS OF now() + INTERVAL 1 DAY"]);
}

fn a_cover_keeps_totals_and_zero_dates(engine: Engine) {
    let shop = Shop::new(engine).with("mask = ['orders.note']").after(
        "SET sql_mode = ''; ALTER TABLE orders ADD gone datetime NOT NULL DEFAULT 0; UPDATE orders SET gone = now() WHERE id > 2",
    );
    shop.assert_reads(&[
        "SELECT (SELECT name FROM customers c WHERE c.id = o.customer_id), sum(total) FROM orders o \
         WHERE customer_id IN (1, 2) GROUP BY customer_id WITH ROLLUP",
        "SELECT id FROM orders WHERE gone IS NULL AND id > 0",
    ]);
}

fn a_common_table_may_have_the_name_of_a_views_own(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE VIEW pay AS WITH recent AS (SELECT amount FROM salaries) SELECT * FROM recent",
        )
        .with("read = ['pay']");
    shop.assert_reads(&["WITH recent AS (SELECT * FROM pay) SELECT * FROM recent"]);
}

fn a_constant_is_counted_once(engine: Engine) {
    let joined = "FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.id = 1";
    let view = format!("CREATE VIEW first AS SELECT count(DISTINCT c.name) AS n {joined}");
    let shop = Shop::new(engine).after(&view);
    shop.assert_reads(&[
        &format!("SELECT count(DISTINCT c.id), count(*) {joined}"),
        "SELECT * FROM first",
    ]);
    shop.assert_reads(&["SELECT id FROM customers WHERE ISNULL(email)"]);
}

fn a_view_keeps_its_collation(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE INDEX by_email ON customers (email); SET NAMES utf8mb4 COLLATE utf8mb4_bin;
         CREATE VIEW sizes AS SELECT id, IF(id > 1, 'Many', 'many') AS size FROM customers",
    );
    assert_eq!(shop.query("SELECT id FROM sizes WHERE size = 'many'").rows(), json!([[1]]));
    assert_eq!(shop.query("SELECT 'a' = 'A'").rows(), json!([[1]]));
}

fn a_text_is_not_joined_to_a_number(engine: Engine) {
    let shop = Shop::new(engine).with("stand_in = ['orders.note', 'orders.total']");
    shop.query("SELECT a.id FROM orders a JOIN orders b ON a.note = b.total")
        .refused("masked-column");
}

fn a_negated_test_keeps_its_precedence(engine: Engine) {
    Shop::new(engine)
        .query("SELECT id FROM customers WHERE id IS NOT email IS NULL")
        .refused("masked-column");
}

fn a_lookup_opens_no_sibling(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE cards (pin text); CREATE TABLE a () INHERITS (cards); CREATE TABLE b () INHERITS (cards)")
        .with("mask = ['b.pin']\nlookup = ['a.pin']");
    shop.query("SELECT 1 FROM cards WHERE pin = '42'").refused("masked-column");
    shop.query("SELECT 1 FROM a WHERE pin = '42'").ok();
}
