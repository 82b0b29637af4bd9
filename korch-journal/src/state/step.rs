//! The state of each kind of step.

use std::sync::Arc;

use korch_core::{Error, Reply};
use serde_json::Value;

use crate::digest::Digest;
use crate::pause::Pause;
use crate::record::{CallHandle, CallSource, MessagePart, Repeat, ToolOutcome, WaitFor};
use crate::transcript::Edit;

/// What a step is, and how far it has come. A clone shares whatever is large in it.
#[derive(Clone, Debug, PartialEq)]
pub enum StepState {
    /// A message to the model.
    UserMessage(Arc<[MessagePart]>),
    /// A model call.
    Model(ModelStep),
    /// A tool call.
    Tool(ToolStep),
    /// A piece of the agent's own code.
    Effect(EffectStep),
    /// A wait for something from outside.
    Wait(WaitStep),
    /// The hooks' look at the agent's output.
    Output(OutputStep),
    /// A branch of this name, whose steps are under the [child](crate::Path::child) path.
    Branch(Arc<str>),
    /// A nested swarm, whose agents are under the [child](crate::Path::child) path.
    NestedSwarm,
}

impl StepState {
    /// Whether the step needs nothing more, unless a resume tries it again after a failure.
    pub fn has_ended(&self) -> bool {
        match self {
            Self::UserMessage(_) | Self::Branch(_) | Self::NestedSwarm => true,
            Self::Model(model) => {
                matches!(model.phase, ModelPhase::Replied(_) | ModelPhase::Failed(_))
            }
            Self::Tool(tool) => matches!(tool.phase, ToolPhase::Done(_)),
            Self::Effect(effect) => {
                matches!(effect.phase, EffectPhase::Done(_) | EffectPhase::Failed(_))
            }
            Self::Wait(wait) => wait.value.is_some(),
            Self::Output(output) => output.failure.is_some(),
        }
    }

    /// The error that the step ended with.
    pub fn failure(&self) -> Option<&Arc<Error>> {
        match self {
            Self::Model(ModelStep { phase: ModelPhase::Failed(error), .. })
            | Self::Effect(EffectStep { phase: EffectPhase::Failed(error), .. })
            | Self::Output(OutputStep { failure: Some(error), .. }) => Some(error),
            _ => None,
        }
    }
}

/// A model call.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelStep {
    /// How far it has come.
    pub phase: ModelPhase,
    /// The conversation's configuration from this request on, if that is a new one.
    pub config: Option<Digest>,
    /// Most requests meet no hook and no compaction, and are spared the room (`fanout_10000`).
    pub(super) preparation: Option<Box<Preparation>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Preparation {
    pub edits: Vec<Arc<Edit>>,
    pub is_screened: bool,
    pub is_withheld: bool,
    pub instructions: Option<Digest>,
    pub approval: Option<Arc<Pause>>,
}

impl ModelStep {
    /// The changes that were made to the conversation before the request.
    pub fn edits(&self) -> &[Arc<Edit>] {
        self.preparation.as_ref().map_or(&[], |preparation| &preparation.edits)
    }

    /// Whether the hooks have let the request through.
    pub fn is_screened(&self) -> bool {
        self.preparation.as_ref().is_some_and(|preparation| preparation.is_screened)
    }

    /// Whether its reply's text was kept from listeners, as an output that hooks had yet to see.
    pub fn is_withheld(&self) -> bool {
        self.preparation.as_ref().is_some_and(|preparation| preparation.is_withheld)
    }

    /// The instructions that the hooks gave this one request.
    pub fn instructions(&self) -> Option<Digest> {
        self.preparation.as_ref()?.instructions
    }

    /// The pause that a hook raised on the request.
    pub fn approval(&self) -> Option<&Arc<Pause>> {
        self.preparation.as_ref()?.approval.as_ref()
    }
}

/// How far a model call has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ModelPhase {
    /// It has no reply yet.
    #[default]
    New,
    /// It has its reply.
    Replied(Arc<Reply>),
    /// A cancellation cut its reply off after this text.
    Interrupted(Arc<Reply>),
    /// It failed.
    Failed(Arc<Error>),
}

