//! What a user of Leine 0.1.0 keeps on upgrading. tests/fixtures/released holds that user's files.

// The fixtures belong to a folder in `/tmp`, which Leine on macOS sees as `/private/tmp`.
#![cfg(target_os = "linux")]

mod record;

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use leine_testkit::{Client, HttpHost, Lifecycle, Project, Session, files};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::mocks::{Response, SECRET, Server, assert_status, chat};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/released");
/// Digests, keys and ciphertexts in the home depend on the project's path, so it cannot move.
const FOLDER: &str = "/tmp/leine-upgrade-test";
const LOCK: &str = "/tmp/leine-upgrade-test.lock";
/// Nothing is sent here: the test that needs a help desk first puts in its mock's url.
const DESK_URL: &str = "http://127.0.0.1:1";

const ADA_EMAIL: &str = "ada@lovelace.example";
const ADA_SSN: &str = "078-05-1120";
const SALARY: &str = "SELECT amount FROM salaries";

/// What the released binary answered, as recorded.json holds it.
#[derive(Serialize, Deserialize)]
struct Recorded {
    made: Timestamp,
    agent_token: String,
    /// For Ada's email address.
    stand_in: String,
    committed: Proposed,
    change: Proposed,
    sealed: Proposed,
    export: Proposed,
    message: Proposed,
    comment: Proposed,
    audit_records: usize,
}

#[derive(Serialize, Deserialize)]
struct Proposed {
    id: String,
    tool: String,
    arguments: Value,
}

/// The use of [`FOLDER`], which one test on the machine has at a time.
struct Turn {
    _lock: File,
}

impl Turn {
    /// Waits for the folder, empties it, and makes it the project's.
    fn take(project: &Project) -> Self {
        // Reading is enough for a lock, and is allowed on a file that another user left.
        let lock = File::create_new(LOCK).or_else(|_| File::open(LOCK)).unwrap();
        lock.lock().unwrap();
        let _ = fs::remove_dir_all(FOLDER);
        fs::create_dir(FOLDER).unwrap();
        fs::remove_dir(project.folder()).unwrap();
        symlink(FOLDER, project.folder()).unwrap();
        Self { _lock: lock }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(FOLDER);
    }
}

/// The released project and home, byte for byte, under the current binary.
struct Upgraded {
    project: Project,
    recorded: Recorded,
    teams: Server,
    _turn: Turn,
}

impl Upgraded {
    fn new() -> Self {
        Self::after(SignedDuration::from_mins(1))
    }

    /// The ledger's clock starts at `age` after the fixtures were made, whatever the date is.
    fn after(age: SignedDuration) -> Self {
        let (mut project, fixtures) = (crate::project(), Path::new(FIXTURES));
        let turn = Turn::take(&project);
        copy(&fixtures.join("project"), &project.folder());
        copy(&fixtures.join("home"), &project.home());
        let recorded = fs::read(fixtures.join("recorded.json")).unwrap();
        let recorded: Recorded = serde_json::from_slice(&recorded).unwrap();
        let shift = (recorded.made + age).as_second() - Timestamp::now().as_second();
        project.env("LEINE_TEST_HOOKS", &format!("shift-ledger-seconds={shift}"));
        let (teams, url) = chat::teams();
        project.env("TEAMS_URL", &url).env("DESK_TOKEN", SECRET);
        Self { project, recorded, teams, _turn: turn }
    }

    #[track_caller]
    fn approve(&self, client: &Client, proposed: &Proposed) {
        assert_status(&client.status(&proposed.id), "pending", "");
        // The warning would mean that the same rows now have another fingerprint.
        self.project.approve(&proposed.id).ok().lacks("The data has changed");
        assert_status(&client.status(&proposed.id), "committed", "");
    }
}

fn copy(from: &Path, to: &Path) {
    for file in files(from) {
        let target = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(target, fs::read(file).unwrap()).unwrap();
    }
}

fn serve(project: &Project, agent: &str) -> Client {
    Client::start(&mut project.command(&["serve", "--agent", agent]), Lifecycle::Handshake)
}

fn shop() -> Session {
    Session::open(&format!("sqlite:{FOLDER}/shop.db"))
}

