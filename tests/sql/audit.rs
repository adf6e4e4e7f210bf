//! Every call is on record, and the record can be checked.

use std::path::PathBuf;

use leine_testkit::{Client, Engine, Lifecycle, Session, files};

use super::shop::Shop;

on_every_engine!(every_call_is_recorded_with_its_outcome);

fn every_call_is_recorded_with_its_outcome(engine: Engine) {
    let shop = Shop::new(engine);
    shop.query("SELECT amount AS answered_one FROM salaries").ok();
    shop.query("DELETE FROM orders /* refused_one */").refused("read-only");
    shop.query("SELECT id AS failed_one FROM orders WHERE sum(total) > 1").failed();
    shop.describe("orders").ok();
    shop.close();

    let found = |filters: &[&str]| {
        let text = serde_json::Value::from(shop.audit(filters)).to_string();
        ["answered_one", "refused_one", "failed_one", "db_describe"].map(|mark| text.contains(mark))
    };
    assert_eq!(found(&[]), [true; 4]);
    assert_eq!(found(&["--connection", "shop", "--since", "2020-01-01"]), [true; 4]);
    assert_eq!(found(&["--tool", "db_query"]), [true, true, true, false]);
    assert_eq!(found(&["--outcome", "refused"]), [false, true, false, false]);
    assert_eq!(found(&["--outcome", "failed"]), [false, false, true, false]);
    assert_eq!(found(&["--connection", "other"]), [false; 4]);
    assert_eq!(found(&["--since", "2999-01-01"]), [false; 4]);
    let audit = shop.audit_text();
    assert!(audit.contains(Client::NAME) && audit.contains("read-only"), "{audit}");
    assert!(!audit.contains("[987654]"), "the log holds an answer: {audit}");
    shop.assert_chain_holds();
}

fn ledger_file(shop: &Shop) -> PathBuf {
    let is_sqlite = |file: &PathBuf| std::fs::read(file).unwrap().starts_with(b"SQLite format 3");
    files(&shop.project.home()).into_iter().find(is_sqlite).unwrap()
}

fn after_three_calls() -> Shop {
    let shop = Shop::new(Engine::Sqlite);
    shop.assert_reads(&["SELECT 'first'", "SELECT 'second'", "SELECT 'third'"]);
    shop.close();
    shop.assert_chain_holds();
    shop
}

#[test]
fn verify_finds_a_changed_or_removed_record() {
    for tampering in [
        "UPDATE audit SET detail = replace(detail, 'second', 'fourth')",
        "DELETE FROM audit WHERE detail LIKE '%second%'",
        "DELETE FROM audit WHERE detail LIKE '%first%'",
    ] {
        let shop = after_three_calls();
        Session::open(&format!("sqlite:{}", ledger_file(&shop).display())).execute(tampering);
        shop.project.run(&["audit", "verify"]).fails();
    }
}

#[test]
fn an_unreadable_ledger_denies() {
    let shop = after_three_calls();
    let ledger = ledger_file(&shop);
    for journal in ["-wal", "-shm"] {
        let _ = std::fs::remove_file(format!("{}{journal}", ledger.display()));
    }
    std::fs::write(ledger, "no database".repeat(1000)).unwrap();
    shop.project.serve().query("SELECT id FROM orders").refused("ledger");
}

#[test]
fn two_servers_write_one_chain() {
    let shop = Shop::new(Engine::Sqlite);
    let marks = |server| (0..50).map(move |call| format!("mark_{server}_{call}_"));
    std::thread::scope(|scope| {
        for server in 0..2 {
            let project = &shop.project;
            scope.spawn(move || {
                let client = project.serve();
                for mark in marks(server) {
                    client.query(&format!("SELECT 1 AS {mark}")).ok();
                }
            });
        }
    });
    let audit = shop.audit_text();
    assert_eq!((0..2).flat_map(marks).find(|mark| !audit.contains(mark)), None);
    shop.assert_chain_holds();
}

/// A limit on the size of files stands in for the full disk, since it needs no privileges.
#[test]
fn a_full_disk_refuses_calls_and_corrupts_nothing() {
    let shop = Shop::new(Engine::Sqlite).with("limits.calls_per_minute = 1_000_000").writable();
    let id = shop.propose("UPDATE orders SET total = 31 WHERE id = 1").proposal();
    shop.close();
    let mut limited = shop.project.program("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 2048; exec \"$0\" serve", &crate::LEINE]);
    let client = Client::start(&mut limited, Lifecycle::Handshake);

    let padding = "x".repeat(2000);
    let call = |n| client.query(&format!("SELECT 1 AS mark_{n}_ /* {padding} */"));
    let (answered, refusal) =
        (0..5000).map(|n| (n, call(n))).find(|(_, answer)| answer.is_error).unwrap();
    refusal.refused("ledger");
    assert!(answered > 0, "{refusal}");
    client.kill();

    let audit = shop.audit_text();
    assert_eq!((0..answered).find(|n| !audit.contains(&format!("mark_{n}_"))), None);
    shop.assert_chain_holds();
    shop.project.approve(&id).ok();
    assert_eq!(shop.total(1), 31);
}
