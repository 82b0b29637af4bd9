use std::sync::Arc;

use korch_core::{Error, ToolCall};
use serde_json::Value;

use super::step::{ModelPhase, ModelStep, StepState, ToolStep};
use crate::record::{CallSource, Ending};

/// One conversation of a run: an agent's round, an item, a delegation, a branch or a script.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConversationState {
    /// The agent that began it.
    pub agent: Arc<str>,
    /// How far its agent has come.
    pub phase: AgentPhase,
    /// Its course, if it is the calls of a script.
    pub script: Option<Box<ScriptState>>,
    /// By number. Steps come almost in order, so this is cheaper than a map.
    steps: Vec<(u32, StepState)>,
    /// Each agent that it was handed over to, with the last step before that.
    pub(super) handoffs: Vec<(u32, Arc<str>)>,
}

/// How far the agent of a conversation has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum AgentPhase {
    /// It has not started. A branch or a script stays so: its agent is its parent's.
    #[default]
    New,
    /// It has started, and has no output yet.
    Started,
    /// It has its output.
    Ended(Arc<Ending>),
    /// It failed.
    Failed(Arc<Error>),
}

/// All that a script's course depends on, beside its code and its calls' results.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScriptState {
    /// Of its random numbers.
    pub seed: u32,
    /// When it began, in milliseconds since 1970.
    pub began: u64,
    /// Its calls and their ends, in the order of their records.
    pub events: Vec<ScriptEvent>,
    /// Why it has failed.
    pub failure: Option<Arc<str>>,
}

/// What happened to the call of this number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScriptEvent {
    /// The script made it.
    Called(u32),
    /// It got its result at this time, which is the script's clock from then on.
    Returned(u32, u64),
}

impl ConversationState {
    pub(super) fn new(agent: Arc<str>) -> Self {
        Self { agent, ..Self::default() }
    }

    /// Its steps in order, each with its number.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (u32, &StepState)> {
        self.steps.iter().map(|(number, step)| (*number, step))
    }

    /// Its steps from this number on.
    pub fn steps_from(&self, number: u32) -> impl Iterator<Item = (u32, &StepState)> {
        let first = self.position(number).unwrap_or_else(|position| position);
        self.steps[first..].iter().map(|(number, step)| (*number, step))
    }

    /// The step of this number.
    pub fn step(&self, number: u32) -> Option<&StepState> {
        Some(&self.steps[self.position(number).ok()?].1)
    }

    /// The agent that has the conversation at this step.
    pub fn agent_at(&self, number: u32) -> &Arc<str> {
        let earlier = self.handoffs.partition_point(|(last, _)| *last < number);
        self.handoffs[..earlier].last().map_or(&self.agent, |(_, agent)| agent)
    }

    /// The call that a step of this conversation makes.
    pub fn call_of<'a>(&'a self, tool: &'a ToolStep) -> Option<&'a ToolCall> {
        match &tool.call {
            CallSource::Direct(call) => Some(call),
            CallSource::Reply(step, index) => match self.step(*step)? {
                StepState::Model(ModelStep { phase: ModelPhase::Replied(reply), .. }) => {
                    reply.calls.get(usize::try_from(*index).ok()?)
                }
                _ => None,
            },
        }
    }

    /// The arguments that such a call has by now.
    pub fn args_of(&self, tool: &ToolStep) -> Option<Value> {
        match &tool.args {
            Some(args) => Some(Value::clone(args)),
            None => self.call_of(tool)?.arguments.parse().ok(),
        }
    }

    /// The output, once the agent has ended.
    pub fn ending(&self) -> Option<&Arc<Ending>> {
        match &self.phase {
            AgentPhase::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    pub(super) fn step_mut(&mut self, number: u32) -> Option<&mut StepState> {
        let position = self.position(number).ok()?;
        Some(&mut self.steps[position].1)
    }

    /// The step of this number, which is `new` if there was none.
    pub(super) fn step_or(&mut self, number: u32, new: StepState) -> &mut StepState {
        let position = self.position(number).unwrap_or_else(|position| {
            self.steps.insert(position, (number, new));
            position
        });
        &mut self.steps[position].1
    }

    fn position(&self, number: u32) -> Result<usize, usize> {
        match self.steps.last() {
            Some((last, _)) if *last == number => Ok(self.steps.len() - 1),
            Some((last, _)) if *last < number => Err(self.steps.len()),
            _ => self.steps.binary_search_by_key(&number, |(number, _)| *number),
        }
    }
}
