//! Doubts that settle themselves: a tool looks up whether a call took effect.

use korch_core::{CallContext, Error, Reconciled, ToolError, ToolOutput, json_equal};
use korch_journal::state::ToolStep;
use korch_journal::{EarlierCall, ToolEntry};
use serde_json::Value;

use super::call::{Call, Handling, rejected};
use crate::definition::{Action, Tool};

impl Call<'_> {
    async fn look_up_effect(&self, context: CallContext, args: Value) -> Reconciled {
        let Some(Tool { action: Action::Connector(connector), .. }) = self.tool() else {
            return Reconciled::Unknown;
        };
        let _working = self.step.scope.activation.activity.work();
        match connector.look_up(context, args).await {
            Some(Ok(found)) => found,
            Some(Err(error)) => {
                let (tool, why) = (&self.call.name, error.message);
                self.step
                    .scope
                    .warn(format_args!("`{tool}` could not look up a call in doubt: {why}"));
                Reconciled::Unknown
            }
            None => Reconciled::Unknown,
        }
    }

    /// What came of a call that has just failed in doubt, as far as its tool can tell.
    pub(super) async fn reconcile_failure(
        &self,
        error: ToolError,
    ) -> Result<ToolOutput, ToolError> {
        let Some(args) = self.state().ok().and_then(|state| self.arguments(&state).ok()) else {
            return Err(error);
        };
        match self.look_up_effect(self.context(), args).await {
            Reconciled::Done(output) => Ok(output),
            Reconciled::NotDone => Err(ToolError::new(format!(
                "the call was cut off ({}), and is known to have had no effect",
                error.code
            ))),
            Reconciled::Unknown => Err(error),
        }
    }

    /// Settles a call that was cut off in an earlier process. False if its tool cannot tell.
    pub(super) async fn reconcile_own(&self, state: &ToolStep, args: Value) -> bool {
        match self.look_up_effect(self.context(), args.clone()).await {
            Reconciled::Done(output) => {
                self.record(ToolEntry::Reconciled(true));
                match output.pending {
                    Some(timeout) => self.raise_pending(state, timeout),
                    None => {
                        let handling = self.handling(state, &args);
                        self.record_outcome(self.outcome(Ok(output), &handling), handling);
                    }
                }
            }
            Reconciled::NotDone => self.record(ToolEntry::Reconciled(false)),
            Reconciled::Unknown => return false,
        }
        true
    }

    /// Settles the earlier calls that hold this one up, and leaves those that its tool cannot tell
    /// of. If one took effect, the model has not heard that: this call is not made, its result says
    /// so, and this returns true.
    pub(super) async fn reconcile_earlier(
        &self,
        state: &ToolStep,
        args: &Value,
        earlier: &mut Vec<EarlierCall>,
    ) -> Result<bool, Error> {
        self.step.commit().await?;
        for call in std::mem::take(earlier) {
            let found = match call.key.clone().zip(call.args.clone()) {
                Some((key, args)) => self.look_up_effect(self.context_with_key(key), args).await,
                None => Reconciled::Unknown,
            };
            match found {
                Reconciled::NotDone => self.record(ToolEntry::Settled(call.into())),
                Reconciled::Done(output) if output.pending.is_none() => {
                    let then = call.args.clone().unwrap_or_default();
                    let output = if json_equal(&then, args) {
                        Ok(output)
                    } else {
                        Err(already_done(&then, output))
                    };
                    let handling = Handling { edited: None, ..self.handling(state, &then) };
                    self.record_outcome(self.outcome(output, &handling), handling);
                    self.record(ToolEntry::Settled(call.into()));
                    return Ok(true);
                }
                _ => earlier.push(call),
            }
        }
        Ok(false)
    }
}

fn already_done(args: &Value, output: ToolOutput) -> ToolError {
    rejected(format!(
        "this call was not made, because your earlier one with {args} did take effect. If you want this one too, make it again. The earlier result: {}",
        output.into_content().text
    ))
}
