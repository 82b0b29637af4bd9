//! One step of a conversation: how it reads the journal, records, and waits.

use std::fmt;
use std::sync::Arc;

use korch_core::Error;
use korch_journal::state::StepState;
use korch_journal::{
    CallSource, Definition, Digest, Pause, PauseKind, Record, RunEntry, StepEntry, StepKey, WaitFor,
};

use super::activation::Scope;
use super::replay::same;
use super::run::Unfinished;
use crate::definition::{Screened, View, screen};

/// What an agent's code asks of a step. A recorded step has to be of the same kind.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind<'a> {
    UserMessage,
    Model,
    Call,
    DirectCall { tool: &'a str, args: &'a str },
    Effect(&'a str),
    Wait(&'a WaitFor),
    Branch(&'a str),
    NestedSwarm,
    Output,
}

impl<'a> Kind<'a> {
    pub fn of(step: &'a StepState) -> Self {
        match step {
            StepState::UserMessage(_) => Self::UserMessage,
            StepState::Model(_) => Self::Model,
            StepState::Tool(tool) => match &tool.call {
                CallSource::Reply(..) => Self::Call,
                CallSource::Direct(call) => {
                    Self::DirectCall { tool: &call.name, args: call.arguments.as_str() }
                }
            },
            StepState::Effect(effect) => Self::Effect(&effect.name),
            StepState::Wait(wait) => Self::Wait(&wait.target),
            StepState::Branch(name) => Self::Branch(name),
            StepState::NestedSwarm => Self::NestedSwarm,
            StepState::Output(_) => Self::Output,
        }
    }
}

impl fmt::Display for Kind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UserMessage => f.write_str("a message to the model"),
            Self::Model => f.write_str("a model request"),
            Self::Call => f.write_str("a tool call"),
            Self::DirectCall { tool, args } => write!(f, "a call of `{tool}` with {args}"),
            Self::Effect(name) => write!(f, "step `{name}`"),
            Self::Wait(WaitFor::Answer(text)) => write!(f, "the question {text:?}"),
            Self::Wait(WaitFor::Time) => f.write_str("a sleep"),
            Self::Wait(WaitFor::Signal(name)) => write!(f, "a wait for the signal `{name}`"),
            Self::Branch(name) => write!(f, "branch `{name}`"),
            Self::NestedSwarm => f.write_str("a nested swarm"),
            Self::Output => f.write_str("the check of its output"),
        }
    }
}

pub(super) struct Step {
    pub scope: Arc<Scope>,
    pub key: StepKey,
}

impl Step {
    pub fn new(scope: Arc<Scope>, number: u32) -> Self {
        Self { key: StepKey(scope.path.clone(), number), scope }
    }

    pub fn number(&self) -> u32 {
        self.key.1
    }

    pub fn idempotency_key(&self) -> String {
        self.key.idempotency_key(self.scope.journal().state().origin().nonce)
    }

    /// How far the step has come; `None` if the journal does not have it.
    pub fn state(&self) -> Option<StepState> {
        self.scope.journal().state().step(&self.key).cloned()
    }

    /// Comes to the step, and returns its state after checking that it is of this kind.
    pub fn enter(&self, kind: Kind<'_>) -> Result<Option<StepState>, Error> {
        self.scope.activation.check()?;
        self.scope.run().log.visit(&self.key);
        let state = self.state();
        if let Some(recorded) = state.as_ref().map(Kind::of).filter(|recorded| *recorded != kind) {
            self.expect(same("step", &recorded.to_string(), &kind.to_string()))?;
        }
        Ok(state)
    }

    /// As [`enter`](Self::enter), and begins the step with this entry if it is new. Returns whether it is.
    pub fn begin(&self, kind: Kind<'_>, first: impl FnOnce() -> StepEntry) -> Result<bool, Error> {
        let is_new = self.enter(kind)?.is_none();
        if is_new {
            self.expect_live()?;
            self.record(first());
        }
        Ok(is_new)
    }

    /// Fails the activation if one of the log's checks has.
    pub fn expect(&self, checked: Result<(), String>) -> Result<(), Error> {
        checked.map_err(|how| self.scope.activation.fail(self.divergence(&how)))
    }

    /// The error of a step that is not the recorded one.
    pub fn divergence(&self, how: &str) -> Error {
        let StepKey(path, number) = &self.key;
        let agent = &self.scope.agent().id;
        let within = if path.as_str() == &**agent { String::new() } else { format!(" of {path}") };
        let why = format!("agent `{agent}`, step {number}{within}: {how}");
        Error::new(self.scope.run().log.divergence(), why)
    }

    /// Checks that something new may be done: not in a replay, and not after a failure.
    pub fn check_live(&self) -> Result<(), Error> {
        self.scope.activation.check()?;
        self.scope.run().log.check_live().map_err(|how| self.divergence(&how))
    }

