//! Where a step takes place: one agent at work on one input, and one of its conversations.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use korch_core::{Error, ErrorCode, Schema, Secrets};
use korch_journal::state::StepState;
use korch_journal::{AgentEntry, Ending, Event, EventKind, Journal, Path, Record};
use parking_lot::Mutex;

use super::activity::Activity;
use super::input::{Briefing, Input};
use super::reading::Reading;
use super::run::RunContext;
use crate::definition::{AgentDefinition, Model, Offer, SwarmDefinition, Tools};

/// How deep delegations and nested swarms may lie within each other.
const MAX_DEPTH: u32 = 5;

/// A swarm whose agents a step can give work to. The executor stands behind it.
pub(crate) trait Subtasks: Send + Sync {
    fn definition(&self) -> &SwarmDefinition;

    /// Has an agent work in a conversation of its own, and records how that came out.
    fn delegate(
        self: Arc<Self>,
        caller: &Arc<Activation>,
        agent: usize,
        path: Path,
        input: Input,
    ) -> BoxFuture<'_, Result<Arc<Ending>, Error>>;

    /// Runs the swarm that an agent stands for, and returns the outputs that are its answer.
    fn run_nested<'a>(
        &'a self,
        caller: &'a Activation,
        agent: usize,
        path: Path,
        objective: Briefing,
    ) -> BoxFuture<'a, Result<Answers, Error>>;
}

/// The endings that answer for a swarm, with their agents' ids.
type Answers = Vec<(Arc<str>, Arc<Ending>)>;

/// One agent at work on one input: a round, an item or a delegation.
pub(crate) struct Activation {
    pub run: Arc<RunContext>,
    pub swarm: Arc<dyn Subtasks>,
    /// A delegate is part of its caller's activity.
    pub activity: Arc<Activity>,
    /// The agent that it began with, whose `output` and `max_steps` hold through handoffs.
    pub agent: usize,
    pub input: Input,
    /// How many delegations and nested swarms lie around it.
    pub depth: u32,
    /// The model calls that the journal has of it, in all its branches.
    recorded_model_calls: AtomicU32,
    /// Those of them that its code has come to.
    visited_model_calls: AtomicU32,
    /// A failure of the store, which comes before any other: a run must never go on, or end, as if
    /// nothing had been lost.
    store_failure: OnceLock<Box<Error>>,
    /// An error that fails the activation even if its code goes on.
    failure: OnceLock<Box<Error>>,
    /// Made when a call first has to be checked against what was read.
    reading: OnceLock<Box<Mutex<Reading>>>,
}

impl Activation {
    pub fn new(
        run: Arc<RunContext>,
        swarm: Arc<dyn Subtasks>,
        activity: Arc<Activity>,
        agent: usize,
        input: Input,
        depth: u32,
    ) -> Self {
        Self {
            run,
            swarm,
            activity,
            agent,
            input,
            depth,
            recorded_model_calls: AtomicU32::new(0),
            visited_model_calls: AtomicU32::new(0),
            store_failure: OnceLock::new(),
            failure: OnceLock::new(),
            reading: OnceLock::new(),
        }
    }

    pub fn reading(&self) -> &Mutex<Reading> {
        self.reading.get_or_init(Box::default)
    }

    pub fn definition(&self) -> &AgentDefinition {
        &self.swarm.definition().agents[self.agent]
    }

    pub fn output_schema(&self) -> Option<&Schema> {
        self.definition().spec.output.as_ref()
    }

    /// The error that the activation cannot get past, if it has one.
    pub fn check(&self) -> Result<(), Error> {
        match self.store_failure.get().or(self.failure.get()) {
            Some(error) => Err(Error::clone(error)),
            None => Ok(()),
        }
    }

    /// Makes an error one that the agent's code cannot get past, and returns it.
    pub fn fail(&self, error: Error) -> Error {
        let kept =
            if error.code == ErrorCode::StoreFailed { &self.store_failure } else { &self.failure };
        kept.get_or_init(|| error.clone().into());
        error
    }

    /// The depth of work that it gives to others.
    pub fn deeper(&self) -> Result<u32, Error> {
        if self.depth < MAX_DEPTH {
            return Ok(self.depth + 1);
        }
        let id = &self.definition().id;
        let why = format!("agent `{id}` would nest delegations more than {MAX_DEPTH} deep");
        Err(Error::new(ErrorCode::LimitReached, why))
    }

