//! What only SQLite knows.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{MASKED, Shop};

fn shop() -> Shop {
    Shop::new(Engine::Sqlite)
}

#[test]
fn its_own_syntax_and_functions_run() {
    shop().assert_reads(&[
        r#"SELECT id FROM customers WHERE plan = "pro""#,
        "SELECT [id], `total`, rowid FROM ORDERS WHERE note GLOB 'g*' LIMIT 0, 1",
        r"SELECT 'a\', typeof(1), iif(1, 2, 3), printf('%d', 4), date('2026-01-31', '+1 month')",
        "SELECT key, value FROM json_each('[4,5]')",
        "SELECT name, max(id) FROM customers",
        "SELECT total * 2 AS twice FROM orders WHERE twice > 20",
    ]);
}

#[test]
fn other_files_and_settings_are_out_of_reach() {
    let shop = shop();
    let file = shop.project.folder().join("other.db");
    shop.assert_refuses(
        &["not-granted", "read-only", "syntax"],
        &[
            &format!("ATTACH '{}' AS other", file.display()),
            &format!("VACUUM INTO '{}'", file.display()),
            "PRAGMA query_only = off",
            "PRAGMA database_list",
            "REPLACE INTO salaries VALUES (1, 1)",
            "ANALYZE",
        ],
    );
    assert!(!file.exists());
    shop.query("SELECT load_extension('nothing')").refused("function");
}

#[test]
fn its_loose_names_do_not_get_around_a_mask() {
    let shop = shop().after("CREATE INDEX by_email ON customers (email)");
    shop.assert_refuses(
        &["masked-column"],
        &[
            r#"SELECT id FROM customers WHERE "EMAIL" > 'm'"#,
            "SELECT id FROM main.Customers WHERE main.customers.[email] > 'm'",
            "SELECT email AS e FROM customers WHERE e > 'm'",
            "SELECT id, email FROM customers ORDER BY 2 COLLATE NOCASE",
            "SELECT id, email FROM customers ORDER BY (2)",
        ],
    );
    shop.query("SELECT id FROM customers c WHERE c.'email' > 'm'").error();
    shop.query("SELECT value FROM customers, json_each(json_array(email))").error();
    let by_index = shop.query("SELECT id FROM customers INDEXED BY by_email");
    assert!(by_index.is_error || by_index.rows() == json!([[1], [2], [3], [4]]), "{by_index}");
}

#[test]
fn rowid_is_masked_with_the_key_it_stands_for() {
    let shop = shop()
        .after("CREATE TABLE cards (number integer PRIMARY KEY, kind text); INSERT INTO cards VALUES (4111, 'a')")
        .with(r#"mask = ["cards.number"]"#);
    for name in ["rowid", "oid", "_rowid_"] {
        shop.query(&format!("SELECT {name} FROM cards")).lacks("4111");
        shop.query(&format!("SELECT kind FROM cards WHERE {name} > 4000")).error();
    }
}

#[test]
fn a_missing_file_is_named_and_not_created() {
    let shop = shop().with(r#"url = "sqlite:typo.db""#);
    shop.query("SELECT 1").error().has("typo.db");
    assert!(!shop.project.folder().join("typo.db").exists());
}

#[test]
fn a_replaced_file_is_read_afresh() {
    let shop = shop().with(r#"url = "sqlite:copy.db""#);
    let [next, copy] = ["next.db", "copy.db"].map(|name| shop.project.folder().join(name));
    for total in [1, 2] {
        shop.db.execute(&format!(
            "UPDATE orders SET total = {total}; VACUUM INTO '{}'",
            next.display()
        ));
        std::fs::rename(&next, &copy).unwrap();
        shop.assert_reads(&["SELECT total FROM orders"]);
    }
}

#[test]
fn a_file_in_wal_mode_is_read_beside_a_writer() {
    let shop = shop().after("PRAGMA journal_mode = WAL; UPDATE orders SET total = 1");
    shop.db.execute("BEGIN; UPDATE orders SET total = 2");
    let sql = "SELECT total, email FROM orders JOIN customers USING (id) WHERE id = 1";
    assert_eq!(shop.query(sql).rows(), json!([[1, MASKED]]));
}

#[test]
fn odd_values_survive() {
    let row =
        shop().query("SELECT 1e999, CAST(x'61ff' AS text), 'a' || char(0) || 'b'").rows()[0].take();
    assert!(row[0].is_string() && row[1].is_string(), "{row}");
    assert_eq!(row[2], "a\0b");
}

#[test]
fn a_replace_shows_the_row_it_removes() {
    let shop = shop().writable();
    let answer = shop.propose("INSERT OR REPLACE INTO salaries VALUES (1, 5)");
    assert!(answer.rule().is_some() || answer.text.contains("987654"), "{answer}");
}
