//! Times korch on the job in its first argument, as `benches/run` gives it.
//!
//! Like its peers, this program links no MCP, HTTP or PostgreSQL client, whose loading would count towards a
//! cold start. It passes a job that needs one to `korch-bench-wire`.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use korch::store::SqliteStore;
use korch::{
    Message, ModelError, ModelErrorKind, ModelGateway, ModelRequest, Reply, ToolCall, async_trait,
};
use korch_workload::{self as work, ANSWER, JOB};

struct Scripted;

#[async_trait]
impl ModelGateway for Scripted {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let last = request.messages.last().map_or("", Message::text);
        match work::model(last, request.messages.len(), request.tools.len()).await {
            Ok(Some(call)) => {
                Ok(Reply::calling([ToolCall::new(call.name, call.args).with_id(call.id)]))
            }
            Ok(None) => Ok(Reply::say(ANSWER)),
            Err(why) => Err(ModelError::new(ModelErrorKind::Lasting, why.to_string())),
        }
    }
}

#[tokio::main]
async fn in_process() -> Result<()> {
    let mut swarm = korch_bench::swarm()?.gateway(Scripted);
    if JOB.synchronous.is_some() {
        swarm = swarm.store(SqliteStore::open(&JOB.db)?);
    }
    let swarm = swarm.build()?;
    work::measure_agents(|prompt| {
        let run = swarm.run(prompt).into_future();
        async { Ok(run.await?.answer_as()?) }
    })
    .await?;
    if JOB.synchronous.is_some() {
        let runs = swarm.runs()?;
        let newest = runs.list(&Default::default()).await?;
        let saved = runs.recording(&newest.first().context("no run was saved")?.run_id).await?;
        ensure!(saved.steps().len() > 2 * JOB.calls, "steps were not saved");
    }
    Ok(())
}

fn main() -> Result<()> {
    if !matches!(&*JOB.kind, "mcp" | "chat") && JOB.base_url.is_none() {
        return in_process();
    }
    let wire = std::env::current_exe()?.with_file_name("korch-bench-wire");
    let ended = Command::new(&wire).args(std::env::args().skip(1)).status();
    let ended = ended.with_context(|| format!("build all of korch-bench, to have {wire:?}"))?;
    ensure!(ended.success(), "{wire:?} failed");
    Ok(())
}
