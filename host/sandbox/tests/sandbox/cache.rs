//! Compiled code is reused, and a bad cache costs only time.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use leine_sandbox::Sandbox;
use serde_json::json;

use crate::support::*;

/// A call in a new process, as it were.
async fn query(cache: &Path) {
    let plugin = Sandbox::new(cache).built_in("database").unwrap();
    let rows = FakeDoors::new().call(&plugin, "db_query", json!({ "sql": "s" })).await;
    assert_eq!(rows.unwrap(), ROWS);
}

fn files(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn racing_starts_leave_one_private_entry_which_is_reused() {
    let home = tempfile::tempdir().unwrap();
    let cache = home.path().join("cache");
    tokio::join!(query(&cache), query(&cache));
    assert_eq!(fs::metadata(&cache).unwrap().mode() & 0o777, 0o700);
    let [entry] = &files(&cache)[..] else { panic!("{:?}", files(&cache)) };
    let inode = fs::metadata(entry).unwrap().ino();
    query(&cache).await;
    assert_eq!(fs::metadata(entry).unwrap().ino(), inode);
}

#[tokio::test]
async fn a_damaged_or_foreign_entry_is_replaced_and_old_ones_go() {
    let home = tempfile::tempdir().unwrap();
    let (cache, other) = (home.path().join("cache"), home.path().join("other"));
    query(&cache).await;
    let entry = files(&cache).remove(0);
    let good = fs::read(&entry).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 4] ^= 1;
    Sandbox::new(&other).pack("rogue", &ROGUE).unwrap();
    let foreign = fs::read(files(&other).remove(0)).unwrap();

    let [old, unrelated] = [format!("{}.code", "0".repeat(64)), "notes.txt".into()].map(|name| {
        File::create(cache.join(&name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.join(name)
    });
    for bad in [flipped, foreign, b"short".to_vec()] {
        fs::write(&entry, bad).unwrap();
        query(&cache).await;
        assert!(fs::read(&entry).unwrap() == good);
    }
    assert!(!old.exists() && unrelated.exists());
}

#[tokio::test]
async fn a_folder_that_others_can_write_to_is_not_used() {
    let cache = tempfile::tempdir().unwrap();
    fs::set_permissions(cache.path(), Permissions::from_mode(0o777)).unwrap();
    query(cache.path()).await;
    assert!(files(cache.path()).is_empty());
}
