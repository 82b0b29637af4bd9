//! One server's address, and the credentials that go to it and nowhere else.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{Secret, ToolError};
use reqwest::header::{
    AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION, WWW_AUTHENTICATE,
};
use reqwest::{Client, Method, Request, Response, StatusCode, redirect};
use serde_json::Value;
use url::Url;

use super::Logins;
use super::oauth::{OAuth, Tried};
use crate::config::HeaderProvider;
use crate::rpc::{Masks, Origin};
use crate::{McpError, McpErrorKind, McpServerConfig};

/// Below the 5 seconds after which Node and uvicorn close an idle connection. A call that crossed
/// such a close would be lost, and could not be sent again.
const IDLE: Duration = Duration::from_secs(4);
const REDIRECTS: usize = 5;
/// How much of an error page is shown.
const EXCERPT: usize = 300;

pub(super) struct Endpoint {
    pub(super) url: Url,
    pub(super) masks: Arc<Masks>,
    name: String,
    client: Client,
    headers: HeaderMap,
    provider: Option<Arc<HeaderProvider>>,
    /// None where the config brings credentials of its own.
    pub(super) oauth: Option<Arc<OAuth>>,
}

/// Whether a person may be asked to log in for a request. Nobody waits for a background one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errand {
    Awaited,
    Background,
}

impl Endpoint {
    pub(super) fn new(
        config: &McpServerConfig,
        address: &str,
        logins: &Logins,
    ) -> Result<Self, McpError> {
        let url = parse_url(address)?;
        let headers = config.headers.iter().map(|(name, value)| header(name, value));
        let headers = headers.collect::<Result<HeaderMap, _>>()?;
        let masks = Arc::new(Masks::of(config));
        let has_credentials = !config.looked_up.is_empty()
            || headers.contains_key(AUTHORIZATION)
            || !url.username().is_empty();
        let oauth = (!has_credentials).then(|| OAuth::new(config, address, logins, masks.clone()));
        // Shorter than a call's timeout, which could not tell that nothing was sent.
        let time_to_connect = config.time_to_start().min(config.time_to_send() / 2);
        Ok(Self {
            name: config.name().to_owned(),
            client: client_for(&url, time_to_connect)
                .map_err(|error| McpError::config(cause(error)))?,
            provider: config.header_provider.clone(),
            oauth: oauth.map(Arc::new),
            url,
            masks,
            headers,
        })
    }

    pub(super) fn origin(&self) -> Origin {
        let host = self.url.host_str().map(str::to_owned);
        Origin { address: host.zip(self.url.port_or_known_default()) }
    }

