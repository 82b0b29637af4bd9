//! The state of a run, and the questions that it answers.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use korch_core::{Content, Error, Message, PauseId, RunId, ToolList};
use serde_json::Value;

use super::alarms::Alarms;
use super::change::SharedContent;
use super::clock::Clock;
use super::conversation::{AgentPhase, ConversationState};
use super::doubts::Doubts;
use super::step::{EffectPhase, StepState, ToolPhase};
use super::summary::RunSummary;
use crate::decision::{Decided, Grant};
use crate::digest::Digest;
use crate::path::{Path, StepKey};
use crate::pause::{EarlierCall, Pause};
use crate::record::{
    Definition, EffectEntry, Ending, Inheritance, MessagePart, ModelConfig, Origin, Record, Repeat,
    SharedValue, Steer, StepEntry, Stop, ToolEntry,
};
use crate::shape::Shape;
use crate::status::Status;
use crate::untrusted::OutsideText;

/// All that follows from a run's records so far. [`apply`](Self::apply) takes in the next one.
#[derive(Clone, Debug)]
pub struct RunState {
    pub(super) summary: RunSummary,
    pub(super) clock: Clock,
    pub(super) origin: Option<Arc<Origin>>,
    pub(super) inheritance: Option<Arc<Inheritance>>,
    pub(super) shape: Option<Arc<Shape>>,
    pub(super) stop: Option<Arc<Stop>>,
    pub(super) definitions: HashMap<Digest, Definition>,
    pub(super) conversations: IndexMap<Path, ConversationState, RandomState>,
    /// How many steps have finished.
    pub(super) finished: usize,
    /// How many calls and effects have started, and have no end yet.
    pub(super) in_flight: usize,
    /// Most runs never pause or warn, and are spared the room (`fanout_10000`).
    pub(super) incidents: Option<Box<Incidents>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Incidents {
    pub pauses: IndexMap<PauseId, PauseState, RandomState>,
    /// The pauses of each step that has any, as positions among all.
    pub pauses_of_step: HashMap<StepKey, Vec<usize>>,
    /// Likewise for each conversation. Those that work for one have its path as their prefix.
    pub pauses_of_path: BTreeMap<String, Vec<usize>>,
    /// The pauses that are no longer open, in the order that they closed.
    pub resolved: Vec<PauseId>,
    pub warnings: Vec<(Path, Arc<str>)>,
    pub doubts: Doubts,
    /// For each step that was tried again, how many pauses had been raised by then.
    pub retried_at: HashMap<StepKey, usize>,
    pub alarms: Alarms,
    pub grants: Vec<Grant>,
    /// The shared state that this run has updated, with how often.
    pub shared: HashMap<String, (SharedValue, u32)>,
    pub updates: HashMap<Digest, Arc<Value>>,
    /// The conversations that have read outside text, each with the first step after that.
    pub untrusted: HashMap<Path, (u32, Arc<OutsideText>)>,
    pub steers: IndexMap<RunId, SteerState, RandomState>,
    pub imported: Option<Arc<[Message]>>,
}

#[derive(Clone, Debug)]
pub(super) struct SteerState {
    pub steer: Arc<Steer>,
    /// The conversations that have it, whatever their round.
    pub heard_in: Vec<String>,
}

/// A pause, and what became of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PauseState {
    /// The pause.
    pub pause: Arc<Pause>,
    /// When it was raised, in milliseconds since 1970.
    pub raised_at: u64,
    /// Whether people have been told of it.
    pub is_notified: bool,
    /// How it was closed, and when.
    pub resolution: Option<(Resolution, u64)>,
}

/// How a pause was closed.
#[derive(Clone, Debug, PartialEq)]
pub enum Resolution {
    /// A person decided.
    Decided(Arc<Decided>),
    /// Its signal came.
    Signalled,
    /// Its time was up.
    Expired,
    /// Its step stopped waiting.
    Withdrawn,
}

impl RunState {
    /// The state of a run that has no record yet.
    pub fn new(run_id: impl Into<RunId>) -> Self {
        Self {
            summary: RunSummary::new(run_id),
            clock: Clock::default(),
            origin: None,
            inheritance: None,
            shape: None,
            stop: None,
            definitions: HashMap::default(),
            conversations: IndexMap::with_capacity_and_hasher(1, RandomState::default()),
            finished: 0,
            in_flight: 0,
            incidents: None,
        }
    }

    pub(super) fn incidents(&self) -> &Incidents {
        static NONE: LazyLock<Incidents> = LazyLock::new(Incidents::default);
        self.incidents.as_deref().unwrap_or(&NONE)
    }

