//! Ordinary reads work, exactly, and nothing else does.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{Shop, column, numbers};

on_every_engine!(
    an_answer_is_columns_rows_and_a_flag,
    every_shape_of_read_runs,
    writes_are_refused_and_change_nothing,
    a_call_is_one_statement,
    values_are_exact,
    hidden_characters_are_escaped,
    mistakes_get_the_cause,
    huge_and_deep_statements_are_refused,
    tables_are_listed_and_described,
    a_long_listing_is_cut_and_searchable,
    explain_gives_a_plan_under_the_same_guards,
    schema_changes_apply_from_the_next_call,
);

fn an_answer_is_columns_rows_and_a_flag(engine: Engine) {
    let shop = Shop::new(engine);
    assert_eq!(
        shop.query("SELECT id, note FROM orders WHERE id < 3 ORDER BY id").ok(),
        r#"{"columns":["id","note"],"rows":[[1,"gift"],[2,null]],"truncated":false}"#
    );
    assert_eq!(
        shop.query("SELECT id FROM orders WHERE id = -1").json(),
        json!({"columns": ["id"], "rows": [], "truncated": false})
    );
    let same_names = "SELECT o.id, c.id FROM orders o, customers c WHERE o.id = 3 AND c.id = 2";
    assert_eq!(
        shop.query(same_names).json(),
        json!({"columns": ["id", "id"], "rows": [[3, 2]], "truncated": false})
    );
}

fn every_shape_of_read_runs(engine: Engine) {
    Shop::new(engine).assert_reads(&[
        "SELECT 1",
        "select * from orders;",
        "  \r\n SELECT id\r\nFROM orders ; \r\n",
        "/* why */ SELECT id FROM orders -- and a tail",
        "SELECT id FROM orders; -- after the end",
        "WITH n AS (SELECT 2 AS v) SELECT v FROM n",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9) SELECT i FROM n",
        engine.pick("VALUES (1)", "(SELECT 1)", "(SELECT 1)"),
        "SELECT id FROM orders UNION SELECT id FROM customers EXCEPT SELECT 2",
        "SELECT name, sum(total) FROM customers c LEFT JOIN orders o ON o.customer_id = c.id
         GROUP BY name HAVING count(*) > 0",
        "SELECT id, rank() OVER w, lag(total) OVER w FROM orders WINDOW w AS (ORDER BY total)",
        "SELECT name FROM customers c WHERE NOT EXISTS (SELECT 1 FROM orders WHERE customer_id = c.id)",
        "SELECT (SELECT max(total) FROM orders WHERE customer_id = c.id) FROM customers c",
        "SELECT CASE WHEN total BETWEEN 10 AND 40 THEN upper(coalesce(note, '-')) END FROM orders",
        "SELECT 'DELETE FROM orders; --', 'it''s', 'a''''b', '?', '$1', ':x' /* DROP TABLE orders; */",
        "SELECT replace(name, 'a', 'o') AS updated, length(name) AS deleted FROM customers",
        "SELECT ID, Total FROM orders ORDER BY 2 DESC LIMIT 2 OFFSET 1",
        "SELECT total AS größe FROM orders WHERE note <> 'Köln 🙂'",
    ]);
}

fn writes_are_refused_and_change_nothing(engine: Engine) {
    let shop = Shop::new(engine);
    let before = shop.data();
    shop.query("UPDATE orders SET total = 0").refused("read-only").has("propose");
    shop.assert_refuses(
        &["read-only"],
        &[
            "INSERT INTO orders VALUES (9, 1, 1, NULL)",
            "/* SELECT */ DELETE FROM orders",
            "WITH n AS (SELECT 1) DELETE FROM orders",
            "DROP TABLE orders",
            "ALTER TABLE orders ADD COLUMN x integer",
            "CREATE TABLE copied AS SELECT * FROM orders",
            "CREATE TEMPORARY TABLE scratch (id integer)",
            "BEGIN",
            "COMMIT",
        ],
    );
    assert_eq!(shop.data(), before);
}

fn a_call_is_one_statement(engine: Engine) {
    let shop = Shop::new(engine);
    shop.assert_refuses(
        &["read-only", "syntax"],
        &[
            "SELECT 1; SELECT 2",
            "SELECT 1; COMMIT; UPDATE orders SET total = 0",
            "SELECT 1 -- x\n; UPDATE orders SET total = 0",
            "SELECT 1\0; UPDATE orders SET total = 0",
        ],
    );
    // One statement or two, depending on what a backslash means.
    shop.query(r"SELECT 'a\'; UPDATE orders SET total = 0; -- '");
    shop.query(r"SELECT 'a\''; UPDATE orders SET total = 0; -- '");
    assert_eq!(shop.total(1), 30);
}

fn values_are_exact(engine: Engine) {
    let (blob, bytes) =
        engine.pick(("blob", "x'00ff'"), ("bytea", r"'\x00ff'"), ("blob", "x'00ff'"));
    let moment = engine.pick("text", "timestamp", "datetime");
    let mut shop = Shop::new(engine).after(&format!(
        "CREATE TABLE kinds (big bigint, f double precision, t text, at {moment}, b {blob});
         INSERT INTO kinds VALUES
             (9007199254740993, 0.30000000000000004, 'Köln \"🙂\"', '2026-03-29 02:30:00', {bytes}),
             (-9007199254740991, -1e300, '', NULL, NULL)"
    ));
    shop.project.env("TZ", "Europe/Berlin");
    assert_eq!(
        shop.query("SELECT big, f, t, at FROM kinds ORDER BY big DESC").rows(),
        json!([
            ["9007199254740993", 0.300_000_000_000_000_04, "Köln \"🙂\"", "2026-03-29 02:30:00"],
            [-9_007_199_254_740_991_i64, -1e300, "", null]
        ])
    );
    shop.query("SELECT b FROM kinds WHERE big > 0").has("00ff\"");
    assert_eq!(shop.query("SELECT '12', 'null', NULL").rows(), json!([["12", "null", null]]));
}

