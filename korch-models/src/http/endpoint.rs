//! Where requests go, and with which credentials.

use base64::prelude::{BASE64_STANDARD, Engine};
use korch_core::Secret;
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request};
use url::Url;

use crate::wire::Wire;
use crate::{ConfigError, ConfigErrorKind, ModelConfig, Provider};

const OLLAMA_PORT: u16 = 11434;

pub(super) struct Endpoint {
    pub url: Url,
    /// The URL without its query, where a credential may be.
    pub shown: String,
    pub secrets: Vec<Secret>,
    pub has_key: bool,
    headers: HeaderMap,
}

impl Endpoint {
    pub fn new<W: Wire>(
        config: &ModelConfig,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let variable = |name: &str| filled(environment(name).as_deref());
        let mut url = base_url(config, variable)?;
        let key = api_key(config, variable)?;
        let mut endpoint = Self {
            secrets: key.iter().map(|key| key.as_str().into()).collect(),
            has_key: key.is_some(),
            headers: [(CONTENT_TYPE, HeaderValue::from_static("application/json"))]
                .into_iter()
                .collect(),
            shown: String::new(),
            url: url.clone(),
        };
        if let Some(login) = take_login(&mut url) {
            endpoint.secrets.extend(Secret::in_setting("", endpoint.url.as_str()));
            let password = percent_decode_str(endpoint.url.password().unwrap_or_default());
            endpoint.secrets.extend(Secret::in_setting("password", &password.decode_utf8_lossy()));
            endpoint.set("base_url", "authorization", &format!("Basic {login}"))?;
        }
        let in_query = url.query_pairs().flat_map(|(name, text)| Secret::in_setting(&name, &text));
        endpoint.secrets.extend(in_query);
        for (name, value) in W::headers(config, key.as_deref()) {
            endpoint.set("api_key", name, &value)?;
        }
        for (name, value) in &config.headers {
            endpoint.set("headers", name, value)?;
        }
        endpoint.has_key |= !endpoint.secrets.is_empty();
        W::route(&mut url, config);
        endpoint.shown = url[..url::Position::AfterPath].into();
        Ok(Self { url, ..endpoint })
    }

    fn set(&mut self, key: &'static str, name: &str, value: &str) -> Result<(), ConfigError> {
        let unfit = || format!("has a character that the HTTP header `{name}` cannot carry");
        let (Ok(header), Ok(mut text)) =
            (HeaderName::try_from(name), HeaderValue::from_str(value.trim()))
        else {
            return Err(ConfigError::invalid(key, unfit()));
        };
        text.set_sensitive(true);
        self.headers.insert(header, text);
        self.secrets.extend(Secret::in_setting(name, value));
        Ok(())
    }

    pub fn post(&self, body: Vec<u8>) -> Request {
        let mut request = Request::new(Method::POST, self.url.clone());
        *request.headers_mut() = self.headers.clone();
        *request.body_mut() = Some(body.into());
        request
    }
}

fn filled(text: Option<&str>) -> Option<String> {
    text.map(str::trim).filter(|text| !text.is_empty()).map(String::from)
}

/// Takes `user:password@` out of a URL, as Basic authentication has it.
fn take_login(url: &mut Url) -> Option<String> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_password(None).and(url.set_username("")).ok()?;
    (login != ":").then(|| BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>()))
}

fn base_url(
    config: &ModelConfig,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Url, ConfigError> {
    const AZURE: &str = "AZURE_OPENAI_ENDPOINT";
    const OLLAMA: &str = "OLLAMA_HOST";
    let (source, text) = match (&config.base_url, config.provider) {
        (Some(url), _) => ("base_url", url.clone()),
        (None, Provider::Azure) => {
            let unset = ConfigErrorKind::MissingVariable { variable: AZURE, key: "base_url" };
            (AZURE, variable(AZURE).ok_or(unset)?)
        }
        (None, Provider::Ollama) if let Some(host) = variable(OLLAMA) => (OLLAMA, ollama_url(host)),
        (None, provider) => ("provider", provider.preset().address.into()),
    };
    // The text is not quoted, as it may hold a password.
    let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        ConfigError::invalid(source, "must be a URL that starts with http:// or https://")
    })
}

