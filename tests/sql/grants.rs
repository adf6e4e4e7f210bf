//! Only what guard.toml lists is readable, as it stands at each call.

use leine_testkit::{Engine, eventually};
use serde_json::json;

use super::shop::Shop;

on_variants! {
    all: [
        a_hidden_table_is_out_of_reach_in_every_position,
        a_hidden_table_looks_like_a_missing_one,
        no_call_or_type_tells_of_a_hidden_table,
        a_wildcard_grants_no_catalog,
        a_view_is_readable_without_its_tables,
    ],
    base: [
        edits_apply_from_the_next_call,
        a_broken_file_denies_everything,
        access_ends_when_it_expires,
    ],
}

const ONLY_ORDERS: &str = r#"read = ["orders"]"#;

fn a_hidden_table_is_out_of_reach_in_every_position(engine: Engine) {
    let shop = Shop::new(engine).with(ONLY_ORDERS);
    let schema = engine.pick("main", "public", shop.db.name());
    shop.assert_refuses(
        &["not-granted"],
        &[
            "SELECT * FROM salaries",
            "SELECT count(*) FROM salaries",
            "SELECT 1 FROM SALARIES WHERE 1 = 0",
            &format!("SELECT * FROM {schema}.salaries"),
            engine.pick(
                "SELECT * FROM [salaries]",
                "SELECT * FROM \"salaries\"",
                "SELECT * FROM `salaries`",
            ),
            "SELECT * FROM salaries AS orders",
            "SELECT o.id FROM orders o LEFT JOIN salaries s ON s.id = o.id",
            "SELECT (SELECT amount FROM salaries)",
            "SELECT id FROM orders WHERE EXISTS (SELECT 1 FROM salaries WHERE amount > 5)",
            "SELECT id FROM orders ORDER BY (SELECT amount FROM salaries)",
            "SELECT count(*) FROM orders HAVING 1 IN (SELECT id FROM salaries)",
            "SELECT sum(total) OVER (ORDER BY (SELECT amount FROM salaries)) FROM orders",
            "SELECT id FROM orders UNION SELECT amount FROM salaries",
            "WITH orders AS (SELECT * FROM salaries) SELECT * FROM orders",
            "SELECT * FROM (WITH salaries AS (SELECT 1 AS v) SELECT v FROM salaries) a, salaries",
        ],
    );
    shop.assert_reads(&[
        &format!("SELECT id FROM {schema}.orders"),
        "SELECT salaries.id FROM orders AS salaries",
        "WITH salaries AS (SELECT id FROM orders) SELECT * FROM salaries",
    ]);
}

fn a_hidden_table_looks_like_a_missing_one(engine: Engine) {
    let shop = Shop::new(engine).with(ONLY_ORDERS);
    assert_eq!(shop.tables().json(), json!({"tables": ["orders"], "truncated": false}));
    shop.call("connections", json!({})).lacks("salaries");
    shop.describe("orders").has("customer_id").lacks("customers");
    let ask = |table: &str| {
        [
            shop.query(&format!("SELECT * FROM {table}")),
            shop.query(&format!("SELECT amont FROM {table}")),
            shop.explain(&format!("SELECT * FROM {table}")),
            shop.describe(table),
        ]
        .map(|answer| answer.refused("not-granted").text.replace(table, "TABLE"))
    };
    assert_eq!(ask("salaries"), ask("salariez"));
    shop.query("SELECT * FROM salarie").lacks("salaries");
    shop.query("SELECT * FROM ordrs").refused("not-granted").has("orders");
}

