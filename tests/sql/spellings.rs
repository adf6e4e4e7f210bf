//! Other ways to write what is allowed, which must give the rows of a direct run.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{Shop, check_each};

on_variants! {
    all: [a_number_is_looked_up_by_its_value, stand_ins_are_keys_in_any_position, a_star_keeps_the_order_of_a_join],
    base: [a_guess_is_hashed_wherever_it_stands],
    sqlite: [sqlite_reads_its_own_forms],
    postgres: [grouping_has_many_forms, equal_documents_share_a_token, a_token_compares_across_number_types],
    mysql: [tokens_find_values_without_an_exact_text, mysql_reads_its_own_forms],
}

fn a_number_is_looked_up_by_its_value(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE pins (id integer PRIMARY KEY, pin integer); INSERT INTO pins VALUES (1, 10), (2, -10)")
        .with("lookup = ['pins.pin']");
    let conditions =
        ["pin = 10.0", "pin = 1e1", "pin = 010", "pin = -10", "-10 = pin", "pin IN (-10, 7)"];
    check_each(conditions, |condition| {
        shop.assert_reads(&[&format!("SELECT id FROM pins WHERE {condition}")])
    });
}

fn stand_ins_are_keys_in_any_position(engine: Engine) {
    let shop = Shop::new(engine).with("mask = []\nstand_in = ['customers.email']");
    shop.assert_reads(&[
        "SELECT id, count(*) OVER (PARTITION BY plan, email) FROM customers",
        "SELECT id, count(*) OVER (PARTITION BY email ROWS UNBOUNDED PRECEDING) FROM customers",
        "SELECT id FROM customers WHERE (email) IS NOT NULL",
        "SELECT count(ALL email), count(DISTINCT(email)) FROM customers",
        "SELECT count(email) FROM (SELECT NULL AS email UNION ALL SELECT email FROM customers) u",
    ]);
    shop.assert_refuses(
        &["masked-column"],
        &[
            "SELECT count(*) OVER (PARTITION BY plan ORDER BY id, email) FROM customers",
            "SELECT count(*) OVER (PARTITION BY coalesce(name, email)) FROM customers",
        ],
    );
}

fn a_star_keeps_the_order_of_a_join(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE plans (price integer, plan varchar(10), id integer);
             INSERT INTO plans VALUES (7, 'free', 3)",
        )
        .with("mask = []\nstand_in = ['customers.email']");
    let joins = [
        "customers c JOIN plans USING (plan, id)",
        "customers c RIGHT JOIN plans USING (id, plan)",
        "plans RIGHT JOIN customers c USING (id, plan)",
        "customers c NATURAL RIGHT JOIN plans",
    ];
    check_each(joins, |join| {
        // Cy has no email. The comparison makes Leine spell the star out.
        let sql =
            format!("SELECT * FROM {join} WHERE c.id = 3 AND (c.email = c.email OR c.id = 3)");
        shop.assert_reads(&[&sql]);
    });
    if engine == Engine::MariaDb {
        let sql = "SELECT * FROM plans p RIGHT JOIN customers c ON p.id = c.id JOIN plans q USING (price)";
        shop.query(sql).refused("masked-column");
    }
}

fn grouping_has_many_forms(engine: Engine) {
    let shop = Shop::new(engine).with("mask = []\nstand_in = ['customers.email']");
    shop.assert_reads(&[
        "SELECT id, plan FROM customers GROUP BY (id, name)",
        "SELECT id, plan FROM customers GROUP BY DISTINCT id",
        "SELECT id, name, plan FROM customers GROUP BY id, CUBE (plan)",
        "SELECT DISTINCT ON (email) id FROM customers",
        "SELECT count(*) FROM customers GROUP BY ROLLUP (plan, email)",
    ]);
}

fn a_token_compares_across_number_types(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE sums (id integer, whole integer, exact numeric); INSERT INTO sums VALUES (1, 1, 1.0), (2, 2, 2.5)")
        .with("stand_in = ['sums.whole', 'sums.exact']");
    let tokens = shop.query("SELECT exact FROM sums ORDER BY id").rows();
    let ids = |operator: &str, row: usize| {
        let token = tokens[row][0].as_str().unwrap();
        shop.query(&format!("SELECT id FROM sums WHERE whole {operator} '{token}'")).rows()
    };
    assert_eq!([ids("=", 0), ids("<>", 1)], [json!([[1]]), json!([[1], [2]])]);
}

