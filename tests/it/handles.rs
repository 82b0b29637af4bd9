//! A call that keeps a handle to its work elsewhere is rejoined, and never made again.

use std::time::Duration;

use korch::prelude::*;
use korch::{MemoryStore, RunHandle, ToolProvider};
use tokio::time::{Instant, sleep};

use crate::support::{Calls, lone, results};

/// Its job takes a minute at first, and no time once it is rejoined.
fn build(made: &Calls) -> Connector {
    let (started, rejoined, cancelled) = (made.clone(), made.clone(), made.clone());
    Connector::with_context("build", move |call, args: Value| {
        started.note("start", args);
        async move {
            call.keep_handle("job-7").await?;
            sleep(Duration::from_secs(60)).await;
            Ok("built")
        }
    })
    .rejoin(move |_, job: String| {
        rejoined.note("rejoin", json!(job));
        async move { Ok(format!("{job} built")) }
    })
    .on_give_up(move |_, job: String| {
        cancelled.note("cancel", json!(job));
        async {}
    })
}

fn model() -> ScriptedGateway {
    ScriptedGateway::new().call("build", json!({})).say("done")
}

fn swarm(store: &MemoryStore, model: &ScriptedGateway, tool: Connector) -> Swarm {
    lone(model, [tool]).store(store.clone()).build().unwrap()
}

async fn under_way(swarm: &Swarm) -> RunHandle {
    let handle = swarm.run("build it").start().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    handle
}

#[tokio::test(start_paused = true)]
async fn a_resume_rejoins_after_a_stop_or_a_crash() {
    let hints: [fn(Connector) -> Connector; 3] =
        [|tool| tool, Connector::read_only, Connector::idempotent];
    for (hint, crashes) in hints.into_iter().flat_map(|hint| [(hint, false), (hint, true)]) {
        let (store, model, made) = (MemoryStore::new(), model(), Calls::default());
        let swarm = swarm(&store, &model, hint(build(&made)));
        let handle = under_way(&swarm).await;
        let id = handle.id().to_owned();
        if crashes {
            drop(handle);
            sleep(Duration::from_secs(1)).await;
        } else {
            let began = Instant::now();
            let run = handle.shutdown(Duration::from_secs(30)).await;
            assert_eq!((run.status(), began.elapsed()), (Status::Interrupted, Duration::ZERO));
            assert_eq!(run.report().in_doubt, []);
        }
        let run = swarm.resume(&id).await.unwrap();
        assert_eq!((run.status(), &*run.report().in_doubt), (Status::Completed, &[][..]));
        assert_eq!(results(&run, "a"), ["job-7 built"]);
        assert_eq!(made.names(), ["start", "rejoin"]);
        let replayed = lone(&model, []).replay(run.recording()).unwrap().await.unwrap();
        assert_eq!(replayed.report(), run.report());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_is_passed_on() {
    for (is_read_only, doubts) in [(false, 1), (true, 0)] {
        let made = Calls::default();
        let tool = if is_read_only { build(&made).read_only() } else { build(&made) };
        let run = under_way(&swarm(&MemoryStore::new(), &model(), tool)).await.cancel().await;
        assert_eq!((run.status(), run.report().in_doubt.len()), (Status::Cancelled, doubts));
        assert_eq!(made.names(), ["start", "cancel"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_passed_on_and_so_is_a_drop_outside_a_run() {
    let made = Calls::default();
    let tool = build(&made).timeout(Duration::from_secs(5));
    let run = swarm(&MemoryStore::new(), &model(), tool).run("build it").await.unwrap();
    assert_eq!(run.report().in_doubt.len(), 1);
    assert_eq!(made.names(), ["start", "cancel"]);

    let made = Calls::default();
    tokio::time::timeout(Duration::from_secs(1), build(&made).call(json!({}))).await.unwrap_err();
    sleep(Duration::from_secs(1)).await;
    build(&made).call(json!({})).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(made.names(), ["start", "cancel", "start"]);
}

#[tokio::test(start_paused = true)]
async fn a_handle_means_nothing_to_another_provider_or_a_fork() {
    let (store, model, made) = (MemoryStore::new(), model(), Calls::default());
    let first = swarm(&store, &model, build(&made));
    let id = under_way(&first).await.shutdown(Duration::ZERO).await.id().to_owned();
    let steps = store_steps(&first, &id).await;
    let fork = first.fork(&id, steps).await.unwrap();
    let moved = build(&made).provided_by(ToolProvider::new("ci", "elsewhere"));
    let resumed = swarm(&store, &model, moved).resume(&id).await.unwrap();
    for run in [fork, resumed] {
        assert_eq!(run.pauses().iter().map(|it| it.kind).collect::<Vec<_>>(), [PauseKind::InDoubt]);
    }
    assert_eq!(made.names(), ["start"]);
}

async fn store_steps(swarm: &Swarm, id: &str) -> usize {
    swarm.runs().unwrap().recording(id).await.unwrap().steps().len()
}

#[tokio::test(start_paused = true)]
async fn work_that_is_lost_is_in_doubt() {
    let (store, model, made) = (MemoryStore::new(), model(), Calls::default());
    let lost = |_, _: String| async { Err::<(), _>(ToolError::new("no such job").in_doubt()) };
    let swarm = swarm(&store, &model, build(&made).rejoin(lost));
    let id = under_way(&swarm).await.shutdown(Duration::ZERO).await.id().to_owned();
    let run = swarm.resume(&id).await.unwrap();
    assert_eq!((run.status(), run.report().in_doubt.len()), (Status::Completed, 1));
    assert_eq!(made.names(), ["start"]);
}
