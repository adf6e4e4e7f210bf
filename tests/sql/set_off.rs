//! What a change sets off neither shows nor weighs a masked value, and does no harm in a dry run.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{Shop, check_each, trigger};

on_variants! {
    all: [
        a_trigger_does_not_hand_out_masked_values,
        a_constraint_that_is_reached_indirectly_confirms_no_guess,
        an_upsert_is_shown_with_its_own_old_row_and_its_cascade_or_refused,
        assigning_a_key_its_own_value_reaches_no_children,
        a_key_that_only_seems_to_stay_hides_no_cascade,
    ],
    sqlite: [
        a_trigger_does_not_search_masked_values,
        odd_tables_hide_no_rows,
        a_row_that_is_not_inserted_uses_up_no_counter,
        a_trigger_tells_nothing_by_order_cascade_or_check,
        a_row_that_a_cascade_comes_back_to_is_shown_once,
        a_trigger_that_replaces_is_refused,
    ],
    postgres: [
        a_domain_cannot_sleep,
        a_policy_confirms_no_guess,
        a_namesake_in_another_schema_sets_nothing_off,
        a_cascade_is_shown_as_it_ends_and_not_as_foreseen,
        a_key_that_refers_to_one_partition_cascades_in_plain_sight,
        a_rule_of_one_partition_or_index_tells_nothing,
        a_row_that_moves_to_another_partition_meets_its_triggers,
        a_set_of_rows_inside_values_is_refused_before_it_runs,
    ],
    mysql: [
        a_trigger_cannot_use_up_auto_increment,
        only_the_rows_of_triggers_count_as_theirs,
        a_trigger_cannot_move_the_rows_of_a_cascade_unseen,
        ordinary_triggers_and_keys_are_no_reason_to_refuse,
    ],
}

pub const WITHHELD: &str = "only the reviewer";

fn a_trigger_does_not_hand_out_masked_values(engine: Engine) {
    let copies: &[&str] = engine.pick(
        &[
            "INSERT INTO copies SELECT * FROM people",
            "INSERT INTO copies (b) SELECT contact FROM contacts",
            "INSERT INTO copies (b) VALUES (OLD.plain)",
        ],
        &[
            "NEW.name := to_jsonb(OLD)",
            "NEW.name := (SELECT contact FROM contacts)",
            "NEW.name := (SELECT p::text FROM people p)",
            "NEW.name := OLD.plain",
        ],
        &["SET NEW.name = OLD.plain", "SET NEW.name = OLD.`e-mail`"],
    );
    let column = engine.pick("\"e-mail\"", "\"e-mail\"", "`e-mail`");
    check_each(copies, |copy| {
        let shop = Shop::new(engine)
            .after(&format!(
                "CREATE TABLE people (id integer PRIMARY KEY, name text, {column} varchar(80),
                     plain varchar(80) GENERATED ALWAYS AS (lower({column})) STORED);
                 CREATE TABLE copies (id integer, a text, b text, c text);
                 CREATE VIEW contacts AS SELECT {column} AS contact FROM people;
                 INSERT INTO people (id, name, {column}) VALUES (1, 'Ada', 'a.s3cr3t')"
            ))
            .after(&trigger(engine, "copying", "BEFORE UPDATE ON people", copy))
            .with(r#"mask = ["customers.email", "people.e-mail"]"#)
            .writable();
        shop.propose("UPDATE people SET name = 'Bo' WHERE id = 1").has(WITHHELD);
    });
}

