use std::borrow::Borrow;
use std::fmt;

use ecow::{EcoString, eco_format};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// Names one conversation of a run.
///
/// | Path | Is |
/// | --- | --- |
/// | (empty) | the run itself |
/// | `writer`, `writer#2` | an agent's first and second round |
/// | `each[3]` | the fourth item of a `for_each` |
/// | `boss/5` | the delegation, branch or script that was step 5 of `boss` |
/// | `team/1/writer` | an agent of the swarm that is nested as `team` |
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
// Every record has one, and a short one is copied without counting references (`react`).
pub struct Path(EcoString);

impl Path {
    /// The characters that give a path its structure, and so cannot be in an agent's id.
    pub const RESERVED: [char; 4] = ['/', '#', '[', ']'];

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

    /// The agent whose round or item this is: `writer` for `team/1/writer#2`.
    pub(crate) fn scheduled_agent(&self) -> &str {
        let last = self.0.rsplit('/').next().unwrap_or_default();
        last.split(Self::RESERVED).next().unwrap_or_default()
    }

    /// The top-level agent or item that this belongs to, whatever its round: `each[3]` for
    /// `each[3]/5`, and `writer` for `writer#2/5`.
    pub(crate) fn root_lineage(&self) -> &str {
        without_round(self.activation())
    }

    /// Whether one of two conversations goes on with the other, or works for it: as a later round,
    /// a delegate, a branch or a nested swarm. Other agents and other items do neither.
    pub(crate) fn shares_lineage(&self, other: &Self) -> bool {
        self.lineage().zip(other.lineage()).all(|(own, other)| own == other)
    }

    /// As [`shares_lineage`](Self::shares_lineage), whatever the items.
    pub(crate) fn has_agents_of(&self, other: &Self) -> bool {
        fn agent(part: &str) -> Option<&str> {
            part.split(Path::RESERVED).next()
        }
        self.lineage().zip(other.lineage()).all(|(own, other)| agent(own) == agent(other))
    }

    /// Whether this is an item's conversation, or works for one.
    pub fn is_in_item(&self) -> bool {
        self.0.contains('[')
    }

    /// Whether the two belong to different items of one round.
    pub(crate) fn is_item_beside(&self, other: &Self) -> bool {
        let shared = self.0.bytes().zip(other.0.bytes()).take_while(|(own, other)| own == other);
        shared.filter(|(byte, _)| b"[]".contains(byte)).count() % 2 == 1
    }

    fn lineage(&self) -> impl Iterator<Item = &str> {
        let nested = self.0.split('/').skip(1).filter(|part| part.parse::<u32>().is_err());
        std::iter::once(self.root_lineage()).chain(nested.map(without_round))
    }

    /// The item that the top-level activation works on: 3 for `each[3]/5`.
    pub fn root_item(&self) -> Option<usize> {
        self.activation().strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
    }

    /// The path of an agent's round in the swarm that works under this path.
    pub fn round(&self, agent: &str, round: u32) -> Self {
        let slash = if self.is_run() { "" } else { "/" };
        match round {
            1 if self.is_run() => agent.into(),
            1 => Self(eco_format!("{self}/{agent}")),
            _ => Self(eco_format!("{self}{slash}{agent}#{round}")),
        }
    }

    /// The round before this one, if this is a later round and no item.
    pub fn previous_round(&self) -> Option<Self> {
        let (agent, round) = self.0.rsplit_once('#')?;
        match round.parse::<u32>().ok()? {
            ..=2 => Some(agent.into()),
            round => Some(Self(eco_format!("{agent}#{}", round - 1))),
        }
    }

    /// Whether this and all that it lies in are first rounds.
    pub(crate) fn is_first_round(&self) -> bool {
        !self.0.contains('#')
    }

    /// The same for each round of this conversation.
    pub(crate) fn without_rounds(&self) -> String {
        self.0.split('/').map(without_round).collect::<Vec<_>>().join("/")
    }

    /// The same place under another agent, if this lies under the first.
    pub(crate) fn moved(&self, from: &Self, to: &Self) -> Option<Self> {
        let rest = self.0.strip_prefix(from.as_str())?;
        (rest.is_empty() || rest.starts_with(Self::RESERVED))
            .then(|| Self(eco_format!("{to}{rest}")))
    }

    /// The path of an item of this round.
    pub fn item(&self, item: usize) -> Self {
        Self(eco_format!("{self}[{item}]"))
    }

    /// The path of the delegation, branch, script or nested swarm that is this step.
    pub fn child(&self, step: u32) -> Self {
        Self(eco_format!("{self}/{step}"))
    }

    /// The step whose [child](Self::child) this is.
    pub(crate) fn parent_step(&self) -> Option<StepKey> {
        let (outer, step) = self.0.rsplit_once('/')?;
        Some(StepKey(outer.into(), step.parse().ok()?))
    }

    /// The rounds, items and steps on the way to a step, which order one agent's steps.
    pub(crate) fn numbers(&self, step: u32) -> Vec<u64> {
        let rest = self.0[self.root_agent().len()..].split(Self::RESERVED);
        rest.filter_map(|part| part.parse().ok()).chain([step.into()]).collect()
    }
}

/// An item starts afresh in each round, so it keeps its round.
fn without_round(part: &str) -> &str {
    match part.split_once('#') {
        Some((agent, _)) if !part.ends_with(']') => agent,
        _ => part,
    }
}

impl Borrow<str> for Path {
    fn borrow(&self) -> &str {
        &self.0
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

/// Names one step of a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepKey(
    /// Its conversation.
    pub Path,
    /// Its number in that conversation, from 1.
    pub u32,
);

impl StepKey {
    /// The number of the step in which hooks see an agent's output. It is past all others, so
    /// hooks can come and go between resumes.
    pub const OUTPUT: u32 = u32::MAX;

    /// The idempotency key of this step in the run of this [nonce](crate::Origin::nonce).
    pub fn idempotency_key(&self, nonce: Digest) -> String {
        format!("{nonce}-{}", Digest::of(self))
    }
}

#[cfg(test)]
mod tests {
    use super::Path;

    #[test]
    fn a_lineage_spans_rounds_delegates_and_branches_but_not_agents_or_items() {
        for (one, other, expected) in [
            ("boss", "boss#2", true),
            ("boss/3", "boss#2/7/1", true),
            ("boss", "boss/3/1/each[2]", true),
            ("team/1/writer", "team/1/writer#2/4", true),
            ("each[1]", "each[1]/4", true),
            ("boss", "clerk", false),
            ("each[1]", "each[2]", false),
            ("each[1]", "each#2[1]", false),
            ("team/1/each[1]", "team/1/each[2]", false),
            ("7", "8", false),
        ] {
            assert_eq!(Path::from(one).shares_lineage(&other.into()), expected, "{one}, {other}");
        }
    }
}
