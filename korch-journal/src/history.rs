//! What a chain of runs leaves, and when a run should store that so that no reader goes further back.

use std::sync::Arc;

use serde_json::Value;

use crate::record::{Entry, Inheritance, Record, RunEntry};
use crate::recording::Recording;
use crate::state::RunState;
use crate::transcript::Transcript;

/// About what it costs to read a record or a message, beside its text, in bytes.
const RECORD_BYTES: usize = 256;
const MESSAGE_BYTES: usize = 64;
/// A chain that costs less than this to read gets no checkpoint for its length alone.
const MIN_OVERHEAD_BYTES: usize = 32 << 10;

/// The [`Inheritance`] of a run, with what it costs to work that out from the store.
#[derive(Clone, Debug, Default)]
pub struct History {
    inheritance: Arc<Inheritance>,
    /// What the records since the latest checkpoint weigh, beside their messages.
    overhead: usize,
    /// The bytes of messages that summaries and hooks have removed since then.
    dropped: usize,
}

impl History {
    /// What the run inherits.
    pub fn inheritance(&self) -> &Arc<Inheritance> {
        &self.inheritance
    }

    /// The history after the run that began with this one. What the recording itself says that it
    /// began with comes first.
    #[must_use]
    pub fn after(mut self, run: Recording) -> Self {
        let mut state = RunState::new(run.run_id());
        if run.has_inheritance() {
            self = Self::default();
        } else {
            state.apply(&inherited(std::mem::take(&mut self.inheritance)));
        }
        self.overhead += run.records().len() * RECORD_BYTES;
        for record in run.into_records() {
            state.apply(&record);
        }
        let dropped_before = state.inheritance().map_or(0, |it| it.dropped());
        self.inheritance = state.into_inheritance().into();
        self.dropped += self.inheritance.dropped().saturating_sub(dropped_before);
        self
    }

    /// The record that gives it to a new run: a checkpoint, once reading the chain costs more than
    /// reading that. So checkpoints at most double a store, and a turn reads little beside its request.
    pub(crate) fn begin_run(&mut self) -> Record {
        let is_due = |size: usize| {
            self.dropped.saturating_mul(4) > size || self.overhead > size.max(MIN_OVERHEAD_BYTES)
        };
        if is_due(self.bytes()) && is_due(self.bytes() + self.file_bytes()) {
            self.overhead = 0;
            self.dropped = 0;
            return Record::of_run(RunEntry::Checkpoint(self.inheritance.clone()));
        }
        self.record()
    }

    /// The record that gives it to a run, and is not stored.
    pub fn record(&self) -> Record {
        inherited(self.inheritance.clone())
    }

    /// About how large it is, but for its binary files.
    pub(crate) fn bytes(&self) -> usize {
        let size = |it: &Transcript| it.bytes() + it.messages().len() * MESSAGE_BYTES;
        let state: usize = self.inheritance.state.values().map(|it| size_of_json(&it.value)).sum();
        let calls = self.inheritance.earlier_calls.len() * RECORD_BYTES;
        self.inheritance.transcripts().map(size).sum::<usize>()
            + calls
            + self.inheritance.said.bytes()
            + state
    }

    pub(crate) fn file_bytes(&self) -> usize {
        let with_files = self.inheritance.transcripts().filter(|it| it.has_files());
        let files = with_files.flat_map(|it| it.messages().iter()).flat_map(|it| it.files());
        files.filter(|file| file.text().is_none()).map(|file| file.data().len()).sum()
    }
}

fn size_of_json(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of_json).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| key.len() + size_of_json(field)).sum()
        }
        _ => 8,
    }
}

fn inherited(inheritance: Arc<Inheritance>) -> Record {
    Record { at: 0, entry: Entry::Run(RunEntry::Inherited(inheritance)) }
}
