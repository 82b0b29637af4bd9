//! The judge's own reading of a run's records. It must not lean on the reducer that it judges.

use foldhash::HashMap;
use korch_core::Usage;
use korch_journal::{
    AgentEntry, Decision, EffectEntry, Entry, ModelEntry, Path, Pause, Record, Repeat, RunEntry,
    StepEntry, StepKey, ToolEntry,
};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

#[derive(Clone, Default)]
pub struct Journal {
    pub records: Vec<Record>,
    /// Every start of a call or of a named step.
    pub tries: Vec<Try>,
    /// Every pause that has been decided, in the order of the decisions.
    pub decided: Vec<Decided>,
    pub cancelled: Option<usize>,
    pub undecided: Vec<(usize, Pause)>,
    /// How many replies have each mark.
    replies: HashMap<String, usize>,
}

#[derive(Clone, Debug)]
pub struct Try {
    pub step: StepKey,
    /// As [`key_of`] its step.
    pub key: String,
    /// How many tries of its step came before.
    pub nth: usize,
    pub repeat: Repeat,
    pub is_call: bool,
    pub started: usize,
    /// The position of its first result, its value or its error.
    pub ended: Option<usize>,
    /// The position of the first record which shows that nothing waits for it any more.
    pub left: Option<usize>,
}

#[derive(Clone)]
pub struct Decided {
    pub pause: Pause,
    pub decision: Decision,
    pub raised: usize,
    pub position: usize,
}

