//! A name means to Leine what it means to the engine, however it is qualified, shadowed or spelled.

use leine_testkit::{Database, Engine};
use serde_json::json;

use super::shop::{MASKED, SECRET, Shop, check_each};

on_variants! {
    all: [
        a_qualified_column_is_not_taken_for_an_inner_namesake,
        a_join_condition_sees_what_the_engine_lets_it_see,
        a_common_table_is_found_as_the_engine_finds_it,
        a_table_may_have_a_dot_in_its_name,
    ],
    postgres: [
        a_name_that_the_server_shortens_stays_masked,
        namesakes_in_two_schemas_stay_apart,
    ],
    mysql: [
        a_name_that_the_server_folds_stays_masked,
        an_upsert_does_not_copy_through_a_folded_name,
        namesakes_in_two_schemas_stay_apart,
    ],
}

const PROTECTIONS: [&str; 3] = [
    "mask = ['customers.email']",
    "mask = []\nstand_in = ['customers.email']",
    "lookup = ['customers.email']",
];

fn hides_under_every_protection(engine: Engine, queries: &[&str]) {
    check_each(PROTECTIONS, |protection| Shop::new(engine).with(protection).assert_hides(queries));
}

fn a_qualified_column_is_not_taken_for_an_inner_namesake(engine: Engine) {
    let mut queries = vec![
        "SELECT (SELECT upper(EMAIL) FROM (SELECT 1 AS one) customers) FROM customers",
        "SELECT (SELECT upper(EMAIL) FROM (SELECT '' AS email) customers) FROM customers",
        "SELECT (SELECT count(*) FROM orders customers WHERE EMAIL LIKE 'a%') FROM customers",
    ];
    if engine == Engine::Postgres {
        queries.extend([
            "SELECT (SELECT max(v) FROM (SELECT) customers, LATERAL (VALUES (EMAIL), ('')) t(v))
             FROM customers",
            "SELECT (SELECT max(v) FROM (SELECT '' AS email) customers,
                 LATERAL (VALUES (length(EMAIL)), (0)) t(v)) FROM customers",
            "SELECT (SELECT max(v) FROM (SELECT) customers,
                 LATERAL (VALUES (to_json(public.customers.*)::text), ('')) t(v)) FROM customers",
            "SELECT (SELECT count(*) FROM (SELECT FROM orders customers LIMIT length(EMAIL) - 20) o)
             FROM customers",
        ]);
    }
    check_each(PROTECTIONS, |protection| {
        let shop = Shop::new(engine).with(protection);
        let email = format!("{}.customers.email", engine.pick("main", "public", shop.db.name()));
        let queries: Vec<_> = queries.iter().map(|sql| sql.replace("EMAIL", &email)).collect();
        shop.assert_hides(&queries.iter().map(String::as_str).collect::<Vec<_>>());
    });
}

/// Except on SQLite, `ON` does not see the tables before a comma, so `email` is the outer one.
fn a_join_condition_sees_what_the_engine_lets_it_see(engine: Engine) {
    let mut conditions =
        vec!["email LIKE 'a%'", "EXISTS (SELECT 1 FROM salaries WHERE length(email) > 22)"];
    if engine == Engine::Postgres {
        conditions.push("EXISTS (SELECT FROM (VALUES (email), ('')) t(v) WHERE v LIKE 'a%')");
    }
    let mut queries = Vec::new();
    for condition in conditions {
        for join in ["JOIN", "LEFT JOIN"] {
            queries.push(format!(
                "SELECT (SELECT count(p.id) FROM (SELECT 1 AS email) x, orders o {join} orders p
                     ON {condition}) FROM customers"
            ));
        }
    }
    hides_under_every_protection(engine, &queries.iter().map(String::as_str).collect::<Vec<_>>());
}

fn a_name_that_the_server_folds_stays_masked(engine: Engine) {
    let shop = Shop::new(engine);
    let mut queries = Vec::new();
    for name in ["emaİl", "`EMAİL`", "emaıl", "émail"] {
        for inner in [name.to_owned(), format!("length({name})"), format!("{name} LIKE 'a%'")] {
            let sql = format!(
                "SELECT c.email, (SELECT {inner} FROM customers i WHERE i.id = c.id)
                 FROM customers c, (SELECT 1 AS {name}) x"
            );
            // To some servers the name is `email` outright, and to others a different one.
            if shop.db.try_query(&sql).is_ok() {
                queries.push(sql);
            }
        }
    }
    assert!(!queries.is_empty());
    hides_under_every_protection(engine, &queries.iter().map(String::as_str).collect::<Vec<_>>());
}

