//! The part of the reducer that a store keeps for each run, so that it can list runs unread.

use std::collections::BTreeMap;
use std::ops::Not;
use std::sync::Arc;

use korch_core::{Context, RunId, Usage};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::record::{Entry, ModelEntry, Record, RunEntry, StepEntry};
use crate::status::Status;

/// A run as a listing shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run's id.
    pub run_id: RunId,
    /// Where it stands.
    pub status: Status,
    /// The beginning of its objective.
    pub objective: String,
    /// When it was made, in milliseconds since 1970.
    pub created_at: u64,
    /// When its status last changed, in milliseconds since 1970.
    pub updated_at: u64,
    /// When a wait of its ends, if it is paused. It is 0 once a decision or a signal has come that
    /// no driver is known to have seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due_at: Option<u64>,
    /// How many decisions and signals it has had.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub news: u32,
    /// How many of those were signals with a name.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub signals: u32,
    /// What it has cost so far.
    pub usage: Usage,
    /// The run that it follows.
    pub after: Option<RunId>,
    /// The labels that its callers gave it.
    pub labels: BTreeMap<String, String>,
    /// The thread that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Arc<str>>,
    /// Tells a turn from a deleted one of the same id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) instance: Option<Digest>,
    /// Whom it is for.
    #[serde(default, skip_serializing_if = "Context::is_none")]
    pub context: Context,
    /// Whether it is still queued, or ended there. If not, all before it in its thread has ended.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_unstarted: bool,
    /// Whether it failed, and another run has gone on from there.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_followed: bool,
    /// Whether it is a rehearsal, such as an eval's, which only its maker goes on with.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_rehearsal: bool,
    /// Whether it may have [calls in doubt](crate::RunState::unasked_doubts), as of its last stop.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub may_have_doubts: bool,
    /// Whether it may have calls that are in doubt if it never goes on.
    #[serde(default, skip_serializing_if = "Not::not")]
    has_open_calls: bool,
    /// Whether it has been [dismissed](crate::store::Runs::dismiss) since it last went on.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_dismissed: bool,
    /// When a pause of its was last decided, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_at: Option<u64>,
    /// Whether a process or an engine holds it now. See [`driven`](Self::driven).
    #[serde(skip)]
    pub is_held: bool,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl RunSummary {
    /// How much of the objective a summary keeps, in characters.
    pub const OBJECTIVE_CHARS: usize = 300;

    /// The summary of a run that has no record yet.
    pub fn new(run_id: impl Into<RunId>) -> Self {
        Self {
            run_id: run_id.into(),
            status: Status::Interrupted,
            objective: String::new(),
            created_at: 0,
            updated_at: 0,
            due_at: None,
            news: 0,
            signals: 0,
            usage: Usage::default(),
            after: None,
            labels: BTreeMap::new(),
            thread: None,
            instance: None,
            context: Context::default(),
            is_unstarted: false,
            is_followed: false,
            is_rehearsal: false,
            may_have_doubts: false,
            has_open_calls: false,
            is_dismissed: false,
            decided_at: None,
            is_held: false,
        }
    }

    /// Takes in the run's next record. [`RunState::apply`](crate::RunState::apply) begins with this.
    pub fn apply(&mut self, record: &Record) {
        match &record.entry {
            Entry::Run(entry) => self.apply_to_run(entry, record.at),
            Entry::Step(_, StepEntry::Decided(_)) => {
                self.decided_at = Some(record.at);
                self.take_news();
            }
            Entry::Step(_, StepEntry::Model(entry)) => {
                if let Some(usage) = usage_of(entry) {
                    self.usage += *usage;
                }
            }
            Entry::Step(..) | Entry::Agent(..) => {}
        }
    }

    fn apply_to_run(&mut self, entry: &RunEntry, at: u64) {
        match entry {
            RunEntry::Created(origin) => {
                let text = &origin.objective.text;
                let end = text.char_indices().nth(Self::OBJECTIVE_CHARS);
                let end = end.map_or(text.len(), |(end, _)| end);
                self.objective = text[..end].into();
                self.after.clone_from(&origin.after);
                self.context.clone_from(&origin.context);
                self.thread = origin.thread.as_ref().map(|thread| thread.id.clone());
                if self.thread.is_some() {
                    self.instance = Some(Digest::of(&origin.nonce));
                    self.status = Status::Queued;
                    self.is_unstarted = true;
                }
                self.is_rehearsal = origin.is_rehearsal;
                self.created_at = at;
                self.updated_at = at;
            }
            RunEntry::Forked(fork) if !fork.is_news => {
                self.usage = Usage::default();
                self.decided_at = None;
            }
            RunEntry::Labelled(labels) => self.labels.extend(BTreeMap::clone(labels)),
            RunEntry::Opened(_) => {
                self.is_unstarted = false;
                (self.may_have_doubts, self.has_open_calls) = (false, true);
                self.is_dismissed = false;
                self.set_status(Status::Running, at);
            }
            RunEntry::Signal(signal) => {
                self.signals = self.signals.saturating_add((!signal.is_result).into());
                self.take_news();
            }
            RunEntry::Stopped(stop) => {
                // A driver can miss what is written just before it stops.
                let has_missed =
                    stop.news_seen.map_or(self.due_at.is_some(), |seen| seen < self.news);
                self.due_at = if has_missed { Some(0) } else { stop.until };
                (self.may_have_doubts, self.has_open_calls) =
                    (stop.has_doubts, stop.has_open_calls);
                self.set_status(stop.status, at);
            }
            RunEntry::Cancelled => self.set_status(Status::Cancelled, at),
            RunEntry::Followed => self.is_followed = true,
            RunEntry::Dismissed(_) => self.is_dismissed = true,
            RunEntry::Forked(_)
            | RunEntry::Inherited(_)
            | RunEntry::Checkpoint(_)
            | RunEntry::Succession(_)
            | RunEntry::Imported(_)
            | RunEntry::Steered(_)
            | RunEntry::StateUpdated(_)
            | RunEntry::Defined(..)
            | RunEntry::Warning(_) => {}
        }
        self.may_have_doubts |= self.has_open_calls && self.is_final();
    }

    fn take_news(&mut self) {
        self.news = self.news.saturating_add(1);
        if matches!(self.status, Status::Running | Status::Paused) {
            self.due_at = Some(0);
        }
    }

    /// Whether its objective may be longer than what it keeps of it.
    pub fn may_be_cut(&self) -> bool {
        self.objective.chars().count() >= Self::OBJECTIVE_CHARS
    }

    /// Whether it is the first turn of a thread.
    pub fn begins_thread(&self) -> bool {
        self.thread.is_some() && self.after.is_none()
    }

    /// Whether it has failed or may have calls in doubt, and nobody has dismissed it. A rehearsal
    /// never does, and a failure does not count once another run has gone on from there.
    pub fn needs_attention(&self) -> bool {
        let has_failed = self.status == Status::Failed && !self.is_followed;
        (has_failed || self.may_have_doubts) && !self.is_dismissed && !self.is_rehearsal
    }

    /// Whether it is paused, and can go on by this time.
    pub fn is_due(&self, time: u64) -> bool {
        self.status == Status::Paused && self.due_at.is_some_and(|due| due <= time)
    }

    fn set_status(&mut self, status: Status, at: u64) {
        if self.status != Status::Cancelled {
            self.status = status;
        }
        if self.status != Status::Paused {
            self.due_at = None;
        }
        self.updated_at = at;
    }

    /// Whether nothing more will ever happen to the run.
    pub fn is_final(&self) -> bool {
        self.status.is_final() || self.is_followed
    }

    /// Whether a store has to find out if the run is held. It need not for a run at rest.
    pub fn may_be_held(&self) -> bool {
        matches!(self.status, Status::Queued | Status::Running | Status::Cancelled)
    }

    /// The summary as a store returns it: a running run that nobody holds is interrupted.
    #[must_use]
    pub fn driven(mut self, held: bool) -> Self {
        self.is_held = held && self.may_be_held();
        self.status = self.status_if_driven(held);
        self
    }

    pub(crate) fn status_if_driven(&self, held: bool) -> Status {
        if self.status == Status::Running && !held { Status::Interrupted } else { self.status }
    }
}

/// What an entry adds to the run's usage.
pub(super) fn usage_of(entry: &ModelEntry) -> Option<&Usage> {
    match entry {
        ModelEntry::Replied { reply, .. } => Some(&reply.usage),
        ModelEntry::UsageSpent(usage) => Some(usage),
        _ => None,
    }
}
