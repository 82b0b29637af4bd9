use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::Secrets;
use serde::{Deserialize, Serialize};

use super::agent::AgentEntry;
use super::run::RunEntry;
use super::step::StepEntry;
use crate::path::{Path, StepKey};
use crate::time::now;

/// One line of a journal. A clone shares whatever is large in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// When it was written, in milliseconds since 1970.
    pub at: u64,
    /// What it says.
    pub entry: Entry,
}

/// What a [`Record`] says, and about what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// About the run as a whole.
    Run(RunEntry),
    /// About one conversation.
    Agent(Path, AgentEntry),
    /// About one step.
    Step(StepKey, StepEntry),
}

impl Record {
    /// A record of this moment about the run as a whole.
    pub fn of_run(entry: RunEntry) -> Self {
        Self { at: now(), entry: Entry::Run(entry) }
    }

    /// A record of this moment about a conversation.
    pub fn of_agent(path: Path, entry: AgentEntry) -> Self {
        Self { at: now(), entry: Entry::Agent(path, entry) }
    }

    /// A record of this moment about a step.
    pub fn of_step(key: StepKey, entry: StepEntry) -> Self {
        Self { at: now(), entry: Entry::Step(key, entry) }
    }

    /// A record of this moment that gives the run these labels, with the secrets masked.
    pub fn labels(labels: &BTreeMap<String, String>, secrets: &Secrets) -> Self {
        let mask = |text: &String| secrets.mask(text).into_owned();
        let masked = labels.iter().map(|(name, value)| (mask(name), mask(value)));
        Self::of_run(RunEntry::Labelled(Arc::new(masked.collect())))
    }

    /// The conversation that it belongs to, unless it is about the run.
    pub fn path(&self) -> Option<&Path> {
        match &self.entry {
            Entry::Run(_) => None,
            Entry::Agent(path, _) | Entry::Step(StepKey(path, _), _) => Some(path),
        }
    }

    /// Whether it comes from the run that this one follows. An export holds such records, but a
    /// store does not, so they have no position.
    pub fn is_inherited(&self) -> bool {
        matches!(self.entry, Entry::Run(RunEntry::Inherited(_)))
    }

    /// Masks a decision or a signal again, as it is read: its sender may not have known the secrets.
    pub fn mask_delivered(&mut self, secrets: &Secrets) {
        match &mut self.entry {
            Entry::Step(_, StepEntry::Decided(decided)) => {
                Arc::make_mut(decided).decision.mask(secrets)
            }
            Entry::Run(RunEntry::Signal(signal)) => {
                secrets.mask_value(&mut Arc::make_mut(signal).value)
            }
            _ => {}
        }
    }
}
