use std::sync::Arc;

use korch_core::{Error, Message, RunId, Secrets};

use crate::event::Event;
use crate::path::Path;
use crate::record::{AgentEntry, Entry, Origin, Record, RunEntry};
use crate::report::Report;
use crate::shape::Shape;
use crate::state::{Change, RunState, Step};

/// A run's whole journal. It can be read, written as JSON Lines, and replayed.
#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    run_id: RunId,
    origin: Arc<Origin>,
    records: Vec<Record>,
}

impl Recording {
    /// A recording of these records.
    ///
    /// # Errors
    /// `INVALID` unless the first one is [`RunEntry::Created`].
    pub fn new(run_id: impl Into<RunId>, records: Vec<Record>) -> Result<Self, Error> {
        let run_id = run_id.into();
        match records.first().map(|record| &record.entry) {
            Some(Entry::Run(RunEntry::Created(origin))) => {
                Ok(Self { run_id, origin: origin.clone(), records })
            }
            _ => Err(Error::invalid(format!("the journal of run {run_id} lacks its beginning"))),
        }
    }

    /// The recording of a run that has just been made.
    pub fn begin(run_id: RunId, origin: Arc<Origin>) -> Self {
        let records = vec![Record::of_run(RunEntry::Created(origin.clone()))];
        Self { run_id, origin, records }
    }

    pub(crate) fn of_state(state: &RunState, records: Vec<Record>) -> Self {
        Self { run_id: state.summary().run_id.clone(), origin: state.origin().clone(), records }
    }

    /// The run's id.
    pub fn run_id(&self) -> &RunId {
        &self.run_id
    }

    /// The run's objective, and what it came from.
    pub fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    /// Every record, in the order written.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// Every record, in the order written.
    pub fn into_records(self) -> Vec<Record> {
        self.records
    }

    /// Adds what the run inherits from the one that it follows.
    pub fn inherit(&mut self, inherited: impl IntoIterator<Item = Record>) {
        self.records.splice(1..1, inherited);
    }

    /// Whether it says what the run inherits.
    pub fn has_inheritance(&self) -> bool {
        self.run_entries().any(|it| matches!(it, RunEntry::Inherited(_) | RunEntry::Checkpoint(_)))
    }

    /// Whether the run has left its thread's queue, if it was in one.
    pub fn has_started(&self) -> bool {
        self.origin.thread.is_none()
            || self.run_entries().any(|it| matches!(it, RunEntry::Opened(_)))
    }

    fn run_entries(&self) -> impl Iterator<Item = &RunEntry> {
        self.records.iter().filter_map(|record| match &record.entry {
            Entry::Run(entry) => Some(entry),
            _ => None,
        })
    }

    /// The same records, with these secrets masked in what people have answered.
    #[must_use]
    pub fn masking(mut self, secrets: &Secrets) -> Self {
        for record in &mut self.records {
            record.mask_delivered(secrets);
        }
        self
    }

    /// The same steps, with no agent's output and no cancellation: what a replay begins with.
    #[must_use]
    pub fn without_endings(mut self) -> Self {
        self.records.retain(|record| {
            !matches!(
                record.entry,
                Entry::Agent(_, AgentEntry::Ended(_)) | Entry::Run(RunEntry::Cancelled)
            )
        });
        self
    }

    /// All that follows from the records.
    pub fn state(&self) -> RunState {
        let mut state = RunState::new(&self.run_id);
        for record in &self.records {
            state.apply(record);
        }
        state
    }

    /// What each record brought about, in order.
    pub fn changes(&self) -> impl Iterator<Item = (&Record, Change)> {
        let mut state = RunState::new(&self.run_id);
        self.records.iter().map(move |record| (record, state.observe(record)))
    }

    /// The report. A run that was still going counts as interrupted.
    pub fn report(&self) -> Report {
        self.state().report(false)
    }

    /// The swarm's agents and edges when the run was last driven.
    pub fn shape(&self) -> Option<Arc<Shape>> {
        self.state().shape().cloned()
    }

    /// The finished steps, in the order that they finished.
    pub fn steps(&self) -> Vec<Step> {
        self.changes().filter_map(|(_, change)| change.step).collect()
    }

    /// The events that a listener got, or would have got, but for those that are not journaled.
    pub fn events(&self) -> Vec<Event> {
        let stored = self.changes().filter(|(record, _)| !record.is_inherited()).enumerate();
        stored.filter_map(|(seq, (_, it))| Some(Event { seq: Some(seq), ..it.event? })).collect()
    }

    /// An agent's conversation over all its rounds, as its model last saw it. For an item or a
    /// delegation, give its [`Path`], such as `each[3]`.
    pub fn transcript(&self, agent: &str) -> Vec<Message> {
        self.state().transcript(&Path::default(), agent, u32::MAX).messages().to_vec()
    }
}

impl Extend<Record> for Recording {
    fn extend<I: IntoIterator<Item = Record>>(&mut self, records: I) {
        self.records.extend(records);
    }
}