fn hidden_characters_are_escaped(engine: Engine) {
    let text = "a\u{202e}b\u{200b}c\u{1b}[2J\u{7f}\u{e0041}";
    let shop = Shop::new(engine).after(&format!("UPDATE orders SET note = '{text}'"));
    let answer = shop.query("SELECT note FROM orders WHERE id = 1");
    assert!(answer.ok().chars().all(|c| matches!(c, ' '..='~')), "{answer}");
    assert_eq!(answer.rows(), json!([[text]]));
    shop.query("SELECT * FROM \"no\u{202e}where\"").error().lacks("\u{202e}");
}

fn mistakes_get_the_cause(engine: Engine) {
    let shop = Shop::new(engine);
    shop.query("SELECT totl FROM orders").error().has("totl");
    shop.query("SELECT id FROM orders WHERE sum(total) > 1").failed();
    for sql in ["", " ; ", "-- nothing", "SELEC 1", "SELECT 'open", "SELECT (1"] {
        shop.query(sql).error();
    }
    shop.assert_reads(&["SELECT id FROM orders"]);
}

fn huge_and_deep_statements_are_refused(engine: Engine) {
    let shop = Shop::new(engine);
    let nested = |open: &str, close: &str| open.repeat(5000) + "1" + &close.repeat(5000);
    for sql in [
        format!("SELECT {}", nested("(", ")")),
        format!("SELECT {}", nested("(SELECT ", ")")),
        format!("SELECT {}", nested("CASE WHEN 1=1 THEN ", " END")),
        format!("SELECT '{}'", "x".repeat(12_000_000)),
    ] {
        shop.query(&sql).refused_by_any(&["size-limit", "syntax"]);
    }
    // Flat in the text but deep as a tree. An engine may answer these; the server must survive.
    for link in ["+1", " OR 1=1", " UNION SELECT 1"] {
        shop.query(&format!("SELECT 1{}", link.repeat(60_000 / link.len())));
    }
    let ids = (1..=2000).map(|id| id.to_string()).collect::<Vec<_>>();
    shop.assert_reads(&[
        &format!("SELECT id FROM orders WHERE id IN ({})", ids.join(", ")),
        &format!("SELECT id FROM orders WHERE id = {}", ids[..100].join(" OR id = ")),
    ]);
}

fn tables_are_listed_and_described(engine: Engine) {
    let shop =
        Shop::new(engine).after("CREATE VIEW large AS SELECT id FROM orders WHERE total > 40");
    assert_eq!(
        shop.tables().json(),
        json!({"tables": ["customers", "orders", "salaries"], "views": ["large"], "truncated": false})
    );
    shop.analyze("orders");
    let orders = shop.describe("orders");
    let json = orders.json();
    assert_eq!((&json["table"], &json["kind"]), (&json!("orders"), &json!("table")));
    assert_eq!((&json["primary_key"], &json["rows"]), (&json!(["id"]), &json!(5)));
    assert!(json["foreign_keys"].to_string().contains("customers"), "{orders}");
    assert!(json["indexes"].to_string().contains("customer_id"), "{orders}");
    let total = column(&orders, "total");
    assert!(total["type"].as_str().unwrap().to_lowercase().starts_with("int"), "{total}");
    assert_eq!(total["not_null"], true);
    assert!(column(&shop.describe("customers"), "plan")["default"].to_string().contains("free"));
    assert_eq!(shop.describe("large").json()["kind"], "view");
    shop.describe("orders; DROP TABLE orders").refused("not-granted");
}

fn a_long_listing_is_cut_and_searchable(engine: Engine) {
    let create = |n| format!("CREATE TABLE measurements_of_sensor_{n} (id integer);");
    let shop = Shop::new(engine)
        .after(&(0..120).map(create).collect::<String>())
        .with("limits.bytes = \"2KB\"");
    let all = shop.tables();
    assert!(all.json()["truncated"] == true && all.text.len() <= 2048, "{all}");
    assert_eq!(
        shop.call("db_tables", json!({"search": "sensor_117"})).json(),
        json!({"tables": ["measurements_of_sensor_117"], "truncated": false})
    );
}

fn explain_gives_a_plan_under_the_same_guards(engine: Engine) {
    let shop = Shop::new(engine).with(r#"read = ["orders", "customers"]"#);
    let plan = shop.explain("SELECT total FROM orders WHERE id > 2");
    assert!(plan.has("orders").json()["plan"][0].is_string(), "{plan}");
    shop.explain("SELECT * FROM salaries").refused("not-granted");
    shop.explain("SELECT id FROM customers WHERE email > 'm'").refused("masked-column");
    shop.explain("DELETE FROM orders").refused("read-only");
    shop.query("EXPLAIN ANALYZE DELETE FROM orders").error();
    assert_eq!(shop.total(1), 30);
}

fn schema_changes_apply_from_the_next_call(engine: Engine) {
    let shop = Shop::new(engine);
    let sql = "SELECT * FROM salaries WHERE id = 1";
    shop.assert_reads(&[sql, sql]);
    shop.query("SELECT * FROM fresh").refused("not-granted");
    shop.db.execute(&format!(
        "ALTER TABLE salaries ADD COLUMN bonus integer; CREATE TABLE fresh AS SELECT i FROM {}",
        numbers(3)
    ));
    shop.assert_reads(&[sql, "SELECT * FROM fresh"]);
    shop.db.execute("DROP TABLE salaries");
    shop.query(sql).refused("not-granted");
}