fn a_constraint_that_is_reached_indirectly_confirms_no_guess(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE teams (code integer PRIMARY KEY);
             CREATE TABLE people (id integer PRIMARY KEY, team integer, email varchar(80), name varchar(80),
                 loud varchar(80) GENERATED ALWAYS AS (upper(name)) STORED, UNIQUE (team, email), UNIQUE (loud, email),
                 FOREIGN KEY (team) REFERENCES teams (code) ON UPDATE CASCADE);
             CREATE TABLE moves (person integer, team integer);
             INSERT INTO teams VALUES (1); INSERT INTO people (id, team, email) VALUES (1, 1, 'a.s3cr3t')",
        )
        .after(&trigger(engine, "moving", "AFTER INSERT ON moves", "UPDATE people SET team = NEW.team WHERE id = NEW.person"))
        .with(r#"mask = ["customers.email", "people.email"]"#)
        .writable();
    for sql in [
        "UPDATE teams SET code = 2",
        "INSERT INTO moves VALUES (1, 1)",
        "UPDATE people SET name = 'x'",
    ] {
        shop.propose(sql).has(WITHHELD);
    }
}

fn with_codes(engine: Engine) -> Shop {
    Shop::new(engine).after(
        "CREATE TABLE kinds (id integer PRIMARY KEY, code integer UNIQUE, n integer);
         CREATE TABLE items (id integer PRIMARY KEY, code integer,
             FOREIGN KEY (code) REFERENCES kinds (code) ON UPDATE CASCADE ON DELETE CASCADE);
         INSERT INTO kinds VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0); INSERT INTO items VALUES (7, 3), (8, 3)",
    )
}

fn an_upsert_is_shown_with_its_own_old_row_and_its_cascade_or_refused(engine: Engine) {
    let shop = with_codes(engine)
        .after(&trigger(
            engine,
            "noting",
            "AFTER UPDATE ON kinds",
            "UPDATE salaries SET amount = 1",
        ))
        .writable();
    let update = "ON CONFLICT (id) DO UPDATE SET code = excluded.code";
    let update = engine.pick(update, update, "ON DUPLICATE KEY UPDATE code = VALUES(code)");
    let cascading = shop.propose(&format!("INSERT INTO kinds (id, code) VALUES (3, 9) {update}"));
    match engine {
        Engine::Postgres => cascading.refused("dry-run"),
        _ => cascading.has("2 rows in items by cascade"),
    };
    if engine == Engine::Postgres {
        shop.db.execute("DROP TABLE items CASCADE");
    }
    let answer =
        shop.propose(&format!("INSERT INTO kinds (id, code) VALUES (1, 5), (2, 1) {update}"));
    assert_eq!(answer.json()["changes"][0]["rows"][1], json!({"before": [2, 2], "after": [2, 1]}));
}

fn assigning_a_key_its_own_value_reaches_no_children(engine: Engine) {
    let shop = with_codes(engine).with("limits.write_rows = 1").writable();
    shop.commit("UPDATE kinds SET code = 3, n = 1 WHERE id = 3");
}

fn a_row_that_a_cascade_comes_back_to_is_shown_once(engine: Engine) {
    let back = "UPDATE kinds SET n = n + 1 WHERE code = NEW.code";
    let shop = with_codes(engine)
        .after(&trigger(engine, "back", "AFTER UPDATE ON items", back))
        .writable();
    let answer = shop.propose("UPDATE kinds SET code = 9 WHERE id = 3").json();
    assert_eq!(answer["changes"][0]["rows"], json!([{"before": [3, 3, 0], "after": [3, 9, 2]}]));
}

fn a_trigger_that_replaces_is_refused(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE notes (text text NOT NULL ON CONFLICT REPLACE DEFAULT '')")
        .after(&trigger(
            engine,
            "latest",
            "AFTER UPDATE ON orders",
            "REPLACE INTO salaries VALUES (1, 1)",
        ))
        .writable();
    shop.propose("UPDATE orders SET total = 1 WHERE id = 1").refused("dry-run").has("latest");
    shop.commit("INSERT INTO notes VALUES (NULL)");
}

