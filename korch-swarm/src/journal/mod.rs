//! The journal: what a run has done, as an append-only list of [`Record`]s. Reports, listings,
//! resumes, forks and replays are all read from it.

mod conversation;
mod fork;
mod live;
mod log;
mod path;
mod record;
mod recording;
mod report;
mod shape;
mod steps;

pub(crate) use conversation::{Conversation, SHEDDABLE_BYTES, weight};
pub(crate) use live::Journal;
pub(crate) use log::Log;
pub use path::Path;
pub(crate) use record::now;
pub use record::{Digest, Effect, Ending, Entry, Origin, Record, Settled, Setup, Stop};
pub use recording::Recording;
pub use report::{Report, Status};
pub use shape::{AgentShape, EdgeShape, Shape};
pub use steps::{Step, StepKind, StepReader};

/// The version of the format of records, in stores and in exports alike.
pub const FORMAT: u32 = 1;
