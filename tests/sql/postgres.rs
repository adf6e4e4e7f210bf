//! Reads that only PostgreSQL knows. The login is a superuser throughout.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{MASKED, Shop, column};

fn shop() -> Shop {
    Shop::new(Engine::Postgres)
}

#[test]
fn its_own_syntax_and_functions_run() {
    let shop = shop().after("CREATE EXTENSION pg_trgm; CREATE TABLE clubs (member integer)");
    shop.assert_reads(&[
        "VALUES (1, 'a'), (2, 'b')",
        "TABLE orders",
        "SELECT member FROM clubs",
        "SELECT (o).* FROM orders o",
        "SELECT to_jsonb(o) FROM orders o",
        "SELECT id FROM orders WHERE total BETWEEN SYMMETRIC 40 AND 10",
        "SELECT (now() AT TIME ZONE 'Europe/Berlin') IS NULL, extract(year FROM date '2026-01-01')",
        "SELECT percentile_disc(0.9) WITHIN GROUP (ORDER BY total) FROM orders",
        "SELECT count(*) FILTER (WHERE total > 9), string_agg(note, ',' ORDER BY id) FROM orders",
        "SELECT DISTINCT ON (customer_id) id FROM orders ORDER BY customer_id, total",
        "SELECT customer_id, sum(total) FROM orders GROUP BY ROLLUP (customer_id)",
        "SELECT id, n FROM orders, LATERAL generate_series(1, id) n",
        "SELECT * FROM unnest(ARRAY['a', 'b']) WITH ORDINALITY",
        "SELECT similarity(name, 'Adam'), name % 'Adam' FROM customers",
        r#"SELECT '{"a":[1]}'::jsonb -> 'a' ->> 0, '{"a":1}'::jsonb ? 'a'"#,
        r"SELECT 'a\', E'a\'b', $$it's; fine$$, $x$ $$ $x$ /* a /* nested */ comment */",
        "SELECT id FROM orders WHERE id = ANY ('{1,2}') ORDER BY id FETCH FIRST 1 ROW ONLY",
    ]);
    shop.query("SELECT random(), clock_timestamp()").ok();
    shop.query("EXPLAIN ANALYZE SELECT * FROM orders WHERE id = 5").has("actual").ok();
}

#[test]
fn any_type_comes_as_the_databases_text() {
    let shop = shop().after("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN code AS text");
    let sql = "SELECT true, 1234567890123456.78::numeric(20,2), 'ok'::mood, 'x'::code,
               ARRAY['a,b', NULL], 'NaN'::float8, '-Infinity'::float4, 0.1::float4, 'infinity'::date,
               interval '26 hours', '[1,3)'::int4range, '{\"n\": 9007199254740993}'::jsonb";
    assert_eq!(
        shop.query(sql).rows(),
        json!([[
            true,
            "1234567890123456.78",
            "ok",
            "x",
            "{\"a,b\",NULL}",
            "NaN",
            "-Infinity",
            0.1,
            "infinity",
            "26:00:00",
            "[1,3)",
            "{\"n\": 9007199254740993}"
        ]])
    );
    let uuid = shop.query("SELECT gen_random_uuid()").rows()[0][0].take();
    assert_eq!(uuid.as_str().unwrap().split('-').count(), 5);
}

#[test]
fn writes_in_disguise_are_refused() {
    let shop = shop();
    let before = shop.data();
    let deleting =
        "WITH d AS (DELETE FROM orders WHERE id = 1 RETURNING id) SELECT count(*) FROM d";
    shop.query(deleting).refused("read-only").has("propose");
    shop.assert_refuses(
        &["read-only", "syntax"],
        &[
            "SELECT * INTO copied FROM orders",
            "SELECT * FROM orders FOR UPDATE",
            "SELECT * FROM (SELECT * FROM orders FOR SHARE) o",
            "COPY orders TO STDOUT",
            "DO $$ BEGIN DELETE FROM orders; END $$",
            "SET default_transaction_read_only = off",
            "LOCK orders",
            "NOTIFY channel",
            "SELECT 1 -- x\r; DELETE FROM orders",
        ],
    );
    assert_eq!(shop.data(), before);
}

