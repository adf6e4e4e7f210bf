use leine_testkit::{Lifecycle, eventually};

use super::*;

const READS: &str = "read = ['customers']";

fn ask(client: &Client) -> leine_testkit::Answer {
    client.call("rogue_query", json!({ "sql": "SELECT id FROM customers" }))
}

fn lists_rogue(client: &Client) -> bool {
    client.tool_names().iter().any(|name| name.starts_with("rogue_"))
}

fn guard_text(project: &Project) -> String {
    fs::read_to_string(project.folder().join("guard.toml")).unwrap()
}

/// The guest with every `old` replaced by `new`, which is as long.
fn edited(old: &str, new: &str) -> Vec<u8> {
    let mut bytes = ROGUE.clone();
    for (at, _) in ROGUE.windows(old.len()).enumerate().filter(|(_, it)| *it == old.as_bytes()) {
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    assert!(bytes != *ROGUE);
    bytes
}

#[test]
fn a_dropped_file_waits_until_it_is_pinned_used_and_accepted() {
    let (project, shop) = (project(), shop());
    project.configure(&format!("# Ask Finance first.\n{}", bystander(&shop))).set_passphrase();
    let (before, client) = (guard_text(&project), project.serve());
    project.write("plugins/rogue.wasm", &*ROGUE);
    project.run(&["plugin", "list"]).ok().has("waiting").has("plugin add plugins/rogue.wasm");
    assert!(!lists_rogue(&client));
    let unknown = client.request("tools/call", json!({ "name": "rogue_trap" }));
    assert_eq!(unknown["error"]["message"], "there is no tool `rogue_trap`");

    let added = project.run(&["plugin", "add", "plugins/rogue.wasm"]);
    added.ok().has("rogue_spin").has("leine:plugin/sql-read@0.1.0").has("GET /payroll");
    let after = guard_text(&project);
    assert!(after.starts_with(&before) && after.contains(&sha256(&ROGUE)), "{after}");
    assert!(!lists_rogue(&client));

    fill_in(&project, &format!("url = '{}'\n{READS}", shop.url()));
    ask(&client).refused("not-accepted");
    assert_eq!(state(&project, "rogue"), "waiting: run `leine accept`");
    assert_bystander_answers(&client);
    project.accept();
    assert_eq!(ask(&client).rows(), json!([[1]]));
    assert_eq!(state(&project, "rogue"), "admitted: ");

    project.write("new.wasm", edited("Never ends.", "Ends never."));
    project.run(&["plugin", "add", "new.wasm"]).ok().lacks("Fill in");
    ask(&client).refused("not-accepted");
    project.accept();
    ask(&client).ok();
}

#[test]
fn a_pin_alone_adds_no_tools() {
    let project = project();
    project.write("plugins/rogue.wasm", &*ROGUE);
    project.configure(&format!("[plugins.rogue]\nsha256 = '{}'", sha256(&ROGUE)));
    assert_eq!(state(&project, "rogue"), "waiting: no connection uses it");
    assert!(!lists_rogue(&project.serve()));
}

#[test]
fn running_servers_announce_the_change_in_both_lifecycles() {
    let (project, shop) = (project(), shop());
    project.configure(&bystander(&shop));
    let clients = [Lifecycle::Handshake, Lifecycle::Stateless]
        .map(|lifecycle| Client::start(&mut project.command(&["serve"]), lifecycle));
    clients[1]
        .send("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
    eventually("it is subscribed", || !clients[1].notifications().is_empty());
    let expect = |changes: usize, is_listed: bool| {
        for client in &clients {
            let is_change = |it: &_| it == "notifications/tools/list_changed";
            let heard =
                || client.notifications().iter().filter(|it| is_change(&it["method"])).count();
            eventually("the change is announced", || heard() >= changes);
            assert_eq!(lists_rogue(client), is_listed);
        }
    };
    expect(0, false);
    project.configure(&(bystander(&shop) + &drop_in(&project, "rogue", &ROGUE, &shop, READS)));
    expect(1, true);
    clients.iter().for_each(|client| assert_eq!(ask(client).rows(), json!([[1]])));
    fs::remove_file(project.folder().join("plugins/rogue.wasm")).unwrap();
    expect(2, false);
}

#[test]
fn a_bad_file_closes_only_its_own_connections_and_says_why() {
    let (project, shop) = (project(), shop());
    project.configure(&bystander(&shop));
    let client = project.serve();
    let pin = |bytes: &[u8]| {
        project.configure(&(bystander(&shop) + &drop_in(&project, "rogue", bytes, &shop, READS)));
    };
    let assert_closed = |cause: &str| {
        ask(&client).refused("plugin").has(cause);
        client.call("connections", json!({})).has(cause);
        let state = state(&project, "rogue");
        assert!(state.starts_with("broken") && state.contains(cause), "{state}");
        assert!(!lists_rogue(&client));
        assert_bystander_answers(&client);
    };
    for (bytes, cause) in [
        (b"<html>".to_vec(), "not a WebAssembly component"),
        (ROGUE[..ROGUE.len() / 2].to_vec(), "it is damaged"),
        (edited("@0.1.0", "@0.9.0"), "built for version `0.9.0`"),
        (edited("leine-manifest", "other-manifest"), "no manifest section"),
        (edited("\"rogue_dump\"", "\"db_explain\""), "`db_explain` must start with `rogue_`"),
        (edited("\"rogue_query\"", "\"connections\""), "one of Leine's own"),
        (include_bytes!("../../plugins/built/database.wasm").to_vec(), "names it `database`"),
    ] {
        pin(&bytes);
        assert_closed(cause);
    }
    pin(&ROGUE);
    ask(&client).ok();
    let file = project.write("plugins/rogue.wasm", edited("Never ends.", "Ends never."));
    assert_closed("is not the file that guard.toml pins");
    fs::File::create(&file).unwrap().set_len(64_000_001).unwrap();
    assert_closed("larger than 64 MB");
    fs::remove_file(&file).unwrap();
    assert_closed("is missing");
    fs::write(&file, &*ROGUE).unwrap();
    ask(&client).ok();
}

#[test]
fn a_broken_plugin_does_not_answer_for_tools_that_only_start_like_its_name() {
    let (project, shop) = (project(), shop());
    project.configure(&(bystander(&shop) + &drop_in(&project, "d", b"", &shop, READS)));
    let client = project.serve();
    client.call("d_query", json!({})).refused("plugin");
    let query = json!({ "connection": "d", "sql": "SELECT 1" });
    client.call("db_query", query).refused("not-granted");
}

#[test]
fn adding_a_bad_file_changes_nothing() {
    let (project, shop) = (project(), shop());
    project.configure(&drop_in(&project, "rogue", &ROGUE, &shop, READS));
    let before = guard_text(&project);
    for (bytes, cause) in [
        (b"<html>".to_vec(), "not a WebAssembly component"),
        (edited("\"rogue_dump\"", "\"db_explain\""), "must start with `rogue_`"),
        (include_bytes!("../../plugins/built/database.wasm").to_vec(), "`database` is built in"),
    ] {
        project.write("new.wasm", bytes);
        project.run(&["plugin", "add", "new.wasm"]).fails().has(cause);
    }
    project.run(&["plugin", "add", "gone.wasm"]).fails().has("cannot read `gone.wasm`");
    assert_eq!(guard_text(&project), before);

    project.write("new.wasm", edited("Never ends.", "Ends never."));
    project.write("guard.toml", "[unclosed");
    project.run(&["plugin", "add", "new.wasm"]).fails().has("left as it is");
    let [file] = &leine_testkit::files(&project.folder().join("plugins"))[..] else { panic!() };
    assert!(fs::read(file).unwrap() == *ROGUE);
}
