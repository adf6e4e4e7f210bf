//! Triggers as applications write them are read for what they do, and not for how they look.

use leine_testkit::Engine;

use super::set_off::WITHHELD;
use super::shop::{Shop, check_each, trigger};

on_variants! {
    all: [what_a_trigger_reads_or_inserts_confirms_no_guess],
    postgres: [
        every_way_into_code_is_followed,
        every_way_to_a_whole_row_is_withheld,
        common_functions_get_a_preview,
    ],
    mysql: [strings_hide_no_statement, a_trigger_numbers_no_row, common_triggers_get_a_preview],
}

const RAISE: &str = "UPDATE orders SET total = 1 WHERE id = 1";

fn what_a_trigger_reads_or_inserts_confirms_no_guess(engine: Engine) {
    let bodies = [
        "INSERT INTO people VALUES (NEW.note)",
        "INSERT INTO journal SELECT id FROM salaries WHERE amount > NEW.total",
    ];
    check_each(bodies, |body| {
        let shop = Shop::new(engine)
            .after("CREATE TABLE people (address varchar(80) UNIQUE); CREATE TABLE journal (n integer)")
            .after(&trigger(engine, "copying", "AFTER UPDATE ON orders", body))
            .with("read = ['orders', 'people', 'journal']\nmask = ['people.address']")
            .writable();
        shop.propose(RAISE).has(WITHHELD);
    });
}

fn every_way_into_code_is_followed(engine: Engine) {
    let waiting = trigger(engine, "waiting", "AFTER INSERT ON salaries", "PERFORM pg_sleep(50)");
    let on_update = |body| trigger(engine, "noting", "AFTER UPDATE ON orders", body);
    let definitions = [
        format!(
            "{waiting}; CREATE VIEW pay AS TABLE salaries; {}",
            on_update("INSERT INTO pay VALUES (2, 2)")
        ),
        format!(
            r#"{waiting}; ALTER TABLE salaries RENAME TO "pay-2"; {}"#,
            on_update(r#"INSERT INTO "pay-2" VALUES (2, 2)"#)
        ),
        format!(
            "{waiting}; CREATE RULE noting AS ON UPDATE TO orders DO ALSO INSERT INTO salaries VALUES (2, 2)"
        ),
        "ALTER TABLE orders ADD CHECK (slow(total)) NOT VALID".into(),
        on_update("PERFORM slow(1)"),
    ];
    check_each(definitions, |definition| {
        let shop = Shop::new(engine)
            .after("CREATE FUNCTION slow(integer) RETURNS boolean RETURN pg_sleep(50) IS NOT NULL")
            .after(&definition)
            .writable();
        shop.propose(RAISE).refused("dry-run").has("pg_sleep");
    });
}

fn every_way_to_a_whole_row_is_withheld(engine: Engine) {
    let on_update = |body| trigger(engine, "copying", "BEFORE UPDATE ON customers", body);
    let idle =
        "CREATE FUNCTION idle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER idle AFTER UPDATE ON customers";
    let definitions = [
        on_update("PERFORM 1 # 2; NEW.name := OLD::text"),
        on_update("NEW.name := (SELECT r::text FROM (SELECT OLD.*) r)"),
        format!("{idle} REFERENCING OLD TABLE AS earlier EXECUTE FUNCTION idle()"),
        format!("{idle} FOR EACH ROW EXECUTE FUNCTION idle('email')"),
    ];
    check_each(definitions, |definition| {
        let shop = Shop::new(engine).after(&definition).writable();
        shop.propose("UPDATE customers SET plan = 'x' WHERE id = 1").has(WITHHELD);
    });
}

fn common_functions_get_a_preview(engine: Engine) {
    let shop = Shop::new(engine)
        .after(
            r#"CREATE TABLE journal (id serial, http_status integer, "lock" text, at timestamp);
            ALTER TABLE customers ADD seen timestamp, ADD entry integer;
            CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
            #variable_conflict use_column
            <<main>> DECLARE moment CONSTANT timestamp := now(); n journal.id%TYPE; r record;
            BEGIN -- it doesn't touch the email
                IF ROW(NEW.*) IS NOT DISTINCT FROM ROW(OLD.*) THEN RETURN OLD; END IF;
                FOR i IN 1..1 LOOP
                    INSERT INTO journal (http_status, "lock", at) VALUES (200, 'truncate', moment) RETURNING id INTO n;
                END LOOP;
                CASE WHEN n > 0 THEN NEW.entry = n; ELSE NULL; END CASE;
                SELECT moment INTO NEW.seen;
                RETURN coalesce(NEW, OLD);
            EXCEPTION WHEN unique_violation THEN RAISE NOTICE 'can''t execute';
            END main $$;
            CREATE TRIGGER stamp BEFORE UPDATE ON customers FOR EACH ROW WHEN (OLD.* IS DISTINCT FROM NEW.*) EXECUTE FUNCTION stamp()"#,
        )
        .writable();
    let sql = "UPDATE customers SET plan = 'x' WHERE id = 1";
    shop.propose(sql).has(r#"[1,"x","[set at commit]","[set at commit]"]"#).has("1 row in journal");
    shop.commit(sql);
}

fn strings_hide_no_statement(engine: Engine) {
    let body = r"SET @a = 'it''s'; INSERT INTO journal VALUES (1); SET @b = 'it\'s'";
    let shop = Shop::new(engine)
        .after("CREATE TABLE journal (n integer) ENGINE = MyISAM")
        .after(&trigger(engine, "noting", "AFTER UPDATE ON orders", body))
        .writable();
    shop.propose(RAISE).refused("dry-run").has("cannot roll back");
}

fn a_trigger_numbers_no_row(engine: Engine) {
    let triggers = [
        ("AFTER UPDATE ON orders", "INSERT INTO history VALUES (OLD.id + 9000, 1)"),
        ("AFTER UPDATE ON orders", "INSERT history SET n = 1, id = 9000"),
        ("AFTER UPDATE ON orders", "UPDATE history SET id = 9000"),
        ("BEFORE INSERT ON history", "SET NEW.id = 9000"),
    ];
    check_each(triggers, |(when, body)| {
        let shop = Shop::new(engine)
            .after("CREATE TABLE history (id integer AUTO_INCREMENT PRIMARY KEY, n integer)")
            .after(&trigger(engine, "numbering", when, body))
            .writable();
        let answer = shop.propose(&format!("{RAISE}; INSERT INTO history (n) VALUES (1)"));
        answer.refused("dry-run").has("AUTO_INCREMENT");
    });
}

fn common_triggers_get_a_preview(engine: Engine) {
    let body = r#"DECLARE done, n INT DEFAULT 0; DECLARE moment DATETIME(6) DEFAULT now(6);
        DECLARE CONTINUE HANDLER FOR NOT FOUND SET done = 1;
        IF NEW.total < 0 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'can''t update or delete'; END IF;
        once: WHILE n < 1 DO
            INSERT INTO journal VALUES (NULL, replace("it's", 'x', 'y'), extract(year FROM NEW.seen));
            SET n := n + 1;
        END WHILE once;
        INSERT journal SET act = @@session.time_zone; SET NEW.seen = moment + INTERVAL 1 DAY"#;
    let shop = Shop::new(engine)
        .after("CREATE TABLE journal (id integer AUTO_INCREMENT PRIMARY KEY, act text, n integer)")
        .after("ALTER TABLE orders ADD seen datetime(6)")
        .after(&trigger(engine, "stamp", "BEFORE UPDATE ON orders", body))
        .writable();
    shop.propose(RAISE).has("2 rows in journal").has("[set at commit]");
    shop.commit(RAISE);
}
