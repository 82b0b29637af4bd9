//! A call that has asked a person.

use std::time::Duration;

use korch_journal::state::{Resolution, ToolStep};
use korch_journal::{Decision, EarlierCall, PauseKind};
use serde_json::Value;

use super::call::{Call, Handling, rejected};
use super::stage::{Cleared, Stage, doubt_note};
use super::step::refusal;
use super::waiting::decision_in;

impl Call<'_> {
    /// Waits for a person, and checks again what they approved: much may have changed by then.
    pub(super) async fn await_approval(&mut self, state: &ToolStep) -> Stage {
        let lacks = || self.step.divergence("the journal lacks this call's pause");
        let pause = state.approval.as_ref().ok_or_else(lacks)?;
        let resolution = self.step.end_of(pause).await?;
        self.step.check_live()?;
        let is_answered = matches!(decision_in(resolution.clone()), Decision::Answer(_));
        if state.tried.is_some() && !is_answered && self.late_result().is_some() {
            self.raise_pending(state, Duration::MAX);
            return Ok(None);
        }
        if resolution == Resolution::Expired {
            return Err(rejected("nobody decided in time, so the call was not made").into());
        }
        let given = match decision_in(resolution) {
            Decision::Reject(reason) => {
                Some(self.outcome_from_person(Err(rejected(refusal(&reason) + doubt_note(state)))))
            }
            // An earlier result is the tool's word, though a person chose to use it again.
            Decision::Answer(text) if pause.earlier_result() == Some(&text) => {
                let args = pause.args.as_ref().unwrap_or(&Value::Null);
                Some(self.outcome(Ok(text.into()), &self.handling(state, args)))
            }
            Decision::Answer(text) => Some(self.outcome_from_person(Ok(text.into()))),
            _ => None,
        };
        if let Some(outcome) = given {
            self.record_outcome(outcome, Handling::default());
            return Ok(None);
        }

        self.refresh_tool();
        self.require_tool()?;
        let tool = self.look_up()?;
        let state = self.state()?;
        let mut args = self.arguments(&state)?;
        self.step.scope.secrets().mask_value(&mut args);
        let are_new = tool.spec.check(&mut args)?;
        // A schema that has changed meanwhile can convert them anew.
        let are_unseen = state.is_edited || (are_new && state.is_screened);
        if are_unseen && self.screen_call(args.clone()).await?.0.is_some() {
            return Err(rejected("a hook would change the arguments that a person gave").into());
        }
        self.objection(tool, &args)?;

        let is_other_tool = pause.schema.as_ref().is_some_and(|shown| *shown != tool.spec.schema)
            || pause.fingerprint.is_some_and(|shown| shown != tool.fingerprint());
        let has_changed =
            is_other_tool || (state.tried.is_none() && self.is_stale(pause, &args).await);
        let mut earlier = Vec::new();
        if state.tried.is_none() {
            earlier = self.earlier_calls(tool, &state, &args);
        }
        // One decision answers for one call of a fork's original, however many were alike.
        let is_foreign = |call: &EarlierCall| call.run.is_some();
        if pause.earlier.iter().any(is_foreign) && pause.args.as_ref() == Some(&args) {
            earlier.retain(|call| self.step.scope.journal().state().is_in_doubt(call));
        }
        // The person did not know of a result that has come since the pause was raised.
        let mut ended = self.with_late_results(&pause.earlier).await;
        for calls in [&mut ended, &mut earlier] {
            if !calls.is_empty() && self.reconcile_earlier(&state, &args, calls).await? {
                return Ok(None);
            }
        }
        if !has_changed && earlier.is_empty() {
            return Ok(Some(Cleared { args, are_new }));
        }
        if has_changed {
            earlier.extend(pause.earlier.iter().cloned());
        }
        let preview = self.preview(&args).await;
        let mut again = self.doubt_pause(args, earlier);
        again.preview = preview;
        if pause.kind == PauseKind::InDoubt {
            again.kind = pause.kind;
            again.signal.clone_from(&pause.signal);
        }
        let why = if is_other_tool {
            "the tool's schema, its description or its server has changed since this call was approved"
        } else {
            "what this call would do has changed since it asked"
        };
        again.can_allow = pause.can_allow && again.kind == PauseKind::Approval;
        again.reason = has_changed.then(|| why.into());
        self.step.raise(again);
        Ok(None)
    }
}
