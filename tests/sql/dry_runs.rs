//! A dry run harms nothing, and costs what the change costs.

use leine_testkit::Engine;

use super::shop::{Shop, numbers, trigger};

on_variants! {
    all: [
        too_many_rows_are_refused_before_they_are_written,
        a_proposal_cannot_sleep_or_pick_rows_by_chance,
        a_dry_run_locks_only_what_it_changes,
    ],
    base: [a_wide_table_takes_changes],
    postgres: [
        rows_that_change_nothing_count_too,
        a_function_that_writes_runs_once,
        one_row_among_many_partitions_locks_one_of_them,
        many_statements_take_one_round_trip_each,
        a_trigger_that_hides_its_statements_is_refused,
    ],
    mysql: [
        rows_that_change_nothing_count_too,
        a_function_that_writes_runs_once,
        a_dry_run_does_not_use_up_auto_increment,
        a_function_that_a_trigger_calls_cannot_write_unseen,
        many_statements_take_one_round_trip_each,
    ],
}

fn with_tickets(engine: Engine) -> Shop {
    let serial = engine.pick(
        "integer PRIMARY KEY AUTOINCREMENT",
        "serial PRIMARY KEY",
        "integer AUTO_INCREMENT PRIMARY KEY",
    );
    Shop::new(engine)
        .after(&format!("CREATE TABLE tickets (id {serial}, n integer)"))
        .after(&format!("INSERT INTO tickets (n) SELECT i FROM {}", numbers(3000)))
        .writable()
}

fn too_many_rows_are_refused_before_they_are_written(engine: Engine) {
    let shop = with_tickets(engine);
    let size = || match engine {
        Engine::Postgres => shop.db.value("SELECT pg_relation_size('tickets')"),
        _ => shop.db.value("SELECT count(*) FROM tickets"),
    };
    let before = (shop.counter("tickets"), size());
    for sql in [
        "INSERT INTO tickets (n) SELECT n FROM tickets",
        "UPDATE tickets SET n = n + 1",
        "DELETE FROM tickets",
    ] {
        shop.propose(sql).refused("write-limit");
    }
    assert_eq!((shop.counter("tickets"), size()), before);
}

fn a_proposal_cannot_sleep_or_pick_rows_by_chance(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let chance = engine.pick("random()", "random()", "rand()");
    shop.propose(&format!("DELETE FROM orders WHERE {chance} > 0.5")).refused("dry-run");
    if engine == Engine::Postgres {
        let sql =
            "INSERT INTO salaries SELECT generate_series(2, (random() * 9000)::integer) LIMIT 9000";
        shop.propose(sql).refused("dry-run").has("chance");
    }
    if engine != Engine::Sqlite {
        let sleep = engine.pick("", "length(pg_sleep(50)::text)", "sleep(50)");
        let sql = format!("UPDATE orders SET total = {sleep} WHERE id = 1");
        shop.propose(&sql).refused_by_any(&["dry-run", "function"]);
    }
}

fn a_dry_run_locks_only_what_it_changes(engine: Engine) {
    let shop = with_tickets(engine);
    let application = shop.db.session();
    if engine != Engine::Sqlite {
        application.execute("BEGIN; UPDATE tickets SET n = 0 WHERE id = 5");
    }
    shop.propose("UPDATE tickets SET n = -1 WHERE n = 7").has("update 1 row");
    shop.propose("DELETE FROM tickets WHERE n = 8").has("delete 1 row");
}

fn a_wide_table_takes_changes(engine: Engine) {
    let width = engine.pick(1600, 1600, 1000);
    let columns: String = (1..width).map(|at| format!(", c{at} smallint")).collect();
    let shop = Shop::new(engine)
        .after(&format!("CREATE TABLE wide (id integer PRIMARY KEY{columns})"))
        .writable();
    for sql in [
        "INSERT INTO wide (id, c900) VALUES (1, 1)",
        "UPDATE wide SET c900 = 2 WHERE id = 1",
        "UPDATE wide SET id = 2 WHERE id = 1",
    ] {
        assert!(shop.propose(sql).ok().len() <= 4096);
        shop.commit(sql);
    }
    assert_eq!(shop.db.value("SELECT id + c900 FROM wide"), 4);
}

fn one_row_among_many_partitions_locks_one_of_them(engine: Engine) {
    let part = |at| format!("CREATE TABLE part{at} PARTITION OF events FOR VALUES IN ({at});");
    let shop = Shop::new(engine)
        .after("CREATE TABLE events (id integer PRIMARY KEY, n integer) PARTITION BY LIST (id)")
        .after(&(0..50).map(part).collect::<String>())
        .after("INSERT INTO events VALUES (7, 0)")
        .writable();
    let application = shop.db.session();
    application.execute("BEGIN; LOCK part8 IN SHARE MODE");
    shop.commit("UPDATE events SET n = 1 WHERE id = 7");
    assert_eq!(shop.db.value("SELECT n FROM part7"), 1);
}

