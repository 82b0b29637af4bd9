//! An agent's face on the step log.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use korch_core::{Content, Error, Message, Reply};
use korch_journal::state::StepState;
use korch_journal::{
    Definition, Digest, Ending, MessagePart, Path, StepEntry, StepKey, Transcript,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::activation::{Activation, Scope};
use super::input::{Briefing, Input};
use super::reading::{Reading, add_output};
use super::step::{Kind, Step};
use crate::definition::{READ_RESULT, RequestConfig};

/// An agent's way to its model, its tools and people. Every step through it is journaled.
///
/// A step that waits for a person just stays pending. Steps take `&mut self`, so that timing
/// cannot reorder them; concurrent work goes through [`branch`](Self::branch).
pub struct Cx {
    pub(super) scope: Arc<Scope>,
    /// The number of the latest step.
    steps: AtomicU32,
    pub(super) transcript: Transcript,
    /// The message that told the model what this activation is to do.
    pub(super) briefing: Option<Arc<Content>>,
    /// The step of the latest reply.
    pub(super) reply_step: u32,
    /// The configuration that the conversation was last recorded with.
    pub(super) recorded_config: Option<Digest>,
    /// Most activations use their agent's usual configuration, and have none of this.
    overrides: Option<Box<Overrides>>,
    pub(super) answers: Answers,
    pub(super) transfer: Option<usize>,
}

/// How an activation's configuration differs from its agent's usual one.
#[derive(Default)]
pub(super) struct Overrides {
    instructions: Option<String>,
    pub found_tools: Vec<String>,
    /// What the agent's capabilities have told it.
    pub brief: Option<String>,
    config: Option<Arc<RequestConfig>>,
}

/// How the model's tries at a final answer have gone.
#[derive(Default)]
pub(super) struct Answers {
    /// The latest reply that had any text.
    pub latest_words: Option<Arc<Reply>>,
    pub was_blank: bool,
    /// How many in a row did not fit the output's schema.
    pub misfits: u32,
}

/// A [`Cx`] for work that runs beside other work. It borrows its parent, so it ends before the
/// parent's next step and cannot leave the run's task, where a pause or a cancellation reaches it.
///
/// ```compile_fail
/// # fn agent(cx: &mut korch_swarm::Cx) -> Result<(), korch_core::Error> {
/// let mut branch = cx.branch("aside")?;
/// tokio::spawn(async move { branch.think().await });
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Branch<'parent> {
    cx: Cx,
    parent: PhantomData<&'parent ()>,
}

impl Deref for Branch<'_> {
    type Target = Cx;

    fn deref(&self) -> &Cx {
        &self.cx
    }
}

impl DerefMut for Branch<'_> {
    fn deref_mut(&mut self) -> &mut Cx {
        &mut self.cx
    }
}

impl Cx {
    fn new(scope: Arc<Scope>, transcript: Transcript) -> Self {
        Self {
            scope,
            steps: AtomicU32::new(0),
            transcript,
            briefing: None,
            reply_step: 0,
            recorded_config: None,
            overrides: None,
            answers: Answers::default(),
            transfer: None,
        }
    }

    /// Begins an activation's conversation, or goes on with it, after what is in `transcript`. A
    /// first round begins with what it inherits, and with the agent that held it last.
    pub(crate) fn begin(
        activation: Arc<Activation>,
        path: Path,
        mut transcript: Transcript,
    ) -> Result<Self, Error> {
        let swarm = activation.swarm.definition();
        let state = activation.run.journal().state();
        if let Some(inherited) = state.inherited_transcript(&path) {
            transcript = inherited.clone();
        }
        let holder = state.inherited_holder(&path).and_then(|it| swarm.positions.get(it)).copied();
        drop(state);
        let agent = holder.unwrap_or(activation.agent);
        activation.run.log.start_agent(&path, &swarm.agents[agent].id)?;
        activation.count_recorded_model_calls(&path);
        let mut cx = Self::new(Scope::new(activation, path, agent), transcript);
        cx.scope.inherit_mark();
        cx.overrides = holder.map(|_| Box::default());
        Ok(cx)
    }

