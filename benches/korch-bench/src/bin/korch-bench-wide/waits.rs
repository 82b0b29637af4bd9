//! What a supervisor costs while runs sleep, and when they fall due.
//!
//! These cases take the store as they find it. So one process fills it, and each of the others has
//! a peak of memory of its own.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt, stream};
use korch::journal::{Entry, Record, RunEntry, StepEntry, Stop, now};
use korch::prelude::*;
use korch::store::RunQuery;
use korch::{ModelRequest, Reply, RunId, ToolCall};
use korch_workload::ANSWER;
use tokio::task::JoinSet;

use super::Trial;
use super::stage::{call, check_calls, model, prose, swarm, tool, worker};

const DAY_MS: u64 = 24 * 3600 * 1000;
/// So many writes share the store's transactions.
const WRITES_AT_ONCE: usize = 256;
/// It has no factor in common with a supervisor's interval, so timers end in each part of that.
const TIMER_SPACING_MS: u64 = 37;
/// A case fails if no run comes to rest for so long.
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// One worker that sleeps for a day, makes a side effect and answers.
fn sleeper() -> SwarmBuilder {
    let reply = |request: &ModelRequest<'_>| match request.messages.len() {
        1 => Reply::calling([ToolCall::new("sleep", json!({"duration": "24h"}))]),
        3 => Reply::calling([call("orders", 0)]),
        _ => Reply::say(ANSWER),
    };
    let clerk = worker("clerk").tools(["sleep", "orders"]);
    swarm(model(reply)).connector(tool("orders", prose(1000))).add(clerk)
}

/// The journal of a real run that has gone to sleep.
struct Template(Vec<Record>);

impl Template {
    async fn record() -> Result<Self> {
        let runs = Runs::new(MemoryStore::new());
        let run = sleeper().store(runs.clone()).build()?.run("Look again tomorrow.").await?;
        ensure!(matches!(run.pauses(), [pause] if pause.kind == PauseKind::Timer), "{run:?}");
        Ok(Self(runs.read(run.id(), 0, usize::MAX).await?))
    }

    /// Stores a copy whose timer ends at one time, and which the store has as due at the other.
    async fn copy(&self, runs: &Runs, id: &str, timer_end: u64, due_at: u64) -> Result<()> {
        let mut records = self.0.clone();
        for record in &mut records {
            match &mut record.entry {
                Entry::Step(_, StepEntry::Paused(pause)) => {
                    Arc::make_mut(pause).until = Some(timer_end);
                }
                Entry::Run(RunEntry::Stopped(stop)) => Arc::make_mut(stop).until = Some(due_at),
                _ => {}
            }
        }
        runs.store().create(id, records).await?.release().await;
        Ok(())
    }
}

fn sleeper_id(number: usize) -> String {
    format!("sleeper-{number}")
}

async fn write_each(numbers: Range<usize>, write: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    stream::iter(numbers).map(Ok).try_for_each_concurrent(WRITES_AT_ONCE, |n| write(n)).await
}

/// Fills the store up to at least so many sleepers, and returns how many it has been given in all.
///
/// Their timers have run out, and only the time in the store's index keeps them asleep. So
/// [`make_due`] can pick runs from all over the store, with no wait and no clock to set.
async fn top_up(runs: &Runs, wanted: usize) -> Result<usize> {
    let newest = runs.list(&RunQuery::default().search("sleeper-").limit(WRITES_AT_ONCE)).await?;
    let numbers = newest.iter().filter_map(|run| run.run_id.split_once('-')?.1.parse().ok());
    let count = numbers.max().map_or(0, |last: usize| last + 1);
    let (template, start) = (Template::record().await?, now());
    let copy =
        async |n| template.copy(runs, &sleeper_id(n), start, start + DAY_MS + n as u64).await;
    write_each(count..wanted, copy).await?;
    Ok(count.max(wanted))
}

/// Makes the first of these sleepers due that still sleeps.
async fn make_due(runs: &Runs, numbers: Range<usize>, time: u64) -> Result<()> {
    for id in numbers.map(sleeper_id) {
        if runs.summary(&id).await?.status == Status::Paused {
            let stop = Stop { until: Some(time), ..Stop::new(Status::Paused) };
            let lease = runs.store().claim(&id).await?;
            lease.append(vec![Record::of_run(RunEntry::Stopped(stop.into()))]).await?;
            lease.release().await;
            return Ok(());
        }
    }
    anyhow::bail!("too few sleepers are left")
}

/// A run that a supervisor has taken to its rest.
struct Woken {
    run: RunId,
    supervisor: usize,
    at: u64,
}

