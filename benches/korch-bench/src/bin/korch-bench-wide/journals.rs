//! Long histories and full stores.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use korch::prelude::*;
use korch::store::RunQuery;
use korch::{ModelRequest, Reply};
use korch_workload::memory_kib;

use super::Trial;
use super::stage::{
    check_answer, check_calls, complete, counter, model, objective, prose, swarm, worker,
};

/// An agent that answers with the number of messages that it has been sent.
fn chatter() -> SwarmBuilder {
    let count = |request: &ModelRequest<'_>| Reply::say(request.messages.len().to_string());
    swarm(model(count)).add(worker("friend"))
}

fn check_history(run: &Run, follow_ups: usize) -> Result<()> {
    ensure!(run.answer_as::<String>()? == (2 * follow_ups + 1).to_string(), "history was cut");
    Ok(())
}

async fn talk(swarm: &Swarm, follow_ups: usize) -> Result<Run> {
    let message = prose(200);
    let mut run = swarm.run(&message).await?;
    for _ in 0..follow_ups {
        run = run.follow_up(&message).await?;
    }
    check_history(&run, follow_ups).map(|()| run)
}

pub async fn chat(trial: &mut Trial) -> Result<()> {
    trial.time(talk(&chatter().build()?, trial.size)).await.map(drop)
}

pub async fn stored_chat(trial: &mut Trial) -> Result<()> {
    let swarm = chatter().store(trial.store()?).build()?;
    trial.time(talk(&swarm, trial.size)).await.map(drop)
}

/// Completes so many runs of so many calls, up to 1,000 at once.
async fn crowd(swarm: &Swarm, runs: usize, calls: usize) -> Result<()> {
    let start = |_| tokio::spawn(complete(swarm.run(objective(calls))));
    let ended = stream::iter(0..runs).map(start).buffer_unordered(1000).err_into();
    ended.try_for_each(async |run| run.map(drop)).await?;
    check_calls(runs * calls)
}

pub async fn durable_runs(trial: &mut Trial) -> Result<()> {
    let swarm = counter().store(trial.store()?).build()?;
    trial.time(crowd(&swarm, trial.size, 8)).await
}

/// A stored run of about the trial's number of steps, which waits for its answer to be approved.
async fn long_run(trial: &Trial) -> Result<Run> {
    let swarm = counter().store(trial.store()?);
    let held = swarm.after_agent(|_| async { Ok(Verdict::Pause("Is it right?".into())) });
    let run = held.build()?.run(objective(trial.size / 2)).id("long").await?;
    ensure!(run.status() == Status::Paused, "{run:?}");
    check_calls(trial.size / 2).map(|()| run)
}

pub async fn resume(trial: &mut Trial) -> Result<()> {
    let paused = long_run(trial).await?;
    for pause in paused.pauses() {
        paused.decide(pause, Decision::Approve).await?;
    }
    let swarm = counter().store(trial.store()?).build()?;
    let _run = trial.time(complete(swarm.resume(paused.id()))).await?;
    check_calls(0)
}

pub async fn fork(trial: &mut Trial) -> Result<()> {
    let steps = long_run(trial).await?.recording().steps().len();
    let swarm = counter().store(trial.store()?).build()?;
    let _run = trial.time(complete(swarm.fork("long", steps))).await?;
    check_calls(0)
}

pub async fn replay(trial: &mut Trial) -> Result<()> {
    let recorded = complete(counter().build()?.run(objective(trial.size / 2))).await?;
    check_calls(trial.size / 2)?;
    let file = trial.folder.join("run.jsonl");
    let replay = async {
        recorded.recording().export(std::fs::File::create(&file)?)?;
        check_answer(counter().check_replay(&file).await?)
    };
    let _run = trial.time(replay).await?;
    check_calls(0)
}

pub async fn list(trial: &mut Trial) -> Result<()> {
    let (runs, count) = (Runs::new(trial.store()?), trial.size);
    let swarm = counter().store(runs.clone()).build()?;
    let _oldest = complete(swarm.run("0 calls for the needle")).await?;
    crowd(&swarm, count, 0).await?;
    let query = async {
        let newest = runs.list(&RunQuery::default()).await?;
        let found = runs.list(&RunQuery::default().search("needle")).await?;
        ensure!((newest.len(), found.len()) == (50.min(count + 1), 1), "wrong runs were listed");
        Ok(())
    };
    trial.time(query).await
}

pub async fn preflight(trial: &mut Trial) -> Result<()> {
    let (runs, count) = (Runs::new(trial.store()?), trial.size);
    crowd(&counter().store(runs.clone()).build()?, count, 2).await?;
    let stricter = counter().ask([Rule::from("orders").when("left", 0)]);
    let found =
        trial.time(async { Ok(stricter.preflight(&runs, &RunQuery::default()).await?) }).await?;
    ensure!(
        found.calls == 2 * count && found.changes.iter().map(|it| it.count).eq([count]),
        "{found:?}"
    );
    Ok(())
}

pub async fn leftovers(trial: &mut Trial) -> Result<()> {
    let swarm = counter().build()?;
    let repeat = async |runs: usize| {
        for _ in 0..runs {
            drop(complete(swarm.run(objective(8))).await?);
        }
        check_calls(8 * runs)?;
        memory_kib("VmRSS")
    };
    let before = repeat(100).await?;
    let grown = trial.time(repeat(trial.size)).await?.saturating_sub(before);
    trial.note = format!("{grown} KiB left behind");
    Ok(())
}
