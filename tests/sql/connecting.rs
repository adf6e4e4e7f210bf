//! Passwords, restarts and dead backends, on the engines that are servers.

use std::net::TcpListener;

use leine_testkit::{Engine, MySql, Postgres, free_port};
use serde_json::json;

use super::shop::Shop;

on_engines!([postgres = Postgres, mariadb = MariaDb, mysql = MySql] [
    a_password_comes_from_a_variable_a_file_or_a_command,
    a_wrong_or_missing_password_is_named_but_not_shown,
    a_password_in_the_url_is_refused_unseen,
    the_writer_login_is_used_for_proposals_only,
    a_restarted_database_is_reconnected,
    dead_backends_do_not_hold_up_a_live_one,
]);

pub const PASSWORD: &str = "hunter2 a@b#c/d%e ü";
const READ: &str = "SELECT id FROM orders";

/// Creates a login with [`PASSWORD`] and `privileges` on every table, and gives its URL.
pub fn login(shop: &Shop, role: &str, privileges: &str) -> String {
    let (database, user) = (shop.db.name(), format!("{role}_{}", shop.db.name()));
    shop.db.execute(&match shop.db.engine {
        Engine::Postgres => format!(
            "CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}';
             GRANT {privileges} ON ALL TABLES IN SCHEMA public TO {user}"
        ),
        _ => format!(
            "CREATE USER {user} IDENTIFIED BY '{PASSWORD}';
             GRANT {privileges} ON {database}.* TO {user}"
        ),
    });
    let (scheme, rest) = shop.db.url().split_once("://").unwrap();
    format!("{scheme}://{user}@{}", rest.split_once('@').unwrap().1)
}

/// Lets `shop` connect as a login that may only select, and gives its URL.
pub fn use_reader(shop: &mut Shop) -> String {
    let url = login(shop, "reader", "SELECT");
    shop.project.env("READER", PASSWORD);
    shop.set(&format!("url = {url:?}\nsecret = {{ env = \"READER\" }}"));
    url
}

fn assert_no_password_shows(shop: &Shop) {
    shop.close();
    assert!(!(shop.stdout() + &shop.stderr()).contains("hunter2"));
    shop.project.assert_home_lacks("hunter2");
}

fn a_password_comes_from_a_variable_a_file_or_a_command(engine: Engine) {
    let mut shop = Shop::new(engine);
    use_reader(&mut shop);
    shop.project.env("LEINE_LOG", "trace").env("RUST_LOG", "trace");
    shop.project.write("unix", format!("{PASSWORD}\n"));
    shop.project.write("windows", format!("\u{feff}{PASSWORD}\r\n"));
    for secret in [
        r#"env = "READER""#,
        r#"file = "unix""#,
        r#"file = "windows""#,
        r#"command = ["cat", "unix"]"#,
    ] {
        shop.set(&format!("secret = {{ {secret} }}"));
        shop.assert_reads(&[READ]);
    }
    shop.query("SELECT * FROM customers").has("[masked]");
    shop.describe("orders").has("customer_id");
    assert_no_password_shows(&shop);
}

fn a_wrong_or_missing_password_is_named_but_not_shown(engine: Engine) {
    let mut shop = Shop::new(engine);
    use_reader(&mut shop);
    shop.project.env("WRONG", "hunter2-wrong");
    shop.set(r#"secret = { env = "WRONG" }"#);
    shop.query(READ).failed();
    shop.set(r#"secret = { env = "NOT_SET" }"#);
    shop.query(READ).error().has("NOT_SET");
    assert_no_password_shows(&shop);
}

fn a_password_in_the_url_is_refused_unseen(engine: Engine) {
    let mut shop = Shop::new(engine);
    shop.query(READ).ok();
    let url = shop.db.url().replace('@', ":hunter2@");
    shop.set(&format!("url = \"{url}?useSSL=true\""));
    shop.query(READ).refused("config").has("useSSL");
    shop.set(&format!("url = {url:?}"));
    shop.query(READ).refused("config").has("secret");
    assert_no_password_shows(&shop);
}

fn the_writer_login_is_used_for_proposals_only(engine: Engine) {
    let mut shop = Shop::new(engine);
    use_reader(&mut shop);
    let writer = login(&shop, "writer", "ALL");
    shop.project.env("WRITER", PASSWORD);
    let shop =
        shop.with(&format!("writer = {{ url = {writer:?}, secret = {{ env = \"WRITER\" }} }}"));
    let shop = shop.writable();
    shop.query("SELECT current_user").has("reader_");
    let id = shop.propose("UPDATE orders SET total = 31 WHERE id = 1").proposal();

    let mut without_secret = shop.project.command(&["approve", &id]);
    without_secret.env_remove("WRITER");
    let terminal = leine_testkit::Terminal::start(without_secret);
    terminal.confirm(leine_testkit::PASSPHRASE).fails().has("WRITER");
    shop.assert_state(&id, "pending");

    shop.project.approve(&id).ok().lacks("hunter2");
    assert_eq!(shop.total(1), 31);
    assert_no_password_shows(&shop);
}

fn a_restarted_database_is_reconnected(engine: Engine) {
    fn check<S>(mut server: S, shop: &Shop, stop: fn(&mut S), restart: fn(&mut S)) {
        let rows = shop.query(READ).rows();
        restart(&mut server);
        assert_eq!(shop.query(READ).rows(), rows);
        stop(&mut server);
        shop.query(READ).failed();
        restart(&mut server);
        assert_eq!(shop.query(READ).rows(), rows);
    }
    if engine == Engine::Postgres {
        let server = Postgres::start();
        let shop = Shop::on(server.database());
        check(server, &shop, Postgres::stop, Postgres::restart);
    } else {
        let server = MySql::start();
        let shop = Shop::on(server.database());
        check(server, &shop, MySql::stop, MySql::restart);
    }
}

fn dead_backends_do_not_hold_up_a_live_one(engine: Engine) {
    let shop = Shop::new(engine);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let elsewhere = |name, port: u16| {
        let table = shop.db.connection(name, "read = [\"*\"]\nlimits.time = \"1s\"");
        table.replace(&format!(":{}/", shop.db.port()), &format!(":{port}/"))
    };
    let others =
        elsewhere("down", free_port()) + &elsewhere("silent", silent.local_addr().unwrap().port());
    shop.project.configure(&(shop.toml() + &others));

    shop.tools();
    assert!(silent.accept().is_err(), "the server connected before any call needed it");
    let query = |connection| shop.call("db_query", json!({"connection": connection, "sql": READ}));
    query("down").failed();
    query("silent").error();
    query("shop").ok();
    shop.call("connections", json!({})).has("down").has("silent").has("shop");
    shop.query(READ).error().has("connection").has("shop");
}
