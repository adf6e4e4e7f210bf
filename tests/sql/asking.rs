//! The ways through for an honest scan: a budget, one approval, or a grant.

use leine_testkit::{Answer, Engine, files};
use serde_json::json;

use super::shop::{MASKED, Shop, numbers};

on_variants! {
    all: [
        an_approved_scan_passes_once,
        an_approved_match_keeps_the_masks,
        a_person_is_not_asked_for_what_would_leak,
        a_pass_matches_no_column_that_was_masked_since,
        the_cost_counts_no_hidden_row,
        a_range_over_a_whole_table_is_a_scan,
        a_loop_uses_up_the_budget,
        a_read_is_charged_what_it_reads,
        a_grant_lifts_the_limit,
        an_export_may_scan_once_it_is_approved,
    ],
    postgres: [a_scan_that_ends_in_an_error_is_charged],
}

const SCAN: &str = "SELECT count(*) FROM big WHERE v % 2 = 0";

fn shop(engine: Engine) -> Shop {
    let shop = Shop::new(engine).with("limits.scan_rows = 2000").after(&format!(
        "CREATE TABLE big (id integer PRIMARY KEY, v integer); INSERT INTO big SELECT i, i FROM {}",
        numbers(30_000)
    ));
    shop.analyze("big");
    shop
}

fn ask(shop: &Shop, sql: &str) -> Answer {
    shop.call("db_propose_read", json!({"sql": sql, "reason": "For the monthly report"}))
}

fn an_approved_scan_passes_once(engine: Engine) {
    let shop = shop(engine);
    shop.project.set_passphrase();
    shop.query(SCAN).refused("full-scan").has("db_propose_read");
    let id = ask(&shop, SCAN).proposal();
    shop.call("proposal_status", json!({"id": id, "wait": "0"})).has("pending").ok();
    shop.query(SCAN).refused("full-scan");
    shop.project
        .approve(&id)
        .ok()
        .has(SCAN)
        .has("monthly report")
        .has("about ")
        .has("no masked value");
    shop.query(&SCAN.replace("= 0", "= 1")).refused("full-scan");
    assert_eq!(shop.query(SCAN).rows(), json!([[15_000]]));
    shop.query(SCAN).refused("full-scan");

    let again = ask(&shop, SCAN).proposal();
    assert_ne!(again, id);
    shop.project.approve(&again).ok();
    shop.query(SCAN).ok();
    shop.assert_chain_holds();
}

fn an_approved_match_keeps_the_masks(engine: Engine) {
    let shop =
        Shop::new(engine).after("UPDATE customers SET email = 'bo@example.com' WHERE id = 2");
    shop.project.set_passphrase();
    let sql = "SELECT name, email FROM customers WHERE email = 'bo@example.com'";
    shop.query(sql).refused("masked-column").has("db_propose_read");
    let id = ask(&shop, sql).lacks("Bo").proposal();
    shop.project.approve(&id).ok().has("bo@example.com").has("customers.email");
    shop.query(&sql.replace("bo@", "cy@")).refused("masked-column");
    assert_eq!(shop.query(sql).rows(), json!([["Bo", MASKED]]));
    shop.query(sql).refused("masked-column");
    assert!(!shop.audit_text().contains("bo@example.com"));
}

