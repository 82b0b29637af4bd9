//! The one way that a request goes out and a reply comes in, whatever the wire format.

mod adapt;
#[cfg(feature = "bedrock")]
mod aws;
mod body;
mod client;
mod connector;
mod embeddings;
mod endpoint;
mod environment;
mod events;
#[cfg(fuzzing)]
pub mod fuzzing;
mod inline;
mod patience;
mod private;
mod transport;

use std::marker::PhantomData;
use std::sync::Arc;

use korch_core::{
    Delta, File, Finish, Message, ModelError, ModelErrorKind, ModelGateway, ModelInfo,
    ModelRequest, Reply, Usage, async_trait,
};
use parking_lot::Mutex;

use self::adapt::adapt;
use self::body::Settings;
pub use self::embeddings::EmbeddingModel;
use self::transport::Transport;
use crate::fault::Fault;
use crate::pricing::Pricing;
use crate::wire::{Draft, Quirks, Tools, Turn, Unparsed, Wire, fingerprint};
use crate::{ConfigError, Credential, ModelConfig, Provider};

/// How often a model is asked again after replies that its server did not parse.
const MAX_CORRECTIONS: u32 = 2;
/// How often a provider may stop one reply halfway.
const MAX_CONTINUATIONS: u32 = 16;
/// The most tools that Groq takes.
const MAX_GROQ_TOOLS: usize = 128;

/// A model behind an HTTP endpoint that speaks `W`.
pub(crate) struct HttpModel<W> {
    config: Arc<ModelConfig>,
    transport: Transport,
    settings: Arc<Settings>,
    pricing: Arc<Pricing>,
    /// Shared by all conversations, so that each refusal is met once.
    quirks: Mutex<Quirks>,
    /// Marks the reasoning that may come back here.
    origin: String,
    wire: PhantomData<fn() -> W>,
}

impl<W: Wire> HttpModel<W> {
    pub fn new(config: &ModelConfig) -> Result<Self, ConfigError> {
        let transport = Transport::new::<W>(config, W::route)?;
        Ok(Self {
            settings: Settings::new::<W>(config)?.into(),
            pricing: Pricing::new(config).into(),
            quirks: Quirks::known(config).into(),
            origin: format!("{}@{:016x}", config.name, fingerprint(&transport.endpoint.shown)),
            config: config.clone().into(),
            transport,
            wire: PhantomData,
        })
    }

    /// The same model under another key. It learns for itself what is refused, as that may differ
    /// from account to account.
    pub fn with_credential(&self, credential: Credential) -> Self {
        Self {
            config: self.config.clone(),
            transport: self.transport.with_credential(credential),
            settings: self.settings.clone(),
            pricing: self.pricing.clone(),
            quirks: Quirks::known(&self.config).into(),
            origin: self.origin.clone(),
            wire: PhantomData,
        }
    }

    /// Asks, and asks again if the model's server could not parse the reply.
    async fn ask(&self, request: ModelRequest<'_>) -> Result<Reply, Fault> {
        let count = request.tools.len();
        if count > MAX_GROQ_TOOLS && self.config.is_at(Provider::Groq) {
            return Err(Fault::lasting(format!(
                "Groq takes {MAX_GROQ_TOOLS} tools, and this agent has {count}; mount fewer, or \
                 set `tool_search`"
            )));
        }
        let tools = request.tools.prepared(Tools::<W>::new);
        let quirks = self.quirks.lock().clone();
        let mut turn = Turn::new::<W>(request, &self.config, &self.origin, &tools.names, quirks);
        if let Some(file) = turn.required_files().find(|file| !W::takes(file)) {
            return Err(Fault::lasting(format!(
                "its API has no form for the attached file ({file}): convert the file, or use a \
                 model of another provider"
            )));
        }
        // With a format to keep to, some servers never call a tool.
        let output = request.output.filter(|_| !turn.has_tools());
        if let Some(format) = output.and_then(|schema| W::output_format(schema.as_value())) {
            turn.set_format(format);
        }
        let mut corrections = 0;
        loop {
            let mut reply = self.negotiate(&mut turn, &tools.json).await?;
            let Some(unparsed) = Unparsed::find(&reply, &turn) else {
                reuse_earlier_answer(&mut reply, &request);
                reply.warnings.extend(warnings(&turn));
                return Ok(reply);
            };
            request.count_failed_try(reply.usage);
            if corrections == MAX_CORRECTIONS {
                return Err(Fault::new(ModelErrorKind::Unavailable, unparsed.complaint()));
            }
            corrections += 1;
            turn.correction = Some(unparsed.correction());
            request.emit(Delta::Restart);
        }
    }

