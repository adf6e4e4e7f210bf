//! A preview is the truth, and short enough to be read.

use leine_testkit::{Engine, PASSPHRASE};
use serde_json::json;

use super::shop::{Shop, numbers, trigger};

on_variants! {
    all: [
        all_that_was_shown_is_pinned,
        a_row_that_a_trigger_has_stamped_can_be_changed_again,
        data_beside_the_clock_is_shown_and_pinned,
        the_day_is_shown_and_pinned,
        a_second_run_tells_data_from_chance_and_time,
        a_date_that_is_computed_from_data_is_pinned,
        a_trigger_that_fills_in_leaves_given_values_in_sight,
        only_a_number_that_was_drawn_is_unpinned,
        a_trigger_that_only_may_stamp_leaves_data_pinned,
        a_cascade_does_not_tell_which_masked_values_are_equal,
        the_headline_names_every_kind_of_change,
    ],
    base: [many_rows_get_a_summary_and_pages_and_are_pinned_whole, an_error_stays_short],
 sqlite: [what_a_trigger_derives_from_a_stamp_can_be_committed],
    postgres: [only_what_a_trigger_takes_from_chance_is_unpinned, a_stamp_belongs_to_its_own_table],
    mysql: [only_what_a_trigger_takes_from_chance_is_unpinned, a_stamp_belongs_to_its_own_table],
}

/// Asserts that nothing is committed if `meanwhile` runs while the person reads.
#[track_caller]
fn assert_stops(shop: &Shop, proposed: &str, meanwhile: &str) {
    let id = shop.propose(proposed).proposal();
    let mut terminal = shop.project.terminal(&["approve", &id]);
    terminal.expect_passphrase_prompt();
    shop.db.execute(meanwhile);
    terminal.type_secret(PASSPHRASE);
    terminal.finish().fails().has("changed while you read");
    shop.assert_state(&id, "pending");
}

fn all_that_was_shown_is_pinned(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE claims (id integer PRIMARY KEY, amount integer, due date)")
        .after("INSERT INTO claims VALUES (2, 40, '2020-01-01')")
        .writable();
    let refund = "INSERT INTO salaries SELECT id, amount FROM claims WHERE due < CURRENT_DATE";
    shop.propose(refund).has("[2,40]").lacks("set at commit");
    assert_stops(&shop, refund, "UPDATE claims SET amount = 4000");

    let delete = "DELETE FROM customers WHERE id = 2";
    assert_eq!(
        shop.propose(delete).json()["indirect"][0]["rows"][0]["before"],
        json!([3, 2, 10, null])
    );
    assert_stops(&shop, delete, "UPDATE orders SET total = 11 WHERE id = 3");
    assert_stops(
        &shop,
        delete,
        "DELETE FROM orders WHERE id = 3; INSERT INTO orders VALUES (6, 2, 11, NULL)",
    );
}

const FRESH: &str = "[set at commit]";

/// Also returns the engine's words for the present time.
fn with_payments(engine: Engine) -> (Shop, &'static str) {
    let time = engine.pick("text", "timestamp", "datetime");
    let shop = Shop::new(engine).after(&format!(
        "CREATE TABLE payments (id integer PRIMARY KEY, paid {time}, seen {time}, note text, cents integer);
         INSERT INTO payments (id, paid) VALUES (1, '2020-05-05 10:00:00'), (2, NULL), (3, NULL)"
    ));
    (
        shop.with("limits.calls_per_minute = 1_000_000"),
        engine.pick("datetime('now')", "now()", "now()"),
    )
}

/// Commits once the clock shows another second than at the review.
#[track_caller]
fn commit_later(shop: &Shop, sql: &str) {
    let mut terminal = shop.project.terminal(&["approve", &shop.propose(sql).proposal()]);
    terminal.expect_passphrase_prompt();
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.type_secret(PASSPHRASE);
    terminal.finish().ok();
}

const EARLIER: &str = "(SELECT paid FROM (SELECT paid FROM payments WHERE id = 1) AS earlier)";
const BACKDATE: &str = "UPDATE payments SET paid = '1999-01-01 00:00:00' WHERE id = 1";