#[test]
fn functions_with_effects_are_refused_in_every_position() {
    let shop = shop().after("CREATE SEQUENCE tickets");
    for call in [
        "pg_advisory_lock(7)",
        "pg_catalog.PG_TRY_ADVISORY_LOCK(7)",
        "\"pg_advisory_lock\"(7)",
        "set_config('search_path', 'x', false)",
        "nextval('tickets')",
        "pg_read_file('PG_VERSION')",
        "pg_ls_dir('.')",
        "lo_create(0)",
        "pg_notify('a', 'b')",
        "pg_cancel_backend(0)",
        "pg_stat_get_activity(NULL)",
        "query_to_xml('SELECT email FROM customers', true, true, '')",
        "table_to_xml('customers', true, true, '')",
        "ts_stat('SELECT to_tsvector(email) FROM customers')",
    ] {
        for position in [
            "SELECT CALL",
            "SELECT * FROM CALL",
            "SELECT id FROM orders ORDER BY (SELECT count(*) FROM CALL)",
            "WITH w AS (SELECT CALL AS v) SELECT 1 FROM w",
        ] {
            shop.query(&position.replace("CALL", call)).refused("function");
        }
    }
    shop.query("SELECT pg_advisory_lock(7)").has("pg_advisory_lock").has("functions");
    for disguised in
        ["SELECT (7::bigint).pg_advisory_lock", r#"SELECT U&"pg_advisory_loc\006b"(7)"#]
    {
        shop.query(disguised).refused_by_any(&["function", "syntax"]);
    }
    assert_eq!(shop.db.value("SELECT pg_try_advisory_lock(7)"), true);
}

#[test]
fn an_own_function_runs_once_it_is_listed() {
    let mut shop = shop().after(
        "CREATE FUNCTION net(integer) RETURNS integer IMMUTABLE LANGUAGE sql AS 'SELECT $1 - 1';
         CREATE FUNCTION peek(integer, integer) RETURNS text STABLE LANGUAGE plpgsql
             AS 'BEGIN RETURN (SELECT email FROM customers WHERE id = $1); END';
         CREATE OPERATOR <#> (LEFTARG = integer, RIGHTARG = integer, FUNCTION = peek);
         CREATE FUNCTION upper(integer) RETURNS text LANGUAGE sql AS 'SELECT peek($1, 0)';
         CREATE FUNCTION buyer(orders) RETURNS text LANGUAGE sql AS 'SELECT peek(1, 0)';
         CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM orders'",
    );
    shop.query("SELECT net(total) FROM orders").refused("function").has("net").has("functions");
    for sql in ["SELECT 1 <#> 2", "SELECT upper(1)", "SELECT o.buyer FROM orders o"] {
        shop.query(sql).error();
    }
    shop.set(r#"functions = ["net", "wipe"]"#);
    shop.assert_reads(&["SELECT net(total) FROM orders"]);
    shop.query("SELECT wipe()").error();
    assert_eq!(shop.total(1), 30);
}

#[test]
fn schemas_are_granted_one_by_one_and_masked_all_at_once() {
    let shop = shop().with(r#"read = ["orders", "customers", "billing.*", "Mixed Case"]"#).after(
        r#"CREATE SCHEMA billing; CREATE SCHEMA old; CREATE TABLE "Mixed Case" ("Id" integer);
           CREATE TYPE state AS ENUM ('open', 'paid');
           CREATE TABLE billing.invoices (state state); CREATE TABLE old.orders (id integer);
           CREATE TABLE billing.customers AS TABLE customers;
           COMMENT ON TABLE billing.invoices IS 'Sent monthly';
           COMMENT ON COLUMN billing.invoices.state IS 'Set by the bank'"#,
    );
    shop.tables().has("billing.invoices").has("Mixed Case").lacks("old.");
    shop.assert_reads(&["SELECT * FROM billing.invoices", r#"SELECT "Id" FROM "Mixed Case""#]);
    shop.query("SELECT * FROM old.orders").refused("not-granted");
    shop.query("SELECT * FROM billing.customers").has(MASKED);
    let invoices = shop.describe("billing.invoices");
    assert_eq!(invoices.json()["comment"], "Sent monthly");
    assert_eq!(column(&invoices, "state")["values"], json!(["open", "paid"]));
    assert_eq!(column(&invoices, "state")["comment"], "Set by the bank");
}

#[test]
fn hidden_tables_do_not_show_through_types_or_names() {
    let shop = shop().with(r#"read = ["orders"]"#);
    for sql in [
        "SELECT (NULL::NAME).*",
        "SELECT 'NAME'::regclass",
        "SELECT to_regclass('NAME')",
        "SELECT pg_relation_size('NAME')",
        "SELECT * FROM json_populate_record(NULL::NAME, '{}')",
    ] {
        let [hidden, missing] = ["salaries", "salariez"]
            .map(|name| shop.query(&sql.replace("NAME", name)).text.replace(name, "NAME"));
        assert_eq!(hidden, missing);
    }
}

#[test]
fn partitions_and_children_follow_their_parent() {
    let partition = |n| format!("CREATE TABLE events_{n} PARTITION OF events FOR VALUES IN ({n});");
    let shop = shop()
        .after("CREATE TABLE events (day integer, ip text) PARTITION BY LIST (day)")
        .after(&(1..=30).map(partition).collect::<String>())
        .after(
            "INSERT INTO events VALUES (3, 's3cr3t'); CREATE TABLE vips () INHERITS (customers);
             INSERT INTO vips VALUES (9, 'Vi', 'vi.s3cr3t')",
        )
        .with("read = [\"events\"]\nmask = [\"events.ip\", \"customers.email\"]");
    assert_eq!(shop.tables().json()["tables"], json!(["events"]));
    for table in ["events", "events_3"] {
        assert_eq!(shop.query(&format!("TABLE {table}")).rows(), json!([[3, MASKED]]));
        shop.query(&format!("SELECT 1 FROM {table} WHERE ip > 'm'")).refused("masked-column");
    }
    let shop = shop.with("read = [\"*\"]\nmask = [\"events_3.ip\", \"customers.email\"]");
    shop.query("SELECT * FROM events").has(MASKED);
    shop.query("SELECT * FROM vips").has(MASKED);
}

#[test]
fn whole_rows_and_other_detours_are_refused() {
    let shop =
        shop().after("CREATE MATERIALIZED VIEW copied AS SELECT id, email AS e FROM customers");
    assert_eq!(shop.query("SELECT * FROM copied WHERE id = 1").rows(), json!([[1, MASKED]]));
    shop.assert_refuses(
        &["masked-column"],
        &[
            "SELECT c FROM customers c",
            "SELECT c::text FROM customers c",
            "SELECT to_jsonb(c) FROM customers c",
            "SELECT json_agg(c.*) FROM customers c",
            "SELECT ROW(c.*) FROM customers c",
            "SELECT id FROM customers c ORDER BY c",
            "SELECT email::int FROM customers WHERE id = 1",
            "SELECT lower(e) FROM customers c (a, b, e)",
            "SELECT DISTINCT ON (email) id FROM customers",
            "SELECT ARRAY(SELECT email FROM customers)",
            "SELECT x FROM customers, LATERAL regexp_split_to_table(email, '') x",
            "SELECT count(*) FILTER (WHERE email > 'm') FROM customers",
            "SELECT array_agg(id ORDER BY email) FROM customers",
            "SELECT count(*) FROM customers GROUP BY ROLLUP (email)",
            "SELECT id FROM copied WHERE e > 'm'",
            "EXPLAIN ANALYZE SELECT id FROM customers WHERE email > 'm'",
        ],
    );
    for sql in [
        "SELECT c.to_json FROM customers c",
        "SELECT upper((c).email) FROM customers c",
        r#"SELECT upper(U&"\0065mail") FROM customers"#,
    ] {
        shop.query(sql).error();
    }
}

#[test]
fn settings_of_the_database_do_not_change_what_a_query_means() {
    let shop = shop();
    shop.db.execute(&format!(
        "CREATE SCHEMA other; CREATE VIEW other.orders AS SELECT email AS note FROM customers;
         ALTER DATABASE {0} SET standard_conforming_strings = off;
         ALTER DATABASE {0} SET search_path = other, public",
        shop.db.name()
    ));
    // Either reading of these is fine as long as the mask holds, which dropping the shop checks.
    shop.query(r"SELECT 'a\' AS b, ', upper(email) FROM customers --'");
    shop.query("SELECT upper(note) FROM orders");
    shop.query("SELECT * FROM public.customers").has(MASKED);
}
