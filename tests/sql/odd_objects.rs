//! An object that is broken or cannot be decoded affects only itself.

use leine_testkit::{Engine, Postgres};
use serde_json::json;

use super::shop::{MASKED, Shop, check_each};

on_variants! {
    all: [a_broken_object_affects_only_itself],
    postgres: [a_byte_without_a_character_affects_only_its_object],
}

#[track_caller]
fn assert_the_rest_works(shop: Shop) {
    // A wildcard makes Leine look at the columns of every table.
    let shop = shop.with("mask = ['*.email']");
    let (ada, masked) =
        ("SELECT * FROM customers WHERE id = 1", json!([[1, "Ada", MASKED, "pro"]]));
    shop.query("SELECT * FROM odd");
    shop.describe("odd");
    shop.assert_reads(&["SELECT * FROM orders"]);
    assert_eq!(shop.query(ada).rows(), masked);
    shop.tables().has("customers").has("orders").ok();
    shop.describe("orders").has("customer_id").ok();
    assert_eq!(shop.initialised().serve().query(ada).rows()[0][2], MASKED);
}

fn a_broken_object_affects_only_itself(engine: Engine) {
    const OVER_A_DROPPED_TABLE: &str =
        "CREATE TABLE gone (id integer); CREATE VIEW odd AS SELECT id FROM gone; DROP TABLE gone";
    let oddities: &[&str] = engine.pick(
        &[
            OVER_A_DROPPED_TABLE,
            "CREATE VIEW odd AS SELECT of_the_application(id) AS id FROM orders",
            "CREATE VIEW odd AS SELECT * FROM other; CREATE VIEW other AS SELECT * FROM odd",
            "PRAGMA writable_schema = on; INSERT INTO sqlite_schema VALUES
                 ('table', 'odd', 'odd', 0, 'CREATE VIRTUAL TABLE odd USING missing(a)')",
            "CREATE TABLE odd (a text DEFAULT 'X'); PRAGMA writable_schema = on;
             UPDATE sqlite_schema SET sql = replace(sql, 'X', CAST(x'98' AS text)) WHERE name = 'odd'",
        ],
        &[
            "CREATE MATERIALIZED VIEW odd AS SELECT id FROM orders WITH NO DATA",
            "CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
             CREATE FOREIGN TABLE odd (id integer) SERVER nowhere",
            "CREATE TABLE odd ()",
        ],
        &[
            OVER_A_DROPPED_TABLE,
            "CREATE DEFINER = departed VIEW odd AS SELECT id FROM orders",
            "CREATE FUNCTION gone() RETURNS integer DETERMINISTIC RETURN 1;
             CREATE VIEW odd AS SELECT gone() AS id; DROP FUNCTION gone",
        ],
    );
    check_each(oddities, |oddity| assert_the_rest_works(Shop::new(engine).after(oddity)));
}

/// WIN1251 has no character at 0x98, so the server fails whenever it has to send that byte as UTF-8.
fn a_byte_without_a_character_affects_only_its_object(_: Engine) {
    let oddities = [
        r"CREATE TABLE odd (id integer); COMMENT ON TABLE odd IS E'\x98'",
        r"CREATE TABLE odd (id integer); COMMENT ON COLUMN odd.id IS E'\x98'",
        r"CREATE TABLE odd (a text DEFAULT E'\x98')",
        r"CREATE TYPE mood AS ENUM (E'\x98'); CREATE TABLE odd (a mood)",
        r"DO $$ BEGIN EXECUTE format('CREATE TABLE odd (%I integer)', E'a\x98'); END $$",
        r"DO $$ BEGIN EXECUTE format('CREATE TABLE %I (id integer)', E'odd\x98'); END $$",
    ];
    check_each(oddities, |oddity| {
        assert_the_rest_works(Shop::on(Postgres::shared().database_in("WIN1251")).after(oddity));
    });
}
