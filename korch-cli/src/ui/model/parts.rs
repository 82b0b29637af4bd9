//! The parts of a run's view.

use std::sync::Arc;

use korch::journal::{ModelConfig, Path, Step, StepKind};
use korch::{Error, File, Usage};

/// In the order of how much attention each needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AgentState {
    Waiting,
    Failed,
    Running,
    /// It has begun, and nobody drives the run.
    Stopped,
    Done,
    Idle,
    Skipped,
}

impl AgentState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Failed => "failed",
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Done => "done",
            Self::Idle => "idle",
            Self::Skipped => "skipped",
        }
    }
}

/// An agent over all its rounds, items and delegations.
#[derive(Default)]
pub struct AgentView {
    /// How many of its conversations are so.
    pub running: usize,
    pub failed: usize,
    pub done: usize,
    pub pauses: usize,
    /// Positions among the run's steps.
    pub steps: Vec<usize>,
    pub usage: Usage,
    pub config: Option<Arc<ModelConfig>>,
    pub error: Option<Error>,
}

impl AgentView {
    /// The count of its conversations whose lanes have this state.
    pub(super) fn count_mut(&mut self, state: AgentState) -> &mut usize {
        match state {
            AgentState::Running => &mut self.running,
            AgentState::Failed => &mut self.failed,
            _ => &mut self.done,
        }
    }
}

/// One conversation, with its branches. Its times are on the run's clock.
pub struct Lane {
    pub path: Path,
    pub agent: Arc<str>,
    /// `Running`, `Failed` or `Done`.
    pub state: AgentState,
    pub began: u64,
    pub latest: u64,
    pub steps: Vec<usize>,
    pub spans: Vec<Span>,
    pub pauses: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Work {
    Model,
    Tool,
    Person,
}

impl Work {
    pub const ALL: [Self; 3] = [Self::Model, Self::Tool, Self::Person];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Person => "person",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Span {
    pub work: Work,
    pub from: u64,
    pub to: u64,
}

pub fn files_of(step: &Step) -> Vec<&File> {
    match &step.kind {
        StepKind::UserMessage(content) => content.0.iter().flat_map(|it| &it.files).collect(),
        StepKind::Result(result) => result.content.files.iter().collect(),
        _ => Vec::new(),
    }
}
