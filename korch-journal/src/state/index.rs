//! What a store has to know of records, so that it need not interpret any.

use std::sync::Arc;

use korch_core::{PauseId, Usage};

use super::summary::usage_of;
use crate::path::Path;
use crate::pause::Pause;
use crate::record::{
    AgentEntry, EffectEntry, Entry, ModelEntry, Record, Repeat, RunEntry, StepEntry, ToolEntry,
};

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
        if records.iter().any(guards_a_side_effect) || leaves_queued(records) {
            Self::Disk
        } else {
            Self::Process
        }
    }
}

/// A message that waits has been acknowledged, and no later write of its own will come soon.
fn leaves_queued(records: &[Record]) -> bool {
    let is_created = |record: &Record| matches!(record.entry, Entry::Run(RunEntry::Created(_)));
    let is_opened = |record: &Record| matches!(record.entry, Entry::Run(RunEntry::Opened(_)));
    records.first().is_some_and(is_created) && !records.iter().any(is_opened)
}

impl Record {
    /// The conversation whose deltas so far it makes void, or stands for.
    pub(crate) fn ends_reply(&self) -> Option<&Path> {
        use ModelEntry::{Failed, Interrupted, Replied};
        match &self.entry {
            Entry::Step(key, StepEntry::Model(Replied { .. } | Interrupted(_) | Failed(_))) => {
                Some(&key.0)
            }
            Entry::Agent(path, AgentEntry::Ended(_) | AgentEntry::Failed(_)) => Some(path),
            _ => None,
        }
    }
}

fn guards_a_side_effect(record: &Record) -> bool {
    match &record.entry {
        Entry::Run(entry) => {
            matches!(
                entry,
                RunEntry::Stopped(_)
                    | RunEntry::Cancelled
                    | RunEntry::Followed
                    | RunEntry::Signal(_)
            )
        }
        Entry::Agent(..) => false,
        Entry::Step(_, entry) => match entry {
            StepEntry::Paused(_)
            | StepEntry::Decided(_)
            | StepEntry::Tool(ToolEntry::HandleKept(_)) => true,
            // An idempotent start too, or a power cut could leave its key to another step.
            StepEntry::Tool(ToolEntry::Started { repeat, .. })
            | StepEntry::Effect(EffectEntry::Started(repeat)) => *repeat != Repeat::ReadOnly,
            _ => false,
        },
    }
}

/// What a record changes in a store's indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct IndexChange<'a> {
    /// [`RunSummary::apply`](super::RunSummary::apply) changes more than the usage.
    pub summary: bool,
    /// A run that is paused may be able to go on after it.
    pub is_news: bool,
    /// It adds this to the usage.
    pub usage: Option<&'a Usage>,
    /// This pause is open from now on.
    pub opens: Option<&'a Arc<Pause>>,
    /// This pause takes no further decision.
    pub closes: Option<&'a PauseId>,
}

impl<'a> IndexChange<'a> {
    /// What this record changes. Most change nothing.
    pub fn of(record: &'a Record) -> Self {
        let none = Self::default();
        match &record.entry {
            Entry::Run(
                RunEntry::Defined(..) | RunEntry::Warning(_) | RunEntry::StateUpdated(_),
            )
            | Entry::Agent(..) => none,
            Entry::Run(RunEntry::Signal(_)) => Self { summary: true, is_news: true, ..none },
            Entry::Run(_) => Self { summary: true, ..none },
            Entry::Step(_, entry) => match entry {
                StepEntry::Model(entry) => {
                    Self { usage: usage_of(entry).filter(|it| **it != Usage::default()), ..none }
                }
                StepEntry::Paused(pause) => Self { opens: Some(pause), ..none },
                StepEntry::Decided(decided) => {
                    Self { summary: true, is_news: true, closes: Some(&decided.pause), ..none }
                }
                StepEntry::Signalled(receipt) => Self { closes: Some(&receipt.pause), ..none },
                StepEntry::Expired(pause) | StepEntry::Withdrawn(pause) => {
                    Self { closes: Some(pause), ..none }
                }
                _ => none,
            },
        }
    }
}
