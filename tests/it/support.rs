//! Small models, tools and agents that many tests use.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use korch::prelude::*;
use korch::{
    Error, Message, ModelError, ModelGateway, ModelInfo, ModelRequest, Reply, ToolCall, Usage,
};

/// What tools have been called with, in order.
#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<Vec<(String, Value)>>>);

impl Calls {
    /// A tool that notes its call, waits for `seconds` if that is an argument, and says "NAME done".
    pub fn tool(&self, name: &'static str) -> Connector {
        Connector::with_state(name, self.clone(), move |calls, args: Value| async move {
            calls.note(name, args.clone());
            tokio::time::sleep(Duration::from_secs(args["seconds"].as_u64().unwrap_or(0))).await;
            Ok(format!("{name} done"))
        })
    }

    pub fn note(&self, name: &str, args: Value) {
        self.0.lock().unwrap().push((name.into(), args));
    }

    pub fn names(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn args(&self) -> Vec<Value> {
        self.0.lock().unwrap().iter().map(|(_, args)| args.clone()).collect()
    }
}

pub fn calls<const N: usize>(calls: [(&str, Value); N]) -> Reply {
    Reply::calling(calls.map(|(name, args)| ToolCall::new(name, args)))
}

pub fn costing(mut reply: Reply, input_tokens: u64) -> Reply {
    reply.usage = Usage::new(input_tokens, 10);
    reply
}

/// A swarm of the one worker `a`, which mounts every tool.
pub fn lone(
    gateway: &(impl ModelGateway + Clone),
    tools: impl IntoIterator<Item = Connector>,
) -> SwarmBuilder {
    Swarm::builder()
        .gateway(gateway.clone())
        .connectors(tools)
        .add(WorkerAgent::new("a").tools(["*"]))
}

pub async fn run(swarm: SwarmBuilder) -> Run {
    swarm.build().unwrap().run("the objective").await.unwrap()
}

pub fn results(run: &Run, agent: &str) -> Vec<String> {
    let transcript = run.transcript(agent);
    transcript
        .iter()
        .filter(|said| matches!(said, Message::Tool(_)))
        .map(|said| said.text().into())
        .collect()
}

pub fn codes(run: &Run, agent: &str) -> Vec<String> {
    results(run, agent).iter().map(|text| text.split(':').next().unwrap().into()).collect()
}

#[track_caller]
pub fn failure(run: &Run) -> (ErrorCode, &str) {
    assert_eq!(run.status(), Status::Failed, "{run:?}");
    run.error().map(|error| (error.code, error.message.as_str())).unwrap()
}

pub async fn decide_all(run: Run, decision: Decision) -> Run {
    assert_eq!(run.status(), Status::Paused, "{run:?}");
    for pause in run.pauses() {
        run.decide(pause, decision.clone()).await.unwrap();
    }
    run.resume().await.unwrap()
}

type Thought = dyn Fn(&ModelRequest<'_>) -> Result<Reply, ModelError> + Send + Sync;

/// A model whose reply is a function of the request.
#[derive(Clone)]
pub struct Brain {
    think: Arc<Thought>,
    pub latency: fn(&ModelRequest<'_>) -> u64,
    pub info: ModelInfo,
}

pub fn brain(
    think: impl Fn(&ModelRequest<'_>) -> Result<Reply, ModelError> + Send + Sync + 'static,
) -> Brain {
    Brain { think: Arc::new(think), latency: |_| 0, info: ModelInfo::default() }
}

impl Brain {
    /// Takes so many seconds over each request.
    pub fn slow(self, latency: fn(&ModelRequest<'_>) -> u64) -> Self {
        Self { latency, ..self }
    }
}

#[async_trait]
impl ModelGateway for Brain {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        match (self.latency)(&request) {
            0 => tokio::task::yield_now().await,
            seconds => tokio::time::sleep(Duration::from_secs(seconds)).await,
        }
        (self.think)(&request)
    }

    fn info(&self) -> ModelInfo {
        self.info.clone()
    }
}

pub fn last<'a>(request: &ModelRequest<'a>) -> &'a str {
    request.messages.last().unwrap().text()
}

/// A user's own agent, from a closure.
pub struct Own<F>(pub AgentSpec, pub F);

pub fn own<F>(spec: AgentSpec, run: F) -> Own<F>
where
    F: for<'a> Fn(&'a mut Cx) -> BoxFuture<'a, Result<Value, Error>>,
{
    Own(spec, run)
}

#[async_trait]
impl<F> Agent for Own<F>
where
    F: for<'a> Fn(&'a mut Cx) -> BoxFuture<'a, Result<Value, Error>> + Send + Sync + 'static,
{
    fn spec(&self) -> AgentSpec {
        self.0.clone()
    }

    async fn run(&self, cx: &mut Cx) -> Result<Value, Error> {
        (self.1)(cx).await
    }
}

/// An example's program, which `cargo test` builds before it runs any test.
pub fn example(name: &str) -> PathBuf {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples");
    let program = folder.join(name).with_extension(std::env::consts::EXE_EXTENSION);
    assert!(program.exists(), "{} is not built: run `cargo build --examples`", program.display());
    program
}
