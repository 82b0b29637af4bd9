use std::sync::Arc;

use korch_core::{Error, async_trait};

use super::lease::Lease;
use crate::digest::Digest;
use crate::path::Path;
use crate::record::{AgentEntry, Entry, Record, RunEntry, StepEntry};

/// What a store adds so that the workers of an engine, such as Temporal, can share a run.
///
/// An engine has a run under a *ticket*. While it does, the run counts as driven and cannot be
/// claimed unless it is paused, and a decision or a signal makes it running again. A claim
/// and [`rest`](Self::rest) void the ticket and every lease given under it. A cancellation voids the
/// ticket alone, so that a side effect in flight can still record its end.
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

    /// Notes that the engine has heard of a job and of so many of the records in its run's inbox.
    async fn announced(&self, run: &str, ticket: &str, inbox_read: usize) -> Result<(), Error>;

    /// Makes a paused run running again, because a timer of its engine has fired. It does nothing
    /// to one that is running. False if the ticket is void.
    async fn reopen(&self, run: &str, ticket: &str) -> Result<bool, Error>;

    /// Claims one top-level activation, and overtakes any claim of it with a lower epoch. Returns
    /// the lease and the length of the run's inbox, or `None` if the ticket is void.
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

    /// Records that the run has stopped, and voids the ticket. A paused run stays the engine's
    /// under the next handover, which comes with how much of the inbox its job has read.
    ///
    /// Returns false, and changes nothing, if the inbox is longer than that. Does nothing if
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
pub struct Handover {
    /// Names the workers that serve it.
    pub queue: String,
    /// Proves that a worker still acts for the run.
    pub ticket: String,
    /// The engine's own state of the run, serialised.
    pub job: String,
}

/// Names the records of a run that are read together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Topic(String);

impl Topic {
    /// The one topic that a record is on.
    pub fn of(record: &Record) -> Self {
        match &record.entry {
            Entry::Run(
                RunEntry::Created(_)
                | RunEntry::Checkpoint(_)
                | RunEntry::Succession(_)
                | RunEntry::Forked(_)
                | RunEntry::Labelled(_)
                | RunEntry::Steered(_),
            ) => Self::origin(),
            Entry::Run(RunEntry::Signal(_) | RunEntry::StateUpdated(_))
            | Entry::Step(_, StepEntry::Signalled(_)) => Self::common(),
            Entry::Step(_, StepEntry::Decided(it)) if it.grant.is_some() => Self::common(),
            Entry::Run(RunEntry::Defined(digest, _)) => Self::definition(*digest),
            Entry::Run(_) => Self::steps(&Path::default()),
            Entry::Agent(path, AgentEntry::Ended(_)) if path.as_str() == path.activation() => {
                Self::ending(path)
            }
            Entry::Agent(path, _) => Self::steps(path),
            Entry::Step(key, _) => Self::steps(&key.0),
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

    /// The definition of this digest.
    pub fn definition(digest: Digest) -> Self {
        Self(format!("#{digest}"))
    }

    /// Where the run comes from, and the messages that have joined it.
    pub fn origin() -> Self {
        Self("/origin".into())
    }

    /// What can matter to any activation at any time: signals, state, and what people have allowed.
    pub fn common() -> Self {
        Self("/common".into())
    }

    /// All of an activation but its output.
    pub fn steps(activation: &Path) -> Self {
        Self(activation.activation().into())
    }

    /// The output of a top-level activation.
    pub fn ending(activation: &Path) -> Self {
        Self(format!("{activation}/end"))
    }
}
