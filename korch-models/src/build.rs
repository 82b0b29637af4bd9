use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use korch_core::ModelGateway;

use crate::credentials::CredentialSource;
use crate::http::HttpModel;
use crate::script::Script;
use crate::wire::{Anthropic, Chat, Gemini, Ollama, Responses, Wire};
use crate::wrap::PerKey;
use crate::{
    CircuitBreaker, ConfigError, ConfigErrorKind, Fallback, ModelConfig, Provider, RateLimit, Retry,
};

/// The most models in one chain of fallbacks. A request passes through them by recursion.
const MAX_CHAIN: usize = 16;
/// Most rate limits count by the minute, so this outlasts one.
const MAX_STALL: Duration = Duration::from_secs(90);

/// The gateway for `provider/name`, with the key from the provider's usual variable.
///
/// Agents that share the gateway share its connections and slow down together after a 429.
///
/// # Errors
/// When the provider is unknown, or its variable is not set.
pub fn from_name(name: &str) -> Result<Arc<dyn ModelGateway>, ConfigError> {
    name.parse::<ModelConfig>()?.build()
}

/// The gateways for named configs, each with its chain of fallbacks.
///
/// A model that is also another's fallback has one rate limit for both uses.
///
/// # Errors
/// As [`ModelConfig::build`], and when fallbacks are unknown or form a cycle. Names the model.
pub fn from_configs<'a, K: AsRef<str> + ?Sized + 'a>(
    configs: impl IntoIterator<Item = (&'a K, &'a ModelConfig)>,
) -> Result<BTreeMap<String, Arc<dyn ModelGateway>>, ConfigError> {
    let configs: BTreeMap<_, _> = configs.into_iter().map(|(k, v)| (k.as_ref(), v)).collect();
    let mut gateways = BTreeMap::<String, Arc<dyn ModelGateway>>::new();
    for (first, config) in &configs {
        for (key, config) in chain(first, config, &configs)?.into_iter().rev() {
            if gateways.contains_key(key) {
                continue;
            }
            let own = config.build_alone().map_err(|error| error.of(key))?;
            let whole = match config.fallback_key().and_then(|spare| gateways.get(spare)) {
                Some(spare) => Arc::new(Fallback::new(own, spare.clone())),
                None => own,
            };
            gateways.insert(key.into(), whole);
        }
    }
    Ok(gateways)
}

/// A model and those that it falls back on, in order.
fn chain<'a>(
    mut key: &'a str,
    mut config: &'a ModelConfig,
    configs: &BTreeMap<&str, &'a ModelConfig>,
) -> Result<Vec<(&'a str, &'a ModelConfig)>, ConfigError> {
    let mut chain = vec![(key, config)];
    while let Some(next) = config.fallback_key() {
        let fault = |kind| ConfigError::from(kind).of(key);
        if chain.iter().any(|(seen, _)| *seen == next) {
            let cycle = chain.iter().map(|(seen, _)| *seen).skip_while(|seen| *seen != next);
            let cycle = cycle.chain([next]).map(String::from).collect();
            return Err(fault(ConfigErrorKind::FallbackCycle(cycle)));
        }
        if chain.len() == MAX_CHAIN {
            let why = format!("makes a chain of more than {MAX_CHAIN} models");
            return Err(ConfigError::invalid("fallback", why).of(key));
        }
        let unknown = || fault(ConfigErrorKind::UnknownFallback(next.into()));
        (config, key) = (configs.get(next).ok_or_else(unknown)?, next);
        chain.push((key, config));
    }
    Ok(chain)
}

impl ModelConfig {
    /// The gateway, with its retries, rate limit and price. Nothing is sent yet.
    ///
    /// # Errors
    /// When a setting cannot work, the provider's key variable is needed and not set, or there is
    /// a `fallback`, which only [`from_configs`] can look up.
    pub fn build(&self) -> Result<Arc<dyn ModelGateway>, ConfigError> {
        match &self.fallback {
            Some(spare) => Err(ConfigErrorKind::UnknownFallback(spare.clone()).into()),
            None => self.build_alone(),
        }
    }

    fn build_alone(&self) -> Result<Arc<dyn ModelGateway>, ConfigError> {
        self.check()?;
        Ok(match self.provider {
            Provider::Scripted => self.wrap(Script::new(self)),
            _ if self.speaks_responses() => self.over_http::<Responses>()?,
            Provider::Anthropic => self.over_http::<Anthropic>()?,
            Provider::Vertex if self.is_claude() => self.over_http::<Anthropic>()?,
            #[cfg(feature = "bedrock")]
            Provider::Bedrock => self.over_http::<crate::wire::Bedrock>()?,
            #[cfg(not(feature = "bedrock"))]
            Provider::Bedrock => {
                let why = "is `bedrock`, which needs korch's cargo feature of that name";
                return Err(ConfigError::invalid("provider", why));
            }
            Provider::Gemini | Provider::Vertex => self.over_http::<Gemini>()?,
            Provider::Ollama => self.over_http::<Ollama>()?,
            _ => self.over_http::<Chat>()?,
        })
    }

    fn over_http<W: Wire>(&self) -> Result<Arc<dyn ModelGateway>, ConfigError> {
        let model = HttpModel::<W>::new(self)?;
        let Some(CredentialSource::ByContext(lookup)) = &self.credentials else {
            return Ok(self.wrap(model));
        };
        let (config, info) = (self.clone(), model.info());
        let for_key = move |credential| config.wrap(model.with_credential(credential));
        Ok(Arc::new(PerKey::new(lookup.clone(), info, for_key)))
    }

    fn wrap(&self, gateway: impl ModelGateway) -> Arc<dyn ModelGateway> {
        let mut limited = RateLimit::new(gateway);
        if let Some(requests) = self.rate_limit {
            limited = limited.per_minute(requests);
        }
        if self.fallback.is_none() && self.retries != Some(0) {
            limited = limited.max_stall(MAX_STALL);
        }
        Arc::new(CircuitBreaker::new(self.retrying(limited)))
    }

    pub(crate) fn retrying<G>(&self, gateway: G) -> Retry<G> {
        match self.retries {
            Some(retries) => Retry::new(gateway).retries(retries),
            None => Retry::new(gateway),
        }
    }
}