    /// What the agent's next round goes on with.
    pub(crate) fn into_carried(self) -> (Transcript, Reading) {
        let mut reading = std::mem::take(&mut *self.scope.activation.reading().lock());
        reading.keep_input(&self.scope.path, self.input());
        (self.transcript, reading)
    }

    /// The position of the agent that has the conversation.
    pub(crate) fn agent_position(&self) -> usize {
        self.scope.agent
    }

    /// Gives the conversation to the agent that a call has transferred it to. False if none has.
    pub(crate) fn hand_over(&mut self) -> bool {
        let Some(next) = self.transfer.take() else { return false };
        self.scope = self.scope.with_agent(next);
        // The first agent's `output` holds, so the usual configuration will not do.
        self.overrides = Some(Box::default());
        self.answers = Answers::default();
        true
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        self.scope.journal().id()
    }

    /// The id of the agent at work.
    pub fn agent(&self) -> &str {
        &self.scope.agent().id
    }

    /// What this activation works on.
    pub fn input(&self) -> &Input {
        &self.scope.activation.input
    }

    /// The output of this agent, if its edge to this one fired.
    pub fn output_of(&self, agent: &str) -> Option<&Value> {
        self.input().output_of(agent)
    }

    /// The value of this type that the caller gave the run.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.scope.run().values.get()
    }

    /// The run's [context](crate::Launch::context) as a value of this type.
    ///
    /// # Errors
    /// `INVALID` if the run has none, or one that does not fit the type.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.scope.run().context.parse()
    }

    /// The conversation so far.
    pub fn messages(&self) -> &[Message] {
        self.transcript.messages()
    }

    /// Replaces the agent's instructions for the rest of this activation.
    pub fn set_instructions(&mut self, instructions: impl Into<String>) {
        self.overrides().instructions = Some(instructions.into());
    }

    /// Whether a call has transferred the conversation to another agent. Return then: that agent
    /// goes on, and the value returned is not used.
    pub fn is_handed_over(&self) -> bool {
        self.transfer.is_some()
    }

    /// Adds a warning about this agent to the run's report.
    pub fn warn(&self, warning: impl fmt::Display) {
        self.scope.warn(warning);
    }

    /// Adds a message for the model. If an activation thinks before it has told anything, its
    /// model is told the [input](Self::input).
    ///
    /// # Errors
    /// When this is not the step that was recorded here.
    pub fn tell(&mut self, content: impl Into<Content>) -> Result<(), Error> {
        let mut content = content.into();
        content.mask(self.scope.secrets());
        self.brief(Briefing::inline(content.into()))
    }

    pub(super) fn brief(&mut self, briefing: Briefing) -> Result<(), Error> {
        let step = self.next_step();
        let content = match step.enter(Kind::UserMessage)? {
            Some(StepState::UserMessage(parts)) => {
                let recorded = self.scope.journal().state().message(&parts);
                step.expect(self.scope.run().log.check_message(
                    &step.key,
                    &recorded,
                    &briefing.content,
                ))?;
                recorded.join()
            }
            _ => {
                step.expect_live()?;
                for (part, content) in briefing.parts() {
                    if let MessagePart::Shared(digest) = part {
                        step.define(*digest, || Definition::Content(content.clone()));
                    }
                }
                step.record(StepEntry::UserMessage(briefing.parts));
                briefing.content
            }
        };
        self.briefing.get_or_insert_with(|| content.clone());
        self.transcript.push(Message::User(content));
        Ok(())
    }

    /// A context for work that runs beside other work, as in `join!`. It has a conversation and
    /// steps of its own, so the order in which branches finish changes nothing. Its model calls
    /// count toward the agent's `max_steps`.
    ///
    /// # Errors
    /// When this is not the step that was recorded here.
    pub fn branch(&self, name: &str) -> Result<Branch<'_>, Error> {
        let name = self.scope.secrets().mask(name);
        let step = self.next_step();
        step.begin(Kind::Branch(&name), || StepEntry::Branch(name.as_ref().into()))?;
        let scope =
            Scope { path: self.scope.path.child(step.number()), ..Scope::clone(&self.scope) };
        let mut cx = Self::new(scope.into(), Transcript::default());
        cx.overrides().instructions =
            self.overrides.as_ref().and_then(|it| it.instructions.clone());
        Ok(Branch { cx, parent: PhantomData })
    }

    /// Runs the swarm that this agent stands for.
    pub(crate) async fn run_nested(&mut self) -> Result<Value, Error> {
        let step = self.next_step();
        step.begin(Kind::NestedSwarm, || StepEntry::NestedSwarm)?;
        let activation = &self.scope.activation;
        let path = self.scope.path.child(step.number());
        let objective = activation.input.briefing(false).for_sharing();
        let answer =
            activation.swarm.run_nested(activation, self.scope.agent, path, objective).await;
        let answer = answer.map_err(|error| {
            self.scope.mark_failed_child(step.number());
            activation.fail(error)
        })?;
        for untrusted in answer.iter().filter_map(|(_, ending)| ending.untrusted.as_ref()) {
            self.scope.mark_untrusted(0, untrusted.source.clone());
        }
        if self.scope.untrusted(0).is_some() {
            self.scope.ledger(step.number(), |ledger| {
                answer.iter().for_each(|(agent, it)| add_output(ledger, agent, it));
            });
        }
        Ok(match &answer[..] {
            [(_, only)] => only.output.clone(),
            several => {
                several.iter().map(|(agent, it)| (agent.to_string(), it.output.clone())).collect()
            }
        })
    }

    /// Says that the agent's own code has read text that outsiders can write, as a result of an
    /// [open-world](korch_core::Connector::open_world) tool is. `source` names it to people.
    pub fn read_outside(&self, source: &str) {
        self.scope.read_outside(source, self.peek_step().number());
    }

    /// The agent's output with its mark, if it has read outside text.
    pub(crate) fn ending(&self, output: Value, error: Option<Error>) -> Ending {
        let untrusted = self.scope.mark_for(StepKey::OUTPUT, &output);
        Ending { output, matched: Vec::new(), error, untrusted }
    }

    pub(super) fn next_step(&self) -> Step {
        Step::new(self.scope.clone(), self.steps.fetch_add(1, Relaxed).saturating_add(1))
    }

    /// The step that was taken last.
    pub(super) fn last_step(&self) -> Step {
        Step::new(self.scope.clone(), self.steps.load(Relaxed))
    }

    /// The step that comes next, without taking it.
    pub(super) fn peek_step(&self) -> Step {
        Step::new(self.scope.clone(), self.steps.load(Relaxed).saturating_add(1))
    }

    pub(super) fn overrides(&mut self) -> &mut Overrides {
        let overrides = self.overrides.get_or_insert_default();
        overrides.config = None;
        overrides
    }

    pub(super) fn is_briefed(&self) -> bool {
        self.overrides.as_ref().is_some_and(|it| it.brief.is_some())
    }

    /// Takes the registry's tools as they are now.
    pub(super) fn refresh_tools(&mut self) {
        let Some(scope) = self.scope.refreshed() else { return };
        self.scope = scope;
        if let Some(overrides) = &mut self.overrides {
            overrides.config = None;
        }
    }

    /// The instructions and tools for the next request.
    pub(super) fn config(&mut self) -> Arc<RequestConfig> {
        let is_offered = |it: &Overrides| it.found_tools.iter().any(|tool| tool == READ_RESULT);
        if self.transcript.has_cut_results() && !self.overrides.as_deref().is_some_and(is_offered) {
            self.overrides().found_tools.push(READ_RESULT.into());
        }
        let scope = &self.scope;
        let Some(overrides) = &mut self.overrides else { return scope.offer.config.clone() };
        let Overrides { instructions, found_tools, brief, config } = &mut **overrides;
        let output = scope.activation.output_schema();
        let make = || {
            RequestConfig::new(
                scope.agent(),
                scope.offer.choices.as_deref(),
                scope.tools(),
                instructions.as_deref(),
                brief.as_deref().unwrap_or_default(),
                output,
                found_tools,
            )
        };
        config.get_or_insert_with(make).clone()
    }
}

impl fmt::Debug for Cx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Cx");
        fields.field("path", &self.scope.path).field("steps", &self.steps).finish_non_exhaustive()
    }
}
