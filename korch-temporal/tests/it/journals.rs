//! What workers write and a follower reads: events, usage, shared content, and earlier formats.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use korch_core::{
    Content, ModelError, ModelGateway, ModelRequest, Reply, ScriptedGateway, Usage, async_trait,
};
use korch_journal::store::MemoryStore;
use korch_journal::{Decision, Event, EventKind, Status};
use korch_postgres::PostgresStore;
use korch_swarm::{FnAgent, Hook, HookResult, Launch, ResultView, Swarm, Verdict, WorkerAgent};
use serde_json::{Value, json};

use crate::support::{Model, Served, connect, fan_out, gated, serve, unique, until, variable};

struct Shout;

#[async_trait]
impl Hook for Shout {
    async fn after_call(&self, _: ResultView) -> HookResult<Content> {
        Ok(Verdict::Change("DONE".into()))
    }
}

/// The journaled events of a run, and the run's id.
async fn events_of(launch: Launch) -> (Vec<Event>, String) {
    let mut handle = launch.start().await.unwrap();
    let mut events = Vec::new();
    while let Some(event) = handle.next_event().await {
        events.extend(event.seq.is_some().then_some(event));
    }
    (events, handle.id().to_string())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_gives_the_events_of_a_local_run_with_a_hook() {
    let builder = fan_out(Model::default(), &["pay"]).connector(gated("pay", 1000).0).hook(Shout);
    let local = builder.clone().store(MemoryStore::new()).build().unwrap();
    let served = Served::new(builder).await;
    let (there, id) = events_of(served.run("1")).await;
    let (here, _) = events_of(local.run("1").id(&id)).await;
    assert_eq!(there, here);
    assert_eq!(there, served.runs.recording(&id).await.unwrap().events());

    let calls = there.iter().filter_map(|event| match &event.kind {
        EventKind::ToolCalled { tool, args, .. } => Some(format!("{tool} {args}")),
        EventKind::ToolReturned { result } => Some(result.content.text.clone()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(calls), [r#"pay {"task":"0"}"#, "DONE"]);
}

struct Caching;

#[async_trait]
impl ModelGateway for Caching {
    async fn complete(&self, _: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let mut reply = Reply::say("fine");
        reply.usage = Usage::new(100, 1);
        reply.usage.cached_input_tokens = 30;
        reply.usage.cache_write_tokens = 60;
        Ok(reply)
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_sums_every_kind_of_token_in_the_summary() {
    let served = Served::new(fan_out(Model::default(), &[]).gateway(Caching)).await;
    let run = served.run("5").await.unwrap();
    let usage = served.runs.summary(run.id()).await.unwrap().usage;
    assert_eq!((usage.cached_input_tokens, usage.cache_write_tokens), (150, 300));
    assert_eq!(usage, run.usage());
}

/// Checks that each request has both large texts whole.
struct Reading {
    texts: [String; 2],
    whole: Arc<AtomicUsize>,
}

#[async_trait]
impl ModelGateway for Reading {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let told = request.messages[0].text();
        self.whole.fetch_add(self.texts.iter().all(|text| told.contains(text)).into(), SeqCst);
        Ok(match request.messages.len() {
            1 => Reply::calling([korch_core::ToolCall::new("pay", json!({}))]),
            _ => Reply::say("read"),
        })
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_stores_what_items_share_once_and_finds_it_after_a_pause() {
    let texts = ["objective", "manual"].map(|word| word.repeat(10_000));
    let whole = Arc::new(AtomicUsize::new(0));
    let manual = Value::from(texts[1].clone());
    let builder = Swarm::builder()
        .gateway(Reading { texts: texts.clone(), whole: whole.clone() })
        .connector(gated("pay", 1000).0.destructive())
        .add(FnAgent::new("list", |_| async { Ok(json!({"items": Vec::from_iter(0..12)})) }))
        .add(FnAgent::new("manual", move |_| std::future::ready(Ok(manual.clone()))))
        .add(WorkerAgent::new("each").for_each("list.items").tools(["pay"]))
        .edge("list", "each")
        .edge("manual", "each");
    let served = Served::new(builder.clone()).await;
    let run = served.run(&texts[0]).await.unwrap();
    assert_eq!((run.pauses().len(), whole.load(SeqCst)), (12, 12));

    for pause in run.pauses() {
        served.runs.decide(run.id(), pause, Decision::Approve).await.unwrap();
    }
    served.until(run.id(), Status::Completed).await;
    assert_eq!(whole.load(SeqCst), 24);
    let recording = served.runs.recording(run.id()).await.unwrap();
    let stored = serde_json::to_string(recording.records()).unwrap();
    // The manual is also its agent's value and output.
    assert_eq!(texts.each_ref().map(|text| stored.matches(text).count()), [1, 3]);
    assert_eq!(builder.replay(recording).unwrap().await.unwrap().status(), Status::Completed);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_wakes_a_run_that_was_paused_on_workers_of_format_1() {
    let database = format!("d{}", unique());
    let server = variable("KORCH_TEST_POSTGRES");
    let url = format!("{}/{database}", server.rsplit_once('/').unwrap().0);
    let dump = include_str!("../../../korch-postgres/tests/format_1/dump.sql");
    for (url, sql) in [(&server, format!("create database {database}")), (&url, dump.into())] {
        let (client, connection) =
            tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&sql).await.unwrap();
    }

    // As in the swarm.yaml beside the dump.
    let gateway = ScriptedGateway::new().agent("each").call("ask_human", json!({})).say("painted");
    let swarm = Swarm::builder()
        .gateway(gateway.repeating())
        .add(WorkerAgent::new("list").output_schema(json!({"type": "object"})))
        .add(WorkerAgent::new("each").for_each("list.items").tools(["ask_human"]))
        .edge("list", "each")
        .store(PostgresStore::connect(&url).await.unwrap())
        .build()
        .unwrap();
    let _worker = serve(connect().await.0.task_queue("format-1").worker(&swarm).unwrap());
    let runs = swarm.runs().unwrap();
    for pause in runs.open_pauses_of("on-temporal", 10).await.unwrap() {
        runs.decide("on-temporal", &pause, Decision::Answer("white".into())).await.unwrap();
    }
    until(async || runs.summary("on-temporal").await.unwrap().status != Status::Running).await;
    let report = runs.report("on-temporal").await.unwrap();
    assert_eq!(report.answer, Some(json!(["painted", "painted", "painted"])), "{report:?}");

    // The others were driven by a process, and go on in one.
    for run in ["decided", "follow-up"] {
        let resumed = swarm.resume(run).on_pause(|_, _| async { Decision::Answer("red".into()) });
        assert_eq!(resumed.await.unwrap().report().answer, report.answer, "{run}");
    }
}
