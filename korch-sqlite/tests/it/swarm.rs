//! What a swarm makes of the store's troubles.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use korch_core::{Connector, ErrorCode, ScriptedGateway, ToolError};
use korch_journal::store::{Runs, Store};
use korch_journal::{Entry, PauseKind, StepEntry, ToolEntry};
use korch_sqlite::SqliteStore;
use korch_swarm::{Swarm, WorkerAgent};
use serde_json::{Value, json};

use crate::support::*;

/// A swarm whose one agent calls a tool with a side effect so many times.
fn caller<F>(
    store: &SqliteStore,
    calls: u32,
    tool: impl Fn(Value) -> F + Send + Sync + 'static,
) -> Swarm
where
    F: Future<Output = Result<String, ToolError>> + Send + 'static,
{
    let script =
        (0..calls).fold(ScriptedGateway::new(), |script, n| script.call("work", json!({"n": n})));
    Swarm::builder()
        .gateway(script.say("done"))
        .connector(Connector::new("work", tool))
        .add(WorkerAgent::new("agent").tools(["work"]).max_steps(u32::MAX))
        .store(store.clone())
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_long_run_takes_under_twice_its_transcript() {
    let (_folder, path) = place();
    let swarm = caller(&SqliteStore::open(&path).unwrap(), 2000, async |_| Ok("x".repeat(1024)));
    assert_eq!(swarm.run("Work").id("r").await.unwrap().answer_as(), Ok("done".to_owned()));
    drop(swarm);
    assert!(!beside(&path, "-wal").exists());

    let recording = Runs::new(SqliteStore::open(&path).unwrap()).recording("r").await.unwrap();
    let said: usize =
        recording.transcript("agent").iter().map(|message| message.text().len()).sum();
    let ratio = path.metadata().unwrap().len() as f64 / said as f64;
    assert!(said >= 2000 * 1024 && ratio < 2.0, "{ratio}");
}

#[tokio::test]
async fn no_tool_runs_once_the_file_is_deleted() {
    let (_folder, path) = place();
    let calls = Arc::new(AtomicUsize::new(0));
    let swarm = caller(&SqliteStore::open(&path).unwrap(), 9, {
        let path = path.clone();
        let calls = calls.clone();
        move |_| {
            if calls.fetch_add(1, Relaxed) == 2 {
                std::fs::remove_file(&path).unwrap();
            }
            async { Ok("ok".into()) }
        }
    });
    let run = swarm.run("Work").await.unwrap();
    fails_with(run.error().cloned().map_or(Ok(()), Err), &path, "deleted");
    assert_eq!(calls.load(Relaxed), 3);
}

#[tokio::test]
async fn the_call_of_a_killed_process_is_in_doubt() {
    if let Some(path) = as_child() {
        let swarm = caller(&SqliteStore::open(path).unwrap(), 1, async |_| {
            println!("ready");
            std::future::pending().await
        });
        return drop(swarm.run("Work").id("r").await);
    }
    let (_folder, path) = place();
    let mut driver = child(&path);
    await_ready(&mut driver);
    let store = SqliteStore::open(&path).unwrap();
    let swarm = caller(&store, 1, async |_| panic!("the tool ran again"));
    let while_driven = swarm.resume("r").await;
    driver.kill().unwrap();
    driver.wait().unwrap();
    assert_eq!(while_driven.unwrap_err().code, ErrorCode::RunBusy);
    assert_eq!(swarm.resume("r").await.unwrap().pauses()[0].kind, PauseKind::InDoubt);
}

#[tokio::test]
async fn when_the_file_cannot_grow_no_unrecorded_tool_runs() {
    if let Some(path) = as_child() {
        let store = SqliteStore::open(&path).unwrap();
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let swarm = caller(&store, 500, move |_| {
            counted.fetch_add(1, Relaxed);
            async { Ok("x".repeat(5000)) }
        });
        let run = swarm.run("Work").id("r").await.unwrap();
        fails_with(run.error().cloned().map_or(Ok(()), Err), &path, "full");
        let records = store.read("r", 0, usize::MAX).await.unwrap();
        let started = records.iter().filter(|record| {
            matches!(record.entry, Entry::Step(_, StepEntry::Tool(ToolEntry::Started { .. })))
        });
        assert!(calls.load(Relaxed) > 0);
        return assert_eq!(started.count(), calls.load(Relaxed));
    }
    let (_folder, path) = place();
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 2000; exec "$@""#, "sh"]);
    passes(spawn_as_child(limited.arg(std::env::current_exe().unwrap()), &path));

    let store = SqliteStore::open(&path).unwrap();
    let run = caller(&store, 500, async |_| Ok("ok".into())).resume("r").await.unwrap();
    assert!(run.error().is_none(), "{run:?}");
}
