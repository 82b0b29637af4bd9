//! What carries out a run: the local executor, and the seam for others, such as Temporal.
//!
//! An executor keeps a run's [`Progress`], which is pure and can be serialised. It takes each
//! [`Task`] that is ready, has some process [run](ActiveRun::run_task) it, and tells the progress how
//! it was left. When nothing is ready or out, [`ActiveRun::stop_at`] says how the run stands. A
//! delegation or a nested swarm is part of its caller's task.
//!
//! Any task may be run again, and a progress may be begun again from any earlier state: what has
//! happened is in the journal alone.

mod activation;
mod active;
mod driver;
mod local;
mod progress;
mod rest;
mod stage;
mod team;

pub use active::{ActiveRun, Executor};
pub(crate) use local::drive;
pub use progress::{Progress, TaskEnd, TaskKey};
pub use team::Team;
pub(crate) use team::{Member, RunSettings};

pub use crate::graph::{Graph, GraphError, Link, Part, Source, Task, TaskOutcome};
pub use crate::steps::LIVE_WAIT;
