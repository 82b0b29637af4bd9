//! A wait as a step: for a person's answer, a time or a signal.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{Error, HumanDuration, Question, Response};
use korch_journal::state::{Resolution, StepState};
use korch_journal::store::check_id;
use korch_journal::{Pause, PauseKind, Signal, StepEntry, WaitEntry, WaitFor};
use serde_json::Value;

use super::alarms::time_after;
use super::cx::Cx;
use super::host::response;
use super::step::{Kind, Step};
use super::waiting::decision_in;
use crate::definition::MAX_WAIT;

impl Cx {
    /// Asks a person, and waits. The run can pause here and its process end.
    ///
    /// # Errors
    /// When the store fails, or this is not the question that was recorded here.
    pub async fn ask(&mut self, question: impl Into<Question>) -> Result<Response, Error> {
        let Question { text, schema, .. } = question.into();
        let text: Arc<str> = self.scope.secrets().mask(&text).into();
        let pause = |step: &Step| {
            let mut pause = step.pause(PauseKind::Question);
            pause.question = Some(text.to_string());
            pause.schema = schema;
            Ok(pause)
        };
        let (resolution, _) = self.wait(WaitFor::Answer(text.clone()), pause).await?;
        Ok(response(decision_in(resolution)))
    }

    /// Waits for so long, counted from the first time that the run came here. Unless that is within
    /// a minute the run pauses, and holds no task until it is
    /// [resumed](crate::Swarm::supervise). A replay does not wait.
    ///
    /// # Errors
    /// `INVALID` for over 10 years; else as [`ask`](Self::ask).
    pub async fn sleep(&mut self, duration: Duration) -> Result<(), Error> {
        self.wait(WaitFor::Time, |step| step.timer(duration)).await.map(drop)
    }

    /// Waits for a [signal](korch_journal::store::Runs::signal) of this name, as
    /// [`sleep`](Self::sleep) does for a time, and gives its value; `None` if the timeout came first.
    /// One that was sent early is taken at once.
    ///
    /// # Errors
    /// `INVALID` for a name that no signal can have; else as `sleep`.
    pub async fn wait_for(
        &mut self,
        signal: &str,
        timeout: impl Into<Option<Duration>>,
    ) -> Result<Option<Value>, Error> {
        let (signal, timeout) = (self.scope.secrets().mask(signal).into_owned(), timeout.into());
        let target = WaitFor::Signal(signal.as_str().into());
        let (resolution, value) =
            self.wait(target, |step| step.signal_wait(&signal, timeout)).await?;
        Ok((resolution == Resolution::Signalled).then_some(value))
    }

    /// Raises the pause unless the journal has it, and gives its end with what that brought.
    async fn wait(
        &mut self,
        target: WaitFor,
        pause: impl FnOnce(&Step) -> Result<Pause, Error>,
    ) -> Result<(Resolution, Value), Error> {
        let step = self.next_step();
        // Before the step begins, so that a mistake is the same in each resume and replay.
        let new = pause(&step)?;
        step.begin(Kind::Wait(&target), || StepEntry::Wait(WaitEntry::Requested(target.clone())))?;
        let Some(StepState::Wait(wait)) = step.state() else {
            return Err(step.divergence("the journal lacks this wait"));
        };
        let pause = wait.pause.unwrap_or_else(|| step.raise(new));
        let resolution = step.end_of(&pause).await?;
        let value = match response(decision_in(resolution.clone())) {
            Response::Answered(answer) => answer.into(),
            _ => step.signal_of(&pause, &resolution).map(|it| it.value.clone()).unwrap_or_default(),
        };
        if wait.value.is_none() {
            if resolution == Resolution::Signalled && !value.is_null() {
                self.scope.read_outside("wait_for", step.number());
            }
            step.record(StepEntry::Wait(WaitEntry::Finished(value.clone().into())));
            step.commit().await?;
        }
        Ok((resolution, value))
    }
}

impl Step {
    pub(super) fn timer(&self, duration: Duration) -> Result<Pause, Error> {
        let mut pause = self.pause(PauseKind::Timer);
        pause.until = Some(self.deadline(duration, None)?);
        Ok(pause)
    }

    pub(super) fn signal_wait(
        &self,
        name: &str,
        timeout: Option<Duration>,
    ) -> Result<Pause, Error> {
        check_id("signal's name", name)?;
        let mut pause = self.pause(PauseKind::Signal);
        pause.until = timeout.map(|it| self.deadline(it, Some(name))).transpose()?;
        pause.signal_number = self.scope.journal().state().next_signal(name);
        pause.signal = Some(name.into());
        Ok(pause)
    }

    /// The signal that has ended a pause, if one has.
    pub(super) fn signal_of(&self, pause: &Pause, end: &Resolution) -> Option<Arc<Signal>> {
        let name = pause.signal.as_ref().filter(|_| *end == Resolution::Signalled)?;
        self.scope.journal().state().signal(name, pause.signal_number).cloned()
    }

    fn deadline(&self, wait: Duration, signal: Option<&str>) -> Result<u64, Error> {
        if wait > MAX_WAIT {
            let wait = HumanDuration(wait);
            return Err(Error::invalid(format!("a wait of {wait} is over the limit of 10 years")));
        }
        Ok(time_after(self.scope.run().time_to_wait(wait, signal)))
    }
}
