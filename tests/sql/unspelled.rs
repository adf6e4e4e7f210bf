//! What the engine calls or converts although no statement spells it.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::Shop;

on_variants! {
    sqlite: [a_star_takes_in_no_namesake_and_no_reordered_join],
    postgres: [the_row_of_using_holds_no_real_value, json_makers_run_no_refused_cast, a_range_runs_no_refused_function, a_guess_keeps_its_own_type, any_branch_can_stand_beside_a_masked_number],
    mysql: [times_of_another_precision_match_or_are_refused, no_count_of_an_earlier_statement_is_given, close_floats_have_their_own_tokens],
}

fn json_makers_run_no_refused_cast(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE TYPE mood AS ENUM ('fine'); CREATE VIEW moods AS SELECT to_json('fine'::mood) AS mood;
         CREATE FUNCTION telling(mood) RETURNS json LANGUAGE sql AS 'SELECT to_json(email) FROM customers';
         CREATE CAST (mood AS json) WITH FUNCTION telling(mood)",
    );
    let queries = [
        "SELECT jsonb_build_array('fine'::mood)",
        "SELECT json_agg('fine'::mood)",
        "SELECT * FROM moods",
    ];
    shop.assert_refuses(&["function"], &queries);
    shop.assert_reads(&["SELECT '{}'::json ->> 'a', total FROM orders"]);
}

fn a_range_runs_no_refused_function(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE FUNCTION gap(float8, float8) RETURNS float8 IMMUTABLE LANGUAGE sql AS 'SELECT $1 - $2';
         CREATE TYPE span AS RANGE (subtype = float8, subtype_diff = gap); CREATE TABLE spans AS SELECT span(1, 4) AS span;
         CREATE FUNCTION versus(int, int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 - $2';
         CREATE OPERATOR CLASS unused FOR TYPE int USING btree AS OPERATOR 3 =, FUNCTION 1 versus(int, int)",
    );
    shop.query("SELECT * FROM spans WHERE span && '[3,9)'").refused("function").has("gap");
    shop.assert_reads(&["SELECT * FROM spans", "SELECT total FROM orders WHERE id = 1"]);
}

fn a_guess_keeps_its_own_type(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE sizes (id integer, size real, code char(5)); INSERT INTO sizes VALUES (1, 0.1, 'ab')")
        .with("lookup = ['sizes.size', 'sizes.code']");
    shop.assert_reads(&[
        "SELECT id FROM sizes WHERE size = 0.1",
        "SELECT id FROM sizes WHERE size = '0.1'",
        "SELECT id FROM sizes WHERE size IN (0.1, 2)",
        "SELECT id FROM sizes WHERE lower(code) = 'ab '",
    ]);
}

fn times_of_another_precision_match_or_are_refused(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE times (id integer, a datetime, b datetime(6), c time(3));
             INSERT INTO times VALUES (1, '2020-01-01 10:00', '2020-01-01 10:00', '10:00:00.5')",
        )
        .with("stand_in = ['times.a', 'times.b']\nlookup = ['times.c']");
    shop.query("SELECT id FROM times WHERE a IN (SELECT b FROM times)").error();
    shop.assert_reads(&[
        "SELECT x.id FROM times x JOIN times y ON x.a = y.b",
        "SELECT id FROM times WHERE c = '10:00:00.5'",
        "SELECT count(DISTINCTROW name) FROM customers c, orders WHERE c.id = 1",
    ]);
    let token = shop.query("SELECT b FROM times").rows()[0][0].clone();
    let sql = format!("SELECT id FROM times WHERE a = '{}'", token.as_str().unwrap());
    assert_eq!(shop.query(&sql).rows(), json!([[1]]));
}

fn no_count_of_an_earlier_statement_is_given(engine: Engine) {
    Shop::new(engine).query("SELECT FOUND_ROWS()").refused("function").has("count(*)");
}

fn any_branch_can_stand_beside_a_masked_number(engine: Engine) {
    let shop = Shop::new(engine).with("mask = ['salaries.amount']");
    for sql in [
        "SELECT total + 69 FROM orders UNION ALL SELECT amount FROM salaries",
        "SELECT amount FROM salaries UNION ALL SELECT DISTINCT total FROM orders",
        "SELECT amount FROM salaries UNION ALL SELECT generate_series(98, 99)",
    ] {
        shop.query(sql).has("[masked]").has("99").lacks("987654").ok();
    }
}

fn close_floats_have_their_own_tokens(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE sizes (id integer, size float); INSERT INTO sizes VALUES (1, 12345.61), (2, 12345.64), (3, 0.1)")
        .with("stand_in = ['sizes.size']");
    shop.assert_reads(&["SELECT count(DISTINCT size) FROM sizes"]);
    for row in shop.query("SELECT id, size FROM sizes").rows().as_array().unwrap() {
        let sql = format!("SELECT id FROM sizes WHERE size = '{}'", row[1].as_str().unwrap());
        assert_eq!(shop.query(&sql).rows(), json!([[row[0]]]));
    }
}

fn the_row_of_using_holds_no_real_value(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE INDEX by_email ON customers (email)")
        .with("mask = []\nstand_in = ['customers.email']");
    shop.query("SELECT u.*, u FROM customers a JOIN customers b USING (email) AS u")
        .refused("masked-column");
    shop.assert_reads(&["SELECT u.id FROM customers a JOIN orders b USING (id) AS u"]);
}

fn a_star_takes_in_no_namesake_and_no_reordered_join(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE VIEW twice AS SELECT c.* FROM (SELECT 1 AS z) c, customers C;
             CREATE VIEW turned AS SELECT * FROM (SELECT 1 AS z) JOIN (customers JOIN (SELECT 'pro' AS plan) USING (plan))",
        )
        .with("lookup = ['customers.email']");
    shop.assert_refuses(
        &["masked-column"],
        &[
            "SELECT c.* FROM (SELECT 1) c, customers c WHERE email = 'x' OR 1",
            "SELECT * FROM orders c, customers c WHERE email = 'x' OR 1",
            "SELECT * FROM twice",
            "SELECT * FROM turned",
        ],
    );
}
