//! Masks on the private part of text, JSON and key/value rows.

use leine_testkit::Engine;
use serde_json::json;

use super::set_off::WITHHELD;
use super::shop::{MASKED, SECRET, Shop, check_each, column};

on_every_engine!(
    text_is_scrubbed_and_cannot_be_searched,
    open_keys_of_json_work_and_others_do_not,
    open_rows_can_be_summed_and_others_not_read,
    no_answer_follows_the_private_parts,
    a_proposal_neither_shows_nor_stores_a_scrubbed_text,
    a_lookup_may_ignore_case,
    a_column_that_is_added_later_does_not_start_out_readable,
    a_dropped_column_closes_nothing_unless_it_could_be_a_rename,
    a_table_that_is_added_later_is_judged_by_its_names,
    rows_of_json_are_opened_by_a_numbered_key,
    a_word_opens_no_numbered_row,
    open_parts_compare_as_they_do_directly,
    a_name_that_another_column_takes_leaves_its_mask_behind,
);

fn shop(engine: Engine) -> Shop {
    let json = engine.pick("text", "jsonb", "json");
    Shop::new(engine)
        .after(&format!(
            r#"CREATE TABLE posts (id integer PRIMARY KEY, body varchar(200), meta {json});
            CREATE INDEX by_body ON posts (body); CREATE VIEW recent AS SELECT * FROM posts;
            INSERT INTO posts VALUES (1, 'Ask a.s3cr3t@example.org today', '{{"theme": "dark", "later": "s3cr3t"}}'),
                (2, 'Fine', '{{"theme": "light"}}'), (3, NULL, '{{"home": {{"city": "s3cr3t", "land": "DE"}}}}');
            CREATE TABLE facts (id integer PRIMARY KEY, post integer, name varchar(40), value varchar(80));
            CREATE INDEX by_value ON facts (value);
            INSERT INTO facts VALUES (1, 1, 'total', '30'), (2, 1, 'street', 's3cr3t'), (3, 2, 'total', '12'), (4, 2, 'new', NULL)"#
        ))
        .with("scrub = ['posts.body']")
        .with("open_keys = { 'posts.meta' = ['theme', 'home.land'], 'facts.value by name' = ['total'] }")
}

/// The text at a path of `meta`.
fn key(engine: Engine, path: &str) -> String {
    let (last, start) = path
        .rsplit_once('.')
        .map_or((path, String::new()), |(start, last)| (last, format!("->'{start}'")));
    engine.pick(
        format!("meta->>'$.{path}'"),
        format!("meta{start}->>'{last}'"),
        format!("json_unquote(json_extract(meta, '$.{path}'))"),
    )
}

