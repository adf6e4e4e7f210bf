//! A column that a migration brings under a mask is masked from its first moment.

use std::time::Duration;

use leine_testkit::{Engine, Postgres, eventually};
use serde_json::json;

use super::shop::{MASKED, SECRET, Shop, check_each};

on_variants! {
    all: [a_read_that_waits_for_a_migration_is_masked],
    postgres: [a_repeated_lookup_notices_a_migration_that_began_earlier],
}

const MIGRATIONS: [&str; 2] =
    ["ADD COLUMN email varchar(80) DEFAULT 'new.s3cr3t'", "RENAME COLUMN note TO email"];

fn create(shop: &Shop, table: &str) {
    shop.db.execute(&format!(
        "CREATE TABLE {table} (id integer PRIMARY KEY, note varchar(80));
         INSERT INTO {table} VALUES (1, 'open')"
    ));
}

/// The migration, and then secrets in the column that it has brought.
fn migrate(table: &str, migration: &str) -> String {
    format!("ALTER TABLE {table} {migration}; UPDATE {table} SET email = 'new.s3cr3t'")
}

/// A standby's snapshot shows only the oldest open transaction and the newest finished one. The
/// migration lies between them, so its commit changes neither, provided the server is otherwise idle.
fn a_repeated_lookup_notices_a_migration_that_began_earlier(_: Engine) {
    let server = Postgres::start();
    let shop = Shop::on(server.database()).with("mask = ['*.email']");
    let cases =
        MIGRATIONS.iter().flat_map(|migration| (1..=5).map(move |times| (migration, times)));
    check_each(cases.enumerate(), |(case, (migration, times))| {
        let table = format!("notes_{case}");
        create(&shop, &table);
        let [older, migrating] = [shop.db.session(), shop.db.session()];
        older.execute("BEGIN; INSERT INTO salaries VALUES (2, 1)");
        migrating.execute(&format!("BEGIN; INSERT INTO salaries VALUES ({}, 1)", 10 + case));
        shop.db.execute("UPDATE orders SET total = total + 1");

        let (client, sql) = (shop.project.serve(), format!("SELECT * FROM {table} WHERE id = 1"));
        for _ in 0..times {
            assert_eq!(client.query(&sql).rows(), json!([[1, "open"]]));
        }
        migrating.execute(&(migrate(&table, migration) + "; COMMIT"));
        client.query(&sql).lacks(SECRET).has(MASKED);
    });
}

fn is_waiting(shop: &Shop) -> bool {
    let waiters = match shop.db.engine {
        // Nothing shows who waits for a file's lock.
        Engine::Sqlite => {
            std::thread::sleep(Duration::from_millis(300));
            return true;
        }
        Engine::Postgres => {
            "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        }
        Engine::MariaDb => {
            "information_schema.processlist
             WHERE state LIKE 'Waiting for table%' AND instr(info, database())"
        }
    };
    shop.db.read_server().value(&format!("SELECT count(*) FROM {waiters}")) != 0
}

/// Under repeatable read, which is MySQL's default, the catalog is seen as it was before the wait.
fn a_read_that_waits_for_a_migration_is_masked(engine: Engine) {
    let shop = Shop::new(engine).with("mask = ['*.email']");
    if engine == Engine::Postgres {
        let isolation = "default_transaction_isolation = 'repeatable read'";
        shop.db.execute(&format!("ALTER DATABASE {} SET {isolation}", shop.db.name()));
    }
    let cases = MIGRATIONS.iter().flat_map(|migration| {
        ["", "WHERE id = 1", "WHERE id > 0 ORDER BY id"].map(|filter| (migration, filter))
    });
    check_each(cases.enumerate(), |(case, (migration, filter))| {
        let table = format!("notes_{case}");
        create(&shop, &table);
        let sql = format!("SELECT * FROM {table} {filter}");
        shop.assert_reads(&[&sql]);

        let migrating = shop.db.session();
        migrating.execute(&engine.pick(
            "BEGIN EXCLUSIVE".into(),
            format!("BEGIN; LOCK {table}"),
            format!("LOCK TABLES {table} WRITE"),
        ));
        if engine == Engine::Postgres {
            // A commit takes the lock along to the standby.
            shop.db.execute("UPDATE orders SET total = total + 1");
        }
        let call = shop.begin("db_query", json!({"sql": sql}));
        eventually("the read waits", || shop.has_response(call) || is_waiting(&shop));
        migrating.execute(&migrate(&table, migration));
        migrating.execute(engine.pick("COMMIT", "COMMIT", "UNLOCK TABLES"));
        shop.answer(call).lacks(SECRET);
        shop.query(&sql).lacks(SECRET).has(MASKED);
    });
}