    /// The run's id, status, usage and labels.
    pub fn summary(&self) -> &RunSummary {
        &self.summary
    }

    /// Where the run stands, if the process that opened it last still drives it.
    pub fn status(&self) -> Status {
        self.summary.status
    }

    /// For how long processes have driven the run.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// The run's objective, and what it came from.
    pub fn origin(&self) -> &Arc<Origin> {
        static NONE: LazyLock<Arc<Origin>> = LazyLock::new(Arc::default);
        self.origin.as_ref().unwrap_or_else(|| &NONE)
    }

    /// What it has from the runs before it.
    pub fn inheritance(&self) -> Option<&Arc<Inheritance>> {
        self.inheritance.as_ref()
    }

    /// The messages that it brings into its thread from elsewhere.
    pub fn imported(&self) -> &[Message] {
        self.incidents().imported.as_deref().unwrap_or_default()
    }

    /// The swarm's agents and edges when the run was last driven.
    pub fn shape(&self) -> Option<&Arc<Shape>> {
        self.shape.as_ref()
    }

    /// How the last process left the run, unless another has opened it since.
    pub fn stop(&self) -> Option<&Arc<Stop>> {
        self.stop.as_ref()
    }

    /// Every conversation, in the order that they began.
    pub fn conversations(&self) -> impl DoubleEndedIterator<Item = (&Path, &ConversationState)> {
        self.conversations.iter()
    }

    /// The conversation of this path.
    pub fn conversation(&self, path: &str) -> Option<&ConversationState> {
        self.conversations.get(path)
    }

    /// The step of this key.
    pub fn step(&self, StepKey(path, number): &StepKey) -> Option<&StepState> {
        self.conversations.get(path)?.step(*number)
    }

    /// The output of the agent of this path, once it has ended.
    pub fn ending(&self, path: &Path) -> Option<&Arc<Ending>> {
        self.conversations.get(path)?.ending()
    }

    /// A conversation and all its branches, which together are one agent's steps.
    pub fn with_branches(&self, path: &Path) -> Vec<(&Path, &ConversationState)> {
        let mut found: Vec<_> = self.conversations.get_key_value(path).into_iter().collect();
        let mut next = 0;
        while let Some(&(path, conversation)) = found.get(next) {
            let branches =
                conversation.steps().filter(|(_, it)| matches!(it, StepState::Branch(_)));
            found.extend(
                branches
                    .filter_map(|(step, _)| self.conversations.get_key_value(&path.child(step))),
            );
            next += 1;
        }
        found
    }

    /// The agents that a schedule has started, and the nested swarms that were delegated to.
    pub fn started_agents(&self) -> HashSet<&str> {
        let agents = self.shape.iter().flat_map(|shape| &shape.agents);
        let swarms: HashSet<_> = agents.filter(|it| it.swarm.is_some()).map(|it| &it.id).collect();
        let mut started = HashSet::default();
        for (path, conversation) in &self.conversations {
            let has_worked = match conversation.phase {
                AgentPhase::New => false,
                AgentPhase::Started | AgentPhase::Ended(_) => true,
                AgentPhase::Failed(_) => conversation.steps().next().is_some(),
            };
            if has_worked {
                started.insert(path.root_agent());
                started.extend(swarms.get(&conversation.agent).map(|id| &***id));
            }
        }
        started
    }

    /// Checks that a swarm of this shape can go on with the run.
    ///
    /// # Errors
    /// `INVALID` if an agent that has started is gone, or is wired differently.
    pub fn check_resumable(&self, shape: &Shape) -> Result<(), Error> {
        let before = self.shape().filter(|before| ***before != *shape);
        match before.and_then(|before| before.first_rewired(shape, &self.started_agents())) {
            Some(agent) => Err(Error::invalid(format!(
                "agent `{agent}` has started in this run, so it must stay, start as it did, and have the same edges and `for_each`: undo that change, or start a new run"
            ))),
            None => Ok(()),
        }
    }

    /// Whether the journal holds the definition of this digest.
    pub fn defines(&self, digest: Digest) -> bool {
        self.definitions.contains_key(&digest)
    }

    /// The configuration of this digest.
    pub fn config(&self, digest: Digest) -> Option<&Arc<ModelConfig>> {
        match self.definitions.get(&digest)? {
            Definition::Config(config) => Some(config),
            _ => None,
        }
    }

    /// The list of tools of this digest.
    pub fn tools(&self, digest: Digest) -> Option<&ToolList> {
        match self.definitions.get(&digest)? {
            Definition::Tools(tools) => Some(tools),
            _ => None,
        }
    }

