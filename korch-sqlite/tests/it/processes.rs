use korch_core::ErrorCode;
use korch_journal::Status;
use korch_journal::store::{Refusal, RunQuery, Runs, Store};
use korch_sqlite::SqliteStore;

use crate::support::*;

#[tokio::test]
async fn many_make_and_use_one_file_at_once() {
    if let Some(path) = as_child() {
        await_go();
        let store = SqliteStore::open(path).unwrap();
        return complete(&store, &std::process::id().to_string(), 10, "ok").await;
    }
    for _ in 0..5 {
        let (folder, _) = place();
        let path = folder.path().join("new/runs.db");
        race(&path, 8);
        let completed = RunQuery::default().status(Status::Completed);
        assert_eq!(SqliteStore::open(&path).unwrap().list(&completed).await.unwrap().len(), 8);
    }
}

#[tokio::test]
async fn many_send_to_one_thread_and_make_one_chain() {
    let thread = || RunQuery::default().thread("t");
    if let Some(path) = as_child() {
        let store = SqliteStore::open(path).unwrap();
        await_go();
        for message in 0..10 {
            let run = format!("{} {message}", std::process::id());
            loop {
                let latest = store.list(&thread().limit(1)).await.unwrap().pop();
                let first = created(turn("t", latest.map(|latest| latest.run_id)));
                let Err(error) = store.create(&run, vec![first]).await else { break };
                assert_eq!(error, Refusal::Overtaken.of(&run));
            }
        }
        return;
    }
    let (_folder, path) = place();
    race(&path, 6);
    let runs = SqliteStore::open(&path).unwrap().list(&thread().limit(99)).await.unwrap();
    assert_eq!(runs.len(), 60);
    assert!(runs.windows(2).all(|pair| pair[0].after.as_ref() == Some(&pair[1].run_id)));
    assert!(runs.iter().all(|run| run.status == Status::Queued && !run.is_held));
}

#[tokio::test]
async fn the_claim_of_a_killed_process_is_void_at_once() {
    if let Some(path) = as_child() {
        let _lease = SqliteStore::open(path).unwrap().create("r", beginning()).await.unwrap();
        // It outlives this process, until the test closes its input, and must not keep the claim.
        // It says "ready" itself: `spawn` can return before `exec` has closed the inherited files.
        let server = std::process::Command::new("sh").args(["-c", "echo ready; exec cat"]).status();
        return drop(server);
    }
    let (folder, path) = place();
    let (elsewhere, link) = place();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let mut driver = child(&link);
    let _input = driver.stdin.take();
    await_ready(&mut driver);

    let store = SqliteStore::open(&path).unwrap();
    assert_eq!(store.summary("r").await.unwrap().status, Status::Running);
    assert_eq!(store.claim("r").await.err().unwrap().code, ErrorCode::RunBusy);
    driver.kill().unwrap();
    driver.wait().unwrap();
    assert_eq!(store.summary("r").await.unwrap().status, Status::Interrupted);
    store.claim("r").await.unwrap();

    drop(store);
    assert_eq!(names_in(folder.path()), ["runs.db", "runs.db-reserve"]);
    assert_eq!(names_in(elsewhere.path()), ["runs.db"]);
}

#[tokio::test]
async fn a_delivery_from_another_process_wakes_its_run_and_no_other() {
    if let Some(path) = as_child() {
        return Runs::new(SqliteStore::open(path).unwrap()).cancel("r").await.unwrap();
    }
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    for run in ["r", "other"] {
        store.create(run, beginning()).await.unwrap();
    }
    let [watch, other] = ["r", "other"].map(|run| store.watch(run));
    // The watcher wakes everybody once, as it starts.
    tokio::join!(watch.changed(), other.changed());

    passes(child(&path));
    watch.changed().await;
    assert_eq!(store.inbox("r", 0).await.unwrap().len(), 1);
    assert!(futures::FutureExt::now_or_never(other.changed()).is_none());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn one_thread_watches_for_all_and_only_while_somebody_waits() {
    // In a process of its own, where no other test's threads count.
    let Some(path) = as_child() else {
        let (_folder, path) = place();
        return passes(child(&path));
    };
    let watchers = || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let names = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("comm")));
        names.filter(|name| name.trim() == "korch-watcher").count()
    };
    let store = SqliteStore::open(path).unwrap();
    complete(&store, "r", 1, "text").await;
    assert_eq!(watchers(), 0);
    let watches: Vec<_> = (0..10_000).map(|run| store.watch(&run.to_string())).collect();
    watches[0].changed().await;
    assert_eq!(watchers(), 1);
    drop(watches);
    for _ in 0..3000 {
        if watchers() == 0 {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    panic!("the watcher goes on");
}
