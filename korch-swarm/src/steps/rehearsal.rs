//! A run whose models are live and whose side effects are not.
//!
//! A run's first record says whether it is one, and each place where the runtime hands work to a
//! program's code asks that record. So it holds in any process, and for any tool.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{CallContext, Error, RunValues, ToolError, ToolOutput};
use korch_journal::Repeat;
use serde_json::Value;

use super::call::{Call, Handling};
use super::run::RunContext;
use crate::definition::Tool;

/// How the error of a call or a step ends that a [`StandIn`] had no answer for.
pub const NO_ANSWER: &str = "it was not run, because this is a test that has no result for it";

/// Answers in place of the tools and steps of a [rehearsal](crate::Launch::rehearse).
pub trait StandIn: Send + Sync + 'static {
    /// The result of a call that has passed hooks, permissions and approval. With `None` a read-only
    /// tool runs, and any other call fails with [`NO_ANSWER`].
    fn call(
        &self,
        call: &CallContext,
        tool: &str,
        args: &Value,
    ) -> Option<Result<ToolOutput, ToolError>>;

    /// The value of a [step](crate::Cx::step) or an [`FnAgent`](crate::FnAgent). With `None` it
    /// fails with [`NO_ANSWER`].
    fn step(&self, _name: &str) -> Option<Result<Value, ToolError>> {
        None
    }

    /// Whether the step of this name changes nothing, and is to run as it is.
    fn is_pure(&self, _step: &str) -> bool {
        false
    }

    /// Whether the run will be sent a signal of this name once it rests. If not, the timeout of a
    /// wait for it passes at once.
    fn will_signal(&self, _name: &str) -> bool {
        false
    }
}

/// A run's stand-in, among its values. No program can name the type.
pub(crate) struct Cast(pub Arc<dyn StandIn>);

/// Checks that a run is given a stand-in if it is a rehearsal, and only then.
pub(crate) fn check_cast(run: &str, is_rehearsal: bool, values: &RunValues) -> Result<(), Error> {
    let why = match (is_rehearsal, values.get::<Cast>().is_some()) {
        (true, false) => "is a rehearsal, such as an eval's, so nothing goes on from it for real",
        (false, true) => "is a real one, so it cannot go on as a rehearsal",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("run {run} {why}")))
}

impl RunContext {
    fn stand_in(&self) -> Option<&dyn StandIn> {
        self.values.get::<Cast>().map(|cast| &*cast.0)
    }

    /// What takes the place of a step of an agent's own code. `None` if that is to run.
    pub(super) fn rehearse_step(
        &self,
        name: &str,
        repeat: Repeat,
    ) -> Option<Result<Value, ToolError>> {
        if !self.is_rehearsal
            || repeat == Repeat::ReadOnly
            || self.stand_in().is_some_and(|it| it.is_pure(name))
        {
            return None;
        }
        let answer = self.stand_in().and_then(|it| it.step(name));
        answer.or_else(|| Some(Err(ToolError::new(NO_ANSWER))))
    }

    /// How long a wait lasts that is to last this long at most. In a rehearsal no time passes.
    pub(super) fn time_to_wait(&self, limit: Duration, signal: Option<&str>) -> Duration {
        let will_come =
            || self.stand_in().zip(signal).is_some_and(|(it, name)| it.will_signal(name));
        if self.is_rehearsal && !will_come() { Duration::ZERO } else { limit }
    }
}

impl Call<'_> {
    /// What takes the place of the call, with the context that it had. `None` if its tool is to run.
    pub(super) fn rehearse(
        &self,
        args: &Value,
        handling: &Handling,
    ) -> Option<(CallContext, Result<ToolOutput, ToolError>)> {
        let (run, tool) = (self.step.scope.run(), self.tool());
        // korch's own tools act on the journal alone.
        if !run.is_rehearsal || tool.is_some_and(|tool| tool.is_optional && !tool.is_in_client()) {
            return None;
        }
        let context = self.work_context(Self::work(handling));
        let answer = run.stand_in().and_then(|it| it.call(&context, &self.call.name, args));
        let refusal = || tool.is_none_or(Tool::may_change).then(|| Err(ToolError::new(NO_ANSWER)));
        Some((context, answer.or_else(refusal)?))
    }
}
