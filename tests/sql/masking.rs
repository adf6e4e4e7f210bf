//! A masked column may be output or counted, and nothing else. `twins` tests the same at random.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{MASKED, Shop, column};

on_every_engine!(
    output_is_masked_wherever_it_lands,
    counting_and_namesakes_work,
    every_other_use_is_refused,
    views_and_generated_columns_keep_the_mask,
    an_index_does_not_give_the_order_away,
    a_mask_without_a_column_closes_the_connection,
    new_masks_columns_and_views_apply_from_the_next_call,
    without_the_analysis_a_misuse_sees_only_placeholders,
);

const MISUSES: &[&str] = &[
    "SELECT id FROM customers WHERE email LIKE 'a%'",
    "SELECT id FROM customers WHERE email = 'guess@example.com'",
    "SELECT id FROM customers WHERE 'guess' IN (SELECT email FROM customers)",
    "SELECT id FROM customers ORDER BY email",
    "SELECT id, email FROM customers ORDER BY 2",
    "SELECT * FROM customers ORDER BY 3",
    "SELECT email AS name FROM customers ORDER BY name",
    "SELECT count(*) FROM customers GROUP BY email",
    "SELECT email, count(*) FROM customers GROUP BY 1",
    "SELECT plan FROM customers GROUP BY plan HAVING max(email) > 'm'",
    "SELECT DISTINCT email FROM customers",
    "SELECT DISTINCT * FROM customers",
    "SELECT count(DISTINCT email) FROM customers",
    "SELECT min(email) FROM customers",
    "SELECT upper(email) FROM customers",
    "SELECT length(EMAIL) FROM customers",
    "SELECT coalesce(email, '') FROM customers",
    "SELECT CAST(email AS decimal) FROM customers",
    "SELECT CASE WHEN email > 'm' THEN 1 END FROM customers",
    "SELECT rank() OVER (ORDER BY email) FROM customers",
    "SELECT count(*) OVER w FROM customers WINDOW w AS (PARTITION BY email)",
    "SELECT o.id FROM orders o JOIN customers c ON c.email = o.note",
    "SELECT a.id FROM customers a JOIN customers b USING (email)",
    "SELECT id FROM customers NATURAL JOIN (SELECT 'guess' AS email) g",
    "SELECT email FROM customers UNION SELECT 'guess'",
    "SELECT 'guess' INTERSECT SELECT email FROM customers",
    "SELECT 'guess' EXCEPT SELECT email FROM customers",
    "SELECT id FROM (SELECT id, email AS e FROM customers) c WHERE e > 'm'",
    "WITH c(a, b, e, d) AS (SELECT * FROM customers) SELECT lower(e) FROM c",
    "SELECT id FROM customers c WHERE EXISTS (SELECT 1 FROM orders WHERE email > 'm')",
    "SELECT id FROM customers c WHERE (SELECT c.email) > 'm'",
    "SELECT lower(v) FROM (SELECT name AS v FROM customers UNION ALL SELECT email FROM customers) u",
];

