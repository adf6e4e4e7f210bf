//! Valid statements are not refused for their syntax.

use leine_testkit::{Engine, Variant, same_rows};
use serde_json::{Value, json};

use super::shop::{MASKED, Shop, check_each};

on_every_engine!(
    harmless_reads_of_a_protected_table_run,
    grouping_by_the_key_may_name_a_masked_column,
    rarer_forms_of_reads_run,
    rarer_forms_of_writes_are_previewed_and_committed,
);

fn harmless_reads_of_a_protected_table_run(engine: Engine) {
    let mut queries = vec![
        "WITH c AS (SELECT id FROM customers) SELECT (SELECT count(*) FROM c)",
        "WITH c AS (SELECT * FROM customers) SELECT id FROM orders WHERE id IN (SELECT id FROM c)",
        "WITH c(a, b) AS (SELECT id, name FROM customers) SELECT (SELECT max(b) FROM c WHERE a > 1)",
        "SELECT id FROM customers ORDER BY email IS NULL DESC, id LIMIT 2",
    ];
    if engine != Engine::MariaDb {
        queries.extend([
            "SELECT id FROM customers ORDER BY email IS NULL NULLS LAST, id LIMIT 3",
            "SELECT id FROM customers ORDER BY email IS NOT NULL DESC NULLS FIRST, id LIMIT 3",
        ]);
    }
    if engine == Engine::Postgres || Variant::current(engine) == Variant::MySql {
        queries.extend([
            "SELECT * FROM (SELECT id, name FROM customers) t(a, b)",
            "SELECT upper(email) FROM (SELECT id, name FROM customers) AS t (id, email)",
        ]);
    }
    Shop::new(engine).assert_reads(&queries);
}

/// The key alone decides the groups, so the masked column adds nothing to them.
fn grouping_by_the_key_may_name_a_masked_column(engine: Engine) {
    let shop = Shop::new(engine);
    check_each(["c.id, c.email", "c.email, c.name, c.id", "1, 2"], |groups| {
        let sql = format!(
            "SELECT c.id, c.email, count(*) FROM customers c JOIN orders o ON o.customer_id = c.id
             GROUP BY {groups} ORDER BY c.id"
        );
        assert_eq!(
            shop.query(&sql).rows(),
            json!([[1, MASKED, 3], [2, MASKED, 1], [4, MASKED, 1]])
        );
    });
    shop.query("SELECT count(*) FROM customers c, orders o GROUP BY o.id, c.email")
        .refused("masked-column");
}

fn rarer_forms_of_reads_run(engine: Engine) {
    let shop = Shop::new(engine);
    match engine {
        // A direct run has no REGEXP unless its program supplies one, as the sqlite3 shell does.
        Engine::Sqlite => check_each(
            [
                ("SELECT id FROM orders WHERE note REGEXP '^g.*t$'", json!([[1]])),
                ("SELECT id FROM orders WHERE note NOT REGEXP 'if'", json!([[4]])),
                ("SELECT id FROM customers WHERE regexp('^[AB]', name)", json!([[1], [2]])),
            ],
            |(sql, rows)| assert_eq!(shop.query(sql).rows(), rows, "{sql}"),
        ),
        Engine::Postgres => shop
            .after(
                "CREATE TABLE cuts (s text, key integer, share integer, update integer);
                 INSERT INTO cuts VALUES ('abcdef', 2, 3, 4)",
            )
            .assert_reads(&[
                "SELECT substring(s FROM 1 FOR key) FROM cuts",
                "SELECT substring(s FOR share) FROM cuts",
                "SELECT overlay(s PLACING 'x' FROM 1 FOR update) FROM cuts",
            ]),
        Engine::MariaDb => shop.assert_reads(&[
            "SELECT id FROM orders FORCE INDEX FOR ORDER BY (PRIMARY) ORDER BY id LIMIT 2",
            "SELECT customer_id FROM orders USE INDEX FOR GROUP BY (orders_by_customer) GROUP BY customer_id",
            "SELECT c.name FROM customers c FORCE INDEX FOR ORDER BY (PRIMARY)
             JOIN orders o IGNORE KEY FOR JOIN (orders_by_customer) ON o.customer_id = c.id ORDER BY c.id",
        ]),
    }
}

fn rarer_forms_of_writes_are_previewed_and_committed(engine: Engine) {
    let statements: &[&str] = engine.pick(
        &[
            "INSERT INTO orders AS o (id, customer_id, total) VALUES (6, 1, 7)",
            "UPDATE OR ABORT orders SET (total, note) = (8, 'pair') WHERE id = 1",
            "DELETE FROM orders AS o WHERE o.id = 3",
        ],
        &[
            "INSERT INTO orders AS o VALUES (6, 1, 7, DEFAULT)",
            "UPDATE ONLY orders SET (total, note) = (8, 'pair') WHERE id = 1",
            "DELETE FROM orders o USING customers c WHERE c.id = o.customer_id AND c.name = 'Bo'",
        ],
        &[
            "INSERT INTO orders SET id = 6, customer_id = 1, total = 7",
            "INSERT orders SET id = 1, customer_id = 1, total = 7 ON DUPLICATE KEY UPDATE total = 8",
            "INSERT orders VALUES (7, 1, 7, NULL)",
            "INSERT INTO orders VALUE (8, 1, 7, 'one')",
            "DELETE o FROM orders o WHERE o.id = 3",
            "DELETE orders FROM orders WHERE id = 4",
            "DELETE FROM o USING orders AS o WHERE o.id = 5",
            "UPDATE orders FORCE INDEX FOR ORDER BY (PRIMARY) SET total = 9 ORDER BY id LIMIT 1",
        ],
    );
    let (shop, direct) = (Shop::new(engine).writable(), Shop::new(engine));
    let orders = || direct.db.query("SELECT * FROM orders").rows;
    check_each(statements, |sql| {
        direct.db.execute(&format!("BEGIN; {sql}; ROLLBACK"));
        let answer = shop.propose(sql);
        let change = answer.json()["changes"][0].take();
        let is_shown = ["id", "customer_id", "total", "note"]
            .map(|name| change["columns"].as_array().unwrap().contains(&json!(name)));
        let shown_cells = |row: &Vec<Value>| -> Value {
            row.iter().zip(is_shown).filter(|it| it.1).map(|it| it.0.clone()).collect()
        };

        let before = orders();
        direct.db.execute(sql);
        let after = orders();
        shop.project.approve(&answer.proposal()).ok();
        assert_eq!(shop.data(), direct.data(), "{sql}");

        for (side, rows, others) in [("before", &before, &after), ("after", &after, &before)] {
            let changed = rows.iter().filter(|row| !others.contains(row)).map(shown_cells);
            let shown = change["rows"].as_array().unwrap().iter().map(|row| row[side].clone());
            let shown: Value = shown.filter(|row| !row.is_null()).collect();
            assert!(same_rows(&shown, &changed.collect()), "{side}: {answer}");
        }
    });
}
