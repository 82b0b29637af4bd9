mod implied;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use korch_core::{HumanDuration, Price};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::credentials::{CredentialCommand, CredentialLookup, CredentialSource};
use crate::provider_tool::ProviderTool;
use crate::script::Line;
use crate::{ConfigError, ConfigErrorKind, Credential, Provider};

/// A model and how to reach it: one entry of a swarm file's `models`.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct ModelConfig {
    /// Who serves the model. `openai` with another `base_url` is any Chat Completions endpoint.
    pub(crate) provider: Provider,
    /// The provider's name for the model.
    #[serde(default)]
    pub(crate) name: String,
    /// Another address than the provider's own. The usual key variable is never sent there.
    pub(crate) base_url: Option<String>,
    /// The key, in place of the provider's usual variable.
    pub(crate) api_key: Option<String>,
    /// A command that prints a short-lived token or AWS keys, in place of `api_key`.
    #[schemars(with = "Option<CredentialCommand>")]
    pub(crate) credentials: Option<CredentialSource>,
    /// The region of Bedrock or Vertex AI, in place of the usual variable.
    pub(crate) region: Option<String>,
    /// The project on Vertex AI, in place of the usual variable.
    pub(crate) project: Option<String>,
    /// Tools that the provider runs itself: `web_search`, or definitions in the provider's terms.
    #[serde(default)]
    pub(crate) provider_tools: Vec<ProviderTool>,
    /// Further tries after a passing fault; 3 by default.
    pub(crate) retries: Option<u32>,
    /// Another key of `models`, used once the retries are spent.
    pub(crate) fallback: Option<String>,
    /// Silence this long is a passing fault; 5 minutes by default.
    pub(crate) idle_timeout: Option<HumanDuration>,
    /// The most requests a minute, over all agents.
    pub(crate) rate_limit: Option<u32>,
    /// The sampling temperature.
    pub(crate) temperature: Option<f64>,
    /// The most tokens in one reply.
    pub(crate) max_output_tokens: Option<u64>,
    /// How many tokens fit. A conversation that nears this is compacted.
    pub(crate) context_window: Option<u64>,
    /// Whether requests carry what the provider's prompt cache needs, as by default.
    pub(crate) cache_marks: Option<bool>,
    /// More HTTP headers.
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, String>,
    /// Merged into the request body, object by object. A `null` removes a member.
    #[serde(default)]
    pub(crate) extra: Map<String, Value>,
    /// Dollars for a million tokens, in place of the listed price.
    pub(crate) price: Option<Price>,
    /// For the `scripted` provider: each agent's replies, in order.
    #[serde(default)]
    pub(crate) replies: BTreeMap<String, Vec<Line>>,
}

impl ModelConfig {
    /// A provider's model, with every setting at its default.
    pub fn new(provider: Provider, name: impl Into<String>) -> Self {
        Self {
            provider,
            name: name.into(),
            base_url: None,
            api_key: None,
            credentials: None,
            region: None,
            project: None,
            provider_tools: Vec::new(),
            retries: None,
            fallback: None,
            idle_timeout: None,
            rate_limit: None,
            temperature: None,
            max_output_tokens: None,
            context_window: None,
            cache_marks: None,
            headers: BTreeMap::new(),
            extra: Map::new(),
            price: None,
            replies: BTreeMap::new(),
        }
    }

