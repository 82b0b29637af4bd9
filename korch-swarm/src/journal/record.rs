use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use korch_core::{Content, Message, Reply, Schema, ToolList, ToolResult, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{Path, Shape, Status};
use crate::store::Durability;
use crate::{Decision, Error, Pause};

pub(crate) fn now() -> u64 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_1970.as_secs() * 1000 + u64::from(since_1970.subsec_millis())
}

/// One line of a journal. A clone shares whatever is large in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// When it was written, in milliseconds since 1970.
    pub at: u64,
    /// The conversation that it belongs to.
    #[serde(default, skip_serializing_if = "Path::is_run")]
    pub path: Path,
    /// The step of that conversation, from 1; 0 for the conversation as a whole.
    pub step: u32,
    /// What it says.
    pub entry: Entry,
}

impl Record {
    /// A record of this moment.
    pub fn new(path: Path, step: u32, entry: Entry) -> Self {
        Self { at: now(), path, step, entry }
    }

    /// A record of this moment about the run as a whole.
    pub fn of_run(entry: Entry) -> Self {
        Self::new(Path::default(), 0, entry)
    }
}

/// What a [`Record`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// The run was made. This is always the first record.
    Created(Arc<Origin>),
    /// A process began to drive the run.
    Opened {
        /// The swarm's agents and edges, unless they are as before.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shape: Option<Arc<Shape>>,
        /// The caller's labels, which are added to the earlier ones.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        labels: BTreeMap<String, String>,
    },
    /// A list of tools, which set-ups refer to.
    Tools {
        /// Its name.
        digest: Digest,
        /// The list.
        tools: ToolList,
    },
    /// An agent's instructions and tools, which steps refer to.
    Setup(Arc<Setup>),
    /// The conversation that an agent brings from the run before. Only exports hold these: a
    /// store reads them from that run.
    Inherited(Arc<Vec<Message>>),
    /// Something for the report's warnings.
    Warning(String),
    /// The process stopped driving the run.
    Stopped(Arc<Stop>),
    /// The run was ended for good.
    Cancelled,

    /// This agent began a conversation, or began again after failing.
    Began(Arc<str>),
    /// The agent has its output.
    Ended(Arc<Ending>),
    /// The agent failed. A resume tries again.
    Failed(Arc<Error>),

    /// The conversation gained a message to the model.
    Told(Arc<Content>),
    /// From this request on, the conversation has this set-up.
    Uses(Digest),
    /// A hook gave this one request other instructions.
    Instructed(String),
    /// The long tool results before this position gave way to short notes.
    Shed(usize),
    /// A range of the conversation was replaced, by a hook or by a summary.
    Replaced {
        /// The first position replaced.
        from: usize,
        /// The first position kept after it.
        to: usize,
        /// What stands there now.
        messages: Arc<Vec<Message>>,
    },
    /// A model call whose reply is not in the conversation cost this much.
    Spent(Box<Usage>),
    /// The model replied.
    Replied {
        /// The reply.
        reply: Arc<Reply>,
        /// How long it took, in milliseconds.
        ms: u64,
    },
    /// The step is one that the agent's own code named.
    Named(String),
    /// The hooks let the step through; with these arguments, if they changed them.
    Screened(Option<Arc<Value>>),
    /// The step waits for a person.
    Paused(Arc<Pause>),
    /// A person decided.
    Decided {
        /// The id of the pause.
        pause: String,
        /// The decision.
        decision: Arc<Decision>,
    },
    /// A side effect is about to begin.
    Started,
    /// A call has a result, which hooks or a reviewer have yet to let through.
    Held {
        /// The result.
        settled: Settled,
        /// Whether a permission asks for a review.
        review: bool,
    },
    /// The step's latest held result, or the agent's output, was let through as it was.
    Passed,
    /// A call has its result.
    Result(Settled),
    /// A named step has its value.
    Value(Arc<Value>),
    /// The step failed. If that failed its agent, a resume takes the step again.
    Faulted(Arc<Error>),
}

impl Entry {
    /// How safe this must be before the run goes on.
    pub fn durability(&self) -> Durability {
        match self {
            Self::Started | Self::Paused(_) | Self::Decided { .. } => Durability::Disk,
            Self::Stopped(_) | Self::Cancelled => Durability::Disk,
            _ => Durability::Process,
        }
    }

    /// Whether any process may write this, whoever drives the run: a decision or a cancellation.
    pub fn is_signal(&self) -> bool {
        matches!(self, Self::Decided { .. } | Self::Cancelled)
    }

    /// What this adds to the run's usage.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Replied { reply, .. } => Some(reply.usage),
            Self::Spent(usage) => Some(**usage),
            _ => None,
        }
    }
}

/// Where a run comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// What it is to do.
    pub objective: Arc<Content>,
    /// Keeps its idempotency keys apart from those of any other run, even one of the same id.
    pub nonce: Digest,
    /// The run whose conversations it goes on with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// The run and the step that it was forked from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<(String, usize)>,
}

/// How a process left a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stop {
    /// The run's status from then on.
    pub status: Status,
    /// What failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The agents whose outputs are the answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answer: Vec<Arc<str>>,
    /// The run's usage so far.
    pub usage: Usage,
}

/// An agent's output, and where it goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ending {
    /// The output.
    pub output: Value,
    /// The agent's outgoing edges that it matches, counted in declared order from 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matched: Vec<usize>,
    /// The failure that the output stands for, under `on_error: continue`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

/// A call's result, and what else follows from the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settled {
    /// What the model reads.
    pub result: Arc<ToolResult>,
    /// How long the call ran, in milliseconds.
    pub ms: u64,
    /// What it changes for the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<Arc<Effect>>,
}

/// What a call changes for its agent, besides giving it a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Effect {
    /// This agent takes over the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<String>,
    /// These tools were found by a search, and are on offer from now on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<String>,
    /// A person gave the call these arguments, which the model has to be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edited: Option<Value>,
}

/// The part of a model request that is not the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup {
    /// Its name.
    pub digest: Digest,
    /// The agent that has it.
    pub agent: Arc<str>,
    /// The name of the agent's model.
    pub model: String,
    /// The system prompt.
    pub instructions: String,
    /// The agent's mounts, and the tools that the runtime adds.
    pub mounts: Vec<String>,
    /// The list of tools on offer.
    pub tools: Digest,
    /// The schema of the output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Schema>,
}

/// Names something by its content, or at random.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(u64);

impl Digest {
    pub(crate) fn random() -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self(high ^ low)
    }

    pub(crate) fn of(content: &impl Serialize) -> Self {
        Self::of_bytes(&serde_json::to_vec(content).unwrap_or_default())
    }

    pub(crate) fn of_bytes(content: &[u8]) -> Self {
        Self(
            Sha256::digest(content)
                .iter()
                .take(8)
                .fold(0, |number, byte| number << 8 | u64::from(*byte)),
        )
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}
