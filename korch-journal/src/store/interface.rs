use std::sync::Arc;

use korch_core::{Error, RunId, async_trait};

use super::lease::Lease;
use super::note::NoteStore;
use super::query::RunQuery;
use super::shared::SharedStore;
use super::watch::Watch;
use crate::pause::Pause;
use crate::record::Record;
use crate::state::RunSummary;

/// Keeps the journals of runs, for any number of processes.
///
/// A run's records come from its driver, through a [`Lease`], and from anybody else, through its
/// *inbox*. Both kinds stand in one order. For each record a store does what
/// [`IndexChange::of`](super::IndexChange::of) says.
///
/// Each write is atomic, and as safe as [`Durability::of`](super::Durability::of) its records when
/// it returns. A method that names a run fails with `RUN_NOT_FOUND` if there is none, and any fails
/// with `STORE_FAILED` if the storage does.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Its file, if it is one: absolute, and with no link in it. No confined tool may reach that.
    fn file(&self) -> Option<&std::path::Path> {
        None
    }

    /// Makes a run of its first records, and claims it.
    ///
    /// # Errors
    /// `RUN_EXISTS`, before any other. A run of a [thread](RunSummary::thread) is
    /// [`Overtaken`](super::Refusal::Overtaken) unless it [follows](RunSummary::after) that thread's
    /// latest run, or is its first and follows none. Any other run gets `RUN_NOT_FOUND` if it follows
    /// one that is gone.
    async fn create(&self, run: &str, records: Vec<Record>) -> Result<Arc<dyn Lease>, Error>;

    /// Claims the right to drive a run. The claim of a process that has died is void at once.
    ///
    /// # Errors
    /// `RUN_BUSY` while another lease is held.
    async fn claim(&self, run: &str) -> Result<Arc<dyn Lease>, Error>;

    /// Up to `limit` of a run's records in the order written, without the first `skip`.
    async fn read(&self, run: &str, skip: usize, limit: usize) -> Result<Vec<Record>, Error>;

    /// Adds a record through the run's inbox, whoever drives the run, and wakes those who
    /// [watch](Self::watch) it.
    ///
    /// # Errors
    /// Those of [`RunSummary::admit`], which is asked in the same transaction.
    async fn deliver(&self, run: &str, record: Record) -> Result<(), Error>;

    /// What was delivered to a run, in order, without the first `skip`. The cost must not grow with
    /// the rest of the run.
    async fn inbox(&self, run: &str, skip: usize) -> Result<Vec<Delivered>, Error>;

    /// A watch that wakes after each delivery to this run from now on, by any process, and maybe at
    /// other times. A store has one watcher for all its runs: see [`Watchers`](super::Watchers).
    fn watch(&self, run: &str) -> Watch;

    /// A number that is another after any write by any process, and is cheap to ask for. With `None`,
    /// as when the storage fails, [`Changes`](super::Changes) wakes by the clock alone.
    async fn revision(&self) -> Option<u64> {
        None
    }

    /// A run's summary.
    async fn summary(&self, run: &str) -> Result<RunSummary, Error>;

    /// The summaries that [match](RunQuery::matches), newest first. With a thread or labels, the cost must grow only
    /// with the runs that meet the rarest of those and the status: see [`IndexKey`](super::IndexKey).
    /// With `due_by` it must grow only with the runs that are due: see [`DueCursor`](super::DueCursor).
    async fn list(&self, query: &RunQuery) -> Result<Vec<RunSummary>, Error>;

    /// One pause of a run, decided or not.
    ///
    /// # Errors
    /// `PAUSE_NOT_FOUND`.
    async fn pause(&self, run: &str, pause: &str) -> Result<Pause, Error>;

    /// Up to `limit` open pauses, of one run or of all, oldest first, each with its run's id. A run
    /// that has ended for good has none. Of all runs, only pauses that
    /// [need a person](Pause::needs_person) are listed, and the others must cost nothing.
    async fn open_pauses(
        &self,
        run: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(RunId, Pause)>, Error>;

    /// Removes all of these runs or none. They are given newest first.
    ///
    /// # Errors
    /// `RUN_BUSY` while one is held; `INVALID` if one is followed by a run that is not among them.
    async fn delete(&self, runs: &[RunId]) -> Result<(), Error>;

    /// Gives the room that deleted runs took back to the system.
    async fn reclaim(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Where it keeps what agents remember. Without that an agent with memory fails, and so does the
    /// stores' suite.
    fn notes(&self) -> Option<&dyn NoteStore> {
        None
    }

    /// The same store, if workers on many machines can share a run through it.
    fn shared(&self) -> Option<&dyn SharedStore> {
        None
    }
}

/// A record that came through a run's inbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivered {
    /// Its position among all the run's records, counted from 0.
    pub position: usize,
    /// The record.
    pub record: Record,
}
