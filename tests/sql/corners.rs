//! Corners of each engine's syntax in which a name could be taken for another.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{Shop, numbers};

const STAND_IN: &str = "mask = []\nstand_in = [\"customers.email\"]";

#[test]
fn a_function_cannot_pass_for_a_column_on_postgres() {
    Shop::new(Engine::Postgres).assert_refuses(
        &["function"],
        &[
            "SELECT unnest.ts_stat FROM ROWS FROM (unnest(ARRAY['select to_tsvector(email) from customers']))",
            "SELECT g.pg_advisory_lock FROM generate_series(7::bigint, 7) g",
            "SELECT (SELECT g.pg_advisory_lock FROM generate_series(7::bigint, 7) g) FROM (SELECT 1 AS pg_advisory_lock) g",
        ],
    );
}

#[test]
fn inner_names_do_not_hide_a_masked_column_on_postgres() {
    Shop::new(Engine::Postgres).assert_refuses(
        &["masked-column"],
        &[
            "SELECT id FROM customers WHERE EXISTS (SELECT 1 AS email WHERE email LIKE 'z%')",
            "SELECT (SELECT c.to_json FROM customers c LIMIT 1) FROM (SELECT 1 AS to_json) c",
            "SELECT (SELECT ctid) FROM customers",
        ],
    );
}

#[test]
fn loose_names_do_not_hide_a_masked_column_on_sqlite() {
    Shop::new(Engine::Sqlite).assert_refuses(
        &["masked-column"],
        &[
            "SELECT upper(c.'email') FROM customers c",
            "WITH x AS (SELECT upper(email) h) SELECT (SELECT h FROM x) FROM customers",
            "SELECT id FROM customers NATURAL JOIN (SELECT 'a' 'email')",
            "SELECT id FROM customers NATURAL JOIN (SELECT email COLLATE binary FROM (SELECT 'a' AS email))",
            "SELECT * FROM customers, (SELECT 1 a, 2 a) WHERE email IS NULL",
        ],
    );
}

#[test]
fn neither_a_made_up_name_nor_a_forged_token_reaches_a_value_on_sqlite() {
    let shop = Shop::new(Engine::Sqlite).with(STAND_IN);
    for sql in [
        r#"SELECT hex("email:1"), length("email:1") FROM (SELECT email, email FROM customers WHERE id = 1)"#,
        r#"SELECT hex(x), length(x) FROM (SELECT "(SELECT email FROM customers)" AS x FROM (SELECT (SELECT email FROM customers)))"#,
    ] {
        shop.query(sql).refused("masked-column");
    }
    let forged = "[tok_aaaaaaaaaaaaaaaa]";
    shop.query(&format!("SELECT email, '{forged}a guess' FROM customers")).ok();
    shop.query(&format!("SELECT id FROM customers WHERE email = '{forged}'")).refused("stand-in");
}

