//! Three hosts on one ledger, under load, while hosts and the ledger go down.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use leine_testkit::{
    Answer, Engine, HttpClient, HttpHost, PASSPHRASE, Postgres, Terminal, eventually,
};
use parking_lot::Mutex;
use serde_json::json;

use super::{Team, ledger_in};

const CLIENTS: usize = 50;
const SCARCE_CALLS: usize = 20;
const PROPOSALS: usize = 4;

#[derive(Default)]
struct Load {
    /// Each answer, under the mark that its call carried.
    answers: Mutex<Vec<(String, Answer)>>,
    is_over: AtomicBool,
}

/// Also a failed assertion must stop the clients.
struct Stop<'a>(&'a Load);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

impl Load {
    fn client(&self, number: usize, mut client: HttpClient) {
        let mut needs_session = number.is_multiple_of(2);
        for turn in (number..).take_while(|_| !self.is_over.load(Ordering::Relaxed)) {
            let (mark, key) = (format!("mark_{number}_{turn}"), turn / 4 % (2 * PROPOSALS));
            let read = |connection| {
                let sql = format!("SELECT n AS {mark} FROM counters WHERE id = 0");
                ("db_query", json!({"connection": connection, "sql": sql}))
            };
            let (tool, arguments) = match turn % 4 {
                0 => {
                    let sql = format!("UPDATE counters SET n = n + 1 WHERE id = {key}");
                    let key = key.to_string();
                    let wish = json!({"connection": "ample", "sql": sql, "reason": mark, "dedupe_key": key});
                    ("db_propose", wish)
                }
                1 => read("scarce"),
                _ => read("ample"),
            };
            let session = if needs_session { client.open_session() } else { Ok(()) };
            let answer = session.and_then(|()| client.try_call(tool, arguments));
            needs_session = answer.is_err() && number.is_multiple_of(2);
            self.answers.lock().extend(answer.map(|answer| (mark, answer)));
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn succeeded(&self, mentioning: &str) -> Vec<Answer> {
        let answers = self.answers.lock();
        let answers = answers.iter().map(|(_, answer)| answer);
        answers.filter(|a| !a.is_error && a.call.contains(mentioning)).cloned().collect()
    }

    fn goes_on(&self) {
        let goal = self.succeeded("ample").len() + CLIENTS;
        eventually("calls are answered", || self.succeeded("ample").len() >= goal);
    }

    /// The ids that each dedupe key was answered with.
    fn proposals(&self) -> BTreeSet<(usize, String)> {
        let key = |answer: &Answer| {
            let (_, rest) = answer.call.split_once(r#""dedupe_key":""#).unwrap();
            rest.split('"').next().unwrap().parse().unwrap()
        };
        self.succeeded("db_propose").iter().map(|answer| (key(answer), answer.proposal())).collect()
    }
}

#[test]
fn three_hosts_keep_every_promise_through_kills_and_a_restart() {
    let mut server = Postgres::start();
    let (shared, team) = (server.database(), Team::new(Engine::Postgres, ""));
    team.shop.execute(
        "CREATE TABLE counters (id integer PRIMARY KEY, n integer);
         INSERT INTO counters SELECT generate_series(0, 99), 0",
    );
    let ample = format!(
        "read = ['counters']\npropose = ['counters']\n\
         limits = {{ calls_per_minute = 1_000_000, proposals_per_hour = {PROPOSALS} }}"
    );
    let scarce = format!("read = ['counters']\nlimits.calls_per_minute = {SCARCE_CALLS}");
    team.project.configure(&format!(
        "{}{}{}[agents.fleet]\nconnections = ['ample', 'scarce']",
        team.shop.connection("ample", &ample),
        team.shop.connection("scarce", &scarce),
        ledger_in(&shared)
    ));
    let token = team.project.set_passphrase().token("fleet", "1h");
    let confirm_on = |machine, arguments: &[&str]| {
        Terminal::start(team.project.command_on(machine, arguments)).confirm(PASSPHRASE)
    };
    let mut hosts = [0, 1, 2].map(|machine| {
        confirm_on(machine, &["accept"]).ok();
        HttpHost::start(team.project.command_on(machine, &["serve"]))
    });

    let (load, started) = (&Load::default(), Instant::now());
    std::thread::scope(|scope| {
        let _stop = Stop(load);
        for number in 0..CLIENTS {
            let client = HttpClient::new(hosts[number % 3].port, &token);
            scope.spawn(move || load.client(number, client));
        }
        load.goes_on();
        // A dry run that a kill interrupts still counts, and the budget has none to spare.
        eventually("the proposals are in", || load.proposals().len() >= PROPOSALS);
        hosts[0].kill_and_restart();
        for (round, (_, id)) in load.proposals().into_iter().enumerate() {
            let approvers = [0, 1].map(|machine| {
                let id = id.clone();
                scope.spawn(move || confirm_on(machine, &["approve", &id]))
            });
            match round {
                1 => server.restart(),
                _ => hosts[(round + 1) % 3].kill_and_restart(),
            }
            approvers.into_iter().for_each(|approver| drop(approver.join().unwrap()));
            load.goes_on();
            // It commits what the restart interrupted, and must not repeat what got through.
            confirm_on(2, &["approve", &id]);
        }
    });

    let minutes = started.elapsed().as_secs() as usize / 60 + 1;
    assert!((1..=SCARCE_CALLS * minutes).contains(&load.succeeded("scarce").len()));
    let (proposals, on_record) = (load.proposals(), team.project.records(&["proposals", "--all"]));
    let keys: BTreeSet<_> = proposals.iter().map(|(key, _)| key).collect();
    assert_eq!([keys.len(), proposals.len(), on_record.len()], [PROPOSALS; 3]);
    for (key, id) in &proposals {
        let state = &on_record.iter().find(|proposal| proposal["id"] == *id).unwrap()["state"];
        let commits = team.shop.value(&format!("SELECT n FROM counters WHERE id = {key}"));
        assert_eq!(commits, u8::from(state == "committed"), "{id} is {state}");
    }
    assert!(on_record.iter().filter(|p| p["state"] == "committed").count() >= PROPOSALS - 1);

    team.project.run(&["audit", "verify"]).ok();
    let mut recorded = BTreeMap::<_, usize>::new();
    for entry in team.audit(&["--agent", "fleet"]).iter().filter(|entry| entry["kind"] == "call") {
        let arguments = entry["arguments"].to_string();
        let mark = arguments.split([' ', '"']).find(|word| word.starts_with("mark_"));
        *recorded.entry(mark.unwrap_or_default().to_owned()).or_default() += 1;
    }
    let answers = load.answers.lock();
    for (mark, answer) in answers.iter().filter(|(_, answer)| answer.rule() != Some("ledger")) {
        assert_eq!(recorded.get(mark), Some(&1), "{answer}");
    }
    for connection in ["scarce", "db_propose"] {
        let is_limited = |a: &Answer| a.call.contains(connection) && a.rule() == Some("rate-limit");
        assert!(answers.iter().any(|(_, answer)| is_limited(answer)), "{connection}");
    }
}
