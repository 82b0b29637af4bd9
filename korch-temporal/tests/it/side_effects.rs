//! Calls whose ends are unknown, cancelled, or made already by a fork's original.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use korch_core::{Message, ModelError, ModelGateway, ModelRequest, Reply, ToolCall, async_trait};
use korch_journal::{Decision, EventKind, PauseKind, Status};
use korch_swarm::{Swarm, WorkerAgent};
use serde_json::json;

use crate::support::{Model, Served, fan_out, gated, unique, until};

/// Calls `pay` until that succeeds.
struct Insistent;

#[async_trait]
impl ModelGateway for Insistent {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        Ok(match request.messages.last() {
            Some(Message::Tool(result)) if result.error.is_none() => {
                Reply::say(&result.content.text)
            }
            _ => Reply::calling([ToolCall::new("pay", json!({"cents": 5}))]),
        })
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_asks_before_a_side_effect_that_timed_out_is_made_again() {
    let (pay, paid, gate) = gated("pay", 0);
    let builder = Swarm::builder().gateway(Insistent).add(WorkerAgent::new("a").tools(["pay"]));
    let served = Served::new(builder.connector(pay.timeout(Duration::from_millis(200)))).await;
    let run = served.run("go").await.unwrap();
    let [pause] = run.pauses() else { panic!("{run:?}") };
    assert_eq!((pause.kind, pause.earlier.len(), paid.load(SeqCst)), (PauseKind::InDoubt, 1, 1));
    assert_eq!(run.report().in_doubt, pause.earlier);

    gate.add_permits(1);
    run.decide(pause, Decision::Approve).await.unwrap();
    let run = run.resume().await.unwrap();
    assert_eq!((run.answer(), paid.load(SeqCst)), (Some(&json!("done")), 2));
    assert_eq!(run.report().in_doubt, []);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_lets_a_cancelled_run_record_a_short_side_effect_and_doubt_a_long_one() {
    let (short, short_calls, short_gate) = gated("short", 0);
    let (long, long_calls, _never) = gated("long", 0);
    let (later, later_calls, _) = gated("then", 1000);
    let builder = Swarm::builder()
        .gateway(Model::default())
        .connectors([short, long, later])
        .add(WorkerAgent::new("quick").tools(["short", "then"]))
        .add(WorkerAgent::new("slow").tools(["long"]));
    let served = Served::new(builder).await;
    let handle = served.run("go").start().await.unwrap();
    until(async || short_calls.load(SeqCst) + long_calls.load(SeqCst) == 2).await;

    served.runs.cancel(handle.id()).await.unwrap();
    // Long enough for the workers to have heard of it.
    tokio::time::sleep(Duration::from_millis(500)).await;
    short_gate.add_permits(1);
    let run = handle.await;
    let in_doubt: Vec<_> = run.report().in_doubt.iter().map(|call| call.tool.as_str()).collect();
    assert_eq!((run.status(), in_doubt), (Status::Cancelled, vec!["long"]));
    assert_eq!(run.transcript("quick").last().unwrap().text(), "done");
    assert_eq!(run.report(), &served.runs.report(run.id()).await.unwrap());
    assert_eq!(run.usage(), served.runs.summary(run.id()).await.unwrap().usage);
    assert_eq!(later_calls.load(SeqCst), 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_asks_before_a_fork_repeats_a_side_effect() {
    let (pay, paid, _) = gated("pay", 1000);
    let builder = Swarm::builder().gateway(Model::default()).connector(pay);
    let served = Served::new(builder.add(WorkerAgent::new("a").tools(["pay"]))).await;
    let original = served.run("go").await.unwrap();

    let fork = original.fork(1).await.unwrap();
    assert!(served.runs.is_on_engine(fork.id()).await.unwrap());
    let [pause] = fork.pauses() else { panic!("{fork:?}") };
    assert_eq!((pause.kind, paid.load(SeqCst)), (PauseKind::InDoubt, 1));
    assert_eq!(pause.earlier[0].run.as_deref(), Some(original.report().run_id.as_str()));
    assert_eq!(pause.earlier[0].result.as_deref(), Some("done"));

    fork.decide(pause, Decision::Answer("reused".into())).await.unwrap();
    let fork = fork.resume().await.unwrap();
    assert_eq!((fork.answer(), paid.load(SeqCst)), (original.answer(), 1));
    let events = fork.recording().events();
    assert!(!events.iter().any(|event| matches!(event.kind, EventKind::ToolCalled { .. })));
    assert_eq!(fork.usage(), served.runs.summary(fork.id()).await.unwrap().usage);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_asks_before_an_item_repeats_a_rewound_side_effect() {
    let (pay, paid, _) = gated("pay", 1000);
    let served = Served::new(fan_out(Model::default(), &["pay"]).connector(pay)).await;
    let thread = served.swarm.thread(unique()).on(served.temporal.clone());
    let first = thread.send("2").await.unwrap();
    assert_eq!((first.status(), paid.load(SeqCst)), (Status::Completed, 2));
    thread.rewind(first.id()).await.unwrap();

    let again = thread.send("2").await.unwrap();
    let asked: Vec<_> = again.pauses().iter().map(|it| (it.kind, it.earlier_result())).collect();
    assert_eq!(asked, [(PauseKind::InDoubt, Some("done")); 2]);
    served.runs.decide_all(again.id(), Decision::Reject("once is enough".into())).await.unwrap();
    served.until(again.id(), Status::Completed).await;
    assert_eq!(paid.load(SeqCst), 2);
}