fn an_upsert_does_not_copy_through_a_folded_name(engine: Engine) {
    check_each(PROTECTIONS, |protection| {
        let shop = Shop::new(engine).with(protection).writable();
        let upserts = [
            "INSERT INTO customers (id, name) VALUES (1, 'x') ON DUPLICATE KEY UPDATE name = emaİl",
            "INSERT INTO customers (id, name) VALUES (1, 'x')
             ON DUPLICATE KEY UPDATE name = (SELECT customers.emaİl FROM (SELECT 1 AS emaİl) x)",
            "INSERT INTO orders SELECT 1, 1, 1, (SELECT emaİl FROM customers WHERE id = 1)
             FROM (SELECT 1 AS emaİl) x ON DUPLICATE KEY UPDATE note = VALUES(note)",
        ];
        check_each(upserts, |sql| {
            shop.propose(sql).lacks(SECRET);
        });
    });
}

/// PostgreSQL cuts a name after 63 bytes.
fn a_name_that_the_server_shortens_stays_masked(engine: Engine) {
    let name = "e".repeat(63);
    let shop = Shop::new(engine)
        .after(&format!("CREATE VIEW long AS SELECT id, email AS {name} FROM customers"));
    shop.assert_hides(&[
        &format!("SELECT {name}x FROM long"),
        &format!(
            "SELECT (SELECT max(v) FROM long, LATERAL (VALUES ({name}x), ('')) t(v))
             FROM (SELECT 1 AS {name}x) x"
        ),
    ]);
}

fn a_common_table_is_found_as_the_engine_finds_it(engine: Engine) {
    Shop::new(engine).assert_reads(&[
        "WITH Orders AS (SELECT 7 AS id) SELECT id FROM orders",
        "WITH orders AS (SELECT 7 AS id) SELECT count(*) FROM customers WHERE id IN (SELECT id FROM orders)",
        "WITH CUSTOMERS AS (SELECT 7 AS id) SELECT id FROM customers",
        "WITH Salaries AS (SELECT 7 AS id), s AS (SELECT id FROM salaries) SELECT id FROM s",
    ]);
}

fn namesakes_in_two_schemas_stay_apart(engine: Engine) {
    let other = Database::new(engine);
    let mut shop = Shop::new(engine);
    let (live, archive) = match engine {
        Engine::Postgres => ("public".to_owned(), "archive"),
        _ => (shop.db.name().to_owned(), other.name()),
    };
    match engine {
        Engine::Postgres => shop.db.execute("CREATE SCHEMA archive"),
        _ => shop.db.grant(&format!("SELECT, SHOW VIEW ON {archive}.*")),
    }
    shop.db.execute(&format!(
        "CREATE TABLE {archive}.orders AS SELECT * FROM orders WHERE id = 2;
         CREATE TABLE {archive}.customers AS SELECT * FROM customers WHERE id = 2"
    ));
    shop.set(&format!("read = ['*', '{archive}.*']"));
    let shop = shop.writable();

    check_each(["orders", "customers"], |table| {
        let (old, new) = (format!("{archive}.{table}"), format!("{live}.{table}"));
        let is_archived = format!("EXISTS (SELECT 1 FROM {old} WHERE {old}.id = {new}.id)");
        shop.assert_reads(&[
            &format!("SELECT id FROM {new} WHERE {is_archived}"),
            &format!("SELECT id, (SELECT {new}.id - {old}.id FROM {old}) FROM {new}"),
            &format!("SELECT {new}.id, {old}.id FROM {new} JOIN {old} ON {new}.id > {old}.id"),
        ]);
        shop.commit(&format!("DELETE FROM {new} WHERE {is_archived}"));
        let first = shop.db.rows(&format!("SELECT id FROM {table} WHERE id <= 2"));
        assert_eq!(first, json!([[1]]));
    });
}

fn a_table_may_have_a_dot_in_its_name(engine: Engine) {
    let table = engine.pick(r#""core.user""#, r#""core.user""#, "`core.user`");
    let shop = Shop::new(engine)
        .after(&format!(
            "CREATE TABLE {table} (id integer PRIMARY KEY, name varchar(9), email varchar(40));
             INSERT INTO {table} VALUES (1, 'Ada', 'ada.s3cr3t')"
        ))
        .with("mask = ['*.email']")
        .writable();
    let listing = shop.tables().has("core.user").json();
    let mut names = listing["tables"].as_array().unwrap().iter().filter_map(|name| name.as_str());
    shop.describe(names.find(|name| name.contains("core.user")).unwrap()).has("email").ok();
    assert_eq!(shop.query(&format!("SELECT * FROM {table}")).rows(), json!([[1, "Ada", MASKED]]));
    shop.commit(&format!("UPDATE {table} SET name = 'Bo' WHERE id = 1"));
    assert_eq!(shop.db.value(&format!("SELECT name FROM {table}")), "Bo");

    let fresh = shop.initialised();
    let answer = fresh.serve().query(&format!("SELECT id, email FROM {table}"));
    assert_eq!(answer.rows(), json!([[1, MASKED]]));
}
