//! Whether a new call runs, is refused, or asks.

use korch_core::{Message, ToolError};
use korch_journal::state::ToolStep;
use korch_journal::{EarlierCall, Pause, PauseKind, Repeat, StepEntry, ToolEntry};
use serde_json::Value;

use super::call::{Call, Stopped};
use super::repeats;
use super::stage::{Cleared, Stage};
use crate::definition::{CallView, Permission, Tool};

/// What the permissions and the run's past say of a call.
pub(super) struct Findings {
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

impl Call<'_> {
    /// Look-up, hooks, validation and permissions.
    pub(super) async fn admit(&self, state: &ToolStep, history: &[Message]) -> Stage {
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
        let are_new = if needs_screening || state.is_screened {
            // To convert a value now would give the tool one that no hook has seen.
            tool.spec.validate(&args).map(|()| false)?
        } else {
            tool.spec.check(&mut args)?
        };
        let mut found = self.examine(tool, state, &args, history)?;
        found.reason = hooks_reason.or(found.reason);
        if !found.earlier.is_empty()
            && Box::pin(self.reconcile_earlier(state, &args, &mut found.earlier)).await?
        {
            return Ok(None);
        }
        if self.runs_unasked(tool, state, &found) {
            return Ok(Some(Cleared { args, are_new }));
        }
        let preview = Box::pin(self.preview(&args)).await;
        let can_allow = found.can_allow();
        let mut pause = self.doubt_pause(args, found.earlier);
        pause.preview = preview;
        pause.can_allow = can_allow;
        pause.reason = found.reason;
        self.explain(&mut pause, tool, found.permission, found.is_stuck);
        self.step.raise_after(screening, pause);
        Ok(None)
    }

    /// Judges a call with valid arguments. It records nothing.
    pub(super) fn examine(
        &self,
        tool: &Tool,
        state: &ToolStep,
        args: &Value,
        history: &[Message],
    ) -> Result<Findings, ToolError> {
        let permission = self.permission(tool, state, args)?;
        let is_first_try = state.tried.is_none();
        let earlier = if is_first_try { self.earlier_calls(tool, state, args) } else { Vec::new() };
        let is_stuck = is_first_try && tool.may_change() && repeats::is_stuck(history, self.call);
        Ok(Findings { permission, earlier, is_stuck, reason: self.reason_to_ask() })
    }

    pub(super) fn runs_unasked(&self, tool: &Tool, state: &ToolStep, found: &Findings) -> bool {
        found.can_allow() && (found.permission == Permission::Run || self.is_granted(tool, state))
    }

    /// The arguments if the hooks changed them, and their reason if they paused.
    pub(super) async fn screen_call(
        &self,
        args: Value,
    ) -> Result<(Option<Value>, Option<String>), Stopped> {
        let view = CallView::new(self.context(), &self.call.name, args);
        let shown = view.args.clone();
        let mut screened = self.step.screen(view).await?.map_err(Stopped::Blocked)?;
        self.step.scope.secrets().mask_value(&mut screened.view.args);
        let has_changed = screened.changed && screened.view.args != shown;
        Ok((has_changed.then_some(screened.view.args), screened.pause))
    }

    /// The calls that this one may repeat: those of its tool that are in doubt, whatever its hints
    /// say by now, or were when it was chosen; and the same call where that is known to have been made.
    pub(super) fn earlier_calls(
        &self,
        tool: &Tool,
        step: &ToolStep,
        args: &Value,
    ) -> Vec<EarlierCall> {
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
    pub(super) fn doubt_pause(&self, args: Value, earlier: Vec<EarlierCall>) -> Pause {
        let kind = if earlier.is_empty() { PauseKind::Approval } else { PauseKind::InDoubt };
        let mut pause = self.approval_pause(kind, args);
        pause.earlier = earlier;
        pause
    }
}
