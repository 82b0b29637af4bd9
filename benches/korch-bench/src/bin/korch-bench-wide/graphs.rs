//! Swarms that are long, wide or go round many times.

use anyhow::{Result, ensure};
use korch::prelude::*;
use korch::{ModelRequest, Reply, ToolCall};
use korch_workload::ANSWER;

use super::Trial;
use super::stage::{call, check_calls, complete, last, model, prose, swarm, tool, worker};

/// Times a swarm from its build to its answer, and checks how many of its agents have an output.
async fn time_swarm(trial: &mut Trial, swarm: SwarmBuilder, agents: usize) -> Result<Run> {
    let run = trial.time(async { complete(swarm.build()?.run("Ship it.")).await }).await?;
    ensure!(run.report().outputs.len() == agents, "not every agent ran");
    Ok(run)
}

fn workers(count: usize) -> SwarmBuilder {
    let agents = (0..count).map(|n| worker(format!("step_{n}")));
    agents.fold(swarm(model(|_| Reply::say(ANSWER))), SwarmBuilder::add)
}

pub async fn chain(trial: &mut Trial) -> Result<()> {
    let link = |swarm: SwarmBuilder, n| swarm.edge(format!("step_{}", n - 1), format!("step_{n}"));
    time_swarm(trial, (1..trial.size).fold(workers(trial.size), link), trial.size).await.map(drop)
}

pub async fn join(trial: &mut Trial) -> Result<()> {
    let link = |swarm: SwarmBuilder, n| swarm.edge(format!("step_{n}"), "editor");
    let swarm = (0..trial.size).fold(workers(trial.size).add(worker("editor")), link);
    time_swarm(trial, swarm, trial.size + 1).await.map(drop)
}

/// A swarm in which `each` makes one call for each of so many items, and then answers.
fn each_of(items: usize) -> SwarmBuilder {
    let one_call = |request: &ModelRequest<'_>| match request.messages.len() {
        1 => Reply::calling([call("orders", 0)]),
        _ => Reply::say(ANSWER),
    };
    let list = FnAgent::new("list", move |_| async move {
        Ok((0..items).map(|n| format!("customer {n}")).collect::<Vec<_>>())
    });
    swarm(model(one_call))
        .connector(tool("orders", prose(100)))
        .add(list)
        .add(worker("each").tools(["orders"]).for_each("list"))
        .edge("list", "each")
}

fn check_items(run: &Run, items: usize) -> Result<()> {
    ensure!(run.answer_as::<Vec<String>>()? == vec![ANSWER; items], "wrong answer");
    check_calls(items)
}

pub async fn for_each(trial: &mut Trial) -> Result<()> {
    let swarm = each_of(trial.size).build()?;
    let run = trial.time(async { Ok(swarm.run("Ship it.").await?) }).await?;
    check_items(&run, trial.size)
}

pub async fn paused_items(trial: &mut Trial) -> Result<()> {
    let swarm = each_of(trial.size).ask(["orders"]).build()?;
    let approve_all = async {
        let paused = swarm.run("Ship it.").await?;
        check_calls(0)?;
        for pause in paused.pauses() {
            paused.decide(pause, Decision::Approve).await?;
        }
        Ok(paused.resume().await?)
    };
    let run = trial.time(approve_all).await?;
    check_items(&run, trial.size)
}

pub async fn rounds(trial: &mut Trial) -> Result<()> {
    let rounds = trial.size;
    let reply = move |request: &ModelRequest<'_>| match request.agent {
        "critic" => {
            Reply::say(json!({"good": request.messages.len() / 2 + 1 >= rounds}).to_string())
        }
        _ => Reply::say(ANSWER),
    };
    let swarm = swarm(model(reply))
        .add(worker("writer"))
        .add(worker("critic").output_schema(json!({"type": "object", "required": ["good"]})))
        .edge("writer", "critic")
        .edge_when("critic", "writer", json!({"good": false}))
        .answer("writer")
        .limits(Limits::default().max_visits(u32::MAX));
    let run = time_swarm(trial, swarm, 2).await?;
    ensure!(run.transcript("writer").len() == 2 * rounds, "wrong number of rounds");
    Ok(())
}

pub async fn delegations(trial: &mut Trial) -> Result<()> {
    let tasks = trial.size;
    let delegate =
        |task: &str| Reply::calling([ToolCall::new("delegate_to_clerk", json!({"task": task}))]);
    let reply = move |request: &ModelRequest<'_>| match (
        request.agent,
        tasks.saturating_sub(request.messages.len() / 2),
    ) {
        ("boss", 1) => delegate(ANSWER),
        ("boss", left @ 2..) => delegate(&format!("{left} tasks left")),
        _ => Reply::say(last(request)),
    };
    let swarm = swarm(model(reply)).add(worker("boss").delegates(["clerk"])).add(worker("clerk"));
    time_swarm(trial, swarm, 1).await.map(drop)
}
