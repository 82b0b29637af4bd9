//! Another process keeps the file locked.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::time::Duration;

use korch_journal::Status;
use korch_journal::store::Store;
use korch_sqlite::SqliteStore;
use rusqlite::Connection;
use tokio::time::timeout;

use crate::support::*;

fn signal(name: &str, pid: u32) {
    let kill = format!("kill -{name} {pid}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[tokio::test]
async fn a_result_waits_for_a_suspended_process_and_names_it() {
    if let Some(path) = as_child() {
        let connection = Connection::open(path).unwrap();
        connection.execute_batch("BEGIN IMMEDIATE").unwrap();
        return await_go();
    }
    let (log, writer) = std::io::pipe().unwrap();
    tracing_subscriber::fmt().with_writer(std::sync::Arc::new(writer)).init();
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    let lease = store.create("r", beginning()).await.unwrap();
    let mut holder = child(&path);
    await_ready(&mut holder);
    signal("STOP", holder.id());

    let result = message("the only copy of a result");
    let append = tokio::spawn({
        let result = result.clone();
        async move { lease.append(vec![result]).await }
    });
    let name = store.path().display().to_string();
    let warning = tokio::task::spawn_blocking(move || {
        BufReader::new(log).lines().map(Result::unwrap).find(|line| line.contains(&name)).unwrap()
    });
    let warning = warning.await.unwrap();
    let is_waiting = !append.is_finished();
    // Opening and reading need no lock.
    let status = SqliteStore::open(&path).unwrap().summary("r").await.unwrap().status;
    signal("CONT", holder.id());
    let pid = holder.id();
    passes(holder);

    assert!(is_waiting && status == Status::Running && warning.contains("waiting for"));
    if cfg!(target_os = "linux") {
        assert!(warning.contains(&format!("process {pid} (")), "{warning}");
        assert!(warning.contains(", suspended)"), "{warning}");
    }
    assert_eq!(append.await.unwrap().unwrap().position, 2);
    assert_eq!(store.read("r", 2, 9).await.unwrap(), [result]);
}

#[test]
fn a_wait_for_a_lock_holds_up_neither_other_tasks_nor_the_runtimes_end() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let lease = runtime().block_on(store.create("r", beginning())).unwrap();
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    runtime().block_on(async {
        let append = lease.append(vec![message("kept")]);
        assert!(timeout(Duration::from_millis(50), append).await.is_err());
        assert_eq!(store.summary("r").await.unwrap().status, Status::Running);
    });

    other.execute_batch("COMMIT").unwrap();
    assert_eq!(runtime().block_on(lease.append(vec![message("next")])).unwrap().position, 3);
}

#[tokio::test]
async fn a_deletion_outwaits_a_reader_and_runs_go_on_meanwhile() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    complete(&store, "r", 3, "private").await;
    let reader = Connection::open(&path).unwrap();
    reader.execute_batch("BEGIN; CREATE TEMP TABLE seen AS SELECT count(*) FROM record").unwrap();

    let runs = ["r".into()];
    let mut deletion = store.delete(&runs);
    assert!(timeout(Duration::from_millis(200), &mut deletion).await.is_err());
    complete(&store, "other", 3, "public").await;
    reader.execute_batch("COMMIT").unwrap();
    deletion.await.unwrap();
    assert_eq!(beside(&path, "-wal").metadata().unwrap().len(), 0);
}
