use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use korch_core::{
    Connector, Message, ModelError, ModelGateway, ModelRequest, Reply, ToolCall, Usage, async_trait,
};
use korch_journal::store::Runs;
use korch_journal::{Report, Status};
use korch_postgres::PostgresStore;
use korch_swarm::{FnAgent, Input, Swarm, SwarmBuilder, WorkerAgent};
use korch_temporal::Temporal;
use korch_temporal::dispatch::Engine;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

pub fn variable(name: &str) -> String {
    std::env::var(name).expect("run this by .ci/suites/temporal")
}

pub fn unique() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// The shared servers, and a task queue that no other test has.
pub async fn connect() -> (Temporal, PostgresStore) {
    let temporal = Temporal::connect(&variable("KORCH_TEST_TEMPORAL")).await.unwrap();
    let store = PostgresStore::connect(&variable("KORCH_TEST_POSTGRES")).await.unwrap();
    (temporal.task_queue(unique()), store)
}

pub fn serve(worker: korch_temporal::Worker) -> AbortOnDropHandle<()> {
    let worker = worker.grace(Duration::from_secs(1));
    AbortOnDropHandle::new(tokio::spawn(async {
        worker.serve(std::future::pending()).await.unwrap()
    }))
}

/// A swarm with two workers in this process.
pub struct Served {
    pub swarm: Swarm,
    pub temporal: Temporal,
    pub runs: Runs,
    workers: [AbortOnDropHandle<()>; 2],
}

impl Served {
    pub async fn new(builder: SwarmBuilder) -> Self {
        let (temporal, store) = connect().await;
        let swarm = builder.store(store.clone()).build().unwrap();
        // The SDK lets one connection have one worker on a queue.
        let second = connect().await.0.task_queue(temporal.queue());
        let workers = [&temporal, &second].map(|temporal| serve(temporal.worker(&swarm).unwrap()));
        Self { swarm, temporal, runs: store.into(), workers }
    }

    pub fn run(&self, objective: &str) -> korch_swarm::Launch {
        self.swarm.run(objective).on(self.temporal.clone())
    }

    pub async fn until(&self, run: &str, status: Status) {
        until(async || self.runs.summary(run).await.unwrap().status == status).await;
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let has_ended = self.workers.iter().any(AbortOnDropHandle::is_finished);
        assert!(std::thread::panicking() || !has_ended, "a worker has ended");
    }
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(180), waiting).await.expect("it never came to hold");
}

type Listener = Box<dyn Fn(&str) + Send + Sync>;

/// Calls each tool on offer once, in order, with the last word that it was told, and then says that
/// word and how many messages it has seen. Each reply costs 10 tokens.
#[derive(Default)]
pub struct Model {
    pub wait: Duration,
    pub on_request: Option<Listener>,
}

#[async_trait]
impl ModelGateway for Model {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let told = request
            .messages
            .iter()
            .rposition(|message| matches!(message, Message::User(_)))
            .unwrap();
        let word = request.messages[told].text().split_whitespace().last().unwrap();
        let turn = (request.messages.len() - told) / 2;
        self.on_request.iter().for_each(|note| note(&format!("think{turn} {word}")));
        tokio::time::sleep(self.wait).await;
        let mut reply = match request.tools.get(turn) {
            Some(tool) => Reply::calling([ToolCall::new(&tool.name, json!({"task": word}))]),
            None => Reply::say(format!("{word}:{}", request.messages.len())),
        };
        reply.usage = Usage::new(7, 3);
        Ok(reply)
    }
}

/// `each`, with all tools, for as many items as the objective says.
pub fn fan_out(model: Model, tools: &[&str]) -> SwarmBuilder {
    let list = FnAgent::new("list", |input: Input| async move {
        Ok(json!({"items": (0..input.objective().text.parse::<u32>()?).collect::<Vec<_>>()}))
    });
    let each = WorkerAgent::new("each").for_each("list.items").tools(tools.iter().copied());
    Swarm::builder().gateway(model).add(list.idempotent()).add(each).edge("list", "each")
}

/// A tool that counts its calls, and returns from each when the gate lets it.
pub fn gated(name: &str, open: usize) -> (Connector, Arc<AtomicUsize>, Arc<Semaphore>) {
    let (calls, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(open)));
    let state = (calls.clone(), gate.clone());
    let tool = Connector::with_state(name, state, |(calls, gate), _: Value| async move {
        calls.fetch_add(1, SeqCst);
        gate.acquire().await?.forget();
        Ok("done")
    });
    (tool, calls, gate)
}

pub fn anonymous(report: &Report) -> Report {
    let mut report = report.clone();
    report.run_id = Default::default();
    report
}
