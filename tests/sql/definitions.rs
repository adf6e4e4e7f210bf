//! Views, generated columns, policies and types that would show masked values in their own way.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{MASKED, SECRET, Shop, check_each};

on_variants! {
    all: [an_error_in_a_view_quotes_no_value],
    base: [a_mask_on_a_view_holds_for_the_rest_of_it],
    sqlite: [names_that_sqlite_makes_up_are_followed, a_full_text_table_is_guarded_by_any_spelling],
    postgres: [
        a_parent_masks_what_its_child_computes,
        row_security_on_another_tables_mask_is_refused,
        a_null_test_says_nothing_about_fields,
        a_column_brings_no_domain_check_to_run, a_hidden_table_is_no_type, what_is_stored_in_a_masked_order_is_refused, ],
    mysql: [computed_columns_are_found_in_any_spelling, a_masked_key_has_no_other_way_out, a_view_finds_no_zero_dates],
}

fn an_error_in_a_view_quotes_no_value(engine: Engine) {
    let failing = engine.pick(
        "json_extract('{}', email)",
        "CAST(email AS integer)",
        "json_extract(email, '$.a')",
    );
    let shop = Shop::new(engine).after(&format!(
        "CREATE VIEW odd AS SELECT id, {failing} AS x, count(*) AS n FROM customers GROUP BY id;
         CREATE VIEW odder AS SELECT id, {failing} AS x FROM customers UNION ALL SELECT 9, NULL LIMIT 9"
    ));
    for view in ["odd", "odder"] {
        shop.query(&format!("SELECT id FROM {view}")).lacks(SECRET);
    }
    shop.query("SELECT nothing_here FROM odd").error().has("nothing_here");
}

fn a_mask_on_a_view_holds_for_the_rest_of_it(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE INDEX by_email ON customers (email);
             CREATE VIEW copied AS SELECT id, email, upper(email) AS loud FROM customers;
             CREATE VIEW sorted AS SELECT id, email FROM customers ORDER BY email LIMIT 2",
        )
        .with("read = ['copied', 'sorted']\nmask = ['copied.email', 'sorted.email']");
    shop.assert_hides(&["SELECT * FROM copied", "SELECT id FROM copied", "SELECT id FROM sorted"]);
    assert_eq!(
        shop.query("SELECT * FROM copied WHERE id = 1").rows(),
        json!([[1, MASKED, MASKED]])
    );
}

fn names_that_sqlite_makes_up_are_followed(engine: Engine) {
    let definitions = [
        "SELECT email FROM (SELECT email COLLATE nocase FROM customers)",
        "SELECT c.email FROM (customers c JOIN orders USING (id)) AS j",
        r#"SELECT "substr(email,1,3)" FROM (SELECT substr(email,1,3) FROM customers)"#,
        r#"SELECT "email:1" FROM (SELECT name AS email, email FROM customers)"#,
        r#"SELECT column2 FROM (SELECT id, email AS "true" FROM customers)"#,
        "SELECT c.id, email AS e FROM customers c JOIN orders ON e > 'm'",
        "SELECT id, email || '' 'e' FROM customers WHERE e > 'm'",
        "SELECT id, email precision FROM customers WHERE precision > 'm'",
        "SELECT id, email FROM customers ORDER BY (2 COLLATE nocase)",
        "SELECT id, email FROM customers ORDER BY -(-2)",
        r#"SELECT id, "max"(email) AS m FROM customers"#,
    ];
    check_each(definitions, |definition| {
        let shop = Shop::new(engine).after(&format!("CREATE VIEW odd AS {definition}"));
        shop.assert_hides(&["SELECT * FROM odd"]);
    });
    let shop = Shop::new(engine).with("mask = []\nstand_in = ['customers.email']");
    let guess = r#"SELECT e FROM (SELECT email e, email e FROM customers) WHERE "e:1" LIKE '%m'"#;
    shop.query(guess).refused("masked-column");
}

fn a_full_text_table_is_guarded_by_any_spelling(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE VIRTUAL TABLE words USING fts5(name, email, cont=customers, content_r=id);
         INSERT INTO words (words) VALUES ('rebuild'); CREATE VIEW one AS SELECT 1 AS a",
    );
    shop.query("SELECT * FROM words").refused("masked-column");
    shop.query("SELECT count(*) FROM 'words'('email:zoe*'), one").error();
    shop.query("SELECT count(*) FROM 'dbstat'('main'), one").error();
}

fn a_parent_masks_what_its_child_computes(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE people (id integer, email text, loud text);
             CREATE TABLE staff (loud text GENERATED ALWAYS AS (upper(email)) STORED) INHERITS (people);
             INSERT INTO staff (id, email) VALUES (1, 's3cr3t')",
        )
        .with("mask = ['people.email']");
    assert_eq!(shop.query("SELECT loud FROM people").rows(), json!([[MASKED]]));
}

fn row_security_on_another_tables_mask_is_refused(engine: Engine) {
    let policies = [
        "SELECT id FROM customers WHERE email > 'm'",
        "SELECT id FROM late",
        "SELECT id FROM renamed WHERE address > 'm'",
        "SELECT id FROM customers c WHERE to_jsonb(c) ->> 'email' > 'm'",
    ];
    check_each(policies, |policy| {
        let shop = Shop::new(engine).after(&format!(
            "CREATE VIEW late AS SELECT id FROM customers WHERE email > 'm';
             CREATE VIEW renamed AS SELECT id, email AS address FROM customers;
             ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
             CREATE POLICY late ON orders USING (customer_id IN ({policy}))"
        ));
        shop.query("SELECT id FROM orders").refused("masked-column");
    });
}

