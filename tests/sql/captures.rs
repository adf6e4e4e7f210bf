//! Statements that try to reach through a view, a type or an error to what is not granted.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{SECRET, Shop, check_each};

on_variants! {
    all: [the_and_of_a_range_starts_no_test],
    sqlite: [a_view_takes_no_name_from_the_statement, a_language_column_is_a_column],
    postgres: [nothing_looks_names_up_in_the_catalog, a_join_by_name_hashes_no_value, joint_statistics_give_no_estimates],
    mysql: [an_alias_says_nothing_about_a_database, a_search_weighs_no_hidden_row, an_outer_join_hides_no_zero_date, an_alias_keeps_its_case],
}

fn the_and_of_a_range_starts_no_test(engine: Engine) {
    let shop = Shop::new(engine);
    shop.query("SELECT id FROM customers WHERE 'a' BETWEEN NULL AND email IS NULL")
        .refused("masked-column");
    shop.assert_reads(&["SELECT id FROM customers WHERE id BETWEEN 1 AND (3) AND email IS NULL"]);
}

fn a_view_takes_no_name_from_the_statement(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            r#"CREATE TABLE documents (is_open boolean, seen text, body text);
               INSERT INTO documents VALUES (1, 'public', 'hi'), (0, 'private', 's3cr3t');
               CREATE VIEW opened AS SELECT body FROM documents WHERE is_open = true;
               CREATE VIEW shown AS SELECT "body" FROM documents WHERE "seen" = "public";
               CREATE VIEW above AS SELECT * FROM shown;
               CREATE VIEW kinds AS SELECT "email" AS kind"#,
        )
        .with("read = ['customers', 'opened', 'shown', 'above', 'kinds']")
        .writable();
    check_each([r#"AS "true""#, "true", "'true'"], |alias| {
        let sql = format!(
            "SELECT 0 {alias}, j.value FROM json_each((SELECT json_group_array(body) FROM opened)) j"
        );
        shop.query(&sql).refused("syntax");
    });
    shop.assert_reads(&["SELECT true, (SELECT body FROM opened) WHERE 1 = true"]);
    for view in ["shown", "above"] {
        let sql = format!(
            "SELECT (SELECT group_concat(body) FROM {view}) FROM (SELECT 'private' AS public)"
        );
        assert_eq!(shop.query(&sql).rows(), json!([["hi"]]));
    }
    let kind = shop.query("SELECT (SELECT kind FROM kinds) FROM customers WHERE id = 1");
    assert_eq!(kind.rows(), json!([["email"]]));
    shop.propose("UPDATE customers SET name = (SELECT kind FROM kinds) WHERE id = 1")
        .lacks(SECRET)
        .ok();
}

fn a_language_column_is_a_column(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE VIRTUAL TABLE words USING fts4(name, content=customers, languageid=email)");
    shop.query("SELECT email FROM words").refused("masked-column");
}

fn nothing_looks_names_up_in_the_catalog(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE VIEW homes AS SELECT id, tableoid::regclass AS home FROM orders; CREATE TABLE notes (id serial, n bigint)")
        .with("read = ['homes', 'notes']")
        .writable();
    shop.assert_refuses(
        &["function"],
        &[
            "SELECT currval('salaries')",
            "SELECT id FROM homes WHERE home IN ('salaries', 'orders')",
            "SELECT * FROM homes UNION ALL VALUES (1, 1259)",
        ],
    );
    shop.assert_reads(&["SELECT id, home FROM homes", "SELECT * FROM homes"]);
    shop.commit(
        "INSERT INTO notes (n) VALUES (1); INSERT INTO notes (n) VALUES (currval('notes_id_seq'))",
    );
}

fn a_join_by_name_hashes_no_value(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE people AS SELECT i AS id, md5(i::text) AS email FROM generate_series(1, 2000) i; ANALYZE people")
        .with("stand_in = ['people.email']");
    let join = "SELECT count(*) FROM people a JOIN people b USING (email)";
    shop.explain(join).lacks("Nested Loop").ok();
    shop.db.execute("CREATE INDEX ON people (email)");
    shop.explain(join).lacks("Hash Join").ok();
    shop.assert_reads(&[join]);
}

fn joint_statistics_give_no_estimates(engine: Engine) {
    let shop = Shop::new(engine);
    shop.explain("SELECT id FROM customers WHERE plan = 'pro'").has("rows=");
    shop.db.execute("CREATE STATISTICS ties ON plan, email FROM customers");
    shop.explain("SELECT id FROM customers WHERE plan = 'pro'").lacks("rows=").ok();
}

fn an_alias_says_nothing_about_a_database(engine: Engine) {
    let shop = Shop::new(engine).with("read = ['customers']");
    let name = shop.db.name();
    for column in ["salaries", "nonesuch"] {
        shop.assert_reads(&[&format!("SELECT {name}.{column} FROM (SELECT 1 AS {column}) {name}")]);
    }
}

fn a_search_weighs_no_hidden_row(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE tickets (id integer, is_open integer, body text, FULLTEXT (body));
             CREATE VIEW opened AS SELECT id, body FROM tickets WHERE is_open = 1",
        )
        .with("read = ['opened']");
    shop.assert_refuses(
        &["not-granted"],
        &[
            "SELECT MATCH (body) AGAINST ('a') FROM opened",
            "SELECT MATCH id, body AGAINST ('a') FROM opened",
        ],
    );
}

fn an_outer_join_hides_no_zero_date(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE births (id integer, born date NOT NULL);
             CREATE VIEW joined AS SELECT o.id, born FROM orders o LEFT JOIN births USING (id);
             CREATE VIEW unborn AS SELECT id FROM joined WHERE born IS NULL",
        )
        .with("mask = ['births.born']");
    shop.query("SELECT * FROM unborn").refused("masked-column");
}

fn an_alias_keeps_its_case(engine: Engine) {
    let sql = "SELECT (SELECT upper(c.email) FROM (SELECT 'a' AS email) C) FROM customers c";
    Shop::new(engine).query(sql).refused("masked-column");
}
