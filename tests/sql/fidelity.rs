//! An answer equals a direct run, or says how it differs.

use leine_testkit::{Answer, Engine, MySql, Variant, blank_masked, row_lines, same_rows};
use serde_json::{Value, json};

use super::shop::{MASKED, Shop, check_each, numbers};

on_variants! {
    all: [a_view_over_a_protected_table_keeps_its_meaning, a_result_is_whole_or_says_that_it_is_not],
    postgres: [backslashes_follow_the_database_or_are_refused],
    mysql: [
        bits_are_numbers_in_any_expression,
        invisible_columns_show_only_by_name,
        zerofill_keeps_its_zeros,
        text_follows_the_servers_mode_or_is_refused,
        other_warnings_do_not_hide_that_a_read_was_stopped,
    ],
}

/// An index on the masked column has to be avoided, which takes Leine into the view's own text.
fn a_view_over_a_protected_table_keeps_its_meaning(engine: Engine) {
    let shop = Shop::new(engine).after("UPDATE customers SET name = 'Bo🙂' WHERE id = 2");
    check_each(["plain", "indexed"], |prefix| {
        if prefix == "indexed" {
            shop.db.execute("CREATE INDEX by_email ON customers (email)");
        }
        assert_views_are_exact(&shop, prefix);
    });
}

fn assert_views_are_exact(shop: &Shop, prefix: &str) {
    let engine = shop.db.engine;
    let mut bodies = vec![
        "SELECT id, email FROM customers ORDER BY id DESC",
        "SELECT name FROM customers ORDER BY plan, id DESC",
        "SELECT id, email FROM customers ORDER BY id DESC LIMIT 2",
        "SELECT id, '🙂 Köln' AS mood, email FROM customers",
        "SELECT id, email FROM customers WHERE name = 'Bo🙂'",
        r"SELECT id, 'a\\b''c' AS odd, email FROM customers",
    ];
    bodies.extend(engine.pick(
        &["SELECT plan, count(email) AS n FROM customers GROUP BY plan"][..],
        &["SELECT plan, count(email) AS n FROM customers GROUP BY ROLLUP (plan) ORDER BY 1"],
        &[
            "SELECT plan, count(*) AS n FROM customers GROUP BY plan WITH ROLLUP",
            "SELECT plan, count(email) AS n FROM customers GROUP BY plan WITH ROLLUP",
        ],
    ));
    check_each(bodies.iter().enumerate(), |(case, body)| {
        shop.db.execute(&format!("CREATE VIEW {prefix}_{case} AS {body}"));
        let sql = format!("SELECT * FROM {prefix}_{case}");
        let (mut ours, mut direct) = (shop.query(&sql).rows(), shop.db.rows(&sql));
        let masked = blank_masked(&mut ours, &mut direct);
        assert_eq!(masked.len(), usize::from(body.contains(", email")), "{body}");
        assert!(same_rows(&ours, &direct), "{body}\n{ours}\ndirectly: {direct}");
        if body.contains("ORDER BY") {
            assert_eq!(row_lines(&ours), row_lines(&direct), "{body}");
        }
    });
}

#[track_caller]
fn assert_answers(shop: &Shop, cases: &[(&str, Value)]) {
    check_each(cases, |(sql, rows)| assert_eq!(&shop.query(sql).rows(), rows, "{sql}"));
}

/// MariaDB sends a stored `bit` as bytes, and a computed one as digits under the same type.
fn bits_are_numbers_in_any_expression(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE TABLE flags (id integer, b bit(1), wide bit(16));
         INSERT INTO flags VALUES (1, 1, 12594), (2, 0, 49)",
    );
    assert_answers(
        &shop,
        &[
            ("SELECT b, wide FROM flags", json!([[1, 12594], [0, 49]])),
            ("SELECT max(b), min(b) FROM flags", json!([[1, 0]])),
            ("SELECT max(wide), min(wide) FROM flags", json!([[12594, 49]])),
            ("SELECT max(wide) FROM flags GROUP BY id ORDER BY id", json!([[12594], [49]])),
            ("SELECT (SELECT wide FROM flags WHERE id = 2)", json!([[49]])),
            ("SELECT m FROM (SELECT max(b) AS m FROM flags) f", json!([[1]])),
        ],
    );
}

fn invisible_columns_show_only_by_name(engine: Engine) {
    let shop = Shop::new(engine).after(
        "ALTER TABLE customers ADD COLUMN version integer DEFAULT 7 INVISIBLE;
         ALTER TABLE salaries ADD COLUMN version integer DEFAULT 8 INVISIBLE",
    );
    assert_answers(
        &shop,
        &[
            ("SELECT * FROM customers WHERE id = 1", json!([[1, "Ada", MASKED, "pro"]])),
            (
                "SELECT c.*, version FROM customers c WHERE id = 1",
                json!([[1, "Ada", MASKED, "pro", 7]]),
            ),
            (
                "SELECT * FROM (SELECT * FROM customers) c WHERE id = 3",
                json!([[3, "Cy", null, "free"]]),
            ),
            ("SELECT * FROM salaries", json!([[1, 987_654]])),
        ],
    );
    shop.assert_reads(&[
        "SELECT * FROM customers c JOIN salaries s ON s.version > c.version WHERE c.id = 3",
        "SELECT count(*) FROM customers NATURAL JOIN salaries",
    ]);
}

