//! The one path of a tool call. After approval nothing changes the arguments.

use std::time::Duration;

use futures::future::BoxFuture;
use korch_core::{Error, Message};
use korch_journal::state::{ToolPhase, ToolStep};
use korch_journal::{PauseKind, Repeat, ToolOutcome};

use super::call::{Call, Handling, Stopped, rejected};
use super::invocation::Attempt;
use super::present::AT_ONCE;
use super::stage::{Stage, doubt_note};
use crate::definition::Tool;

impl Call<'_> {
    /// Takes the call from wherever the journal has it to the result that the model reads: look-up,
    /// hooks, validation, permissions, approval, the call, masking, hooks, review.
    pub async fn make(&mut self, history: &[Message]) -> Result<ToolOutcome, Error> {
        if let Some(checked) = self.check_guard() {
            checked.await?;
        }
        loop {
            if let Some(outcome) = self.advance(history).await? {
                return Ok(outcome);
            }
        }
    }

    /// Takes the call through its next stage, or gives its result if it has none left.
    //
    // The rare stages are boxed, so that the future stays small (`fanout_10000`).
    pub async fn advance(&mut self, history: &[Message]) -> Result<Option<ToolOutcome>, Error> {
        let state = self.state()?;
        if self.has_child() && state.phase.outcome().is_some() {
            self.revisit_child(&state).await?;
        }
        let early = self.early.take().filter(|_| matches!(state.phase, ToolPhase::New));
        let stage = match &state.phase {
            ToolPhase::New => self.admit(&state, history).await,
            ToolPhase::AwaitingApproval => Box::pin(self.await_approval(&state)).await,
            ToolPhase::Started | ToolPhase::CutOff => Box::pin(self.retry(&state, history)).await,
            ToolPhase::Waiting(pause) => recorded(Box::pin(self.await_result(&state, pause)).await),
            ToolPhase::Held { outcome, review } => {
                recorded(Box::pin(self.screen_result(&state, outcome, *review)).await)
            }
            ToolPhase::AwaitingReview(review) => {
                recorded(Box::pin(self.await_review(&review.0, &review.1)).await)
            }
            ToolPhase::Done(outcome) => {
                return self.step.commit().await.map(|()| Some(outcome.clone()));
            }
        };
        match stage {
            Ok(Some(cleared)) if self.step.holds_up_pauses() => {
                // A delegate or a script can come to rest at once.
                let delay = if self.has_child() { Duration::ZERO } else { AT_ONCE };
                self.step.ahead_of_pauses(delay, self.run(cleared, early)).await?;
            }
            Ok(Some(cleared)) => self.run(cleared, early).await?,
            Ok(None) => {}
            Err(stopped) => self.stop(&state, stopped)?,
        }
        Ok(None)
    }

    /// Raises the pause that a new call needs, so that all the calls of a reply ask at once.
    pub async fn ask_ahead(&mut self, history: &[Message]) -> Result<(), Error> {
        let state = self.state()?;
        self.admit(&state, history).await.map(drop).or_else(|stopped| self.stop(&state, stopped))
    }

    fn stop(&self, state: &ToolStep, stopped: Stopped) -> Result<(), Error> {
        let is_blocked = matches!(stopped, Stopped::Blocked(_));
        let mut refusal = match stopped {
            Stopped::Refused(refusal) => refusal,
            Stopped::Blocked(why) => rejected(why),
            Stopped::Failed(error) => return Err(error),
        };
        refusal.message += doubt_note(state);
        let handling = Handling::default();
        let mut outcome = self.outcome(Err(refusal), &handling);
        if is_blocked {
            outcome.effects_mut().is_blocked = true;
        }
        self.record_outcome(outcome, handling);
        Ok(())
    }

    /// Goes on with a call that began and has no end.
    async fn retry(&mut self, state: &ToolStep, history: &[Message]) -> Stage {
        if let Some(tool) = self.tool().filter(|_| self.has_child()) {
            let work = self.run_built_in(state, &tool.action, self.arguments(state)?);
            return recorded(self.step.ahead_of_pauses(Duration::ZERO, work).await);
        }
        self.step.check_live()?;
        let child = self.step.scope.path.child(self.step.number());
        let has_delegated =
            self.step.scope.journal().state().conversation(child.as_str()).is_some();
        if state.tried != Some(Repeat::ReadOnly) || has_delegated {
            self.require_tool()?;
        }
        if self.late_result().is_some() {
            self.raise_pending(state, Duration::MAX);
            return Ok(None);
        }
        if let Some((tool, connector, handle)) = self.rejoinable(state) {
            self.step.unless_stopping().await;
            let handling = self.handling(state, &self.arguments(state)?);
            let repeat = state.tried.unwrap_or(tool.repeat());
            let work = self.carry_out(connector, repeat, Attempt::Rejoin(handle), handling);
            return recorded(self.step.ahead_of_pauses(AT_ONCE, work).await);
        }
        if [state.tried, self.tool().map(Tool::repeat)].contains(&Some(Repeat::Unsafe)) {
            let args = self.arguments(state)?;
            if !self.reconcile_own(state, args.clone()).await {
                let mut pause = self.approval_pause(PauseKind::InDoubt, args);
                // It may have handed out its key, and then its result ends the doubt.
                pause.signal = Some(self.step.idempotency_key());
                self.step.raise(pause);
            }
            return Ok(None);
        }
        match state.approval {
            Some(_) => self.await_approval(state).await,
            None => self.admit(state, history).await,
        }
    }

    /// Goes over the work of the delegates of a call whose result is recorded, if the journal lacks
    /// their outputs.
    fn revisit_child<'a>(&'a self, state: &'a ToolStep) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let child = self.step.scope.path.child(self.step.number());
            if self.step.scope.journal().state().conversation(child.as_str()).is_none() {
                return Ok(());
            }
            let args = self.arguments(state).unwrap_or_default();
            match self.delegate_agent() {
                Some(agent) => self.delegate(agent, &args).await.map(drop),
                None => self.revisit_script().await,
            }
        })
    }
}

fn recorded(stage: Result<(), Error>) -> Stage {
    Ok(stage.map(|()| None)?)
}
