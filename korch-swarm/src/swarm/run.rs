use std::fmt;
use std::sync::Arc;

use korch_core::{Error, Message, Usage};
use korch_journal::{Pause, Recording, Report, Signed, Status};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::open::Caller;
use crate::executor::{ActiveRun, Executor, drive};

/// A run that has come to rest: completed, paused, failed, interrupted or cancelled.
/// It holds no task, thread or claim on the store.
#[must_use = "a run may have failed or paused: look at its status, or call `answer_as`"]
pub struct Run {
    pub(super) active: ActiveRun,
    pub(super) executor: Option<Arc<dyn Executor>>,
    report: Report,
}

impl Run {
    pub(super) async fn drive(
        active: ActiveRun,
        executor: Option<Arc<dyn Executor>>,
        interrupt: impl Future<Output = ()>,
    ) -> Self {
        drive(&active, executor.as_deref(), interrupt).await;
        Self::at_rest(active, executor)
    }

    pub(super) fn at_rest(active: ActiveRun, executor: Option<Arc<dyn Executor>>) -> Self {
        let is_driven = executor.is_some();
        Self::as_it_stands(active, executor, is_driven)
    }

    pub(super) fn as_it_stands(
        active: ActiveRun,
        executor: Option<Arc<dyn Executor>>,
        is_driven: bool,
    ) -> Self {
        let report = active.journal().state().report(is_driven);
        Self { active, executor, report }
    }

    /// A caller that has the values, the pause handler and the executor of this run.
    pub(super) fn caller(&self) -> Caller {
        Caller {
            values: self.active.context.values.clone(),
            on_pause: self.active.context.on_pause.clone(),
            events: None,
            executor: self.executor.clone(),
        }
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

    /// The shared state of this name, or the type's default if nothing has set it.
    ///
    /// # Errors
    /// `INVALID` if it is of another type.
    pub fn state<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, Error> {
        self.active.journal().state().shared_as(key)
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
        self.active.journal().recording()
    }

    /// An agent's conversation; see [`Recording::transcript`].
    pub fn transcript(&self, agent: &str) -> Vec<Message> {
        self.recording().transcript(agent)
    }

    /// Decides a pause, given as itself or by its id. Nothing runs until the run is resumed.
    ///
    /// # Errors
    /// As [`Runs::decide`](korch_journal::store::Runs::decide).
    pub async fn decide(
        &self,
        pause: impl AsRef<str>,
        decision: impl Into<Signed>,
    ) -> Result<(), Error> {
        self.active.decide(pause.as_ref(), decision.into()).await
    }

    /// Sends the run a signal, with or without a store. Nothing runs until it is resumed.
    ///
    /// # Errors
    /// As [`Runs::signal`](korch_journal::store::Runs::signal).
    pub async fn signal(&self, name: &str, value: impl serde::Serialize) -> Result<(), Error> {
        self.active.signal(name, serde_json::to_value(value)?).await
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Run").field(&self.report).finish()
    }
}