    /// The shared content of this digest.
    pub fn content(&self, digest: Digest) -> Option<&Arc<Content>> {
        match self.definitions.get(&digest)? {
            Definition::Content(content) => Some(content),
            _ => None,
        }
    }

    /// The shared content that steps refer to and the state lacks, as one made from an excerpt may.
    pub fn missing_content(&self) -> HashSet<Digest> {
        let mut wanted = HashSet::default();
        for (_, step) in self.conversations.values().flat_map(ConversationState::steps) {
            match step {
                StepState::Model(model) => wanted.extend(model.instructions()),
                StepState::UserMessage(parts) => {
                    wanted.extend(parts.iter().filter_map(|part| match part {
                        MessagePart::Shared(digest) => Some(*digest),
                        _ => None,
                    }));
                }
                _ => {}
            }
        }
        wanted.retain(|digest| !self.defines(*digest));
        wanted
    }

    /// The content of a message to the model.
    pub fn message(&self, parts: &[MessagePart]) -> SharedContent {
        let pieces = parts.iter().filter_map(|part| match part {
            MessagePart::Objective => Some(&self.origin().objective),
            MessagePart::Shared(digest) => self.content(*digest),
            MessagePart::Inline(content) => Some(content),
            MessagePart::Steering(id) => self.steer(id).map(|steer| &steer.content),
        });
        SharedContent(pieces.cloned().collect())
    }

    /// Every pause, open or not, oldest first.
    pub fn pauses(&self) -> impl DoubleEndedIterator<Item = &PauseState> {
        self.incidents().pauses.values()
    }

    /// The pauses of one step, oldest first.
    pub fn pauses_of(&self, key: &StepKey) -> impl DoubleEndedIterator<Item = &PauseState> {
        let Incidents { pauses, pauses_of_step, .. } = self.incidents();
        pauses_of_step.get(key).into_iter().flatten().map(move |position| &pauses[*position])
    }

    /// The pause of this id.
    pub fn pause(&self, id: &str) -> Option<&PauseState> {
        self.incidents().pauses.get(id)
    }

    /// How the pause of this id was closed.
    pub fn resolution(&self, id: &str) -> Option<&Resolution> {
        self.pause(id)?.resolution.as_ref().map(|(resolution, _)| resolution)
    }

    /// The pauses that are no longer open, in the order that they closed.
    pub fn resolved(&self) -> &[PauseId] {
        &self.incidents().resolved
    }

    /// The pauses that can be decided now, oldest first. `driven` says whether a process holds the run.
    pub fn open_pauses(&self, driven: bool) -> impl Iterator<Item = &PauseState> {
        let status = self.summary.status_if_driven(driven);
        self.pauses().filter(move |PauseState { pause, resolution, .. }| {
            let can_wait = if pause.live { status == Status::Running } else { !status.is_final() };
            can_wait && resolution.is_none()
        })
    }

    /// Each warning with its conversation, in the order written.
    pub fn warnings(&self) -> &[(Path, Arc<str>)] {
        &self.incidents().warnings
    }

    pub(super) fn without_known_end(&self, driven: bool) -> Vec<EarlierCall> {
        let mut calls: Vec<_> = self.incidents().doubts.open().cloned().collect();
        if self.summary.status_if_driven(driven) != Status::Running {
            calls.extend(self.running_steps().iter().filter_map(|key| self.doubt(key)));
        }
        calls
    }

    /// Whether a side effect has started, and may yet record its end.
    pub fn has_running_side_effects(&self) -> bool {
        self.running_steps().iter().any(|key| self.side_effect(key).is_some())
    }

    /// The records that give up the side effects which are running, when their process is gone.
    pub fn abandonments(&self) -> Vec<Record> {
        let abandon = |key: StepKey| {
            self.side_effect(&key)?;
            let entry = match self.step(&key)? {
                StepState::Tool(_) => StepEntry::Tool(ToolEntry::Abandoned),
                _ => StepEntry::Effect(EffectEntry::Abandoned),
            };
            Some(Record::of_step(key, entry))
        };
        self.running_steps().into_iter().filter_map(abandon).collect()
    }

    /// The calls of a tool that are in doubt, in this conversation or in one of its lineage: an
    /// earlier round or turn, a delegate or its caller, a branch. With them go the calls with these
    /// arguments that the agent's items left in doubt in earlier rounds.
    pub fn doubts_about(&self, tool: &str, args: &Value, path: &Path) -> Vec<EarlierCall> {
        let Some(incidents) = &self.incidents else { return Vec::new() };
        let calls = incidents.doubts.in_lineage(path);
        let calls = calls.filter(|call| call.tool == tool && call.args.is_some()).cloned();
        calls.chain(incidents.doubts.of_earlier_items(tool, args, path)).collect()
    }

