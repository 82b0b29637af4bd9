//! What live runs cost while they wait for their model, and how soon a decision reaches one.

use std::io::Write;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use korch::prelude::*;
use korch::{CallContext, ModelError, ModelGateway, ModelRequest, Reply, Response};
use korch_workload::{ANSWER, JOB, cpu_seconds};
use tokio::sync::{Semaphore, watch};

const ASKER: &str = "asker";
/// Shares no factor with a store's intervals, so that decisions meet each phase of those.
const DECIDER_PAUSE: Duration = Duration::from_millis(37);

/// Counts its requests, and answers them all once its gate is closed.
struct Slow(watch::Sender<usize>, Arc<Semaphore>);

#[async_trait]
impl ModelGateway for Slow {
    async fn complete(&self, _: ModelRequest<'_>) -> Result<Reply, ModelError> {
        self.0.send_modify(|count| *count += 1);
        self.1.acquire().await.ok();
        Ok(Reply::say(ANSWER))
    }
}

fn clock_ms() -> Result<f64> {
    Ok(UNIX_EPOCH.elapsed()?.as_secs_f64() * 1e3)
}

/// Asks questions one at a time. Each answer is the time at which its decider began to store it.
async fn delays(call: CallContext) -> Result<Vec<f64>> {
    let mut delays = Vec::new();
    for _ in 0..JOB.calls {
        let Response::Answered(time) = call.ask("What time is it?").await else {
            anyhow::bail!("a question got no answer");
        };
        delays.push(clock_ms()? - time.parse::<f64>()?);
    }
    Ok(delays)
}

/// Has another process answer a live run's questions, and gives each answer's delay in ms.
async fn decisions(runs: Runs) -> Result<Value> {
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    let tool = Connector::with_context("ask", move |call, _: Value| {
        let tell = tell.clone();
        async move { Ok(tell.send(delays(call).await).is_ok().to_string()) }
    });
    let swarm = Swarm::builder()
        .gateway(ScriptedGateway::new().call("ask", json!({})).say(ANSWER))
        .connector(tool.read_only())
        .add(WorkerAgent::new("clerk").tools(["ask"]))
        .store(runs)
        .build()?;
    let run = swarm.run("Ask.").id(ASKER).start().await?;
    let job = std::env::args().nth(1).unwrap_or_default();
    let mut decider = Command::new(std::env::current_exe()?);
    decider.args([&job, "decider"]);
    let ended = tokio::task::spawn_blocking(move || decider.status()).await??;
    ensure!(ended.success(), "the decider failed");
    ensure!(run.await.answer_as::<String>()? == ANSWER, "wrong answer");
    Ok(told.recv().await.context("the tool did not run")??.into())
}

async fn decide(runs: Runs) -> Result<()> {
    let mut left = JOB.calls;
    while left > 0 {
        tokio::time::sleep(DECIDER_PAUSE).await;
        for pause in runs.open_pauses_of(ASKER, 1).await? {
            runs.decide(ASKER, &pause, Decision::Answer(clock_ms()?.to_string())).await?;
            left -= 1;
        }
    }
    Ok(())
}

/// Times the job's chats as they all wait, and then the decisions among them.
#[tokio::main]
pub async fn wait() -> Result<()> {
    let runs = super::store().await?;
    if std::env::args().nth(2).is_some() {
        return decide(runs).await;
    }
    let (requests, gate) = (watch::Sender::new(0), Arc::new(Semaphore::new(0)));
    let model = Slow(requests.clone(), gate.clone());
    let swarm = Swarm::builder().gateway(model).add(WorkerAgent::new("clerk"));
    let swarm = swarm.store(runs.clone()).build()?;
    let send = |chat| swarm.thread(format!("chat-{chat}")).send("Hello.").start();
    let turns = try_join_all((0..JOB.agents).map(send)).await?;
    requests.subscribe().wait_for(|count| *count == JOB.agents).await?;

    let (start, cpu_start) = (Instant::now(), cpu_seconds()?);
    tokio::time::sleep(Duration::from_secs_f64(JOB.seconds)).await;
    let load = (cpu_seconds()? - cpu_start) / start.elapsed().as_secs_f64();
    let delays_ms = decisions(runs).await?;

    gate.close();
    for turn in turns {
        ensure!(turn.await?.answer_as::<String>()? == ANSWER, "wrong answer");
    }
    Ok(writeln!(std::io::stdout(), "{}", json!({"load": load, "delays_ms": delays_ms}))?)
}
