use std::sync::Arc;

use korch_core::{Usage, async_trait};

use super::Lease;
use crate::Error;
use crate::journal::{Digest, Entry, Path, Record};

/// What a store adds so that an [engine](crate::remote::Engine)'s workers can share a run.
///
/// An engine has a run under a *ticket*. While it does, the run counts as driven and cannot be
/// claimed unless it is paused, and a decision on the paused run makes it running again. A claim,
/// a cancellation and [`rest`](Self::rest) void the ticket and every lease given under it.
#[async_trait]
pub trait SharedStore: Send + Sync {
    /// Gives a run that this process has claimed to an engine, which ends the claim.
    ///
    /// # Errors
    /// As [`Lease::append`].
    async fn hand_over(&self, run: &str, handover: &Handover) -> Result<(), Error>;

    /// The job of the engine that has the run, if one has.
    async fn job(&self, run: &str) -> Result<Option<String>, Error>;

    /// Some jobs of running runs on this queue that are new or have new decisions, each with the
    /// number to give to [`announced`](Self::announced).
    async fn unannounced(&self, queue: &str) -> Result<Vec<(String, usize)>, Error>;

    /// Notes that the engine has heard of a job and of so many of its run's signals.
    async fn announced(&self, run: &str, ticket: &str, signals: usize) -> Result<(), Error>;

    /// Claims one top-level activation, and overtakes any claim of it with a lower epoch. Returns
    /// the lease and how many signals the run has, or `None` if the ticket is void.
    ///
    /// The lease drops a [definition](Topic::is_definition) that the run has already.
    ///
    /// # Errors
    /// `RUN_BUSY` if a claim with a higher epoch came first.
    async fn claim_part(
        &self,
        run: &str,
        ticket: &str,
        activation: &Path,
        epoch: i64,
    ) -> Result<Option<(Arc<dyn Lease>, usize)>, Error>;

    /// The records on these topics in the order written, but for any among the run's first `skip`.
    /// The cost must not grow with the rest of the run.
    async fn excerpt(&self, run: &str, topics: &[Topic], skip: usize)
    -> Result<Vec<Record>, Error>;

    /// What the run has cost up to now.
    async fn usage(&self, run: &str) -> Result<Usage, Error>;

    /// Records that the run has stopped, and voids the ticket. A paused run stays the engine's
    /// under the next handover, which comes with the number of signals that its job has taken in.
    ///
    /// Returns false, and changes nothing, if the run has more signals than that. Does nothing if
    /// the ticket is void.
    async fn rest(
        &self,
        run: &str,
        ticket: &str,
        stopped: Record,
        next: Option<(&Handover, usize)>,
    ) -> Result<bool, Error>;
}

/// What a store keeps of a run that an engine has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Handover {
    /// Names the workers that serve it.
    pub queue: String,
    /// Proves that a worker still acts for the run.
    pub ticket: String,
    /// A serialised [`Job`](crate::remote::Job).
    pub job: String,
}

/// Names the records of a run that are read together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Topic(String);

impl Topic {
    /// The one topic that a record is on.
    pub fn of(record: &Record) -> Self {
        match &record.entry {
            Entry::Created(_) => Self::origin(),
            Entry::Tools { digest, .. } => Self::definition(*digest),
            Entry::Setup(setup) => Self::definition(setup.digest),
            Entry::Ended(_) if !record.path.as_str().contains('/') => Self::ending(&record.path),
            _ => Self::steps(&record.path),
        }
    }

    /// The topic as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether its records all say the same, so that one is enough.
    pub fn is_definition(&self) -> bool {
        self.0.starts_with('#')
    }

    fn definition(digest: Digest) -> Self {
        Self(format!("#{digest}"))
    }

    pub(crate) fn origin() -> Self {
        Self("/origin".into())
    }

    /// All of an activation but its output.
    pub(crate) fn steps(activation: &Path) -> Self {
        Self(activation.activation().into())
    }

    pub(crate) fn ending(activation: &Path) -> Self {
        Self(format!("{activation}/end"))
    }
}
