//! What stands behind the `CallContext` of a tool, a step, a hook or a pause handler.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use korch_core::{
    CallContext, CallHost, Context, Error, Notice, Progress, Question, Response, RunValues,
    StateChange, async_trait, mask_credentials,
};
use korch_journal::{
    CallHandle, Decision, Digest, EventKind, OutsideText, Pause, PauseKind, StepEntry, StepKey,
    ToolEntry,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use super::activation::Scope;
use super::hold::Hold;
use super::shared_state::Author;
use super::step::Step;
use super::waiting::decision_in;
use crate::definition::Tool;

struct Host {
    scope: Arc<Scope>,
    step: u32,
    /// The place of the tool that is called, among the scope's.
    tool: Option<usize>,
    /// In place of the step's own idempotency key.
    key: Option<Box<str>>,
    /// If this is the step's own work, and not a hook or a handler.
    work: Option<Work>,
    has_read_outside: AtomicBool,
    /// The run's values with those that a search needs.
    values: OnceLock<RunValues>,
}

/// What the state has to know of the call or step that updates it.
#[derive(Default)]
pub(super) struct Work {
    /// Whatever it stores may be outside text, although its conversation has not read that yet.
    pub is_open_world: bool,
    /// Of the arguments that a person gave it. With those it is no second try of the same.
    pub edited: Option<Digest>,
    /// How often it has updated each name. A second try makes the same updates.
    pub updates: Mutex<BTreeMap<String, u32>>,
    /// Is told when a call whose tool can rejoin it has kept a handle.
    pub handle_kept: Option<Arc<Notify>>,
    /// If it is a read that has started early.
    pub hold: Option<Arc<Hold>>,
}

impl Work {
    fn next_update(&self, step: &StepKey, key: &str) -> Digest {
        let mut updates = self.updates.lock();
        let count = updates.entry(key.into()).or_default();
        *count = count.saturating_add(1);
        Digest::of(&(step, self.edited, key, *count))
    }
}

impl Step {
    pub(super) fn context(&self, tool: Option<usize>) -> CallContext {
        self.context_at(self.number(), tool, None)
    }

    pub(super) fn context_at(
        &self,
        step: u32,
        tool: Option<usize>,
        key: Option<String>,
    ) -> CallContext {
        CallContext::new(Host { key: key.map(Into::into), ..self.host(step, tool) })
    }

    pub(super) fn work_context(&self, tool: Option<usize>, work: Work) -> CallContext {
        CallContext::new(Host { work: Some(work), ..self.host(self.number(), tool) })
    }

    fn host(&self, step: u32, tool: Option<usize>) -> Host {
        Host {
            scope: self.scope.clone(),
            step,
            tool,
            key: None,
            work: None,
            has_read_outside: false.into(),
            values: OnceLock::new(),
        }
    }

    /// Waits for a pause's decision, from the run's handler or from anywhere else.
    pub(super) async fn decision(&self, pause: &Pause) -> Result<Decision, Error> {
        self.end_of(pause).await.map(decision_in)
    }
}

impl Host {
    /// The outside text that may be in whatever this call stores.
    fn outside_text(&self) -> Option<Arc<OutsideText>> {
        self.scope.untrusted(self.step).or_else(|| {
            let tool =
                self.work.as_ref().filter(|it| it.is_open_world).and_then(|_| self.tool_name())?;
            let (agent, run) = (self.scope.agent().id.clone(), self.scope.journal().id().clone());
            Some(OutsideText::new(tool, agent, run, self.step_key()).into())
        })
    }

    fn step_key(&self) -> StepKey {
        StepKey(self.scope.path.clone(), self.step)
    }

    fn take_mark<T>(&self, (read, untrusted): (T, Option<Arc<OutsideText>>)) -> T {
        if let Some(source) = untrusted {
            self.has_read_outside.store(true, Relaxed);
            self.scope.mark_untrusted(self.step, source);
        }
        read
    }

    fn tool(&self) -> Option<&Tool> {
        self.scope.tools().usable.get(self.tool?)
    }

    fn tool_name(&self) -> Option<String> {
        Some(self.tool()?.spec.name.clone())
    }

    fn hold(&self) -> Option<&Hold> {
        self.work.as_ref()?.hold.as_deref()
    }

    /// Stops an early read that asks what only the whole reply can tell, and cannot be made to wait
    /// for that. Its call is then made afresh, and its tool starts early no more.
    fn is_too_early(&self) -> bool {
        let is_too_early = self.hold().is_some_and(Hold::stop_if_held);
        if is_too_early && let Some(tool) = self.tool() {
            tool.needs_whole_reply.store(true, Relaxed);
        }
        is_too_early
    }
}

/// Closes a question when its call stops waiting for the answer.
struct OpenQuestion<'a>(&'a Scope, Arc<Pause>);

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.run().withdraw(&self.1);
    }
}