fn zerofill_keeps_its_zeros(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE TABLE codes (zip int(5) zerofill, price decimal(6,2) zerofill);
         INSERT INTO codes VALUES (42, 1.5);
         ALTER TABLE customers ADD COLUMN zip int(5) zerofill DEFAULT 42",
    );
    assert_answers(
        &shop,
        &[
            ("SELECT * FROM codes", json!([["00042", "0001.50"]])),
            ("SELECT zip + 0 FROM codes", json!([[42]])),
            ("SELECT zip, email FROM customers WHERE id = 1", json!([["00042", MASKED]])),
        ],
    );
}

#[track_caller]
fn assert_followed_or_refused(shop: &Shop, queries: &[&str]) {
    // The shop's own session is older than the setting.
    let session = shop.db.session();
    check_each(queries, |sql| {
        let (answer, direct) = (shop.query(sql), session.rows(sql));
        assert!(
            answer.rule().is_some() || same_rows(&answer.rows(), &direct),
            "{answer}\ndirectly: {direct}"
        );
    });
    shop.assert_reads(&["SELECT id, 'it''s' FROM customers WHERE plan = 'pro'"]);
}

fn text_follows_the_servers_mode_or_is_refused(_: Engine) {
    let server = MySql::start();
    let in_mode =
        |mode| Shop::on(server.database()).after(&format!("SET GLOBAL sql_mode = '{mode}'"));
    let read = |mode, queries: &[&str]| assert_followed_or_refused(&in_mode(mode), queries);
    let delete = |mode, condition: &str, remaining: Value| {
        let shop = in_mode(mode).writable();
        let answer = shop.propose(&format!("DELETE FROM orders WHERE {condition}"));
        if answer.rule().is_none() {
            shop.project.approve(&answer.proposal()).ok();
            assert_eq!(shop.db.rows("SELECT id FROM orders ORDER BY id"), remaining, "{answer}");
        }
    };
    let quotes = [
        r#"SELECT id FROM customers WHERE "plan" = 'pro'"#,
        r#"SELECT "total" FROM orders"#,
        r#"SELECT id FROM orders ORDER BY "total" LIMIT 1"#,
        "SELECT name || plan FROM customers",
    ];
    let backslashes =
        [r"SELECT 'a\nb', length('\\')", r"SELECT id FROM orders WHERE note = 'gi\ft'"];
    let cases: [&dyn Fn(); 5] = [
        &|| read("ANSI", &quotes),
        &|| read("ANSI_QUOTES", &quotes),
        &|| read("NO_BACKSLASH_ESCAPES", &backslashes),
        &|| delete("ANSI", r#""total" <> 10"#, json!([[3]])),
        &|| delete("NO_BACKSLASH_ESCAPES", r"id > length('\\')", json!([[1], [2]])),
    ];
    check_each(cases, |case| case());
}

fn backslashes_follow_the_database_or_are_refused(engine: Engine) {
    let shop = Shop::new(engine);
    let setting = "standard_conforming_strings = off";
    shop.db.execute(&format!("ALTER DATABASE {} SET {setting}", shop.db.name()));
    assert_followed_or_refused(
        &shop,
        &[r"SELECT 'a\nb', length('\\')", r"SELECT id FROM orders WHERE note = '\gift'"],
    );
}

#[track_caller]
fn assert_whole_or_said(answer: &Answer, whole: &Value) {
    let is_said = answer.is_error || answer.json()["truncated"] == true;
    assert!(
        is_said || same_rows(&answer.rows(), whole),
        "{answer}\nwhole: {:.200}",
        whole.to_string()
    );
}

/// A direct run is no guide here, since it is cut too, with a warning.
fn a_result_is_whole_or_says_that_it_is_not(engine: Engine) {
    let shop = Shop::new(engine).after(&format!(
        "CREATE TABLE pages AS SELECT i, '{}' AS body FROM {}",
        "x".repeat(999),
        numbers(2000)
    ));
    let counting = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)";
    let joined = engine.pick("group_concat(body)", "string_agg(body, ',')", "group_concat(body)");
    let cases = [
        (format!("{counting} SELECT count(*) FROM n"), json!([[1500]])),
        (format!("{counting} SELECT i FROM n WHERE i % 500 = 0"), json!([[500], [1000], [1500]])),
        (format!("SELECT length({joined}) FROM pages"), json!([[1_999_999]])),
        (
            format!("SELECT {joined} FROM pages WHERE i <= 3"),
            json!([[vec!["x".repeat(999); 3].join(",")]]),
        ),
    ];
    check_each(cases, |(sql, whole)| assert_whole_or_said(&shop.query(&sql), &whole));
}

/// The plan underrates this join, so MariaDB stops it while it runs, and says so in a last warning.
fn other_warnings_do_not_hide_that_a_read_was_stopped(engine: Engine) {
    let shop = Shop::new(engine).with("limits.scan_rows = 500").after(&format!(
        "CREATE TABLE big (id integer PRIMARY KEY, k integer, v integer, KEY (k));
         INSERT INTO big SELECT i, IF(i <= 4000, 1, i), i FROM {}",
        numbers(5000)
    ));
    shop.analyze("big");
    let from = "FROM orders o STRAIGHT_JOIN big ON k = o.id";
    // With so many per row, the warnings outnumber the 65,535 that a server can keep.
    let zero = ["concat(0, 'x', v)"; 200].join(" + ");
    let queries = [
        format!("SELECT v {from} WHERE (v + {zero}) % 100 = 0"),
        format!("SELECT v + {zero} {from}"),
        format!("SELECT sum(v + {zero}) {from}"),
    ];
    check_each(queries, |sql| {
        let answer = shop.query(&sql);
        assert_whole_or_said(&answer, &shop.db.rows(&sql));
        if answer.is_error && Variant::current(engine) != Variant::MySql {
            answer.refused("full-scan");
        }
    });
}
