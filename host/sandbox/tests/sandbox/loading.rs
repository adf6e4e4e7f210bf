//! Which files become plugins, and what is said of the others.

use std::fs;

use leine_policy::Rule;
use leine_policy::config::BUILT_IN_PLUGINS;
use leine_sandbox::{Sandbox, caps};
use serde_json::json;

use crate::support::*;

/// The database plugin with every `old` replaced by `new`, which is as long.
fn edited(old: &str, new: &str) -> Vec<u8> {
    let mut bytes = DATABASE.to_vec();
    for at in memchr::memmem::find_iter(DATABASE, old) {
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    assert_ne!(bytes, DATABASE);
    bytes
}

/// The database plugin with one more core instance, of a module with this one section.
fn with_instance(section: &[u8]) -> Vec<u8> {
    let payloads = wasmparser::Parser::new(0).parse_all(DATABASE).map(Result::unwrap);
    let modules = payloads.filter(|it| matches!(it, wasmparser::Payload::ModuleSection { .. }));
    let instance = [2, 4, 1, 0, modules.count() as u8, 0];
    [DATABASE, &[1, 8 + section.len() as u8], b"\0asm\x01\0\0\0", section, &instance].concat()
}

#[test]
fn built_in_plugins_list_their_tools_without_compiling() {
    let home = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::new(home.path().join("cache"));
    for name in BUILT_IN_PLUGINS {
        assert_eq!(sandbox.built_in(name).unwrap().manifest().name, *name);
    }
    let database = sandbox.built_in("database").unwrap();
    assert!(database.manifest().tool("db_query").is_some());
    assert!(database.imports().contains(&"leine:plugin/sql-read@0.1.0".into()));
    assert!(!database.imports().iter().any(|import| import.contains("http")));
    assert!(!home.path().join("cache").exists());
    assert_refused(sandbox.built_in("crm"), Rule::Plugin, "not built in");
}

#[test]
fn built_in_plugins_pass_every_check_and_hold_no_path_of_the_builder() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../plugins/built")).unwrap()
    {
        let path = entry.unwrap().path();
        let bytes = fs::read(&path).unwrap();
        sandbox().inspect(&path.to_string_lossy(), &bytes).unwrap();
        assert_eq!(memchr::memmem::find(&bytes, b"/registry/src/"), None, "{path:?}");
    }
}

#[test]
fn a_file_must_be_there_and_be_the_pinned_one() {
    let (folder, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (sandbox, file) = (sandbox(), folder.path().join("database.wasm"));
    let load = || sandbox.dropped(folder.path(), "database", &sha256(DATABASE));
    assert_refused(load(), Rule::Plugin, "database.wasm` is missing");
    fs::write(&file, DATABASE).unwrap();
    assert!(std::sync::Arc::ptr_eq(&load().unwrap(), &load().unwrap()));

    fs::write(&file, edited("Lists the tables", "Drops the tables")).unwrap();
    assert_refused(load(), Rule::Plugin, "not the file that guard.toml pins");
    fs::File::create(&file).unwrap().set_len(caps::FILE_BYTES + 1).unwrap();
    assert_refused(load(), Rule::Plugin, "larger than 64 MB");

    fs::remove_file(&file).unwrap();
    fs::write(outside.path().join("real.wasm"), DATABASE).unwrap();
    std::os::unix::fs::symlink(outside.path().join("real.wasm"), &file).unwrap();
    assert_refused(load(), Rule::Plugin, "outside");
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    assert_refused(load(), Rule::Plugin, "not a plain file");
}

#[test]
fn each_fault_of_a_pinned_file_is_named() {
    let manifest_twice = [DATABASE, b"\0\x11\x0eleine-manifest{}"].concat();
    for (bytes, cause) in [
        (b"<html>".to_vec(), "not a WebAssembly component"),
        (ROGUE.clone(), "a core module"),
        (DATABASE[..DATABASE.len() / 2].to_vec(), "it is damaged"),
        (DATABASE[..8].to_vec(), "does not export `call`"),
        (edited("@0.1.0", "@0.9.0"), "built for version `0.9.0`"),
        (edited("leine:plugin/log@0.1.0", "wasi:http/client@0.2.0"), "imports `wasi:http/client"),
        (edited("leine:plugin/log@", "leine:plugin/run@"), "imports `leine:plugin/run"),
        (edited(r#""tools":"#, r#""fools":"#), "manifest is invalid: unknown field `fools`"),
        (edited(r#""db_query""#, r#""ci_query""#), "must start with `db_`"),
        (manifest_twice, "several manifests"),
    ] {
        assert_refused(drop_in(&sandbox(), "database", &bytes), Rule::Plugin, cause);
    }
    assert_refused(drop_in(&sandbox(), "crm", DATABASE), Rule::Plugin, "names it `database`");
}

#[test]
fn a_manifest_of_a_later_format_asks_for_an_upgrade() {
    let later = edited(r#""format":1,"name":"#, r#""format":9,"nick":"#);
    for words in ["its manifest has format 9", "help: upgrade Leine"] {
        assert_refused(drop_in(&sandbox(), "database", &later), Rule::Plugin, words);
        assert_refused(sandbox().pack("new.wasm", &later), Rule::Plugin, words);
    }
}

#[tokio::test]
async fn faults_in_the_code_show_on_inspection_and_on_the_first_call() {
    let second_memory = [5, 3, 1, 0, 1];
    let table_of_two_million = [4, 6, 1, 0x70, 0, 0xff, 0xff, 0x7f];
    for (bytes, cause) in [
        (with_instance(&second_memory), "memories"),
        (with_instance(&table_of_two_million), "table"),
        (with_instance(&[5, 3, 9, 9, 9]), "damaged"),
        (edited("explain", "execute"), "does not fit the plugin interface"),
    ] {
        let sandbox = sandbox();
        assert_refused(sandbox.inspect("new.wasm", &bytes), Rule::Plugin, cause);
        let plugin = drop_in(&sandbox, "database", &bytes).unwrap();
        assert_refused(
            FakeDoors::new().call(&plugin, "db_tables", json!({})).await,
            Rule::Plugin,
            cause,
        );
    }
}

#[test]
fn packing_is_repeatable_and_leaves_a_packed_plugin_alone() {
    let sandbox = sandbox();
    let packed = sandbox.pack("rogue", &ROGUE).unwrap();
    assert!(sandbox.pack("rogue", &ROGUE).unwrap() == packed);
    assert!(sandbox.pack("rogue", &packed).unwrap() == packed);
    assert_eq!(sandbox.inspect("new.wasm", &packed).unwrap().manifest().name, "rogue");
    assert_refused(sandbox.pack("empty", b"\0asm\x01\0\0\0"), Rule::Plugin, "does not export");
}

#[test]
fn damaged_files_are_refused_or_loaded_but_never_crash_the_host() {
    let (sandbox, mut random) = (sandbox(), fastrand::Rng::with_seed(6));
    let manifest = memchr::memmem::rfind(DATABASE, b"leine-manifest").unwrap();
    let refused = (0..200).filter(|_| {
        let mut bytes = DATABASE.to_vec();
        let at = if random.bool() { 0..1000 } else { manifest + 14..bytes.len() };
        bytes[random.usize(at)] = random.u8(..);
        drop_in(&sandbox, "database", &bytes).is_err_and(|error| error.rule() == Some(Rule::Plugin))
    });
    assert!(refused.count() > 50);
}