fn many_statements_take_one_round_trip_each(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE tickets (id integer PRIMARY KEY, n integer)")
        .after(&format!("INSERT INTO tickets SELECT i, 0 FROM {}", numbers(200)));
    let (shop, relay) = shop.with("limits.write_rows = 200").relayed();
    let shop = shop.writable();
    let update = |at| format!("UPDATE tickets SET n = {at} WHERE id = {at};");
    shop.propose(&(1..=200).map(update).collect::<String>()).has("update 200 rows");
    let round_trips = relay.take_round_trips();
    assert!(round_trips < 250, "{round_trips}");
}

fn a_trigger_that_hides_its_statements_is_refused(engine: Engine) {
    for body in [
        "EXECUTE 'SELECT ' || 1",
        "PERFORM pg_sleep(50)",
        "LOCK TABLE salaries",
        "LOCK salaries",
        "ALTER TABLE salaries ADD more integer",
        "CREATE INDEX ON salaries (amount)",
        "PERFORM 1 # 2; TRUNCATE salaries",
        "PERFORM $q$ -- $q$; REFRESH MATERIALIZED VIEW totals",
        "RAISE NOTICE $m$can't$m$; LOCK TABLE salaries",
    ] {
        let shop = Shop::new(engine)
            .after(&trigger(engine, "odd", "AFTER UPDATE ON orders", body))
            .writable();
        shop.propose("UPDATE orders SET total = 1 WHERE id = 1").refused("dry-run").has("outside");
    }
}

fn a_dry_run_does_not_use_up_auto_increment(engine: Engine) {
    let shop = with_tickets(engine);
    let before = shop.counter("tickets");
    for sql in [
        "INSERT INTO tickets VALUES (2147483647, 5)",
        "INSERT INTO tickets SELECT id + 2000000000, n FROM tickets WHERE id = 1",
        "UPDATE tickets SET id = 2147483647 WHERE id = 1",
        "INSERT INTO tickets VALUES (1, 1) ON DUPLICATE KEY UPDATE id = 2147483647",
    ] {
        shop.propose(sql).refused("dry-run").has("AUTO_INCREMENT");
    }
    assert_eq!(shop.counter("tickets"), before);
    shop.commit("DELETE FROM tickets WHERE id = 9");
    shop.commit("INSERT INTO tickets VALUES (9, 9)");
}

fn a_function_that_a_trigger_calls_cannot_write_unseen(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE journal (n integer) ENGINE = MyISAM")
        .after(
            "CREATE FUNCTION noted(n integer) RETURNS integer DETERMINISTIC
             BEGIN INSERT INTO journal VALUES (n); RETURN n; END",
        )
        .after(&trigger(
            engine,
            "notes",
            "BEFORE UPDATE ON orders",
            "SET NEW.total = noted(NEW.total)",
        ))
        .writable();
    shop.propose("UPDATE orders SET total = 1 WHERE id = 1").refused("dry-run");
    assert_eq!(shop.db.value("SELECT count(*) FROM journal"), 0);
}

fn rows_that_change_nothing_count_too(engine: Engine) {
    let shop = with_tickets(engine);
    let (verb, end) =
        engine.pick(("", ""), ("INSERT", "ON CONFLICT DO NOTHING"), ("INSERT IGNORE", ""));
    let again = format!("{verb} INTO tickets SELECT id, n FROM tickets WHERE id <= 60 {end};");
    shop.propose(&again.repeat(2)).refused("write-limit");
    let before = shop.counter("tickets");
    let drawing = engine.pick(
        "",
        "UPDATE tickets SET id = DEFAULT FROM generate_series(1, 500) WHERE id = 1",
        "INSERT INTO tickets (n) SELECT n FROM tickets WHERE id <= last_insert_id() UNION ALL SELECT last_insert_id(900)",
    );
    shop.propose(drawing).refused_by_any(&["write-limit", "dry-run"]);
    assert_eq!(shop.counter("tickets"), before);
}

fn a_function_that_writes_runs_once(engine: Engine) {
    let body = "BEGIN UPDATE salaries SET amount = amount + 1; RETURN 1; END";
    let body = engine.pick(
        String::new(),
        format!("LANGUAGE plpgsql AS '{body}'"),
        format!("DETERMINISTIC {body}"),
    );
    let shop = Shop::new(engine).after(&format!("CREATE FUNCTION drawn() RETURNS integer {body}"));
    shop.db.grant(&engine.pick(
        String::new(),
        "SELECT ON orders".into(),
        format!("EXECUTE ON {}.*", shop.db.name()),
    ));
    let shop = shop.with("functions = ['drawn']\noutside = ['drawn']").writable();
    let select = "INSERT INTO orders SELECT 9, 1, drawn(), NULL";
    if engine == Engine::Postgres {
        shop.propose(select).refused("dry-run");
    }
    shop.commit(engine.pick("", "INSERT INTO orders VALUES (9, 1, drawn(), NULL)", select));
    assert_eq!(shop.db.value("SELECT amount FROM salaries"), 987_655);
}
