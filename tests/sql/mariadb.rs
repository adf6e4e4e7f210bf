//! What only MariaDB and MySQL know.

use leine_testkit::{Database, Engine, MySql};
use serde_json::json;

use super::shop::{MASKED, Shop, column, trigger};

on_variants! {
    mysql: [
        its_own_syntax_and_functions_run,
        its_own_types_are_exact,
        files_locks_and_variables_are_out_of_reach,
        comments_that_run_are_refused,
        the_servers_sql_mode_does_not_get_around_a_mask,
        other_databases_and_stored_functions_need_a_grant,
        a_table_that_cannot_roll_back_gets_no_dry_run,
    ],
}

fn its_own_syntax_and_functions_run(engine: Engine) {
    let shop = Shop::new(engine);
    shop.assert_reads(&[
        "SELECT `id`, IF(total > 9, 'a', 'b'), total DIV 2 FROM orders ORDER BY id LIMIT 1, 2 # why",
        r#"SELECT 'a\\', 'a\'b', "double", 1--1"#,
        "SELECT GROUP_CONCAT(note ORDER BY id SEPARATOR '|') FROM orders",
        "SELECT DATE_FORMAT(DATE_ADD('2026-01-31', INTERVAL 1 MONTH), '%Y-%m-%d') FROM DUAL",
        "SELECT customer_id, sum(total) FROM orders GROUP BY customer_id WITH ROLLUP",
    ]);
    let show = shop.query("SHOW TABLES LIKE 'ord%'");
    show.has(if show.is_error { "db_tables" } else { "orders" });
}

fn its_own_types_are_exact(engine: Engine) {
    let shop = Shop::new(engine).after(
        "SET sql_mode = '';
         CREATE TABLE kinds (u bigint unsigned, d decimal(20,2), z date, t time, b tinyint(1),
             e enum('open', 'it''s') COMMENT 'Set by the bank', l varchar(9) CHARSET latin1);
         INSERT INTO kinds VALUES
             (18446744073709551615, 1234567890123456.78, '0000-00-00', '-100:00:00', 2, 'open', 'Köln')",
    );
    assert_eq!(
        shop.query(r#"SELECT *, JSON_UNQUOTE('"Köln"') FROM kinds"#).rows(),
        json!([[
            "18446744073709551615",
            "1234567890123456.78",
            "0000-00-00",
            "-100:00:00",
            2,
            "open",
            "Köln",
            "Köln"
        ]])
    );
    let state = column(&shop.describe("kinds"), "e");
    assert_eq!(state["values"], json!(["open", "it's"]));
    assert_eq!(state["comment"], "Set by the bank");
}

fn files_locks_and_variables_are_out_of_reach(engine: Engine) {
    let shop = Shop::new(engine);
    let lock = shop.db.name();
    shop.assert_refuses(
        &["function"],
        &["SELECT LOAD_FILE('nothing')", &format!("SELECT GET_LOCK('{lock}', 0)")],
    );
    shop.assert_refuses(
        &["read-only", "syntax", "function", "not-granted"],
        &[
            "SELECT * FROM orders INTO OUTFILE 'orders.txt'",
            "SELECT id INTO DUMPFILE 'orders.bin' FROM orders LIMIT 1",
            "SELECT @kept := total FROM orders",
            "SELECT total INTO @kept FROM orders LIMIT 1",
            "SELECT * FROM orders FOR UPDATE",
            "SELECT * FROM orders LOCK IN SHARE MODE",
            "SET sql_mode = 'ANSI'",
            "HANDLER customers OPEN",
            "SHOW WARNINGS",
            "SHOW PROCESSLIST",
        ],
    );
    assert_eq!(shop.db.value(&format!("SELECT IS_FREE_LOCK('{lock}')")), 1);
}

fn comments_that_run_are_refused(engine: Engine) {
    let shop = Shop::new(engine);
    for sql in [
        "SELECT id /*!, upper(email) */ FROM customers",
        "SELECT id /*M!, upper(email) */ FROM customers",
        "SELECT id FROM customers /*!50000 WHERE email > 'm' */",
        "SELECT id --length(email)\nFROM customers",
        "SELECT id /* /* */, upper(email) FROM customers -- */ FROM customers",
    ] {
        shop.query(sql).refused_by_any(&["syntax", "masked-column"]);
    }
}

fn the_servers_sql_mode_does_not_get_around_a_mask(_: Engine) {
    let server = MySql::start();
    let shop =
        Shop::on(server.database()).after("SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'");
    // Either reading of these is fine as long as the mask holds, which dropping the shop checks.
    shop.query(r#"SELECT upper("email") FROM customers"#);
    shop.query(r"SELECT 'a\', upper(email) FROM customers -- '");
    shop.query("SELECT * FROM customers").has(MASKED);
}

fn other_databases_and_stored_functions_need_a_grant(engine: Engine) {
    let other = Database::new(engine);
    other.execute("CREATE TABLE orders (id integer)");
    let mut shop = Shop::new(engine)
        .with(r#"read = ["orders"]"#)
        .after("CREATE TABLE ORDERS (id integer)")
        .after("CREATE FUNCTION net(n integer) RETURNS integer DETERMINISTIC RETURN n - 1");
    shop.db.grant("EXECUTE ON FUNCTION net");
    shop.query(&format!("SELECT * FROM {}.orders", other.name())).refused("not-granted");
    shop.query("SELECT * FROM ORDERS").refused("not-granted");
    shop.query("SELECT net(total) FROM orders").refused("function").has("net");
    shop.set(r#"functions = ["net"]"#);
    shop.assert_reads(&["SELECT net(total) FROM orders"]);
}

fn a_table_that_cannot_roll_back_gets_no_dry_run(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE hits (id integer PRIMARY KEY) ENGINE = MyISAM")
        .after(&trigger(engine, "hit", "AFTER UPDATE ON orders", "INSERT INTO hits VALUES (1)"))
        .writable();
    for sql in ["INSERT INTO hits VALUES (2)", "UPDATE orders SET total = 1 WHERE id = 1"] {
        shop.propose(sql).refused("dry-run");
    }
    assert_eq!(shop.db.value("SELECT count(*) FROM hits"), 0);
}
