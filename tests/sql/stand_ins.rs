//! Tokens that stand in for values: good for equality and for nothing else.

use leine_testkit::{Engine, PASSPHRASE, same_rows};
use serde_json::json;

use super::shop::{ADA_EMAIL, Shop, column};

on_every_engine!(
    equal_values_give_equal_tokens,
    tokens_group_join_and_select,
    nothing_else_works_on_a_stand_in,
    a_token_selects_the_row_of_a_proposal,
    a_person_turns_a_value_into_its_token,
);

fn shop(engine: Engine) -> Shop {
    Shop::new(engine)
        .after(
            "CREATE TABLE charges (id integer PRIMARY KEY, email varchar(80));
             INSERT INTO charges VALUES (1, 'zoe.s3cr3t@example.com'), (2, 'zoe.s3cr3t@example.com'),
                 (3, 'o''neil\\.s3cr3t@example.com'), (4, NULL)",
        )
        .with("mask = []\nstand_in = [\"customers.email\", \"charges.email\"]")
}

#[track_caller]
fn token(shop: &Shop, table: &str, id: u32) -> String {
    let rows = shop.query(&format!("SELECT email FROM {table} WHERE id = {id}")).rows();
    let token = rows[0][0].as_str().unwrap();
    let digits = token.strip_prefix("[tok_").and_then(|rest| rest.strip_suffix(']'));
    assert!(
        digits.is_some_and(|digits| digits.len() == 16 && hex::decode(digits).is_ok()),
        "{token}"
    );
    token.to_owned()
}

fn equal_values_give_equal_tokens(engine: Engine) {
    let shop = shop(engine);
    let ada = token(&shop, "customers", 1);
    assert_eq!(token(&shop, "charges", 2), ada);
    assert_ne!(token(&shop, "customers", 2), ada);
    assert_eq!(shop.query("SELECT email FROM charges WHERE id = 4").rows(), json!([[null]]));
    assert_eq!(column(&shop.describe("charges"), "email")["stand_in"], true);

    let by_token = format!("SELECT name, email FROM customers WHERE email = '{ada}'");
    assert_eq!(shop.project.serve().query(&by_token).rows(), json!([["Ada", ada]]));
    let another_home = crate::project();
    let stranger = another_home.configure(&shop.toml()).serve();
    stranger.query("SELECT email FROM charges").has("[tok_").lacks(&ada);
    stranger.query(&by_token).refused("stand-in");
}

fn tokens_group_join_and_select(engine: Engine) {
    let shop = shop(engine);
    let (ada, quoted) = (token(&shop, "charges", 1), token(&shop, "charges", 3));
    shop.assert_reads(&[
        "SELECT count(DISTINCT email) FROM charges",
        "SELECT c.name, h.id FROM customers c JOIN charges h ON h.email = c.email",
        "SELECT name FROM customers JOIN charges USING (email)",
        "SELECT name FROM customers WHERE email IN (SELECT email FROM charges)",
    ]);
    for (sql, rows) in [
        (
            "SELECT email, count(*) FROM charges GROUP BY email HAVING count(*) > 1".into(),
            json!([[ada, 2]]),
        ),
        ("SELECT DISTINCT email FROM charges".into(), json!([[ada], [quoted], [null]])),
        (format!("SELECT id FROM charges WHERE email = '{quoted}'"), json!([[3]])),
        (
            format!("SELECT id FROM charges WHERE email IN ('{ada}', '{quoted}')"),
            json!([[1], [2], [3]]),
        ),
    ] {
        let answer = shop.query(&sql);
        assert!(same_rows(&answer.rows(), &rows), "{answer}");
    }
    shop.explain(&format!("SELECT id FROM charges WHERE email = '{ada}'")).ok();

    // The order of the values must not show in the order of the groups.
    if engine == Engine::Postgres {
        shop.db.execute(&format!("ALTER DATABASE {} SET enable_hashagg = off", shop.db.name()));
    }
    let groups = shop
        .project
        .serve()
        .query("SELECT email FROM customers WHERE email IS NOT NULL GROUP BY email")
        .rows();
    let by_token = groups.as_array().unwrap().iter().map(|row| row[0].as_str()).is_sorted();
    // MySQL leaves groups in the order of their first rows.
    let by_row = shop.query("SELECT email FROM customers WHERE email IS NOT NULL ORDER BY id");
    assert!(by_token || (engine == Engine::MariaDb && groups == by_row.rows()), "{groups}");
}