/// A tool call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolStep {
    /// How far it has come.
    pub phase: ToolPhase,
    /// The call.
    pub call: CallSource,
    /// The arguments that it has by now, unless they are the call's own.
    pub args: Option<Arc<Value>>,
    /// The latest pause that asked whether it may run.
    pub approval: Option<Arc<Pause>>,
    /// What another try would do, once there has been one.
    pub tried: Option<Repeat>,
    /// The handle that its latest try has kept, until that try has a result.
    pub handle: Option<Arc<CallHandle>>,
    /// Whether it may run beside its neighbours.
    pub concurrent: bool,
    /// Whether the hooks have let it through.
    pub is_screened: bool,
    /// Whether a person has given it other arguments.
    pub is_edited: bool,
    /// Whether it has had a side effect, or may have.
    pub took_effect: bool,
    /// Whether a try before the latest had no known end, so that the latest's error proves nothing.
    pub(super) lost_a_try: bool,
}

impl ToolStep {
    /// A call that has only been requested.
    pub fn new(call: CallSource, concurrent: bool) -> Self {
        Self {
            phase: ToolPhase::New,
            call,
            args: None,
            approval: None,
            tried: None,
            handle: None,
            concurrent,
            is_screened: false,
            is_edited: false,
            took_effect: false,
            lost_a_try: false,
        }
    }
}

/// How far a tool call has come.
#[derive(Clone, Debug, PartialEq)]
pub enum ToolPhase {
    /// Nothing has happened yet.
    New,
    /// It runs, or runs again, only if its [`approval`](ToolStep::approval) is given.
    AwaitingApproval,
    /// It is running.
    Started,
    /// It began, and has no known end.
    CutOff,
    /// Its result comes from outside: it is an answer, a time, a signal or a pending result.
    Waiting(Arc<Pause>),
    /// It has a result, which hooks have yet to see.
    Held {
        /// The result.
        outcome: ToolOutcome,
        /// Whether a permission asks for a review.
        review: bool,
    },
    /// It has a result, which a person has to let through.
    AwaitingReview(Arc<(ToolOutcome, Arc<Pause>)>),
    /// It has the result that the model reads.
    Done(ToolOutcome),
}

impl ToolPhase {
    /// The result so far, whether or not the model may read it.
    pub fn outcome(&self) -> Option<&ToolOutcome> {
        match self {
            Self::Held { outcome, .. } | Self::Done(outcome) => Some(outcome),
            Self::AwaitingReview(review) => Some(&review.0),
            _ => None,
        }
    }
}

/// A piece of an agent's own code.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EffectStep {
    /// How far it has come.
    pub phase: EffectPhase,
    /// Its name.
    pub name: Arc<str>,
    /// What another try would do, unless there has been none or it is known to have failed.
    pub tried: Option<Repeat>,
    /// When its latest try began, in milliseconds since 1970.
    pub(super) since: u64,
    /// As for a [`ToolStep`].
    pub(super) lost_a_try: bool,
}

/// How far a piece of an agent's own code has come.
#[derive(Clone, Debug, PartialEq)]
pub enum EffectPhase {
    /// Nothing has happened yet.
    New,
    /// It runs only if this pause is approved.
    AwaitingApproval(Arc<Pause>),
    /// It is running.
    Started,
    /// It began, and has no known end.
    CutOff,
    /// It has its value.
    Done(Arc<Value>),
    /// It returned an error.
    Failed(Arc<Error>),
}

/// A wait for something from outside.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WaitStep {
    /// What it waits for.
    pub target: WaitFor,
    /// The pause that shows the wait.
    pub pause: Option<Arc<Pause>>,
    /// What came.
    pub value: Option<Arc<Value>>,
    /// When it began, in milliseconds since 1970.
    pub(super) since: u64,
}

/// The hooks' look at an agent's output.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OutputStep {
    /// Whether the hooks have let it through.
    pub is_screened: bool,
    /// The output, if they changed it.
    pub changed: Option<Arc<Value>>,
    /// The pause that one of them raised.
    pub review: Option<Arc<Pause>>,
    /// How a changed output took the original's place in the conversation.
    pub edit: Option<Arc<Edit>>,
    /// Why a hook stopped it.
    pub failure: Option<Arc<Error>>,
}