fn output_is_masked_wherever_it_lands(engine: Engine) {
    let shop = Shop::new(engine);
    let ada = json!([[1, "Ada", MASKED, "pro"]]);
    for (sql, rows) in [
        ("SELECT * FROM customers WHERE id = 1", ada.clone()),
        (
            "SELECT c.* FROM customers c JOIN orders o ON o.customer_id = c.id WHERE o.id = 2",
            ada.clone(),
        ),
        ("WITH c AS (SELECT * FROM customers) SELECT * FROM (SELECT * FROM c) d WHERE id = 1", ada),
        (
            "SELECT plan, c.* FROM customers c WHERE id = 1",
            json!([["pro", 1, "Ada", MASKED, "pro"]]),
        ),
        ("SELECT email FROM customers ORDER BY id", json!([[MASKED], [MASKED], [null], [MASKED]])),
        (
            "SELECT email AS name, name AS email FROM customers WHERE id = 1",
            json!([[MASKED, "Ada"]]),
        ),
        ("SELECT (SELECT email FROM customers WHERE id = 1)", json!([[MASKED]])),
        (
            "SELECT email FROM customers WHERE id = 1 UNION ALL SELECT email FROM customers WHERE id = 2",
            json!([[MASKED], [MASKED]]),
        ),
        (
            "SELECT c.email, count(*) FROM customers c JOIN orders o ON o.customer_id = c.id
             GROUP BY c.id ORDER BY c.id",
            json!([[MASKED, 3], [MASKED, 1], [MASKED, 1]]),
        ),
        (
            "SELECT * FROM orders JOIN customers USING (id) WHERE id = 1",
            json!([[1, 1, 30, "gift", "Ada", MASKED, "pro"]]),
        ),
    ] {
        assert_eq!(shop.query(sql).rows(), rows, "{sql}");
    }
    assert_eq!(
        shop.query("SELECT id, email FROM customers").json()["columns"],
        json!(["id", "email"])
    );
    let customers = shop.describe("customers");
    assert_eq!(column(&customers, "email")["masked"], true);
    assert_eq!(column(&customers, "name").get("masked"), None);
}

fn counting_and_namesakes_work(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE TABLE offices (id integer, email varchar(80));
         INSERT INTO offices VALUES (1, 'desk@example.com')",
    );
    shop.assert_reads(&[
        "SELECT count(email), count(*) FROM customers",
        "SELECT plan, count(email) FROM customers GROUP BY plan HAVING count(email) > 1",
        "SELECT id FROM customers WHERE email IS NULL",
        "SELECT id, email IS NOT NULL FROM customers",
        "SELECT id FROM orders o WHERE EXISTS (SELECT * FROM customers WHERE id = o.id)",
        "SELECT upper(email) FROM offices WHERE email LIKE 'd%' ORDER BY email",
        "SELECT o.email FROM offices o JOIN customers c ON c.id = o.id WHERE o.email > 'a'",
        "SELECT id FROM customers WHERE id IN (SELECT id FROM offices WHERE email > 'a')",
        "SELECT name AS email FROM customers ORDER BY email",
        "WITH customers AS (SELECT * FROM offices) SELECT upper(email) FROM customers",
    ]);
}

fn every_other_use_is_refused(engine: Engine) {
    let shop = Shop::new(engine);
    for sql in MISUSES {
        shop.query(sql).refused("masked-column").has("email");
        shop.explain(sql).refused("masked-column");
    }
}

fn views_and_generated_columns_keep_the_mask(engine: Engine) {
    let stored = engine.pick("VIRTUAL", "STORED", "STORED");
    let shop = Shop::new(engine).after(&format!(
        "CREATE VIEW contacts AS SELECT id, email AS address FROM customers;
         CREATE VIEW nested (n, a) AS SELECT * FROM contacts;
         CREATE VIEW loud AS SELECT id, upper(email) AS shout FROM customers;
         CREATE VIEW filtered AS SELECT id FROM customers WHERE email > 'm';
         CREATE VIEW grouped AS SELECT count(*) AS n FROM customers GROUP BY email;
         CREATE VIEW sorted AS SELECT id FROM customers ORDER BY email LIMIT 2;
         ALTER TABLE customers ADD COLUMN lowered varchar(80)
             GENERATED ALWAYS AS (lower(email)) {stored}"
    ));
    for sql in [
        "SELECT * FROM contacts WHERE id = 1",
        "SELECT * FROM nested WHERE n = 1",
        "SELECT * FROM loud WHERE id = 1",
        "SELECT id, lowered FROM customers WHERE id = 1",
    ] {
        assert_eq!(shop.query(sql).rows(), json!([[1, MASKED]]), "{sql}");
    }
    shop.assert_reads(&["SELECT count(address) FROM contacts", "SELECT id FROM loud"]);
    shop.assert_refuses(
        &["masked-column"],
        &[
            "SELECT n FROM nested WHERE a > 'm'",
            "SELECT count(shout) FROM loud",
            "SELECT id FROM customers WHERE lowered > 'm'",
            "SELECT id FROM customers WHERE lowered IS NULL",
            "SELECT * FROM filtered",
            "SELECT count(*) FROM grouped",
            "SELECT * FROM sorted",
        ],
    );
    assert_eq!(column(&shop.describe("nested"), "a")["masked"], true);
}