    /// As [`check_live`](Self::check_live), where the agent's code must not get past a refusal.
    pub fn expect_live(&self) -> Result<(), Error> {
        self.check_live().map_err(|error| self.scope.activation.fail(error))
    }

    /// Never returns in a run that is stopping. It comes before anything that takes time.
    pub async fn unless_stopping(&self) {
        if self.scope.run().is_stopping() {
            let _waiting = self.scope.activation.activity.wait(Arc::new([]));
            std::future::pending::<()>().await;
        }
    }

    pub fn record(&self, entry: StepEntry) {
        self.scope.journal().push(Record::of_step(self.key.clone(), entry));
    }

    /// Records something that records refer to, unless the journal has it.
    pub fn define(&self, digest: Digest, definition: impl FnOnce() -> Definition) {
        let journal = self.scope.journal();
        if !journal.state().defines(digest) {
            journal.push(Record::of_run(RunEntry::Defined(digest, definition())));
        }
    }

    /// Records that the step failed, and returns the error with its secrets masked.
    pub fn record_failure(&self, mut error: Error, entry: fn(Arc<Error>) -> StepEntry) -> Error {
        self.scope.secrets().mask_string(&mut error.message);
        if self.scope.activation.check().is_ok() {
            self.record(entry(error.clone().into()));
        }
        error
    }

    pub async fn commit(&self) -> Result<(), Error> {
        let activation = &self.scope.activation;
        let _working = activation.activity.work();
        self.scope.journal().commit().await.map_err(|error| activation.fail(error))
    }

    /// Records that a side effect starts. Until [`Running::end`], a cancellation waits for the
    /// step, and dropping it records `abandoned`.
    pub fn start(&self, started: StepEntry, abandoned: StepEntry) -> Running<'_> {
        self.record(started);
        Running {
            step: self,
            abandoned: Some(abandoned),
            _held: self.scope.run().hold_cancellation(),
        }
    }

    /// Stores a start, and says whether to go on: a cancellation may have come before it.
    pub async fn may_begin(&self) -> Result<bool, Error> {
        self.commit().await?;
        Ok(!self.scope.run().is_cancelled())
    }

    /// Shows something to the hooks, once all before it is stored. The inner `Err` is their rejection.
    pub async fn screen<V: View>(&self, view: V) -> Result<Result<Screened<V>, String>, Error> {
        self.commit().await?;
        let _working = self.scope.activation.activity.work();
        Ok(screen(&self.scope.swarm().hooks, view).await)
    }

    /// A pause of this step that has only its kind.
    pub fn pause(&self, kind: PauseKind) -> Pause {
        Pause::new(kind, &*self.scope.agent().id, self.key.clone())
    }

    /// Records a pause. Nobody hears of it before the next commit.
    pub fn raise(&self, pause: Pause) -> Arc<Pause> {
        self.raise_after(None, pause)
    }

    /// Records that the hooks have been asked, and the pause that one of them wants. Stored alone,
    /// the first would tell a resume that they let the step through.
    pub fn record_screening(&self, screened: StepEntry, pause: Option<Pause>) {
        match pause {
            Some(pause) => drop(self.raise_after(Some(screened), pause)),
            None => self.record(screened),
        }
    }

    /// Records a pause, in one write with the entry before it.
    pub fn raise_after(&self, entry: Option<StepEntry>, mut pause: Pause) -> Arc<Pause> {
        let secrets = self.scope.secrets();
        for text in [&mut pause.tool, &mut pause.question, &mut pause.reason].into_iter().flatten()
        {
            secrets.mask_string(text);
        }
        for value in pause.denied.iter_mut().flat_map(|when| when.0.values_mut()) {
            secrets.mask_value(value);
        }
        pause.schema = pause.schema.map(|schema| secrets.mask_schema(&schema));
        let pause = Arc::new(pause);
        let entries = entry.into_iter().chain([StepEntry::Paused(pause.clone())]);
        self.scope.journal().push_all(entries.map(|it| Record::of_step(self.key.clone(), it)));
        if pause.has_alarm() {
            self.scope.run().attendance();
            self.scope.journal().wake_waiters();
        }
        pause
    }
}

/// A side effect that has been recorded as started.
pub(super) struct Running<'a> {
    step: &'a Step,
    abandoned: Option<StepEntry>,
    _held: Unfinished<'a>,
}

impl Running<'_> {
    /// Its end has been recorded, or is about to be.
    pub fn end(mut self) {
        self.abandoned = None;
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(abandoned) = self.abandoned.take() {
            self.step.record(abandoned);
        }
    }
}

/// "a person said no", with the reason if one was given.
pub(super) fn refusal(reason: &str) -> String {
    match reason.trim() {
        "" => "a person said no".into(),
        reason => format!("a person said no: {reason}"),
    }
}
