use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use korch_core::{Content, ErrorCode, Message, Usage};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Driver, Halt, Launch, RunState, Scope};
use crate::journal::{Entry, Record, Stop};
use crate::{Decision, Error, Pause, Recording, Report, Status, remote};

/// How often a stored run looks for decisions and a cancellation from other processes.
pub(crate) const SIGNAL_INTERVAL: Duration = Duration::from_millis(250);

/// A run that has come to rest: completed, paused, failed, interrupted or cancelled.
/// It holds no task, thread or claim on the store.
#[must_use = "a run may have failed or paused: look at its status, or call `answer_as`"]
pub struct Run {
    state: Arc<RunState>,
    report: Report,
}

/// Why a run is stopped from outside.
pub(super) enum Order {
    Cancel,
    Interrupt,
}

/// Ends the claim and the stream of events, also when the future that drives the run is dropped.
struct Driving<'a>(&'a RunState);

impl Drop for Driving<'_> {
    fn drop(&mut self) {
        self.0.journal.close();
        self.0.conversations.lock().clear();
        self.0.caller.events.iter().for_each(crate::event::Sender::end);
    }
}

impl Run {
    pub(super) async fn drive(state: Arc<RunState>, order: impl Future<Output = Order>) -> Self {
        let driving = Driving(&state);
        if state.journal.log().status != Status::Running {
            // There is nothing to drive.
        } else if let Some(engine) = &state.caller.engine {
            let order = tokio::select! {
                biased;
                order = order => Some(order),
                followed = Box::pin(remote::follow(&state, &**engine)) => {
                    followed.unwrap_or_else(|error| note_unstored(&state, error));
                    None
                }
            };
            if let Some(Order::Cancel) = order {
                Box::pin(cancel(&state)).await;
            }
        } else {
            let end = tokio::select! {
                biased;
                order = order => Err(order),
                () = async { Box::pin(cancelled_elsewhere(&state)).await }, if state.journal.is_stored() => Err(Order::Cancel),
                halt = until_halt(&state) => Ok(halt),
            };
            match end {
                Ok(halt) => stop(&state, Some(halt)).await,
                Err(Order::Interrupt) => stop(&state, None).await,
                Err(Order::Cancel) => Box::pin(cancel(&state)).await,
            }
        }
        if let Some(lease) = state.journal.close() {
            lease.release().await;
        }
        drop(driving);
        Self::at_rest(state)
    }

    pub(super) fn at_rest(state: Arc<RunState>) -> Self {
        Self { report: state.report(state.caller.engine.is_some()), state }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.report.run_id
    }

    /// Where the run stands.
    pub fn status(&self) -> Status {
        self.report.status
    }

    /// All that the run has come to.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The answer of a completed run.
    pub fn answer(&self) -> Option<&Value> {
        self.report.answer.as_ref()
    }

    /// The answer as a value of this type; `String` for an agent with no `output`.
    ///
    /// # Errors
    /// As [`Report::answer_as`].
    pub fn answer_as<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.report.answer_as()
    }

    /// An agent's latest output.
    pub fn output_of(&self, agent: &str) -> Option<&Value> {
        self.report.outputs.get(agent)
    }

    /// What failed.
    pub fn error(&self) -> Option<&Error> {
        self.report.error.as_ref()
    }

    /// What the whole run has cost, across resumes.
    pub fn usage(&self) -> Usage {
        self.report.usage
    }

    /// The pauses that were undecided when the run came to rest.
    pub fn pauses(&self) -> &[Pause] {
        &self.report.pauses
    }

    /// The run's journal, to export or to replay.
    pub fn recording(&self) -> Recording {
        self.state.recording()
    }

    /// An agent's conversation; see [`Recording::transcript`].
    pub fn transcript(&self, agent: &str) -> Vec<Message> {
        self.recording().transcript(agent)
    }

    /// Decides a pause, given as itself or by its id. Nothing runs until the run is resumed.
    ///
    /// # Errors
    /// As [`Runs::decide`](crate::Runs::decide).
    pub async fn decide(&self, pause: impl AsRef<str>, decision: Decision) -> Result<(), Error> {
        self.state.decide(pause.as_ref(), decision).await
    }

    /// Goes on, with the same typed values: after decisions, a failure or an interrupt.
    pub fn resume(self) -> Launch {
        Launch::resume_held(&self.state)
    }

    /// As [`Swarm::fork`](crate::Swarm::fork), with or without a store.
    pub fn fork(&self, step: usize) -> Launch {
        Launch::fork_held(&self.state, step)
    }

    /// A new run in which each agent goes on with its conversation from this completed one.
    pub fn follow_up(&self, objective: impl Into<Content>) -> Launch {
        Launch::follow_held(&self.state, objective.into())
    }
}

