//! The journal: what a run has done, as an append-only list of [`Record`]s.
//!
//! [`RunState::apply`] is the one function that interprets a record. Reports, events, transcripts,
//! forks, resumes, replays and a store's index are all read from the [`RunState`] that it builds.
//!
//! Programs depend on the `korch` crate, which has all of this as `korch::journal`.

mod digest;
mod event;
mod export;
mod fork;
pub mod format1;
mod history;
mod journal;
mod path;
mod pause;
mod record;
mod recording;
mod report;
mod shape;
pub mod state;
mod status;
pub mod store;
mod transcript;

pub use digest::Digest;
pub use event::{Event, EventKind, EventSender, Events};
pub use journal::Journal;
pub use path::{Path, StepKey};
pub use pause::{Decision, EarlierCall, Pause, PauseKind};
pub use record::{
    AgentEntry, CallEffects, CallSource, Definition, Edit, EffectEntry, Ending, Entry, Fork,
    InThread, MessagePart, ModelConfig, ModelEntry, Origin, OutputEntry, Purpose, Record, Repeat,
    RunEntry, StepEntry, Stop, ToolEntry, ToolOutcome, WaitEntry, WaitFor, now,
};
pub use recording::Recording;
pub use report::Report;
pub use shape::{AgentShape, EdgeShape, Shape};
pub use state::{Change, RunState, SharedContent, Step, StepKind};
pub use status::Status;
pub use transcript::Transcript;

/// The version of the format of records, in stores and in exports alike.
pub const FORMAT: u32 = 2;
