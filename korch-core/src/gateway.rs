use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;

use crate::context::Context;
use crate::message::{Message, Reply, Usage};
use crate::schema::Schema;
use crate::secrets::Secret;
use crate::tool_list::ToolList;

/// A language model, or anything that can stand in for one.
#[async_trait]
pub trait ModelGateway: Send + Sync + 'static {
    /// Asks for one whole reply, passing its pieces to [`ModelRequest::emit`] as they come.
    ///
    /// # Errors
    /// When there is no whole reply. One that was cut off or refused is `Ok`, with its
    /// [`Finish`](crate::Finish), so that its usage is counted.
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError>;

    /// What the runtime needs to know of the model. It is read once, when a swarm is built.
    fn info(&self) -> ModelInfo {
        ModelInfo::default()
    }
}

#[async_trait]
impl<G: ModelGateway + ?Sized> ModelGateway for Arc<G> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        (**self).complete(request).await
    }

    fn info(&self) -> ModelInfo {
        (**self).info()
    }
}

/// Facts about a gateway.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The provider, as OpenTelemetry's `gen_ai.provider.name` has it.
    pub provider: String,
    /// The model's name.
    pub name: String,
    /// The host that serves it, for OpenTelemetry's `server.address`.
    pub server_address: Option<String>,
    /// The port there, for `server.port`.
    pub server_port: Option<u16>,
    /// How many tokens fit. A conversation that nears this is compacted.
    pub context_window: Option<u64>,
    /// Whether every reply has its [`Usage::cost_usd`], as a limit on dollars needs.
    pub priced: bool,
    /// The gateway's keys, which every swarm that uses it masks.
    pub secrets: Vec<Secret>,
}

/// A piece of a reply that is still coming.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the text.
    Text(&'a str),
    /// More of the reasoning.
    Reasoning(&'a str),
    /// A call whose arguments are whole. If it only reads, the runtime may start it at once, so a
    /// wrapper that takes calls out of a reply or changes them must not pass this on. Calls come in
    /// order, and the reply has them all the same.
    Call {
        /// Its place among the reply's calls, from 0.
        index: usize,
        /// The tool's real name.
        name: &'a str,
        /// The arguments, as the reply will have them.
        arguments: &'a str,
    },
    /// The pieces so far are void: the reply begins again.
    Restart,
}

/// Where the pieces of a reply go.
pub type DeltaSink<'a> = &'a (dyn Fn(Delta<'_>) + Sync + 'a);

/// Where the usage of failed tries goes.
pub type UsageSink<'a> = &'a (dyn Fn(Usage) + Sync + 'a);

/// Names a conversation for as long as it only grows. The default is a new name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lineage(u64);

impl Default for Lineage {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// One request to a model. It borrows everything, so making or copying one costs nothing.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// The id of the agent that asks.
    pub agent: &'a str,
    /// Whom the run is for. It is not for the model to see.
    pub context: &'a Context,
    /// The system prompt, which may be empty.
    pub instructions: &'a str,
    /// The whole conversation. Each call in it has an id of its own and is followed by its result.
    pub messages: &'a [Message],
    /// The tools on offer.
    pub tools: &'a ToolList,
    /// The schema that a final answer must fit. The instructions state it too.
    pub output: Option<&'a Schema>,
    /// Takes the pieces of the reply; `None` when nobody listens.
    pub deltas: Option<DeltaSink<'a>>,
    /// Takes the usage of each try that gave no reply; `None` when nobody counts.
    pub failed_tries: Option<UsageSink<'a>>,
    /// With the messages that it was given for, since a wrapper may put others in their place.
    lineage: Option<(Lineage, &'a [Message])>,
}

impl<'a> ModelRequest<'a> {
    /// A request with no agent, instructions, output schema or listener.
    pub fn new(messages: &'a [Message], tools: &'a ToolList) -> Self {
        Self {
            agent: "",
            context: Context::none(),
            instructions: "",
            messages,
            tools,
            output: None,
            deltas: None,
            failed_tries: None,
            lineage: None,
        }
    }

    /// Says that the messages begin with those of each earlier request of this lineage.
    #[must_use]
    pub fn in_lineage(self, lineage: Lineage) -> Self {
        Self { lineage: Some((lineage, self.messages)), ..self }
    }

    pub(crate) fn lineage(&self) -> Option<Lineage> {
        let (lineage, messages) = self.lineage?;
        std::ptr::eq(messages, self.messages).then_some(lineage)
    }

    /// Passes a piece of the reply to the listener, if there is one.
    pub fn emit(&self, delta: Delta<'_>) {
        if let Some(sink) = self.deltas {
            sink(delta);
        }
    }

    /// Reports what a try used although it gave no reply, so that a budget counts it.
    pub fn count_failed_try(&self, usage: Usage) {
        if let Some(sink) = self.failed_tries.filter(|_| usage != Usage::default()) {
            sink(usage);
        }
    }
}

impl fmt::Debug for ModelRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelRequest")
            .field("agent", &self.agent)
            .field("instructions", &self.instructions)
            .field("messages", &self.messages)
            .field("tools", self.tools)
            .finish_non_exhaustive()
    }
}

/// Why a model gave no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// What can be done about it.
    pub kind: ModelErrorKind,
    /// What happened.
    pub message: String,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
    /// Whether other requests to this model would likely fail too, as when the provider is down or
    /// the key is wrong. At first it is true of every kind but `ContextFull` and `Lasting`.
    pub is_outage: bool,
}

impl ModelError {
    /// An error of this kind.
    pub fn new(kind: ModelErrorKind, message: impl fmt::Display) -> Self {
        let is_outage = !matches!(kind, ModelErrorKind::ContextFull | ModelErrorKind::Lasting);
        Self { kind, message: format!("{message:#}"), retry_after: None, is_outage }
    }
}

/// What can be done about a [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
// As for `ErrorCode`.
#[repr(u32)]
pub enum ModelErrorKind {
    /// The same request may work in a moment.
    Passing,
    /// As `Passing`, and every other request to this model should wait too.
    RateLimited,
    /// The account's credit is spent: waiting will not help, but another model may.
    QuotaSpent,
    /// This model cannot answer, and asking again will not help, but another model may.
    Unavailable,
    /// The conversation is too long, and has to be compacted.
    ContextFull,
    /// The request or the set-up is wrong.
    Lasting,
}
