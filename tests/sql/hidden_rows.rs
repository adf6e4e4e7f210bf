//! Rows that a granted view leaves out, and rows that an index would bring before a condition.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{SECRET, Shop, check_each, numbers};

on_variants! {
    all: [a_condition_meets_no_row_that_a_view_leaves_out, a_view_that_leaves_rows_out_keeps_its_indexes],
    base: [a_change_meets_no_row_that_a_view_leaves_out, a_change_tests_its_rows_in_no_masked_order],
    sqlite: [a_shared_column_is_not_tested_as_the_views_own, a_full_text_function_reaches_no_column_that_a_view_leaves_out, no_plan_follows_the_variety_of_a_masked_column, a_partial_index_tells_nothing, a_join_in_brackets_sorts_by_no_value],
    postgres: [no_error_comes_from_unnested_rows_or_statistics, row_security_and_odd_types_keep_the_barrier, a_plan_counts_no_rows_behind_a_barrier, a_partial_index_tells_nothing, a_harmless_looking_condition_quotes_no_hidden_row, common_forms_need_no_barrier],
    mysql: [a_flood_of_warnings_speaks_of_no_hidden_row, a_join_hashes_no_real_values, a_sorted_range_tests_no_row_early, a_prefix_confirms_no_guess, warnings_speak_of_no_hidden_row],
}

const DOCUMENTS: &str = "
    CREATE TABLE teams (id integer PRIMARY KEY, is_open integer);
    CREATE TABLE documents (id integer PRIMARY KEY, team integer, title varchar(50));
    CREATE INDEX by_title ON documents (title);
    INSERT INTO teams VALUES (1, 1), (2, 0);
    INSERT INTO documents VALUES (1, 1, 'Welcome'), (2, 2, 's3cr3t plan');
    CREATE VIEW joined AS
        SELECT d.id, d.title FROM documents d JOIN teams t ON t.id = d.team WHERE t.is_open = 1;
    CREATE VIEW filtered AS SELECT id, title FROM documents WHERE team + 0 + 0 + 0 + 0 + 0 + 0 = 1;
    CREATE VIEW nested AS SELECT * FROM joined";

/// A condition that fails where `test` is true, and is true elsewhere.
fn fails_if(engine: Engine, test: &str) -> String {
    let pattern = engine.pick(
        "json(CASE WHEN $ THEN 'x' ELSE '1' END) = '1'",
        "1 / CASE WHEN $ THEN 0 ELSE 1 END = 1",
        "exp(CASE WHEN $ THEN 1000 ELSE 0 END) = 1",
    );
    pattern.replace('$', test)
}

fn documents(engine: Engine) -> Shop {
    Shop::new(engine)
        .after(DOCUMENTS)
        .with("mask = []\nread = ['joined', 'filtered', 'nested', 'orders']")
}

fn a_condition_meets_no_row_that_a_view_leaves_out(engine: Engine) {
    let (shop, probe) = (documents(engine), fails_if(engine, "title LIKE 's3%'"));
    check_each(["joined", "filtered", "nested"], |view| {
        for sql in [
            format!("SELECT id FROM {view} WHERE title > 'A' AND {probe}"),
            format!("SELECT id FROM (SELECT id, {probe} AS ok FROM {view}) v WHERE ok"),
            format!("SELECT v.id FROM orders o JOIN {view} v ON v.id = o.id AND {probe}"),
            format!("SELECT id FROM {view} ORDER BY {probe}"),
        ] {
            assert_eq!(shop.query(&sql).rows(), json!([[1]]), "{sql}");
        }
        let [right, wrong] = ["s3%", "s4%"].map(|guess| {
            let sql = format!(
                "EXPLAIN ANALYZE SELECT id FROM {view} WHERE id = 2 AND title LIKE '{guess}'"
            );
            let plan = shop.query(&sql).json()["plan"].to_string();
            plan.split("Execution Time").next().unwrap().replace(guess, "")
        });
        assert_eq!(right, wrong);
    });
}

