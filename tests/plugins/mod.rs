//! Plugins that a user drops in: admitting them, writing them, and withstanding bad ones.

mod admitting;
mod misbehaviour;
mod python;
mod tutorial;

use std::fs;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::Path;
use std::sync::LazyLock;

use leine_sandbox::{Sandbox, sha256};
use leine_testkit::{Client, Database, Engine, Project, build_guest};
use serde_json::json;

const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-cache");
const MASKED: &str = "ada@lovelace.example";

/// The misbehaving guest, as `leine plugin build` would leave it.
static ROGUE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    Sandbox::new(CACHE).pack("rogue", &build_guest("build-guest", "tests/guests/rogue")).unwrap()
});

/// A project whose compiled plugins outlast the test run.
fn project() -> Project {
    let project = crate::project();
    for folder in [&project.home(), Path::new(CACHE)] {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).unwrap();
    }
    symlink(CACHE, project.home().join("cache")).unwrap();
    project
}

fn shop() -> Database {
    let shop = Database::new(Engine::Sqlite);
    shop.execute(&format!(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, email TEXT);
         CREATE TABLE salaries (amount INTEGER);
         INSERT INTO customers VALUES (1, 'Ada-7431', '{MASKED}')"
    ));
    shop
}

/// The connection `shop`, of the built-in plugin.
fn bystander(shop: &Database) -> String {
    shop.connection("shop", "read = ['*']")
}

#[track_caller]
fn assert_bystander_answers(client: &Client) {
    assert_eq!(client.query("SELECT id FROM customers").rows(), json!([[1]]));
}

/// Drops `bytes` in, and gives their pin and a connection to `shop` that has the plugin's name.
fn drop_in(project: &Project, name: &str, bytes: &[u8], shop: &Database, rights: &str) -> String {
    project.write(&format!("plugins/{name}.wasm"), bytes);
    let connection = shop.connection(name, rights).replace("\"database\"", &format!("'{name}'"));
    format!("[plugins.{name}]\nsha256 = '{}'\n{connection}", sha256(bytes))
}

/// Fills in the connection that `leine plugin add` wrote.
fn fill_in(project: &Project, keys: &str) {
    project.edit("read = []\npropose = []", keys).edit("why = \"\"", "why = 'Tests'");
}

/// The state and its cause, as `leine plugin list` gives them.
fn state(project: &Project, name: &str) -> String {
    let plugins = project.records(&["plugin", "list"]);
    let plugin = plugins.iter().find(|plugin| plugin["name"] == name).unwrap();
    ["state", "cause"].map(|key| plugin[key].as_str().unwrap_or_default()).join(": ")
}