/// `OLLAMA_HOST` may leave out the scheme, the host and the port.
fn ollama_url(host: String) -> String {
    if host.contains("://") {
        return host;
    }
    let (address, path) = host.split_once('/').unwrap_or((&host, ""));
    match address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
        Some(("", port)) => format!("http://127.0.0.1:{port}/{path}"),
        Some(_) => format!("http://{address}/{path}"),
        None => format!("http://{address}:{OLLAMA_PORT}/{path}"),
    }
}

/// The usual variable is for the provider's own address alone.
fn api_key(
    config: &ModelConfig,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>, ConfigError> {
    let given = filled(config.api_key.as_deref());
    let carries_key = |name: &str| name == "authorization" || name.ends_with("api-key");
    let in_headers = config.headers.keys().any(|name| carries_key(&name.to_ascii_lowercase()));
    let wanted = given.is_none() && config.base_url.is_none();
    let Some(usual) = config.provider.preset().key_variable.filter(|_| wanted) else {
        return Ok(given);
    };
    let second = || (config.provider == Provider::Gemini).then(|| variable("GOOGLE_API_KEY"))?;
    match variable(usual).or_else(second) {
        None if !in_headers => {
            Err(ConfigErrorKind::MissingVariable { variable: usual, key: "api_key" }.into())
        }
        found => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Anthropic, Chat, Ollama};

    fn with<W: Wire>(config: &ModelConfig, set: &[(&str, &str)]) -> Result<Endpoint, ConfigError> {
        let variable =
            |name: &str| set.iter().find(|(set, _)| *set == name).map(|(_, v)| (*v).into());
        Endpoint::new::<W>(config, variable)
    }

    #[test]
    fn the_usual_key_goes_to_the_providers_own_address_alone() {
        let (own, set) = (ModelConfig::new(Provider::Groq, "m"), [("GROQ_API_KEY", "gsk-1\n")]);
        let endpoint = with::<Chat>(&own, &set).unwrap();
        assert_eq!(endpoint.shown, "https://api.groq.com/openai/v1/chat/completions");
        assert_eq!(endpoint.headers["authorization"], "Bearer gsk-1");
        let elsewhere = with::<Chat>(&own.base_url("http://127.0.0.1/v1").api_key(""), &set);
        assert_eq!(elsewhere.unwrap().headers.get("authorization"), None);
    }

    #[test]
    fn a_key_in_the_providers_own_header_needs_no_variable() {
        let config = ModelConfig::new(Provider::Anthropic, "m").header("X-Api-Key", "sk-ant-0123");
        assert!(with::<Anthropic>(&config, &[]).unwrap().has_key);
    }

    #[test]
    fn a_missing_variable_is_named() {
        for (provider, variable) in
            [(Provider::OpenAi, "OPENAI_API_KEY"), (Provider::Azure, "AZURE_OPENAI_ENDPOINT")]
        {
            let error = with::<Chat>(&ModelConfig::new(provider, "m"), &[(variable, " ")]);
            assert!(error.err().unwrap().to_string().contains(variable));
        }
    }

    #[test]
    fn ollamas_host_is_read_as_ollama_reads_it() {
        for (host, url) in [
            ("", "http://127.0.0.1:11434"),
            ("box", "http://box:11434"),
            (":9", "http://127.0.0.1:9"),
            ("[::1]", "http://[::1]:11434"),
            ("https://box/llm", "https://box/llm"),
        ] {
            let config = ModelConfig::new(Provider::Ollama, "m");
            let endpoint = with::<Ollama>(&config, &[("OLLAMA_HOST", host)]).unwrap();
            assert_eq!(endpoint.shown, format!("{url}/api/chat"));
        }
    }
}
