//! Large runs, and throughput. The figures are printed, and nothing is asserted of them.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use korch_core::Connector;
use korch_journal::Status;
use korch_swarm::{Limits, Swarm, WorkerAgent};
use serde_json::Value;

use crate::fleet::Fleet;
use crate::support::{Model, Served, fan_out};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL, and minutes"]
async fn a_for_each_over_10_000_items_completes() {
    let served =
        Served::new(fan_out(Model::default(), &[]).limits(Limits::default().concurrency(100)))
            .await;
    for items in [1000, 10_000] {
        let began = Instant::now();
        let answers: Vec<String> =
            served.run(&items.to_string()).await.unwrap().answer_as().unwrap();
        println!("\n{items} items: {:.1?}", began.elapsed());
        assert_eq!(answers, (0..items).map(|item| format!("{item}:1")).collect::<Vec<_>>());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and PostgreSQL"]
async fn a_transcript_of_5_mb_is_paused_and_resumed() {
    let page = |number| {
        Connector::new(format!("page{number:02}"), |_: Value| async { Ok("x".repeat(99_000)) })
    };
    let reader = Swarm::builder()
        .gateway(Model::default())
        .add(WorkerAgent::new("reader").tools(["*"]).max_steps(60));
    let served =
        Served::new(reader.connectors((0..53).map(page)).ask(["page52"]).deny(["ask_human"])).await;
    let began = Instant::now();
    let run = served
        .run("read")
        .on_pause(|_, _| async { korch_journal::Decision::Approve })
        .await
        .unwrap();
    println!("\n5 MB transcript: {:.1?}", began.elapsed());
    assert_eq!(run.status(), Status::Completed, "{run:?}");
    assert!(
        run.transcript("reader").iter().map(|message| message.text().len()).sum::<usize>()
            > 5_000_000
    );
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL, and minutes"]
async fn throughput_with_4_slots() {
    for workers in [1, 2, 4] {
        throughput(workers, 4, 24 * workers).await;
    }
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL, and minutes"]
async fn throughput_with_20_slots() {
    for workers in [1, 2, 4] {
        throughput(workers, 20, 200 * workers).await;
    }
}

/// Runs of one agent that makes three model calls of a second each, and two tool calls.
async fn throughput(workers: usize, slots: usize, runs: usize) {
    let wait = Duration::from_secs(1);
    let tools = ["a", "b"].map(|name| Connector::new(name, |_: Value| async { Ok("done") }));
    let agent = WorkerAgent::new("agent").tools(["a", "b"]);
    let swarm =
        Swarm::builder().gateway(Model { wait, on_request: None }).connectors(tools).add(agent);
    let fleet = Fleet::start(workers, None, |_| swarm, |worker| worker.slots(slots)).await;
    let run = async |_| {
        let run = fleet.swarm.run("go").on(fleet.temporal.clone()).await.unwrap();
        assert_eq!(run.answer_as::<String>().unwrap(), "go:5");
    };
    run(0).await;
    let began = Instant::now();
    run(0).await;
    let (alone, began) = (began.elapsed(), Instant::now());
    stream::iter(0..runs).for_each_concurrent(slots * workers * 5 / 4, run).await;
    let rate = runs as f64 / began.elapsed().as_secs_f64();
    println!(
        "\n{workers} workers of {slots} slots: {rate:.1} runs a second; one alone {alone:.2?}"
    );
}
