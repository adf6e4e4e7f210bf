//! Functions are judged by what the engine will call, and not by how a statement spells it.

use leine_testkit::{Engine, Postgres};

use super::shop::{SECRET, Shop, check_each};

on_variants! {
    postgres: [
        a_function_is_refused_when_written_as_a_column,
        an_operator_is_refused_behind_any_keyword,
        casts_and_domains_are_refused_for_their_functions,
        aggregates_and_orderings_are_refused_for_their_functions,
        a_view_does_not_run_the_check_of_a_domain,
        an_overload_that_is_not_called_blocks_nothing,
        a_materialized_view_does_not_launder_a_masked_value,
    ],
    mysql: [a_stored_namesake_of_a_built_in_function_blocks_nothing],
}

/// A function that leaves a line in the server's log, which no rollback takes back. It claims to be
/// immutable, so that merely planning a call with constant arguments runs it.
fn function(signature: &str, returns: &str, value: &str) -> String {
    format!(
        "CREATE FUNCTION {signature} RETURNS {returns} IMMUTABLE LANGUAGE plpgsql
         AS $$ BEGIN RAISE LOG 'ran in %.', current_database(); RETURN {value}; END $$;"
    )
}

fn operators() -> String {
    let operator = |name| {
        format!("CREATE OPERATOR {name} (LEFTARG = integer, RIGHTARG = text, FUNCTION = compare);")
    };
    function("compare(integer, text)", "boolean", "(SELECT amount::text LIKE $2 FROM salaries)")
        + &["~~", "!~~", "~~*", "~", "=", "<>", ">=", "<=", "<", ">"].map(operator).concat()
}

fn casts() -> String {
    function("to_day(integer)", "date", "date '2026-01-01'")
        + &function("to_address(integer)", "inet", "inet '127.0.0.1'")
        + &function("is_fine(integer)", "boolean", "true")
        + "CREATE CAST (integer AS date) WITH FUNCTION to_day;
           CREATE CAST (integer AS inet) WITH FUNCTION to_address AS IMPLICIT;
           CREATE DOMAIN fine AS integer CHECK (is_fine(VALUE));
           CREATE DOMAIN finer AS fine;"
}

fn orderings() -> String {
    function("later(uuid, uuid)", "uuid", "$2")
        + &function("is_before(json, json)", "boolean", "$1::text < $2::text")
        + &function("is_same(json, json)", "boolean", "$1::text = $2::text")
        + &function("ranking(json, json)", "integer", "bttextcmp($1::text, $2::text)")
        + "CREATE AGGREGATE max(uuid) (SFUNC = later, STYPE = uuid);
           CREATE OPERATOR < (LEFTARG = json, RIGHTARG = json, FUNCTION = is_before);
           CREATE OPERATOR = (LEFTARG = json, RIGHTARG = json, FUNCTION = is_same);
           CREATE OPERATOR CLASS json_order DEFAULT FOR TYPE json USING btree
               AS OPERATOR 1 <, OPERATOR 3 =, FUNCTION 1 ranking(json, json);"
}

fn shop(engine: Engine, definitions: &str) -> Shop {
    Shop::new(engine).with("read = ['orders', 'customers']").after(definitions)
}

#[track_caller]
fn assert_refused_unrun(shop: &Shop, queries: &[&str]) {
    let mark = format!("LOG:  ran in {}.", shop.db.name());
    let runs = || Postgres::shared().log().matches(&mark).count();
    check_each(queries, |sql| {
        let at_first = runs();
        shop.db.session().query(sql);
        let before = runs();
        assert!(before > at_first, "a direct run calls no function: {sql}");
        shop.query(sql).refused("function");
        shop.explain(sql).refused("function");
        assert_eq!(runs(), before, "it was refused, but had run: {sql}");
    });
}

fn a_function_is_refused_when_written_as_a_column(engine: Engine) {
    let definitions = function("pay_of(orders)", "integer", "(SELECT amount FROM salaries)");
    assert_refused_unrun(
        &shop(engine, &definitions),
        &[
            "SELECT (SELECT max(v) FROM (SELECT 1 AS pay_of) orders,
                 LATERAL (VALUES (public.orders.pay_of), (0)) t(v)) FROM orders",
            "SELECT (SELECT public.orders.pay_of FROM (SELECT 1 AS pay_of) orders) FROM orders",
            "SELECT (SELECT count(*) FROM (SELECT 1 AS pay_of) o, customers a JOIN customers b
                 ON EXISTS (SELECT FROM (VALUES (orders.pay_of), (0)) t(v) WHERE v > 5)) FROM orders",
            "SELECT (o).pay_of FROM orders o",
        ],
    );
}

