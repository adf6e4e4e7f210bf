//! The token key, and the values behind tokens and lookups, reach no log or view of the server.

use leine_sandbox::sha256;
use leine_testkit::{Engine, MySql, Postgres, eventually};
use serde_json::json;

use super::shop::{ADA_EMAIL, SECRET, Shop, check_each};

on_variants! {
    postgres: [
        the_stock_log_and_the_statistics_hold_no_secret,
        the_slowest_statements_show_without_values,
        a_log_of_every_statement_holds_no_secret,
        the_list_of_running_statements_holds_no_secret,
    ],
    mysql: [the_general_log_holds_no_secret, the_list_of_running_statements_holds_no_secret],
}

/// The agent types it, so unlike other secrets it comes back in the answer to a proposal.
const CARD: &str = "card.4111x";

/// `customers.email` is a stand-in, and `cards.number` can be looked up.
fn protected(shop: Shop) -> Shop {
    shop.after(
        "CREATE TABLE cards (id integer PRIMARY KEY, number varchar(40));
         INSERT INTO cards VALUES (1, 'card.4111x')",
    )
    .with("mask = []\nstand_in = ['customers.email']\nlookup = ['cards.number']")
    .writable()
}

fn adas_token(shop: &Shop) -> String {
    shop.query("SELECT email FROM customers WHERE id = 1").rows()[0][0].as_str().unwrap().into()
}

/// Sends a token and a looked-up value down every path, and gives the token.
fn use_secrets(shop: &Shop) -> String {
    let token = adas_token(shop);
    for (table, column, value) in [("customers", "email", &*token), ("cards", "number", CARD)] {
        let filter = format!("WHERE {column} = '{value}'");
        let sql = format!("SELECT id AS seen_one, {column} FROM {table} {filter}");
        assert_eq!(shop.query(&sql).rows()[0][0], 1);
        shop.query(&format!("SELECT id FROM {table} WHERE {column} IN ('{value}', '{value}')"))
            .ok();
        shop.explain(&sql).ok();
        shop.query(&format!("SELECT typo, {column} FROM {table} {filter}")).error();
        // This one fails only while it runs.
        shop.query(&format!("SELECT (SELECT id FROM orders), {column} FROM {table} {filter}"))
            .failed();
        shop.commit(&format!("DELETE FROM {table} {filter}"));
    }
    token
}

/// The key is known by what it does: followed by Ada's address, it hashes to her token.
fn holds_key(text: &str, token: &str) -> bool {
    let runs = text.split(|c: char| !c.is_ascii_hexdigit());
    let mut candidates = runs.flat_map(|run| run.as_bytes().windows(64));
    candidates.any(|key| token.contains(&sha256(&[key, ADA_EMAIL.as_bytes()].concat())[..16]))
}

/// Also looks into what is written in hexadecimal.
#[track_caller]
fn assert_no_secret(place: &str, text: &str, token: &str) {
    let lines = || {
        text.lines().map(|line| {
            let runs = line.split(|c: char| !c.is_ascii_hexdigit());
            let decoded = runs.filter_map(|run| hex::decode(run).ok()).collect::<Vec<_>>();
            (
                line,
                format!("{line} {}", String::from_utf8_lossy(&decoded.join(&b' '))).to_lowercase(),
            )
        })
    };
    let key = lines().find(|(_, text)| holds_key(text, token)).map(|(line, _)| line);
    let value = lines()
        .find(|(_, text)| text.contains(SECRET) || text.contains(CARD))
        .map(|(line, _)| line);
    assert!(key.is_none() && value.is_none(), "in {place}\nkey: {key:?}\nvalue: {value:?}");
}

fn the_stock_log_and_the_statistics_hold_no_secret(_: Engine) {
    let mut server = Postgres::start();
    server.configure("shared_preload_libraries=pg_stat_statements");
    server.restart();
    let shop = protected(Shop::on(server.database()))
        .after("CREATE SCHEMA stats; CREATE EXTENSION pg_stat_statements SCHEMA stats");
    let servers = [shop.db.session(), shop.db.read_server()];
    for server in &servers {
        server.execute("SELECT stats.pg_stat_statements_reset()");
    }
    let token = use_secrets(&shop);
    let statistics =
        servers.map(|server| server.rows("SELECT query FROM stats.pg_stat_statements"));
    let statistics = format!("{:#}", json!(statistics));
    assert!(statistics.contains("seen_one"), "{statistics}");
    check_each([("the log", server.log()), ("pg_stat_statements", statistics)], |(place, text)| {
        assert_no_secret(place, &text, &token);
    });
}

