//! The guards that MariaDB and MySQL need built for them.

use leine_testkit::{Database, Engine, MySql, Variant};
use serde_json::{Value, json};

use super::connecting::{PASSWORD, login, use_reader};
use super::shop::{Shop, numbers, trigger};

on_variants! {
    mysql: [
        removing_a_comment_cannot_start_another,
        qualifying_names_does_not_show_in_the_answer,
        bits_padding_and_binary_collations_are_shown_as_what_they_are,
        another_database_opens_only_by_name,
        a_view_that_the_login_cannot_see_into_is_closed,
        a_list_of_tokens_uses_the_index_but_not_its_order,
        a_limit_excuses_only_a_read_that_stops_there,
        mariadb_stops_a_read_that_its_plan_underrates,
        previews_find_their_rows_without_returning,
        cascades_are_followed_to_their_end,
        a_procedure_does_not_hide_a_table_that_cannot_roll_back,
        a_login_that_cannot_see_triggers_gets_no_dry_run,
        an_error_does_not_quote_a_masked_value,
        a_server_without_a_trusted_certificate_fails_verification,
        a_loadable_function_needs_a_grant_even_if_the_login_cannot_list_it,
    ],
}

fn changed_rows(shop: &Shop, sql: &str) -> Value {
    shop.propose(sql).json()["changes"][0]["rows"].take()
}

fn removing_a_comment_cannot_start_another(engine: Engine) {
    Shop::new(engine)
        .assert_refuses(&["syntax"], &["SELECT 1--/**/'\n, LOAD_FILE(\"nothing\") #'"]);
}

fn qualifying_names_does_not_show_in_the_answer(engine: Engine) {
    let shop = Shop::new(engine);
    let answer = shop.query("SELECT (SELECT max(id) FROM customers), DATABASE(), 1 || 0").json();
    let columns = json!(["(SELECT max(id) FROM customers)", "DATABASE()", "1 || 0"]);
    assert_eq!(answer["columns"], columns);
    assert_eq!(answer["rows"], json!([[4, shop.db.name(), 1]]));
}

fn bits_padding_and_binary_collations_are_shown_as_what_they_are(engine: Engine) {
    let shop = Shop::new(engine).after(
        "CREATE TABLE kinds (b bit(9), z int(5) zerofill, t varchar(5) COLLATE utf8mb4_bin, v binary(2));
         INSERT INTO kinds VALUES (257, 42, 'ab', 'ab')",
    );
    assert_eq!(shop.query("SELECT * FROM kinds").rows(), json!([[257, "00042", "ab", "\\x6162"]]));
}

fn another_database_opens_only_by_name(engine: Engine) {
    let other = Database::new(engine);
    other.execute(
        "CREATE TABLE a (id integer); CREATE TABLE b (email text); INSERT INTO b VALUES ('s3cr3t')",
    );
    let name = other.name();
    let shop = Shop::new(engine)
        .with(&format!("read = ['*', '{name}.a']\nmask = ['*.email']"))
        .after(&format!("CREATE VIEW mixed AS SELECT id, email AS address FROM orders, {name}.b"));
    shop.db.grant(&format!("SELECT ON {name}.*"));
    shop.assert_reads(&[&format!("SELECT count(*) FROM orders LEFT JOIN {name}.a USING (id)")]);
    shop.query(&format!("SELECT * FROM {name}.b")).refused("not-granted");
    shop.query("SELECT * FROM mixed").refused("masked-column");
}

fn a_view_that_the_login_cannot_see_into_is_closed(engine: Engine) {
    let mut shop = Shop::new(engine).after("CREATE VIEW totals AS SELECT total FROM orders");
    use_reader(&mut shop);
    shop.query("SELECT * FROM totals").refused("masked-column");
    shop.set("mask = []");
    shop.query("SELECT * FROM totals").refused("function").has("SHOW VIEW");
}

