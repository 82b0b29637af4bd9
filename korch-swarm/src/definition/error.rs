use std::fmt;

use korch_core::Error;

/// A mistake in a swarm.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct BuildError {
    /// Where it is.
    pub place: Place,
    /// What it is, and how to mend it.
    pub message: String,
}

/// A part of a swarm's description.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// The swarm as a whole.
    Swarm,
    /// The agent at this position, and its setting of this name, such as `model`.
    Agent(usize, &'static str),
    /// The edge at this position.
    Edge(usize),
    /// The choice of the answering agent.
    Answer,
    /// The limit of this name.
    Limit(&'static str),
    /// The permission rules.
    Permissions,
    /// The rule at this position in the list of this name, such as `deny`.
    Rule(&'static str, usize),
    /// The registered tools.
    Tools,
}

impl Place {
    pub(crate) fn has(self, mistake: impl fmt::Display) -> BuildError {
        BuildError { place: self, message: mistake.to_string() }
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        Self::invalid(&error).with_source(error)
    }
}

/// A mount or a permission rule that matched no tool when its swarm was built.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unmatched {
    /// The name or glob.
    pub pattern: String,
    /// The agent that mounts it; `None` for a rule.
    pub agent: Option<String>,
    /// Where it stands.
    pub place: Place,
}

impl fmt::Display for Unmatched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.agent {
            Some(agent) => {
                write!(f, "agent `{agent}` mounts `{}`, which matches no tool", self.pattern)
            }
            None => write!(f, "the permission rule `{}` matches no tool", self.pattern),
        }
    }
}