fn equal_documents_share_a_token(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE docs (j jsonb); INSERT INTO docs VALUES ('[]'), ('{}'), ('1'), ('1.0'), ('[1]'), ('10')")
        .with("stand_in = ['docs.j']");
    shop.assert_reads(&["SELECT count(DISTINCT j) FROM docs"]);
}

fn mysql_reads_its_own_forms(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE cars (id integer PRIMARY KEY, year integer, owner varchar(20) CHARACTER SET latin1);
             INSERT INTO cars VALUES (1, 1999, 'Jos?'), (2, 2001, 'José')",
        )
        .with("mask = ['cars.year']\nlookup = ['cars.owner', 'customers.email']")
        .writable();
    shop.assert_reads(&[
        "SELECT timestampdiff(year, '2001-01-01', '2004-01-01' + INTERVAL 1 year) FROM cars",
        "SELECT id FROM cars WHERE owner = 'José'",
    ]);
    assert_eq!(shop.query("SELECT id FROM cars WHERE owner = 'Josł'").rows(), json!([]));
    shop.query("SELECT UNIQUE * FROM customers WHERE email = 'a' OR TRUE").refused("masked-column");
    let stray = format!(
        "SELECT d.id FROM (SELECT id FROM cars) d JOIN orders USING (id) WHERE {}.d.id = 1",
        shop.db.name()
    );
    shop.query(&stray).failed().has("without its database");
    let joined = |column: &str| {
        format!("SELECT {}.{column} FROM cars JOIN orders USING (id)", shop.db.name())
    };
    shop.query(&joined("salaries.amount")).failed().has("without its database");
    shop.query(&joined("orders.missing")).failed().has("missing");
    shop.assert_reads(&[&joined("orders.total"), &joined("cars.id")]);

    let upsert = "INSERT INTO orders SELECT id, id, 1, NULL FROM customers ON DUPLICATE KEY UPDATE note = email";
    shop.propose(upsert).refused("masked-column");
}

fn sqlite_reads_its_own_forms(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE VIEW names AS SELECT id, name FROM customers")
        .with("limits.scan_rows = 4");
    shop.assert_reads(&[
        "SELECT use.id FROM customers use",
        "SELECT id FROM customers WHERE id IN (SELECT id FROM orders)",
        "SELECT rowid FROM customers",
        "SELECT id FROM names WHERE id IN (WITH names AS (SELECT 1) SELECT 2)",
    ]);
    let typed = Shop::new(engine).with("stand_in = ['orders.total', 'orders.note']");
    typed
        .query("SELECT id FROM orders WHERE note IN (SELECT total FROM orders)")
        .refused("masked-column");
    assert_eq!(shop.query("SELECT ceil('3'), sqrt('inf')").rows(), json!([[3, null]]));
}

fn tokens_find_values_without_an_exact_text(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            r#"CREATE TABLE odd (id integer PRIMARY KEY, f float, j json, p point);
               INSERT INTO odd VALUES (1, 0.1, '{"a": 1}', point(1, 2)), (2, 0.2, '[]', point(3, 4))"#,
        )
        .with("stand_in = ['odd.f', 'odd.j', 'odd.p']");
    check_each(["f", "j", "p"], |column| {
        let token =
            shop.query(&format!("SELECT {column} FROM odd WHERE id = 1")).rows()[0][0].clone();
        let sql =
            format!("SELECT id FROM odd WHERE id > 0 && {column} = '{}'", token.as_str().unwrap());
        assert_eq!(shop.query(&sql).rows(), json!([[1]]));
    });
}

/// The shop fails when it is dropped if its home holds the secret.
fn a_guess_is_hashed_wherever_it_stands(engine: Engine) {
    let shop = Shop::new(engine).with("lookup = ['customers.email']");
    let mut conditions = vec![
        "email = CASE WHEN id = 1 THEN 's3cr3t' END",
        "email = coalesce(id = 1 AND id = 2, 's3cr3t')",
        "email IN (SELECT * FROM (SELECT 's3cr3t') v)",
        "email IN (WITH w AS (SELECT 's3cr3t') SELECT * FROM w)",
        "'s3cr3t' IN (SELECT name FROM customers UNION ALL SELECT email FROM customers)",
        "id IN (WITH w (a, b, c, d) AS (SELECT * FROM customers) SELECT a FROM w WHERE c = 's3cr3t')",
    ];
    if engine == Engine::Sqlite {
        conditions.extend([r#"email IN ("s3cr3t")"#, r#""s3cr3t" = email"#]);
    }
    for condition in conditions {
        shop.query(&format!("SELECT id FROM customers WHERE {condition}")).error();
        assert!(!shop.audit_text().contains("s3cr3t"), "{condition}");
    }
}