fn text_is_scrubbed_and_cannot_be_searched(engine: Engine) {
    let shop = shop(engine);
    for sql in
        ["SELECT body FROM posts ORDER BY id", "SELECT p.body AS body FROM recent p ORDER BY id"]
    {
        let rows = json!([["Ask [email] today"], ["Fine"], [null]]);
        assert_eq!(
            shop.query(sql).json(),
            json!({"columns": ["body"], "rows": rows, "truncated": false, "scrubbed": ["body"]})
        );
    }
    shop.query("SELECT * FROM posts WHERE id = 2")
        .has(r#"["id","body","meta"]"#)
        .has("Fine")
        .lacks("scrubbed");
    assert_eq!(
        shop.query("SELECT body FROM (SELECT * FROM posts) p WHERE id = 1").rows(),
        json!([[MASKED]])
    );
    let searches = [
        "SELECT id FROM posts WHERE body LIKE '%@%'",
        "SELECT substr(body, 7) FROM posts",
        "SELECT body FROM posts ORDER BY 1",
        "SELECT body FROM posts ORDER BY NOT false",
    ];
    shop.assert_refuses(&["masked-column"], &searches);
    assert_eq!(column(&shop.describe("posts"), "body")["scrubbed"], true);
}

fn open_keys_of_json_work_and_others_do_not(engine: Engine) {
    let (shop, theme, land) = (shop(engine), key(engine, "theme"), key(engine, "home.land"));
    let queries = [
        &*format!("SELECT id, {theme}, upper({land}) FROM posts"),
        &format!("SELECT {theme} AS theme, count(*) FROM recent WHERE {land} IS NULL GROUP BY 1"),
        &format!("SELECT count(*) FROM (SELECT {theme} AS t FROM posts) p WHERE t LIKE 'd%'"),
        "SELECT meta FROM posts WHERE id = 2",
    ];
    shop.assert_reads(&queries);
    assert_eq!(shop.query(queries[0]).json()["columns"], json!(shop.db.query(queries[0]).columns));
    let whole = shop.query("SELECT meta FROM posts WHERE id = 3").rows()[0][0]
        .as_str()
        .unwrap()
        .parse::<serde_json::Value>();
    assert_eq!(whole.unwrap(), json!({"home": {"city": MASKED, "land": "DE"}}));
    for path in ["later", "home", "home.city"] {
        shop.query(&format!("SELECT {} FROM posts", key(engine, path)))
            .refused("masked-column")
            .has("theme");
    }
}

fn open_rows_can_be_summed_and_others_not_read(engine: Engine) {
    let (shop, number) = (shop(engine), "CAST(f.value AS decimal)");
    shop.assert_reads(&[
        &format!("SELECT sum({number}) FROM facts f WHERE name = 'total'"),
        &format!("SELECT p.id, {number} FROM posts p LEFT JOIN facts f ON f.post = p.id AND f.name IN ('total')"),
        "SELECT post, max(CASE WHEN name = 'total' THEN value END) FROM facts GROUP BY post",
        "SELECT id FROM facts WHERE id = 2 OR (name = 'total' AND value LIKE '3%')",
    ]);
    assert_eq!(
        shop.query("SELECT value FROM facts ORDER BY id").rows(),
        json!([["30"], [MASKED], ["12"], [null]])
    );
    let reaching = [
        "SELECT id FROM facts WHERE value LIKE 's%'",
        "SELECT upper(value) FROM facts WHERE name IN ('total', 'street')",
        "SELECT upper(value) FROM facts WHERE name = 'total' OR id = 2",
        "SELECT upper(b.value) FROM facts a, facts b WHERE a.name = 'total'",
    ];
    shop.assert_refuses(&["masked-column"], &reaching);
}

/// With the analysis off, too: that is what a mistake in it would come to.
fn no_answer_follows_the_private_parts(engine: Engine) {
    let hidden = key(engine, "later");
    let queries = [
        "SELECT * FROM posts".to_owned(),
        "SELECT id, body FROM posts WHERE body IS NOT NULL".into(),
        "SELECT id, body AS b FROM posts ORDER BY b, id".into(),
        "SELECT DISTINCT body FROM posts".into(),
        "SELECT id FROM posts WHERE body > 'Ask m'".into(),
        format!("SELECT id FROM posts WHERE {hidden} > 'm'"),
        "SELECT id, value FROM facts".into(),
        "SELECT id FROM facts WHERE value > 'm' OR (name = 'total' AND value > '')".into(),
    ];
    check_each(["", "no-analysis"], |hooks| {
        let [first, second] = ["a", "z"].map(|start| {
            let mut shop = shop(engine).after(&format!(
                r#"UPDATE posts SET body = 'Ask {start}.s3cr3t@example.org', meta = '{{"later": "{start}.s3cr3t"}}' WHERE id = 1;
                UPDATE posts SET body = 'Ask m.s3cr3t@example.org' WHERE id = 2; UPDATE facts SET value = '{start}.s3cr3t' WHERE id = 2"#
            ));
            shop.project.env("LEINE_TEST_HOOKS", hooks);
            queries.each_ref().map(|sql| shop.query(sql).lacks(SECRET).text.replace(shop.db.name(), ""))
        });
        assert_eq!(first, second);
    });
}

fn a_proposal_neither_shows_nor_stores_a_scrubbed_text(engine: Engine) {
    let shop = shop(engine).writable();
    shop.propose("DELETE FROM posts WHERE id = 1").has(MASKED);
    shop.propose("UPDATE posts SET body = 'New' WHERE id = 1").has(WITHHELD).has(MASKED);
    shop.propose("UPDATE posts SET body = 'Ask [email] now' WHERE id = 1").refused("masked-column");
}

fn a_lookup_may_ignore_case(engine: Engine) {
    let shop = Shop::new(engine)
        .after("UPDATE customers SET email = 'Ann@x.org' WHERE id = 2")
        .with("lookup = ['customers.email']\nlimits.lookups_per_hour = 2");
    let find =
        |value: &str| shop.query(&format!("SELECT id FROM customers WHERE lower(email) = {value}"));
    assert_eq!(find("'ann@x.org'").rows(), json!([[2]]));
    assert_eq!(find("lower('ANN@X.ORG')").rows(), json!([[2]]));
    find("'bo@x.org'").refused("rate-limit");
}

fn a_column_that_is_added_later_does_not_start_out_readable(engine: Engine) {
    let mut shop = Shop::new(engine);
    shop.query("SELECT id FROM orders").ok();
    for column in [
        "phone varchar(20) DEFAULT '1'",
        "extra varchar(40) DEFAULT 'at a@example.org'",
        "visits integer DEFAULT 3",
    ] {
        shop.db.execute(&format!("ALTER TABLE orders ADD {column}"));
    }
    let sql = "SELECT phone, extra, visits + 1 FROM orders WHERE id = 1";
    assert_eq!(shop.query(sql).rows(), json!([[MASKED, "at [email]", 4]]));
    assert_eq!(shop.project.serve().query(sql).rows(), json!([[MASKED, "at [email]", 4]]));
    shop.set("clear = ['orders.phone', 'orders.extra']");
    shop.assert_reads(&[sql]);
}

fn a_dropped_column_closes_nothing_unless_it_could_be_a_rename(engine: Engine) {
    let shop = Shop::new(engine);
    shop.query("SELECT id FROM orders").ok();
    shop.db.execute("ALTER TABLE customers DROP COLUMN email");
    shop.assert_reads(&["SELECT * FROM customers"]);
    shop.db.execute("ALTER TABLE customers ADD contact integer");
    shop.query("SELECT * FROM customers").refused("config").has("renamed");
}

fn a_table_that_is_added_later_is_judged_by_its_names(engine: Engine) {
    let shop = Shop::new(engine);
    shop.tables().ok();
    shop.db.execute(
        "CREATE TABLE leads (state varchar(9), phone varchar(9)); INSERT INTO leads VALUES ('new', 's3cr3t');
         ALTER TABLE salaries ADD iban varchar(9) DEFAULT 's3cr3t'",
    );
    let sql = "SELECT upper(state), phone, iban FROM leads, salaries";
    assert_eq!(shop.query(sql).rows(), json!([["NEW", MASKED, MASKED]]));
    shop.query("SELECT upper(phone) FROM leads")
        .refused("masked-column")
        .has(r#"clear = ["leads.phone"]"#);
}

fn rows_of_json_are_opened_by_a_numbered_key(engine: Engine) {
    let json = engine.pick("text", "jsonb", "json");
    let shop = Shop::new(engine)
        .after(&format!(r#"CREATE TABLE fields (kind integer, value {json}); INSERT INTO fields VALUES (1, '"red"'), (2, '"s3cr3t"')"#))
        .with("open_keys = { 'fields.value by kind' = ['1'] }");
    shop.query("SELECT * FROM fields").has("red").has(MASKED);
    shop.assert_reads(&["SELECT concat(value, '') FROM fields WHERE kind = 1"]);
}

fn a_word_opens_no_numbered_row(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE fields (kind integer, value text); INSERT INTO fields VALUES (0, 's3cr3t')")
        .with("open_keys = { 'fields.value by kind' = ['colour'] }");
    assert_eq!(shop.query("SELECT value FROM fields").rows(), json!([[MASKED]]));
}

fn open_parts_compare_as_they_do_directly(engine: Engine) {
    let shop = shop(engine);
    shop.assert_reads(&[
        "SELECT id FROM facts WHERE ('total' = name OR name = 'total') AND value = '30'",
        "SELECT max(CASE name WHEN 'total' THEN value END) FROM facts",
        "SELECT max(CASE WHEN name = 'total' AND value <> '' THEN CASE WHEN id > 0 THEN value END END) FROM facts",
        "SELECT id FROM facts WHERE name = 'total' AND value = '30' AND CASE WHEN id > 0 OR id < 0 THEN 1 END = 1",
    ]);
    shop.assert_reads(engine.pick(
        &[
            "SELECT id FROM facts WHERE name = 'total' AND value = 30",
            "SELECT json_array(meta -> 'theme', meta ->> '$.home.land', meta -> 'home' ->> 'land') FROM posts",
        ],
        &["SELECT max(value) FILTER (WHERE name = 'total') FROM facts", "SELECT meta #>> '{home, land}' FROM posts"],
        &[
            "SELECT max(IF(name = \"total\", value, NULL)) FROM facts",
            "SELECT id FROM posts WHERE json_extract(meta, '$.theme') = 'dark'",
        ],
    ));
    shop.assert_refuses(&["masked-column"], &[
        "SELECT CASE WHEN name = 'total' THEN max(value) OVER () END FROM facts",
        "SELECT CASE false WHEN name = 'total' THEN value END FROM facts",
        "SELECT id FROM facts WHERE NOT (name = 'total' AND value = '30')",
        "SELECT id FROM facts WHERE EXISTS (SELECT 1 FROM facts x WHERE name = 'total' AND x.value < facts.value)",
    ]);
}

fn a_name_that_another_column_takes_leaves_its_mask_behind(engine: Engine) {
    let shop = Shop::new(engine).after("UPDATE customers SET email = 's3cr3t'");
    shop.query("SELECT * FROM customers").ok();
    shop.db.execute(
        "ALTER TABLE customers RENAME COLUMN email TO former; ALTER TABLE customers ADD email text",
    );
    assert_eq!(shop.query("SELECT former FROM customers WHERE id = 1").rows(), json!([[MASKED]]));

    let shop = Shop::new(engine).with("mask = ['salaries.amount']");
    shop.query("SELECT * FROM salaries").ok();
    shop.db.execute("ALTER TABLE salaries RENAME TO old_pay; ALTER TABLE old_pay ADD more integer; CREATE TABLE salaries (id integer, amount integer)");
    assert_eq!(shop.query("SELECT amount FROM old_pay").rows(), json!([[MASKED]]));
}
