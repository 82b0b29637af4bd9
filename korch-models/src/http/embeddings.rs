//! Embedding models behind HTTP.

use std::fmt;
use std::sync::Arc;

use korch_core::{EmbeddingGateway, ModelError, ModelInfo, Pacer, TextRole, async_trait};

use super::transport::Transport;
use crate::credentials::CredentialSource;
use crate::wire::{Chat, EmbeddingWire, Gemini, Ollama};
use crate::{ConfigError, ModelConfig, Provider, Retry};

/// The most that Text Embeddings Inference takes by default. Gemini takes 100.
const MAX_BATCH: usize = 32;
const MAX_RESPONSE_BYTES: usize = 32 << 20;

/// A provider's embedding model, from [`ModelConfig::build_embeddings`].
#[derive(Clone)]
pub struct EmbeddingModel(Arc<Parts>);

struct Parts {
    config: ModelConfig,
    wire: EmbeddingWire,
    transport: Transport,
    retry: Retry<()>,
    pacer: Option<Pacer>,
}

impl ModelConfig {
    /// The gateway of an embedding model, with its retries and rate limit. Nothing is sent yet.
    ///
    /// # Errors
    /// As [`build`](Self::build); and when the provider has none of the formats of OpenAI, Gemini and
    /// Ollama for embeddings, or a setting is for chat models alone.
    pub fn build_embeddings(&self) -> Result<EmbeddingModel, ConfigError> {
        let (wire, transport): (_, fn(_, _) -> _) = match self.provider {
            Provider::Anthropic | Provider::Bedrock | Provider::Vertex | Provider::Scripted => {
                let why = "must serve embeddings as `openai`, `gemini` or `ollama` does";
                return Err(ConfigError::invalid("provider", why));
            }
            Provider::Gemini => (EmbeddingWire::Gemini, Transport::new::<Gemini>),
            Provider::Ollama => (EmbeddingWire::Ollama, Transport::new::<Ollama>),
            _ => (EmbeddingWire::OpenAi, Transport::new::<Chat>),
        };
        self.check()?;
        let for_chat = [
            ("fallback", self.fallback.is_some()),
            ("temperature", self.temperature.is_some()),
            ("max_output_tokens", self.max_output_tokens.is_some()),
            ("context_window", self.context_window.is_some()),
            ("cache_marks", self.cache_marks.is_some()),
            ("price", self.price.is_some()),
            ("provider_tools", !self.provider_tools.is_empty()),
            ("credentials_for", matches!(self.credentials, Some(CredentialSource::ByContext(_)))),
        ];
        if let Some((key, _)) = for_chat.into_iter().find(|(_, is_set)| *is_set) {
            return Err(ConfigError::invalid(key, "is not for an embedding model"));
        }
        Ok(EmbeddingModel(Arc::new(Parts {
            transport: transport(self, wire.route())?,
            retry: self.retrying(()),
            pacer: self.rate_limit.map(Pacer::per_minute),
            config: self.clone(),
            wire,
        })))
    }
}

impl Parts {
    async fn request(&self, texts: &[&str], role: TextRole) -> Result<Vec<Vec<f32>>, ModelError> {
        if let Some(pacer) = &self.pacer {
            pacer.wait().await;
        }
        let body = self.wire.body(&self.config, texts, role).to_string();
        let response = self.transport.fetch(body.into(), MAX_RESPONSE_BYTES).await;
        let vectors = response.and_then(|response| self.wire.read(&response, texts.len()));
        vectors.map_err(|fault| self.transport.explain(&self.config, fault))
    }
}

#[async_trait]
impl EmbeddingGateway for EmbeddingModel {
    async fn embed(&self, texts: &[&str], role: TextRole) -> Result<Vec<Vec<f32>>, ModelError> {
        let mut vectors = Vec::with_capacity(texts.len());
        for batch in texts.chunks(MAX_BATCH) {
            vectors.extend(self.0.retry.repeat("", || self.0.request(batch, role), || ()).await?);
        }
        Ok(vectors)
    }

    fn info(&self) -> ModelInfo {
        self.0.transport.info(&self.0.config)
    }
}

impl fmt::Debug for EmbeddingModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EmbeddingModel").field(&self.0.config).finish()
    }
}
