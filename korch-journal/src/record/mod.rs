//! What a journal holds. A record is about the run, an agent or a step.
//!
//! These types only say what happened. What follows from it is for the reducer to say.

mod agent;
mod client;
mod inheritance;
mod line;
mod run;
mod step;

pub use agent::{AgentEntry, Ending};
pub use client::Client;
pub use inheritance::{Inheritance, InheritedConversation, Said, SharedValue, Succession};
pub use line::{Entry, Record};
pub use run::{
    Definition, Dismissal, Fork, InThread, ModelConfig, Origin, Purpose, RunEntry, Signal,
    StateUpdate, Steer, Stop,
};
pub use step::{
    CallEffects, CallHandle, CallSource, EffectEntry, MessagePart, ModelEntry, OutputEntry,
    Receipt, Repeat, StepEntry, ToolEntry, ToolOutcome, WaitEntry, WaitFor,
};