fn the_slowest_statements_show_without_values(_: Engine) {
    let mut server = Postgres::start();
    server.configure("shared_preload_libraries=pg_stat_statements");
    server.restart();
    let mut shop = Shop::on(server.database()).after("CREATE EXTENSION pg_stat_statements");
    shop.db.grant("pg_read_all_stats");
    shop.db.read_server().execute(&format!("SELECT /* {SECRET} */ total FROM orders; SHOW \"TimeZone\"; DO $$ BEGIN PERFORM '{SECRET}'; END $$"));
    let sql = "SELECT query, calls FROM pg_stat_statements ORDER BY total_exec_time DESC";
    shop.query(sql).refused("not-granted").has("`diagnostics = true`").lacks("`functions`");
    shop.set("diagnostics = true");
    shop.query(sql).has("total FROM orders").lacks(SECRET).ok();
    let guess = "SELECT count(*) FROM pg_stat_statements WHERE query LIKE '%s3c%'";
    assert_eq!(shop.query(guess).rows(), json!([[0]]));

    shop.db.read_server().execute("SET pg_stat_statements.track = 'all'; DO $$ BEGIN PERFORM plan FROM customers WHERE id > 1; END $$");
    let inner = "SELECT count(*) FROM pg_stat_statements WHERE query LIKE 'SELECT plan FROM%'";
    assert_eq!(shop.query(inner).rows(), json!([[0]]));
    let has_id = |pattern: &str| {
        shop.query(&format!("SELECT bool_or(queryid IS NOT NULL) FROM pg_stat_statements WHERE query LIKE '{pattern}'")).rows()
    };
    assert_eq!(
        [has_id("SELECT total FROM orders"), has_id("DO %")],
        [json!([[true]]), json!([[false]])]
    );
}

fn a_log_of_every_statement_holds_no_secret(_: Engine) {
    let server = Postgres::start();
    let shop = protected(Shop::on(server.database()));
    shop.db.execute(&format!("ALTER DATABASE {} SET log_statement = 'all'", shop.db.name()));
    let token = use_secrets(&shop);
    assert!(server.log().contains("seen_one"));
    assert_no_secret("the log", &server.log(), &token);
}

fn the_general_log_holds_no_secret(_: Engine) {
    let server = MySql::start();
    let shop = protected(Shop::on(server.database())).after("SET GLOBAL general_log = 1");
    let token = use_secrets(&shop);
    assert!(server.log().contains("seen_one"));
    assert_no_secret("the log", &server.log(), &token);
}

fn the_list_of_running_statements_holds_no_secret(engine: Engine) {
    let shop = protected(Shop::new(engine));
    let (token, watcher) = (adas_token(&shop), shop.db.read_server());
    let (sleep, sleepers) = match engine {
        Engine::Postgres => (
            "pg_sleep(600)",
            "SELECT query FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event = 'PgSleep'",
        ),
        _ => (
            "SLEEP(600)",
            "SELECT info FROM information_schema.processlist
             WHERE instr(info, database()) AND state = 'User sleep'",
        ),
    };
    let queries = [
        format!("SELECT {sleep}, email FROM customers WHERE email = '{token}'"),
        format!("SELECT {sleep} FROM cards WHERE number = 'card.4111x'"),
    ];
    check_each(queries, |sql| {
        let call = shop.begin("db_query", json!({"sql": sql}));
        eventually("the statement runs", || {
            assert!(!shop.has_response(call), "{}", shop.answer(call));
            watcher.rows(sleepers) != json!([])
        });
        let running = watcher.rows(sleepers).to_string();
        shop.cancel(call);
        eventually("the statement is gone", || watcher.rows(sleepers) == json!([]));
        assert_no_secret("the running statements", &running, &token);
    });
}
