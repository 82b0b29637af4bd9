use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Content, Reply, ToolResult};
use serde_json::Value;

use super::{Entry, Path, Record, Recording, Settled};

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

impl Recording {
    /// The finished steps, in the order that they finished.
    pub fn steps(&self) -> Vec<Step> {
        let mut agents: HashMap<&str, Arc<str>> = HashMap::default();
        let mut setups = HashMap::default();
        let mut held: HashMap<(&Path, u32), &Settled> = HashMap::default();
        let mut named: HashMap<(&Path, u32), (&String, u64)> = HashMap::default();
        let mut steps = Vec::new();
        for (record, Record { at, path, step, entry }) in self.records.iter().enumerate() {
            let key = (path, *step);
            match entry {
                Entry::Setup(setup) => _ = setups.insert(setup.digest, &setup.agent),
                Entry::Began(agent) => {
                    _ = agents.entry(path.as_str()).or_insert_with(|| agent.clone())
                }
                Entry::Uses(digest) => agents
                    .extend(setups.get(digest).map(|agent| (path.as_str(), Arc::clone(agent)))),
                Entry::Held { settled, .. } => _ = held.insert(key, settled),
                Entry::Named(name) => _ = named.insert(key, (name, *at)),
                _ => {}
            }
            let result = |settled: &Settled| (StepKind::Result(settled.result.clone()), settled.ms);
            let finished = match entry {
                Entry::Told(content) => Some((StepKind::Told(content.clone()), 0)),
                Entry::Replied { reply, ms } => Some((StepKind::Replied(reply.clone()), *ms)),
                Entry::Result(settled) => Some(result(settled)),
                Entry::Passed => held.remove(&key).map(result),
                Entry::Value(value) => named.remove(&key).map(|(name, since)| {
                    (
                        StepKind::Value { name: name.clone(), value: value.clone() },
                        at.saturating_sub(since),
                    )
                }),
                _ => None,
            };
            if let Some((kind, ms)) = finished {
                // A branch has no agent of its own: it is its parent's.
                let mut outward = std::iter::successors(Some(path.as_str()), |path| {
                    Some(path.rsplit_once('/')?.0)
                });
                let agent = outward.find_map(|path| agents.get(path)).cloned().unwrap_or_default();
                steps.push(Step {
                    number: steps.len() + 1,
                    record,
                    agent,
                    path: path.clone(),
                    at: *at,
                    ms,
                    kind,
                });
            }
        }
        steps
    }
}
