//! The person gets the unmasked file, and the agent a row count.

use leine_testkit::{Answer, Engine, PASSPHRASE, Terminal, files};
use serde_json::json;

use super::shop::{ADA_EMAIL, SECRET, Shop, numbers};

on_every_engine!(
    an_approved_export_is_whole_and_unmasked,
    cells_stay_text_in_a_spreadsheet,
    an_export_obeys_the_guards_of_reads,
    an_interrupted_export_leaves_no_file,
);

fn shop(engine: Engine) -> Shop {
    Shop::new(engine).with(r#"export = "out""#)
}

fn propose(shop: &Shop, sql: &str) -> Answer {
    shop.call("db_propose_export", json!({"sql": sql, "reason": "For the newsletter"}))
}

/// Approves an export and reads the one file that it made.
fn approve(shop: &Shop, id: &str) -> Vec<Vec<String>> {
    let folder = shop.project.folder().join("out");
    assert!(files(&folder).is_empty(), "a file was written before the approval");
    shop.project.approve(id).ok().lacks(SECRET);
    let [file] = &files(&folder)[..] else { panic!("not one file: {:?}", files(&folder)) };
    let reader = csv::ReaderBuilder::new().has_headers(false).from_path(file).unwrap();
    reader.into_deserialize().map(Result::unwrap).collect()
}

fn an_approved_export_is_whole_and_unmasked(engine: Engine) {
    let shop = shop(engine)
        .after(&format!("CREATE TABLE issues AS SELECT i FROM {}", numbers(3000)))
        .writable();
    let answer = propose(&shop, "SELECT i, email FROM issues, customers WHERE id = 1 ORDER BY i");
    assert_eq!(answer.json()["details"]["rows"], 3000, "{answer}");
    let lines = approve(&shop, &answer.proposal());
    assert_eq!(lines.len(), 3001);
    assert_eq!([&lines[0], &lines[3000]], [&["i", "email"], &["3000", ADA_EMAIL]]);
    assert_eq!(shop.status(&answer.proposal())["result"]["rows"], 3000);
}

fn cells_stay_text_in_a_spreadsheet(engine: Engine) {
    let shop = shop(engine).writable();
    let sql = "SELECT '=1+1' AS \"=a\", '+1+1', '-1+1', '@SUM(1)', '\t=1', 'a,\"b\"\nKöln', -5";
    let lines = approve(&shop, &propose(&shop, sql).proposal());
    for cell in lines[1][..5].iter().chain(&lines[0][..1]) {
        assert!(!cell.starts_with(['=', '+', '-', '@', '\t']), "{cell}");
    }
    assert_eq!(lines[1][5..], ["a,\"b\"\nKöln", "-5"]);
}

fn an_export_obeys_the_guards_of_reads(engine: Engine) {
    let shop = shop(engine).with(r#"read = ["customers"]"#).writable();
    propose(&shop, "SELECT * FROM salaries").refused("not-granted");
    propose(&shop, "DELETE FROM customers").refused("read-only");
    // The row count would give the answer away.
    propose(&shop, "SELECT id FROM customers WHERE email LIKE 'a%'").refused("masked-column");
}

fn an_interrupted_export_leaves_no_file(engine: Engine) {
    let shop = shop(engine).writable();
    let id = propose(&shop, "SELECT * FROM customers").proposal();
    let mut command = shop.project.command(&["approve", &id]);
    // By then every row is written.
    command.env("LEINE_TEST_HOOKS", "die-before-intent");
    assert!(!Terminal::start(command).confirm(PASSPHRASE).status.success());
    assert_eq!(approve(&shop, &id).len(), 5);
}
