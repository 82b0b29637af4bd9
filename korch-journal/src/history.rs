//! What a follow-up inherits from the runs before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::path::Path;
use crate::pause::EarlierCall;
use crate::record::{AgentEntry, Entry, Record, RunEntry};
use crate::recording::Recording;
use crate::state::RunState;
use crate::transcript::Transcript;

/// The conversations and the doubts that a chain of runs leaves.
#[derive(Default)]
pub(crate) struct History {
    transcripts: BTreeMap<Path, Transcript>,
    doubts: Arc<[EarlierCall]>,
}

impl History {
    /// Goes on with the next run of the chain.
    pub fn push(&mut self, run: &Recording) {
        let mut state = RunState::new(run.run_id());
        for record in self.doubts_record().iter().chain(run.records()) {
            state.apply(record);
        }
        let paths = state.conversations().map(|(path, _)| path);
        for agent in paths.filter(|path| !path.is_run() && path.as_str() == path.root_agent()) {
            let transcript = self.transcripts.entry(agent.clone()).or_default();
            transcript.extend(&state, &Path::default(), agent.as_str(), u32::MAX);
            transcript.close();
        }
        let forked = state.forked_with().filter(|call| !state.has_settled(call)).cloned();
        let doubts = state.in_doubt(false).into_iter().chain(forked);
        let dated = |call: EarlierCall| EarlierCall {
            run: call.run.clone().or_else(|| Some(run.run_id().clone())),
            ..call
        };
        self.doubts = doubts.map(dated).collect();
    }

    pub fn into_records(self) -> Vec<Record> {
        let doubts = self.doubts_record();
        let spoken = self.transcripts.into_iter().filter(|(_, it)| !it.messages().is_empty());
        let conversations = spoken.map(|(agent, transcript)| Record {
            at: 0,
            entry: Entry::Agent(agent, AgentEntry::Inherited(transcript.messages().clone())),
        });
        doubts.into_iter().chain(conversations).collect()
    }

    fn doubts_record(&self) -> Option<Record> {
        let entry = Entry::Run(RunEntry::DoubtsInherited(self.doubts.clone()));
        (!self.doubts.is_empty()).then_some(Record { at: 0, entry })
    }
}

impl Recording {
    /// What a follow-up of this run [inherits](Self::inherit).
    pub fn inheritance(&self) -> Vec<Record> {
        let mut history = History::default();
        history.push(self);
        history.into_records()
    }
}