fn a_row_that_moves_to_another_partition_meets_its_triggers(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE leads (state integer, email text, note text) PARTITION BY LIST (state);
             CREATE TABLE open PARTITION OF leads FOR VALUES IN (1);
             CREATE TABLE closed PARTITION OF leads FOR VALUES IN (2);
             INSERT INTO leads VALUES (1, 'a.s3cr3t')",
        )
        .after(&trigger(engine, "copying", "BEFORE INSERT ON leads", "NEW.note := NEW.email"))
        .with(r#"mask = ["*.email"]"#)
        .writable();
    shop.propose("UPDATE leads SET state = 2").has(WITHHELD);
}

fn a_set_of_rows_inside_values_is_refused_before_it_runs(engine: Engine) {
    let shop = Shop::new(engine).after("CREATE TABLE tickets (id serial, n integer)").writable();
    shop.propose("INSERT INTO tickets (n) VALUES (generate_series(1, 5000))").refused("dry-run");
    assert_eq!(shop.counter("tickets"), 1);
    shop.commit("INSERT INTO tickets (n) VALUES ((SELECT sum(i) FROM generate_series(1, 3) i))");
}

fn a_trigger_cannot_use_up_auto_increment(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE history (id integer AUTO_INCREMENT PRIMARY KEY, n integer)")
        .after("INSERT INTO history (n) VALUES (0)")
        .after(&trigger(
            engine,
            "copying",
            "AFTER INSERT ON salaries",
            "INSERT INTO history VALUES (NEW.id, 1)",
        ))
        .writable();
    for sql in [
        "INSERT INTO salaries VALUES (2147483647, 1)",
        "INSERT INTO history SELECT 1, 1 FROM (SELECT 9000000 AS id) id ON DUPLICATE KEY UPDATE id = id.id",
        "INSERT INTO history VALUES (2 + (last_insert_id(last_insert_id() + 1) > 1) * 9000000, 1)",
    ] {
        shop.propose(sql).error();
        assert_eq!(shop.counter("history"), 2, "{sql}");
    }
}

fn a_trigger_cannot_move_the_rows_of_a_cascade_unseen(engine: Engine) {
    let shop = with_codes(engine)
        .after(&trigger(
            engine,
            "adopting",
            "BEFORE DELETE ON kinds",
            "UPDATE items SET code = OLD.code",
        ))
        .writable();
    shop.propose("DELETE FROM kinds WHERE id = 1").refused("dry-run");
}

fn ordinary_triggers_and_keys_are_no_reason_to_refuse(engine: Engine) {
    let body = r#"INSERT INTO journal (act) VALUES ("UPDATE");
        UPDATE kinds SET n = (SELECT count(code) FROM items) WHERE id = 1"#;
    let shop = with_codes(engine)
        .after(
            "CREATE TABLE journal (id integer AUTO_INCREMENT PRIMARY KEY, act text);
             CREATE TABLE stock (id integer AUTO_INCREMENT PRIMARY KEY, tenant integer NOT NULL DEFAULT 1,
                 sku char(1), n integer, UNIQUE (tenant, sku));
             INSERT INTO stock (sku, n) VALUES ('a', 1)",
        )
        .after(&trigger(engine, "noting", "AFTER UPDATE ON stock", body))
        .writable();
    shop.commit("INSERT INTO stock (sku, n) VALUES ('a', 5) ON DUPLICATE KEY UPDATE n = VALUES(n)");
    assert_eq!(shop.db.value("SELECT n FROM stock"), 5);
}

fn a_key_that_only_seems_to_stay_hides_no_cascade(engine: Engine) {
    let (when, bump) = engine.pick(
        ("AFTER UPDATE OF n ON kinds", "UPDATE kinds SET code = 9 WHERE id = NEW.id"),
        ("BEFORE UPDATE ON kinds", "NEW.code := 9"),
        ("BEFORE UPDATE ON kinds", "SET NEW.code = 9"),
    );
    let shop = with_codes(engine).after(&trigger(engine, "bump", when, bump)).writable();
    let answer = shop.propose("UPDATE kinds SET code = 3, n = 1 WHERE id = 3");
    match engine {
        Engine::Sqlite => answer.has("2 rows in items"),
        _ => answer.refused("dry-run"),
    };
    shop.propose("UPDATE kinds SET n = 1 WHERE id = 3").has("2 rows in items");
}

