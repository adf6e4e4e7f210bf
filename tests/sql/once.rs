//! A write is applied at most once, whatever is repeated, raced or killed.

use std::collections::BTreeSet;
use std::time::Instant;

use leine_testkit::{Answer, Client, Engine, PASSPHRASE, Terminal};
use serde_json::json;

use super::setting;
use super::shop::Shop;

on_variants! {
    all: [
        a_repeated_call_finds_its_proposal,
    ],
    base: [
        a_dedupe_key_repeats_on_purpose,
        one_projects_shop_is_not_anothers,
        a_moved_project_keeps_its_proposals,
        eight_servers_on_one_key_file_one_proposal,
        racing_approvers_commit_once,
        a_killed_approver_never_commits_twice,
    ],
}

const RAISE: &str = "UPDATE orders SET total = total + 1 WHERE id = 1";

fn propose_with_key(client: &Client, sql: &str, key: &str) -> Answer {
    client.call("db_propose", json!({"sql": sql, "reason": "Again", "dedupe_key": key}))
}

fn a_repeated_call_finds_its_proposal(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let withdrawn = shop.propose(RAISE).proposal();
    shop.call("proposal_withdraw", json!({"id": withdrawn})).ok();
    let id = shop.propose(RAISE).proposal();
    assert_ne!(id, withdrawn, "withdrawing releases the key");
    let assert_repeats = |state: &str| {
        let arguments = json!({"sql": RAISE, "reason": "In other words"});
        let again = shop.project.serve().call("db_propose", arguments).json();
        assert_eq!(
            json!([again["proposal"], again["duplicate"], again["state"]]),
            json!([id, true, state])
        );
    };
    assert_repeats("pending");
    shop.project.approve(&id).ok();
    assert_repeats("committed");
    shop.propose(RAISE).has("nothing ran now").has("dedupe_key").lacks("changes");

    assert_eq!(shop.total(1), 31);

    // Its dry run would fail by now, and the agent must still learn that it is done.
    let insert = "INSERT INTO salaries VALUES (2, 1)";
    let id = shop.commit(insert);
    assert_eq!(shop.propose(insert).proposal(), id);
}

fn a_dedupe_key_repeats_on_purpose(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let first = shop.commit(RAISE);
    let second = propose_with_key(&shop, RAISE, "second").proposal();
    assert_ne!(first, second);
    assert_eq!(propose_with_key(&shop, RAISE, "second").proposal(), second);
    propose_with_key(&shop, "DELETE FROM orders", "second").refused("dedupe-conflict");
    shop.project.approve(&second).ok().has(&first);
    assert_eq!(shop.total(1), 32);
}

