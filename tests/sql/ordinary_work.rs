//! Everyday statements that the scan guard and the commit check must let through, and their neighbours.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{Shop, numbers, trigger};

on_engines!([sqlite = Sqlite, postgres = Postgres, postgres_standby = PostgresStandby] [
    cheap_reads_of_a_large_table_pass,
    changes_with_moving_parts_commit,
]);

fn with_sales(engine: Engine) -> Shop {
    let shop = Shop::new(engine).with("limits.scan_rows = 5000").after(&format!(
        "CREATE TABLE sales (id integer PRIMARY KEY, customer_id integer, state text, note text);
         INSERT INTO sales SELECT i, i % 190, CASE WHEN i % 1000 = 0 THEN 'open' WHEN i % 3 = 0 THEN 'paid' ELSE 'new' END, 'n' || i
         FROM {};
         CREATE INDEX by_customer ON sales (customer_id);
         CREATE INDEX still_open ON sales (id) WHERE state = 'open'",
        numbers(30_000)
    ));
    shop.analyze("sales");
    shop
}

fn cheap_reads_of_a_large_table_pass(engine: Engine) {
    let shop = with_sales(engine);
    shop.assert_reads(&[
        "SELECT * FROM sales WHERE customer_id = 50 ORDER BY id DESC LIMIT 10",
        "SELECT max(id) FROM sales WHERE customer_id = 5",
        "SELECT count(*) FROM sales a JOIN sales b ON b.id = a.id + 1 WHERE a.id BETWEEN 100 AND 1600",
        "SELECT count(*) FROM sales WHERE state = 'open'",
        "SELECT * FROM sales WHERE state = 'paid' ORDER BY id LIMIT 10",
        "SELECT * FROM sales WHERE state <> 'open' ORDER BY id LIMIT 10",
        "SELECT EXISTS (SELECT 1 FROM sales WHERE state = 'paid')",
        "SELECT id FROM sales ORDER BY id LIMIT (10) OFFSET 2 * 10",
        "SELECT DISTINCT s.state FROM customers c LEFT JOIN sales s ON s.customer_id = c.id WHERE c.id = 2",
    ]);
    shop.assert_refuses(
        &["full-scan"],
        &[
            "SELECT c.id FROM customers c LEFT JOIN sales s ON s.note = c.name",
            "SELECT count(note) FROM sales WHERE id BETWEEN (SELECT min(id) FROM sales) AND (SELECT max(id) FROM sales)",
            "SELECT count(note) FROM (SELECT note FROM sales LIMIT (SELECT 99999)) s",
        ],
    );
}

#[test]
fn a_range_without_statistics_is_counted_on_postgres() {
    let shop = Shop::new(Engine::Postgres).with("limits.scan_rows = 5000").after(
        "CREATE TABLE fresh (id integer PRIMARY KEY, v integer) WITH (autovacuum_enabled = off);
         INSERT INTO fresh SELECT i, i FROM generate_series(1, 30000) i",
    );
    shop.assert_reads(&["SELECT sum(v) FROM fresh WHERE id < 100"]);
    shop.query("SELECT sum(v) FROM fresh WHERE id BETWEEN 1 AND 30000").refused("full-scan");
}

#[test]
fn counting_changes_neither_names_nor_rows_on_sqlite() {
    let shop = with_sales(Engine::Sqlite).after(&format!(
        "CREATE TABLE lines (id integer PRIMARY KEY, w) WITHOUT ROWID; INSERT INTO lines SELECT i, i FROM {}",
        numbers(6000)
    ));
    assert_eq!(
        shop.query("SELECT (SELECT max(id) FROM sales)").json()["columns"],
        json!(["(SELECT max(id) FROM sales)"])
    );
    shop.assert_reads(&[
        "SELECT s.rowid, w FROM sales s NATURAL JOIN lines WHERE s.rowid = 50",
        "SELECT \"oid\", * FROM sales WHERE id = 1",
    ]);
    shop.query("SELECT count(note) FROM sales WHERE rowid > 0").refused("full-scan");
}

#[test]
fn full_text_search_works_on_sqlite() {
    let shop = Shop::new(Engine::Sqlite)
        .with("limits.scan_rows = 1000")
        .after(&format!(
            "CREATE TABLE notes (id integer PRIMARY KEY, body text);
             CREATE VIRTUAL TABLE found USING fts5 (body, content = 'notes', content_rowid = 'id');
             CREATE TRIGGER sync AFTER INSERT ON notes BEGIN INSERT INTO found (rowid, body) VALUES (new.id, new.body); END;
             INSERT INTO notes SELECT i, 'word' || i FROM {}",
            numbers(6000)
        ))
        .writable();
    shop.commit("INSERT INTO notes (body) VALUES ('fresh')");
    shop.assert_reads(&[
        "SELECT n.body FROM found f JOIN notes n ON n.id = f.rowid WHERE found MATCH 'fresh'",
    ]);
    shop.query("SELECT * FROM found WHERE body LIKE '%zz%'").refused("full-scan");
}

fn changes_with_moving_parts_commit(engine: Engine) {
    let (id, time, now) = match engine {
        Engine::Sqlite => ("integer", "text", "(strftime('%Y-%m-%d %H:%M:%f'))"),
        _ => ("serial", "timestamptz", "now()"),
    };
    let shop = Shop::new(engine)
        .after(&format!("CREATE TABLE kv (id {id} PRIMARY KEY, k text UNIQUE, at {time} DEFAULT {now}); INSERT INTO kv (k) VALUES ('a')"))
        .writable();
    for sql in [
        "INSERT INTO kv (k) VALUES ('a') ON CONFLICT (k) DO UPDATE SET at = excluded.at",
        "INSERT INTO kv (k) VALUES ('b'); UPDATE orders SET total = kv.id FROM kv WHERE kv.k = 'b' AND orders.id = 1",
        &format!("INSERT INTO kv (k, at) SELECT 'c', t FROM (SELECT {now} AS t) s"),
    ] {
        shop.commit(sql);
    }
    shop.propose("UPDATE orders SET note = 'Today' WHERE id = 1").lacks("[set at commit]").ok();
    if engine == Engine::Postgres {
        shop.db.execute(&trigger(engine, "touch", "BEFORE UPDATE ON kv", "NEW.at = now()"));
        shop.commit("UPDATE kv SET k = 'z', at = '2020-01-01' WHERE k = 'a'");
    }
}
