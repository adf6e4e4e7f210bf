//! State and protocol hold up when files vanish and clients send nonsense.

use std::fs;
use std::os::unix::fs::symlink;

use leine_testkit::{Engine, eventually, files};
use serde_json::{Value, json};

use crate::sql::shop::Shop;

const READ: &str = "SELECT total FROM orders WHERE id = 1";

fn serving() -> Shop {
    let shop = Shop::new(Engine::Sqlite);
    shop.query(READ).ok();
    shop
}

#[test]
fn a_deleted_home_is_noticed_before_the_next_call() {
    let shop = serving();
    fs::remove_dir_all(shop.project.home()).unwrap();
    shop.query(READ).refused("ledger").has("start Leine again");
    shop.project.run(&["pause"]).ok();
    shop.query(READ).refused("ledger");
    shop.project.serve().query(READ).refused("paused");
}

#[test]
fn a_deleted_journal_is_noticed_before_the_next_call() {
    for name in ["ledger.db-wal", "ledger.db-shm"] {
        let shop = serving();
        fs::remove_file(shop.project.home().join(name)).unwrap();
        shop.query(READ).refused("ledger");
    }
}

#[test]
fn a_restored_home_is_noticed_before_the_next_call() {
    let shop = serving();
    let (home, old) = (shop.project.home(), shop.project.folder().join("old"));
    fs::rename(&home, &old).unwrap();
    assert!(shop.project.program("cp").arg("-a").args([&old, &home]).status().unwrap().success());
    shop.query(READ).refused("ledger");
    shop.project.serve().query(READ).ok();
}

#[test]
fn an_emptied_ledger_does_not_pass_for_a_new_one() {
    let shop = serving();
    shop.close();
    fs::write(shop.project.home().join("ledger.db"), "").unwrap();
    shop.project.run(&["audit", "verify"]).fails().has("missing or empty");
    shop.project.serve().query(READ).refused("ledger");
    // As the help says.
    let is_ledgers =
        |it: &std::path::PathBuf| it.file_prefix().is_some_and(|name| name == "ledger");
    files(&shop.project.home())
        .into_iter()
        .filter(is_ledgers)
        .for_each(|it| fs::remove_file(it).unwrap());
    shop.project.serve().query(READ).ok();
}

#[test]
fn a_missing_key_is_reported_and_not_replaced() {
    let shop = Shop::new(Engine::Sqlite).with("mask = []\nstand_in = ['customers.email']");
    let sql = "SELECT email FROM customers WHERE id = 1";
    let (token, key) = (shop.query(sql).rows(), shop.project.home().join("ledger.key"));
    let aside = key.with_extension("aside");
    fs::rename(&key, &aside).unwrap();
    shop.project.run(&["audit", "verify"]).fails().has("ledger.key");
    shop.project.serve().query(sql).refused("ledger").has("ledger.key");
    fs::rename(&aside, &key).unwrap();
    assert_eq!(shop.project.serve().query(sql).rows(), token);
}

#[test]
fn a_link_that_is_pointed_elsewhere_applies() {
    let shop = Shop::new(Engine::Sqlite);
    let link = shop.project.folder().join("guard.toml");
    let wide = fs::read_to_string(&link).unwrap();
    let point_at = |name: &str, text: &str| {
        fs::remove_file(&link).unwrap();
        symlink(shop.project.write(name, text), &link).unwrap();
    };
    point_at("wide.toml", &wide);
    shop.project.set_passphrase();
    shop.query(READ).ok();
    point_at("narrow.toml", &wide.replace(r#"["*"]"#, r#"["customers"]"#));
    shop.query(READ).refused("not-accepted");
    shop.project.accept();
    shop.query(READ).refused("not-granted");
    shop.project.run(&["install", "cursor"]).ok();
    let installed = fs::read_to_string(shop.project.folder().join(".cursor/mcp.json")).unwrap();
    assert!(!installed.contains("narrow"), "{installed}");
}

#[test]
fn every_malformed_request_gets_a_reply() {
    let shop = serving();
    let call = |id: u64, sql: &str| {
        format!(
            r#"{{"method":"tools/call","params":{{"name":"db_query","arguments":{{"sql":{sql}}}}},"jsonrpc":"2.0","id":{id}}}"#
        )
    };
    let lines = [
        (call(9001, r#""\ud83d""#), -32700),
        (r#"{"id":9002,"method":"tools/call","params":{"#.to_owned(), -32700),
        (r#"{"jsonrpc":"2.0","id":9003}"#.to_owned(), -32600),
        (call(9004, &format!("[{}0]", "0,".repeat(3_000_000))), -32600),
        (format!(r#"{{"id":9005,"method":"{}"}}"#, "x".repeat(17 << 20)), -32600),
    ];
    for ((line, code), id) in lines.iter().zip(9001..) {
        shop.send_line(line);
        assert_eq!(shop.response(id)["error"]["code"], *code, "{id}");
    }
    shop.send_line("{not json");
    eventually("there is a reply without an id", || shop.stdout().matches("-32700").count() == 3);
    shop.query(READ).ok();
}

#[test]
fn a_flood_of_refused_calls_costs_little_disk() {
    let shop = Shop::new(Engine::Sqlite).with("limits.calls_per_minute = 2\nmask = []");
    let sql = format!("SELECT '{}'", "x".repeat(15_000));
    for connection in ["shop", "nowhere"] {
        for _ in 0..200 {
            shop.call("db_query", json!({"sql": sql, "connection": connection}));
        }
    }
    let records = shop.audit(&[]);
    let whole = records.iter().filter(|it| it.to_string().len() > 2000).count();
    assert!(records.len() == 400 && whole < 130, "{whole} of {}", records.len());
}

#[test]
fn pruned_records_still_verify() {
    let shop = serving();
    shop.project.set_passphrase();
    let head: Value = shop.project.run(&["audit", "verify", "--json"]).json()["head"].clone();
    for archive in ["first.jsonl", "second.jsonl"] {
        shop.query(READ).ok();
        shop.project
            .confirm(&["audit", "prune", "--before", "2999-01-01", "--to", archive])
            .ok()
            .has("Moved");
    }
    shop.query("SELECT 'after'").ok();
    assert!(!shop.audit_text().contains(READ) && shop.audit_text().contains("after"));
    let verify = |more: &[&str]| shop.project.run(&[&["audit", "verify"], more].concat());
    verify(&[]).ok().has("were pruned");
    let all = [
        "--anchor",
        head.as_str().unwrap(),
        "--archive",
        "second.jsonl",
        "first.jsonl",
        "second.jsonl",
    ];
    verify(&all).ok().lacks("were pruned");
    verify(&["--archive", "first.jsonl"]).fails().has("none of the archives");
    shop.project
        .confirm(&["audit", "prune", "--before", "2999-01-01", "--to", "first.jsonl"])
        .fails();

    let first = fs::read_to_string(shop.project.folder().join("first.jsonl")).unwrap();
    shop.project.write("first.jsonl", first.replace("total", "other"));
    verify(&all).fails().has("was changed");
}
