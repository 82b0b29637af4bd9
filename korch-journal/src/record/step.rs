use std::ops::Not;
use std::sync::Arc;

use korch_core::{Content, Error, PauseId, Reply, RunId, ToolCall, ToolResult, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decision::Decided;
use crate::digest::Digest;
use crate::pause::{EarlierCall, Pause};
use crate::transcript::Edit;

/// What happened to one step. Its first entry says what kind of step it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepEntry {
    /// The conversation gained a message to the model.
    UserMessage(Arc<[MessagePart]>),
    /// The step is a model call.
    Model(ModelEntry),
    /// The step is a tool call.
    Tool(ToolEntry),
    /// The step is a piece of the agent's own code.
    Effect(EffectEntry),
    /// The step waits for something from outside.
    Wait(WaitEntry),
    /// The step is the hooks' look at the agent's output.
    Output(OutputEntry),
    /// The step opens a branch of this name.
    Branch(Arc<str>),
    /// The step runs a nested swarm.
    NestedSwarm,
    /// The step, of whatever kind, waits: for a person, a time or a signal.
    Paused(Arc<Pause>),
    /// People have been told of this pause.
    Notified(PauseId),
    /// A person decided.
    Decided(Arc<Decided>),
    /// The signal that a pause waited for has ended it.
    Signalled(Arc<Receipt>),
    /// The time of this pause was up before anything else ended it.
    Expired(PauseId),
    /// The step no longer waits for this pause.
    Withdrawn(PauseId),
}

/// Says which signal ended a pause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The pause.
    pub pause: PauseId,
    /// The signal's name.
    pub name: String,
    /// Its place among the run's signals of that name, from 0.
    pub number: usize,
}

/// A piece of a message to the model. What many messages share is referred to, not copied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessagePart {
    /// The run's objective.
    Objective,
    /// Content that a [`Definition`](crate::Definition) holds.
    Shared(Digest),
    /// Content of its own.
    Inline(Arc<Content>),
    /// The [steering message](crate::Steer) of this id.
    Steering(RunId),
}

/// What happened to a model call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelEntry {
    /// From this request on, the conversation has this [`ModelConfig`](crate::ModelConfig).
    ConfigSet(Digest),
    /// The conversation was changed before the request.
    Edited(Arc<Edit>),
    /// The hooks let the request through.
    Screened {
        /// The instructions that they gave this one request.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        instructions: Option<Digest>,
    },
    /// A try whose reply is not in the conversation cost this much.
    UsageSpent(Arc<Usage>),
    /// The model replied.
    Replied {
        /// The reply.
        reply: Arc<Reply>,
        /// How long it took, in milliseconds.
        ms: u64,
        /// Its text may become an output that hooks have yet to see, so no event shows it.
        #[serde(default, skip_serializing_if = "Not::not")]
        withheld: bool,
    },
    /// A cancellation cut the reply off after this text.
    Interrupted(Arc<Reply>),
    /// The call failed. If that failed its agent, a resume makes it again.
    Failed(Arc<Error>),
}

/// What happened to a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolEntry {
    /// The agent wants the call made.
    Requested {
        /// The call.
        call: CallSource,
        /// Whether it may run beside its neighbours.
        #[serde(default, skip_serializing_if = "Not::not")]
        concurrent: bool,
    },
    /// The hooks let the call through; with these arguments, if they changed them.
    Screened(Option<Arc<Value>>),
    /// The call is about to run.
    Started {
        /// What a second try would do.
        repeat: Repeat,
        /// The arguments that it runs with, if the journal does not have them yet.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        args: Option<Arc<Value>>,
        /// Whether its result may show credentials. Whoever gives that later has only the journal.
        #[serde(default, skip_serializing_if = "Not::not")]
        reveals: bool,
    },
    /// The running call's work goes on elsewhere, and can be waited for again by this handle.
    HandleKept(Arc<CallHandle>),
    /// The call was cut off, and waits for its handle's work again. That is no new try.
    Rejoined,
    /// The call was dropped while it ran, and its run went on.
    Abandoned,
    /// The call was in doubt, and its tool has found out whether it took effect.
    Reconciled(bool),
    /// The tool has found that out of this earlier call.
    Settled(Arc<EarlierCall>),
    /// That earlier call took effect with other arguments than this one's, and had this result.
    Found(Arc<EarlierCall>),
    /// The call has a result, which hooks or a reviewer have yet to let through.
    Held {
        /// The result.
        outcome: ToolOutcome,
        /// Whether a permission asks for a review.
        #[serde(default, skip_serializing_if = "Not::not")]
        review: bool,
    },
    /// The latest held result was let through as it was.
    Passed,
    /// The call has the result that the model reads.
    Finished(ToolOutcome),
}

