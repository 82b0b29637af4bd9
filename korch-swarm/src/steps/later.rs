//! Calls whose result comes from outside: an answer, a time, a signal, or a pending call's result.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{Error, ErrorCode, HumanDuration, Response, ToolError, ToolOutput, Trust};
use korch_journal::state::{Resolution, ToolStep};
use korch_journal::{Pause, PauseKind, Repeat, Signal};
use serde::Deserialize;
use serde_json::Value;

use super::alarms::time_after;
use super::call::{Call, rejected};
use super::host::response;
use super::step::refusal;
use super::waiting::decision_in;
use crate::definition::{Action, MAX_WAIT, Tool};

pub(super) fn given_result(signal: &Signal) -> Result<ToolOutput, ToolError> {
    signal.as_result().map(Into::into).map_err(|(why, is_in_doubt)| {
        if is_in_doubt { ToolError::new(why).in_doubt() } else { ToolError::new(why) }
    })
}

impl Call<'_> {
    /// The pause of `ask_human`, `sleep` or `wait_for`.
    pub(super) fn wait_pause(&self, action: &Action, args: Value) -> Result<Pause, ToolError> {
        let text = |name: &str| args[name].as_str().unwrap_or_default();
        let duration = |name: &str| {
            let read = Option::<HumanDuration>::deserialize(&args[name]);
            read.map(|it| it.map(Duration::from)).map_err(Error::invalid)
        };
        let pause = match action {
            Action::Sleep => {
                duration("duration").and_then(|it| self.step.timer(it.unwrap_or_default()))
            }
            Action::WaitFor => {
                duration("timeout").and_then(|it| self.step.signal_wait(text("signal"), it))
            }
            _ => {
                let mut pause = self.step.pause(PauseKind::Question);
                pause.question = Some(text("question").into());
                Ok(pause)
            }
        };
        let mut pause = pause
            .map_err(|why| ToolError::with_code(ErrorCode::ToolInvalidArguments, why.message))?;
        pause.tool = Some(self.call.name.clone());
        pause.args = Some(args);
        Ok(pause)
    }

    /// Waits for the result of a call that has been made. It comes as a signal, named by the call's key.
    pub(super) fn raise_pending(&self, state: &ToolStep, timeout: Duration) {
        let mut pause = self.pause(PauseKind::Pending, self.arguments(state).ok());
        pause.signal = Some(self.step.idempotency_key());
        pause.for_client = self.tool().is_some_and(Tool::is_in_client);
        pause.until = (timeout <= MAX_WAIT).then(|| time_after(timeout));
        self.step.raise(pause);
    }

    /// The result that has been given for it, even if it never said that it is pending.
    pub(super) fn late_result(&self) -> Option<Arc<Signal>> {
        let key = self.step.idempotency_key();
        self.step.scope.journal().state().signal(&key, 0).cloned()
    }

    /// Waits for the end of a pause, which gives the call its result.
    pub(super) async fn await_result(&self, state: &ToolStep, pause: &Pause) -> Result<(), Error> {
        let resolution = self.step.end_of(pause).await?;
        self.step.check_live()?;
        let mut handling = self.handling(state, pause.args.as_ref().unwrap_or(&Value::Null));
        let signal = self.step.signal_of(pause, &resolution);
        if signal.as_ref().is_none_or(|signal| signal.value.is_null()) {
            handling.trust = Trust::Unknown;
        }
        let is_persons = matches!(resolution, Resolution::Decided(_) | Resolution::Withdrawn);
        let output = match (pause.kind, signal) {
            _ if is_persons => match response(decision_in(resolution)) {
                Response::Answered(answer) => Ok(answer.into()),
                Response::Declined(why) | Response::Unanswered(why)
                    if pause.kind == PauseKind::Pending =>
                {
                    Err(rejected(refusal(&why) + "; the call may have taken effect").in_doubt())
                }
                Response::Declined(why) | Response::Unanswered(why) => Err(rejected(refusal(&why))),
            },
            (PauseKind::Pending, Some(signal)) => given_result(&signal),
            (PauseKind::Pending, None) => Err(ToolError::with_code(
                ErrorCode::ToolTimeout,
                "its result did not come in time; the call may have taken effect",
            )),
            (_, Some(signal)) if signal.value.is_null() => Ok("The signal came.".into()),
            (_, Some(signal)) => Ok(signal.value.clone().into()),
            (PauseKind::Timer, None) => Ok("The time is up.".into()),
            (_, None) => Ok("The timeout passed, and no signal came.".into()),
        };
        let is_in_doubt = state.tried == Some(Repeat::Unsafe)
            && output.as_ref().is_err_and(ToolError::is_in_doubt);
        let mut outcome = if is_persons {
            self.outcome_from_person(output)
        } else {
            self.outcome(output, &handling)
        };
        if is_in_doubt {
            outcome.effects_mut().in_doubt = true;
        }
        self.record_outcome(outcome, handling);
        Ok(())
    }
}
