//! The judge's own reading of a run's records: its pauses, its signals, and what ended what.

use std::sync::Arc;

use korch_journal::store::Runs;
use korch_journal::{Entry, Pause, Record, RunEntry, Signal, Status, StepEntry, timer_now};

use crate::check::{Checked, ensure};
use crate::journal::outline;
use crate::store::at_once;

#[derive(Default)]
pub struct Ledger {
    pub run: &'static str,
    pub status: Option<Status>,
    pub records: Vec<Record>,
    pub waits: Vec<Wait>,
    pub signals: Vec<Sent>,
    /// Since when it has had no driver, although it was interrupted or has had a decision.
    pub stranded_since: Option<u64>,
}

pub struct Wait {
    pub pause: Arc<Pause>,
    pub position: usize,
    pub seen_at: u64,
    /// When the record that ended it says that it was made, and what it says.
    pub end: Option<(u64, StepEntry)>,
}

pub struct Sent {
    pub signal: Arc<Signal>,
    pub position: usize,
    /// By its sender's clock.
    pub at: u64,
    pub seen_at: u64,
}

impl Ledger {
    pub fn new(run: &'static str) -> Self {
        Self { run, ..Self::default() }
    }

    pub fn catch_up(&mut self, runs: &Runs) -> Checked {
        let Ok(summary) = at_once(runs.summary(self.run)) else { return Ok(()) };
        self.status = Some(summary.status);
        let new = at_once(runs.read(self.run, self.records.len(), usize::MAX)).unwrap();
        let known = self.records.len();
        self.records.extend(new);
        (known..self.records.len()).try_for_each(|position| self.take(position))?;

        let entries = self.records.iter().rev().map(|record| &record.entry);
        let mut at_rest = entries.take_while(|it| !matches!(it, Entry::Run(RunEntry::Stopped(_))));
        let is_stranded = match summary.status {
            Status::Paused => at_rest.any(|it| matches!(it, Entry::Step(_, StepEntry::Decided(_)))),
            status => status == Status::Interrupted,
        };
        let since = self.stranded_since.filter(|_| known == self.records.len());
        self.stranded_since = is_stranded.then(|| since.unwrap_or_else(timer_now));
        ensure(summary.status != Status::Failed, || format!("{} has failed", self.run))
    }

    fn take(&mut self, position: usize) -> Checked {
        let (Record { at, entry }, seen_at) = (&self.records[position], timer_now());
        match entry {
            // A sender that is cut off may deliver the same record again.
            Entry::Run(RunEntry::Signal(signal))
                if self.signals.iter().all(|known| known.signal.id != signal.id) =>
            {
                self.signals.push(Sent { signal: signal.clone(), position, at: *at, seen_at });
            }
            Entry::Step(_, StepEntry::Paused(pause)) => {
                self.waits.push(Wait { pause: pause.clone(), position, seen_at, end: None });
            }
            Entry::Step(_, end) => {
                let id = match end {
                    StepEntry::Decided(decided) => &decided.pause,
                    StepEntry::Signalled(receipt) => &receipt.pause,
                    StepEntry::Expired(id) | StepEntry::Withdrawn(id) => id,
                    _ => return Ok(()),
                };
                let wait = self.waits.iter_mut().find(|wait| wait.pause.id == *id);
                let wait = wait.ok_or_else(|| format!("{end:?} ends no pause"))?;
                let earlier = wait.end.replace((*at, end.clone()));
                ensure(earlier.is_none(), || format!("{end:?} comes after {earlier:?}"))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The signal that a pause waits for, if it has come.
    pub fn signal_for(&self, pause: &Pause) -> Option<&Sent> {
        let is_alike = |sent: &&Sent| pause.signal.as_ref() == Some(&sent.signal.name);
        self.signals.iter().filter(is_alike).nth(pause.signal_number)
    }

    pub fn outline(&self) -> String {
        format!("  {}: {}\n", self.run, outline(&self.records))
    }
}