async fn until_halt(state: &Arc<RunState>) -> Halt {
    let mut driver = Driver::new(Scope::of_run(state));
    loop {
        let halt = driver.drive().await;
        let Halt::Waiting(pauses, _) = &halt else { return halt };
        // The regular look, or a handle, may take a decision in while this one is under way.
        Box::pin(state.read_signals()).await;
        if pauses.iter().all(|pause| state.decision(pause).is_none()) {
            return halt;
        }
    }
}

pub(crate) async fn cancelled_elsewhere(state: &RunState) {
    while state.journal.log().status != Status::Cancelled {
        tokio::time::sleep(SIGNAL_INTERVAL).await;
        state.read_signals().await;
    }
}

pub(super) async fn cancel(state: &RunState) {
    // Steps that have finished are kept if they still can be.
    state.journal.commit().await.ok();
    let stored = match state.runs() {
        Some(runs) => runs.cancel(&state.id).await,
        None => Ok(()),
    };
    match stored {
        Ok(()) => _ = state.take_in(Record::of_run(Entry::Cancelled)),
        Err(error) => note_unstored(state, error),
    }
}

/// How the run stands: as the driver left it, or with `None` interrupted.
pub(crate) fn stop_of(state: &RunState, halt: Option<Halt>) -> Stop {
    let (status, error, answer) = match halt {
        Some(Halt::Answered(answer)) => {
            let answer: Vec<_> = answer.into_iter().map(|(agent, _)| agent).collect();
            match unreplayed(state, &answer).map(|how| Error::new(ErrorCode::ReplayDiverged, how)) {
                None => (Status::Completed, None, answer),
                divergence => (Status::Failed, divergence, Vec::new()),
            }
        }
        Some(Halt::Failed(error)) => (Status::Failed, Some(error), Vec::new()),
        Some(Halt::Waiting(_, error)) if !state.is_stopping() => {
            (Status::Paused, error, Vec::new())
        }
        _ => (Status::Interrupted, None, Vec::new()),
    };
    Stop { status, error, answer, usage: state.journal.log().usage }
}

async fn stop(state: &RunState, halt: Option<Halt>) {
    state.journal.push(Record::of_run(Entry::Stopped(stop_of(state, halt).into())));
    if let Err(error) = state.journal.commit().await {
        note_unstored(state, error);
    }
}

/// Makes the report tell of a write that was refused. The store still has the run as it was.
fn note_unstored(state: &RunState, error: Error) {
    let mut log = state.journal.log();
    let entry = match error.code {
        ErrorCode::RunCancelled => Entry::Cancelled,
        _ => Entry::Stopped(
            Stop {
                status: Status::Failed,
                error: Some(error),
                answer: Vec::new(),
                usage: log.usage,
            }
            .into(),
        ),
    };
    log.push(Record::of_run(entry));
}

/// In a replay that has come to its end, what the recording has that it lacks: an agent, or the answer.
fn unreplayed(state: &RunState, answer: &[Arc<str>]) -> Option<String> {
    let (recorded, log) = (state.recorded.as_ref()?.lock(), state.journal.log());
    recorded.records.iter().find_map(|Record { path, entry, .. }| match entry {
        Entry::Ended(_) if log.ending(path).is_none() => {
            Some(format!("agent `{path}` ran in the recording, and does not run now"))
        }
        Entry::Stopped(stop) if stop.status == Status::Completed && stop.answer != answer => {
            let [then, now] = [&stop.answer[..], answer].map(|agents| agents.join("`, `"));
            Some(format!("`{then}` gave the answer in the recording, and `{now}` gives it now"))
        }
        _ => None,
    })
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Run").field(&self.report).finish()
    }
}
