use korch_core::{Error, async_trait};

use crate::record::Record;

/// The right to drive one run. Dropping it gives the right up.
///
/// Each claim of a run has a higher epoch than the one before, and a store refuses the appends of
/// a lower one. So a process that was presumed dead cannot write.
#[async_trait]
pub trait Lease: Send + Sync + 'static {
    /// Adds records to the run, also to one that was cancelled: its driver finds that in the inbox,
    /// and has the ends of its side effects to record.
    ///
    /// # Errors
    /// `RUN_BUSY` once the lease is released or overtaken.
    async fn append(&self, records: Vec<Record>) -> Result<Appended, Error>;

    /// As [`append`](Self::append), for the records with which the driver stops. A store may give
    /// the right up in the same write, which leaves nothing to do for the release that follows.
    ///
    /// # Errors
    /// As `append`.
    async fn append_last(&self, records: Vec<Record>) -> Result<Appended, Error> {
        self.append(records).await
    }

    /// Gives the right up, and returns once every process can see that.
    async fn release(&self);
}

/// Where an append left a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    /// The position of the first of its records, counted from 0.
    pub position: usize,
    /// How many records the run's inbox had by then.
    pub inbox_len: usize,
}
