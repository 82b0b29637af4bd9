//! Where journals are kept. A [`Store`] holds records and answers a few questions about them;
//! [`Runs`] is what a program uses to list, read, decide and delete.

mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod runs;
mod shared;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "store-suite")]
pub mod suite;
mod summary;

use std::sync::Arc;

use korch_core::{ErrorCode, async_trait};
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use runs::Runs;
// For the store that engines share a run through, and like `remote` no part of the API.
#[doc(hidden)]
pub use shared::{Handover, SharedStore, Topic};
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub use summary::{RunQuery, RunSummary};

use crate::journal::Record;
use crate::{Error, Pause};

/// What a write has to survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// The end of the process, however it comes.
    Process,
    /// A power cut, and so does everything written before it.
    Disk,
}

impl Durability {
    /// What a write of these records has to survive.
    pub fn of(records: &[Record]) -> Self {
        records.iter().map(|record| record.entry.durability()).max().unwrap_or(Self::Process)
    }
}

/// Keeps the journals of runs, for any number of processes.
///
/// Each write is atomic, and as safe as [`Durability::of`] its records when it returns. A method
/// that names a run fails with `RUN_NOT_FOUND` if there is none, and any fails with `STORE_FAILED`
/// if the storage does.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Makes a run of its first records, and claims it.
    ///
    /// # Errors
    /// `RUN_EXISTS`; `RUN_NOT_FOUND` if it follows a run that is gone.
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error>;

    /// Claims the right to drive a run. The claim of a process that has died is void at once.
    ///
    /// # Errors
    /// `RUN_BUSY` while another lease is held.
    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error>;

    /// A run's records in the order written, without the first `skip`.
    async fn read(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error>;

    /// Adds a decision or a cancellation, whoever drives the run.
    ///
    /// # Errors
    /// `PAUSE_NOT_FOUND`, `ALREADY_DECIDED`, and those of [`RunSummary::admit_signal`].
    async fn signal(&self, run: &str, record: Record) -> Result<(), Error>;

    /// A run's decisions and cancellation in the order written, without the first `skip`. A live
    /// run asks several times a second, so the cost must not grow with the run.
    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<Record>, Error>;

    /// A run's summary.
    async fn summary(&self, run: &str) -> Result<RunSummary, Error>;

    /// The summaries that match, newest first.
    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error>;

    /// One pause of a run, decided or not.
    ///
    /// # Errors
    /// `PAUSE_NOT_FOUND`.
    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error>;

    /// Up to `limit` undecided pauses of the runs that have not ended for good, oldest first, each
    /// with its run's id.
    async fn open_pauses(&self, limit: usize) -> Result<Vec<(String, Pause)>, Error>;

    /// Removes a run.
    ///
    /// # Errors
    /// `RUN_BUSY` while it is driven; `INVALID` while a follow-up needs its conversations.
    async fn delete(&self, run: &str) -> Result<(), Error>;

    /// The same store, if workers on many machines can share a run through it.
    #[doc(hidden)]
    fn shared(&self) -> Option<&dyn SharedStore> {
        None
    }
}

/// The right to drive one run. Dropping it gives the right up.
///
/// Each claim of a run has a higher epoch than the one before, and a store refuses the appends of
/// a lower one. So a process that was presumed dead cannot write.
#[async_trait]
pub trait Lease: Send + Sync + 'static {
    /// Adds records to the run.
    ///
    /// # Errors
    /// `RUN_CANCELLED` once the run is cancelled; `RUN_BUSY` once the lease is released or overtaken.
    async fn append(&self, records: Vec<Record>) -> Result<(), Error>;

    /// Gives the right up, and returns once every process can see that.
    async fn release(&self);
}

/// The refusals of a [`Store`], worded alike for all of them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Refusal<'a> {
    /// There is no such run.
    NotFound,
    /// The id is in use.
    Exists,
    /// Another lease is held.
    Busy,
    /// The run was cancelled.
    Cancelled,
    /// The run has no pause of this id.
    NoSuchPause(&'a str),
    /// The pause of this id has its decision.
    AlreadyDecided(&'a str),
    /// The run of this id follows it.
    FollowedBy(&'a str),
}

impl Refusal<'_> {
    /// The error, for this run.
    pub fn of(self, run: &str) -> Error {
        let (code, message) = match self {
            Self::NotFound => (ErrorCode::RunNotFound, format!("the store has no run {run}")),
            Self::Exists => (
                ErrorCode::RunExists,
                format!("there is a run {run} already: resume it, or choose another id"),
            ),
            Self::Busy => (ErrorCode::RunBusy, format!("run {run} is being driven elsewhere")),
            Self::Cancelled => (ErrorCode::RunCancelled, format!("run {run} was cancelled")),
            Self::NoSuchPause(id) => {
                (ErrorCode::PauseNotFound, format!("run {run} has no pause {id}"))
            }
            Self::AlreadyDecided(id) => {
                (ErrorCode::AlreadyDecided, format!("pause {id} of run {run} has been decided"))
            }
            Self::FollowedBy(next) => (
                ErrorCode::Invalid,
                format!(
                    "run {next} goes on with the conversations of run {run}: delete that one first"
                ),
            ),
        };
        Error::new(code, message)
    }
}
