//! The reader is a child, so that it can give up root's right to write anything.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use korch_journal::store::{Runs, Store};
use korch_sqlite::SqliteStore;

use crate::support::*;

const NOBODY: u32 = 65534;

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

async fn read_as_child(path: &Path) {
    let store = SqliteStore::open(path).unwrap();
    let expected = fs::read_to_string(path.with_file_name("expected")).unwrap();
    assert!(expected.contains("korch_recording") && everything_in(&store).await == expected);
    fails_with(store.create("new", beginning()).await, path, "read-only");
    fails_with(store.claim("paused").await, path, "read-only");
    fails_with(Runs::new(store.clone()).cancel("paused").await, path, "read-only");
    fails_with(store.delete(&["paused".into()]).await, path, "read-only");
}

/// Has a child find this in the store, with the files read-only, the folder, or both.
fn is_read_and_left_alone(path: &Path, expected: &str) {
    let folder = path.parent().unwrap();
    fs::write(folder.join("expected"), expected).unwrap();
    let look = || (names_in(folder), fs::read(path).unwrap());
    let before = look();
    let has_log = beside(path, "-wal").exists();
    for (file_mode, folder_mode) in [(0o444, 0o555), (0o444, 0o777), (0o666, 0o555)] {
        if has_log && file_mode == 0o666 {
            continue;
        }
        for name in names_in(folder) {
            set_mode(&folder.join(name), file_mode);
        }
        set_mode(folder, folder_mode);
        let mut command = Command::new(std::env::current_exe().unwrap());
        if folder.metadata().unwrap().uid() == 0 {
            // The program may lie in a folder that only root can enter.
            command = Command::new("/proc/self/exe");
            command.uid(NOBODY).gid(NOBODY);
        }
        passes(spawn_as_child(&mut command, path));
        set_mode(folder, 0o700);
        assert!(look() == before, "reading changed the folder");
    }
}

#[tokio::test]
async fn a_store_of_either_format_is_listed_and_exported() {
    if let Some(path) = as_child() {
        return read_as_child(&path).await;
    }
    let (folder, upgraded) = format_1_store();
    let expected = everything_in(&SqliteStore::open(&upgraded).unwrap()).await;
    let awkward = folder.path().join("100% é?mode=rw#.db");
    fs::rename(upgraded, &awkward).unwrap();
    is_read_and_left_alone(&awkward, &expected);
    let (_folder, old) = format_1_store();
    is_read_and_left_alone(&old, &expected);
}

#[tokio::test]
async fn what_is_still_in_the_log_is_read_too() {
    if let Some(path) = as_child() {
        return read_as_child(&path).await;
    }
    let (_folder, live) = place();
    let store = SqliteStore::open(&live).unwrap();
    complete(&store, "r", 3, "text").await;
    let expected = everything_in(&store).await;
    for suffixes in [&["", "-wal"][..], &["", "-wal", "-shm"]] {
        let (_folder, copy) = place();
        for suffix in suffixes {
            // By another process, because closing a file drops this one's locks on it.
            let files = [beside(&live, suffix), beside(&copy, suffix)];
            assert!(Command::new("cp").args(files).status().unwrap().success());
        }
        is_read_and_left_alone(&copy, &expected);
    }
}
