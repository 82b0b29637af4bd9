//! Sleeps, signals, deadlines and notices, with no supervisor.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use korch_core::{
    Connector, Message, Reconciled, Reply, ScriptedGateway, ToolCall, ToolError, ToolOutput,
};
use korch_journal::store::Runs;
use korch_journal::{Decision, EventKind, PauseKind, Status, now};
use korch_swarm::{Rule, Swarm, SwarmBuilder, WorkerAgent};
use korch_temporal::dispatch::Engine;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Model, Served, connect, fan_out, gated, serve, until};

const SECOND: Duration = Duration::from_secs(1);

/// One worker that makes these calls, a reply each, and then answers.
fn doing(steps: &[(&str, Value)]) -> SwarmBuilder {
    let script =
        steps.iter().fold(ScriptedGateway::new(), |it, (tool, args)| it.call(*tool, args.clone()));
    let agent = WorkerAgent::new("a").tools(["*", "sleep", "wait_for"]);
    Swarm::builder().gateway(script.say("done").repeating()).add(agent)
}

/// What its tools gave the agent, once the run has completed.
async fn results(runs: &Runs, run: &str) -> Vec<String> {
    until(async || runs.summary(run).await.unwrap().status.has_ended()).await;
    assert_eq!(runs.report(run).await.unwrap().error, None);
    let transcript = runs.recording(run).await.unwrap().transcript("a");
    let results = transcript.iter().filter(|it| matches!(it, Message::Tool(_)));
    results.map(|it| it.text().into()).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_keeps_a_run_live_through_a_short_sleep_and_a_timeout() {
    let timeout = json!({"signal": "ci", "timeout": "1s"});
    let steps = [("sleep", json!({"duration": "2s"})), ("wait_for", timeout)];
    let served = Served::new(doing(&steps)).await;
    let began = now();
    let run = served.run("go").await.unwrap();
    assert!(run.status() == Status::Completed && now() >= began + 3000, "{run:?}");
    let ends = ["The time is up.", "The timeout passed, and no signal came."];
    assert_eq!(results(&served.runs, run.id()).await, ends);
    let events = run.recording().events();
    assert_eq!(
        events.iter().filter(|it| matches!(it.kind, EventKind::RunStopped { .. })).count(),
        1
    );
    let replayed = doing(&steps).replay(run.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.answer(), run.answer());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_ends_a_sleep_while_another_task_is_out() {
    let (work, _, gate) = gated("work", 0);
    let builder = fan_out(Model::default(), &["work"]).connector(work);
    let sleeper = doing(&[("sleep", json!({"duration": "1s"}))]).build().unwrap();
    let served = Served::new(builder.add(korch_swarm::SwarmAgent::new("nap", sleeper))).await;
    let live = served.run("1").start().await.unwrap();
    let has_ended = |it: &korch_journal::Event| matches!(it.kind, EventKind::PauseEnded { .. });
    until(async || served.runs.recording(live.id()).await.unwrap().events().iter().any(has_ended))
        .await;
    gate.add_permits(1);
    assert_eq!(live.await.status(), Status::Completed);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_lets_a_long_sleep_rest_and_nothing_cuts_it_short() {
    let served = Served::new(doing(&[("sleep", json!({"duration": "3h"}))])).await;
    let run = served.run("go").await.unwrap();
    let [pause] = run.pauses() else { panic!("{run:?}") };
    let due_at = async || served.runs.summary(run.id()).await.unwrap().due_at;
    assert_eq!((pause.kind, due_at().await), (PauseKind::Timer, pause.until));
    let resumed = served.swarm.resume(run.id()).on(served.temporal.clone()).await.unwrap();
    assert_eq!(resumed.pauses(), run.pauses());

    served.runs.signal(run.id(), "other", ()).await.unwrap();
    served.until(run.id(), Status::Paused).await;
    assert_eq!(due_at().await, pause.until);
    assert_eq!(served.runs.report(run.id()).await.unwrap().pauses, run.pauses());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_keeps_a_deadline_while_no_worker_runs_and_a_stale_timer_does_nothing() {
    let (pay, paid, _) = gated("pay", 1000);
    let (temporal, store) = connect().await;
    let builder = doing(&[("pay", json!({}))]).connector(pay).store(store.clone());
    let swarm = builder.ask([Rule::from("pay").expires(15 * SECOND)]).build().unwrap();
    let runs = Runs::from(store);
    let start = async || swarm.run("go").on(temporal.clone()).await.unwrap();
    let (mut late, mut moved) = (None, None);
    let pause_both = async {
        (late, moved) = tokio::join!(async { Some(start().await) }, async { Some(start().await) });
    };
    temporal.worker(&swarm).unwrap().grace(SECOND).serve(pause_both).await.unwrap();
    let (late, moved) = (late.unwrap(), moved.unwrap());
    let pause = &late.pauses()[0];
    assert_eq!(runs.summary(late.id()).await.unwrap().due_at, pause.until);
    assert_eq!(swarm.resume(moved.id()).await.unwrap().status(), Status::Paused);

    let deadline = pause.until.max(moved.pauses()[0].until);
    until(async || Some(now()) > deadline).await;
    assert!(runs.decide(late.id(), pause, Decision::Approve).await.is_err());
    let late_id = late.report().run_id.clone();
    swarm.supervise().filter(move |run| run.run_id == late_id).once().await.unwrap();
    assert_eq!(runs.summary(late.id()).await.unwrap().status, Status::Paused);

    let _worker = serve(connect().await.0.task_queue(temporal.queue()).worker(&swarm).unwrap());
    assert!(results(&runs, late.id()).await[0].starts_with("TOOL_REJECTED: nobody decided"));
    tokio::time::sleep(SECOND).await;
    assert_eq!(
        (runs.summary(moved.id()).await.unwrap().status, paid.load(SeqCst)),
        (Status::Paused, 0)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_takes_a_signal_at_rest_early_and_during_a_live_wait() {
    let wait = ("wait_for", json!({"signal": "ci"}));
    let live = ("wait_for", json!({"signal": "ci", "timeout": "59s"}));
    let steps = [wait.clone(), ("ask_human", json!({"question": "Go?"})), wait, live];
    let served = Served::new(doing(&steps)).await;
    let run = served.run("go").await.unwrap();
    let (runs, id) = (&served.runs, run.id());
    assert_eq!(run.pauses()[0].kind, PauseKind::Signal);
    runs.signal(id, "ci", "first").await.unwrap();
    served.until(id, Status::Paused).await;
    runs.signal(id, "ci", "early").await.unwrap();
    served.until(id, Status::Paused).await;
    assert_eq!(runs.summary(id).await.unwrap().due_at, None);
    let question = runs.report(id).await.unwrap().pauses.remove(0);
    runs.decide(id, question, Decision::Answer("go".into())).await.unwrap();
    until(async || runs.report(id).await.unwrap().pauses.iter().any(|it| it.until.is_some())).await;
    runs.signal(id, "ci", "live").await.unwrap();
    assert_eq!(results(runs, id).await, ["first", "go", "early", "live"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_gives_each_pending_item_its_result_whenever_that_comes() {
    let keys = Arc::new(Mutex::new(Vec::new()));
    let noted = keys.clone();
    let render = Connector::with_context("render", move |call, _: Value| {
        noted.lock().push(call.result_key().unwrap());
        async { Ok(ToolOutput::pending_for(3600 * SECOND)) }
    });
    let served = Served::new(fan_out(Model::default(), &["render"]).connector(render)).await;
    let live = served.run("12").start().await.unwrap();
    let id = live.id().to_owned();
    for item in 0..12 {
        until(async || keys.lock().len() > item).await;
        if item >= 10 {
            served.until(&id, Status::Paused).await;
        }
        let key = keys.lock()[item].clone();
        served.runs.give_result(&key, Ok("the video")).await.unwrap();
    }
    served.until(&id, Status::Completed).await;
    assert_eq!(keys.lock().len(), 12);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_holds_always_for_one_tool_across_tasks_and_turns_and_says_who_decided() {
    let ((pay, paid, _), (wipe, wiped, _)) = (gated("pay", 1000), gated("wipe", 1000));
    let builder = fan_out(Model::default(), &["pay"]).connectors([pay, wipe]).ask(["pay", "wipe"]);
    let last = WorkerAgent::new("last").tools(["pay", "wipe"]);
    let served = Served::new(builder.add(last).edge("each", "last")).await;
    let thread = served.swarm.thread(crate::support::unique()).on(served.temporal.clone());
    let first = thread.send("3").await.unwrap();
    assert_eq!(first.pauses().len(), 3);
    first.decide(&first.pauses()[1], Decision::ApproveAlways.by("carol")).await.unwrap();
    let first = first.resume().await.unwrap();
    assert_eq!((first.pauses()[0].tool.as_deref(), paid.load(SeqCst)), (Some("wipe"), 4));
    assert_eq!(first.report().decisions[0].by.as_deref(), Some("carol"));
    first.decide(&first.pauses()[0], Decision::Approve).await.unwrap();
    served.until(first.id(), Status::Completed).await;

    let second = thread.send("2").await.unwrap();
    assert_eq!((second.pauses()[0].tool.as_deref(), paid.load(SeqCst)), (Some("wipe"), 7));
    assert_eq!((served.run("2").await.unwrap().pauses().len(), wiped.load(SeqCst)), (2, 1));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_tells_people_until_that_works_and_takes_their_decisions_at_once() {
    let ((pay, paid, _), tries) = (gated("pay", 1000), Arc::new(AtomicUsize::new(0)));
    let payments = Reply::calling((0..3).map(|n| ToolCall::new("pay", json!({"n": n}))));
    let tried = tries.clone();
    let builder = Swarm::builder()
        .gateway(ScriptedGateway::new().reply(payments).say("done"))
        .connector(pay.destructive())
        .add(WorkerAgent::new("a").tools(["pay"]))
        .notify(move |_, _| {
            let is_down = tried.fetch_add(1, SeqCst) == 0;
            async move { if is_down { Err(ToolError::new("the pager is down")) } else { Ok(()) } }
        });
    let served = Served::new(builder).await;
    let run = served.run("go").await.unwrap();
    assert!(run.report().warnings[0].contains("the pager is down"));
    assert_eq!(tries.load(SeqCst), 3);
    until(async || tries.load(SeqCst) == 4).await;
    served.until(run.id(), Status::Paused).await;
    assert_eq!(served.runs.summary(run.id()).await.unwrap().due_at, None);

    assert_eq!(served.runs.decide_all(run.id(), Decision::Approve).await.unwrap().len(), 3);
    served.until(run.id(), Status::Completed).await;
    assert_eq!((paid.load(SeqCst), tries.load(SeqCst)), (3, 4));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_looks_up_a_call_in_doubt() {
    let (pay, paid, _never) = gated("pay", 0);
    let pay =
        pay.timeout(SECOND / 5).reconcile(async |_, _: Value| Ok(Reconciled::done("paid earlier")));
    let served = Served::new(doing(&[("pay", json!({}))]).connector(pay)).await;
    let run = served.run("go").await.unwrap();
    assert_eq!(results(&served.runs, run.id()).await, ["paid earlier"]);
    assert_eq!((run.report().in_doubt.len(), paid.load(SeqCst)), (0, 1));
}