fn a_change_meets_no_row_that_a_view_leaves_out(engine: Engine) {
    let shop = documents(engine).with("propose = ['orders']").writable();
    let probe = fails_if(engine, "title LIKE 's3%'");
    let sql = format!(
        "DELETE FROM orders WHERE id IN (SELECT id FROM joined WHERE title > 'A' AND {probe})"
    );
    shop.propose(&sql).lacks(SECRET).ok();
}

fn a_view_that_leaves_rows_out_keeps_its_indexes(engine: Engine) {
    let rows = format!("INSERT INTO documents SELECT i + 2, 1, 'Notes' FROM {}", numbers(5000));
    let shop = documents(engine).after(&rows).with("limits.scan_rows = 500");
    shop.analyze("documents");
    shop.assert_reads(&[
        "SELECT id * 2, substr(title, 1, 2) FROM joined WHERE id = 7",
        "SELECT id FROM filtered WHERE id BETWEEN 5 AND 20 AND id % 2 = 0",
        "SELECT id FROM nested n WHERE (n.id IN (1, 2, 9) AND id + 1 > 2)",
        "SELECT v.title FROM orders o JOIN filtered v ON v.id = o.customer_id WHERE o.id = 2",
        "SELECT o.id, v.id FROM orders o LEFT JOIN filtered v ON v.id = o.id WHERE v.id < 4 AND o.id / 1 > 0",
    ]);
}

fn a_change_tests_its_rows_in_no_masked_order(engine: Engine) {
    let shop =
        Shop::new(engine).after("CREATE INDEX by_plan ON customers (plan, email)").writable();
    let names_row = engine.pick(
        "json_extract('{}', 'row_' || id)",
        "('row_' || id)::boolean",
        "exp(1000 * id)",
    );
    // Only the fourth customer's address comes before the first one's.
    let sql = format!(
        "UPDATE customers SET name = 'x' WHERE plan = 'pro' AND name LIKE 'zz' AND {names_row}"
    );
    shop.propose(&sql).lacks("row_4");
}

fn a_partial_index_tells_nothing(engine: Engine) {
    let rows =
        format!("INSERT INTO customers SELECT i + 4, 'n', NULL, 'free' FROM {}", numbers(3000));
    let shop = Shop::new(engine)
        .after(&rows)
        .after("CREATE INDEX some_names ON customers (name) WHERE plan = 'pro' OR email > 'c'");
    shop.analyze("customers");
    let probe = fails_if(engine, "id = 2");
    shop.assert_emails_do_not_matter(&[
        &format!("SELECT id FROM customers WHERE name > 'A' AND {probe} AND plan = 'pro'"),
        &format!(
            "SELECT id FROM customers WHERE {probe} AND upper(name) = upper(name) AND plan = 'pro'"
        ),
    ]);
    shop.explain("SELECT id FROM customers WHERE name > 'A' AND plan = 'pro'")
        .lacks("some_names")
        .ok();
}

fn a_sorted_range_tests_no_row_early(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE INDEX by_plan ON customers (plan, email)")
        .with("mask = []\nlookup = ['customers.email']");
    let sql = "SELECT id FROM customers FORCE INDEX (by_plan) WHERE plan >= 'pro' AND (email = 'x' OR id > 0)";
    shop.explain(sql).lacks("index condition").ok();
    shop.assert_reads(&[sql]);
}

fn a_prefix_confirms_no_guess(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE INDEX by_start ON customers (email(3))")
        .with("mask = []\nlookup = ['customers.email']");
    let [near, far] = ["zoe@wrong", "zzz@wrong"].map(|guess| {
        let sql =
            format!("SELECT id FROM customers WHERE exp(id * 1000) > 0 AND email = '{guess}'");
        shop.query(&sql).text
    });
    assert_eq!(near, far);
    shop.explain("SELECT id FROM customers WHERE email = 'zoe@wrong'").lacks("by_start").ok();
}

