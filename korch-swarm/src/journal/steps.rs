use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Content, Reply, ToolResult};
use serde_json::Value;

use super::{Digest, Entry, Path, Record, Recording, Settled};

/// A finished step of a run, as a person reads it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// Its place among the run's steps, from 1, in the order that they finished. A fork takes this.
    pub number: usize,
    /// The position of its last record among [`Recording::records`].
    pub record: usize,
    /// The agent that took it.
    pub agent: Arc<str>,
    /// Its conversation.
    pub path: Path,
    /// When it finished, in milliseconds since 1970.
    pub at: u64,
    /// How long it ran, in milliseconds.
    pub ms: u64,
    /// What it was.
    pub kind: StepKind,
}

/// What a [`Step`] was.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum StepKind {
    /// The model was told this.
    Told(Arc<Content>),
    /// The model replied.
    Replied(Arc<Reply>),
    /// A call got this result.
    Result(Arc<ToolResult>),
    /// A step of the agent's own code gave a value.
    Value {
        /// What the step was, such as "step `charge`".
        name: String,
        /// The value.
        value: Arc<Value>,
    },
}

/// Finds a run's [`Step`]s in its records as they come, so that a live run need not be read again.
#[derive(Debug, Default)]
pub struct StepReader {
    records: usize,
    steps: usize,
    agents: HashMap<String, Arc<str>>,
    setups: HashMap<Digest, Arc<str>>,
    held: HashMap<(Path, u32), Settled>,
    named: HashMap<(Path, u32), (String, u64)>,
}

impl StepReader {
    /// Takes the run's next record, and returns the step that it finishes, if any.
    pub fn read(&mut self, record: &Record) -> Option<Step> {
        let Record { at, path, step, entry } = record;
        let key = || (path.clone(), *step);
        self.records += 1;
        match entry {
            Entry::Setup(setup) => _ = self.setups.insert(setup.digest, setup.agent.clone()),
            Entry::Began(agent) => _ = self.agents.entry(path.to_string()).or_insert(agent.clone()),
            Entry::Uses(digest) => {
                self.agents.insert(path.to_string(), self.setups.get(digest)?.clone());
            }
            Entry::Held { settled, .. } => _ = self.held.insert(key(), settled.clone()),
            Entry::Named(name) => _ = self.named.insert(key(), (name.clone(), *at)),
            _ => {}
        }
        let result = |settled: &Settled| (StepKind::Result(settled.result.clone()), settled.ms);
        let (kind, ms) = match entry {
            Entry::Told(content) => (StepKind::Told(content.clone()), 0),
            Entry::Replied { reply, ms } => (StepKind::Replied(reply.clone()), *ms),
            Entry::Result(settled) => result(settled),
            Entry::Passed => result(&self.held.remove(&key())?),
            Entry::Value(value) => {
                let (name, since) = self.named.remove(&key())?;
                (StepKind::Value { name, value: value.clone() }, at.saturating_sub(since))
            }
            _ => return None,
        };
        // A branch has no agent of its own: it is its parent's.
        let agent = path.outward().find_map(|path| self.agents.get(path));
        self.steps += 1;
        Some(Step {
            number: self.steps,
            record: self.records - 1,
            agent: agent.cloned().unwrap_or_default(),
            path: path.clone(),
            at: *at,
            ms,
            kind,
        })
    }
}

impl Recording {
    /// The finished steps, in the order that they finished.
    pub fn steps(&self) -> Vec<Step> {
        let mut reader = StepReader::default();
        self.records.iter().filter_map(|record| reader.read(record)).collect()
    }
}