fn a_person_is_not_asked_for_what_would_leak(engine: Engine) {
    let shop = Shop::new(engine).with(r#"read = ["customers"]"#);
    shop.project.set_passphrase();
    ask(&shop, "SELECT id FROM customers WHERE email LIKE 'z%'").refused("masked-column");
    ask(&shop, "SELECT upper(email) FROM customers").refused("masked-column");
    ask(&shop, "SELECT * FROM salaries").refused("not-granted");
    ask(&shop, "DELETE FROM customers").refused("read-only");
}

fn a_pass_matches_no_column_that_was_masked_since(engine: Engine) {
    let mut shop = shop(engine);
    shop.project.set_passphrase();
    let sql = "SELECT id FROM big WHERE v = 7";
    shop.project.approve(&ask(&shop, sql).proposal()).ok();
    shop.set(r#"mask = ["customers.email", "big.v"]"#);
    shop.project.accept();
    shop.query(sql).refused("masked-column");
}

fn the_cost_counts_no_hidden_row(engine: Engine) {
    let shop = shop(engine)
        .after("CREATE VIEW few AS SELECT id FROM big WHERE id < 4")
        .with(r#"read = ["few"]"#);
    shop.project.set_passphrase();
    ask(&shop, "SELECT * FROM few").has("not estimated").proposal();
}

fn a_range_over_a_whole_table_is_a_scan(engine: Engine) {
    let shop = shop(engine).with("limits.scan_rows = 17_000");
    shop.query("SELECT sum(v) FROM big WHERE id > 0").refused("full-scan");
}

fn a_loop_uses_up_the_budget(engine: Engine) {
    let shop =
        shop(engine).with("limits.scan_rows = 50_000\nlimits.scanned_rows_per_hour = 110_000");
    let answered = (0..10).take_while(|_| shop.query(SCAN).rule().is_none()).count();
    // Engines estimate the rows.
    assert!((2..=7).contains(&answered), "{answered}");
    shop.project.serve().query(SCAN).refused("rate-limit").has("scanned_rows_per_hour");
    shop.assert_reads(&["SELECT v FROM big WHERE id = 7", "SELECT sum(total) FROM orders"]);
}

fn a_read_is_charged_what_it_reads(engine: Engine) {
    let shop = shop(engine)
        .after("INSERT INTO salaries VALUES (5000000, 1)")
        .with("limits.scan_rows = 50_000\nlimits.scanned_rows_per_hour = 60_000\nexport = 'out'");
    shop.project.set_passphrase();
    for sql in ["SELECT * FROM big", "SELECT count(*) FROM salaries"].repeat(3) {
        shop.query(sql).ok();
    }
    let walk = "WITH RECURSIVE r (i) AS (SELECT id FROM big WHERE id <= 100 UNION ALL \
        SELECT b.id FROM r JOIN big b ON b.id = r.i + 100 WHERE r.i < 25000) SELECT count(*) FROM r";
    assert!((1..6).contains(&(0..8).take_while(|_| shop.query(walk).rule().is_none()).count()));
    (0..3).for_each(|_| drop(shop.query(SCAN)));
    shop.call("db_propose_export", json!({"sql": SCAN, "reason": "For the audit"}))
        .has("passes a limit")
        .proposal();
}

fn a_grant_lifts_the_limit(engine: Engine) {
    let shop = shop(engine);
    shop.project.set_passphrase();
    shop.query(SCAN).refused("full-scan");
    shop.project.confirm(&["grant", "shop", "limits.scan_rows", "--for", "1h"]).ok();
    shop.assert_reads(&[SCAN, SCAN]);
    shop.query("SELECT id FROM customers WHERE email = 'a'").refused("masked-column");
    shop.project.run(&["revoke", "shop", "limits.scan_rows"]).ok();
    shop.query(SCAN).refused("full-scan");
}

fn an_export_may_scan_once_it_is_approved(engine: Engine) {
    let shop = shop(engine).with(r#"export = "out""#);
    shop.project.set_passphrase();
    let answer = shop
        .call("db_propose_export", json!({"sql": "SELECT v FROM big", "reason": "For the audit"}));
    shop.project.approve(&answer.proposal()).ok().has("about ");
    let [file] = &files(&shop.project.folder().join("out"))[..] else { panic!("not one file") };
    assert_eq!(std::fs::read_to_string(file).unwrap().lines().count(), 30_001);
}

fn a_scan_that_ends_in_an_error_is_charged(engine: Engine) {
    let shop =
        shop(engine).with("limits.scan_rows = 50_000\nlimits.scanned_rows_per_hour = 55_000");
    shop.query("SELECT 1 / (count(v) - 3) FROM big WHERE id < 4").failed();
    shop.query(SCAN).refused("rate-limit");
}