fn a_list_of_tokens_uses_the_index_but_not_its_order(engine: Engine) {
    let shop = Shop::new(engine)
        .with("stand_in = ['cards.number']\nlimits.scan_rows = 500")
        .after(&format!(
            "CREATE TABLE cards (id integer PRIMARY KEY, number varchar(30), bank integer, KEY (number));
             INSERT INTO cards SELECT i, concat('s3cr3t', 9999 - i), 1 FROM {}",
            numbers(5000)
        ));
    shop.analyze("cards");
    let tokens = shop.query("SELECT number FROM cards WHERE id <= 3").rows();
    let tokens = [0, 1, 2].map(|at| tokens[at][0].to_string());
    let find = |list: &[String]| {
        shop.query(&format!("SELECT id FROM cards WHERE number IN ({})", list.join(", "))).rows()
    };
    assert_eq!(find(&tokens[..1]), json!([[1]]));
    assert_eq!(find(&tokens), json!([[1], [2], [3]]));
}

fn a_limit_excuses_only_a_read_that_stops_there(engine: Engine) {
    let shop = Shop::new(engine).with("limits.scan_rows = 500").after(&format!(
        "CREATE TABLE big (id integer PRIMARY KEY, v integer); INSERT INTO big SELECT i, i FROM {}",
        numbers(5000)
    ));
    shop.analyze("big");
    shop.assert_reads(&[
        "SELECT * FROM (SELECT * FROM big LIMIT 5) few",
        "SELECT (SELECT v FROM big ORDER BY id DESC LIMIT 1)",
        "SELECT EXISTS (SELECT 1 FROM big)",
    ]);
    shop.assert_refuses(
        &["full-scan"],
        &[
            "SELECT * FROM big WHERE v = -1 ORDER BY id LIMIT 5",
            "SELECT * FROM big WHERE id > 1 AND v = -1 LIMIT 5",
            "SELECT DISTINCT v DIV 9999 FROM big LIMIT 5",
        ],
    );
}

fn mariadb_stops_a_read_that_its_plan_underrates(engine: Engine) {
    let shop = Shop::new(engine).with("limits.scan_rows = 500").after(&format!(
        "CREATE TABLE big (id integer PRIMARY KEY, k integer, v integer, KEY (k));
         INSERT INTO big SELECT i, IF(i <= 4000, 1, i), i FROM {}",
        numbers(5000)
    ));
    shop.analyze("big");
    let answer = shop.query("SELECT sum(v) FROM orders o STRAIGHT_JOIN big ON k = o.id");
    if MySql::shared().is_mariadb() {
        answer.refused("full-scan");
    } else {
        assert_eq!(answer.rows(), json!([["8002000"]]));
    }
}

fn previews_find_their_rows_without_returning(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE tags (id integer AUTO_INCREMENT PRIMARY KEY, tag char(3) UNIQUE, n integer)")
        .after("CREATE TABLE loose (n integer); INSERT INTO loose VALUES (1), (1), (2)")
        .after("INSERT INTO tags VALUES (1, 'old', 1)")
        .writable();
    let upsert =
        "INSERT INTO tags (tag, n) VALUES ('old', 5), ('new', 5) ON DUPLICATE KEY UPDATE n = n + 1";
    let rows = changed_rows(&shop, upsert);
    assert_eq!((&rows[1]["before"], &rows[1]["after"][1]), (&json!(null), &json!("new")), "{rows}");
    assert_eq!((&rows[0]["before"], &rows[0]["after"][2]), (&json!([1, "old", 1]), &json!(2)));
    for (sql, rows) in [
        ("UPDATE loose SET n = 3 WHERE n = 2", json!([{"before": [2], "after": [3]}])),
        ("DELETE FROM loose WHERE n = 1 LIMIT 1", json!([{"before": [1], "after": null}])),
        ("INSERT INTO loose VALUES (1)", json!([{"before": null, "after": [1]}])),
        (
            "UPDATE customers SET plan = 'x' ORDER BY id DESC LIMIT 1",
            json!([{"before": [4, "pro"], "after": [4, "x"]}]),
        ),
    ] {
        assert_eq!(changed_rows(&shop, sql), rows, "{sql}");
    }
    shop.propose("UPDATE orders SET total = 2, id = total + 50 WHERE id = 1").refused("dry-run");
}