/// A call's handle to the work that it has started elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallHandle {
    /// What the tool has kept.
    pub value: Value,
    /// Of the identity of the tool's provider. To another, the handle may mean other work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<Digest>,
}

/// Where the tool and the arguments of a call are written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallSource {
    /// In a reply of the same conversation: the number of its step, and the call's place in it.
    Reply(u32, u32),
    /// Here. The agent's own code or a script makes the call, and the conversation does not see it.
    Direct(Arc<ToolCall>),
}

/// What it would do to try a call or an effect again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repeat {
    /// Nothing: it changes nothing.
    ReadOnly,
    /// No more than the first try, under the same idempotency key.
    Idempotent,
    /// Its side effect, a second time.
    Unsafe,
}

/// A call's result, and what else follows from the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolOutcome {
    /// What the model reads.
    pub result: Arc<ToolResult>,
    /// How long the call ran, in milliseconds.
    pub ms: u64,
    /// What it changes for the agent. Most calls change nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effects: Option<Arc<CallEffects>>,
}

impl ToolOutcome {
    /// The result's text before it was cut.
    pub fn whole_text(&self) -> &str {
        let whole = self.effects.as_ref().and_then(|effects| effects.whole.as_deref());
        whole.unwrap_or(&self.result.content.text)
    }

    /// The effects, to set one.
    pub fn effects_mut(&mut self) -> &mut CallEffects {
        Arc::make_mut(self.effects.get_or_insert_default())
    }
}

/// What a call changes for its agent, besides giving it a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallEffects {
    /// This agent takes over the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Arc<str>>,
    /// These tools were found by a search, and are on offer from now on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<String>,
    /// A person gave the call these arguments, which the model has to be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edited: Option<Value>,
    /// The result was cut, and the model can read on in this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole: Option<Arc<str>>,
    /// A hook has rejected the call.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_blocked: bool,
    /// A script made the call, and the result's text is the JSON of the tool's structured data.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_json: bool,
    /// The call failed, and may have taken effect all the same.
    #[serde(skip_serializing_if = "Not::not")]
    pub in_doubt: bool,
}

/// What happened to a piece of an agent's own code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EffectEntry {
    /// The agent wants the effect of this name done.
    Requested(Arc<str>),
    /// It is about to run.
    Started(Repeat),
    /// It was dropped while it ran, or its value was lost, and its run went on.
    Abandoned,
    /// It has its value.
    Finished(Arc<Value>),
    /// It returned an error. If that failed its agent, a resume does it again; or asks whether to,
    /// if it was abandoned first.
    Failed(Arc<Error>),
}

/// What happened to a wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitEntry {
    /// The agent waits for this.
    Requested(WaitFor),
    /// It came, with this value.
    Finished(Arc<Value>),
}

/// What a step waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitFor {
    /// A person's answer to this question.
    Answer(Arc<str>),
    /// A time.
    Time,
    /// A signal of this name.
    Signal(Arc<str>),
}

/// What happened to an agent's output on its way past the hooks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputEntry {
    /// The hooks let it through; as this value, if they changed it.
    Screened(Option<Arc<Value>>),
    /// The changed output took the original's place in the conversation.
    Edited(Arc<Edit>),
    /// A hook stopped it. A resume asks the hooks again.
    Failed(Arc<Error>),
}
