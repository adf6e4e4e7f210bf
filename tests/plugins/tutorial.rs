//! The steps of docs/plugins.md.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use leine_testkit::Run;

use super::*;
use crate::mocks::{Response, SECRET, Server, assert_status};

const EXAMPLE: &str = include_str!("../../examples/tickets/src/lib.rs");

/// The pinned toolchain, which building any guest installs.
fn tool(name: &str) -> PathBuf {
    LazyLock::force(&ROGUE);
    leine_testkit::cache().join("wasm-rust/bin").join(name)
}

fn build(project: &Project, name: &str) -> Command {
    let mut command = project.command(&["plugin", "build"]);
    command.current_dir(project.folder().join(name));
    command
}

#[test]
fn the_tutorial_quotes_the_example() {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let blocks: Vec<_> = include_str!("../../docs/plugins.md").split("```rust").skip(1).collect();
    assert!(!blocks.is_empty());
    for (code, _) in blocks.iter().map(|block| block.split_once("```").unwrap()) {
        assert!(squeezed(EXAMPLE).contains(&squeezed(code)), "{code}");
    }
}

#[test]
fn the_example_is_scaffolded_built_dropped_in_and_called() {
    let mut project = project();
    project.run(&["plugin", "new", "help-desk"]).ok();
    // The same versions and folder as for the other guests, so that little is compiled again.
    project.write("help-desk/Cargo.lock", include_str!("../../Cargo.lock"));
    let cargo_home = std::env::var_os("CARGO_HOME")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let built = build(&project, "help-desk")
        .envs([("CARGO", tool("cargo")), ("RUSTC", tool("rustc")), ("CARGO_HOME", cargo_home)])
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("guests"))
        .envs([("CARGO_NET_OFFLINE", "true"), ("RUSTFLAGS", "-Dwarnings")])
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    let desk = Server::start(|request| match (request.method.as_str(), request.path.as_str()) {
        ("GET", "/tickets/7") => {
            Response::json(200, json!({ "title": "No invoice", "state": "open", "history": [] }))
        }
        ("POST", "/tickets/7/comments") => Response::json(201, json!({})),
        _ => Response::text(404, ""),
    });
    project.run(&["plugin", "add", "help-desk/help-desk.wasm"]).ok().has("GET /tickets/{ticket}");
    let rights = "read = ['tickets']\npropose = ['comment']";
    fill_in(&project, &format!("url = '{}'\nsecret.env = 'SECRET'\n{rights}", desk.url));
    let client = project.env("SECRET", SECRET).set_passphrase().serve();

    let shown = client.call("help-desk_show", json!({ "ticket": 7 }));
    assert_eq!(shown.json(), json!({ "title": "No invoice", "state": "open" }));
    let comment = json!({ "ticket": 7, "text": "Sent", "reason": "asked for" });
    let id = client.call("help-desk_propose_comment", comment).proposal();
    assert!(desk.writes().is_empty());
    project.approve(&id).ok();
    assert_status(&client.status(&id), "committed", "");
    let [sent] = &desk.writes()[..] else { panic!("not one write") };
    assert_eq!(sent.json(), json!({ "text": "Sent" }));
}

#[test]
fn a_new_project_takes_no_bad_name_and_overwrites_nothing() {
    let project = project();
    for (name, cause) in [("../up", "a-z, 0-9"), ("my_crm", "a-z, 0-9"), ("slack", "built in")] {
        project.run(&["plugin", "new", name]).fails().has(cause);
    }
    project.run(&["plugin", "new", "tickets"]).ok();
    let source = project.folder().join("tickets/src/lib.rs");
    assert_eq!(fs::read_to_string(&source).unwrap(), EXAMPLE);
    fs::write(&source, "mine").unwrap();
    project.run(&["plugin", "new", "tickets"]).fails().has("exists already");
    assert_eq!(fs::read_to_string(source).unwrap(), "mine");
}

#[test]
fn building_says_how_to_get_what_is_missing() {
    let project = project();
    project.run(&["plugin", "build"]).fails().has("leine plugin new");
    project.run(&["plugin", "new", "tickets"]).ok();
    Run::piped(build(&project, "tickets").env("PATH", project.folder()), "")
        .fails()
        .has("https://rustup.rs");

    let script = format!("#!/bin/sh\nexec '{}' --sysroot . \"$@\"", tool("rustc").display());
    let without_targets = project.write("rustc", script);
    fs::set_permissions(&without_targets, fs::Permissions::from_mode(0o700)).unwrap();
    Run::piped(build(&project, "tickets").env("RUSTC", without_targets), "")
        .fails()
        .has("rustup target add wasm32-unknown-unknown");
}