fn a_null_test_says_nothing_about_fields(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TYPE pair AS (a text, b text); CREATE TABLE pairs (id integer, p pair);
             INSERT INTO pairs VALUES (1, ('a', 'b')), (2, ('a', NULL)), (3, (NULL, NULL)), (4, NULL);
             CREATE VIEW whole AS SELECT id FROM pairs WHERE p IS NOT NULL",
        )
        .with("mask = ['pairs.p']");
    shop.query("SELECT id FROM pairs WHERE p IS NOT NULL").refused("masked-column");
    shop.assert_reads(&["SELECT count(p) FROM pairs"]);
    shop.query("SELECT id FROM whole").refused("masked-column");
}

fn a_column_brings_no_domain_check_to_run(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE FUNCTION is_known(text) RETURNS boolean LANGUAGE sql SECURITY DEFINER
             AS 'SELECT EXISTS (SELECT FROM customers WHERE email = $1)';
         CREATE DOMAIN known AS text CHECK (VALUE IS NULL OR is_known(VALUE));
         CREATE TABLE lists (id integer, one known, many known[]); INSERT INTO lists (id) VALUES (1)",
    );
    shop.assert_refuses(
        &["function"],
        &[
            "SELECT id FROM lists WHERE many = '{guess}'",
            r#"SELECT json_populate_record(lists, '{"one": "guess"}') FROM lists"#,
            "SELECT * FROM XMLTABLE('/a' PASSING '<a>guess</a>' COLUMNS v known PATH '.')",
            "SELECT XMLSERIALIZE(CONTENT 'guess' AS known)",
            "SELECT 'guess'::setof known",
            r#"SELECT * FROM ROWS FROM (json_to_record('{"a": "guess"}') AS (a known))"#,
            "SELECT _known('{guess}')",
            "SELECT ('guess'::text).known",
            "SELECT s.known FROM unnest(ARRAY['guess']) s",
            "SELECT ARRAY[one] = '{guess}' FROM lists",
            "SELECT array_append(many, 'guess') FROM lists",
            "SELECT coalesce(l, '(1,guess,)') FROM lists l",
        ],
    );
    shop.assert_reads(&["SELECT * FROM lists WHERE one = 'a'", "SELECT many FROM lists"]);
}

fn a_hidden_table_is_no_type(engine: Engine) {
    let shop = Shop::new(engine).with("read = ['customers']");
    let queries = [
        "SELECT (NULL::setof $).*",
        "SELECT (a).* FROM ROWS FROM (json_to_record('{}') AS (a $))",
        "SELECT * FROM unnest(_$('{}'))",
        "SELECT * FROM unnest(('{}'::text)._$)",
        "SELECT NULL::public.$",
        "SELECT NULL::$[]",
        "SELECT nothing_here, NULL::$",
        "SELECT $ '(1,2)'",
    ];
    check_each(queries, |sql| {
        let [hidden, missing] = ["salaries", "nonesuch"]
            .map(|name| shop.query(&sql.replace('$', name)).error().text.replace(name, ""));
        assert_eq!(hidden, missing);
    });
}

fn what_is_stored_in_a_masked_order_is_refused(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE pay (id integer, year integer, email text) PARTITION BY LIST (year);
             CREATE TABLE pay_1 PARTITION OF pay FOR VALUES IN (1);
             CREATE INDEX ON pay (email); CLUSTER pay_1 USING pay_1_email_idx;
             CREATE VIEW paid AS SELECT id FROM pay;
             CREATE MATERIALIZED VIEW kept AS SELECT id, email AS address FROM customers;
             CREATE INDEX by_address ON kept (address); CLUSTER kept USING by_address",
        )
        .with("mask = ['*.email']");
    shop.assert_refuses(&["masked-column"], &["SELECT id FROM paid", "SELECT id FROM kept"]);
}

fn computed_columns_are_found_in_any_spelling(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            r"CREATE TABLE cards (id integer PRIMARY KEY, `größe` text, pin text,
                 loud text AS (upper(`größe`)), joined text AS (concat('\'', pin, '\\')),
                 copy text DEFAULT (concat(pin)), `ähnlich` integer, twice integer AS (`ähnlich` * 2));
             INSERT INTO cards (id, `größe`, pin, `ähnlich`) VALUES (1, 's3cr3t', 's3cr3t', 4)",
        )
        .with("mask = ['cards.größe', 'cards.pin']");
    let rows = shop.query("SELECT loud, joined, copy, twice FROM cards").rows();
    assert_eq!(rows, json!([[MASKED, MASKED, MASKED, 8]]));
}

fn a_masked_key_has_no_other_way_out(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE pins (pin integer PRIMARY KEY, id integer) ENGINE = MyISAM;
             INSERT INTO pins VALUES (987654, 1)",
        )
        .with("mask = ['pins.pin']");
    shop.query("SELECT _rowid FROM pins").refused("masked-column");
    shop.assert_reads(&["SELECT id FROM pins", "SELECT _rowid FROM orders"]);
}

fn a_view_finds_no_zero_dates(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE births (id integer PRIMARY KEY, born date NOT NULL, died date);
             CREATE VIEW unknown AS SELECT id FROM births WHERE born IS NULL;
             CREATE VIEW living AS SELECT id FROM births WHERE died IS NULL",
        )
        .with("mask = ['births.born', 'births.died']");
    shop.query("SELECT id FROM unknown").refused("masked-column");
    shop.assert_reads(&["SELECT id FROM living"]);
}

#[test]
fn an_aggregate_on_masked_values_sorts_no_list_beside_it() {
    let view = "CREATE VIEW plans AS SELECT plan, array_agg(name), count(DISTINCT email) FROM customers GROUP BY plan";
    Shop::new(Engine::Postgres).after(view).query("SELECT * FROM plans").refused("masked-column");
}
