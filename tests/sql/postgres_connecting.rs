//! TLS as psql means it, and PgBouncer in transaction mode.

use leine_testkit::{Certificates, Engine, PgBouncer, Postgres, Session, eventually};
use serde_json::json;

use super::connecting::use_reader;
use super::shop::Shop;

#[test]
fn sslmode_means_what_it_means_in_psql() {
    let (ours, theirs) = (Certificates::generate(), Certificates::generate());
    let server = Postgres::start_with_tls(&ours);
    let mut shop = Shop::on(server.database());
    let by_address = use_reader(&mut shop);
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let [ours, theirs] = [&ours, &theirs].map(|them| format!("&sslrootcert={}", them.ca.display()));
    for (url, mode, root, connects) in [
        (&by_address, "disable", "", false),
        (&by_address, "allow", "", true),
        (&by_address, "prefer", "", true),
        (&by_address, "require", "", true),
        (&by_address, "require", &theirs, false),
        (&by_address, "verify-ca", &ours, true),
        (&by_address, "verify-ca", &theirs, false),
        (&by_address, "verify-full", &ours, false),
        (&by_name, "verify-full", &ours, true),
        (&by_name, "verify-full", &theirs, false),
        (&by_name, "verify-full", "", false),
    ] {
        shop.set(&format!("url = \"{url}?sslmode={mode}{root}\""));
        let answer = shop.query("SELECT id FROM orders");
        assert_eq!(!answer.is_error, connects, "{url} {mode} {root}: {answer}");
    }
}

#[test]
fn require_never_falls_back_to_plain_text() {
    let mut shop = Shop::new(Engine::Postgres);
    shop.set(&format!("url = \"{}?sslmode=require\"", shop.db.url()));
    shop.query("SELECT 1").failed();
}

fn behind_pooler() -> (Shop, PgBouncer) {
    let shop = Shop::new(Engine::Postgres);
    let pooler = PgBouncer::start(&shop.db);
    (shop.with(&format!("url = {:?}", pooler.url())), pooler)
}

#[test]
fn two_servers_share_one_pooled_connection() {
    let (shop, _pooler) = behind_pooler();
    std::thread::scope(|scope| {
        for client in [shop.project.serve(), shop.project.serve()] {
            scope.spawn(move || {
                for n in 0..20 {
                    let sql = format!("SELECT total + {n} FROM orders WHERE id = 1");
                    assert_eq!(client.query(&sql).rows(), json!([[30 + n]]));
                }
            });
        }
    });
}

#[test]
fn nothing_is_left_on_a_pooled_connection() {
    let (shop, pooler) = behind_pooler();
    let shop = shop.writable();
    let application = Session::open(pooler.url());
    let state = "SELECT name, setting FROM pg_settings UNION ALL
                 SELECT name, statement FROM pg_prepared_statements UNION ALL
                 SELECT name, statement FROM pg_cursors WHERE name <> '' ORDER BY 1";
    let before = application.rows(state);
    shop.assert_reads(&["SELECT id FROM orders WHERE id = 1"; 10]);
    shop.query("SELECT 1 / (id - 1) FROM orders").failed();
    shop.query("SELECT generate_series(1, 5000)").has("\"truncated\":true");
    shop.commit("UPDATE orders SET total = 31 WHERE id = 1");
    assert_eq!(application.rows(state), before);
    application.execute("INSERT INTO salaries VALUES (2, 1)");
}

#[test]
fn an_idle_server_holds_no_transaction_and_a_closed_one_no_connection() {
    let shop = Shop::new(Engine::Postgres);
    shop.query("SELECT * FROM orders").ok();
    shop.query("SELECT 1 / 0").failed();
    let others = "SELECT count(*) FROM pg_stat_activity
                  WHERE datname = current_database() AND pid <> pg_backend_pid()";
    let busy = format!("{others} AND state <> 'idle'");
    eventually("no transaction is open", || shop.db.value(&busy) == 0);
    shop.close();
    eventually("the connections are gone", || shop.db.value(others) == 0);
}
