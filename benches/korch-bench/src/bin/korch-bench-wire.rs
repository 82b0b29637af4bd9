//! Times korch on a job that has a server: a Chat Completions endpoint, or an MCP server.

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

#[tokio::main]
async fn chat(url: &str) -> Result<()> {
    let model = ModelConfig::new(Provider::OpenAi, "scripted").base_url(url).api_key(API_KEY);
    let swarm = korch_bench::swarm()?.gateway(model.build()?).build()?;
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
    JOB.base_url.as_deref().map_or_else(echo, chat)
}