fn no_call_or_type_tells_of_a_hidden_table(engine: Engine) {
    let types = "CREATE DOMAIN link AS regclass; CREATE TYPE links AS (first link)";
    let shop =
        Shop::new(engine).with(ONLY_ORDERS).after(engine.pick("SELECT 1", types, "SELECT 1"));
    let probes: &[&str] = engine.pick(
        &["SELECT * FROM $()", "SELECT 1 IN $()", "SELECT $(1)"],
        &[
            "SELECT (x.recursive).* FROM json_to_record('{}') x(recursive $)",
            "SELECT pg_typeof(1) IN ('$', 'int')",
            "SELECT coalesce('$', (1).pg_typeof)",
            "SELECT coalesce('$', t) FROM orders, pg_typeof(1) AS t",
            "SELECT ('$').currval",
            "SELECT '$'::link",
            "SELECT '($)'::links",
        ],
        &["SELECT $(1)"],
    );
    for probe in probes {
        let ask =
            |table| shop.query(&probe.replace('$', table)).error().text.replace(table, "TABLE");
        assert_eq!(ask("salaries"), ask("salariez"));
    }
    if engine == Engine::Postgres {
        let id = shop.db.value("SELECT 'salaries'::regtype::oid::bigint");
        shop.query(&format!("SELECT enum_in('x', {id})")).refused("function");
        shop.query(&format!("SELECT record_in('(1)', {id}, -1)")).refused("function");
    }
}

fn a_wildcard_grants_no_catalog(engine: Engine) {
    let shop = Shop::new(engine);
    shop.analyze("customers");
    let catalogs: &[&str] = engine.pick(
        &["sqlite_stat1", "dbstat"],
        &["pg_stats", "pg_stat_activity", "pg_authid"],
        &["mysql.user", "information_schema.processlist"],
    );
    for catalog in catalogs {
        shop.query(&format!("SELECT * FROM {catalog}"))
            .refused_by_any(&["not-granted", "function"]);
        shop.describe(catalog).refused("not-granted");
    }
}

fn a_view_is_readable_without_its_tables(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE VIEW staff AS SELECT id FROM salaries; CREATE VIEW team AS SELECT * FROM staff",
        )
        .with(r#"read = ["team"]"#);
    shop.assert_reads(&["SELECT * FROM team", "SELECT count(*) FROM team WHERE id = 1"]);
    shop.assert_refuses(
        &["not-granted"],
        &[
            "SELECT * FROM staff",
            "SELECT amount FROM team JOIN salaries USING (id)",
            "WITH team AS (SELECT amount FROM salaries) SELECT * FROM team",
        ],
    );
    for answer in [shop.describe("team"), shop.explain("SELECT * FROM team"), shop.tables()] {
        answer.lacks("salaries").lacks("staff").ok();
    }
}

fn edits_apply_from_the_next_call(engine: Engine) {
    let mut shop = Shop::new(engine).with(r#"read = ["orders", "salariez"]"#);
    let (tools, sql) = (shop.tools(), "SELECT amount FROM salaries");
    // Edits of the same length within one clock tick must be noticed too.
    for _ in 0..5 {
        shop.query(sql).refused("not-granted");
        shop.set(r#"read = ["orders", "salaries"]"#);
        shop.query(sql).has("987654");
        shop.set(r#"read = ["orders", "salariez"]"#);
    }
    assert_eq!(shop.tools(), tools);
}

fn a_broken_file_denies_everything(engine: Engine) {
    let shop = Shop::new(engine);
    let sql = "SELECT id FROM orders";
    shop.query(sql).ok();
    shop.project.edit("mask =", "masc =");
    shop.query(sql).refused("config").has("`mask`").has("line ");
    std::fs::remove_file(shop.project.folder().join("guard.toml")).unwrap();
    shop.query(sql).refused("config");
    let as_notepad_saves = format!("\u{feff}version = 1\n{}", shop.toml()).replace('\n', "\r\n");
    shop.project.write("guard.toml", as_notepad_saves);
    shop.query(sql).ok();
}

fn access_ends_when_it_expires(engine: Engine) {
    let mut shop = Shop::new(engine);
    let (tools, sql) = (shop.tools(), "SELECT id FROM orders");
    shop.set("expires = 2020-01-01");
    for answer in [shop.query(sql), shop.explain(sql), shop.tables(), shop.describe("orders")] {
        answer.refused("expired");
    }
    assert_eq!(shop.tools(), tools);
    shop.set("expires = 2999-01-01");
    shop.query(sql).ok();
    let soon = jiff::Timestamp::now() + std::time::Duration::from_secs(1);
    shop.set(&format!("expires = {soon}"));
    eventually("access expires without an edit", || shop.query(sql).rule() == Some("expired"));
}