/// Supervisors at their default settings, each with its own store handle, as in another process.
struct Supervisors {
    _tasks: JoinSet<Result<(), korch::Error>>,
    woken: mpsc::UnboundedReceiver<Woken>,
}

impl Supervisors {
    fn start(swarms: &[Swarm]) -> Self {
        let (sender, woken) = mpsc::unbounded();
        let supervise = |(supervisor, swarm): (usize, &Swarm)| {
            let sender = sender.clone();
            let report = move |run: &Run| {
                let run = run.report().run_id.clone();
                sender.unbounded_send(Woken { run, supervisor, at: now() }).ok();
            };
            swarm.supervise().on_rest(report).into_future()
        };
        Self { _tasks: swarms.iter().enumerate().map(supervise).collect(), woken }
    }

    async fn wait_for(&mut self, count: usize) -> Result<Vec<Woken>> {
        let mut woken = Vec::new();
        while woken.len() < count {
            let next = tokio::time::timeout(MAX_SILENCE, self.woken.next()).await.ok().flatten();
            woken.push(next.with_context(|| format!("{} of {count} runs woke", woken.len()))?);
        }
        Ok(woken)
    }
}

/// Checks that each run was opened once after its sleep, made its side effect once and completed.
async fn check_woken(runs: &Runs, woken: &[Woken]) -> Result<()> {
    let is_opening = |record: &&Record| matches!(record.entry, Entry::Run(RunEntry::Opened(_)));
    for Woken { run, .. } in woken {
        let status = runs.summary(run).await?.status;
        ensure!(status == Status::Completed, "run {run} is {status}");
        let openings = runs.read(run, 0, usize::MAX).await?.iter().filter(is_opening).count();
        ensure!(openings == 2, "run {run} was opened {openings} times in all");
    }
    ensure!(runs.list(&RunQuery::default().due_by(now())).await?.is_empty(), "a run is still due");
    check_calls(woken.len())
}

fn stored_sleeper(trial: &Trial) -> Result<Swarm> {
    Ok(sleeper().store(trial.store()?).build()?)
}

pub async fn fill(trial: &mut Trial) -> Result<()> {
    trial.time(top_up(&Runs::new(trial.store()?), trial.size)).await.map(drop)
}

pub async fn idle(trial: &mut Trial) -> Result<()> {
    let swarm = stored_sleeper(trial)?;
    let stop = tokio::time::sleep(Duration::from_millis(trial.size.try_into()?));
    trial.time(async { Ok(swarm.supervise().until(stop, Duration::ZERO).await?) }).await?;
    check_calls(0)
}

async fn wake_crowd(trial: &mut Trial, supervisors: usize) -> Result<()> {
    let (runs, count) = (Runs::new(trial.store()?), trial.size);
    let (stride, time) = (top_up(&runs, count).await? / count.max(1), now());
    write_each(0..count, async |n| make_due(&runs, n * stride..(n + 1) * stride, time).await)
        .await?;
    let swarms = (0..supervisors).map(|_| stored_sleeper(trial)).collect::<Result<Vec<_>>>()?;
    // They stay at work through the check, which would find a second waking.
    let mut supervisors = None;
    let wake = async { supervisors.insert(Supervisors::start(&swarms)).wait_for(count).await };
    let woken = trial.time(wake).await?;
    let share = |number| woken.iter().filter(|it| it.supervisor == number).count().to_string();
    trial.note = (0..swarms.len()).map(share).collect::<Vec<_>>().join(" + ");
    check_woken(&runs, &woken).await
}

pub async fn due(trial: &mut Trial) -> Result<()> {
    wake_crowd(trial, 1).await
}

pub async fn due_shared(trial: &mut Trial) -> Result<()> {
    wake_crowd(trial, 2).await
}

pub async fn timers(trial: &mut Trial) -> Result<()> {
    let (runs, template) = (Runs::new(trial.store()?), Template::record().await?);
    let mut supervisors = Supervisors::start(&[stored_sleeper(trial)?]);
    let first_end = now() + 500;
    let store_timer = async |n| {
        let end = first_end + n as u64 * TIMER_SPACING_MS;
        template.copy(&runs, &end.to_string(), end, end).await
    };
    write_each(0..trial.size, store_timer).await?;
    let woken = trial.time(supervisors.wait_for(trial.size)).await?;
    for Woken { run, at, .. } in &woken {
        trial.late_ms.push(at.checked_sub(run.parse()?).context("a timer ended early")?);
    }
    check_woken(&runs, &woken).await
}