/// The part of an idempotency key that names the step. Other systems keep these keys, so it is
/// right that a change to how they are made breaks this.
pub fn key_of(step: &StepKey) -> String {
    thread_local!(static KNOWN: Mutex<HashMap<StepKey, String>> = Mutex::default());
    let make = || {
        let digest = Sha256::digest(serde_json::to_vec(&(step.0.as_str(), step.1)).unwrap());
        digest[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    };
    KNOWN.with(|known| known.lock().entry(step.clone()).or_insert_with(make).clone())
}

impl Decided {
    pub fn approves(&self) -> bool {
        matches!(self.decision, Decision::Approve | Decision::ApproveWith(_))
    }

    pub fn rejects(&self) -> bool {
        matches!(self.decision, Decision::Reject(_))
    }
}

impl Journal {
    pub fn of(records: &[Record]) -> Self {
        let mut journal = Self::default();
        journal.extend(records);
        journal
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn extend(&mut self, records: &[Record]) {
        for record in records {
            match &record.entry {
                Entry::Run(RunEntry::Cancelled) => self.cancelled = Some(self.len()),
                Entry::Run(RunEntry::Opened(_) | RunEntry::Stopped(_)) => self.leave(|_| true),
                Entry::Step(step, entry) => self.read_step(step, entry),
                _ => {}
            }
            self.records.push(record.clone());
        }
    }

    fn read_step(&mut self, step: &StepKey, entry: &StepEntry) {
        let position = self.len();
        match entry {
            StepEntry::Tool(ToolEntry::Started { repeat, .. })
            | StepEntry::Effect(EffectEntry::Started(repeat)) => self.tries.push(Try {
                step: step.clone(),
                key: key_of(step),
                nth: self.tries.iter().filter(|it| it.step == *step).count(),
                repeat: *repeat,
                is_call: matches!(entry, StepEntry::Tool(_)),
                started: position,
                ended: None,
                left: None,
            }),
            StepEntry::Tool(ToolEntry::Held { .. } | ToolEntry::Finished(_))
            | StepEntry::Effect(EffectEntry::Finished(_) | EffectEntry::Failed(_)) => {
                let latest = self.tries.iter_mut().rfind(|it| it.step == *step);
                if let Some(running) = latest.filter(|it| it.left.is_none()) {
                    (running.ended, running.left) = (Some(position), Some(position));
                }
            }
            StepEntry::Tool(ToolEntry::Abandoned) | StepEntry::Effect(EffectEntry::Abandoned) => {
                self.leave(|it| it.step == *step);
            }
            StepEntry::Paused(pause) => {
                self.leave(|it| it.step == *step && !pause.live);
                self.undecided.push((position, Pause::clone(pause)));
            }
            StepEntry::Decided(decided) => {
                let korch_journal::Decided { pause, decision, .. } = &**decided;
                let open = self.undecided.extract_if(.., |(_, it)| it.id == *pause).next();
                self.decided.extend(open.map(|(raised, pause)| Decided {
                    pause,
                    decision: Decision::clone(decision),
                    raised,
                    position,
                }));
            }
            StepEntry::Withdrawn(pause) => self.undecided.retain(|(_, it)| it.id != *pause),
            StepEntry::Model(ModelEntry::Replied { reply, .. }) => {
                *self.replies.entry(reply.reasoning_text().into()).or_default() += 1;
            }
            _ => {}
        }
    }

    fn leave(&mut self, is_left: impl Fn(&Try) -> bool) {
        let position = self.len();
        for running in self.tries.iter_mut().filter(|it| it.left.is_none() && is_left(it)) {
            running.left = Some(position);
        }
    }

    pub fn replies_marked(&self, mark: &str) -> usize {
        self.replies.get(mark).copied().unwrap_or(0)
    }

    /// The entries about steps, each with its position.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (usize, &StepKey, &StepEntry)> {
        self.records.iter().enumerate().filter_map(|(position, record)| match &record.entry {
            Entry::Step(step, entry) => Some((position, step, entry)),
            _ => None,
        })
    }

    pub fn has_failed_script(&self, path: &Path) -> bool {
        let mut entries = self.records.iter().map(|record| &record.entry);
        entries.any(
            |entry| matches!(entry, Entry::Agent(own, AgentEntry::ScriptFailed(_)) if own == path),
        )
    }

    pub fn has_result_of(&self, call_id: &str) -> bool {
        self.steps().rev().any(|(.., entry)| match entry {
            StepEntry::Tool(ToolEntry::Held { outcome, .. } | ToolEntry::Finished(outcome)) => {
                outcome.result.call_id == call_id
            }
            _ => false,
        })
    }

    /// How many records a fork was given by its original.
    pub fn copied(&self) -> usize {
        let is_end = |record: &Record| matches!(record.entry, Entry::Run(RunEntry::Forked(_)));
        self.records.iter().position(is_end).unwrap_or(0)
    }

    /// What was paid for from this position on.
    pub fn usage_from(&self, first: usize) -> Usage {
        total(self.payments().filter(|(position, ..)| *position >= first).map(|(.., usage)| usage))
    }

    /// What it costs to get to this end with nothing tried twice. A try with no reply to show for
    /// it is paid for again whenever its step is, and how often that is depends on timing.
    pub fn usage_without_repeats(&self) -> Usage {
        let mut paid = Vec::new();
        for (_, step, usage) in self.payments() {
            if !paid.contains(&(step, usage)) {
                paid.push((step, usage));
            }
        }
        total(paid.into_iter().map(|(_, usage)| usage))
    }

    fn payments(&self) -> impl Iterator<Item = (usize, &StepKey, Usage)> {
        self.steps().filter_map(|(position, step, entry)| match entry {
            StepEntry::Model(ModelEntry::Replied { reply, .. }) => {
                Some((position, step, reply.usage))
            }
            StepEntry::Model(ModelEntry::UsageSpent(usage)) => Some((position, step, **usage)),
            _ => None,
        })
    }
}

fn total(usages: impl Iterator<Item = Usage>) -> Usage {
    usages.fold(Usage::default(), |mut total, usage| {
        total += usage;
        total
    })
}

/// A word for each record, to show with a fault.
pub fn outline(records: &[Record]) -> String {
    let entries = records.iter().map(|record| match &record.entry {
        Entry::Run(RunEntry::Stopped(stop)) => stop.status.to_string(),
        Entry::Run(entry) => format!("{entry:?}"),
        Entry::Agent(_, entry) => format!("{entry:?}"),
        Entry::Step(_, StepEntry::Model(entry)) => format!("{entry:?}"),
        Entry::Step(_, StepEntry::Tool(entry)) => format!("{entry:?}"),
        Entry::Step(_, entry) => format!("{entry:?}"),
    });
    let name = |entry: String| entry.split(['(', ' ']).next().unwrap().to_owned();
    Vec::from_iter(entries.map(name)).join(" ")
}
