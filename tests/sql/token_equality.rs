//! Two values have the same token exactly when their column calls them equal.

use leine_testkit::{Engine, same_rows};
use serde_json::json;

use super::shop::{Shop, check_each};

on_every_engine!(
    tokens_follow_the_collation,
    tokens_tell_binary_values_apart,
    equal_numbers_share_a_token,
    odd_values_keep_their_equality,
    an_outer_join_merges_the_tokens_of_both_sides
);

fn tokens_follow_the_collation(engine: Engine) {
    let kinds: &[&str] = engine.pick(
        &["text", "text COLLATE NOCASE", "text COLLATE RTRIM"],
        &["text", "citext", "text COLLATE loose", "char(20)"],
        &[
            "varchar(20)",
            "varchar(20) COLLATE utf8mb4_general_ci",
            "varchar(20) COLLATE utf8mb4_bin",
            "varchar(20) CHARSET latin1",
        ],
    );
    let values = ["'ann.s3cr3t'", "'Ann.s3cr3t'", "'ánn.s3cr3t'", "'ann.s3cr3t '", "'bo.s3cr3t'"];
    check_each(kinds, |kind| check(engine, kind, &values));
}

/// None of these is valid UTF-8.
fn tokens_tell_binary_values_apart(engine: Engine) {
    let values = ["ff00fe", "ff00fd", "80", "ff00fe", "8000"].map(|bytes| match engine {
        Engine::Postgres => format!(r"'\x{bytes}'"),
        _ => format!("x'{bytes}'"),
    });
    let kinds: &[&str] = engine.pick(&["blob"], &["bytea"], &["binary(16)", "varbinary(16)"]);
    check_each(kinds, |kind| check(engine, kind, &values.each_ref().map(String::as_str)));
}

/// A column of SQLite's without a type keeps `1` and `1.0` as they are, and so does `numeric`.
fn equal_numbers_share_a_token(engine: Engine) {
    check(engine, engine.pick("", "numeric", "decimal(5,2)"), &["1", "1.0", "1.00", "1.5", "2"]);
}

fn odd_values_keep_their_equality(engine: Engine) {
    match engine {
        Engine::Sqlite => {
            check(engine, "real", &["1152921504606846976.0", "1152921504606846976", "2"]);
            let shop = Shop::new(engine)
                .after(r"CREATE TABLE a (code, label text); INSERT INTO a VALUES ('1', '\x41'), (2, x'41')")
                .after("CREATE TABLE b (code integer); INSERT INTO b VALUES (1)")
                .with("stand_in = ['*.code', 'a.label']");
            shop.assert_reads(&["SELECT count(DISTINCT label) FROM a"]);
            shop.query("SELECT count(*) FROM a JOIN b USING (code)").refused("masked-column");
        }
        Engine::Postgres => check(engine, "float8", &["0", "'-0'", "1e300"]),
        _ => {
            let shop = Shop::new(engine)
                .after("CREATE TABLE a (code varchar(9) COLLATE utf8mb4_unicode_ci)")
                .after("INSERT INTO a VALUES ('ann'), ('ann\u{a0}'), ('bo')")
                .with("stand_in = ['a.code']");
            assert_eq!(shop.query("SELECT count(DISTINCT code) FROM a").rows(), json!([[2]]));
        }
    }
}

fn an_outer_join_merges_the_tokens_of_both_sides(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE charges (id integer, email varchar(80) UNIQUE); CREATE TABLE tickets (id integer, email varchar(80) UNIQUE);
             INSERT INTO charges VALUES (1, 'zoe.s3cr3t@example.com'), (2, 'b.s3cr3t'); INSERT INTO tickets SELECT * FROM charges",
        )
        .with("mask = []\nstand_in = ['*.email']");
    let token = shop.query("SELECT email FROM charges WHERE id = 2").rows()[0][0].clone();
    for side in engine.pick(&["RIGHT", "FULL"][..], &["RIGHT", "FULL"], &["RIGHT"]) {
        let joined = format!("FROM customers c {side} JOIN charges h USING (email)");
        shop.assert_reads(&[&format!("SELECT h.id, t.id {joined} JOIN tickets t USING (email)")]);
        let sql =
            format!("SELECT h.id, email {joined} WHERE email = '{}'", token.as_str().unwrap());
        assert_eq!(shop.query(&sql).rows(), json!([[2, token]]), "{sql}");
    }
}

/// `accounts` holds every value, and `logins` the second.
fn check(engine: Engine, kind: &str, values: &[&str]) {
    let mut shop = Shop::new(engine);
    if engine == Engine::Postgres {
        shop.db.execute(
            "CREATE EXTENSION citext;
             CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
        );
    }
    let rows: Vec<_> =
        values.iter().enumerate().map(|(id, value)| format!("({id}, {value})")).collect();
    shop.db.execute(&format!(
        "CREATE TABLE accounts (id integer PRIMARY KEY, handle {kind});
         CREATE TABLE logins (id integer PRIMARY KEY, handle {kind});
         INSERT INTO accounts VALUES {}; INSERT INTO logins VALUES {}",
        rows.join(", "),
        rows[1]
    ));
    shop.set("stand_in = ['*.handle']");

    let tokens = shop.query("SELECT handle FROM accounts ORDER BY id").rows();
    for id in 0..values.len() {
        let equals = shop.db.rows(&format!(
            "SELECT a.id FROM accounts a JOIN accounts b USING (handle) WHERE b.id = {id} ORDER BY 1"
        ));
        let alike = (0..values.len()).filter(|other| tokens[other] == tokens[id]);
        assert_eq!(json!(alike.map(|id| [id]).collect::<Vec<_>>()), equals, "`{kind}`: {tokens}");
        let token = tokens[id][0].as_str().unwrap();
        let found = shop.query(&format!("SELECT id FROM accounts WHERE handle = '{token}'"));
        assert!(same_rows(&found.rows(), &equals), "`{kind}`: {found}\ndirectly: {equals}");
    }
    assert_eq!(shop.query("SELECT handle FROM logins").rows()[0], tokens[1], "`{kind}`");
    shop.assert_reads(&[
        "SELECT count(DISTINCT handle) FROM accounts",
        "SELECT count(*) FROM (SELECT DISTINCT handle FROM accounts) a",
        "SELECT min(id), count(*) FROM accounts GROUP BY handle",
        "SELECT id, count(*) OVER (PARTITION BY handle) FROM accounts",
        "SELECT id FROM accounts WHERE handle IN (SELECT handle FROM logins)",
        "SELECT a.id FROM accounts a JOIN logins l ON l.handle = a.handle",
    ]);
}
