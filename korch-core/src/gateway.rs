use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Message, Reply, Schema, Secret, ToolList, Usage};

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

/// A model's price in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For tokens sent.
    pub input: f64,
    /// For tokens received.
    pub output: f64,
    /// For tokens read from the provider's cache; as `input` when not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_input: Option<f64>,
    /// For tokens written to the provider's cache; 1.25 times `input` when not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
}

/// What Anthropic and OpenAI charge for a write to their usual cache, as a multiple of `input`.
const CACHE_WRITE_FACTOR: f64 = 1.25;

impl Price {
    /// So many dollars for a million tokens sent, and for a million received.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached_input: None, cache_write: None }
    }

    /// Sets the rate for tokens read from the cache.
    #[must_use]
    pub const fn cached_input(self, rate: f64) -> Self {
        Self { cached_input: Some(rate), ..self }
    }

    /// Sets the rate for tokens written to the cache.
    #[must_use]
    pub const fn cache_write(self, rate: f64) -> Self {
        Self { cache_write: Some(rate), ..self }
    }

    /// What this usage costs, in dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let (read, written) = (usage.cached_input_tokens, usage.cache_write_tokens);
        let parts = [
            (usage.input_tokens.saturating_sub(read).saturating_sub(written), self.input),
            (read, self.cached_input.unwrap_or(self.input)),
            (written, self.cache_write.unwrap_or(self.input * CACHE_WRITE_FACTOR)),
            (usage.output_tokens, self.output),
        ];
        parts.into_iter().map(|(tokens, rate)| tokens as f64 * rate).sum::<f64>() / 1e6
    }
}

/// A piece of a reply that is still coming.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the text.
    Text(&'a str),
    /// More of the reasoning.
    Reasoning(&'a str),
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
    #[doc(hidden)]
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
}

impl ModelError {
    /// An error of this kind.
    pub fn new(kind: ModelErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: format!("{message:#}"), retry_after: None }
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
    /// The conversation is too long, and has to be compacted.
    ContextFull,
    /// The request or the set-up is wrong.
    Lasting,
}
