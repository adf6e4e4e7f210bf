//! What the person sees is what is committed, and only a person commits.

use leine_testkit::{Engine, PASSPHRASE, Run, Terminal};
use serde_json::json;

use super::shop::{ADA_EMAIL, SECRET, Shop, trigger};

on_variants! {
    all: [
        approving_shows_the_change_and_then_commits_it,
        real_values_appear_only_after_the_passphrase,
        a_change_before_the_review_is_shown,
        a_change_during_the_review_stops_the_commit,
        values_that_the_database_sets_do_not_stop_a_commit,
    ],
    base: [
        rights_must_still_hold_at_the_commit,
        rejected_and_withdrawn_proposals_stay_undone,
    ],
}

const RAISE: &str = "UPDATE orders SET total = total + 700 WHERE note = 'gift'";

fn type_passphrase(mut terminal: Terminal) -> Run {
    terminal.type_secret(PASSPHRASE);
    terminal.finish()
}

/// Proposes `sql` and runs `approve` up to its question.
fn review(shop: &Shop, sql: &str) -> (String, Terminal) {
    let id = shop.propose(sql).proposal();
    let mut terminal = shop.project.terminal(&["approve", &id]);
    terminal.expect_passphrase_prompt();
    (id, terminal)
}

fn approving_shows_the_change_and_then_commits_it(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let (id, terminal) = review(&shop, RAISE);
    let waiting = shop.begin("proposal_status", json!({"id": id, "wait": 30}));
    let screen = terminal.screen();
    for text in [RAISE, "730", "A customer asked", shop.db.name()] {
        assert!(screen.contains(text), "`{text}` is missing:\n{screen}");
    }
    assert!(json!(shop.project.records(&["proposals"])).to_string().contains(&id));
    assert_eq!(shop.total(1), 30);

    type_passphrase(terminal).ok().lacks(PASSPHRASE);
    assert_eq!(shop.total(1), 730);
    shop.assert_state(&id, "committed");
    assert_ne!(shop.answer(waiting).json()["state"], "pending");
    shop.project.approve(&id).has("committed");
    assert_eq!(shop.total(1), 730);
    shop.project.assert_home_lacks(PASSPHRASE);
}

fn real_values_appear_only_after_the_passphrase(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let id = shop.propose("DELETE FROM customers WHERE id = 1").proposal();
    shop.project.run(&["proposals"]).ok().lacks(SECRET);
    shop.project.run(&["approve", &id, "--reveal"]).fails().lacks(SECRET);

    let mut terminal = shop.project.terminal(&["approve", &id, "--reveal"]);
    assert!(!terminal.expect_passphrase_prompt().contains(SECRET));
    terminal.type_secret(PASSPHRASE);
    assert!(terminal.expect("Commit? [y/N] ").contains(ADA_EMAIL));
    terminal.type_line("");
    terminal.finish();
    shop.assert_state(&id, "pending");
    shop.project.approve(&id).ok().lacks(SECRET);
}

fn a_change_before_the_review_is_shown(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let id = shop.propose(RAISE).proposal();
    shop.db.execute("UPDATE orders SET total = 55 WHERE id = 1");
    shop.project.approve(&id).ok().has("755").has("differ");
    assert_eq!(shop.total(1), 755);
}

fn a_change_during_the_review_stops_the_commit(engine: Engine) {
    let shop = Shop::new(engine).writable();
    for (proposed, meanwhile) in [
        (RAISE, "UPDATE orders SET total = 55 WHERE id = 1"),
        ("DELETE FROM orders WHERE note = 'rush'", "UPDATE orders SET note = 'rush' WHERE id = 2"),
        ("DELETE FROM customers WHERE id = 2", "INSERT INTO orders VALUES (6, 2, 1, NULL)"),
        (
            "DELETE FROM customers WHERE id = 4",
            "UPDATE customers SET email = 'new.s3cr3t' WHERE id = 4",
        ),
        (
            "UPDATE orders SET total = (SELECT amount FROM salaries) WHERE id = 5",
            "UPDATE salaries SET amount = 1",
        ),
    ] {
        let (id, terminal) = review(&shop, proposed);
        // This would hang if a lock were held while the person reads.
        shop.db.execute(meanwhile);
        let before = shop.data();
        type_passphrase(terminal).fails();
        assert_eq!(shop.data(), before, "{proposed}");
        assert_ne!(shop.status(&id)["state"], "committed");
    }
}

