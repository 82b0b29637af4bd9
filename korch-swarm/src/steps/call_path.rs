//! The one path of a tool call. After approval nothing changes the arguments.

use std::time::Duration;

use futures::future::BoxFuture;
use korch_core::{Connector, Error, Message, ToolError, ToolOutput, Trust};
use korch_journal::state::{Resolution, ToolPhase, ToolStep};
use korch_journal::{
    Decision, EarlierCall, Pause, PauseKind, Repeat, StepEntry, ToolEntry, ToolOutcome, now,
};
use serde_json::Value;
use tracing::Instrument;

use super::call::{Call, Handling, Stopped, rejected};
use super::early_read::EarlyRead;
use super::present::AT_ONCE;
use super::repeats;
use super::request::mark_failed;
use super::step::refusal;
use super::waiting::decision_in;
use crate::definition::{Action, CallView, Permission, Tool};

/// The arguments of a call that may run.
pub(super) struct Cleared {
    args: Value,
    /// Whether they differ from those that the journal has.
    are_new: bool,
}

/// What validation, the permissions and the run's past say of a call.
pub(super) struct Findings {
    pub args: Value,
    are_new: bool,
    permission: Permission,
    /// The calls that it may repeat.
    earlier: Vec<EarlierCall>,
    is_stuck: bool,
    /// Why a hook or its tool has it ask.
    reason: Option<String>,
}

impl Findings {
    /// Whether only the rules could have it ask, and a person could lift that for good.
    fn can_allow(&self) -> bool {
        self.reason.is_none()
            && self.earlier.is_empty()
            && !self.is_stuck
            && self.permission != Permission::Unclear
    }
}

enum Attempt {
    /// The record of its start, its arguments, and its function if that has started early.
    Call(ToolEntry, Value, Option<Box<EarlyRead>>),
    /// The handle that it has kept.
    Rejoin(Value),
}

