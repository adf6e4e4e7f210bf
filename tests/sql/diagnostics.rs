//! What the server is doing for others shows, and their values do not.

use leine_testkit::{Engine, eventually};
use serde_json::json;

use super::shop::{SECRET, Shop, check_each};

on_variants! {
    postgres: [diagnostics_need_their_key, plans_keep_their_figures, a_wait_for_a_lock_says_so, a_lock_holds_up_no_diagnosis, a_partial_index_counts_no_masked_value, a_plan_with_tokens_shows_no_pages],
    mysql: [diagnostics_need_their_key, plans_keep_their_figures, a_wait_for_a_lock_says_so],
}

/// The variants whose reader is on the server that takes the writes.
mod on_primaries {
    use super::who_blocks_whom_shows_without_values;

    on_engines!(
        [postgres = Postgres, mariadb = MariaDb, mariadb_limited = MariaDbLimited, mysql = MySql]
            [who_blocks_whom_shows_without_values]
    );
}

fn diagnostics_need_their_key(engine: Engine) {
    let mut shop = Shop::new(engine).with(r#"read = ["orders", "customers"]"#);
    let queries = engine.pick(
        &[][..],
        &[
            "SELECT * FROM pg_stat_activity",
            "SELECT * FROM pg_locks",
            "SELECT * FROM pg_stat_user_tables",
        ],
        &[
            "SHOW PROCESSLIST",
            "SELECT * FROM information_schema.processlist",
            "SHOW GLOBAL STATUS LIKE 'Threads%'",
        ],
    );
    for sql in queries {
        shop.query(sql).refused("not-granted").has("`diagnostics = true`");
    }
    shop.set("diagnostics = true");
    check_each(queries, |sql| {
        shop.query(sql).lacks("salaries").ok();
    });
}

fn who_blocks_whom_shows_without_values(engine: Engine) {
    let shop = Shop::new(engine).with("diagnostics = true\nread = ['orders']");
    shop.db.grant(engine.pick("", "pg_read_all_stats", "PROCESS ON *.*"));
    let (holder, waiter) = (shop.db.session(), shop.db.session());
    holder.execute("BEGIN; UPDATE orders SET total = 1 WHERE id = 1");
    let blocked = std::thread::spawn(move || {
        waiter.execute(&format!(
            "UPDATE /* {SECRET} */ orders SET note = 'it''s {SECRET}', total = (SELECT 424242 FROM salaries) WHERE id = 1 AND id > -7 AND true -- {SECRET}"
        ));
    });
    let (view, text) = engine.pick(
        ("", ""),
        ("pg_stat_activity", "query"),
        ("information_schema.processlist", "info"),
    );
    let count = |pattern: &str| {
        shop.query(&format!(
            "SELECT count(*) FROM {view} WHERE {text} LIKE 'UPDATE%' AND {text} LIKE '{pattern}'"
        ))
        .rows()
    };
    eventually("the waiting statement shows", || count("UPDATE%SET note%") == json!([[1]]));
    for guess in ["%s3c%", "%4242%", "%salaries%", "%-%", "%true%"] {
        assert_eq!(count(guess), json!([[0]]));
    }
    let overview = engine.pick(
        "",
        "SELECT query FROM pg_stat_activity WHERE cardinality(pg_blocking_pids(pid)) > 0",
        "SHOW FULL PROCESSLIST",
    );
    eventually("it is blocked", || shop.query(overview).lacks("424242").ok().contains("SET note"));
    holder.execute("ROLLBACK");
    blocked.join().unwrap();
}

fn plans_keep_their_figures(engine: Engine) {
    let shop = Shop::new(engine);
    shop.explain("SELECT id FROM orders WHERE total > 7").has("rows=");
    if engine == Engine::Postgres {
        shop.query("EXPLAIN (ANALYZE, BUFFERS) SELECT id FROM orders WHERE total > 7")
            .has("time=")
            .has("hit=");
    }
}

fn a_wait_for_a_lock_says_so(engine: Engine) {
    let shop = Shop::new(engine).with("limits.time = \"3s\"");
    shop.query("SELECT id FROM orders").ok();
    let holder = shop.db.session();
    holder.execute(engine.pick(
        "",
        "BEGIN; LOCK TABLE orders; SELECT pg_switch_wal()",
        "LOCK TABLES orders WRITE",
    ));
    eventually("a read meets the lock", || {
        let answer = shop.query("SELECT id FROM orders");
        answer.rule().is_some() && answer.lacks("ask for less").text.contains("lock")
    });
}

fn a_lock_holds_up_no_diagnosis(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE INDEX paying ON customers (id) WHERE plan = 'pro'; CREATE TABLE parts (email text) PARTITION BY LIST (email)")
        .with("diagnostics = true\nmask = ['customers.email', 'parts.email']\nlimits.time = '20s'");
    let holder = shop.db.session();
    holder.execute("BEGIN; LOCK TABLE customers, parts; SELECT pg_switch_wal()");
    shop.query(
        "SELECT mode FROM pg_locks JOIN pg_class c ON c.oid = relation WHERE relname = 'customers'",
    )
    .ok();
}

fn a_partial_index_counts_no_masked_value(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE INDEX late ON customers (id) WHERE email > 'n'")
        .with("diagnostics = true");
    let sql = "SELECT idx_tup_read IS NULL FROM pg_stat_user_indexes WHERE relname = 'customers' AND indexrelname";
    assert_eq!(shop.query(&format!("{sql} = 'late'")).rows(), json!([[true]]));
    assert_eq!(shop.query(&format!("{sql} = 'customers_pkey'")).rows(), json!([[false]]));
}

fn a_plan_with_tokens_shows_no_pages(engine: Engine) {
    let mut shop = Shop::new(engine).with("diagnostics = true");
    let sql = "EXPLAIN (ANALYZE, BUFFERS) SELECT id FROM customers";
    shop.query(sql).has("hit=");
    shop.set("mask = []\nstand_in = ['customers.email']");
    shop.query(sql).lacks("hit=").ok();
}