    /// Uses another address than the provider's own. The usual key variable is never sent there.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Gives the key, in place of the provider's usual variable.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Gets short-lived credentials from this function, in place of a key. It is called at the first
    /// request, shortly before they expire, and when the provider refuses them.
    pub fn credentials<F, E>(self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credential, E>> + Send + 'static,
        E: fmt::Display,
    {
        Self { credentials: Some(CredentialSource::function(fetch)), ..self }
    }

    /// Gets each request's key from its run's [`Context`](korch_core::Context), such as a tenant.
    /// The function is asked for each request, and gives a key as text or a [`Credential`].
    ///
    /// Each key has its own rate limit and circuit breaker. A request fails if its run's context
    /// does not fit `T` or the function fails; it then goes to no other key, and to no fallback.
    pub fn credentials_for<T, F, C, E>(self, find: impl Fn(T) -> F + Send + Sync + 'static) -> Self
    where
        T: DeserializeOwned,
        F: Future<Output = Result<C, E>> + Send + 'static,
        C: Into<Credential>,
        E: fmt::Display,
    {
        Self { credentials: Some(CredentialSource::ByContext(CredentialLookup::new(find))), ..self }
    }

    /// As [`credentials`](Self::credentials), from a program that prints a token, or JSON with a
    /// token or AWS keys.
    pub fn credentials_command(
        self,
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        Self { credentials: Some(CredentialCommand::new(program, args).into()), ..self }
    }

    /// Runs the command for credentials, if there is one, in this folder.
    pub fn in_folder(mut self, folder: &Path) -> Self {
        if let Some(CredentialSource::Command(command)) = &mut self.credentials {
            command.run_in(folder);
        }
        self
    }

    /// Sets the region of Bedrock or Vertex AI, in place of the usual variable.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// Sets the project on Vertex AI, in place of the usual variable.
    pub fn project(self, project: impl Into<String>) -> Self {
        Self { project: Some(project.into()), ..self }
    }

    /// Adds a tool that the provider runs itself: `"web_search"`, or a definition in its terms.
    pub fn provider_tool(mut self, tool: impl Into<Value>) -> Self {
        self.provider_tools.push(ProviderTool(tool.into()));
        self
    }

    /// Sets how many further tries follow a passing fault; 3 by default.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries: Some(retries), ..self }
    }

    /// Names the model of [`from_configs`](crate::from_configs) that takes over once the retries
    /// are spent. For two gateways that you hold, there is [`Fallback`](crate::Fallback).
    pub fn fallback(self, key: impl Into<String>) -> Self {
        Self { fallback: Some(key.into()), ..self }
    }

    /// Sets how long a silence is a passing fault; 5 minutes by default.
    pub fn idle_timeout(self, silence: Duration) -> Self {
        Self { idle_timeout: Some(silence.into()), ..self }
    }

    /// Limits the requests a minute, over all agents.
    pub fn rate_limit(self, per_minute: u32) -> Self {
        Self { rate_limit: Some(per_minute), ..self }
    }

    /// Sets the sampling temperature.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Limits the tokens of one reply.
    pub fn max_output_tokens(self, tokens: u64) -> Self {
        Self { max_output_tokens: Some(tokens), ..self }
    }

    /// Says how many tokens fit, so that a conversation is compacted before it is refused.
    pub fn context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// Says whether requests carry what the provider's prompt cache needs, as by default.
    pub fn cache_marks(self, marks: bool) -> Self {
        Self { cache_marks: Some(marks), ..self }
    }

    /// Adds an HTTP header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Merges a member into the request body, object by object. A `null` removes a member.
    pub fn extra(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.extra.insert(key.into(), value.into());
        self
    }

    /// Sets the price, which gives each reply its cost.
    pub fn price(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// The agents that a `scripted` model has replies for.
    pub fn scripted_agents(&self) -> impl Iterator<Item = &str> {
        self.replies.keys().map(String::as_str)
    }

    /// The key of the model that this one falls back on.
    pub fn fallback_key(&self) -> Option<&str> {
        self.fallback.as_deref()
    }

    /// Refuses values that no provider could use.
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        const POSITIVE: &str = "must be more than 0";
        const AMOUNT: &str = "must be a number from 0 up";
        let scripted = self.provider == Provider::Scripted;
        let no_amount = |number: f64| !number.is_finite() || number < 0.0;
        let prices = self.price.iter().flat_map(|price| {
            let (input, output) = price.long_prompt.map(|it| (it.input, it.output)).unzip();
            let cache = [price.cached_input, price.cache_write];
            [Some(price.input), Some(price.output), input, output].into_iter().chain(cache)
        });
        let on_vertex = self.provider == Provider::Vertex;
        let has_regions = on_vertex || self.provider == Provider::Bedrock;
        let has_key = self.api_key.as_ref().is_some_and(|key| !key.trim().is_empty());
        let runs_no_tools = matches!(self.provider, Provider::Ollama | Provider::Scripted);
        let faults = [
            ("name", !scripted && self.name.trim().is_empty(), "is missing: name the model"),
            ("replies", scripted && self.replies.is_empty(), "is missing: list them by agent id"),
            ("replies", !scripted && !self.replies.is_empty(), "needs `provider: scripted`"),
            ("credentials", has_key && self.credentials.is_some(), "cannot stand beside `api_key`"),
            ("region", !has_regions && self.region.is_some(), "is for `bedrock` and `vertex`"),
            ("project", !on_vertex && self.project.is_some(), "is for `vertex`"),
            (
                "provider_tools",
                runs_no_tools && !self.provider_tools.is_empty(),
                "needs a provider that runs tools",
            ),
            ("idle_timeout", self.idle_timeout.is_some_and(|idle| idle.0.is_zero()), POSITIVE),
            ("rate_limit", self.rate_limit == Some(0), POSITIVE),
            ("max_output_tokens", self.max_output_tokens == Some(0), POSITIVE),
            ("context_window", self.context_window == Some(0), POSITIVE),
            ("temperature", self.temperature.is_some_and(no_amount), AMOUNT),
            ("price", prices.flatten().any(no_amount), AMOUNT),
        ];
        match faults.into_iter().find(|(_, wrong, _)| *wrong) {
            Some((key, _, why)) => Err(ConfigError::invalid(key, why)),
            None => Ok(()),
        }
    }
}

/// Reads `provider/name`. The name may hold further slashes.
impl FromStr for ModelConfig {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (provider, name) = text.trim().split_once('/').unwrap_or_default();
        match Provider::named(provider) {
            Some(provider) if !name.is_empty() => Ok(Self::new(provider, name)),
            _ => Err(ConfigErrorKind::BadName(text.into()).into()),
        }
    }
}

impl fmt::Debug for ModelConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelConfig")
            .field("provider", &self.provider)
            .field("name", &self.name)
            .field("fallback", &self.fallback)
            .finish_non_exhaustive()
    }
}
