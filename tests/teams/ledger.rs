use leine_testkit::{Certificates, Database, Engine, Lifecycle, PASSPHRASE, Postgres, Terminal};
use serde_json::json;

use super::{CHANGE, ORDER, Team, ledger_in};

#[test]
fn a_ledger_moves_whole() {
    let (team, shared) = (Team::accepted(Engine::Sqlite, ""), Database::new(Engine::Postgres));
    let (project, host, night) = (&team.project, team.host(), team.serve("night"));
    let mut remote = host.client(&team.token("night"), Lifecycle::Handshake);
    let wish = json!({"sql": CHANGE, "reason": "Paid", "dedupe_key": "order-1"});
    let id = night.call("db_propose", wish.clone()).proposal();
    project.confirm(&["grant", "shop", "salaries", "--for", "1h"]).ok();
    let before = team.audit(&[]);
    project.confirm(&["ledger", "move"]).fails().has("names no shared ledger");

    let with_ledger = format!("{}[agents.support]", ledger_in(&shared));
    project.edit("[agents.support]", &with_ledger);
    night.query(ORDER).refused("not-accepted");
    assert_eq!(remote.knock(), 503);
    project.run(&["ledger", "move"]).fails().has("terminal");
    project.confirm(&["ledger", "move"]).ok().has(shared.name()).has("verifies");
    project.confirm(&["ledger", "move"]).fails().has("already in use");
    project.accept();

    assert_eq!(team.audit(&[])[..before.len()], before);
    remote.query("SELECT amount FROM salaries").has("100");
    assert_eq!(night.call("db_propose", wish).proposal(), id);
    project.approve(&id).ok();
    assert_eq!(team.shop.value(ORDER), "paid");
    assert_eq!(shared.value("SELECT state FROM proposals"), "committed");
    project.run(&["audit", "verify"]).ok();

    project.edit(&with_ledger, "[agents.support]").accept();
    assert_eq!(night.status(&id)["state"], "withdrawn");
    assert_eq!(remote.knock(), 401);
}

#[test]
fn calls_stop_with_the_ledger_and_resume_with_it() {
    let mut server = Postgres::start();
    let shared = server.database();
    let team = Team::accepted(Engine::Sqlite, &ledger_in(&shared));
    let (host, night) = (team.host(), team.serve("night"));
    let mut remote = host.client(&team.token("night"), Lifecycle::Handshake);
    night.query(ORDER).has("open");
    server.stop();
    night.query(ORDER).refused("ledger");
    let reply = remote.request("tools/list", json!({})).unwrap();
    assert_eq!((reply.status, reply.body.contains(shared.name())), (503, false));
    server.restart();
    night.query(ORDER).has("open");
    remote.query(ORDER).has("open");
    assert_eq!(team.audit(&["--tool", "db_query", "--outcome", "ok"]).len(), 3);
}

#[test]
fn a_new_host_needs_an_approver_of_the_shared_ledger() {
    let shared = Database::new(Engine::Postgres);
    let team = Team::accepted(Engine::Sqlite, &ledger_in(&shared));
    let on = |arguments| team.project.command_on(1, arguments);
    let accept = |passphrase| Terminal::start(on(&["accept"])).confirm(passphrase);
    accept("not the one").fails().has("is wrong");
    let host = leine_testkit::HttpHost::start(on(&["serve"]));
    let mut remote = host.client(&team.token("night"), Lifecycle::Stateless);
    assert_eq!(remote.knock(), 503);
    accept(PASSPHRASE).ok();
    remote.query(ORDER).has("open");
    team.project.run(&["pause"]).ok();
    remote.query(ORDER).refused("paused");
    team.revoke();
    assert_eq!(remote.knock(), 401);
}

#[test]
fn the_ledger_is_reached_with_a_password_over_verified_tls() {
    let (certificates, others) = (Certificates::generate(), Certificates::generate());
    let server = Postgres::start_with_tls(&certificates);
    let shared = server.database();
    let (port, name, password) = (server.port(), shared.name(), "p@ss/w0rd of the ledger");
    shared.execute(&format!("CREATE ROLE keeper LOGIN PASSWORD '{password}'"));
    shared.execute(&format!("ALTER DATABASE {name} OWNER TO keeper"));
    let query = |host: &str, trusted: &Certificates, password: &str| {
        let team = Team::new(
            Engine::Sqlite,
            &format!(
                "[ledger]\nsecret = {{ file = 'password' }}\nurl = \
                 'postgres://keeper@{host}:{port}/{name}?sslmode=verify-full&sslrootcert={}'",
                trusted.ca.display()
            ),
        );
        team.project.write("password", format!("{password}\n"));
        let answer = team.serve("night").query(ORDER);
        team.project.assert_home_lacks(password);
        answer
    };
    query("localhost", &certificates, password).has("open");
    query("localhost", &certificates, "mistyped").refused("ledger").lacks("mistyped");
    query("127.0.0.1", &certificates, password).refused("ledger").has("certificate");
    query("localhost", &others, password).refused("ledger").has("certificate");
}

#[test]
fn a_corrected_password_applies_without_a_restart() {
    let shared = Database::new(Engine::Postgres);
    let name = shared.name();
    shared.execute(&format!("CREATE ROLE {name} LOGIN PASSWORD 'present'"));
    shared.execute(&format!("ALTER DATABASE {name} OWNER TO {name}"));
    let ledger = ledger_in(&shared).replace("postgres@", &format!("{name}@"));
    let team = Team::new(Engine::Sqlite, &format!("{ledger}secret = {{ file = 'password' }}"));
    team.project.write("password", "former");
    let night = team.serve("night");
    night.query(ORDER).refused("ledger");
    team.project.write("password", "present");
    night.query(ORDER).has("open");
}
