//! Where requests go, and with which credentials.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Uri};
use korch_core::Secret;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::credentials::{CredentialSource, Proof};
use crate::fault::Fault;
use crate::wire::{Route, Wire};
use crate::{ConfigError, Credential, ModelConfig, Provider};

pub(super) struct Endpoint {
    pub url: Url,
    /// The same, as a request takes it.
    pub uri: Uri,
    /// The URL without its query, where a credential may be.
    pub shown: String,
    pub secrets: Vec<Secret>,
    headers: HeaderMap,
    /// The header for a token from `credentials`; `None` for a bearer token.
    token_header: Option<&'static str>,
    /// The region that AWS keys sign for.
    #[cfg(feature = "bedrock")]
    aws_region: Option<String>,
}

impl Endpoint {
    /// The config has been [filled in](super::environment::fill_in).
    pub fn new<W: Wire>(config: &ModelConfig, route: Route) -> Result<Self, ConfigError> {
        let mut url = http_url("base_url", config.base_url.as_deref().unwrap_or_default())?;
        // The clouds take their own access tokens otherwise than API keys.
        let is_cloud = matches!(config.provider, Provider::Azure | Provider::Vertex);
        let mut endpoint = Self {
            secrets: config.api_key.iter().map(|key| key.as_str().into()).collect(),
            headers: [(CONTENT_TYPE, HeaderValue::from_static("application/json"))]
                .into_iter()
                .collect(),
            token_header: W::key_header(config).filter(|_| !is_cloud),
            #[cfg(feature = "bedrock")]
            aws_region: config.region.clone().filter(|_| config.provider == Provider::Bedrock),
            shown: String::new(),
            url: url.clone(),
            uri: Uri::default(),
        };
        if let Some(CredentialSource::Fixed(credential)) = &config.credentials {
            endpoint.secrets.extend(credential.secrets());
        }
        if let Some(login) = take_login(&mut url) {
            endpoint.secrets.extend(Secret::in_setting("", endpoint.url.as_str()));
            let password = percent_decode_str(endpoint.url.password().unwrap_or_default());
            endpoint.secrets.extend(Secret::in_setting("password", &password.decode_utf8_lossy()));
            endpoint.set("base_url", "authorization", &format!("Basic {login}"))?;
        }
        let in_query = url.query_pairs().flat_map(|(name, text)| Secret::in_setting(&name, &text));
        endpoint.secrets.extend(in_query);
        if let Some(key) = &config.api_key {
            let (name, value) = carrying(key, W::key_header(config));
            endpoint.set("api_key", name, &value)?;
        }
        for (name, value) in &config.headers {
            endpoint.set("headers", name, value)?;
        }
        route(&mut url, config);
        endpoint.shown = url[..url::Position::AfterPath].into();
        let unfit = |why| ConfigError::invalid("base_url", format!("cannot be requested: {why}"));
        Ok(Self { uri: url.as_str().parse().map_err(unfit)?, url, ..endpoint })
    }

    fn set(&mut self, key: &'static str, name: &str, value: &str) -> Result<(), ConfigError> {
        let (header, text) = header(name, value).map_err(|why| ConfigError::invalid(key, why))?;
        self.headers.insert(header, text);
        self.secrets.extend(Secret::in_setting(name, value));
        Ok(())
    }

    /// The config's own headers win over the one that is given here.
    pub fn post(
        &self,
        body: Bytes,
        own_header: Option<&(&'static str, String)>,
        credential: Option<&Credential>,
    ) -> Result<Request<Bytes>, Fault> {
        let unfit = |why| Fault::lasting(format!("the credential {why}")).outage();
        let mut request = Request::new(body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        if let Some((name, value)) = own_header.and_then(|(name, text)| header(name, text).ok()) {
            request.headers_mut().entry(name).or_insert(value);
        }
        if let Some(credential) = credential {
            for (name, value) in self.proof_headers(&request, &credential.proof).map_err(unfit)? {
                let (name, value) = header(name, &value).map_err(unfit)?;
                request.headers_mut().insert(name, value);
            }
        }
        Ok(request)
    }

    #[cfg_attr(not(feature = "bedrock"), expect(unused_variables))]
    fn proof_headers(
        &self,
        request: &Request<Bytes>,
        proof: &Proof,
    ) -> Result<Vec<(&'static str, String)>, String> {
        match proof {
            Proof::Token(token) => Ok(vec![carrying(token.expose(), self.token_header)]),
            #[cfg(feature = "bedrock")]
            Proof::Aws { key_id, secret_key, session_token }
                if let Some(region) = &self.aws_region =>
            {
                let keys = (key_id.as_str(), secret_key, session_token.as_ref());
                let headers = super::aws::signature(request, region, keys);
                headers.map_err(|why| format!("cannot sign the request: {why}"))
            }
            Proof::Aws { .. } => Err("has AWS keys, which need `bedrock` and a `region`".into()),
        }
    }
}

fn carrying(key: &str, header: Option<&'static str>) -> (&'static str, String) {
    header.map_or_else(|| ("authorization", format!("Bearer {key}")), |name| (name, key.into()))
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let (Ok(header), Ok(mut text)) =
        (HeaderName::try_from(name), HeaderValue::from_str(value.trim()))
    else {
        return Err(format!("has a character that the HTTP header `{name}` cannot carry"));
    };
    text.set_sensitive(true);
    Ok((header, text))
}

/// The text is not quoted in the error, as it may hold a password.
pub(super) fn http_url(source: &'static str, text: &str) -> Result<Url, ConfigError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        ConfigError::invalid(source, "must be a URL that starts with http:// or https://")
    })
}

/// Takes `user:password@` out of a URL, as Basic authentication has it.
fn take_login(url: &mut Url) -> Option<String> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_password(None).and(url.set_username("")).ok()?;
    (login != ":").then(|| BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>()))
}
