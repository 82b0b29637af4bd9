//! Decisions that arrive as requests do: at any moment, from callers that may go away.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use korch::Store;
use korch::prelude::*;

use crate::support::{Calls, lone};

/// A swarm that pays twice, each time after an approval.
fn payer(paid: &Calls) -> SwarmBuilder {
    let script = ScriptedGateway::new().call("pay", json!({"seconds": 5})).call("pay", json!({}));
    lone(&script.say("Paid.").repeating(), [paid.tool("pay").destructive()])
}

async fn paused() -> (Swarm, MemoryStore, Calls, Pause) {
    let (store, paid) = (MemoryStore::default(), Calls::default());
    let swarm = payer(&paid).store(store.clone()).build().unwrap();
    let pause = swarm.run("Pay").id("r").await.unwrap().pauses()[0].clone();
    (swarm, store, paid, pause)
}

async fn stranded(swarm: &Swarm) -> Vec<String> {
    swarm
        .runs()
        .unwrap()
        .stranded()
        .await
        .unwrap()
        .into_iter()
        .map(|run| run.run_id.into())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_decision_that_a_pausing_driver_misses_is_still_acted_on() {
    let (swarm, store, paid, pause) = paused().await;
    // A driver that has had its last look at the decisions, and has not let go yet.
    let lease = store.claim("r").await.unwrap();
    let events = swarm.resume("r").decide(&pause, Decision::Approve).await.unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(paid.names().is_empty());
    lease.release().await;

    let events: Vec<Event> = events.collect().await;
    assert!(matches!(events[events.len() - 2].kind, EventKind::Paused { .. }), "{events:?}");
    assert_eq!(paid.names(), ["pay"]);
    let again = swarm.resume("r").decide(&pause, Decision::Approve).await;
    assert_eq!(again.unwrap_err().code, ErrorCode::AlreadyDecided);
}

#[tokio::test(start_paused = true)]
async fn a_live_run_takes_the_decision_itself() {
    let paid = Calls::default();
    let script = ScriptedGateway::new().agent("a").call("pay", json!({})).say("Paid.");
    let script = script.agent("b").call("wait", json!({"seconds": 60})).say("Waited.");
    let swarm = lone(&script, [paid.tool("pay").destructive(), paid.tool("wait")]);
    let swarm = swarm.add(WorkerAgent::new("b").tools(["wait"])).store(MemoryStore::default());
    let swarm = swarm.build().unwrap();
    drop(swarm.run("Pay").id("r").start().await.unwrap().detach());
    tokio::time::sleep(Duration::from_secs(1)).await;

    let runs = swarm.runs().unwrap();
    let pause = runs.report("r").await.unwrap().pauses.remove(0);
    let events = swarm.resume("r").decide(pause, Decision::Approve).await.unwrap();
    assert_eq!(events.count().await, 0);
    assert_eq!(runs.summary("r").await.unwrap().status, Status::Completed);
    assert_eq!(paid.names(), ["wait", "pay"]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_goes_away_stops_nothing() {
    let (swarm, _, paid, pause) = paused().await;
    assert!(swarm.resume("r").decide(pause, Decision::Approve).now_or_never().is_none());
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(paid.names(), ["pay"]);
    assert_eq!(swarm.runs().unwrap().summary("r").await.unwrap().status, Status::Paused);
}

#[tokio::test(start_paused = true)]
async fn only_a_resume_takes_a_decision_and_it_needs_no_store() {
    let paid = Calls::default();
    let swarm = payer(&paid).build().unwrap();
    let run = swarm.run("Pay").await.unwrap();
    let pause = run.pauses()[0].clone();
    let refused = swarm.run("Pay").decide(&pause, Decision::Approve).await;
    assert_eq!(refused.unwrap_err().code, ErrorCode::Invalid);
    run.resume().decide(pause, Decision::Approve).await.unwrap().count().await;
    assert_eq!(paid.names(), ["pay"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_is_stranded_when_cut_off_or_decided_and_not_while_it_waits() {
    let (swarm, _, _, pause) = paused().await;
    assert!(stranded(&swarm).await.is_empty());
    swarm.runs().unwrap().decide("r", pause, Decision::Approve).await.unwrap();
    assert_eq!(stranded(&swarm).await, ["r"]);

    let cut_off = tokio::time::timeout(Duration::from_secs(1), swarm.resume("r")).await;
    assert!(cut_off.is_err());
    assert_eq!(stranded(&swarm).await, ["r"]);
    assert_eq!(swarm.resume("r").await.unwrap().pauses()[0].kind, PauseKind::InDoubt);
    assert!(stranded(&swarm).await.is_empty());
}