fn a_harmless_looking_condition_quotes_no_hidden_row(engine: Engine) {
    let shop = documents(engine).after(
        "ALTER TABLE documents ADD exact numeric DEFAULT 1, ADD rough float8 DEFAULT 1, ADD amount text DEFAULT '5';
         UPDATE documents SET exact = 1e400, amount = 's3cr3t' WHERE id = 2;
         CREATE OR REPLACE VIEW joined AS SELECT d.id, d.title, exact, rough, d.amount::numeric, d.amount AS raw
             FROM documents d JOIN teams t ON t.id = d.team WHERE t.is_open = 1",
    );
    shop.analyze("documents");
    check_each(
        ["(raw).int4 = 5", "exact = rough", "amount > 0", "amount > 0 AND id + 1 > 0"],
        |test| {
            assert_eq!(
                shop.query(&format!("SELECT id FROM joined WHERE {test}")).rows(),
                json!([[1]])
            );
        },
    );
}

fn common_forms_need_no_barrier(engine: Engine) {
    let shop = documents(engine)
        .after(
            "INSERT INTO documents SELECT i, 1, 'Notes' FROM generate_series(3, 5000) i;
             ALTER TABLE documents ADD at timestamptz DEFAULT '2020-01-01'; CREATE INDEX ON documents (at);
             CREATE OR REPLACE VIEW filtered AS SELECT id, title, at FROM documents WHERE team = 1",
        )
        .with("limits.scan_rows = 500");
    shop.analyze("documents");
    shop.assert_reads(&[
        "SELECT id FROM filtered WHERE id = 5::bigint",
        "SELECT id FROM filtered WHERE id = ANY ('{1,3}') AND id + 1 > 0",
        "SELECT id FROM filtered WHERE id = (SELECT max(id) FROM orders)",
        "SELECT count(*) FROM filtered WHERE at >= current_date - 7",
        "SELECT count(*) FROM filtered WHERE at >= date_trunc('day', now()) - interval '1 day'",
        "SELECT id, at::date FROM filtered ORDER BY 1 DESC FETCH FIRST 2 ROWS ONLY",
        "SELECT o.id, (SELECT count(*) FROM filtered f WHERE f.id = o.id) FROM orders o WHERE o.id = 3",
    ]);
}

fn a_join_in_brackets_sorts_by_no_value(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE plans (plan text); INSERT INTO plans VALUES ('pro')")
        .with("mask = []\nlookup = ['customers.email']");
    shop.assert_hides(&[
        "SELECT total FROM plans p LEFT JOIN (customers c JOIN orders o ON o.customer_id = c.id)
        ON p.plan = c.plan AND (c.email = 'zz' OR total >= 0)",
    ]);
}

fn warnings_speak_of_no_hidden_row(engine: Engine) {
    let shop = documents(engine);
    let noisy: Vec<_> = (1..1100).map(|number| format!("title = {number}")).collect();
    let [right, wrong] = ["s3%", "s4%"].map(|guess| {
        let filter = format!("title LIKE '{guess}' AND ({})", noisy.join(" OR "));
        shop.query(&format!("SELECT group_concat(id) FROM joined WHERE {filter}")).json()
    });
    assert_eq!(right, wrong);
}

fn a_plan_counts_no_rows_behind_a_barrier(engine: Engine) {
    let shop = documents(engine).after("ALTER VIEW filtered SET (security_barrier)");
    let plan = shop.query("EXPLAIN ANALYZE SELECT count(*) FROM filtered WHERE title > 's'").json();
    assert!(!plan["plan"][1].as_str().unwrap().contains('='), "{plan}");
}

fn no_plan_follows_the_variety_of_a_masked_column(engine: Engine) {
    let rows =
        format!("INSERT INTO customers SELECT i + 4, 999 - i, NULL, i % 100 FROM {}", numbers(400));
    let shop = Shop::new(engine).after(&rows).after(
        "CREATE INDEX by_email ON customers (email, plan); CREATE INDEX by_name ON customers (name, plan)",
    );
    let [few, many] = [2, 400].map(|kinds| {
        shop.db.execute(&format!(
            "UPDATE customers SET email = printf('%03d', id % {kinds}); ANALYZE"
        ));
        shop.project.serve().query("SELECT id FROM customers WHERE plan = '5'").rows()
    });
    assert_eq!(few, many);
}

