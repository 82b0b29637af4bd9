use std::fs;
use std::path::Path;

use korch_journal::store::{RunQuery, Store};
use korch_journal::{FORMAT, Status};
use korch_sqlite::SqliteStore;
use rusqlite::Connection;
use tempfile::tempdir;

use crate::support::*;

#[track_caller]
fn is_refused_untouched(path: &Path, cause: &str) {
    let look = || {
        let permissions = path.metadata().unwrap().permissions();
        (fs::read(path).unwrap(), permissions, names_in(path.parent().unwrap()))
    };
    let before = look();
    fails_with(SqliteStore::open(path), path, cause);
    assert!(before == look(), "{} was changed", path.display());
}

#[cfg(unix)]
#[tokio::test]
async fn all_that_it_makes_is_for_its_owner_alone() {
    use std::os::unix::fs::PermissionsExt;

    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let root = tempdir().unwrap();
    let (folder, touched) = (root.path().join("new/folder"), root.path().join("touched.db"));
    let store = SqliteStore::open(folder.join("runs.db")).unwrap();
    complete(&store, "r", 1, "private").await;
    assert_eq!([mode(&folder), mode(&root.path().join("new"))], [0o700; 2]);
    let modes: Vec<_> = names_in(&folder).iter().map(|name| mode(&folder.join(name))).collect();
    assert_eq!(modes, [0o600; 5]);
    drop(store);
    assert_eq!(names_in(&folder), ["runs.db", "runs.db-reserve"]);

    fs::write(&touched, "").unwrap();
    let _store = SqliteStore::open(&touched).unwrap();
    assert_eq!([mode(&touched), mode(&root.path().join("touched.db-wal"))], [0o600; 2]);
}

#[test]
fn a_foreign_or_newer_file_is_refused_and_left_alone() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    for (name, text) in [("notes.txt", "Buy milk.\n".repeat(200)), ("byte.txt", "x".into())] {
        fs::write(path(name), text).unwrap();
        is_refused_untouched(&path(name), "not a korch store");
    }
    for (name, mode) in [("plain.db", "DELETE"), ("logged.db", "WAL")] {
        let sql = format!("PRAGMA journal_mode = {mode}; CREATE TABLE runs (id)");
        Connection::open(path(name)).unwrap().execute_batch(&sql).unwrap();
        is_refused_untouched(&path(name), "not a korch store");
    }
    SqliteStore::open(path("newer.db")).unwrap();
    Connection::open(path("newer.db"))
        .unwrap()
        .pragma_update(None, "user_version", FORMAT + 1)
        .unwrap();
    is_refused_untouched(&path("newer.db"), "upgrade korch");
    fails_with(SqliteStore::open(folder.path()), folder.path(), "not a file");
}

#[tokio::test]
async fn damage_is_named() {
    let (folder, sound) = place();
    let path = folder.path().join("damaged.db");
    complete(&SqliteStore::open(&sound).unwrap(), "r", 60, &"x".repeat(1000)).await;
    let bytes = fs::read(&sound).unwrap();
    let read = async || SqliteStore::open(&path)?.read("r", 0, usize::MAX).await;

    let zeroed = [&bytes[..bytes.len() - 8192], &[0; 8192]].concat();
    for damaged in [&bytes[..bytes.len() / 2], &bytes[..50], &zeroed] {
        fs::write(&path, damaged).unwrap();
        fails_with(read().await, &path, "damaged");
    }
    for harm in ["DELETE FROM record", "UPDATE record SET json = '{'"] {
        fs::write(&path, &bytes).unwrap();
        let sql = format!("{harm} WHERE key = (SELECT min(key) + 9 FROM record)");
        Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
        fails_with(read().await, &path, "damaged");
    }
}

#[tokio::test]
async fn an_error_keeps_its_source() {
    let (_folder, path) = place();
    fs::write(&path, "Buy milk.\n".repeat(200)).unwrap();
    let error = SqliteStore::open(&path).unwrap_err();
    assert!(std::error::Error::source(&error).unwrap().to_string().contains("not a database"));
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_written_or_read_once_a_file_is_gone() {
    let losses: [fn(&Path) -> std::io::Result<()>; 7] = [
        |path| fs::remove_file(path),
        |path| fs::remove_file(beside(path, "-wal")),
        |path| fs::remove_file(beside(path, "-shm")),
        |path| fs::remove_dir_all(path.parent().unwrap()),
        |path| fs::rename(path, beside(path, ".old")),
        |path| fs::copy(path, beside(path, ".new")).and(fs::rename(beside(path, ".new"), path)),
        |path| fs::write(path, ""),
    ];
    for lose in losses {
        let (_folder, path) = place();
        let store = SqliteStore::open(&path).unwrap();
        let lease = store.create("r", beginning()).await.unwrap();
        let watch = store.watch("r");
        lose(&path).unwrap();
        fails_with(lease.append(vec![effect_started()]).await, &path, "deleted");
        fails_with(store.create("other", beginning()).await, &path, "deleted");
        watch.changed().await;
        fails_with(store.inbox("r", 0).await, &path, "deleted");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_new_store_in_the_place_of_a_deleted_one_shares_nothing_with_it() {
    let (_folder, path) = place();
    let old = SqliteStore::open(&path).unwrap();
    let lease = old.create("old", beginning()).await.unwrap();
    fs::remove_file(&path).unwrap();

    let new = SqliteStore::open(&path).unwrap();
    complete(&new, "new", 3, "text").await;
    fails_with(lease.append(vec![effect_started()]).await, &path, "deleted");
    drop((lease, old));
    let runs = SqliteStore::open(&path).unwrap().list(&RunQuery::default()).await.unwrap();
    assert_eq!(runs.iter().map(|run| run.run_id.as_str()).collect::<Vec<_>>(), ["new"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_moved_store_and_the_backup_in_its_place_both_stay_whole() {
    let (folder, path) = place();
    let [backup, moved] = ["backup.db", "moved.db"].map(|name| folder.path().join(name));
    complete(&SqliteStore::open(&backup).unwrap(), "saved", 3, "text").await;
    let store = SqliteStore::open(&path).unwrap();
    complete(&store, "live", 30, "text").await;
    fs::rename(&path, &moved).unwrap();
    fs::rename(&backup, &path).unwrap();
    drop(store);

    for (path, run) in [(&path, "saved"), (&moved, "live")] {
        let runs = SqliteStore::open(path).unwrap().list(&RunQuery::default()).await.unwrap();
        let [only] = &runs[..] else { panic!("{runs:?}") };
        assert_eq!((only.run_id.as_str(), only.status), (run, Status::Completed));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_executors_thread_writes_nothing() {
    let bytes_written = || {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find(|line| line.starts_with("wchar")).unwrap().to_owned()
    };
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    let before = bytes_written();

    complete(&store, "done", 500, &"x".repeat(2000)).await;
    let lease = store.create("r", beginning()).await.unwrap();
    lease.append(vec![effect_started()]).await.unwrap();
    drop(lease);
    korch_journal::store::Runs::new(store.clone()).cancel("r").await.unwrap();
    store.delete(&["done".into()]).await.unwrap();
    store.reclaim().await.unwrap();
    assert_eq!(bytes_written(), before);
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_does_not_leap_while_the_store_works() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    let limit = std::time::Duration::from_millis(1);
    tokio::time::timeout(limit, complete(&store, "r", 50, "text")).await.unwrap();
}