fn a_trigger_does_not_search_masked_values(engine: Engine) {
    let searches = [
        "SELECT rowid FROM found WHERE found MATCH NEW.email",
        "SELECT id FROM customers NATURAL JOIN guesses",
        "SELECT id FROM known",
    ];
    check_each(searches, |search| {
        let shop = Shop::new(engine)
            .after("CREATE TABLE guesses (email text); CREATE TABLE hits (n integer)")
            .after("CREATE VIRTUAL TABLE found USING fts5(email, content = customers, content_rowid = id)")
            .after("CREATE VIEW known AS WITH zoe AS (SELECT c.id FROM customers c JOIN guesses g ON c.email = g.email) SELECT * FROM zoe")
.after(&trigger(engine, "search", "AFTER INSERT ON guesses", &format!("INSERT INTO hits {search}")))
            .writable();
        shop.propose("INSERT INTO guesses VALUES ('zoe')").has(WITHHELD);
    });
}

fn odd_tables_hide_no_rows(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE latest (n integer UNIQUE ON CONFLICT /* the last wins */ REPLACE)")
        .after("CREATE TABLE shadow (_rowid_, n); INSERT INTO shadow VALUES (1, 1), (1, 2)")
        .writable();
    shop.propose("INSERT INTO latest VALUES (1)").refused("dry-run");
    shop.propose("UPDATE shadow SET n = n + 1").has("update 2 rows");
}

fn a_domain_cannot_sleep(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE FUNCTION slow(integer) RETURNS boolean LANGUAGE sql AS 'SELECT pg_sleep(50) IS NOT NULL'")
        .after("CREATE DOMAIN checked AS integer CHECK (slow(VALUE)); CREATE TABLE ranks (n checked)")
        .writable();
    shop.propose("INSERT INTO ranks VALUES (1)").refused("dry-run").has("pg_sleep");
}

fn a_rule_of_one_partition_or_index_tells_nothing(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE leads (state integer, email text) PARTITION BY LIST (state);
             CREATE TABLE open PARTITION OF leads FOR VALUES IN (1);
             CREATE TABLE closed PARTITION OF leads FOR VALUES IN (2); CREATE UNIQUE INDEX ON closed (email);
             CREATE INDEX ON customers ((email::integer)) WHERE plan = 'odd'",
        )
        .with(r#"mask = ["*.email"]"#)
        .writable();
    shop.propose("UPDATE leads SET state = 2").has(WITHHELD);
    shop.propose("UPDATE customers SET plan = 'odd' WHERE id = 1").has(WITHHELD);
}

fn a_key_that_refers_to_one_partition_cascades_in_plain_sight(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE leads (id integer PRIMARY KEY) PARTITION BY LIST (id);
             CREATE TABLE first PARTITION OF leads FOR VALUES IN (1);
             CREATE TABLE calls (lead integer REFERENCES first ON DELETE CASCADE);
             CREATE TABLE mails (lead integer REFERENCES leads ON DELETE CASCADE);
             INSERT INTO leads VALUES (1); INSERT INTO calls VALUES (1); INSERT INTO mails VALUES (1)",
        )
        .writable();
    shop.propose("DELETE FROM leads").has("1 row in calls and 1 row in mails by cascade");
}

fn a_policy_confirms_no_guess(engine: Engine) {
    let shop = Shop::new(engine)
        .after("ALTER TABLE customers ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON customers USING (true) WITH CHECK (name < email)")
        .writable();
    shop.propose("UPDATE customers SET name = 'm' WHERE id = 1").has(WITHHELD);
}

