//! What a long-lived agent keeps, on SQLite: notes, shared state, signals, labels and old turns.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use korch::prelude::*;
use korch::store::{Note, RunQuery};
use korch::{ModelRequest, Reply, ToolCall};

use super::Trial;
use super::stage::{complete, counter, last, model, objective, prose, swarm, worker};

const RECALLS: usize = 100;
const AT_ONCE: usize = 1000;

fn note(number: usize) -> String {
    format!("Parcel p{number} is fragile. {}", prose(100))
}

/// An agent that passes its objective to `recall`, and answers with the result.
fn concierge(runs: Runs) -> Result<Swarm> {
    let recall = |request: &ModelRequest<'_>| match request.messages.len() {
        1 => Reply::calling([ToolCall::new("recall", json!({"query": last(request)}))]),
        _ => Reply::say(last(request)),
    };
    let agent = worker("concierge").capability(Memory::per(["user"]));
    Ok(swarm(model(recall)).add(agent).store(runs).build()?)
}

/// Times runs that each look for one of the notes. `owner` gives the user of a note's number.
async fn recall(trial: &mut Trial, owner: fn(usize) -> usize) -> Result<()> {
    let (runs, count) = (Runs::new(trial.store()?), trial.size);
    let add = |number| {
        let labels = BTreeMap::from([("user".into(), owner(number).to_string())]);
        runs.add_note(Note::new(labels, note(number)))
    };
    stream::iter(0..count).map(add).buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?;
    let swarm = concierge(runs)?;
    let ask = async {
        for number in (0..RECALLS).map(|nth| nth * count / RECALLS) {
            let run = swarm.run(format!("p{number}")).label("user", owner(number).to_string());
            let found: String = run.await?.answer_as()?;
            ensure!(found.contains(&format!("Parcel p{number} ")), "recalled {found:.200}");
        }
        Ok(())
    };
    trial.time(ask).await
}

pub async fn full_notebook(trial: &mut Trial) -> Result<()> {
    recall(trial, |_| 0).await
}

pub async fn many_notebooks(trial: &mut Trial) -> Result<()> {
    recall(trial, |number| number).await
}

pub async fn shared_state(trial: &mut Trial) -> Result<()> {
    let count = Connector::with_context("count", async |call: CallContext, _: Value| {
        call.update_state("total", |total: &mut usize| *total += 1).await?;
        Ok("counted")
    });
    let calls = (0..trial.size).map(|number| ToolCall::new("count", json!({"number": number})));
    let swarm = swarm(ScriptedGateway::new().reply(Reply::calling(calls)).say("done"))
        .connector(count.idempotent())
        .add(worker("clerk").tools(["count"]))
        .store(trial.store()?)
        .build()?;
    let run = trial.time(async { Ok(swarm.run("Count.").await?) }).await?;
    ensure!(run.state::<usize>("total")? == trial.size, "an update was lost");
    Ok(())
}

pub async fn signals(trial: &mut Trial) -> Result<()> {
    let (runs, count) = (Runs::new(trial.store()?), trial.size);
    let wait = move |request: &ModelRequest<'_>| match request.messages.len() / 2 {
        taken if taken == count => Reply::say(last(request)),
        _ => Reply::calling([ToolCall::new("wait_for", json!({"signal": "ci"}))]),
    };
    let swarm = swarm(model(wait)).add(worker("clerk").tools(["wait_for"])).store(runs.clone());
    let swarm = swarm.build()?;
    let waiting = swarm.run("Wait for the builds.").await?;
    let send_and_take = async {
        for build in 1..=count {
            runs.signal(waiting.id(), "ci", format!("build {build}.")).await?;
        }
        Ok(swarm.resume(waiting.id()).await?.answer_as::<String>()?)
    };
    let last = trial.time(send_and_take).await?;
    ensure!(last.contains(&format!("build {count}.")), "the last signal was {last:.200}");
    Ok(())
}

pub async fn rewind(trial: &mut Trial) -> Result<()> {
    let count = |request: &ModelRequest<'_>| Reply::say(request.messages.len().to_string());
    let swarm = swarm(model(count)).add(worker("friend")).store(trial.store()?).build()?;
    let (thread, kept, mut turns) = (swarm.thread("chat"), trial.size / 2, Vec::new());
    for _ in 0..trial.size {
        turns.push(thread.send(prose(200)).await?.id().to_owned());
    }
    let edit = async {
        thread.rewind(turns.get(kept).context("no turns")?).await?;
        Ok(thread.send("Or rather this.").await?.answer_as::<String>()?)
    };
    let seen = trial.time(edit).await?;
    ensure!(seen == (2 * kept + 1).to_string(), "the model saw {seen} messages");
    Ok(())
}

pub async fn labels(trial: &mut Trial) -> Result<()> {
    const USERS: usize = 10;
    let (runs, count) = (Runs::new(trial.store()?), trial.size);
    let swarm = counter().store(runs.clone()).build()?;
    let start = |number: usize| {
        tokio::spawn(complete(swarm.run(objective(0)).label("user", (number % USERS).to_string())))
    };
    let ended = stream::iter(0..count).map(start).buffer_unordered(AT_ONCE).err_into();
    ended.try_for_each(async |run| run.map(drop)).await?;
    let theirs = RunQuery::default().label("user", "0");
    let erase = async {
        ensure!(!runs.list(&theirs).await?.is_empty(), "no run was listed");
        runs.usage(&theirs).await?;
        Ok(runs.delete_all(&theirs).await?.len())
    };
    let deleted = trial.time(erase).await?;
    ensure!(deleted == count.div_ceil(USERS), "{deleted} runs were deleted");
    Ok(())
}
