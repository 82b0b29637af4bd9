use std::fs;
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use korch_core::ErrorCode;
use korch_swarm::journal::FORMAT;
use korch_swarm::{Error, Runs, SqliteStore, Status, Store};
use rusqlite::Connection;
use tempfile::tempdir;

use super::{caller, complete, names_in};

#[track_caller]
fn fails_with<T>(outcome: Result<T, Error>, path: &Path, cause: &str) {
    let error = outcome.err().expect("it should fail");
    assert_eq!(error.code, ErrorCode::StoreFailed);
    let name = path.file_name().unwrap().to_str().unwrap();
    assert!(error.message.contains(cause) && error.message.contains(name), "{error}");
}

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
    assert_eq!(modes, [0o600; 4]);
    drop(store);
    assert_eq!(names_in(&folder), ["runs.db"]);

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
async fn damage_is_named_and_nothing_runs_on_it() {
    let folder = tempdir().unwrap();
    let (sound, path) = (folder.path().join("sound.db"), folder.path().join("damaged.db"));
    complete(&SqliteStore::open(&sound).unwrap(), "r", 30, &"x".repeat(1000)).await;
    let bytes = fs::read(&sound).unwrap();
    let resume = async || {
        let swarm = caller(&SqliteStore::open(&path)?, 1, async |_| panic!("the tool ran"));
        swarm.resume("r").await
    };

    let zeroed = [&bytes[..bytes.len() - 8192], &[0; 8192]].concat();
    for damaged in [&bytes[..bytes.len() / 2], &bytes[..50], &zeroed] {
        fs::write(&path, damaged).unwrap();
        fails_with(resume().await, &path, "damaged");
    }
    for harm in ["DELETE FROM records", "UPDATE records SET json = '{'"] {
        fs::write(&path, &bytes).unwrap();
        let sql = format!("{harm} WHERE key = (SELECT min(key) + 9 FROM records)");
        Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
        fails_with(resume().await, &path, "damaged");
    }
}

#[tokio::test]
async fn a_deleted_run_leaves_no_text_and_its_room_is_used_again() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let store = SqliteStore::open(&path).unwrap();
    let text = |run: usize| format!("<text of {run}>").repeat([3, 40, 150, 900][run % 4]);
    // Written side by side, so that rows are moved from page to page.
    join_all((0..24).map(async |run| complete(&store, &run.to_string(), 25, &text(run)).await))
        .await;
    let holds = |run: usize| {
        let files = names_in(folder.path()).into_iter().filter(|name| !name.ends_with("-shm"));
        let mut contents = files.map(|name| fs::read(folder.path().join(name)).unwrap());
        contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(&format!("of {run}>")))
    };
    for run in (0..24).map(|nth| nth * 7 % 24) {
        assert!(holds(run));
        store.delete(&run.to_string()).await.unwrap();
        assert!(!holds(run), "the text of run {run} is still there");
    }
    let size = path.metadata().unwrap().len();
    complete(&store, "again", 25, &text(3)).await;
    drop(store);
    assert!(path.metadata().unwrap().len() <= size);
}

#[tokio::test]
async fn a_long_run_takes_under_twice_its_transcript() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("runs.db");
    complete(&SqliteStore::open(&path).unwrap(), "r", 2000, &"x".repeat(1024)).await;
    assert_eq!(names_in(folder.path()), ["runs.db"]);

    let recording = Runs::new(SqliteStore::open(&path).unwrap()).recording("r").await.unwrap();
    let said: usize =
        recording.transcript("agent").iter().map(|message| message.text().len()).sum();
    let ratio = path.metadata().unwrap().len() as f64 / said as f64;
    println!("the file is {ratio:.2} times the {said} bytes of text");
    assert!(said >= 2000 * 1024 && ratio < 2.0, "{ratio}");
}

#[tokio::test]
async fn waiting_for_a_lock_holds_up_no_other_task() {
    let folder = tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("runs.db")).unwrap();
    complete(&store, "earlier", 1, "ok").await;
    let other = Connection::open(store.path()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    // The runtime has one thread, so the lock is given up only if the run leaves that free.
    let meanwhile = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        assert_eq!(store.summary("earlier").await.unwrap().status, Status::Completed);
        other.execute_batch("COMMIT").unwrap();
    };
    tokio::join!(complete(&store, "r", 1, "ok"), meanwhile);
}
