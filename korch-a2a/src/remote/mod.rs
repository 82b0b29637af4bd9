//! Another A2A agent as a [`Connector`].

mod binding;
mod call;
mod card;
mod failure;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handle;
mod http;
mod parts;
mod task;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use korch_core::{Connector, Error, Secret, Secrets, ToolProvider, ToolSpec, visible};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;

use self::binding::Binding;
use self::card::Card;
use self::handle::Handle;
use self::http::Http;

const CALL_TIMEOUT: Duration = Duration::from_mins(30);

/// Where an A2A 1.0 agent is. [`connect`](Self::connect) reads its card and gives a tool, each call
/// of which is one task of that agent. What the agent asks meanwhile goes to a person.
///
/// ```no_run
/// # async fn example(token: &str) -> Result<(), korch_core::Error> {
/// let billing = korch_a2a::RemoteAgent::new("billing", "https://billing.example")
///     .header("Authorization", format!("Bearer {token}"))
///     .connect()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct RemoteAgent {
    name: String,
    url: String,
    endpoint: Option<String>,
    headers: BTreeMap<String, String>,
    secrets: Vec<Secret>,
}

impl RemoteAgent {
    /// The tool `name`, for the agent at `url`. An address that ends in `.json` is that of its card.
    pub fn new(name: impl Into<String>, url: impl Into<String>) -> Self {
        let (name, url) = (name.into(), url.into());
        Self { name, url, endpoint: None, headers: BTreeMap::new(), secrets: Vec::new() }
    }

    /// Sends a header with each request. A credential in it is masked as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into().to_ascii_lowercase(), value.into());
        self
    }

    /// Sends messages, with the headers, to this address in place of the one on the card. Without
    /// it, the card must name an address on the origin of `url`.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), ..self }
    }

    /// Names a secret that neither its header's name nor its shape gives away.
    pub fn secret(mut self, secret: impl Into<Secret>) -> Self {
        self.secrets.push(secret.into());
        self
    }

    /// Checks the name, the addresses and the headers. Nothing is sent.
    ///
    /// # Errors
    /// `INVALID`, naming the one that is wrong.
    pub fn check(&self) -> Result<(), Error> {
        self.parse().map(drop).map_err(|why| self.error(&why))
    }

    /// Reads the agent's card, and gives the agent as an [open-world](Connector::open_world) tool
    /// with a [timeout](Connector::timeout) of 30 minutes.
    ///
    /// # Errors
    /// As [`check`](Self::check); or if there is no card, or it names no address for A2A 1.0 that
    /// may be used.
    pub async fn connect(&self) -> Result<Connector, Error> {
        self.connector().await.map_err(|why| self.error(&why))
    }

    async fn connector(&self) -> Result<Connector, String> {
        let (url, endpoint, headers) = self.parse()?;
        let secrets = self.all_secrets();
        let masks: Secrets = secrets.iter().cloned().collect();
        let http = |url: &Url| Http::new(url, headers.clone(), masks.clone());
        let card = Card::fetch(&http(&url)?, &url).await?;
        let interface = card.interface(&url, endpoint)?;

        // A new credential must not void an approval or a handle, and another account must.
        let mut account = json!(self.headers);
        masks.mask_value(&mut account);
        let identity = json!(["a2a", http::shown(&interface.url), interface.tenant, account]);
        let provider = ToolProvider::new(&self.name, identity.to_string());

        let agent = Arc::new(Binding::new(http(&interface.url)?, interface, card.streams()));
        let (rejoined, given_up) = (agent.clone(), agent.clone());
        let spec = ToolSpec::new(&self.name, card.description(&masks), card.arguments());
        let tool = Connector::from_spec(spec, move |cx, args| call::start(agent.clone(), cx, args))
            .rejoin(move |cx, handle| call::rejoin(rejoined.clone(), cx, handle))
            .on_give_up(move |_, handle: Handle| {
                let agent = given_up.clone();
                async move { _ = agent.cancel(&handle.task).await }
            })
            .open_world()
            .timeout(CALL_TIMEOUT)
            .provided_by(provider);
        Ok(secrets.into_iter().fold(tool, Connector::secret))
    }

    fn parse(&self) -> Result<(Url, Option<Url>, HeaderMap), String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if self.name.is_empty() || !self.name.chars().all(is_plain) {
            return Err("its name must be made of letters, digits, `_` and `-`".into());
        }
        let address = |key, text| http::address(text).map_err(|why| format!("its `{key}` {why}"));
        let endpoint = self.endpoint.as_deref().map(|text| address("endpoint", text));
        let headers = self.headers.iter().map(|(name, value)| {
            let parsed = HeaderName::try_from(name).ok().zip(value.trim().parse().ok());
            let (name, mut value): (_, HeaderValue) = parsed
                .ok_or_else(|| format!("its header `{name}` has a character that HTTP forbids"))?;
            value.set_sensitive(true);
            Ok((name, value))
        });
        let headers = headers.collect::<Result<_, String>>()?;
        Ok((address("url", &self.url)?, endpoint.transpose()?, headers))
    }

    fn all_secrets(&self) -> Vec<Secret> {
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value));
        let addresses = self.endpoint.iter().chain([&self.url]).map(|url| ("", url));
        let found = headers.chain(addresses).flat_map(|(name, it)| Secret::in_setting(name, it));
        found.chain(self.secrets.iter().cloned()).collect()
    }

    fn error(&self, why: &str) -> Error {
        let masks: Secrets = self.all_secrets().into_iter().collect();
        let why = parts::excerpt(&masks, why, 2 * parts::EXCERPT_BYTES);
        Error::invalid(visible(&format!("remote agent `{}`: {why}", self.name)))
    }
}

impl fmt::Debug for RemoteAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteAgent").field("name", &self.name).finish_non_exhaustive()
    }
}
