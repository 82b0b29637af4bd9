//! The journal: what a run has done, as an append-only list of [`Record`]s.
//!
//! [`RunState::apply`] is the one function that interprets a record. Reports, events, transcripts,
//! forks, resumes, replays and a store's index are all read from the [`RunState`] that it builds.
//!
//! Programs depend on the `korch` crate, which has all of this as `korch::journal`.

mod backlog;
mod channel;
mod decision;
mod digest;
mod event;
mod export;
mod feed;
mod fork;
pub mod format1;
#[cfg(fuzzing)]
pub mod fuzzing;
mod history;
mod id;
mod journal;
mod patch;
mod path;
mod pause;
mod record;
mod recording;
mod report;
mod rewording;
mod sending;
mod shape;
pub mod state;
mod status;
pub mod store;
mod subscription;
mod thread;
mod time;
mod transcript;
mod untrusted;

pub use channel::{EventSender, Events};
pub use decision::{Decided, Decision, Grant, Handled, ReportedDecision, Signed};
pub use digest::Digest;
pub use event::{Event, EventKind};
pub use history::History;
pub use journal::Journal;
pub use patch::Patch;
pub use path::{Path, StepKey};
pub use pause::{EarlierCall, Pause, PauseKind};
pub use record::{
    AgentEntry, CallEffects, CallHandle, CallSource, Client, Definition, Dismissal, EffectEntry,
    Ending, Entry, Fork, InThread, Inheritance, InheritedConversation, MessagePart, ModelConfig,
    ModelEntry, Origin, OutputEntry, Purpose, Receipt, Record, Repeat, RunEntry, Said, SharedValue,
    Signal, StateUpdate, Steer, StepEntry, Stop, Succession, ToolEntry, ToolOutcome, WaitEntry,
    WaitFor,
};
pub use recording::Recording;
pub use report::Report;
pub use rewording::Rewording;
pub use shape::{AgentShape, EdgeShape, Edition, Shape};
pub use state::{Change, RunState, SharedContent, Step, StepKind};
pub use status::Status;
pub use subscription::Subscription;
pub use thread::{StoredThread, Turn};
pub use time::{now, timer_now};
pub use transcript::{Edit, Transcript};
pub use untrusted::{ArgumentOrigin, FoundIn, OutsideText, Provenance, Untrusted};

/// The version of the format of records, in stores and in exports alike.
pub const FORMAT: u32 = 2;