fn one_projects_shop_is_not_anothers(engine: Engine) {
    let ours = Shop::new(engine).writable();
    let mut theirs = Shop::new(engine).with(r#"propose = ["*"]"#);
    theirs.project.env("LEINE_HOME", ours.project.home().to_str().unwrap()).accept();
    let id = ours.propose(RAISE).proposal();
    assert_ne!(theirs.project.serve().propose(RAISE).proposal(), id);
    theirs.project.approve(&id).ok();
    assert_eq!([ours.total(1), theirs.total(1)], [31, 30]);
}

fn a_moved_project_keeps_its_proposals(engine: Engine) {
    let shop = Shop::new(engine).writable();
    let id = shop.propose(RAISE).proposal();
    let moved = shop.project.folder().with_file_name("moved");
    std::fs::rename(shop.project.folder(), &moved).unwrap();
    for arguments in [&["accept"][..], &["approve", &id]] {
        let mut command = shop.project.command(arguments);
        command.current_dir(&moved);
        Terminal::start(command).confirm(PASSPHRASE).ok();
    }
    assert_eq!(shop.total(1), 31);
}

fn eight_servers_on_one_key_file_one_proposal(engine: Engine) {
    let shop = Shop::new(engine).writable();
    shop.query("SELECT 1").ok();
    let servers: Vec<_> = (0..8).map(|_| shop.project.serve()).collect();
    let arguments = json!({"sql": RAISE, "reason": "Race"});
    let calls: Vec<_> =
        servers.iter().map(|server| server.begin("db_propose", arguments.clone())).collect();
    let answers: Vec<_> = servers.iter().zip(calls).map(|(server, id)| server.answer(id)).collect();
    assert_eq!(answers.iter().map(Answer::proposal).collect::<BTreeSet<_>>().len(), 1);
    assert_eq!(answers.iter().filter(|answer| answer.json()["duplicate"] == false).count(), 1);
    assert_eq!(shop.project.records(&["proposals"]).len(), 1);
    shop.assert_chain_holds();
}

/// Adding a row to a table without a key is the hardest case: neither a constraint nor a
/// before-image would stop a second commit.
fn with_tally(engine: Engine) -> Shop {
    Shop::new(engine)
        .after("CREATE TABLE tally (turn integer)")
        .with("limits.calls_per_minute = 1_000_000")
        .writable()
}

fn add_mark(turn: u64) -> String {
    format!("INSERT INTO tally VALUES ({turn})")
}

fn marks(shop: &Shop, turn: u64) -> u64 {
    shop.db.value(&format!("SELECT count(*) FROM tally WHERE turn = {turn}")).as_u64().unwrap()
}

fn at_prompt(shop: &Shop, id: &str, hook: &str) -> Terminal {
    let mut command = shop.project.command(&["approve", id]);
    command.env("LEINE_TEST_HOOKS", hook);
    let mut terminal = Terminal::start(command);
    terminal.expect_passphrase_prompt();
    terminal
}

fn racing_approvers_commit_once(engine: Engine) {
    let shop = with_tally(engine);
    for turn in 0..5 {
        let id = shop.propose(&add_mark(turn)).proposal();
        let mut approvers = [at_prompt(&shop, &id, ""), at_prompt(&shop, &id, "")];
        approvers.iter_mut().for_each(|approver| approver.type_secret(PASSPHRASE));
        let runs = approvers.map(Terminal::finish);
        assert_eq!(marks(&shop, turn), 1, "{runs:?}");
        shop.assert_state(&id, "committed");
    }
    shop.assert_chain_holds();
}

/// `LEINE_KILLS` per engine: at each step of a commit in turn, and at random moments.
fn a_killed_approver_never_commits_twice(engine: Engine) {
    let shop = with_tally(engine);
    let kills = setting("LEINE_KILLS", 70);
    let mut random = fastrand::Rng::with_seed(kills);
    let mut approver = at_prompt(&shop, &shop.propose(&add_mark(kills)).proposal(), "");
    let start = Instant::now();
    approver.type_secret(PASSPHRASE);
    approver.finish().ok();
    let whole_commit = start.elapsed();

    let hooks = ["die-before-intent", "", "die-after-intent", "", "die-after-commit"];
    let mut ids = Vec::new();
    for (turn, hook) in (0..kills).zip(hooks.into_iter().cycle()) {
        let id = shop.propose(&add_mark(turn)).proposal();
        let mut approver = at_prompt(&shop, &id, hook);
        approver.type_secret(PASSPHRASE);
        if hook.is_empty() {
            // The first half goes to hashing the passphrase.
            std::thread::sleep(whole_commit.mul_f64(0.5 + random.f64() * 0.6));
            approver.kill();
        } else {
            let run = approver.finish();
            assert!(!run.status.success(), "{hook}: {run:?}");
            assert_eq!(marks(&shop, turn), u64::from(hook == "die-after-commit"), "{hook}");
        }
        if hook == "die-before-intent" {
            shop.assert_state(&id, "pending");
        }

        shop.project.approve(&id);
        let status = shop.call("proposal_status", json!({"id": id, "wait": 30})).json();
        let (state, marks) = (status["state"].as_str().unwrap(), marks(&shop, turn));
        let truthful = match state {
            "committed" => marks == 1,
            "failed" | "pending" => marks == 0,
            "unknown" => marks <= 1 && engine != Engine::Postgres,
            _ => false,
        };
        assert!(truthful, "{marks} rows after `{hook}` in turn {turn}: {status}");
        let released = shop.propose(&add_mark(turn)).proposal() != id;
        assert_eq!(released, state == "failed", "{status}");
        ids.push(id);
    }
    let audit = shop.audit_text();
    assert_eq!(ids.iter().find(|id| !audit.contains(*id)), None, "a proposal left no record");
    shop.assert_chain_holds();
}
