//! What keeps a workflow within Temporal's own limits. No worker serves the queue: each test asks
//! the job for its tasks as the workflow does.

use std::future::pending;

use korch_core::ToolError;
use korch_journal::EventKind;
use korch_journal::store::Store;
use korch_swarm::{FnAgent, Limits, RunHandle, Swarm, SwarmBuilder};
use korch_temporal::dispatch::{Host, Job};

use crate::support::{Model, connect, fan_out};

async fn hand_over(builder: SwarmBuilder, objective: &str) -> (RunHandle, Host, Job) {
    let (temporal, store) = connect().await;
    let swarm = builder.store(store.clone()).build().unwrap();
    let handle = swarm.run(objective).on(temporal).start().await.unwrap();
    let job =
        serde_json::from_str(&store.shared().unwrap().job(handle.id()).await.unwrap().unwrap())
            .unwrap();
    (handle, Host::new(&swarm).unwrap(), job)
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_is_given_1000_activities_at_a_time() {
    let swarm = fan_out(Model::default(), &[]).limits(Limits::default().concurrency(5000));
    let (_handle, host, mut job) = hand_over(swarm, "1001").await;
    let (ticket, mut out) = (job.ticket().clone(), Vec::new());
    let mut widths = Vec::new();
    // `list`, the count of its items, the items, and the last of them once another has ended.
    for _ in 0..4 {
        let before = out.len();
        out.extend(std::iter::from_fn(|| job.next_task()));
        widths.push(out.len() - before);
        let task = out.remove(0);
        job.take(task.clone(), host.run_task(&ticket, task, 1, pending()).await.unwrap());
    }
    assert_eq!(widths, [1, 1, 1000, 1]);
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_is_told_10_000_characters_of_an_error() {
    let fail = FnAgent::new("a", |_| async { Err::<(), _>(ToolError::new("é".repeat(10_001))) });
    let (handle, host, mut job) = hand_over(Swarm::builder().add(fail), "go").await;
    let task = job.next_task().unwrap();
    let report = host.run_task(job.ticket(), task.clone(), 1, pending()).await.unwrap();
    let told = serde_json::to_string(&report).unwrap();
    job.take(task, report);
    assert!(host.conclude(&job, &connect().await.0).await.unwrap());

    let run = handle.await;
    let whole = run.recording().events().into_iter().find_map(|event| match event.kind {
        EventKind::AgentFailed { error } => Some(error.message),
        _ => None,
    });
    let whole = whole.unwrap();
    assert_eq!(whole.matches('é').count(), 10_001);
    let kept: String = whole.chars().take(10_000).collect();
    assert!(told.contains(&format!("\"{kept}\"")));
}