/// Where such a join outgrows its buffer, rows come in an order that follows the hashes.
fn a_join_hashes_no_real_values(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE a (id integer PRIMARY KEY, email varchar(80), KEY (email)); CREATE TABLE b LIKE a")
        .after(&format!("INSERT INTO a SELECT i, i FROM {}; INSERT INTO b SELECT * FROM a", numbers(50)))
        .with("mask = []\nstand_in = ['*.email']");
    let sql =
        "SELECT a.id FROM a IGNORE INDEX (email) JOIN b IGNORE INDEX (email) ON b.email = a.email";
    shop.explain(sql).has("access ALL").lacks("hash join");
    shop.assert_reads(&[sql]);
}

fn row_security_and_odd_types_keep_the_barrier(engine: Engine) {
    let shop = documents(engine)
        .after("ALTER TABLE documents ENABLE ROW LEVEL SECURITY, ADD tags json[] DEFAULT '{1}'")
        .after("CREATE VIEW tagged AS SELECT d.* FROM documents d JOIN teams t ON t.id = d.team WHERE t.is_open = 1")
        .with("read = ['*']");
    for test in ["title::integer = 1", "tags = '{1}'"] {
        let sql = format!("SELECT id FROM tagged WHERE id BETWEEN 2 AND 2 AND {test}");
        assert_eq!(shop.query(&sql).rows(), json!([]));
    }
}

fn a_full_text_function_reaches_no_column_that_a_view_leaves_out(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE VIRTUAL TABLE notes USING fts5(title, body); INSERT INTO notes VALUES ('a', 's3cr3t')")
        .after("CREATE VIEW titles AS SELECT rowid AS id, title FROM notes")
        .with("read = ['titles']");
    let reaching = [
        "SELECT highlight(id, 1, '', '') FROM titles",
        "SELECT id FROM titles WHERE title MATCH 'body:s*'",
    ];
    shop.assert_refuses(&["not-granted"], &reaching);
    shop.assert_reads(&["SELECT * FROM titles WHERE title LIKE 'a'"]);
}

fn a_flood_of_warnings_speaks_of_no_hidden_row(engine: Engine) {
    let flood = ["CAST(concat('x', i) AS signed)"; 70].join(" + ");
    let sql = format!(
        "SELECT count(*), 'recursive' FROM joined UNION ALL SELECT sum({flood}), '' FROM {}",
        numbers(1000)
    );
    assert_eq!(documents(engine).query(&sql).json()["truncated"], false);
}

fn no_error_comes_from_unnested_rows_or_statistics(engine: Engine) {
    let shop = documents(engine)
        .after("CREATE VIEW spread AS SELECT id, title FROM documents, generate_series(team, 1)")
        .after("UPDATE documents SET title = '1' WHERE id = 1; INSERT INTO documents SELECT i, 2, 's3cr3t' FROM generate_series(3, 9) i; ANALYZE")
        .with("read = ['spread', 'filtered']");
    assert_eq!(shop.query("SELECT id FROM spread WHERE title::integer = 1").rows(), json!([[1]]));
    assert_eq!(shop.query(r"SELECT id FROM filtered WHERE title LIKE 's3%\'").rows(), json!([]));
}

fn a_shared_column_is_not_tested_as_the_views_own(engine: Engine) {
    let shop = documents(engine)
        .after(
            "CREATE TABLE asked (title text COLLATE NOCASE); INSERT INTO asked VALUES ('welcome')",
        )
        .with("read = ['asked', 'filtered', 'orders']");
    shop.assert_reads(&[
        "SELECT id FROM asked JOIN filtered USING (title) WHERE title = 'welcome' ORDER BY trim(title)",
        "SELECT id FROM (SELECT id FROM filtered) a FULL JOIN orders USING (id)",
    ]);
}
