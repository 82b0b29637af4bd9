//! Requests that stay on one origin, and answers in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use korch_core::Secrets;
use korch_core::places::is_loopback;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response, Url};
use serde_json::Value;
use sse_stream::SseStream;

use super::failure::Failure;
use super::parts::{EXCERPT_BYTES, excerpt};

/// One body, one event, or all the artifacts of a task.
pub(super) const ANSWER_BYTES: usize = 32 << 20;
pub(super) const EVENT_STREAM: &str = "text/event-stream";
const ERROR_BYTES: usize = 64 << 10;
const MOST_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Common servers close an idle connection after 5 seconds. A message that met that would be in doubt.
const POOL_IDLE: Duration = Duration::from_secs(4);

pub(super) struct Http {
    client: Client,
    pub secrets: Secrets,
}

impl Http {
    /// A client for the origin of `url`.
    pub fn new(url: &Url, mut headers: HeaderMap, secrets: Secrets) -> Result<Self, String> {
        let origin = url.origin();
        // After any other status the request may have been acted on, and would become a GET.
        let redirects = Policy::custom(move |hop| {
            let is_followed = hop.url().origin() == origin
                && matches!(hop.status().as_u16(), 307 | 308)
                && hop.previous().len() <= MOST_REDIRECTS;
            if is_followed { hop.follow() } else { hop.stop() }
        });
        headers.insert("a2a-version", HeaderValue::from_static(a2a::VERSION));
        let client = Client::builder()
            .retry(reqwest::retry::never())
            .redirect(redirects)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(POOL_IDLE)
            .user_agent(concat!("korch/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers);
        let client = match (url.host_str().is_some_and(is_loopback), url.scheme()) {
            (true, "http") => client.no_proxy().tls_certs_only([]),
            (true, _) => client.no_proxy(),
            (false, _) => client,
        };
        Ok(Self { client: client.build().map_err(cause)?, secrets })
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// The response, if its status is a success.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let response = request.send().await.map_err(|error| match error.is_connect() {
            true => Failure::Unreachable(cause(error)),
            false => lost(error),
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let location = response.headers().get(LOCATION).filter(|_| status.is_redirection());
        if let Some(to) = location.and_then(|to| response.url().join(to.to_str().ok()?).ok()) {
            let said = format!("the redirect to {} is not followed", shown(&to));
            return Err(Failure::Http(status, said));
        }
        let body = json(response, ERROR_BYTES).await.unwrap_or_default();
        // A proxy's 401 may be dressed as any error, and its status says more.
        Err(match self.error_in(&body) {
            Some(Failure::Agent(code, said))
                if code < 0 && !matches!(status.as_u16(), 401 | 403) =>
            {
                Failure::Agent(code, said)
            }
            Some(Failure::Agent(_, said)) => Failure::Http(status, said),
            _ => Failure::Http(status, String::new()),
        })
    }

    /// The error in a body of either binding. HTTP+JSON gives A2A's code only in the details.
    pub fn error_in(&self, body: &Value) -> Option<Failure> {
        let error = body.get("error").filter(|error| !error.is_null())?;
        let mut details = error["details"].as_array().into_iter().flatten();
        let named = details.find_map(|it| a2a::reason_to_error_code(it["reason"].as_str()?));
        let code = named.or_else(|| error["code"].as_i64()?.try_into().ok());
        let said = error["message"].as_str().or(error.as_str()).unwrap_or_default();
        Some(Failure::Agent(code.unwrap_or_default(), excerpt(&self.secrets, said, EXCERPT_BYTES)))
    }
}

pub(super) fn address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("is not an http:// or https:// address")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("holds a user or a password; give credentials as a header");
    }
    Ok(url)
}

/// An address without its query, which may hold a token.
pub(super) fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

/// The address with further segments of a path, each of them escaped.
pub(super) fn below(url: &Url, segments: impl IntoIterator<Item = impl AsRef<str>>) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(super) fn too_large(limit: usize) -> Failure {
    Failure::Unusable(format!("its answer is larger than {} MiB", limit >> 20))
}

pub(super) async fn json(response: Response, limit: usize) -> Result<Value, Failure> {
    let chunks = response.bytes_stream().map_err(lost);
    let body = chunks.try_fold(Vec::new(), |mut body, chunk| async move {
        body.extend_from_slice(&chunk);
        if body.len() > limit { Err(too_large(limit)) } else { Ok(body) }
    });
    serde_json::from_slice(&body.await?).map_err(Failure::unreadable)
}

/// The JSON of each event, or of the whole body if that is no stream.
pub(super) fn values(response: Response) -> BoxStream<'static, Result<Value, Failure>> {
    let kind = response.headers().get(CONTENT_TYPE).map(|it| it.as_bytes().to_ascii_lowercase());
    if !kind.is_some_and(|kind| kind.starts_with(EVENT_STREAM.as_bytes())) {
        return futures::stream::once(json(response, ANSWER_BYTES)).boxed();
    }
    let unparsed = Arc::new(AtomicUsize::new(0));
    let received = unparsed.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| std::io::Error::other(cause(error)))?;
        let is_over = received.fetch_add(chunk.len(), Relaxed) + chunk.len() > ANSWER_BYTES;
        if is_over { Err(std::io::Error::other("too large")) } else { Ok(chunk) }
    });
    let events = SseStream::from_bytes_stream(chunks).map(move |event| {
        let is_over = unparsed.swap(0, Relaxed) > ANSWER_BYTES;
        let data = match event {
            Ok(event) => event.data.filter(|data| !data.trim().is_empty()),
            Err(_) if is_over => return Err(too_large(ANSWER_BYTES)),
            Err(why) => return Err(Failure::Lost(why.to_string())),
        };
        data.map(|data| serde_json::from_str(&data).map_err(Failure::unreadable)).transpose()
    });
    events.filter_map(|event| std::future::ready(event.transpose())).boxed()
}

fn lost(error: reqwest::Error) -> Failure {
    Failure::Lost(cause(error))
}

/// The innermost cause, which is the one that says what happened.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    cause.to_string()
}
