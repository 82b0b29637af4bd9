//! The genai-prices table. Decoding it takes tens of milliseconds, so it is not touched for a model
//! that cannot be in it.

use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::Bill;
use crate::{ModelConfig, Provider};

/// Finds one model in the table.
pub(super) struct Lookup {
    name: String,
    /// An address that may be a listed provider's.
    url: Option<String>,
    /// The provider whose prices hold at any other address.
    provider: Option<&'static str>,
}

impl Lookup {
    pub fn new(config: &ModelConfig) -> Self {
        let name = config.name.trim_start_matches("models/");
        // These formats are spoken by many servers, so there the name has to say whose model it is.
        let if_named = |provider, starts: &[&str]| {
            let is_theirs = starts.iter().any(|it| name.starts_with(it)) && !name.contains("-oss");
            (config.base_url.is_none() || is_theirs).then_some(provider)
        };
        let provider = match config.provider {
            Provider::OpenAi | Provider::OpenAiChat | Provider::OpenAiResponses => {
                if_named("openai", &["gpt-", "chatgpt-", "o1", "o3", "o4"])
            }
            Provider::Anthropic => if_named("anthropic", &["claude-"]),
            Provider::Gemini | Provider::Vertex => Some("google"),
            Provider::Bedrock => Some("aws"),
            Provider::XAi => Some("x-ai"),
            Provider::Ollama | Provider::Scripted => None,
            named_alike => Some(named_alike.preset().name),
        };
        let url = config.base_url.clone().filter(|url| url.starts_with("https://"));
        Self { name: name.into(), url, provider }
    }

    fn provider(&self) -> Option<&'static str> {
        let at = |url| Calculator::bundled().find_provider(None, Some(url)).ok().flatten();
        self.url.as_deref().and_then(at).map(|provider| provider.id()).or(self.provider)
    }

    fn calculate(&self, name: &str, bill: &Bill) -> Option<PriceCalculation> {
        let provider = self.provider()?;
        let used = &bill.usage;
        // The table refuses counts that do not add up.
        let read = used.cached_input_tokens.min(used.input_tokens);
        let written = used.cache_write_tokens.min(used.input_tokens - read);
        let usage = Usage::from([
            (UsageKey::INPUT_TOKENS, used.input_tokens as f64),
            (UsageKey::CACHE_READ_TOKENS, read as f64),
            (UsageKey::CACHE_WRITE_TOKENS, written as f64),
            (UsageKey::OUTPUT_TOKENS, used.output_tokens as f64),
            (UsageKey::WEB_SEARCHES, bill.web_searches as f64),
        ]);
        let mut request = PriceRequest::new(name, &usage).with_provider_id(provider);
        if let Some(tier) = &bill.service_tier {
            request = request.with_price_context("service_tier", tier);
        }
        Calculator::bundled().calculate(&request).ok()
    }

    /// The model that answered counts first, since the name may be an alias or a deployment's.
    pub fn cost(&self, bill: &Bill, response_model: Option<&str>) -> Option<f64> {
        let mut names = response_model.into_iter().chain([self.name.as_str()]);
        Some(names.find_map(|name| self.calculate(name, bill))?.total_price)
    }

    pub fn context_window(&self) -> Option<u64> {
        let found = self.calculate(&self.name, &Bill::default())?;
        // A cloud's entry may be that of the model's maker.
        let providers = || Calculator::bundled().providers();
        let own = providers().filter(|provider| provider.id() == found.provider_id);
        let mut models = own.chain(providers()).flat_map(|provider| provider.models());
        models.find(|model| model.id() == found.model_id)?.context_window()
    }
}