fn an_index_does_not_give_the_order_away(engine: Engine) {
    let [first, second] = ["zzz", "aaa"].map(|start| {
        let change = format!("UPDATE customers SET email = '{start}.s3cr3t' WHERE id = 1;");
        let shop = Shop::new(engine).after(&format!(
            "{change} CREATE INDEX by_email ON customers (email);
             CREATE INDEX by_plan_and_email ON customers (plan, email, id)"
        ));
        shop.analyze("customers");
        if engine == Engine::Postgres {
            shop.db.execute(&format!("ALTER DATABASE {} SET enable_seqscan = off", shop.db.name()));
        }
        [
            "SELECT id FROM customers",
            "SELECT id, email FROM customers",
            "SELECT id FROM customers WHERE email IS NOT NULL LIMIT 1",
            "SELECT id FROM customers WHERE plan = 'pro'",
            "SELECT id FROM customers ORDER BY plan",
            "SELECT id, row_number() OVER () FROM customers ORDER BY id",
        ]
        .map(|sql| shop.query(sql).rows())
    });
    assert_eq!(first, second);
}

fn a_mask_without_a_column_closes_the_connection(engine: Engine) {
    let mut shop = Shop::new(engine);
    for mask in ["customers.emial", "custmers.email", "*.emial"] {
        shop.set(&format!("mask = [{mask:?}]"));
        shop.query("SELECT * FROM customers").error();
        shop.query("SELECT id FROM orders").refused_by_any(&["config", "masked-column"]).has(mask);
    }
    shop.set(r#"mask = ["customers.email"]"#);
    shop.query("SELECT * FROM customers").has(MASKED);
    shop.db.execute("ALTER TABLE customers RENAME COLUMN email TO mail");
    shop.query("SELECT * FROM customers").refused_by_any(&["config", "masked-column"]);
}

fn new_masks_columns_and_views_apply_from_the_next_call(engine: Engine) {
    let mut shop = Shop::new(engine)
        .after("CREATE VIEW labels AS SELECT id, name AS label FROM customers")
        .with(r#"mask = ["*.email"]"#);
    let [labels, salaries] = ["SELECT * FROM labels WHERE id = 1", "SELECT * FROM salaries"];
    let filter = "SELECT id FROM labels WHERE label > 'm'";
    shop.assert_reads(&[labels, salaries, filter].repeat(7));
    shop.db.execute(
        "DROP VIEW labels; CREATE VIEW labels AS SELECT id, email AS label FROM customers;
         ALTER TABLE salaries ADD COLUMN email varchar(80); UPDATE salaries SET email = 's3cr3t'",
    );
    shop.query(filter).refused("masked-column");
    assert_eq!(shop.query(labels).rows(), json!([[1, MASKED]]));
    assert_eq!(shop.query(salaries).rows(), json!([[1, 987_654, MASKED]]));
    shop.set(r#"mask = ["*.email", "salaries.amount"]"#);
    assert_eq!(shop.query(salaries).rows(), json!([[1, MASKED, MASKED]]));
}

fn without_the_analysis_a_misuse_sees_only_placeholders(engine: Engine) {
    let mut shop = Shop::new(engine).after("CREATE VIEW v AS SELECT email AS e FROM customers");
    shop.project.env("LEINE_TEST_HOOKS", "no-analysis");
    shop.assert_reads(&["SELECT name FROM customers"]);
    shop.assert_emails_do_not_matter(
        &[MISUSES, &["SELECT * FROM customers", "SELECT * FROM v"]].concat(),
    );
}