    /// The calls of a tool that this conversation has found to have taken effect after that step, so
    /// that a call which was chosen there was chosen without knowing.
    pub fn found_since(&self, tool: &str, step: &StepKey) -> Vec<EarlierCall> {
        let Some(incidents) = &self.incidents else { return Vec::new() };
        incidents.doubts.found_since(step).filter(|call| call.tool == tool).cloned().collect()
    }

    /// Whether this earlier call has no known end, and no person has settled that.
    pub fn is_in_doubt(&self, call: &EarlierCall) -> bool {
        self.incidents().doubts.is_open(call)
    }

    /// The steps of an agent's own code that have this name and are in doubt in this lineage.
    pub fn doubts_about_step(&self, name: &str, path: &Path) -> Vec<EarlierCall> {
        let calls = self.incidents().doubts.in_lineage(path);
        calls.filter(|call| call.tool == name && call.args.is_none()).cloned().collect()
    }

    /// The side effect of a fork's original that this step would repeat, by the arguments that it
    /// has now or by the model's own. A step of an agent's own code has a name and no arguments.
    pub fn made_by_original(
        &self,
        key: &StepKey,
        name: &str,
        args: Option<&Value>,
    ) -> Option<&EarlierCall> {
        let doubts = &self.incidents.as_ref()?.doubts;
        doubts.forked().next()?;
        let as_asked = || doubts.made_by_original(key, name, Some(&self.asked_args(key)?));
        doubts.made_by_original(key, name, args).or_else(as_asked)
    }

    /// A call's arguments before any hook or person changed them.
    pub(crate) fn asked_args(&self, StepKey(path, step): &StepKey) -> Option<Value> {
        let conversation = self.conversations.get(path)?;
        let StepState::Tool(tool) = conversation.step(*step)? else { return None };
        conversation.call_of(tool)?.arguments.clone().parse().ok()
    }

    pub(crate) fn knows_forked(&self, call: &EarlierCall) -> bool {
        self.incidents().doubts.knows_forked(call)
    }

    /// The side effects of its original that a fork began with.
    pub(crate) fn forked_with(&self) -> impl Iterator<Item = &EarlierCall> {
        self.incidents().doubts.forked()
    }

    /// Whether a person has approved a repeat of this call, or has given its result.
    pub(crate) fn has_settled(&self, call: &EarlierCall) -> bool {
        self.incidents().doubts.is_settled(call)
    }

    /// The step as a call that another may repeat, if it has had a side effect or may have.
    pub(crate) fn side_effect(&self, key: &StepKey) -> Option<EarlierCall> {
        let StepKey(path, step) = key;
        let conversation = self.conversations.get(path)?;
        let (tool, args) = match conversation.step(*step)? {
            StepState::Tool(tool) if tool.took_effect => {
                let args = conversation.args_of(tool).unwrap_or_default();
                (conversation.call_of(tool)?.name.clone(), Some(args))
            }
            StepState::Effect(effect)
                if effect.lost_a_try || effect.tried == Some(Repeat::Unsafe) =>
            {
                (effect.name.to_string(), None)
            }
            _ => return None,
        };
        let agent = conversation.agent_at(*step).to_string();
        Some(EarlierCall {
            agent,
            tool,
            args,
            asked: None,
            result: None,
            key: None,
            run: None,
            path: path.clone(),
            step: *step,
        })
    }

    /// The same, as one in doubt.
    pub(super) fn doubt(&self, step: &StepKey) -> Option<EarlierCall> {
        let key = Some(step.idempotency_key(self.origin().nonce));
        self.side_effect(step).map(|call| EarlierCall { key, ..call })
    }

    /// The calls and effects that have started, and have no end yet.
    pub(super) fn running_steps(&self) -> Vec<StepKey> {
        let mut running = Vec::new();
        for (path, conversation) in self.conversations.iter().rev() {
            if running.len() == self.in_flight {
                break;
            }
            let steps = conversation.steps().filter(|(_, step)| match step {
                StepState::Tool(tool) => tool.phase == ToolPhase::Started,
                StepState::Effect(effect) => effect.phase == EffectPhase::Started,
                _ => false,
            });
            running.extend(steps.map(|(number, _)| StepKey(path.clone(), number)));
        }
        running
    }
}
