use std::fmt;

use ecow::{EcoString, eco_format};
use serde::{Deserialize, Serialize};

/// Names one conversation of a run.
///
/// | Path | Is |
/// | --- | --- |
/// | (empty) | the run itself |
/// | `writer`, `writer#2` | an agent's first and second round |
/// | `each[3]` | the fourth item of a `for_each` |
/// | `boss/5` | the delegation or branch that was step 5 of `boss` |
/// | `team/1/writer` | an agent of the swarm that is nested as `team` |
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
// Every record has one, and a short one is copied without counting references.
pub struct Path(EcoString);

impl Path {
    /// The characters that give a path its structure, and so cannot be in an agent's id.
    pub(crate) const RESERVED: [char; 4] = ['/', '#', '[', ']'];

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is the run itself.
    pub fn is_run(&self) -> bool {
        self.0.is_empty()
    }

    /// The top-level activation that this lies in: `each[3]` for `each[3]/5`.
    pub fn activation(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// The top-level agent that this belongs to: `each` for `each[3]/5`.
    pub fn root_agent(&self) -> &str {
        self.0.split(Self::RESERVED).next().unwrap_or_default()
    }

    /// Whether this is a whole round of a top-level agent, and no item or part of one.
    pub fn is_round(&self) -> bool {
        !self.is_run() && !self.0.contains(['/', '['])
    }

    /// This path and those that it lies in: `boss/5`, then `boss`.
    pub fn outward(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.as_str()), |path| Some(path.rsplit_once('/')?.0))
    }

    /// The item that the top-level activation works on: 3 for `each[3]/5`.
    pub(crate) fn root_item(&self) -> Option<usize> {
        self.activation().strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
    }

    pub(crate) fn round(&self, agent: &str, round: u32) -> Self {
        let slash = if self.is_run() { "" } else { "/" };
        match round {
            1 if self.is_run() => agent.into(),
            1 => Self(eco_format!("{self}/{agent}")),
            _ => Self(eco_format!("{self}{slash}{agent}#{round}")),
        }
    }

    pub(crate) fn item(&self, item: usize) -> Self {
        Self(eco_format!("{self}[{item}]"))
    }

    pub(crate) fn child(&self, step: u32) -> Self {
        Self(eco_format!("{self}/{step}"))
    }

    /// The rounds, items and steps on the way to a step, which order one agent's steps.
    pub(crate) fn numbers(&self, step: u32) -> Vec<u64> {
        let rest = self.0[self.root_agent().len()..].split(Self::RESERVED);
        rest.filter_map(|part| part.parse().ok()).chain([step.into()]).collect()
    }
}

impl From<&str> for Path {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Path {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