fn nothing_else_works_on_a_stand_in(engine: Engine) {
    let shop = shop(engine);
    let ada = token(&shop, "customers", 1);
    shop.assert_refuses(
        &["stand-in", "masked-column"],
        &[
            "SELECT id FROM charges ORDER BY email",
            "SELECT min(email) FROM charges",
            "SELECT upper(email) FROM charges",
            "SELECT id FROM charges WHERE email LIKE 'z%'",
            "SELECT id FROM charges WHERE email = 'guess@example.com'",
            "SELECT id FROM charges WHERE email = '[tok_0123456789abcdef]'",
            "SELECT id FROM customers WHERE email = name",
            "SELECT id FROM charges JOIN (SELECT 'guess' AS email) g USING (email)",
            "SELECT a.id FROM charges a JOIN customers c ON a.email < c.email",
            "SELECT email FROM charges INTERSECT SELECT 'guess'",
            &format!("SELECT id FROM charges WHERE email > '{ada}'"),
            &format!("SELECT id FROM charges WHERE email IN ('{ada}', 'guess')"),
        ],
    );
    for own_words in [
        "SELECT email FROM charges WHERE id = 0 UNION ALL SELECT 'guess'",
        "SELECT email FROM charges RIGHT JOIN (SELECT 'guess' AS email) g USING (email)",
    ] {
        let answer = shop.query(own_words);
        assert!(answer.is_error || !answer.text.contains("[tok_"), "a guess got a token: {answer}");
    }
    // Dropping the shop checks that none of these resolves the token in the open.
    for sql in ["SELECT 'T'", "SELECT upper('T')", "SELECT CAST('T' AS decimal)"] {
        shop.query(&sql.replace("'T'", &format!("'{ada}'")));
    }
}

fn a_token_selects_the_row_of_a_proposal(engine: Engine) {
    let shop = shop(engine).writable();
    let ada = token(&shop, "customers", 1);
    let sql = format!("UPDATE customers SET plan = 'free' WHERE email = '{ada}'");
    assert_eq!(shop.propose(&sql).json()["changes"][0]["rows"][0]["after"], json!([1, "free"]));
    shop.commit(&sql);
    assert_eq!(shop.db.rows("SELECT id FROM customers WHERE plan = 'pro'"), json!([[4]]));

    shop.propose("INSERT INTO charges VALUES (9, 'guess@example.com')").lacks("[tok_");
    shop.propose("UPDATE customers SET name = email")
        .refused_by_any(&["stand-in", "masked-column"]);
    let copy = shop.propose(&format!("UPDATE orders SET note = '{ada}' WHERE id = 1"));
    if !copy.is_error {
        shop.project.approve(&copy.proposal()).ok();
    }
    assert_ne!(shop.db.value("SELECT note FROM orders WHERE id = 1"), ADA_EMAIL);
}

fn a_person_turns_a_value_into_its_token(engine: Engine) {
    let shop = shop(engine).writable();
    let arguments = ["stand-in", "shop", "customers.email"];
    shop.project.run(&arguments).fails().lacks("[tok_");
    let mut terminal = shop.project.terminal(&arguments);
    terminal.expect_passphrase_prompt();
    terminal.type_secret(PASSPHRASE);
    terminal.expect("Value: ");
    terminal.type_line(ADA_EMAIL);
    let shown = terminal.finish().ok().text();
    let typed = &shown[shown.find("[tok_").unwrap()..][..22];
    let sql = format!("SELECT name, email FROM customers WHERE email = '{typed}'");
    assert_eq!(shop.query(&sql).rows(), json!([["Ada", typed]]));
}

#[test]
fn a_token_means_nothing_to_another_connection_or_a_masked_column() {
    let mut shop = shop(Engine::Sqlite);
    let sql = format!("SELECT id FROM customers WHERE email = '{}'", token(&shop, "charges", 1));
    let other = shop.db.connection("other", "read = [\"*\"]\nstand_in = [\"*.email\"]");
    shop.project.configure(&(shop.toml() + &other));
    shop.call("db_query", json!({"connection": "other", "sql": sql})).refused("stand-in");
    shop.set(r#"mask = ["customers.email"]"#);
    shop.query(&sql).error();
    shop.query("SELECT email FROM customers").lacks("[tok_");
}
