//! What happens within one agent: many tools, large results, secrets, events, hooks and approvals.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use korch::models::{ModelConfig, Provider};
use korch::prelude::*;
use korch::{MASK, Reply};
use korch_workload::ANSWER;

use super::Trial;
use super::stage::{
    call, check_answer, check_calls, complete, count_down, counter, model, objective, prose, swarm,
    tool, worker,
};

/// Times a swarm from its build to the end of a run of so many calls.
async fn time_calls(trial: &mut Trial, swarm: SwarmBuilder, calls: usize) -> Result<Run> {
    let run = trial.time(async { complete(swarm.build()?.run(objective(calls))).await }).await?;
    check_calls(calls).map(|()| run)
}

fn numbered_tools(count: usize) -> impl Iterator<Item = Connector> {
    (0..count).map(|shop| tool(format!("shop_{shop}__orders"), prose(100)))
}

pub async fn many_tools(trial: &mut Trial) -> Result<()> {
    let swarm = swarm(model(count_down)).connectors(numbered_tools(trial.size));
    time_calls(trial, swarm.add(worker("clerk").tools(["shop_*"])), trial.size).await.map(drop)
}

pub async fn all_offered(trial: &mut Trial) -> Result<()> {
    first_request(trial, false).await
}

pub async fn tool_search(trial: &mut Trial) -> Result<()> {
    first_request(trial, true).await
}

/// Notes the size of the first request to a Chat Completions endpoint, which then hangs up.
async fn first_request(trial: &mut Trial, search: bool) -> Result<()> {
    let endpoint = TcpListener::bind("127.0.0.1:0")?;
    let model = ModelConfig::new(Provider::OpenAi, "scripted")
        .base_url(format!("http://{}/v1", endpoint.local_addr()?))
        .retries(0);
    let length = tokio::task::spawn_blocking(move || {
        let mut lines = BufReader::new(endpoint.accept().ok()?.0).lines().map_while(Result::ok);
        lines.find_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok())
    });
    let swarm = swarm(model.build()?)
        .connectors(numbered_tools(trial.size))
        .add(worker("clerk").tools(["shop_*"]).tool_search(search));
    let run = trial.time(async { Ok(swarm.build()?.run("Find order 7.").await?) }).await?;
    ensure!(run.error().is_some_and(|error| error.code == ErrorCode::ModelFailed), "{run:?}");
    trial.note = format!("{} bytes", length.await?.context("no request came")?);
    Ok(())
}

pub async fn large_results(trial: &mut Trial) -> Result<()> {
    let swarm = swarm(model(count_down))
        .connector(tool("orders", prose(trial.size)))
        .limits(Limits::default().max_result_bytes(trial.size + 100))
        .add(worker("clerk").tools(["orders"]));
    time_calls(trial, swarm, 100).await.map(drop)
}

pub async fn secrets(trial: &mut Trial) -> Result<()> {
    let secret = |n: usize| {
        let kind = ["sk-", "ghp_", "xoxb-", "AKIA", "", "eyJ", "pw "][n % 7];
        format!("{kind}{:032x}", (n as u128 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced))
    };
    let text = [prose(5000), secret(0), prose(5000)].concat();
    let swarm = (0..trial.size).map(secret).fold(swarm(model(count_down)), SwarmBuilder::secret);
    let swarm = swarm.connector(tool("orders", text)).add(worker("clerk").tools(["orders"]));
    let messages = time_calls(trial, swarm, 1000).await?.transcript("clerk");
    let masked = messages.iter().filter(|message| message.text().contains(MASK)).count();
    ensure!(masked == 1000, "{masked} results were masked");
    Ok(())
}

pub async fn listener(trial: &mut Trial) -> Result<()> {
    let (calls, mut results) = (trial.size, 0);
    let listen = async {
        let mut run = counter().build()?.run(objective(calls)).start().await?;
        while let Some(event) = run.next_event().await {
            results += usize::from(matches!(event.kind, EventKind::ToolReturned { .. }));
        }
        check_answer(run.await)
    };
    let _run = trial.time(listen).await?;
    ensure!(results == calls, "{results} results were heard");
    check_calls(calls)
}

pub async fn hooks(trial: &mut Trial) -> Result<()> {
    let swarm = counter()
        .before_model(|_| async { Ok(Verdict::Pass) })
        .before_call(|call| async { Ok(Verdict::Change(call.args)) })
        .after_call(|_| async { Ok(Verdict::Pass) })
        .after_agent(|_| async { Ok(Verdict::Pass) });
    time_calls(trial, swarm, trial.size).await.map(drop)
}

pub async fn approvals(trial: &mut Trial) -> Result<()> {
    let swarm = counter().ask(["orders"]).on_pause(|_, _| async { Decision::Approve });
    time_calls(trial, swarm, trial.size).await.map(drop)
}

pub async fn wide_reply(trial: &mut Trial) -> Result<()> {
    let calls = Reply::calling((0..trial.size).map(|left| call("orders", left)));
    let swarm = swarm(ScriptedGateway::new().reply(calls).say(ANSWER))
        .connector(tool("orders", prose(100)).read_only())
        .add(worker("clerk").tools(["orders"]));
    time_calls(trial, swarm, trial.size).await.map(drop)
}

pub async fn compaction(trial: &mut Trial) -> Result<()> {
    let mut gateway = model(count_down);
    gateway.context_window = Some(32_000);
    let run = time_calls(trial, counter().gateway(gateway), trial.size).await?;
    let kept: usize = run.transcript("clerk").iter().map(|message| message.text().len()).sum();
    ensure!(kept < 4 * 32_000, "{kept} bytes were kept");
    Ok(())
}

pub async fn scripted(trial: &mut Trial) -> Result<()> {
    let calls = (0..trial.size).map(|left| Reply::calling([call("orders", left)]));
    let script = calls.fold(ScriptedGateway::new(), ScriptedGateway::reply).say(ANSWER);
    time_calls(trial, counter().gateway(script), trial.size).await.map(drop)
}
