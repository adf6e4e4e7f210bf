//! No state is ever false, whatever happens to the database or the link during a commit.

use leine_testkit::{
    Database, Engine, Fault, MySql, PASSPHRASE, Postgres, Relay, Session, Terminal, eventually,
};
use serde_json::json;

use super::setting;
use super::shop::Shop;

on_variants! {
    postgres: [a_crash_of_the_database_leaves_no_false_state],
    mysql: [a_crash_of_the_database_leaves_no_false_state],
}

mod link {
    use super::{a_cut_link_leaves_no_false_state, a_silent_link_frees_the_approver_and_the_rows};

    on_engines!(
        [postgres = PostgresStandby, mariadb = MariaDbLimited, mysql = MySql]
        [a_cut_link_leaves_no_false_state, a_silent_link_frees_the_approver_and_the_rows]
    );
}

/// A shop whose writer reaches the database through a relay.
struct Scene {
    shop: Shop,
    relay: Relay,
    turn: u64,
}

impl Scene {
    fn new(db: Database) -> Self {
        let shop = Shop::on(db.limited()).after("CREATE TABLE tally (turn integer)");
        let (shop, relay) = shop.with("limits.calls_per_minute = 1_000_000").relayed();
        Self { shop: shop.writable(), relay, turn: 0 }
    }

    fn at_prompt(&mut self) -> (String, Terminal) {
        self.turn += 1;
        let turn = self.turn;
        let sql = format!(
            "UPDATE orders SET total = {turn} WHERE id = 1; INSERT INTO tally VALUES ({turn})"
        );
        let id = self.shop.propose(&sql).proposal();
        let mut approver = self.shop.project.terminal(&["approve", &id]);
        approver.expect_passphrase_prompt();
        (id, approver)
    }

    /// How many round trips an undisturbed commit has.
    fn steps(&mut self) -> usize {
        let (_, mut approver) = self.at_prompt();
        self.relay.take_round_trips();
        approver.type_secret(PASSPHRASE);
        approver.finish().ok();
        self.relay.take_round_trips()
    }

    fn approve_with(&mut self, fault: Fault) -> (String, Terminal) {
        let (id, mut approver) = self.at_prompt();
        self.relay.set_fault(fault);
        approver.type_secret(PASSPHRASE);
        (id, approver)
    }

    /// Returns the state.
    fn assert_truthful(&self, id: &str, fault: Fault) -> String {
        // This waits for the commit's lock, so its fate is sealed afterwards.
        let application = Session::open(self.shop.db.url());
        application.execute("UPDATE orders SET note = 'seen' WHERE id = 1");
        let marks =
            application.value(&format!("SELECT count(*) FROM tally WHERE turn = {}", self.turn));
        let status = self.shop.call("proposal_status", json!({"id": id})).json();
        let state = status["state"].as_str().unwrap();
        let is_true = match state {
            "committed" => marks == 1,
            "failed" | "pending" => marks == 0,
            "unknown" => marks == 0 || marks == 1,
            _ => false,
        };
        assert!(is_true, "{marks} rows after {fault:?}: {status}");
        if state == "pending" {
            self.shop.call("proposal_withdraw", json!({"id": id})).ok();
        }
        state.to_owned()
    }
}

/// Both ways to lose each of the last `count` of `steps` round trips.
fn faults(steps: usize, count: usize, is_silent: bool) -> impl Iterator<Item = Fault> {
    (1..=steps).rev().take(count).flat_map(move |round_trip| {
        [false, true].map(|is_delivered| Fault { round_trip, is_delivered, is_silent })
    })
}

/// `LEINE_FAULT_STEPS` widens the slow tests, which otherwise disturb only the end of a commit.
fn last_steps() -> usize {
    setting("LEINE_FAULT_STEPS", 2) as usize
}

fn a_cut_link_leaves_no_false_state(engine: Engine) {
    let mut scene = Scene::new(Database::new(engine));
    let steps = scene.steps();
    let mut states = Vec::new();
    for fault in faults(steps, steps, false) {
        let (id, approver) = scene.approve_with(fault);
        approver.finish();
        scene.relay.cut();
        states.push(scene.assert_truthful(&id, fault));
    }
    assert!(states.iter().any(|state| state == "pending"), "{states:?}");
    scene.shop.assert_chain_holds();
}

fn a_silent_link_frees_the_approver_and_the_rows(engine: Engine) {
    let mut scene = Scene::new(Database::new(engine));
    let steps = scene.steps();
    scene.shop.set(r#"limits.time = "10s""#);
    scene.shop.project.accept();
    for fault in faults(steps, last_steps() - 1, true) {
        let (id, approver) = scene.approve_with(fault);
        approver.finish();
        scene.assert_truthful(&id, fault);
        scene.relay.cut();
    }
}

fn a_crash_of_the_database_leaves_no_false_state(engine: Engine) {
    let (db, mut crash): (_, Box<dyn FnMut()>) = if engine == Engine::Postgres {
        let mut server = Postgres::start();
        (server.database(), Box::new(move || server.restart()))
    } else {
        let mut server = MySql::start();
        (server.database(), Box::new(move || server.restart()))
    };
    let mut scene = Scene::new(db);
    let steps = scene.steps();
    for fault in faults(steps, last_steps(), true) {
        let (id, approver) = scene.approve_with(fault);
        // A login can take a round trip less than the first did.
        eventually("the commit meets its fault", || {
            !scene.relay.is_fault_due() || approver.has_ended()
        });
        crash();
        // On PostgreSQL, one of these may be given the id of the transaction that was lost.
        let application = Session::open(scene.shop.db.url());
        (0..20).for_each(|_| application.execute("INSERT INTO tally VALUES (0)"));
        scene.relay.cut();
        approver.finish();
        scene.assert_truthful(&id, fault);
    }
}

#[test]
fn a_commit_that_a_failover_has_lost_is_not_called_committed() {
    let mut server = Postgres::start();
    let mut scene = Scene::new(server.database());
    let fault = Fault { round_trip: scene.steps(), is_delivered: true, is_silent: true };
    server.replicate();
    let (id, approver) = scene.approve_with(fault);
    let ask = |sql: &str| Session::open(scene.shop.db.url()).value(sql);
    let marker = format!("SELECT max(xmin::text::bigint) FROM tally WHERE turn = {}", scene.turn);
    eventually("the old server has committed", || !ask(&marker).is_null());
    let status = format!("SELECT txid_status({})", ask(&marker));
    server.fail_over();
    (0..20).for_each(|_| drop(ask("INSERT INTO tally VALUES (0) RETURNING 1")));
    assert_eq!(ask(&status), "committed", "another transaction has its id");
    scene.relay.cut();
    approver.finish();
    assert_eq!(scene.assert_truthful(&id, fault), "unknown");
}
