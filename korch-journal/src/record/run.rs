use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Content, Context, Error, Message, RunId, Schema, ToolList};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::Client;
use super::inheritance::{Inheritance, Succession};
use crate::digest::Digest;
use crate::patch::Patch;
use crate::path::StepKey;
use crate::pause::EarlierCall;
use crate::shape::Shape;
use crate::status::Status;
use crate::untrusted::OutsideText;

/// What happened to the run as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunEntry {
    /// The run was made. This is always the first record.
    Created(Arc<Origin>),
    /// What the run has from those before it. A store does not hold this, but works it out.
    Inherited(Arc<Inheritance>),
    /// The same, stored, so that nothing reads the earlier runs for it.
    Checkpoint(Arc<Inheritance>),
    /// What one agent would have inherited is another's.
    Succession(Arc<Succession>),
    /// Messages from elsewhere, for the runs that follow.
    Imported(Arc<[Message]>),
    /// A message came that is to join the run.
    Steered(Arc<Steer>),
    /// A step has updated the shared state, unless another update came first.
    StateUpdated(Arc<StateUpdate>),
    /// A signal came.
    Signal(Arc<Signal>),
    /// The records before this one were copied from another run, which has paid for them.
    Forked(Arc<Fork>),
    /// A process began to drive the run; with the swarm's agents and edges, unless they are as before.
    Opened(Option<Arc<Shape>>),
    /// The caller gave these labels, which are added to the earlier ones.
    Labelled(Arc<BTreeMap<String, String>>),
    /// Something large that later records refer to by its digest.
    Defined(Digest, Definition),
    /// Something for the report's warnings.
    Warning(Arc<str>),
    /// The process stopped driving the run.
    Stopped(Arc<Stop>),
    /// The run was ended for good.
    Cancelled,
    /// The run had failed, and another goes on from there. So it cannot be resumed.
    Followed,
    /// A person has seen how the run stood, and it needs no more attention unless it goes on.
    Dismissed(Arc<Dismissal>),
}

/// Who took a run off the list of those that need attention.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    /// The run's [`updated_at`](crate::store::RunSummary::updated_at) as they saw it.
    pub seen: u64,
    /// Their name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

/// A message that joins a turn before its next model call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Steer {
    /// Its id, which is that of the run that holds its place in the thread.
    pub id: RunId,
    /// What it says.
    pub content: Arc<Content>,
}

/// An update of the state that agents and tools share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateUpdate {
    /// The same in each try of the step that makes it.
    pub id: Digest,
    /// The step that makes it.
    pub step: StepKey,
    /// The state's name.
    pub key: String,
    /// How many updates that had had in this run. It is void unless that is still so.
    pub version: u32,
    /// The change.
    pub patch: Patch,
    /// What its function returned.
    pub result: Arc<Value>,
    /// The outside text that may be in the state from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<Arc<OutsideText>>,
}

/// Something from outside that a step may wait for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    /// Tells it from any other.
    pub id: Digest,
    /// Its name; for a result, the call's idempotency key.
    pub name: String,
    /// What it brings.
    pub value: Value,
    /// Whether it is the result of a pending call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_result: bool,
}

impl Signal {
    /// What it says as a call's result. An error is a message, and whether the call is in doubt.
    pub fn as_result(&self) -> Result<Content, (String, bool)> {
        let given = self.is_result.then(|| Result::deserialize(&self.value).ok()).flatten();
        given.unwrap_or_else(|| Ok(self.value.to_string().into()))
    }
}

/// Where a run comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// What it is to do.
    pub objective: Arc<Content>,
    /// Keeps its idempotency keys apart from those of any other run, even one of the same id.
    pub nonce: Digest,
    /// The run whose conversations it goes on with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<RunId>,
    /// The run and the step that it was forked from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<(RunId, usize)>,
    /// Whom it is for.
    #[serde(default, skip_serializing_if = "Context::is_none")]
    pub context: Context,
    /// Its place in a thread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Arc<InThread>>,
    /// What the sender of its message brings to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<Arc<Client>>,
    /// Whether a stand-in answers in place of its tools, so that it has no side effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rehearsal: bool,
}

/// What a run is in its thread. A thread is nothing but its runs, each of which follows the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InThread {
    /// The thread's id.
    pub id: Arc<str>,
    /// What the run is there for.
    pub purpose: Purpose,
}

/// What a run of a thread is there for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Its objective is a message, and it is that message's turn.
    Message,
    /// Its message is for this earlier turn. Only if that ends without it is it a turn of its own.
    Steer(RunId),
    /// As `Message`, and this earlier turn is to be cancelled.
    Interrupt(RunId),
    /// It brings messages from elsewhere. No agent runs.
    Import,
    /// It takes the thread back to before this turn. No agent runs.
    Rewind(RunId),
}

/// What a fork knows of its original's later course.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    /// The side effects that the original made after the point of the fork.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub side_effects: Vec<EarlierCall>,
    /// Whether this only adds to what the fork was told when it was made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_news: bool,
}

/// Something that a journal holds once, however often it is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    /// Text or files that many conversations or requests share.
    Content(Arc<Content>),
    /// A list of tools.
    Tools(ToolList),
    /// An agent's instructions and tools.
    Config(Arc<ModelConfig>),
}

/// The part of a model request that is not the conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelConfig {
    /// The agent that has it.
    pub agent: Arc<str>,
    /// The name of the agent's model.
    pub model: String,
    /// The agent's own system prompt.
    pub instructions: String,
    /// What the providers of its tools say of their use. It follows the instructions.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tool_instructions: String,
    /// The agent's mounts, and the tools that the runtime adds.
    pub mounts: Vec<String>,
    /// The list of tools on offer.
    pub tools: Digest,
    /// The list of tools that are declared to its scripts, if it writes any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Digest>,
    /// The schema of the output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Schema>,
}

impl ModelConfig {
    /// The lists of the tools that its model is shown.
    pub fn tool_lists(&self) -> impl Iterator<Item = Digest> {
        [self.tools].into_iter().chain(self.declared)
    }

    /// The whole system prompt.
    pub fn system_prompt(&self) -> String {
        let parts = [self.instructions.as_str(), &self.tool_instructions];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

/// How a process left a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    /// The run's status from then on.
    pub status: Status,
    /// What failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The agents whose outputs are the answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answer: Vec<Arc<str>>,
    /// When a paused run is to be resumed, even if nothing comes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
    /// How much [news](crate::store::RunSummary::news) its driver had taken into account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub news_seen: Option<u32>,
    /// Whether the run has left calls in doubt that no pause asks about.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_doubts: bool,
    /// Whether it may have other calls that are in doubt if it never goes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_open_calls: bool,
}

impl Stop {
    /// A stop with no error and no answer.
    pub fn new(status: Status) -> Self {
        let (error, answer, until, news_seen, has_doubts, has_open_calls) = Default::default();
        Self { status, error, answer, until, news_seen, has_doubts, has_open_calls }
    }

    /// The stop of a run that has failed.
    pub fn failed(error: Error) -> Self {
        Self { error: Some(error), ..Self::new(Status::Failed) }
    }
}