    /// Asks, and asks again without each part that the model turns out not to take.
    async fn negotiate(&self, turn: &mut Turn<'_>, tools: &str) -> Result<Reply, Fault> {
        let formats_known = turn.quirks.refused_formats.len();
        loop {
            let fault = match self.exchange(turn, tools).await {
                Ok(reply) => {
                    self.quirks.lock().merge(&turn.quirks);
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            let had_format = turn.format().is_some();
            if !adapt::<W>(turn, &fault) {
                return Err(fault);
            }
            // Doing without the format did not help, so it may not have been the cause.
            if !had_format {
                turn.quirks.refused_formats.truncate(formats_known);
            }
            tracing::debug!("asking again with less, after: {}", self.explain(fault));
            turn.request.emit(Delta::Restart);
        }
    }

    /// Gets one whole reply, in as many requests as the provider needs for it.
    async fn exchange(&self, turn: &Turn<'_>, tools: &str) -> Result<Reply, Fault> {
        let (mut reader, mut draft) = (W::Reader::default(), Draft::new(turn));
        let (mut unfinished, mut uncounted) = (None, Usage::default());
        for _ in 0..=MAX_CONTINUATIONS {
            let body = self.settings.body::<W>(turn, tools, unfinished.as_ref());
            let read = self.transport.stream::<W>(body, &mut reader, &mut draft).await;
            let reply = read.and_then(|()| draft.reply_from(&mut reader));
            let bill = std::mem::take(&mut draft.bill);
            let cost = self.pricing.cost(&bill, draft.response_model.as_deref());
            let mut usage = bill.usage;
            usage.cost_usd = cost.unwrap_or_default();
            let mut reply = reply.inspect_err(|_| turn.request.count_failed_try(usage))?;
            let Some(continuation) = draft.continuation.take() else {
                reply.usage = usage;
                if uncounted != Usage::default() {
                    reply.usage += uncounted;
                }
                if cost.is_none() && self.pricing.is_known() {
                    let name = &self.config.name;
                    reply
                        .warnings
                        .push(format!("model `{name}` reports no usage, so no cost is known"));
                }
                return Ok(reply);
            };
            // The runtime takes a reply's input tokens for the size of its conversation.
            match turn.request.failed_tries {
                Some(_) => turn.request.count_failed_try(usage),
                None => uncounted += usage,
            }
            unfinished = Some((reply, continuation));
            draft.reopen();
        }
        let why = format!("the reply was not whole after {MAX_CONTINUATIONS} continuations");
        Err(Fault::new(ModelErrorKind::Unavailable, why))
    }

    fn explain(&self, fault: Fault) -> ModelError {
        self.transport.explain(&self.config, fault)
    }
}

/// A model that gave its answer beside its last calls may have nothing to add. If it stays silent
/// when it is asked again, those words are its answer.
fn reuse_earlier_answer(reply: &mut Reply, request: &ModelRequest<'_>) {
    let was_blank =
        matches!(request.messages.last(), Some(Message::Assistant(it)) if it.is_blank());
    if !(was_blank && reply.is_blank() && reply.finish == Finish::Done) {
        return;
    }
    let since_told = request.messages.iter().rev().take_while(|it| !matches!(it, Message::User(_)));
    let mut earlier =
        since_told.filter(|it| matches!(it, Message::Assistant(_))).map(Message::text);
    if let Some(answer) = earlier.find(|text| !text.trim().is_empty()) {
        reply.text = answer.into();
        request.emit(Delta::Text(answer));
        let warning =
            "its model added nothing after its last calls, so its words before them stand";
        reply.warnings.push(warning.into());
    }
}

/// What the user asked for and the model did not get.
fn warnings(turn: &Turn<'_>) -> impl Iterator<Item = String> {
    let name = &turn.config.name;
    let images = (turn.images_left_out() > 0).then(|| match turn.quirks.max_images {
        Some(max @ 1..) if turn.images_sent() == max => {
            format!("model `{name}` takes {max} image(s) at once, so older ones gave way to notes")
        }
        _ => format!("model `{name}` refused images, so notes were sent in their place"),
    });
    let mut left_out: Vec<_> = turn.documents_left_out().map(File::media_type).collect();
    left_out.sort_unstable();
    left_out.dedup();
    let documents = (!left_out.is_empty()).then(|| {
        let types = left_out.join(", ");
        format!("model `{name}` did not take files of {types}, so notes were sent in their place")
    });
    let lacks_temperature = turn.quirks.temperature(turn.config) != turn.config.temperature;
    let temperature = lacks_temperature
        .then(|| format!("model `{name}` refuses the `temperature`, so none was sent"));
    images.into_iter().chain(documents).chain(temperature)
}

#[async_trait]
impl<W: Wire> ModelGateway for HttpModel<W> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        self.ask(request).await.map_err(|fault| self.explain(fault))
    }

    fn info(&self) -> ModelInfo {
        let mut info = self.transport.info(&self.config);
        info.context_window =
            W::context_window(&self.config).or_else(|| self.pricing.context_window());
        info.priced = self.pricing.is_known();
        info
    }
}
