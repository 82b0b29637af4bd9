//! What a user of a run sees.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use korch_core::{CallContext, Connector, ErrorCode, Response, ScriptedGateway, ToolError};
use korch_journal::store::{MemoryStore, Store};
use korch_journal::{Decision, Event, EventKind, PauseKind, Status};
use korch_swarm::{FnAgent, Limits, OnError, Swarm, SwarmAgent, WorkerAgent};
use korch_temporal::dispatch::{Host, Job};
use serde_json::{Value, json};

use crate::support::{
    Model, Served, anonymous, connect, fan_out, gated, serve, unique, until, variable,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_reports_replays_forks_and_follows_up_as_a_local_run_does() {
    let team = Swarm::builder().add(WorkerAgent::new("inner"));
    let broken = FnAgent::new("broken", |_| async { Err::<(), _>(ToolError::new("no luck")) });
    let builder = fan_out(Model::default(), &["look"])
        .connector(gated("look", 1000).0.read_only())
        .add(WorkerAgent::new("writer").delegates(["helper"]))
        .add(WorkerAgent::new("helper"))
        .add(WorkerAgent::new("critic"))
        .add(SwarmAgent::new("team", team))
        .add(broken.on_error(OnError::Continue))
        .edge("each", "writer")
        .edge("writer", "critic")
        .edge_if("critic", "writer", |output| {
            !output.as_str().unwrap().ends_with(":5") && !output.as_str().unwrap().ends_with(":11")
        })
        .edge("critic", "team")
        .edge("broken", "team");
    let local = builder.clone().store(MemoryStore::new()).build().unwrap();
    let served = Served::new(builder.clone()).await;
    let (here, there) = (local.run("5").await.unwrap(), served.run("5").await.unwrap());
    assert_eq!(there.status(), Status::Completed, "{there:?}");
    assert_eq!(anonymous(there.report()), anonymous(here.report()));
    assert_eq!(there.report(), &served.runs.report(there.id()).await.unwrap());
    assert_eq!(served.runs.summary(there.id()).await.unwrap().usage, here.usage());

    let recording = served.runs.recording(there.id()).await.unwrap();
    assert_eq!(
        recording.records().len(),
        here.recording().records().len(),
        "nothing is stored twice"
    );
    assert_eq!(builder.replay(recording).unwrap().await.unwrap().report(), there.report());
    assert_eq!(there.fork(12).await.unwrap().answer(), there.answer());
    let (here, there) = (here.follow_up("2").await.unwrap(), there.follow_up("2").await.unwrap());
    assert_eq!(there.status(), Status::Completed, "{there:?}");
    assert_eq!(anonymous(there.report()), anonymous(here.report()));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_wakes_a_paused_run_that_holds_no_slot() {
    let ((pay, calls, _), (temporal, store)) = (gated("pay", 1000), connect().await);
    let builder = fan_out(Model::default(), &["pay"]).connector(pay.destructive());
    let swarm = builder.store(store).build().unwrap();
    let (_worker, runs) = (serve(temporal.worker(&swarm).unwrap().slots(1)), swarm.runs().unwrap());
    let run = swarm.run("3").on(temporal.clone()).await.unwrap();
    assert_eq!((run.status(), run.pauses().len()), (Status::Paused, 3));
    let other = swarm.run("0").on(temporal.clone()).await.unwrap();
    assert_eq!(other.answer(), Some(&json!([])));

    // Nobody resumes: the decision alone reaches the run.
    runs.decide(run.id(), &run.pauses()[1], Decision::Approve).await.unwrap();
    until(async || runs.summary(run.id()).await.unwrap().status == Status::Paused).await;
    assert_eq!((calls.load(SeqCst), runs.report(run.id()).await.unwrap().pauses.len()), (1, 2));

    run.decide(&run.pauses()[0], Decision::Approve).await.unwrap();
    run.decide(&run.pauses()[2], Decision::Reject("no".into())).await.unwrap();
    let run = run.resume().await.unwrap();
    assert_eq!((run.answer(), calls.load(SeqCst)), (Some(&json!(["0:3", "1:3", "2:3"])), 2));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_keeps_a_run_that_is_decided_by_a_plain_resume() {
    let (pay, paid, _) = gated("pay", 1000);
    let builder = fan_out(Model::default(), &["pay"]).connector(pay.destructive());
    let served = Served::new(builder).await;
    let run = served.run("2").await.unwrap();
    let decided = served.swarm.resume(run.id()).decide(&run.pauses()[0], Decision::Approve);
    let mut events = decided.await.unwrap();
    while events.next_event().await.is_some() {}
    assert_eq!(paid.load(SeqCst), 1);
    assert!(served.runs.is_on_engine(run.id()).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_loses_no_decision_that_races_with_a_pause() {
    let ((pay, paid, _), (ship, shipped, _)) = (gated("pay", 1000), gated("ship", 1000));
    let builder = fan_out(Model::default(), &["pay", "ship"]).connectors([pay, ship]).ask(["*"]);
    let served = Served::new(builder).await;
    let run = served.run("20").on_pause(|_, _| async { Decision::Approve }).await.unwrap();
    assert_eq!(
        (run.status(), paid.load(SeqCst), shipped.load(SeqCst)),
        (Status::Completed, 20, 20)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_passes_a_live_question_and_events_to_the_follower() {
    let ask = Connector::with_context("ask", |cx: CallContext, _: Value| async move {
        Ok(if let Response::Answered(text) = cx.ask("which?").await { text } else { "none".into() })
    });
    let served = Served::new(fan_out(Model::default(), &["ask"]).connector(ask)).await;
    let (mut handle, mut results) = (served.run("1").start().await.unwrap(), Vec::new());
    while let Some(event) = handle.next_event().await {
        match event.kind {
            EventKind::Paused { pause } => {
                assert_eq!(pause.kind, PauseKind::Question);
                handle.decide(&*pause, Decision::Answer("blue".into())).await.unwrap();
            }
            EventKind::ToolReturned { result } => {
                results.push(format!("{}: {}", event.agent, result.content.text))
            }
            _ => {}
        }
    }
    assert_eq!(
        (handle.await.status(), results),
        (Status::Completed, vec!["each: blue".to_owned()])
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_bounds_a_run_keeps_it_busy_and_cancels_it() {
    let ((hold, held, gate), (pay, paid, _)) = (gated("hold", 0), gated("pay", 1000));
    let builder = fan_out(Model::default(), &["hold", "pay"]).connectors([hold, pay]);
    let served = Served::new(builder.limits(Limits::default().concurrency(3))).await;
    let handle = served.run("10").start().await.unwrap();
    until(async || held.load(SeqCst) == 3).await;
    let id = handle.id().to_owned();
    assert_eq!(handle.shutdown(Duration::ZERO).await.status(), Status::Running);

    assert_eq!(served.runs.report(&id).await.unwrap().status, Status::Running);
    assert_eq!(served.swarm.resume(&id).await.unwrap_err().code, ErrorCode::RunBusy);
    assert_eq!(served.runs.delete(&id).await.unwrap_err().code, ErrorCode::RunBusy);
    let following = served.swarm.resume(&id).on(served.temporal.clone()).start().await.unwrap();
    served.runs.cancel(&id).await.unwrap();
    gate.add_permits(100);
    assert_eq!(following.await.status(), Status::Cancelled);
    // Another run on the same workers gives the cancelled one time to misbehave.
    assert_eq!(served.run("1").await.unwrap().status(), Status::Completed);
    assert_eq!((held.load(SeqCst), paid.load(SeqCst)), (4, 1));
    served.runs.delete(&id).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_holds_a_budget_across_workers_and_resumes_locally() {
    let limits = Limits::default().concurrency(1);
    let served = Served::new(fan_out(Model::default(), &[]).limits(limits.max_tokens(40))).await;
    let run = served.run("8").await.unwrap();
    assert_eq!(
        (run.error().unwrap().code, run.usage().total_tokens()),
        (ErrorCode::BudgetExceeded, 40)
    );
    let local = fan_out(Model::default(), &[]).store(served.runs.clone()).build().unwrap();
    let run = local.resume(run.id()).await.unwrap();
    assert_eq!((run.status(), run.usage().total_tokens()), (Status::Completed, 80));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_refuses_another_version_until_the_run_is_resumed_with_it() {
    let (pay, paid, _) = gated("pay", 1000);
    let builder = fan_out(Model::default(), &["pay"]).connector(pay);
    let served = Served::new(builder.clone()).await;
    let stricter = builder.ask(["pay"]).store(served.runs.clone()).build().unwrap();
    let run = stricter.run("2").on(served.temporal.clone()).await.unwrap();
    assert_eq!((run.status(), paid.load(SeqCst)), (Status::Failed, 0));
    assert!(run.error().unwrap().message.contains("a worker has version"), "{run:?}");
    let run = served.swarm.resume(run.id()).on(served.temporal.clone()).await.unwrap();
    assert_eq!((run.status(), paid.load(SeqCst)), (Status::Completed, 2));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_lets_a_worker_finish_its_step_and_leave() {
    let ((hold, held, gate), (temporal, store)) = (gated("hold", 0), connect().await);
    let swarm = fan_out(Model::default(), &["hold"]).connector(hold).store(store).build().unwrap();
    let handle = swarm.run("2").on(temporal.clone()).start().await.unwrap();
    let shutdown = async {
        until(async || held.load(SeqCst) == 2).await;
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            gate.add_permits(2);
        });
    };
    temporal.worker(&swarm).unwrap().serve(shutdown).await.unwrap();
    let _next = serve(temporal.worker(&swarm).unwrap());
    assert_eq!((handle.await.status(), held.load(SeqCst)), (Status::Completed, 2));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_fails_a_run_whose_workflow_is_ended_there_and_resumes_it() {
    for verb in ["terminate", "cancel"] {
        let (hold, held, gate) = gated("hold", 0);
        let served =
            Served::new(fan_out(Model::default(), &["hold"]).connector(hold.read_only())).await;
        let handle = served.run("1").id(unique()).start().await.unwrap();
        until(async || held.load(SeqCst) == 1).await;
        let job = served.runs.store().shared().unwrap().job(handle.id()).await.unwrap().unwrap();
        let workflow = serde_json::from_str::<Job>(&job).unwrap().ticket().name();
        let mut command =
            std::process::Command::new(variable("KORCH_TEST_SERVERS") + "/temporal/temporal");
        command.args([
            "workflow",
            verb,
            "-w",
            &workflow,
            "--address",
            &variable("KORCH_TEST_TEMPORAL"),
        ]);
        assert!(command.output().unwrap().status.success());
        let run = handle.await;
        assert_eq!(run.error().map(|error| error.code), Some(ErrorCode::EngineFailed), "{run:?}");
        gate.add_permits(2);
        let id = run.id().to_owned();
        run.resume().start().await.unwrap().detach();
        served.until(&id, Status::Completed).await;
        let recording = served.runs.recording(&id).await.unwrap();
        let is_result = |event: &&Event| matches!(event.kind, EventKind::ToolReturned { .. });
        assert_eq!(recording.events().iter().filter(is_result).count(), 1);
    }
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_needs_a_store_that_workers_can_share() {
    let (temporal, _) = connect().await;
    let swarm = fan_out(Model::default(), &[]).store(MemoryStore::new()).build().unwrap();
    assert!(temporal.worker(&swarm).unwrap_err().message.contains("PostgreSQL"));
    assert!(swarm.run("1").id("r").on(temporal).await.unwrap_err().message.contains("PostgreSQL"));
    assert!(swarm.runs().unwrap().summary("r").await.is_err());
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_retries_neither_repeat_a_failed_step_nor_overtake_a_later_try() {
    let ((temporal, store), calls) = (connect().await, Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    let pay = FnAgent::new("pay", move |_| {
        counted.fetch_add(1, SeqCst);
        async { Err::<(), _>(ToolError::new("declined")) }
    });
    let swarm = Swarm::builder().add(pay).store(store.clone()).build().unwrap();
    let (host, id) = (Host::new(&swarm).unwrap(), unique());
    // No worker serves the queue, so the test plays the tries of one activity.
    for (resumes, launch) in [swarm.run("go").id(&id), swarm.resume(&id)].into_iter().enumerate() {
        let handle = launch.on(temporal.clone()).start().await.unwrap();
        let mut job: Job =
            serde_json::from_str(&store.shared().unwrap().job(&id).await.unwrap().unwrap())
                .unwrap();
        let (task, ticket) = (job.next_task().unwrap(), job.ticket().clone());
        let attempt = |epoch| host.run_task(&ticket, task.clone(), epoch, std::future::pending());
        attempt(1).await.unwrap();
        job.take(task.clone(), attempt(3).await.unwrap());
        assert_eq!(attempt(2).await.unwrap_err().code, ErrorCode::RunBusy);
        assert!(host.conclude(&job, &temporal).await.unwrap());
        assert!(handle.await.error().unwrap().message.contains("declined"));
        assert_eq!(calls.load(SeqCst), resumes + 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_gives_workers_the_context_of_each_run() {
    let gateway = ScriptedGateway::new().call("who", json!({})).say("done").repeating();
    let who =
        Connector::with_context(
            "who",
            |call, _: Value| async move { Ok(call.context::<String>()?) },
        );
    let agent = WorkerAgent::new("a")
        .instructions_from(|tenant: &String| format!("Serve {tenant}."))
        .tools_from(|tenant: &String| (tenant == "Acme").then_some("who"))
        .model_from(|_: &String| "named");
    let served =
        Served::new(Swarm::builder().model("named", gateway.clone()).connector(who).add(agent))
            .await;
    for (tenant, result) in [("Acme", "Acme"), ("Brill", "TOOL_ACCESS_DENIED")] {
        let run = served.run("help").context(tenant).await.unwrap();
        assert_eq!(run.status(), Status::Completed, "{run:?}");
        let request = gateway.requests().pop().unwrap();
        assert_eq!(request.instructions, format!("Serve {tenant}."));
        assert!(request.results()[0].starts_with(result));
    }
}