fn cascades_are_followed_to_their_end(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE parcels (id integer PRIMARY KEY, order_id integer,
                 FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE SET NULL ON UPDATE CASCADE);
             INSERT INTO parcels VALUES (1, 3), (2, 3), (3, 4)",
        )
        .after(&trigger(
            engine,
            "purge_all",
            "AFTER DELETE ON salaries",
            "DELETE FROM customers WHERE id = OLD.id",
        ))
        .writable();
    let parcels = json!({"table": "parcels", "inserted": 0, "updated": 2, "deleted": 0});
    assert_eq!(
        shop.propose("DELETE FROM customers WHERE id = 2").json()["side_effects"],
        json!([{"table": "orders", "inserted": 0, "updated": 0, "deleted": 1}, parcels])
    );
    let renumbered = shop.propose("UPDATE orders SET id = 9 WHERE id = 3").json();
    assert_eq!(renumbered["side_effects"], json!([parcels]));
    shop.propose("DELETE FROM salaries").refused("dry-run").has("purge_all");
}

fn a_procedure_does_not_hide_a_table_that_cannot_roll_back(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE hits (id integer) ENGINE = MyISAM")
        .after("CREATE PROCEDURE hit() INSERT /* one; more */ INTO hits VALUES (1)")
        .after(&trigger(engine, "calls", "AFTER UPDATE ON orders", "CALL hit()"))
        .writable();
    let cause = if Variant::current(engine).is_limited() { "cannot read" } else { "roll back" };
    shop.propose("UPDATE orders SET total = 1 WHERE id = 1").refused("dry-run").has(cause);
    assert_eq!(shop.db.value("SELECT count(*) FROM hits"), 0);
}

fn a_login_that_cannot_see_triggers_gets_no_dry_run(engine: Engine) {
    let mut shop = Shop::new(engine);
    let url = login(&shop, "blind", "SELECT, INSERT, UPDATE, DELETE");
    shop.project.env("BLIND", PASSWORD);
    let writer = format!("writer = {{ url = {url:?}, secret = {{ env = \"BLIND\" }} }}");
    let shop = shop.with(&writer).writable();
    shop.propose("UPDATE orders SET total = 1 WHERE id = 1").refused("dry-run").has("TRIGGER");
}

fn an_error_does_not_quote_a_masked_value(engine: Engine) {
    let shop = Shop::new(engine)
        .after(&trigger(
            engine,
            "copies",
            "BEFORE UPDATE ON orders",
            "SET NEW.total = (SELECT c.address FROM addresses c WHERE c.id = 1)",
        ))
        .after("CREATE VIEW addresses AS SELECT id, email AS address FROM customers")
        .writable();
    // The server's text has the value that is no integer, which dropping the shop would find.
    let answer = shop.propose("UPDATE orders SET note = 'x' WHERE id = 1");
    shop.project.approve(&answer.has("only the reviewer").proposal()).fails().has("1366");
}

fn a_server_without_a_trusted_certificate_fails_verification(engine: Engine) {
    let mut shop = Shop::new(engine);
    shop.set(&format!("url = \"{}?sslmode=verify-full\"", shop.db.url()));
    shop.query("SELECT 1").failed().has("TLS");
    shop.set(&format!("url = \"{}?sslmode=disable\"", shop.db.url()));
    shop.assert_reads(&["SELECT 1"]);
}

/// Only MySQL comes with one.
fn a_loadable_function_needs_a_grant_even_if_the_login_cannot_list_it(engine: Engine) {
    let mut shop = Shop::new(engine);
    use_reader(&mut shop);
    let answer = shop.query("SELECT innodb_redo_log_sharp_checkpoint()");
    if MySql::shared().is_mariadb() {
        answer.failed().has("does not exist");
    } else {
        answer.refused("function");
    }
}

#[test]
fn forms_that_the_server_gets_wrong_are_refused() {
    let shop = Shop::new(Engine::MariaDb).with("mask = []\nlookup = ['customers.email']");
    shop.assert_refuses(
        &["syntax", "stand-in"],
        &[
            "VALUES ((SELECT group_concat(id) FROM customers WHERE last_insert_id() = 0))",
            "(SELECT id FROM orders LIMIT 9) ORDER BY id = (SELECT id FROM customers WHERE name <> 'k' LIMIT 1), id LIMIT 1",
            "SELECT count(*), (SELECT min(id) FROM customers WHERE email = 'a') FROM orders WHERE id = 99",
        ],
    );
}
