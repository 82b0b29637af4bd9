//! One tool call: what the journal has of it, and how its results and pauses are recorded.

use std::borrow::Cow;
use std::sync::Arc;

use korch_core::{
    CallContext, Error, ErrorCode, ToolCall, ToolError, ToolOutput, ToolResult, Trust,
    mask_credentials,
};
use korch_journal::state::{StepState, ToolStep};
use korch_journal::{
    CallEffects, CallSource, Digest, OutsideText, Pause, PauseKind, StepEntry, ToolEntry,
    ToolOutcome,
};
use serde_json::Value;
use tracing::field::Empty;
use tracing::{Span, info_span};

use super::alarms::time_after;
use super::early_read::EarlyRead;
use super::host::Work;
use super::step::Step;
use super::truncate::{cut_result, keep_ends};
use crate::definition::{Action, Tool};

const MAX_FILES: usize = 20;
/// How much of a result is kept for `read_result`.
const MAX_WHOLE_BYTES: usize = 16 << 20;
/// However low the limit, a failure keeps its code, and its warning that the call may have run.
const MIN_ERROR_BYTES: usize = 200;

pub(super) struct Call<'a> {
    pub step: Step,
    pub call: &'a ToolCall,
    /// Its tool's place among the scope's.
    position: Option<usize>,
    /// Why it is not to be made, whatever its tool and arguments.
    pub refusal: Option<ToolError>,
    /// Whether a script reads its result, and no model.
    pub is_scripted: bool,
    /// Whether its reply is still streaming, so that the journal has neither.
    pub is_foreseen: bool,
    /// The read that was started in its place while its reply was streaming.
    pub early: Option<Box<EarlyRead>>,
}

/// Why a call goes no further along its path.
pub(super) enum Stopped {
    /// This is its result, and the run goes on.
    Refused(ToolError),
    /// The same, by a hook's word.
    Blocked(String),
    /// Its agent cannot go on.
    Failed(Error),
}

impl From<ToolError> for Stopped {
    fn from(error: ToolError) -> Self {
        Self::Refused(error)
    }
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What the permissions say is to be done with a call's result.
#[derive(Default)]
pub(super) struct Handling {
    pub review: bool,
    pub masks_credentials: bool,
    pub trust: Trust,
    /// The arguments, if a person gave them.
    pub edited: Option<Box<Value>>,
}

pub(super) fn rejected(why: impl std::fmt::Display) -> ToolError {
    ToolError::with_code(ErrorCode::ToolRejected, why)
}

impl<'a> Call<'a> {
    pub fn new(step: Step, call: &'a ToolCall) -> Self {
        let position = step.scope.tools().position(&call.name);
        Self {
            position,
            step,
            call,
            refusal: None,
            is_scripted: false,
            is_foreseen: false,
            early: None,
        }
    }

    pub fn state(&self) -> Result<ToolStep, Error> {
        match self.step.state() {
            Some(StepState::Tool(tool)) => Ok(tool),
            _ => Err(self.step.divergence("the journal lacks this call")),
        }
    }

    /// The step at which the call was chosen. What has been read since cannot have steered it.
    pub fn chosen_at(&self, state: &ToolStep) -> u32 {
        match state.call {
            CallSource::Reply(reply, _) => reply,
            CallSource::Direct(_) => self.step.number(),
        }
    }

    pub fn tool(&self) -> Option<&Tool> {
        self.step.scope.tools().usable.get(self.position?)
    }

    /// The tool, if the agent mounts it and no rule hides it.
    pub fn look_up(&self) -> Result<&Tool, ToolError> {
        self.tool().ok_or_else(|| self.step.scope.tools().refusal(&self.call.name))
    }

    /// Takes the tool as it is now, after a wait in which its server may have changed it.
    pub fn refresh_tool(&mut self) {
        if let Some(scope) = self.step.scope.refreshed() {
            self.position = scope.tools().position(&self.call.name);
            self.step.scope = scope;
        }
    }

    /// A call that a person has approved, or that may have run, must not be answered for a tool
    /// that is only missing for now.
    pub fn require_tool(&self) -> Result<(), Error> {
        let name = &self.call.name;
        if self.step.scope.tools().exists(name) {
            return Ok(());
        }
        let why = format!(
            "agent `{}` has an approved or unfinished call to `{name}`, and that tool is not there now: bring it back and resume",
            self.step.scope.agent().id
        );
        Err(Error::new(ErrorCode::ToolNotFound, why))
    }

    pub fn context(&self) -> CallContext {
        self.step.context(self.position)
    }

    /// The context of the tool's own function.
    pub fn work_context(&self, work: Work) -> CallContext {
        self.step.work_context(self.position, work)
    }

    pub fn work(handling: &Handling) -> Work {
        Work {
            is_open_world: handling.trust == Trust::Untrusted,
            edited: handling.edited.as_ref().map(Digest::of),
            ..Work::default()
        }
    }

    /// The context in which its tool looks up the call of this idempotency key.
    pub fn context_with_key(&self, key: String) -> CallContext {
        self.step.context_at(self.step.number(), self.position, Some(key))
    }

    /// The arguments that the call has by now: the model's, the hooks', or a person's.
    pub fn arguments(&self, state: &ToolStep) -> Result<Value, ToolError> {
        match &state.args {
            Some(args) => Ok(Value::clone(args)),
            None => self
                .call
                .arguments
                .parse()
                .map_err(|why| ToolError::with_code(ErrorCode::ToolInvalidArguments, why)),
        }
    }

