//! The reducer, and the state that it builds from a run's records.

mod alarms;
mod change;
mod clock;
mod conversation;
mod doubts;
mod handles;
mod index;
mod passing;
mod reduce;
mod run;
mod script;
mod shared;
mod steering;
mod step;
mod summary;
mod tools;
mod transcripts;
mod trust;
mod waits;

pub use change::{Change, SharedContent, Step, StepKind};
pub use clock::Clock;
pub use conversation::{AgentPhase, ConversationState, ScriptEvent, ScriptState};
pub use index::{Durability, IndexChange};
pub use run::{PauseState, Resolution, RunState};
pub use step::{
    EffectPhase, EffectStep, ModelPhase, ModelStep, OutputStep, StepState, ToolPhase, ToolStep,
    WaitStep,
};
pub use summary::RunSummary;