    /// Sends a request with the server's credentials. Only one that was refused for want of a good
    /// token goes out again.
    pub(super) async fn send(
        &self,
        (method, url): (Method, &Url),
        headers: HeaderMap,
        body: Option<Vec<u8>>,
        errand: Errand,
    ) -> Result<Response, McpError> {
        let (body, mut tried) = (body.map(bytes::Bytes::from), Tried::default());
        loop {
            let mut all = self.own_headers().await?;
            let oauth = self.oauth.as_ref().filter(|_| !all.contains_key(AUTHORIZATION));
            let token = match oauth {
                Some(oauth) => oauth.token().await,
                None => None,
            };
            if let Some(token) = &token {
                all.extend([header("authorization", &format!("Bearer {}", token.expose()))?]);
            }
            all.extend(headers.clone());
            let mut request = self.client.request(method.clone(), url.clone()).headers(all);
            if let Some(body) = &body {
                request = request.body(body.clone());
            }
            let response = self.execute(request.build()).await?;
            let status = response.status();
            if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                return Ok(response);
            }
            let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
            let challenges: Vec<_> = challenges.filter_map(|value| value.to_str().ok()).collect();
            let challenge = challenges.join(", ");
            let advice = match oauth {
                None => "check the credentials in its `headers`".to_owned(),
                Some(oauth) => {
                    let recovery = oauth.recover(status, &challenge, token, errand, &mut tried);
                    if recovery.await.map_err(|error| self.masks.error(error))? {
                        continue;
                    }
                    oauth.advice(&self.name, status, &challenge)
                }
            };
            let refusal = self.refusal(response).await.with_kind(McpErrorKind::Unauthorized);
            return Err(self.masks.error(refusal.and(Some(advice))));
        }
    }

    async fn execute(&self, request: reqwest::Result<Request>) -> Result<Response, McpError> {
        let request = request.map_err(|error| McpError::config(cause(error)))?;
        self.client.execute(request).await.map_err(|error| {
            let kind = if error.is_connect() {
                McpErrorKind::NotSent
            } else {
                McpErrorKind::ConnectionLost
            };
            let why = format!("no answer from {}: {}", shown(&self.url), cause(error));
            self.masks.error(McpError::new(kind, why))
        })
    }

    async fn own_headers(&self) -> Result<HeaderMap, McpError> {
        let mut headers = self.headers.clone();
        let Some(provider) = &self.provider else { return Ok(headers) };
        let provided = provider().await.map_err(|error| {
            let why = format!("its header provider failed: {}", error.message);
            self.masks.error(McpError::new(McpErrorKind::Unauthorized, why))
        })?;
        for (name, value) in provided {
            Secret::in_setting(&name, &value).into_iter().for_each(|found| self.masks.learn(found));
            let (name, value) = header(&name, &value)?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// The error for an answer whose status is not a success.
    pub(super) async fn refusal(&self, response: Response) -> McpError {
        let head = Head::of(&response);
        self.refusal_with(&head, &super::body::read(response).await.unwrap_or_default())
    }

    pub(super) fn refusal_with(&self, head: &Head, body: &[u8]) -> McpError {
        let Head { status, url, location } = head;
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let said = [&json["error"]["message"], &json["error_description"], &json["message"]];
        let said = said.iter().find_map(|said| said.as_str());
        let said = self.masks.text(&said.map_or_else(|| String::from_utf8_lossy(body), Into::into));
        let said = said[..said.floor_char_boundary(EXCERPT)].split_whitespace().collect::<Vec<_>>();
        let said = Some(said.join(" ")).filter(|said| !said.is_empty() && !said.starts_with('<'));
        let moved = location.as_ref().map(|to| {
            format!(
                "it redirects to {}, which is not followed; if that is right, put it in `url`",
                shown(to)
            )
        });
        let why = format!("HTTP {status} from {}", shown(url));
        self.masks
            .error(McpError::new(McpErrorKind::Http(status.as_u16()), why).and(moved.or(said)))
    }
}

/// What an error tells of an answer, taken before its body is read.
pub(super) struct Head {
    pub(super) status: StatusCode,
    url: Url,
    location: Option<Url>,
}

impl Head {
    pub(super) fn of(response: &Response) -> Self {
        let (status, url) = (response.status(), response.url().clone());
        let location = response.headers().get(LOCATION).filter(|_| status.is_redirection());
        let location = location.and_then(|to| url.join(to.to_str().ok()?).ok());
        Self { status, url, location }
    }
}

pub(crate) fn parse_url(address: &str) -> Result<Url, McpError> {
    let url = Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let mistake = "its `url` is not an address that begins with http:// or https://";
    url.ok_or_else(|| McpError::config(mistake))
}

fn client_for(url: &Url, time_to_connect: Duration) -> reqwest::Result<Client> {
    // Any other redirect would carry the headers to a stranger, or turn a POST into a GET.
    let within_origin = redirect::Policy::custom(|hop| {
        let same = hop.previous().iter().all(|earlier| earlier.origin() == hop.url().origin());
        let keeps_method = matches!(hop.status().as_u16(), 307 | 308);
        if same && keeps_method && hop.previous().len() <= REDIRECTS {
            hop.follow()
        } else {
            hop.stop()
        }
    });
    let mut builder = Client::builder()
        .user_agent(concat!("korch/", env!("CARGO_PKG_VERSION")))
        .redirect(within_origin)
        .referer(false)
        .retry(reqwest::retry::never())
        .connect_timeout(time_to_connect)
        .pool_idle_timeout(IDLE);
    if url.host_str().is_some_and(korch_core::places::is_loopback) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Reading the system's certificates would take longer than all the rest of a start.
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build()
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), McpError> {
    let illegal =
        |part| McpError::config(format_args!("the header {name:?} has an illegal {part}"));
    let parsed = HeaderName::try_from(name.trim()).map_err(|_| illegal("name"))?;
    // A pasted no-break space would pass, and show only as a refusal by the server.
    let value = Some(value.trim()).filter(|value| !value.contains(['\u{a0}', '\u{200b}']));
    let value = value.and_then(|value| HeaderValue::try_from(value).ok());
    let mut value = value.ok_or_else(|| illegal("character in its value"))?;
    value.set_sensitive(true);
    Ok((parsed, value))
}

/// An address without the parts that may hold a credential.
pub(super) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), crate::config::without_keys(url.path()))
}

pub(super) fn cause(error: reqwest::Error) -> String {
    ToolError::from(error.without_url()).message
}
