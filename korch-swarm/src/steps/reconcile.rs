//! Doubts that settle themselves: a call's result has come after all, or its tool looks up whether
//! it took effect.

use korch_core::{CallContext, Error, Reconciled, ToolError, ToolOutput, json_equal};
use korch_journal::state::ToolStep;
use korch_journal::{EarlierCall, StepKey, ToolEntry};
use serde_json::Value;

use super::call::{Call, Handling, rejected};
use super::later::given_result;
use crate::definition::{Action, Tool};

impl Call<'_> {
    async fn look_up_effect(&self, context: CallContext, args: Value) -> Reconciled {
        let Some(Tool { action: Action::Connector(connector), .. }) = self.tool() else {
            return Reconciled::Unknown;
        };
        if self.step.scope.run().is_rehearsal {
            return Reconciled::Unknown;
        }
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

    /// What the result that has been given for an earlier call says, if there is one.
    async fn late_result_of(&self, call: &EarlierCall) -> Option<Reconciled> {
        let (journal, key) = (self.step.scope.journal(), call.key.as_ref()?);
        let signal = match &call.run {
            None => journal.state().signal(key, 0).cloned(),
            Some(run) => {
                let _working = self.step.scope.activation.activity.work();
                journal.runs()?.state(run).await.ok()?.signal(key, 0).cloned()
            }
        };
        match given_result(&*signal?) {
            Ok(output) => Some(Reconciled::Done(output)),
            Err(error) => (!error.is_in_doubt()).then_some(Reconciled::NotDone),
        }
    }

    /// Those of these calls whose results have come.
    pub(super) async fn with_late_results(&self, calls: &[EarlierCall]) -> Vec<EarlierCall> {
        let mut ended = Vec::new();
        for call in calls {
            if matches!(self.late_result_of(call).await, Some(Reconciled::Done(_))) {
                ended.push(call.clone());
            }
        }
        ended
    }

    /// The calls of this tool that turned out to have taken effect after this one was chosen.
    pub(super) fn unheard_of(&self, state: &ToolStep) -> Vec<EarlierCall> {
        let chosen = StepKey(self.step.key.0.clone(), self.chosen_at(state));
        self.step.scope.journal().state().found_since(&self.call.name, &chosen)
    }

    async fn end_of_earlier(&self, state: &ToolStep, call: &EarlierCall) -> Reconciled {
        if let Some(result) = &call.result
            && self.unheard_of(state).contains(call)
        {
            return Reconciled::done(result.clone());
        }
        if let Some(found) = self.late_result_of(call).await {
            return found;
        }
        match call.key.clone().zip(call.args.clone()) {
            Some((key, args)) => self.look_up_effect(self.context_with_key(key), args).await,
            None => Reconciled::Unknown,
        }
    }

    /// What came of a call that has just failed in doubt, as far as anybody can tell.
    pub(super) async fn reconcile_failure(
        &self,
        error: ToolError,
    ) -> Result<ToolOutput, ToolError> {
        let working = self.step.scope.activation.activity.work();
        self.step.scope.run().read_inbox().await;
        drop(working);
        if let Some(signal) = self.late_result() {
            return given_result(&signal);
        }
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
        let found = match self.step.scope.run().is_rehearsal {
            true => Reconciled::NotDone,
            false => self.look_up_effect(self.context(), args.clone()).await,
        };
        match found {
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
            match self.end_of_earlier(state, &call).await {
                Reconciled::NotDone => self.record(ToolEntry::Settled(call.into())),
                Reconciled::Done(output) if output.pending.is_none() => {
                    self.answer_with_earlier(state, args, call, output);
                    return Ok(true);
                }
                _ => earlier.push(call),
            }
        }
        Ok(false)
    }

    fn answer_with_earlier(
        &self,
        state: &ToolStep,
        args: &Value,
        call: EarlierCall,
        output: ToolOutput,
    ) {
        let then = call.args.clone().unwrap_or_default();
        let handling = Handling { edited: None, ..self.handling(state, &then) };
        let mut outcome = self.outcome(Ok(output), &handling);
        self.record(ToolEntry::Settled(call.clone().into()));
        if !json_equal(&then, args) {
            let result = outcome.result.content.text.clone();
            outcome = self.outcome(Err(already_done(&then, &result)), &handling);
            // It may yet be repeated: by a call of the same reply, or by an agent that is not told.
            let run = call.run.clone().or_else(|| Some(self.step.scope.journal().id().clone()));
            let mut found = call;
            (found.run, found.key, found.result) = (run, None, Some(result));
            self.record(ToolEntry::Found(found.into()));
        }
        self.record_outcome(outcome, handling);
    }
}

fn already_done(args: &Value, result: &str) -> ToolError {
    rejected(format!(
        "this call was not made, because your earlier one with {args} did take effect. If you want this one too, make it again. The earlier result: {result}"
    ))
}