#[async_trait]
impl CallHost for Host {
    fn run_id(&self) -> &str {
        self.scope.journal().id()
    }

    fn agent(&self) -> &str {
        &self.scope.agent().id
    }

    fn idempotency_key(&self) -> Option<String> {
        // The step, and so its key, may yet go to another call.
        if self.is_too_early() {
            return self.request_key();
        }
        let own = || Step::new(self.scope.clone(), self.step).idempotency_key();
        Some(self.key.as_deref().map_or_else(own, Into::into))
    }

    fn request_key(&self) -> Option<String> {
        self.hold().map(Hold::key).or_else(|| self.idempotency_key())
    }

    fn values(&self) -> Option<&RunValues> {
        if self.scope.may_search() {
            return Some(self.values.get_or_init(|| self.scope.values_for_search()));
        }
        Some(&self.scope.run().values)
    }

    fn context(&self) -> &Context {
        &self.scope.run().context
    }

    fn labels(&self) -> BTreeMap<String, String> {
        self.scope.journal().state().summary().labels.clone()
    }

    fn untrusted(&self) -> Option<String> {
        let source = self.outside_text().map(|it| it.tool.clone());
        // The reply may yet show that its provider has searched.
        source.or_else(|| self.is_too_early().then(|| "an unfinished reply".into()))
    }

    fn read_outside(&self, source: &str) {
        if self.scope.swarm().gate.trusts_name(source) {
            return;
        }
        self.has_read_outside.store(true, Relaxed);
        if !self.hold().is_some_and(|hold| hold.defer_outside(source)) {
            self.scope.read_outside(source, self.step);
        }
    }

    fn has_read_outside(&self) -> bool {
        self.has_read_outside.load(Relaxed)
    }

    async fn admit(&self) -> Result<(), Error> {
        match self.hold() {
            Some(hold) if !hold.released().await => Err(Error::invalid("the call was dropped")),
            _ => Ok(()),
        }
    }

    async fn state(&self, key: &str) -> Result<Arc<Value>, Error> {
        Ok(self.take_mark(self.scope.read_state(key).await?))
    }

    async fn update_state(&self, key: &str, change: StateChange<'_>) -> Result<Value, Error> {
        let step = self.step_key();
        let id = self.work.as_ref().map_or_else(Digest::random, |it| it.next_update(&step, key));
        let author = Author { id, step, untrusted: self.outside_text() };
        Ok(self.take_mark(self.scope.update_state(author, key, change).await?))
    }

    async fn keep_handle(&self, mut value: Value) -> Result<(), Error> {
        let kept = self.work.as_ref().and_then(|work| work.handle_kept.as_ref());
        let kept = kept.ok_or_else(|| Error::invalid("only a tool with `rejoin` can keep one"))?;
        self.scope.secrets().mask_value(&mut value);
        let provider = self.tool().and_then(Tool::provider_digest);
        let step = Step::new(self.scope.clone(), self.step);
        step.record(StepEntry::Tool(ToolEntry::HandleKept(CallHandle { value, provider }.into())));
        step.commit().await?;
        kept.notify_one();
        Ok(())
    }

    fn notify(&self, notice: Notice) {
        let notice = match self.hold() {
            Some(hold) => hold.defer_notice(notice),
            None => Some(notice),
        };
        let Some(mut notice) = notice else { return };
        self.scope.emit(|| {
            if let Notice::Log { message, .. }
            | Notice::Progress(Progress { message: Some(message), .. }) = &mut notice
            {
                *message = mask_credentials(&self.scope.secrets().mask(message)).into_owned();
            }
            EventKind::ToolNotice { tool: self.tool_name().unwrap_or_default(), notice }
        });
    }

    async fn ask(&self, question: Question) -> Response {
        let step = Step::new(self.scope.clone(), self.step);
        let mut pause = step.pause(PauseKind::Question);
        pause.tool = self.tool_name();
        pause.question = Some(question.text);
        pause.schema = question.schema;
        pause.live = true;
        let open = OpenQuestion(&self.scope, step.raise(pause));
        match step.decision(&open.1).await {
            Ok(decision) => response(decision),
            Err(error) => Response::Unanswered(error.message),
        }
    }
}

/// What a decision on a question means to whoever asked.
pub(super) fn response(decision: Decision) -> Response {
    match decision {
        Decision::Answer(text) => Response::Answered(text),
        Decision::Reject(reason) => Response::Declined(reason),
        _ => Response::Declined(String::new()),
    }
}