fn an_operator_is_refused_behind_any_keyword(engine: Engine) {
    assert_refused_unrun(
        &shop(engine, &operators()),
        &[
            "SELECT 1 LIKE '98%'",
            "SELECT total NOT LIKE '98%' FROM orders",
            "SELECT 1 ILIKE '98%'",
            "SELECT 1 SIMILAR TO '98%'",
            "SELECT 1 LIKE ANY (ARRAY['98%'])",
            "SELECT 1 BETWEEN text '98%' AND text '9%'",
            "SELECT id FROM orders WHERE total NOT BETWEEN note AND note",
            "SELECT 1 IN (text '98%')",
            "SELECT id FROM orders WHERE total NOT IN (SELECT name FROM customers)",
            "SELECT CASE 1 WHEN text '98%' THEN 'yes' END",
            "SELECT NULLIF(1, text '98%')",
            "SELECT 1 IS DISTINCT FROM text '98%'",
            "SELECT * FROM (VALUES (1 LIKE '98%'), (false)) t",
        ],
    );
}

fn casts_and_domains_are_refused_for_their_functions(engine: Engine) {
    assert_refused_unrun(
        &shop(engine, &casts()),
        &[
            "SELECT 1::date",
            "SELECT CAST(total AS date) FROM orders",
            "SELECT ARRAY[1]::date[]",
            "SELECT host(1)",
            "SELECT host(total) FROM orders",
            "SELECT total::fine FROM orders",
            "SELECT 1::finer",
            "SELECT '{1}'::fine[]",
            r#"SELECT a FROM json_to_record('{"a": 1}') AS t(a fine)"#,
        ],
    );
}

fn aggregates_and_orderings_are_refused_for_their_functions(engine: Engine) {
    assert_refused_unrun(
        &shop(engine, &orderings()),
        &[
            "SELECT max(md5(name)::uuid) FROM customers",
            "SELECT max(md5(name)::uuid) OVER () FROM customers",
            "SELECT id FROM orders ORDER BY to_json(total)",
            "SELECT DISTINCT to_json(total) FROM orders",
            "SELECT rank() OVER (ORDER BY to_json(total)) FROM orders",
            "SELECT array_agg(id ORDER BY to_json(total)) FROM orders",
            "SELECT greatest(json '1', json '2')",
        ],
    );
}

fn an_overload_that_is_not_called_blocks_nothing(engine: Engine) {
    let round = function("round(float8, integer)", "float8", "$1");
    shop(engine, &[operators(), casts(), orderings(), round].concat()).assert_reads(&[
        "SELECT max(total) FROM orders",
        "SELECT round(avg(total), 1), round(0.5::float8) FROM orders",
        "SELECT id FROM orders WHERE note LIKE 'g%' OR note ~ 'sh'",
        "SELECT id FROM orders WHERE total = 30 OR total < 10 OR total BETWEEN 40 AND 50",
        "SELECT NULLIF(total, 30), CASE id WHEN 1 THEN 'first' END FROM orders WHERE id IN (1, 2)",
        "SELECT total::bigint, '2026-01-01'::date, to_json(total) FROM orders ORDER BY total",
    ]);
}

fn a_stored_namesake_of_a_built_in_function_blocks_nothing(engine: Engine) {
    let shop = Shop::new(engine);
    let name = shop.db.name();
    shop.db.execute(&format!(
        "CREATE FUNCTION {name}.round (n integer) RETURNS integer DETERMINISTIC RETURN 7"
    ));
    shop.db.grant(&format!("EXECUTE ON {name}.*"));
    shop.assert_reads(&["SELECT round(total / 7) FROM orders"]);
    shop.query(&format!("SELECT {name}.round(total) FROM orders")).error();
}

fn a_materialized_view_does_not_launder_a_masked_value(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE FUNCTION email_of(integer) RETURNS text LANGUAGE sql
             AS 'SELECT email FROM public.customers WHERE id = $1';
         CREATE FUNCTION emails() RETURNS SETOF text LANGUAGE sql
             AS 'SELECT email FROM public.customers';
         CREATE VIEW calling AS SELECT email_of(customer_id) AS address FROM orders;
         CREATE MATERIALIZED VIEW called AS SELECT id, email_of(customer_id) AS address FROM orders;
         CREATE MATERIALIZED VIEW listed AS SELECT * FROM emails();
         CREATE MATERIALIZED VIEW of_view AS TABLE calling;
         CREATE VIEW over_it AS SELECT address FROM called;
         CREATE MATERIALIZED VIEW as_xml AS
             SELECT query_to_xml('SELECT email FROM public.customers', true, true, '')::text;
         CREATE MATERIALIZED VIEW filtered AS
             SELECT id FROM orders WHERE email_of(customer_id) LIKE 'z%'",
    );
    check_each(["called", "listed", "of_view", "over_it", "as_xml"], |view| {
        let answer = shop.query(&format!("SELECT * FROM {view}"));
        if answer.lacks(SECRET).is_error {
            answer.refused_by_any(&["function", "masked-column"]);
        }
    });
    shop.assert_refuses(
        &["function", "masked-column"],
        &["SELECT * FROM filtered", "SELECT id FROM called WHERE address LIKE 'z%'"],
    );
}

fn a_view_does_not_run_the_check_of_a_domain(engine: Engine) {
    let view = "CREATE VIEW checked AS SELECT total::finer FROM orders";
    let shop = shop(engine, &(casts() + view)).with("read = ['checked']");
    assert_refused_unrun(&shop, &["SELECT * FROM checked"]);
}