fn rights_must_still_hold_at_the_commit(engine: Engine) {
    let mut shop = Shop::new(engine).writable();
    let (id, terminal) = review(&shop, RAISE);
    shop.set(r#"propose = ["customers"]"#);
    shop.project.accept();
    type_passphrase(terminal).fails();
    shop.project.approve(&id).fails();
    assert_eq!(shop.total(1), 30);
}

fn values_that_the_database_sets_do_not_stop_a_commit(engine: Engine) {
    let columns = engine.pick(
        "id integer PRIMARY KEY, code text DEFAULT (hex(randomblob(16))), updated_at text",
        "id serial PRIMARY KEY, code uuid DEFAULT gen_random_uuid(), updated_at timestamptz",
        "id integer AUTO_INCREMENT PRIMARY KEY, code char(36) DEFAULT (uuid()), updated_at datetime(6)",
    );
    let now = engine.pick("strftime('%Y-%m-%d %H:%M:%f', 'now')", "now()", "now(6)");
    let (when, touch) = engine.pick(
        (
            "AFTER UPDATE OF title ON tickets",
            format!("UPDATE tickets SET updated_at = {now} WHERE id = NEW.id"),
        ),
        ("BEFORE UPDATE ON tickets", format!("NEW.updated_at = {now}")),
        ("BEFORE UPDATE ON tickets", format!("SET NEW.updated_at = {now}")),
    );
    let shop = Shop::new(engine)
        .after(&format!("CREATE TABLE tickets ({columns}, title text)"))
        .after(&trigger(engine, "touch", when, &touch))
        .writable();
    let insert = "INSERT INTO tickets (title) VALUES ('new')";
    shop.propose(insert).has("[set at commit]");
    shop.commit(insert);
    shop.commit("UPDATE tickets SET title = 'seen'");
    shop.commit(&format!("INSERT INTO tickets (title, updated_at) VALUES ('timed', {now})"));
    let complete =
        "SELECT title FROM tickets WHERE code IS NOT NULL AND updated_at IS NOT NULL ORDER BY id";
    assert_eq!(shop.db.rows(complete), json!([["seen"], ["timed"]]));
}

fn rejected_and_withdrawn_proposals_stay_undone(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let rejected = shop.propose(RAISE).proposal();
    shop.project.run(&["reject", &rejected, "--reason", "Too generous"]).ok();
    let status = shop.status(&rejected);
    assert_eq!((&status["state"], &status["reason"]), (&json!("rejected"), &json!("Too generous")));

    let (withdrawn, terminal) = review(&shop, "DELETE FROM orders");
    shop.call("proposal_withdraw", json!({"id": withdrawn})).ok();
    type_passphrase(terminal).fails();
    shop.assert_state(&withdrawn, "withdrawn");
    shop.project.approve(&rejected).fails();
    assert_eq!(shop.total(1), 30);
    assert!(shop.audit_text().contains("Too generous"));
    shop.call("proposal_status", json!({"id": "nothing"})).error();
}

#[test]
fn only_the_right_passphrase_on_a_terminal_commits() {
    let mut shop = Shop::new(Engine::Sqlite).writable();
    let id = shop.propose(RAISE).proposal();
    shop.project.env("LEINE_PASSPHRASE", PASSPHRASE);
    let piped = format!("{PASSPHRASE}\n").repeat(3);
    Run::piped(&mut shop.project.command(&["approve", &id]), &piped).fails().has("terminal");
    shop.project.terminal(&["passphrase"]).confirm("another long passphrase").fails();
    // A slow machine may outlast the first pauses, but not all of them.
    let throttled = (0..12).any(|_| {
        let run = shop.project.terminal(&["approve", &id]).confirm("not the passphrase");
        run.fails().text().contains("times in a row")
    });
    assert!(throttled, "guessing was never slowed down");
    shop.assert_state(&id, "pending");
    assert_eq!(shop.total(1), 30);
}

#[test]
fn the_agents_text_cannot_redraw_the_terminal() {
    let shop = Shop::new(Engine::Sqlite).writable();
    let text = "a\u{1b}[2Jb\u{202e}c\u{200b}d\u{9b}";
    let sql = format!("UPDATE orders SET note = '{text}' WHERE id = 1");
    let id = shop.call("db_propose", json!({"sql": sql, "reason": text})).proposal();
    let project = &shop.project;
    for run in [project.run(&["proposals"]), project.approve(&id), project.run(&["audit"])] {
        run.ok().lacks("\u{1b}[2J").lacks("\u{202e}").lacks("\u{200b}").lacks("\u{9b}");
    }
    assert_eq!(shop.db.value("SELECT note FROM orders WHERE id = 1"), text);
}
