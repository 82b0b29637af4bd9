//! The judge's own reading of a thread's records: which turn took which message, after which others.

use std::collections::BTreeMap;

use korch_journal::store::{RunQuery, RunSummary, Runs};
use korch_journal::{
    AgentEntry, Entry, MessagePart, Purpose, Record, RunEntry, Status, StepEntry, ToolEntry,
};

use super::model::ENTRY;
use crate::check::{Checked, ensure, same};
use crate::journal::{self, Journal};
use crate::store::at_once;

pub struct Ledger {
    /// Oldest first.
    pub runs: Vec<Stored>,
    pub taken: BTreeMap<String, Taken>,
    /// As the last run leaves it.
    pub conversation: Conversation,
}

pub struct Stored {
    pub summary: RunSummary,
    pub purpose: Purpose,
    pub journal: Journal,
    pub before: Conversation,
}

/// Where a message was taken.
pub struct Taken {
    pub turn: String,
    /// With the message as its last.
    pub conversation: Conversation,
}

#[derive(Clone, Default)]
pub struct Conversation {
    /// The ids of its messages.
    pub said: Vec<String>,
    /// The agent that it was last handed to.
    pub holder: Option<String>,
}

impl Conversation {
    pub fn agent(&self) -> &str {
        self.holder.as_deref().unwrap_or(ENTRY)
    }
}

impl Stored {
    pub fn id(&self) -> &str {
        &self.summary.run_id
    }

    /// Whether its driver took this steer when the run was cancelled already, and had yet to hear so.
    pub fn took_once_cancelled(&self, steer: &str) -> bool {
        let is_cancellation = |it: &Record| matches!(it.entry, Entry::Run(RunEntry::Cancelled));
        let mut after = self.journal.records.iter().skip_while(|it| !is_cancellation(it));
        after.any(|record| match &record.entry {
            Entry::Step(_, StepEntry::UserMessage(parts)) => {
                matches!(&parts[..], [MessagePart::Steering(id)] if **id == *steer)
            }
            _ => false,
        })
    }

    pub fn first_agent(&self) -> Option<&str> {
        self.journal.records.iter().find_map(|record| match &record.entry {
            Entry::Agent(_, AgentEntry::Started(agent)) => Some(&**agent),
            _ => None,
        })
    }
}

fn read(runs: &Runs) -> impl Iterator<Item = (RunSummary, Purpose, Vec<Record>)> {
    let all = at_once(runs.list(&RunQuery::default().limit(usize::MAX))).unwrap();
    all.into_iter().rev().map(|summary| {
        let records = at_once(runs.read(&summary.run_id, 0, usize::MAX)).unwrap();
        let Entry::Run(RunEntry::Created(origin)) = &records[0].entry else { unreachable!() };
        (summary, origin.thread.as_ref().unwrap().purpose.clone(), records)
    })
}

/// A line for each run, to show with a fault.
pub fn outline(runs: &Runs) -> String {
    let line = |(run, purpose, records): (RunSummary, Purpose, Vec<Record>)| {
        format!("  {} {purpose:?}: {}\n", run.run_id, journal::outline(&records))
    };
    read(runs).map(line).collect()
}

impl Ledger {
    pub fn read(runs: &Runs) -> Checked<Self> {
        let conversation = Conversation::default();
        let mut ledger = Self { runs: Vec::new(), taken: BTreeMap::new(), conversation };
        for (summary, purpose, records) in read(runs) {
            let before = ledger.conversation.clone();
            let run = Stored { summary, purpose, journal: Journal::of(&records), before };
            ledger.add(&run).map_err(|why| format!("in {}, {why}", run.id()))?;
            ledger.runs.push(run);
        }
        Ok(ledger)
    }

    pub fn position(&self, run: &str) -> Option<usize> {
        self.runs.iter().position(|it| it.id() == run)
    }

    fn add(&mut self, run: &Stored) -> Checked {
        same("run before", run.summary.after.as_deref(), self.runs.last().map(Stored::id))?;
        ensure(run.summary.status.has_ended(), || "nothing has ended the run".into())?;
        if let Purpose::Rewind(turn) = &run.purpose {
            self.conversation = self.runs[self.position(turn).unwrap()].before.clone();
            return Ok(());
        }
        if self.taken.contains_key(run.id()) {
            return same("agent of a message that was taken before", run.first_agent(), None);
        }
        let mut failed = self.runs.iter().filter(|it| it.summary.status == Status::Failed);
        ensure(run.first_agent().is_none() || failed.all(|it| it.summary.is_followed), || {
            "a failed turn before it can still be resumed".into()
        })?;
        let agent = self.conversation.agent();
        match run.first_agent() {
            Some(first) => same("first agent", first, agent)?,
            None => same("status of a turn with no agent", run.summary.status, Status::Cancelled)?,
        }
        self.take(run.id(), run)?;
        for (.., entry) in run.journal.steps() {
            match entry {
                StepEntry::UserMessage(parts) => {
                    if let [MessagePart::Steering(id)] = &parts[..] {
                        self.take(id, run)?;
                    }
                }
                StepEntry::Tool(ToolEntry::Finished(outcome)) if outcome.result.error.is_none() => {
                    if let Some(next) = outcome.result.tool.strip_prefix("transfer_to_") {
                        self.conversation.holder = Some(next.into());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, id: &str, turn: &Stored) -> Checked {
        self.conversation.said.push(id.into());
        let taken = Taken { turn: turn.id().into(), conversation: self.conversation.clone() };
        ensure(self.taken.insert(id.into(), taken).is_none(), || format!("{id} is taken again"))
    }
}