fn data_beside_the_clock_is_shown_and_pinned(engine: Engine) {
    let (shop, now) = with_payments(engine);
    let shop = shop.writable();
    let keep = format!("UPDATE payments SET paid = coalesce(paid, {now}) WHERE id < 3");
    shop.propose(&keep).has(r#""after":[1,"2020-05-05"#).has(FRESH);
    commit_later(&shop, &keep);

    let copy = format!("UPDATE payments SET paid = coalesce({EARLIER}, {now}) WHERE id = 3");
    shop.propose(&copy).lacks(FRESH);
    assert_stops(&shop, &copy, BACKDATE);

    let note = format!(
        "UPDATE payments SET note = concat((SELECT amount FROM salaries), ' at ', {now}) WHERE id = 3"
    );
    shop.propose(&note).has("987654 at [set at commit]");
    assert_stops(&shop, &note, "UPDATE salaries SET amount = 1");
    commit_later(&shop, &note);
}

fn a_trigger_that_only_may_stamp_leaves_data_pinned(engine: Engine) {
    let (shop, now) = with_payments(engine);
    let price = format!("(SELECT amount FROM salaries WHERE {now} IS NOT NULL)");
    let body = engine.pick(
        format!(
            "UPDATE payments SET paid = {now} WHERE id = NEW.id AND paid IS NULL;
             UPDATE payments SET seen = datetime(\"now\"), cents = {price} WHERE id = NEW.id"
        ),
        format!(
            "IF NEW.paid IS NULL THEN NEW.paid := now(); END IF; -- it's a stamp
             NEW.seen = now(); NEW.cents := {price}"
        ),
        format!(
            "IF NEW.paid IS NULL THEN SET NEW.paid = now(); END IF;
             /* a stamp */ SET NEW.seen = now(), NEW.cents = {price}"
        ),
    );
    let when = engine.pick("AFTER", "BEFORE", "BEFORE").to_owned() + " UPDATE ON payments";
    let shop = shop.after(&trigger(engine, "stamping", &when, &body)).writable();
    let copy = format!("UPDATE payments SET paid = {EARLIER} WHERE id = 3");
    shop.propose(&copy).has("2020-05-05").has("987654").has(FRESH);
    assert_stops(&shop, &copy, BACKDATE);
    assert_stops(&shop, &copy, "UPDATE salaries SET amount = 1");
    commit_later(&shop, "UPDATE payments SET paid = NULL WHERE id = 2");
}

fn a_row_that_a_trigger_has_stamped_can_be_changed_again(engine: Engine) {
    let (shop, now) = with_payments(engine);
    let stamp = format!("UPDATE payments SET seen = {now} WHERE id = 1");
    let shop =
        shop.after(&trigger(engine, "stamping", "AFTER INSERT ON salaries", &stamp)).writable();
    commit_later(
        &shop,
        "INSERT INTO salaries VALUES (2, 1); UPDATE payments SET cents = 1 WHERE id = 1",
    );
}

fn only_what_a_trigger_takes_from_chance_is_unpinned(engine: Engine) {
    let (set, uuid) =
        if engine == Engine::Postgres { ("", "gen_random_uuid()") } else { ("SET", "uuid()") };
    let body = format!(
        "IF NEW.note IS NULL THEN {set} NEW.note = {uuid}; END IF;
         {set} NEW.cents = 2 * (SELECT CASE WHEN now() IS NULL THEN 0 ELSE uuid END FROM rates)"
    );
    let shop = with_payments(engine)
        .0
        .after("CREATE TABLE rates (uuid integer); INSERT INTO rates VALUES (21)")
        .after(&trigger(engine, "filling", "BEFORE INSERT ON payments", &body))
        .writable();
    let given = "INSERT INTO payments (id, note) SELECT 7, name FROM customers WHERE id = 1";
    shop.propose(given).has(r#""Ada",42"#);
    assert_stops(&shop, given, "UPDATE rates SET uuid = 1");
    shop.commit("INSERT INTO payments (id) VALUES (8)");
}

fn the_day_is_shown_and_pinned(engine: Engine) {
    let shop = with_payments(engine).0.writable();
    let year = engine.pick("strftime('%Y', 'now')", "extract(year FROM now())", "year(now())");
    let sql =
        format!("UPDATE payments SET cents = (SELECT amount FROM salaries) + {year} WHERE id = 3");
    shop.propose(&sql).lacks(FRESH);
    assert_stops(&shop, &sql, "UPDATE salaries SET amount = 1");
}

fn a_stamp_belongs_to_its_own_table(engine: Engine) {
    let (set, uuid) = engine.pick(("", ""), ("", "gen_random_uuid()"), ("SET", "uuid()"));
    let either = format!(
        "IF NEW.id = 8 THEN {set} NEW.note = {uuid}; ELSE {set} NEW.note = (SELECT name FROM customers WHERE id = 1); END IF"
    );
    let shop = with_payments(engine)
        .0
        .with("mask = []")
        .after("CREATE TABLE journal (note text)")
        .after(&trigger(
            engine,
            "marking",
            "BEFORE INSERT ON journal",
            &format!("{set} NEW.note = {uuid}"),
        ))
        .after(&trigger(
            engine,
            "noting",
            "AFTER UPDATE ON payments",
            "INSERT INTO journal VALUES ('')",
        ))
        .after(&trigger(engine, "filling", "BEFORE INSERT ON payments", &either))
        .writable();
    let copy = "UPDATE payments SET note = (SELECT name FROM customers WHERE id = 1) WHERE id = 3";
    shop.propose(copy).has("Ada").lacks(FRESH);
    shop.propose("INSERT INTO payments (id) VALUES (7)").has("Ada").lacks(FRESH);
}

fn a_date_that_is_computed_from_data_is_pinned(engine: Engine) {
    let (shop, now) = with_payments(engine);
    let later = |from: &str| {
        let start = format!("coalesce({from}, {now})");
        let sum = engine.pick(
            format!("datetime({start}, '+30 days')"),
            format!("{start} + interval '30 days'"),
            format!("{start} + INTERVAL 30 DAY"),
        );
        format!("UPDATE payments SET seen = {sum} WHERE id = 3")
    };
    let shop = shop.writable();
    shop.propose(&later(EARLIER)).has("2020-06-04");
    assert_stops(&shop, &later(EARLIER), BACKDATE);
    commit_later(&shop, &later("paid"));
}

fn a_trigger_that_fills_in_leaves_given_values_in_sight(engine: Engine) {
    let (when, body) = engine.pick(
        (
            "AFTER",
            "UPDATE payments SET note = hex(randomblob(8)) WHERE id = NEW.id AND note IS NULL",
        ),
        ("BEFORE", "NEW.note := coalesce(NEW.note, gen_random_uuid()::text)"),
        ("BEFORE", "SET NEW.note = coalesce(NEW.note, concat(uuid()))"),
    );
    let filling = trigger(engine, "filling", &format!("{when} INSERT ON payments"), body);
    let shop = with_payments(engine).0.after(&filling).writable();
    shop.propose("INSERT INTO payments (id, note) VALUES (7, lower('GIVEN'))").has(r#""given""#);
    let copy = "INSERT INTO payments (id, note) SELECT 7, note FROM orders WHERE id = 1";
    assert_stops(&shop, copy, "UPDATE orders SET note = 'swapped'");
    shop.commit("INSERT INTO payments (id) VALUES (8)");
}

fn only_a_number_that_was_drawn_is_unpinned(engine: Engine) {
    let serial = engine.pick("integer PRIMARY KEY", "serial", "integer AUTO_INCREMENT PRIMARY KEY");
    let shop =
        Shop::new(engine).after(&format!("CREATE TABLE carts (id {serial}, n integer)")).writable();
    let last = engine.pick("last_insert_rowid()", "lastval()", "last_insert_id()");
    let sql = format!(
        "INSERT INTO carts (n) VALUES (0); INSERT INTO orders VALUES (9, (SELECT id FROM customers WHERE name = 'Ada'), {last}, NULL)"
    );
    shop.propose(&sql).has(r#"[9,1,"[set at commit]",null]"#);
    shop.commit(&sql);
    let chance = engine.pick("random()", "random()", "rand()");
    let unused = format!(
        "WITH x AS (SELECT {chance} AS amount) UPDATE orders SET total = (SELECT amount FROM salaries) WHERE id = 1"
    );
    if engine != Engine::MariaDb {
        shop.propose(&unused).has("987654");
    }
}

fn what_a_trigger_derives_from_a_stamp_can_be_committed(engine: Engine) {
    let body = "UPDATE tokens SET ends = datetime(made, '+30 days') WHERE id = NEW.id;
        INSERT INTO journal VALUES (substr(NEW.code, 1, 6))";
    let shop = Shop::new(engine)
        .after("CREATE TABLE tokens (id integer PRIMARY KEY, made DEFAULT current_timestamp, code DEFAULT (hex(randomblob(8))), ends)")
        .after("CREATE TABLE journal (start)")
        .after(&trigger(engine, "deriving", "AFTER INSERT ON tokens", body))
        .writable();
    shop.propose("INSERT INTO tokens (id) VALUES (0)").has("[0,");
    commit_later(&shop, "INSERT INTO tokens DEFAULT VALUES");
}

fn a_second_run_tells_data_from_chance_and_time(engine: Engine) {
    let (shop, now) = with_payments(engine);
    let shop = shop.writable();
    let chance = engine.pick("hex(randomblob(8))", "gen_random_uuid()::text", "concat(uuid())");
    let mixed = format!(
        "INSERT INTO payments (id, note) SELECT id + 9, coalesce(note, {chance}) FROM orders WHERE id < 3"
    );
    shop.propose(&mixed).has("gift").has(FRESH);
    assert_stops(&shop, &mixed, "UPDATE orders SET note = 'swapped' WHERE id = 1");
    let seconds = engine.pick(
        "unixepoch()".into(),
        format!("extract(epoch FROM {now})"),
        "unix_timestamp()".into(),
    );
    commit_later(
        &shop,
        &format!(
            "UPDATE payments SET cents = coalesce(cents, {seconds} - 1700000001) WHERE id = 1"
        ),
    );
}

fn an_error_stays_short(engine: Engine) {
    let long = "x".repeat(9000);
    let value = engine.pick(
        format!("json_extract('1', '{long}')"),
        format!("'{long}'"),
        format!("'{long}'"),
    );
    let answer = Shop::new(engine)
        .writable()
        .propose(&format!("UPDATE orders SET total = {value} WHERE id = 1"));
    assert!(answer.error().text.len() < 4096, "{answer}");
}

fn a_cascade_does_not_tell_which_masked_values_are_equal(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE cards (id integer PRIMARY KEY, number varchar(20) UNIQUE);
             CREATE TABLE charges (id integer PRIMARY KEY, card varchar(20),
                 FOREIGN KEY (card) REFERENCES cards (number) ON DELETE CASCADE);
             INSERT INTO cards VALUES (1, 'a.s3cr3t'), (2, 'b.s3cr3t');
             INSERT INTO charges VALUES (7, 'a.s3cr3t')",
        )
        .with(r#"mask = ["customers.email", "cards.number", "charges.card"]"#)
        .writable();
    let answer = shop.propose("DELETE FROM cards WHERE id = 1");
    answer.has("only the reviewer").lacks("charges");
    shop.project.run(&["proposals", &answer.proposal()]).ok().lacks("charges");
    shop.project.approve(&answer.proposal()).ok().has("delete 1 row in charges by cascade");
}

fn the_headline_names_every_kind_of_change(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let on_conflict = "ON CONFLICT (id) DO UPDATE SET total = 1";
    let on_conflict = engine.pick(on_conflict, on_conflict, "ON DUPLICATE KEY UPDATE total = 1");
    let updates: String =
        (1..=5).map(|id| format!("UPDATE orders SET total = 0 WHERE id = {id}; ")).collect();
    for (sql, headline) in [
        (
            format!(
                "INSERT INTO orders (id, customer_id, total) VALUES (1, 1, 1), (2, 1, 1), (3, 1, 1), (9, 1, 1) {on_conflict}"
            ),
            "update 3 rows in orders, insert 1 row in orders",
        ),
        (updates + "DELETE FROM salaries", "delete 1 row in salaries, update 5 rows in orders"),
        (
            "DELETE FROM customers WHERE id = 1".into(),
            "delete 1 row in customers, delete 3 rows in orders by cascade",
        ),
    ] {
        assert_eq!(shop.propose(&sql).json()["summary"], headline);
    }
    let id = shop.propose("DELETE FROM orders WHERE note = 'gift'").proposal();
    shop.db.execute("UPDATE orders SET note = 'gift'");
    shop.project.approve(&id).ok().has("delete 5 rows in orders").lacks("delete 1 row");
}

fn many_rows_get_a_summary_and_pages_and_are_pinned_whole(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE prices (id integer PRIMARY KEY, cents integer, label text)")
        .after(&format!("INSERT INTO prices SELECT i, i, 'unchanged' FROM {}", numbers(2000)))
        .with("limits.write_rows = 2000")
        // The dead rows of its own dry runs must not make the table too large to scan.
        .with("limits.scan_rows = 3000")
        .writable();
    shop.analyze("prices");

    let raise = "UPDATE prices SET cents = cents + 100000";
    let answer = shop.propose(raise);
    assert!(answer.has("update 2000 rows").has("102000").lacks("unchanged").ok().len() <= 4096);
    let id = answer.proposal();
    shop.project.run(&["proposals", &id, "--page", "2"]).ok().has("--page 3");
    assert_stops(&shop, raise, "UPDATE prices SET cents = 1235 WHERE id = 1234");
    let approval = shop.project.approve(&id);
    assert!(approval.ok().has("--page 1").text().lines().count() < 100, "{approval:?}");
    assert_eq!(shop.db.value("SELECT min(cents) FROM prices"), 100_001);
}
