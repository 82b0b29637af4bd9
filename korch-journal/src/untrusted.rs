//! Text from outside, and what a person is told of it.

use std::fmt;
use std::sync::Arc;

use korch_core::RunId;
use serde::{Deserialize, Serialize};

use crate::path::{Path, StepKey};

/// Where text from outside first came in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutsideText {
    /// The tool whose result it was; or `import`, or what an agent's own code called its source.
    pub tool: String,
    /// The agent that read it.
    pub agent: Arc<str>,
    /// The run in which it did.
    pub run: RunId,
    /// Its conversation there.
    pub path: Path,
    /// The number of the step in that conversation.
    pub step: u32,
}

impl OutsideText {
    /// The source of messages that were imported into a thread.
    pub const IMPORT: &str = "import";

    /// What an agent read at this step of a run.
    pub fn new(
        tool: impl Into<String>,
        agent: Arc<str>,
        run: RunId,
        StepKey(path, step): StepKey,
    ) -> Self {
        Self { tool: tool.into(), agent, run, path, step }
    }
}

impl fmt::Display for OutsideText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.tool.as_str(), &*self.agent) {
            (Self::IMPORT, "") => f.write_str("the messages that were imported"),
            (tool, agent) => write!(f, "the result of `{tool}` that agent `{agent}` got"),
        }
    }
}

/// Marks text that an untrusted conversation has written for another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Untrusted {
    /// What made that conversation untrusted.
    pub source: Arc<OutsideText>,
    /// The URLs in the text that its writer had not seen. They may carry data, so their reader has
    /// not seen them either.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub coined: Vec<String>,
}

impl Untrusted {
    /// The mark of a text that is made of several.
    pub fn joined<'a>(marks: impl IntoIterator<Item = &'a Arc<Self>>) -> Option<Arc<Self>> {
        let mut marks = marks.into_iter();
        let mut joined = marks.next()?.clone();
        for mark in marks.filter(|mark| !mark.coined.is_empty()) {
            Arc::make_mut(&mut joined).coined.extend_from_slice(&mark.coined);
        }
        Some(joined)
    }
}

/// What a pause says of a call that text from outside may have steered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// What made the conversation untrusted.
    pub source: Arc<OutsideText>,
    /// Where each value of the arguments stands, in their order.
    pub arguments: Vec<ArgumentOrigin>,
}

/// Where the value of one argument stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArgumentOrigin {
    /// The argument, such as `to`, `cc[1]` or `options.folder`.
    pub name: String,
    /// Where its value was found.
    #[serde(flatten)]
    pub found: FoundIn,
}

/// Where a value stands. In JSON the variant's name, in snake case, is the field `found_in`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "found_in", rename_all = "snake_case")]
#[non_exhaustive]
pub enum FoundIn {
    /// In the objective, or in a person's message or answer.
    Person,
    /// In the agent's instructions.
    Instructions,
    /// In a result that is trusted.
    Trusted {
        /// Which result.
        text: String,
    },
    /// In text from outside, and in no trusted text.
    Untrusted {
        /// Which text.
        text: String,
    },
    /// Nowhere: a model wrote it.
    Neither,
}

impl FoundIn {
    /// Whether the value counts for a rule's `trusted`.
    pub fn is_trusted(&self) -> bool {
        matches!(self, Self::Person | Self::Instructions | Self::Trusted { .. })
    }
}

impl fmt::Display for FoundIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person => f.write_str("in the person's words"),
            Self::Instructions => f.write_str("in the instructions"),
            Self::Trusted { text } => write!(f, "in trusted text: {text}"),
            Self::Untrusted { text } => write!(f, "in untrusted text: {text}"),
            Self::Neither => f.write_str("in neither the person's words nor untrusted text"),
        }
    }
}
