//! Text from outside, and what a person is told of it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use korch_core::{RunId, ToolResult};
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
    /// The run in which it did. Empty if that was migrated from format 1.
    pub run: RunId,
    /// Its conversation there.
    pub path: Path,
    /// The number of the step in that conversation.
    pub step: u32,
}

impl OutsideText {
    /// The source of messages that were imported into a thread.
    pub const IMPORT: &str = "import";
    /// The source of what a [client](crate::Client::context) tells the model of itself.
    pub const CLIENT: &str = "client_context";

    /// What an agent read at this step of a run.
    pub fn new(
        tool: impl Into<String>,
        agent: Arc<str>,
        run: RunId,
        StepKey(path, step): StepKey,
    ) -> Self {
        Self { tool: tool.into(), agent, run, path, step }
    }

    /// Whether it is an import, which `permissions.trust` can excuse afterwards.
    pub fn is_import(&self) -> bool {
        self.tool == Self::IMPORT && self.agent.is_empty()
    }

    /// Whether it takes the place of a conversation's earlier source. To excuse an import must not
    /// excuse what was read after it.
    pub fn replaces(&self, earlier: &Self) -> bool {
        earlier.is_import() && !self.is_import()
    }

    /// Whether a result holds nothing but korch's own words for a timeout. A tool can give that
    /// code too, with any text.
    pub fn is_absent_from(result: &ToolResult) -> bool {
        let text = result.content.text.strip_prefix("TOOL_TIMEOUT: no result within ");
        let time = text.and_then(|it| it.strip_suffix("s; the call may have taken effect"));
        result.error.is_some()
            && time.is_some_and(|it| it.trim_end_matches(['m', 'µ', 'n']).parse::<f64>().is_ok())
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
    /// The addresses in the text that its writer had not seen, in lower case. They may carry data,
    /// so their reader has not seen them either.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub coined: BTreeSet<String>,
    /// Nobody checked the text, as in format 1, so any address in it may be coined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unchecked: bool,
}

impl Untrusted {
    /// The mark of a text that is made of several.
    pub fn joined<'a>(marks: impl IntoIterator<Item = &'a Arc<Self>>) -> Option<Arc<Self>> {
        let mut marks = marks.into_iter();
        let mut joined = marks.next()?.clone();
        for mark in marks {
            if mark.source.replaces(&joined.source) {
                Arc::make_mut(&mut joined).source = mark.source.clone();
            }
            if mark.unchecked || !mark.coined.is_empty() {
                let joined = Arc::make_mut(&mut joined);
                joined.coined.extend(mark.coined.iter().cloned());
                joined.unchecked |= mark.unchecked;
            }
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