    /// Counts the model calls that it made before, which its branches read back in any order.
    pub(super) fn count_recorded_model_calls(&self, path: &Path) {
        let state = self.run.journal().state();
        if state.conversation(path.as_str()).is_some_and(|it| it.steps().next().is_some()) {
            let steps = state.with_branches(path).into_iter().flat_map(|(_, it)| it.steps());
            let count = steps.filter(|(_, step)| matches!(step, StepState::Model(_))).count();
            self.recorded_model_calls.store(count.try_into().unwrap_or(u32::MAX), Relaxed);
        }
    }

    /// Counts a model call, and says whether `max_steps` allows it. Of the recorded ones that is
    /// true of the first so many.
    pub(super) fn count_model_call(&self, is_new: bool) -> bool {
        self.recorded_model_calls.fetch_add(is_new.into(), Relaxed);
        self.visited_model_calls.fetch_add(1, Relaxed) < self.definition().spec.max_steps
    }

    pub fn is_past_max_steps(&self) -> bool {
        self.recorded_model_calls.load(Relaxed) > self.definition().spec.max_steps
    }

    pub(super) fn max_steps_error(&self) -> Error {
        let AgentDefinition { id, spec, .. } = self.definition();
        let why = format!(
            "agent `{id}` has made its {} model calls (max_steps) and has no answer",
            spec.max_steps
        );
        Error::new(ErrorCode::LimitReached, why)
    }
}

/// A conversation, and the agent and tools that it has just now.
#[derive(Clone)]
pub(super) struct Scope {
    pub activation: Arc<Activation>,
    pub path: Path,
    pub agent: usize,
    pub offer: Arc<Offer>,
}

impl Scope {
    /// If one of the agent's functions of the context fails, so does the activation's next step.
    pub fn new(activation: Arc<Activation>, path: Path, agent: usize) -> Arc<Self> {
        let swarm = activation.swarm.definition();
        let run = &activation.run;
        let choices =
            swarm.choose(agent, &run.context, run.client_of(&path)).unwrap_or_else(|error| {
                activation.fail(error);
                None
            });
        let offer = swarm.offer(agent, choices);
        let scope = Self { activation, path, agent, offer };
        for mount in &scope.tools().unmatched {
            scope.warn(format_args!("`tools_from` mounts `{mount}`, which matches no tool"));
        }
        scope.into()
    }

    pub fn run(&self) -> &RunContext {
        &self.activation.run
    }

    pub fn journal(&self) -> &Journal {
        self.run().journal()
    }

    pub fn swarm(&self) -> &SwarmDefinition {
        self.activation.swarm.definition()
    }

    pub fn agent(&self) -> &AgentDefinition {
        &self.swarm().agents[self.agent]
    }

    pub fn model(&self) -> Option<&Model> {
        self.agent().model(self.offer.choices.as_deref())
    }

    pub fn tools(&self) -> &Tools {
        &self.offer.tools
    }

    pub fn secrets(&self) -> &Secrets {
        &self.tools().secrets
    }

    /// Adds a warning about the agent to the run's report.
    pub fn warn(&self, warning: impl fmt::Display) {
        let warning = format!("agent `{}`: {warning}", self.agent().id);
        let entry = AgentEntry::Warning(self.secrets().mask(&warning).into());
        self.journal().push(Record::of_agent(self.path.clone(), entry));
    }

    /// Tells the listener of something that is not journaled.
    pub fn emit(&self, kind: impl FnOnce() -> EventKind) {
        self.journal().emit(|| Event::new(self.agent().id.clone(), self.path.clone(), kind()));
    }

    /// The same conversation with this agent, and its tools as they are now.
    pub fn with_agent(&self, agent: usize) -> Arc<Self> {
        Self::new(self.activation.clone(), self.path.clone(), agent)
    }

    /// The same conversation with the tools as they are now, if they have changed.
    pub fn refreshed(&self) -> Option<Arc<Self>> {
        let is_current = self.swarm().registered.registry.is_current(&self.tools().catalog);
        let offer = || self.swarm().offer(self.agent, self.offer.choices.clone());
        (!is_current).then(|| Self { offer: offer(), ..self.clone() }.into())
    }
}
