//! The side of the process that submits a run: it hands the run over, then reads its journal.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use korch_core::{CallContext, CallHost, ErrorCode, RunValues};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::{Engine, Job, shared_store, stores};
use crate::journal::{Entry, Record, Stop};
use crate::runtime::{RunState, SIGNAL_INTERVAL, Scope};
use crate::{Error, EventKind, Pause, Status};

/// How soon the journal is read again while it grows.
const SHORTEST_WAIT: Duration = Duration::from_millis(25);

/// How long a journal may stand still before the engine is asked what has become of the job.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Gives a run that has just been opened to an engine.
pub(crate) async fn hand_over(state: &Arc<RunState>, engine: &dyn Engine) -> Result<(), Error> {
    let Some(_claim) = state.journal.close() else { return Ok(()) };
    let (store, job) =
        (shared_store(&state.swarm)?, Job::new(&Scope::of_run(state), engine.queue()));
    store.hand_over(&state.id, &job.handover()?).await?;
    // From here on the run is under way, so a fault is told by its report.
    match engine.wake(&job, false).await {
        Ok(()) => store.announced(&state.id, &job.ticket.id.to_string(), job.signals).await.ok(),
        Err(error) => fail(state, &job, error).await.ok(),
    };
    Ok(())
}

async fn fail(state: &RunState, job: &Job, error: Error) -> Result<(), Error> {
    let store = shared_store(&state.swarm)?;
    let usage = store.usage(&state.id).await?;
    let stop = Stop { status: Status::Failed, error: Some(error), answer: Vec::new(), usage };
    let stopped = Record::of_run(Entry::Stopped(stop.into()));
    store.rest(&state.id, &job.ticket.id.to_string(), stopped, None).await.map(drop)
}

/// Takes in what workers write, until the run has come to rest and nobody here is being asked.
pub(crate) async fn follow(state: &Arc<RunState>, engine: &dyn Engine) -> Result<(), Error> {
    let store = stores(&state.swarm)?.0.store();
    // Signals come in any order with what this process wrote, so they are told apart by content.
    let is_counted = |record: &&Record| {
        !record.entry.is_signal() && !matches!(record.entry, Entry::Inherited(_))
    };
    let (mut read, mut known) = (0, state.journal.log().records.iter().filter(is_counted).count());
    // On tasks of their own: a decision holds a connection, which a read here may be waiting for.
    let mut asking: JoinSet<()> =
        state.report(true).pauses.into_iter().map(|pause| ask(state.clone(), pause)).collect();
    let (mut wait, mut stirred) = (SHORTEST_WAIT, Instant::now());
    loop {
        while asking.try_join_next().is_some() {}
        let was_asking = !asking.is_empty();
        match store.read(&state.id, read).await {
            // The run outlasts an outage of the store, and so does its follower.
            Err(error) if error.code == ErrorCode::StoreFailed => tracing::warn!("{error}"),
            Err(error) => return Err(error),
            Ok(records) => {
                if !records.is_empty() {
                    (read, wait, stirred) = (read + records.len(), SHORTEST_WAIT, Instant::now());
                }
                for record in records {
                    if record.entry.is_signal() {
                        state.take_in(record);
                    } else if known > 0 {
                        known -= 1;
                    } else {
                        // First, since a pause that is not in the log cannot be decided.
                        take_in(state, record.clone());
                        if let Entry::Paused(pause) = record.entry {
                            asking.spawn(ask(state.clone(), Arc::unwrap_or_clone(pause)));
                        }
                    }
                }
                let status = state.journal.log().status;
                let may_go_on = status == Status::Paused && (was_asking || !asking.is_empty());
                if status != Status::Running && !may_go_on {
                    return Ok(());
                }
            }
        }
        if stirred.elapsed() > CHECK_INTERVAL {
            match check(state, engine).await {
                Err(error) if error.code == ErrorCode::RunBusy => return Err(error),
                checked => checked.unwrap_or_else(|error| tracing::warn!("{error}")),
            }
            stirred = Instant::now();
        }
        sleep(wait).await;
        wait = SIGNAL_INTERVAL.min(wait * 5 / 4);
    }
}

async fn check(state: &RunState, engine: &dyn Engine) -> Result<(), Error> {
    let (runs, store) = stores(&state.swarm)?;
    let (job, status) = (store.job(&state.id).await?, runs.summary(&state.id).await?.status);
    match (job, status) {
        (Some(job), Status::Running) => {
            let job = Job::read(&job)?;
            let Some(why) = engine.check(&job).await? else { return Ok(()) };
            fail(state, &job, Error::new(ErrorCode::EngineFailed, why)).await
        }
        (_, Status::Interrupted) => Err(Error::new(
            ErrorCode::RunBusy,
            format!("a process took run {} from its workers, and has ended", state.id),
        )),
        _ => Ok(()),
    }
}

/// Adds a worker's record to the log, and tells of it as a local run would have.
fn take_in(state: &RunState, record: Record) {
    let Record { path, entry, .. } = record.clone();
    state.journal.log().push(record);
    if !state.is_heard() || path.is_run() {
        return;
    }
    let agent = match &entry {
        Entry::Began(agent) => agent.clone(),
        Entry::Paused(pause) => pause.agent.as_str().into(),
        _ => {
            let mut log = state.journal.log();
            let first = log.at(&path).find_map(|(_, record)| match &record.entry {
                Entry::Began(agent) => Some(agent.clone()),
                _ => None,
            });
            first.unwrap_or_else(|| path.root_agent().into())
        }
    };
    let kind = match entry {
        Entry::Began(_) => EventKind::AgentStarted,
        Entry::Ended(ending) => EventKind::AgentEnded { output: ending.output.clone() },
        Entry::Failed(error) => EventKind::AgentFailed { error: Error::clone(&error) },
        Entry::Replied { reply, .. } => EventKind::Replied { reply },
        Entry::Result(settled) => EventKind::ToolReturned { result: settled.result },
        Entry::Paused(pause) => EventKind::Paused { pause },
        Entry::Warning(message) => EventKind::Warning { message },
        _ => return,
    };
    state.emit(&agent, &path, || kind);
}

/// Puts a pause to the handler that this run alone was given. The swarm's is asked by the worker.
async fn ask(state: Arc<RunState>, pause: Pause) {
    let is_own = |handler: &&_| !state.swarm.on_pause.iter().any(|all| Arc::ptr_eq(all, handler));
    let Some(handler) = state.caller.on_pause.as_ref().filter(is_own) else { return };
    let context = CallContext::new(Asker { state: state.clone(), agent: pause.agent.clone() });
    let asked = AssertUnwindSafe(async { handler(context, pause.clone()).await }).catch_unwind();
    let answer = tokio::select! {
        biased;
        _ = state.upon_decision(|log| log.decision(&pause.id)) => return,
        answer = asked => answer,
    };
    if let Ok(Some(decision)) = answer
        && let Err(error) = state.decide(&pause.id, decision).await
    {
        tracing::warn!("the handler's decision on pause {} was refused: {error}", pause.id);
    }
}

struct Asker {
    state: Arc<RunState>,
    agent: String,
}

impl CallHost for Asker {
    fn run_id(&self) -> &str {
        &self.state.id
    }

    fn agent(&self) -> &str {
        &self.agent
    }

    fn values(&self) -> Option<&RunValues> {
        Some(&self.state.caller.values)
    }
}
