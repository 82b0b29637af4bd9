//! Times korch on a job that has a server: a model's endpoint, an MCP server or a database.

mod chats;
mod live;

use anyhow::{Context, Result};
use korch::models::{ModelConfig, Provider};
use korch::prelude::*;
use korch_workload::{self as work, API_KEY, JOB};

/// Reads every event, as the peers read their streams.
async fn stream(launch: korch::Launch) -> Result<String> {
    let mut run = launch.start().await?;
    while run.next_event().await.is_some() {}
    Ok(run.await.answer_as()?)
}

async fn store() -> Result<Runs> {
    Ok(match &JOB.postgres {
        Some(url) => korch::PostgresStore::connect(url).await?.into(),
        None => SqliteStore::open(&JOB.db)?.into(),
    })
}

fn endpoint(url: &str) -> Result<impl korch::ModelGateway + use<>> {
    Ok(ModelConfig::new(Provider::OpenAi, "scripted").base_url(url).api_key(API_KEY).build()?)
}

#[tokio::main]
async fn react(url: &str) -> Result<()> {
    let swarm = korch_bench::swarm()?.gateway(endpoint(url)?).build()?;
    work::measure_agents(|prompt| stream(swarm.run(prompt))).await
}

#[tokio::main(flavor = "current_thread")]
async fn echo() -> Result<()> {
    let server = McpServerConfig::stdio("echo", &JOB.echo_server);
    let echo = McpClient::new().try_discover(&server).await?.pop().context("no tool")?;
    work::measure_echoes(move |text: &str| {
        let (echo, args) = (echo.clone(), json!({"text": text}));
        async move { Ok(echo.call(args).await.map_err(anyhow::Error::msg)?.content.text) }
    })
    .await
}

fn main() -> Result<()> {
    match &*JOB.kind {
        "chat" => chats::talk(),
        "live" => live::wait(),
        "served" => chats::serve(),
        _ => JOB.base_url.as_deref().map_or_else(echo, react),
    }
}
