//! The one way that a request goes out and a reply comes in, whatever the wire format.

mod body;
mod client;
mod endpoint;
mod events;
pub(crate) mod fault;
#[cfg(fuzzing)]
pub mod fuzzing;
mod private;

use std::marker::PhantomData;
use std::time::Duration;

use korch_core::{
    Delta, HumanDuration, ModelError, ModelGateway, ModelInfo, ModelRequest, Reply, Secrets,
    async_trait,
};
use reqwest::Response;
use serde_json::Value;
use tokio::time::timeout;

use self::body::Settings;
use self::client::LazyClient;
use self::endpoint::Endpoint;
use self::events::Events;
use self::fault::{Fault, Refusal};
use crate::wire::{Draft, Reader, Tools, Turn, Wire, fingerprint};
use crate::{ConfigError, ModelConfig};

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// How long the end of a body may lag behind its last event. Seeing it keeps the connection.
const LINGER: Duration = Duration::from_millis(200);
const LONGEST_ERROR_BODY: usize = 64 << 10;
const LONGEST_ERROR_MESSAGE: usize = 2000;

/// A model behind an HTTP endpoint that speaks `W`.
pub(crate) struct HttpModel<W> {
    config: ModelConfig,
    endpoint: Endpoint,
    client: LazyClient,
    settings: Settings,
    /// Marks the reasoning that may come back here.
    origin: String,
    idle: Duration,
    wire: PhantomData<fn() -> W>,
}

impl<W: Wire> HttpModel<W> {
    pub fn new(config: &ModelConfig) -> Result<Self, ConfigError> {
        let endpoint = Endpoint::new::<W>(config, |name| std::env::var(name).ok())?;
        let name = &config.name;
        Ok(Self {
            client: LazyClient::default(),
            settings: Settings::new::<W>(config)?,
            origin: format!("{name}@{:016x}", fingerprint(&endpoint.shown)),
            idle: config.idle_timeout.map_or(IDLE_TIMEOUT, Duration::from),
            config: config.clone(),
            endpoint,
            wire: PhantomData,
        })
    }

    /// Asks, and asks again without each part that the model turns out not to take.
    async fn ask(&self, request: ModelRequest<'_>) -> Result<Reply, Fault> {
        let tools = request.tools.prepared(Tools::<W>::new);
        // With a format to keep to, some servers never call a tool.
        let output = request.output.filter(|_| request.tools.is_empty());
        let format = output.and_then(|schema| W::output_format(schema.as_value()));
        let mut format_sent = format.as_ref();
        let mut turn = Turn::new(request, &self.config, &self.origin, &tools.names);
        loop {
            let fault = match self.exchange(&turn, &tools.json, format_sent).await {
                Ok(mut reply) => {
                    reply.warnings.extend((!turn.sends_images).then(|| {
                        let name = &self.config.name;
                        format!("model `{name}` refused images, so notes were sent in their place")
                    }));
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            if fault.may_be(Refusal::Reasoning) && turn.sends_reasoning() {
                turn.drop_reasoning();
            } else if format_sent.is_some() && fault.may_be(Refusal::Format) {
                format_sent = None;
            } else if turn.has_images && turn.sends_images && fault.may_be(Refusal::Image) {
                (turn.sends_images, format_sent) = (false, format.as_ref());
            } else {
                return Err(fault);
            }
            tracing::debug!("asking again with less, after: {}", self.explain(fault));
            request.emit(Delta::Restart);
        }
    }

    async fn exchange(
        &self,
        turn: &Turn<'_>,
        tools: &str,
        format: Option<&Value>,
    ) -> Result<Reply, Fault> {
        let client = self.client.get(&self.endpoint.url)?;
        let request = self.endpoint.post(self.settings.body::<W>(turn, tools, format));
        let response = self.unless_silent(client.execute(request)).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await);
        }
        let mut draft = Draft::new(turn);
        let read = self.read(response, &mut draft).await;
        let mut usage = draft.usage;
        read.and_then(|()| draft.into_reply()).inspect_err(|_| {
            usage.cost_usd = self.config.price.map_or(0.0, |price| price.cost(&usage));
            turn.request.count_failed_try(usage);
        })
    }

    async fn read(&self, mut response: Response, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let (mut reader, mut events) = (W::Reader::default(), Events::new(W::FRAMING));
        let mut open = true;
        while open && !draft.closed {
            let chunk = self.unless_silent(response.chunk()).await?;
            open = chunk.is_some();
            events.feed(chunk.as_deref(), |event| {
                if draft.closed { Ok(()) } else { reader.read(event, draft) }
            })?;
        }
        if open {
            let end = async { while let Ok(Some(_)) = response.chunk().await {} };
            timeout(LINGER, end).await.ok();
        }
        reader.end(draft);
        Ok(())
    }

    async fn unless_silent<T>(
        &self,
        read: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Fault> {
        match timeout(self.idle, read).await {
            Ok(read) => read.map_err(Fault::of_transport),
            Err(_) => Err(Fault::passing(format!(
                "nothing came for {} (`idle_timeout`)",
                HumanDuration(self.idle)
            ))),
        }
    }

    async fn refusal(&self, mut response: Response) -> Fault {
        let mut body = Vec::new();
        while body.len() < LONGEST_ERROR_BODY
            && let Ok(Some(chunk)) = self.unless_silent(response.chunk()).await
        {
            body.extend_from_slice(&chunk);
        }
        let status = response.status();
        let mut fault = Fault::of_response(status, response.headers(), &body);
        if matches!(status.as_u16(), 401 | 403) && !self.endpoint.has_key {
            fault.error.message += " (no key was sent: a model with a `base_url` needs `api_key`)";
        }
        fault
    }

    /// Says whose fault it is. Providers quote a wrong key back, so the words are masked.
    fn explain(&self, Fault { mut error, .. }: Fault) -> ModelError {
        let private = private::in_config(&self.config);
        let secrets: Secrets = self.endpoint.secrets.iter().cloned().chain(private).collect();
        let said = format!("model `{}` at {}: {error}", self.config.name, self.endpoint.shown);
        let said = secrets.mask(&said);
        let kept = &said[..said.floor_char_boundary(LONGEST_ERROR_MESSAGE)];
        error.message = korch_core::visible(kept).into();
        error
    }
}

#[async_trait]
impl<W: Wire> ModelGateway for HttpModel<W> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let mut reply = self.ask(request).await.map_err(|fault| self.explain(fault))?;
        if let Some(price) = self.config.price {
            reply.usage.cost_usd = price.cost(&reply.usage);
            if reply.usage.total_tokens() == 0 {
                let name = &self.config.name;
                reply
                    .warnings
                    .push(format!("model `{name}` reports no usage, so no cost is known"));
            }
        }
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::default();
        info.provider = self.config.provider.preset().traced_as.into();
        info.name = self.config.name.clone();
        info.context_window = W::context_window(&self.config);
        info.priced = self.config.price.is_some();
        info.secrets = self.endpoint.secrets.clone();
        info
    }
}
