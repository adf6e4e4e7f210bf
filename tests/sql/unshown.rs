//! What a change does beside the values in its statement is shown, withheld or refused.

use leine_testkit::Engine;
use serde_json::json;

use super::set_off::WITHHELD;
use super::shop::{Shop, check_each, trigger};

on_variants! {
    all: [a_trigger_tests_no_guess_at_a_closed_table],
    sqlite: [rows_are_not_replaced_or_renumbered_unseen, a_similar_name_makes_no_value_fresh],
    postgres: [types_operators_and_defaults_are_followed, inherited_rows_are_whole_or_refused, data_replaces_a_fresh_default, odd_code_shows_nothing_hidden],
    mysql: [partitions_and_ignore_keep_their_meaning, a_procedure_can_set_the_row, data_replaces_a_fresh_default],
}

fn a_trigger_tests_no_guess_at_a_closed_table(engine: Engine) {
    let body = "DELETE FROM salaries WHERE amount = NEW.total";
    let shop = Shop::new(engine)
        .after(&trigger(engine, "guessing", "AFTER UPDATE ON orders", body))
        .with("read = ['orders']")
        .writable();
    shop.propose("UPDATE orders SET total = 987654 WHERE id = 1").has(WITHHELD);
}

fn rows_are_not_replaced_or_renumbered_unseen(engine: Engine) {
    let shop = Shop::new(engine).writable().after(
        "CREATE TABLE tags (name text PRIMARY KEY); CREATE VIEW pay AS SELECT * FROM salaries;
         CREATE TRIGGER passing INSTEAD OF INSERT ON pay BEGIN INSERT INTO salaries VALUES (NEW.id, NEW.amount); END;
         CREATE TRIGGER paying AFTER UPDATE ON orders BEGIN INSERT OR REPLACE INTO pay VALUES (1, 2); END",
    );
    for sql in ["UPDATE tags SET rowid = 7", "UPDATE orders SET total = 1 WHERE id = 1"] {
        shop.propose(sql).refused("dry-run");
    }
}

fn a_similar_name_makes_no_value_fresh(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE old_salaries AS SELECT 2 AS id; CREATE TABLE bans (n)")
        .writable();
    let answer = shop.propose(
        "INSERT INTO salaries (amount) VALUES (1); INSERT INTO bans SELECT id FROM old_salaries",
    );
    assert_eq!(answer.json()["changes"][1]["rows"][0]["after"], json!([2]));
}

fn types_operators_and_defaults_are_followed(engine: Engine) {
    let definitions = [
        "CREATE DOMAIN contact AS text DEFAULT mail(''); CREATE TABLE t (id int, v contact)",
        "CREATE DOMAIN other AS text CHECK (VALUE <> mail('')); CREATE TABLE t (id int, v other[])",
        "CREATE FUNCTION passing(x text DEFAULT mail('')) RETURNS text LANGUAGE sql AS 'SELECT x'; CREATE TABLE t (id int, v text DEFAULT passing())",
        "CREATE OPERATOR ### (RIGHTARG = text, FUNCTION = mail); CREATE TABLE t (id int, v text DEFAULT ### '')",
    ];
    check_each(definitions, |definition| {
        let function = "CREATE FUNCTION mail(text) RETURNS text LANGUAGE sql AS 'SELECT email FROM customers WHERE id = 1'";
        Shop::new(engine)
            .after(function)
            .after(definition)
            .writable()
            .propose("INSERT INTO t (id) VALUES (1)")
            .has(WITHHELD);
    });
}

fn inherited_rows_are_whole_or_refused(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE bonuses (reason text) INHERITS (salaries)")
        .writable();
    shop.propose("DELETE FROM salaries").refused("dry-run").has("ONLY");
    shop.commit("DELETE FROM ONLY salaries");
}

fn data_replaces_a_fresh_default(engine: Engine) {
    let set = format!("{} NEW.ends = (SELECT until_then FROM plans)", engine.pick("", "", "SET"));
    let shop = Shop::new(engine)
        .after(
            "CREATE TABLE plans (until_then timestamp); INSERT INTO plans VALUES ('2030-01-01');
             CREATE TABLE terms (id integer PRIMARY KEY, ends timestamp DEFAULT current_timestamp)",
        )
        .after(&trigger(engine, "ending", "BEFORE INSERT ON terms", &set))
        .writable();
    shop.propose("INSERT INTO terms (id) VALUES (1)").has("2030-01-01");
}

fn partitions_and_ignore_keep_their_meaning(engine: Engine) {
    let shop = Shop::new(engine).writable().after(
        "CREATE TABLE events (id integer PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO events VALUES (1), (2);
         CREATE TABLE kinds (id integer PRIMARY KEY, parent integer, FOREIGN KEY (parent) REFERENCES kinds (id));
         INSERT INTO kinds VALUES (1, NULL), (2, 1), (3, NULL)",
    );
    shop.commit("DELETE FROM events PARTITION (p0)");
    assert_eq!(shop.db.rows("SELECT id FROM events"), json!([[1]]));
    shop.propose("DELETE IGNORE FROM kinds WHERE id IN (1, 3) ORDER BY id").has("still refers");
}

fn a_procedure_can_set_the_row(engine: Engine) {
    let shop = Shop::new(engine)
        .after("CREATE TABLE bills (id integer PRIMARY KEY AUTO_INCREMENT); CREATE PROCEDURE number(OUT n integer) SET n = 500000")
        .after(&trigger(engine, "numbering", "BEFORE INSERT ON bills", "CALL number(NEW.id)"))
        .writable();
    shop.propose("INSERT INTO bills VALUES (NULL)").refused("dry-run");
}

fn odd_code_shows_nothing_hidden(engine: Engine) {
    let bodies = [
        "IF has(NEW, NEW.name) = true THEN NEW.plan = 'yes'; END IF",
        r#"NEW.name = to_jsonb("old") ->> 'email'"#,
        "SELECT s.amount FROM orders o INTO NEW.name JOIN salaries s ON true",
        "MERGE INTO salaries USING (SELECT 1) x ON amount::text = NEW.name WHEN MATCHED THEN DELETE",
    ];
    check_each(bodies, |body| {
        let shop = Shop::new(engine)
            .after("CREATE FUNCTION has(anyelement, text) RETURNS boolean LANGUAGE sql AS 'SELECT strpos($1::text, $2) > 0'")
            .after(&trigger(engine, "odd", "BEFORE UPDATE ON customers", body))
            .with("read = ['customers', 'orders']")
            .writable();
        shop.propose("UPDATE customers SET name = '987654' WHERE id = 1").has(WITHHELD);
    });
}
