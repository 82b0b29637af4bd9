//! Each test here starts this program again, to run the same test as its child.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use korch_core::ErrorCode;
use korch_swarm::journal::Entry;
use korch_swarm::store::RunQuery;
use korch_swarm::{PauseKind, SqliteStore, Status, Store};
use tempfile::tempdir;

use super::{caller, complete, names_in};

const CHILD: &str = "KORCH_TEST_CHILD_STORE";

/// The path of the store, if this process is a child.
fn as_child() -> Option<PathBuf> {
    std::env::var_os(CHILD).map(Into::into)
}

/// Starts the test that is running, after these shell commands.
fn child(store: &Path, prelude: &str) -> Child {
    Command::new("sh")
        .args(["-c", &format!("{prelude} exec \"$0\" --exact \"$1\" --nocapture")])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(CHILD, store)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn await_ready(child: &mut Child) {
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("ready")), "the child ended early");
}

#[tokio::test]
async fn many_make_and_use_one_file_at_once() {
    if let Some(path) = as_child() {
        println!("ready");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        let store = SqliteStore::open(path).unwrap();
        return complete(&store, &std::process::id().to_string(), 10, "ok").await;
    }
    for _ in 0..5 {
        let folder = tempdir().unwrap();
        let path = folder.path().join("new/runs.db");
        let mut children: Vec<_> = (0..8).map(|_| child(&path, "")).collect();
        children.iter_mut().for_each(await_ready);
        children.iter_mut().for_each(|child| writeln!(child.stdin.take().unwrap()).unwrap());
        children
            .into_iter()
            .for_each(|child| assert!(child.wait_with_output().unwrap().status.success()));
        let completed = RunQuery::default().status(Status::Completed);
        assert_eq!(SqliteStore::open(&path).unwrap().list(&completed).await.unwrap().len(), 8);
    }
}

#[tokio::test]
async fn the_claim_of_a_killed_process_is_void_at_once() {
    if let Some(path) = as_child() {
        let swarm = caller(&SqliteStore::open(path).unwrap(), 1, async |_| {
            // It outlives this process, until the test closes its input, and must not keep the claim.
            let _server = Command::new("cat").spawn()?;
            println!("ready");
            std::future::pending().await
        });
        return drop(swarm.run("Work").id("r").await);
    }
    let (folder, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let (path, link) = (folder.path().join("runs.db"), elsewhere.path().join("link.db"));
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let mut driver = child(&link, "");
    let _input = driver.stdin.take();
    await_ready(&mut driver);

    let store = SqliteStore::open(&path).unwrap();
    let swarm = caller(&store, 1, async |_| panic!("the tool ran again"));
    assert_eq!(store.summary("r").await.unwrap().status, Status::Running);
    assert_eq!(swarm.resume("r").await.unwrap_err().code, ErrorCode::RunBusy);
    driver.kill().unwrap();
    driver.wait().unwrap();
    assert_eq!(store.summary("r").await.unwrap().status, Status::Interrupted);
    assert_eq!(swarm.resume("r").await.unwrap().pauses()[0].kind, PauseKind::InDoubt);

    drop((swarm, store));
    assert_eq!(names_in(folder.path()), ["runs.db"]);
    assert_eq!(names_in(elsewhere.path()), ["link.db"]);
}

#[tokio::test]
async fn when_the_file_cannot_grow_no_unrecorded_tool_runs() {
    if let Some(path) = as_child() {
        let (store, calls) = (SqliteStore::open(path).unwrap(), Arc::new(AtomicUsize::new(0)));
        let counted = calls.clone();
        let swarm = caller(&store, 500, move |_| {
            counted.fetch_add(1, Relaxed);
            async { Ok("x".repeat(5000)) }
        });
        let error = swarm.run("Work").id("r").await.unwrap().error().unwrap().clone();
        assert!(error.code == ErrorCode::StoreFailed && error.message.contains("full"), "{error}");
        let records = store.read("r", 0).await.unwrap();
        let started = records.iter().filter(|record| record.entry == Entry::Started).count();
        assert!(started > 0);
        return assert_eq!(started, calls.load(Relaxed));
    }
    let folder = tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let limited = child(&path, "trap '' XFSZ; ulimit -f 800;");
    assert!(limited.wait_with_output().unwrap().status.success());

    let store = SqliteStore::open(&path).unwrap();
    let run = caller(&store, 500, async |_| Ok("ok".into())).resume("r").await.unwrap();
    assert!(run.error().is_none(), "{run:?}");
}