/// Each stage records how far it took the call, or clears it to run.
type Stage = Result<Option<Cleared>, Stopped>;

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

    /// Look-up, hooks, validation and permissions.
    async fn admit(&self, state: &ToolStep, history: &[Message]) -> Stage {
        self.step.check_live()?;
        let tool = self.look_up()?;
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone().into());
        }
        let mut args = self.arguments(state)?;
        let (mut hooks_reason, mut screening) = (None, None);
        let needs_screening = !state.is_screened && !self.step.scope.swarm().hooks.is_empty();
        if needs_screening {
            // Arguments with no reading go on as they are, since a hook may complete them.
            let are_converted = tool.spec.check(&mut args).unwrap_or(false);
            let (changed, reason) = Box::pin(self.screen_call(args.clone())).await?;
            let are_new = are_converted || changed.is_some();
            (args, hooks_reason) = (changed.unwrap_or(args), reason);
            let entry = ToolEntry::Screened(are_new.then(|| args.clone().into()));
            match hooks_reason {
                // Stored without its pause, it would tell a resume that the hooks let the call through.
                Some(_) => screening = Some(StepEntry::Tool(entry)),
                None => self.record(entry),
            }
        }
        if needs_screening || state.is_screened {
            // To convert a value now would give the tool one that no hook has seen.
            tool.spec.validate(&args)?;
        }
        let mut found = self.examine(tool, state, args, history)?;
        found.reason = hooks_reason.or(found.reason);
        if !found.earlier.is_empty()
            && Box::pin(self.reconcile_earlier(state, &found.args, &mut found.earlier)).await?
        {
            return Ok(None);
        }
        if self.runs_unasked(tool, state, &found) {
            return Ok(Some(Cleared { args: found.args, are_new: found.are_new }));
        }
        let preview = Box::pin(self.preview(&found.args)).await;
        let can_allow = found.can_allow();
        let mut pause = self.doubt_pause(found.args, found.earlier);
        pause.preview = preview;
        pause.can_allow = can_allow;
        pause.reason = found.reason;
        self.explain(&mut pause, tool, found.permission, found.is_stuck);
        self.step.raise_after(screening, pause);
        Ok(None)
    }

    /// Validation and permissions. It records nothing.
    pub(super) fn examine(
        &self,
        tool: &Tool,
        state: &ToolStep,
        mut args: Value,
        history: &[Message],
    ) -> Result<Findings, ToolError> {
        let are_new = tool.spec.check(&mut args)?;
        let permission = self.permission(tool, state, &args)?;
        let is_first_try = state.tried.is_none();
        let earlier =
            if is_first_try { self.earlier_calls(tool, state, &args) } else { Vec::new() };
        let is_stuck = is_first_try && tool.may_change() && repeats::is_stuck(history, self.call);
        Ok(Findings { args, are_new, permission, earlier, is_stuck, reason: self.reason_to_ask() })
    }

    pub(super) fn runs_unasked(&self, tool: &Tool, state: &ToolStep, found: &Findings) -> bool {
        found.can_allow() && (found.permission == Permission::Run || self.is_granted(tool, state))
    }

    /// The arguments if the hooks changed them, and their reason if they paused.
    async fn screen_call(&self, args: Value) -> Result<(Option<Value>, Option<String>), Stopped> {
        let view = CallView::new(self.context(), &self.call.name, args);
        let shown = view.args.clone();
        let mut screened = self.step.screen(view).await?.map_err(Stopped::Blocked)?;
        self.step.scope.secrets().mask_value(&mut screened.view.args);
        let has_changed = screened.changed && screened.view.args != shown;
        Ok((has_changed.then_some(screened.view.args), screened.pause))
    }

    /// The calls that this one may repeat: those of its tool that are in doubt, whatever its hints
    /// say by now, or were when it was chosen; and the same call where that is known to have been made.
    fn earlier_calls(&self, tool: &Tool, step: &ToolStep, args: &Value) -> Vec<EarlierCall> {
        let (key, name) = (&self.step.key, &self.call.name);
        if tool.repeat() != Repeat::Unsafe {
            return self.step.scope.journal().state().doubts_about(name, args, &key.0);
        }
        let mut earlier = self.unheard_of(step);
        let state = self.step.scope.journal().state();
        if let Some(same) = state.made_by_original(key, name, Some(args)) {
            earlier.retain(|call| call != same);
            earlier.insert(0, same.clone());
        }
        earlier.splice(..0, state.doubts_about(name, args, &key.0));
        earlier
    }

    /// An approval, which is one of doubt if there are earlier calls.
    fn doubt_pause(&self, args: Value, earlier: Vec<EarlierCall>) -> Pause {
        let kind = if earlier.is_empty() { PauseKind::Approval } else { PauseKind::InDoubt };
        let mut pause = self.approval_pause(kind, args);
        pause.earlier = earlier;
        pause
    }

    /// Waits for a person, and checks again what they approved: much may have changed by then.
    async fn await_approval(&mut self, state: &ToolStep) -> Stage {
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

    /// The rate limit, the call and masking.
    async fn run(
        &self,
        Cleared { args, are_new }: Cleared,
        early: Option<Box<EarlyRead>>,
    ) -> Result<(), Error> {
        let Some(tool) = self.tool() else { return self.require_tool() };
        let early = early.filter(|read| read.is(&self.call.name, &args));
        if let Action::Connector(connector) = &tool.action
            && connector.pacer().is_some()
            && early.is_none()
            && !(self.step.scope.run().is_rehearsal && tool.may_change())
        {
            Box::pin(self.wait_for_rate_limit(connector)).await?;
        }
        self.step.unless_stopping().await;
        self.step.check_live()?;
        let handling = self.handling(&self.state()?, &args);
        let started = ToolEntry::Started {
            reveals: !handling.masks_credentials,
            repeat: tool.repeat(),
            args: are_new.then(|| args.clone().into()),
        };
        let Action::Connector(connector) = &tool.action else {
            self.record(started);
            return Box::pin(async { self.run_built_in(&self.state()?, &tool.action, args).await })
                .await;
        };
        let attempt = Attempt::Call(started, args, early);
        self.carry_out(connector, tool.repeat(), attempt, handling).await
    }

    /// Runs the tool's function between the records of its start and its end.
    async fn carry_out(
        &self,
        connector: &Connector,
        repeat: Repeat,
        attempt: Attempt,
        mut handling: Handling,
    ) -> Result<(), Error> {
        let (started, input, mut early, is_rejoin) = match attempt {
            Attempt::Call(started, args, early) => (started, args, early, false),
            Attempt::Rejoin(handle) => (ToolEntry::Rejoined, handle, None, true),
        };
        let running = if repeat == Repeat::ReadOnly {
            self.record(started);
            None
        } else {
            Some(self.step.start(StepEntry::Tool(started), StepEntry::Tool(ToolEntry::Abandoned)))
        };
        let began = now();
        let may_begin = self.step.may_begin().await? || is_rejoin;
        // One that has stopped since the call was cleared has used up the call's turn.
        if may_begin && early.take_if(|read| !read.release()).is_some() {
            Box::pin(self.wait_for_rate_limit(connector)).await?;
        }
        let output = match may_begin {
            true => {
                self.invoke(connector, input, early.as_deref_mut(), is_rejoin, &mut handling).await
            }
            false => Some(Err(rejected("the run was cancelled, so the call was not made"))),
        };
        let Some(mut output) = output else {
            drop(running);
            self.step.unless_stopping().await;
            return Ok(());
        };
        let is_in_doubt = |error: &ToolError| repeat == Repeat::Unsafe && error.is_in_doubt();
        if let Some(error) = output.as_ref().err().filter(|error| is_in_doubt(error)) {
            output = Box::pin(self.reconcile_failure(error.clone())).await;
        }
        if let Some(timeout) = output.as_ref().ok().and_then(|output| output.pending) {
            self.raise_pending(&self.state()?, timeout);
        } else {
            let is_in_doubt = output.as_ref().is_err_and(is_in_doubt);
            let mut outcome = self.outcome(output, &handling);
            outcome.ms = early.and_then(|read| read.ms).unwrap_or(now().saturating_sub(began));
            if is_in_doubt {
                outcome.effects_mut().in_doubt = true;
            }
            self.record_outcome(outcome, handling);
        }
        if let Some(running) = running {
            running.end();
        }
        Ok(())
    }

    async fn wait_for_rate_limit(&self, connector: &Connector) -> Result<(), Error> {
        self.step.commit().await?;
        let _working = self.step.scope.activation.activity.work();
        if let Some(pacer) = connector.pacer() {
            pacer.wait().await;
        }
        Ok(())
    }

    /// `None` if the call is left for a resume to rejoin.
    async fn invoke(
        &self,
        connector: &Connector,
        input: Value,
        early: Option<&mut EarlyRead>,
        is_rejoin: bool,
        handling: &mut Handling,
    ) -> Option<Result<ToolOutput, ToolError>> {
        let span = early.as_ref().map_or_else(|| self.span(), |read| read.span.clone());
        let _working = self.step.scope.activation.activity.work();
        let (context, output) = if let Some(read) = early {
            span.record("gen_ai.tool.call.id", &self.call.id);
            let (context, kept) = (read.context.clone(), read.handle_kept.clone());
            Box::pin(self.attend(connector, context, &kept, read.output())).await?
        } else if let Some(answered) = self.rehearse(&input, handling) {
            answered
        } else if connector.can_rejoin() {
            let work = Box::pin(self.invoke_remote(connector, input, is_rejoin, handling));
            work.instrument(span.clone()).await?
        } else {
            let context = self.work_context(Self::work(handling));
            let output = connector.invoke(context.clone(), input).instrument(span.clone()).await;
            (context, output)
        };
        // It may pass on what an untrusted model wrote, so nothing in it counts as trusted or seen.
        if context.has_read_outside() && handling.trust == Trust::Trusted {
            handling.trust = Trust::Unknown;
        }
        Some(output.inspect_err(|error| mark_failed(&span, error.code)))
    }
}

fn recorded(stage: Result<(), Error>) -> Stage {
    Ok(stage.map(|()| None)?)
}

/// What the model has to know of a call that is not made after all.
fn doubt_note(state: &ToolStep) -> &'static str {
    let repeats_another = state.approval.as_ref().is_some_and(|pause| !pause.earlier.is_empty());
    if state.took_effect || repeats_another { "; an earlier try may have taken effect" } else { "" }
}