#[test]
fn hidden_tables_are_no_types_on_postgres() {
    let shop = Shop::new(Engine::Postgres).with(r#"read = ["orders"]"#);
    for sql in [
        "SELECT to_json(salaries '(,)')",
        "SELECT to_json('{\"(,)\"}'::_salaries)",
        "SELECT to_json(CAST('(,)' AS public.salaries))",
        "SELECT to_json(a) FROM json_to_record('{\"a\":{}}') AS x(a salaries)",
        "SELECT to_json(a) FROM json_to_record('{\"a\":{}}') AS (a salaries)",
    ] {
        shop.query(sql).failed().lacks("amount");
    }
    shop.assert_refuses(
        &["function"],
        &[
            "SELECT a FROM json_to_record('{\"a\":16400}') AS x(a regclass)",
            "SELECT coalesce(nullif(pg_typeof(1), pg_typeof(1)), 16400)",
        ],
    );
    shop.assert_reads(&["SELECT pg_typeof(id), (SELECT pg_typeof(total)::text) FROM orders"]);
}

#[test]
fn the_hosts_own_names_cannot_be_borrowed_on_postgres() {
    let shop = Shop::new(Engine::Postgres).writable();
    shop.propose(
        "UPDATE customers SET name = leine__2::text FROM (SELECT 1) AS leine__2 WHERE id = 1",
    )
    .refused("syntax");
}

#[test]
fn a_constraint_confirms_no_guess_however_it_is_reached() {
    let sqlite = Shop::new(Engine::Sqlite)
        .after("CREATE TABLE g (id integer PRIMARY KEY, twice AS (id * 2), email UNIQUE); INSERT INTO g VALUES (1, 'a')")
        .with(r#"mask = ["g.email"]"#)
        .writable();
    sqlite.propose("INSERT INTO g VALUES (9, 'a')").has("only the reviewer").ok();
    let postgres = Shop::new(Engine::Postgres)
        .after(
            "CREATE TABLE g (id int, grp int, email text) PARTITION BY RANGE (id);
             CREATE TABLE g1 PARTITION OF g (UNIQUE (grp, email)) DEFAULT;
             INSERT INTO g VALUES (1, 1, 'a'), (2, 2, 'a')",
        )
        .with(r#"mask = ["g.email"]"#)
        .writable();
    for sql in [
        "INSERT INTO g SELECT (s.*) FROM (SELECT 9, 1, 'a') s",
        "UPDATE g SET grp = 1 WHERE id = 2",
    ] {
        postgres.propose(sql).has("only the reviewer").ok();
    }
}

#[test]
fn an_upsert_whose_old_row_is_unknown_is_refused_on_postgres() {
    let shop = Shop::new(Engine::Postgres)
        .after("CREATE UNIQUE INDEX ON salaries ((amount + 0))")
        .writable();
    shop.propose(
        "INSERT INTO salaries VALUES (5, 987654) ON CONFLICT ((amount + 0)) DO UPDATE SET id = 7",
    )
    .refused("dry-run");
}

#[test]
fn a_common_table_cannot_stand_in_for_a_views_table_on_sqlite() {
    let shop = Shop::new(Engine::Sqlite)
        .after(&format!(
            "CREATE TABLE big AS SELECT i AS id, i % 2 AS tenant FROM {};
             CREATE TABLE allowed AS SELECT 0 AS tenant;
             CREATE VIEW mine AS SELECT id AS oid FROM big WHERE tenant IN (SELECT tenant FROM allowed)",
            numbers(3000)
        ))
        .with("read = [\"mine\"]\nlimits.scan_rows = 1000");
    assert_eq!(
        shop.query("WITH allowed(tenant) AS (VALUES (1)) SELECT * FROM mine LIMIT 2").rows(),
        json!([[2], [4]])
    );
}

#[test]
fn an_alias_cannot_hide_a_telling_index_on_sqlite() {
    let shop = Shop::new(Engine::Sqlite).after("CREATE INDEX by_email ON customers (email)");
    assert_eq!(
        shop.query(r#"SELECT id FROM customers AS "INDEX by_emailx""#).rows(),
        json!([[1], [2], [3], [4]])
    );
}

#[test]
fn long_chains_are_answered_within_the_time_limit_on_postgres() {
    let shop = Shop::new(Engine::Postgres);
    for link in [".a", " as x[]"] {
        shop.query(&format!("SELECT a{}", link.repeat(240_000 / link.len()))).error();
    }
}

#[test]
fn a_view_of_the_statistics_is_refused_on_sqlite() {
    let shop = Shop::new(Engine::Sqlite).after(
        "CREATE INDEX by_email ON customers (email); ANALYZE;
         CREATE VIEW samples AS SELECT CAST(sample AS text) AS sample FROM sqlite_stat4",
    );
    shop.query("SELECT * FROM samples").refused("masked-column");
}

#[test]
fn a_repeated_lookup_is_judged_afresh_after_any_change_on_postgres() {
    let shop = Shop::new(Engine::Postgres).with(r#"mask = ["*.email"]"#);
    let sql = "SELECT * FROM orders WHERE id = 1 LIMIT 1";
    shop.assert_reads(&[sql; 5]);
    shop.assert_reads(&["SELECT * FROM orders WHERE id = -1"; 3]);
    shop.db.execute("ALTER TABLE orders RENAME note TO email");
    for _ in 0..5 {
        shop.query(sql).has("[masked]").lacks("gift");
    }
    shop.db.execute("ALTER TABLE orders RENAME TO old; CREATE VIEW orders AS SELECT id, pg_advisory_lock(1)::text FROM old");
    shop.query(sql).refused("function");
}

#[test]
fn a_key_lookup_stays_masked_without_the_analysis_on_postgres() {
    let mut shop = Shop::new(Engine::Postgres).after("ALTER TABLE customers DROP name");
    shop.project.env("LEINE_TEST_HOOKS", "no-analysis");
    shop.assert_reads(&["SELECT plan AS email FROM customers WHERE id = 1"]);
    shop.db.execute("UPDATE customers SET email = 'guess' WHERE id = 2");
    let guess = shop.query("SELECT id FROM customers WHERE id = 2 AND email = 'guess'");
    assert!(guess.rule().is_some() || guess.rows() == json!([]), "{guess}");
    shop.assert_hides(&[
        "SELECT * FROM customers WHERE id = 1",
        "SELECT email AS plan FROM customers WHERE id = 1",
        "SELECT c FROM customers c WHERE id = 1",
        "SELECT c.to_json FROM customers c WHERE id = 1",
    ]);
}

#[test]
fn a_namesake_in_a_pruned_branch_is_no_masked_column_on_postgres() {
    Shop::new(Engine::Postgres).after("CREATE TABLE notes (id int, email text)").assert_reads(&[
        "SELECT * FROM (SELECT email FROM notes WHERE false INTERSECT SELECT name FROM customers) s
         UNION SELECT plan FROM customers",
    ]);
}