fn a_cascade_is_shown_as_it_ends_and_not_as_foreseen(engine: Engine) {
    let soft = "UPDATE kinds SET n = 1 WHERE id = OLD.id; RETURN NULL";
    let shop = with_codes(engine)
        .after(&trigger(engine, "soft", "BEFORE DELETE ON kinds", soft))
        .after("CREATE TABLE calls (salary integer REFERENCES salaries ON DELETE SET NULL, is_lost boolean GENERATED ALWAYS AS (salary IS NULL) STORED)")
        .after("INSERT INTO calls VALUES (1)")
        .writable();
    shop.propose("DELETE FROM kinds WHERE id = 3").has("1 row in kinds by trigger").lacks("items");
    shop.propose("DELETE FROM salaries").refused("dry-run");
}

fn only_the_rows_of_triggers_count_as_theirs(engine: Engine) {
    let note = "INSERT INTO journal VALUES (1)";
    let shop = with_codes(engine)
        .after("CREATE TABLE journal (n integer); CREATE TABLE parts (id integer PRIMARY KEY, n integer) PARTITION BY HASH (id) PARTITIONS 2")
        .after("CREATE TABLE words (id integer AUTO_INCREMENT PRIMARY KEY, word char(1), place char(2) DEFAULT 'en', n integer, UNIQUE (word, place))")
        .after("INSERT INTO parts VALUES (1, 1); INSERT INTO words (word) VALUES ('a')")
        .after(&trigger(engine, "noting", "AFTER DELETE ON kinds", note))
        .after(&trigger(engine, "moving", "AFTER UPDATE ON parts", note))
        .writable();
    for sql in ["DELETE FROM kinds WHERE id = 3", "UPDATE parts SET n = 2 WHERE id = 1"] {
        shop.propose(sql).has("insert 1 row in journal by trigger");
    }
    shop.commit("INSERT INTO words (word) VALUES ('a') ON DUPLICATE KEY UPDATE n = 2");
    shop.commit("INSERT INTO words (word) WITH x AS (SELECT 'b' AS word) SELECT word FROM x");
}

fn a_row_that_is_not_inserted_uses_up_no_counter(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE tags (id integer PRIMARY KEY AUTOINCREMENT, name UNIQUE); INSERT INTO tags VALUES (1, 'a')")
        .writable();
    shop.propose("INSERT INTO tags VALUES (9000000000, 'a') ON CONFLICT DO NOTHING")
        .refused("dry-run");
    shop.commit("INSERT INTO tags VALUES (9000, 'b')");
}

fn a_trigger_tells_nothing_by_order_cascade_or_check(engine: Engine) {
    let bodies = [
        "UPDATE orders SET note = (SELECT name FROM people WHERE team = 1 LIMIT 1)",
        "DELETE FROM teams",
        "UPDATE vault SET cents = cents - NEW.total",
        "SELECT RAISE(ABORT, 'known') WHERE NEW.total IN vault",
    ];
    check_each(bodies, |body| {
        let shop = Shop::new(engine)
            .after(
                "CREATE TABLE teams (id integer PRIMARY KEY); CREATE TABLE vault (cents CHECK (cents >= 0));
                 CREATE TABLE people (name, team DEFAULT 0 REFERENCES teams ON DELETE SET DEFAULT, pin, UNIQUE (team, pin))",
            )
            .after(&trigger(engine, "telling", "AFTER UPDATE OF total ON orders", body))
            .with("read = ['orders', 'people', 'teams']\nmask = ['people.pin']")
            .writable();
        shop.propose("UPDATE orders SET total = 1 WHERE id = 1").has(WITHHELD);
    });
}

fn a_namesake_in_another_schema_sets_nothing_off(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE SCHEMA other; CREATE TABLE other.orders (id integer)")
        .after(&trigger(engine, "waiting", "AFTER UPDATE ON other.orders", "PERFORM pg_sleep(50)"))
        .writable();
    shop.commit("UPDATE orders SET total = 1 WHERE id = 1");
}