#[test]
fn acceptance_holds_until_the_file_changes() {
    let user = Upgraded::new();
    let client = serve(&user.project, "support");
    let connections = client.call("connections", json!({}));
    assert_eq!(connections.ok().matches(r#""status":"open""#).count(), 3, "{connections}");

    user.project.edit("propose = [\"orders\"]", "propose = [\"orders\", \"customers\"]");
    client.query("SELECT id FROM orders").refused("not-accepted");
    user.project.accept();
    client.query("SELECT id FROM orders").ok();
}

#[test]
fn a_grant_holds_for_its_agent_until_it_is_revoked() {
    let user = Upgraded::new();
    let support = serve(&user.project, "support");
    assert_eq!(support.query(SALARY).rows(), json!([[100]]));
    serve(&user.project, "intern").query(SALARY).refused("not-granted");
    user.project.run(&["revoke", "shop"]).ok();
    support.query(SALARY).refused("not-granted");
}

#[test]
fn a_token_still_admits_its_agent() {
    let user = Upgraded::new();
    let host = HttpHost::start(user.project.command(&["serve"]));
    let mut client = host.client(&user.recorded.agent_token, Lifecycle::Handshake);
    assert_eq!(client.query(SALARY).rows(), json!([[100]]));
}

#[test]
fn stand_ins_stay_the_same_and_select_their_rows() {
    let user = Upgraded::new();
    let (client, token) = (serve(&user.project, "support"), &user.recorded.stand_in);
    // This comes first, since reading the column would put the value into the vault anew.
    let found = client.query(&format!("SELECT name FROM customers WHERE email = '{token}'"));
    assert_eq!(found.rows(), json!([["Ada"]]));
    assert_eq!(client.query("SELECT email FROM customers WHERE id = 1").rows(), json!([[token]]));
}

#[test]
fn a_repeated_call_finds_its_proposal() {
    let user = Upgraded::new();
    let client = serve(&user.project, "support");
    let Recorded { committed, change, sealed, export, message, comment, .. } = &user.recorded;
    for proposed in [committed, change, sealed, export, message, comment] {
        let answer = client.call(&proposed.tool, proposed.arguments.clone());
        assert_eq!(answer.has(r#""duplicate":true"#).proposal(), proposed.id);
    }
    let mut other = change.arguments.clone();
    other["sql"] = "DELETE FROM orders WHERE id = 1".into();
    client.call(&change.tool, other).refused("dedupe-conflict");
}

#[test]
fn waiting_proposals_of_each_kind_commit() {
    let user = Upgraded::new();
    let client = serve(&user.project, "support");
    let Recorded { change, sealed, export, message, .. } = &user.recorded;
    let states = || shop().rows("SELECT state FROM orders ORDER BY id");
    assert_eq!(states(), json!([["open"], ["open"], ["shipped"]]));

    user.approve(&client, change);
    assert_eq!(states(), json!([["open"], ["refunded"], ["shipped"]]));
    user.approve(&client, sealed);
    assert_eq!(states(), json!([["held"], ["refunded"], ["shipped"]]));

    user.approve(&client, export);
    let file = user.project.folder().join(format!("out/shop-{}.csv", export.id));
    let csv = fs::read_to_string(file).unwrap();
    assert!(csv.contains(&format!("Ada,{ADA_EMAIL}")), "{csv}");

    assert!(user.teams.writes().is_empty());
    user.approve(&client, message);
    let [sent] = &user.teams.writes()[..] else { panic!("not one message") };
    let card = sent.json().to_string();
    assert!(card.contains(&format!("Please write to {ADA_EMAIL}")), "{card}");

    for value in [ADA_EMAIL, ADA_SSN] {
        user.project.assert_home_lacks(value);
    }
}

#[test]
fn waiting_proposals_still_expire_after_a_day() {
    let user = Upgraded::after(SignedDuration::from_hours(25));
    user.project.approve(&user.recorded.change.id).fails().has("expired");
}

#[test]
fn the_audit_chain_verifies_and_goes_on() {
    let user = Upgraded::new();
    assert_eq!(audit_records(&user.project), user.recorded.audit_records);
    user.project.run(&["audit", "verify"]).ok();
    serve(&user.project, "support").query("SELECT id FROM orders").ok();
    assert!(audit_records(&user.project) > user.recorded.audit_records);
    user.project.run(&["audit", "verify"]).ok();
}

fn audit_records(project: &Project) -> usize {
    project.records(&["audit", "--limit", "1000"]).len()
}

#[test]
fn a_released_plugin_still_reads_and_proposes() {
    let user = Upgraded::new();
    let desk = Server::start(|request| match (request.method.as_str(), request.path.as_str()) {
        ("GET", "/tickets/7") => Response::json(200, json!({ "title": "Late", "state": "open" })),
        ("POST", "/tickets/7/comments") => Response::json(201, json!({})),
        _ => panic!("no such route"),
    });
    user.project.edit(DESK_URL, &desk.url).accept();
    let client = serve(&user.project, "support");
    let shown = client.call("tickets_show", json!({ "ticket": 7 }));
    assert_eq!(shown.json(), json!({ "title": "Late", "state": "open" }));

    let Proposed { tool, arguments, .. } = &user.recorded.comment;
    let id = client.call(tool, arguments.clone()).proposal();
    user.project.approve(&id).ok();
    let [sent] = &desk.writes()[..] else { panic!("not one write") };
    assert_eq!(sent.json(), json!({ "text": arguments["text"] }));
}