    pub fn handling(&self, state: &ToolStep, args: &Value) -> Handling {
        let Some(tool) = self.tool() else { return Handling::default() };
        let gate = &self.step.scope.swarm().gate;
        Handling {
            review: gate.reviews(&tool.spec, args),
            masks_credentials: !gate.reveals(&tool.spec, args),
            trust: match tool.action {
                // A client chooses its tools' names, so it could pick one that a rule trusts.
                _ if tool.is_in_client() => Trust::Untrusted,
                Action::Connector(_) | Action::WaitFor if gate.trusts(&tool.spec, args) => {
                    Trust::Trusted
                }
                Action::Connector(_) if !tool.spec.hints.is_open_world() => Trust::Trusted,
                Action::Connector(_) | Action::WaitFor => Trust::Untrusted,
                // The runtime's own words, or a model's.
                _ => Trust::Unknown,
            },
            edited: state.is_edited.then(|| args.clone().into()),
        }
    }

    /// The span of its tool's function.
    pub fn span(&self) -> Span {
        info_span!(
            "execute_tool",
            otel.name = %format_args!("execute_tool {}", self.call.name),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = self.call.name,
            gen_ai.tool.call.id = (!self.is_foreseen).then_some(&self.call.id),
            error.type = Empty,
        )
    }

    pub fn record(&self, entry: ToolEntry) {
        self.step.record(StepEntry::Tool(entry));
    }

    /// A pause that names the call.
    pub fn pause(&self, kind: PauseKind, args: Option<Value>) -> Pause {
        let mut pause = self.step.pause(kind);
        pause.tool = Some(self.call.name.clone());
        pause.args = args;
        pause
    }

    /// A pause that asks whether the call may run, and binds an approval to the tool as it is now.
    pub fn approval_pause(&self, kind: PauseKind, args: Value) -> Pause {
        let mut pause = self.pause(kind, Some(args));
        pause.schema = self.tool().map(|tool| tool.spec.schema.clone());
        pause.fingerprint = self.tool().map(Tool::fingerprint);
        let gate = &self.step.scope.swarm().gate;
        let expiry = self
            .tool()
            .zip(pause.args.as_ref())
            .and_then(|(tool, args)| gate.expiry(&tool.spec, args));
        if let (Ok(state), Some(args)) = (self.state(), &pause.args) {
            let (scope, step) = (&self.step.scope, self.chosen_at(&state));
            pause.untrusted =
                scope.untrusted(step).map(|source| scope.provenance(step, source, args));
        }
        pause.until = expiry.map(time_after);
        pause.denied = gate.denied(&self.call.name).cloned().collect();
        pause
    }

    /// A result as it enters the journal: masked first, so that no cut leaves half a secret.
    pub fn cut(&self, mut result: ToolResult) -> ToolOutcome {
        let scope = &self.step.scope;
        result.content.mask(scope.secrets());
        keep_ends(&mut result.content.text, MAX_WHOLE_BYTES, " They were not kept.");
        let least = if result.error.is_some() { MIN_ERROR_BYTES } else { 0 };
        // What `read_result` gives has been measured already.
        let is_page = matches!(self.tool(), Some(Tool { action: Action::ReadResult, .. }));
        let room =
            if is_page { usize::MAX } else { scope.swarm().limits.max_result_bytes.max(least) };
        let whole = (result.content.text.len() > room).then(|| result.content.text.as_str().into());
        result.id = None;
        cut_result(&mut result, room, MAX_FILES);
        let effects =
            whole.map(|whole| CallEffects { whole: Some(whole), ..Default::default() }.into());
        ToolOutcome { result: result.into(), ms: 0, effects }
    }

    /// What came of the call, if it took no time and changes nothing for its agent.
    pub fn outcome(
        &self,
        output: Result<ToolOutput, ToolError>,
        handling: &Handling,
    ) -> ToolOutcome {
        let is_kept = output.as_ref().is_ok_and(|output| output.is_kept);
        let is_json = self.is_scripted && output.as_ref().is_ok_and(|it| it.structured.is_some());
        let (mut content, error) = match output {
            Ok(output) if self.is_scripted => (output.into_data(), None),
            Ok(output) => (output.into_content(), None),
            Err(error) => (error.to_string().into(), Some(error.code)),
        };
        if handling.masks_credentials {
            // Known secrets first, so that none is left in part.
            content.mask(self.step.scope.secrets());
            if let Cow::Owned(masked) = mask_credentials(&content.text) {
                content.text = masked;
            }
            for file in &mut content.files {
                if let Some(Cow::Owned(name)) = file.name().map(mask_credentials) {
                    *file = file.clone().named(name);
                }
            }
        }
        let mut result = ToolResult::ok(self.call, content);
        result.error = error;
        result.is_kept = is_kept;
        if !OutsideText::is_absent_from(&result) {
            result.trust = handling.trust;
        }
        let mut outcome = self.cut(result);
        if is_json {
            outcome.effects_mut().is_json = true;
        }
        outcome
    }

    /// What a person gave in place of the call's result: an answer, or the reason for a no.
    pub fn outcome_from_person(&self, output: Result<ToolOutput, ToolError>) -> ToolOutcome {
        let mut outcome = self.outcome(output, &Handling::default());
        Arc::make_mut(&mut outcome.result).from_person = true;
        outcome
    }

    /// Records the call's first result, which hooks or a reviewer may have to let through.
    pub fn record_outcome(&self, mut outcome: ToolOutcome, handling: Handling) {
        if let Some(edited) = handling.edited {
            outcome.effects_mut().edited = Some(*edited);
        }
        if handling.review || !self.step.scope.swarm().hooks.is_empty() {
            self.record(ToolEntry::Held { outcome, review: handling.review });
        } else {
            self.record(ToolEntry::Finished(outcome));
        }
    }
}
