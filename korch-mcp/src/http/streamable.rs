//! Streamable HTTP: rmcp keeps the session and resumes streams, and this makes its requests.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use rmcp::model::{
    ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse,
};
use serde_json::json;
use sse_stream::Sse;

use super::body::{self, Events};
use super::endpoint::{Endpoint, Errand, Head, shown};
use crate::rpc::{decode, errors};
use crate::{McpError, McpErrorKind};

const SESSION: &str = "mcp-session-id";
/// The requests that may wait for their answers at once; further ones queue.
const IN_FLIGHT: usize = 256;
/// How often a stream that broke off is asked for again.
const RESUMES: usize = 4;

type Error = StreamableHttpError<McpError>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(super) struct Streamable(Arc<Endpoint>);

pub(super) fn transport(endpoint: Arc<Endpoint>) -> StreamableHttpClientTransport<Streamable> {
    let mut resumes = ExponentialBackoff::default();
    resumes.max_times = Some(RESUMES);
    // An expired session is renewed above, where the list of tools is read again too.
    let mut config = StreamableHttpClientTransportConfig::with_uri(shown(&endpoint.url))
        .reinit_on_expired_session(false)
        .max_concurrent_requests(IN_FLIGHT);
    config.retry_config = Arc::new(resumes);
    StreamableHttpClientTransport::with_client(Streamable(endpoint), config)
}

pub(super) fn explain(error: Error) -> McpError {
    match error {
        Error::Client(error) => error,
        _ => errors::lost(),
    }
}

fn headers(of_rmcp: Headers, more: [(&'static str, Option<&str>); 2]) -> HeaderMap {
    let more = more.into_iter().filter_map(|(name, value)| {
        Some((HeaderName::from_static(name), HeaderValue::try_from(value?).ok()?))
    });
    let accept = (ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    of_rmcp.into_iter().chain(more).chain([accept]).collect()
}

impl Streamable {
    async fn post(
        &self,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        of_rmcp: Headers,
    ) -> Result<StreamableHttpPostResponse, McpError> {
        let json = (CONTENT_TYPE.as_str(), Some("application/json"));
        let headers = headers(of_rmcp, [(SESSION, session.as_deref()), json]);
        let body = serde_json::to_vec(&message).map_err(McpError::config)?;
        let to = (Method::POST, &self.0.url);
        let JsonRpcMessage::Request(request) = message else {
            let response = self.0.send(to, headers, Some(body), Errand::Background).await?;
            if !response.status().is_success() {
                return Err(self.0.refusal(response).await);
            }
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let response = self.0.send(to, headers.clone(), Some(body), Errand::Awaited).await?;
        if !response.status().is_success() {
            let refusal = self.refusal(response, request.id, headers).await?;
            return Ok(StreamableHttpPostResponse::Json(refusal, None));
        }
        let session = response.headers().get(SESSION).and_then(|id| id.to_str().ok());
        let session = session.map(str::to_owned);
        if response.status() == 202 {
            Ok(StreamableHttpPostResponse::Accepted)
        } else if body::is_event_stream(&response) {
            Ok(StreamableHttpPostResponse::Sse(events(response, Some(request.id)), session))
        } else {
            let answer = decode::message(&body::read(response).await?).ok_or_else(|| {
                let why = format!("what {} answers is not MCP", shown(&self.0.url));
                McpError::new(McpErrorKind::Protocol, why)
            })?;
            Ok(StreamableHttpPostResponse::Json(answer, session))
        }
    }

    /// The server's own error for this request, or else the failure that the status stands for.
    async fn refusal(
        &self,
        response: Response,
        id: RequestId,
        sent: HeaderMap,
    ) -> Result<ServerJsonRpcMessage, McpError> {
        let head = Head::of(&response);
        let body = body::read(response).await.unwrap_or_default();
        let error = error_in(&body);
        let own = error.clone().filter(|(about, _)| about.as_ref() == Some(&id));
        let failure = self.0.refusal_with(&head, &body);
        let session_is_gone = sent.contains_key(SESSION)
            && match head.status {
                // The specification's own signal.
                StatusCode::NOT_FOUND if own.is_none() => true,
                // Many servers give 400 in its place, but so may a tool that has run.
                StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST => {
                    let refusal = (head.status, error.map(|(_, error)| error));
                    self.ping(sent).await == Some(refusal)
                }
                _ => false,
            };
        match own {
            _ if session_is_gone => Err(failure.with_kind(McpErrorKind::NotSent)),
            // A gateway may put its own failure in the form of an answer.
            Some((_, own)) if !failure.kind.is_in_doubt() => {
                Ok(ServerJsonRpcMessage::error(own, Some(id)))
            }
            _ => Err(failure),
        }
    }

    /// How a ping on this session is turned away, if it is. A refusal that a ping gets too is about
    /// the session, and was given before the request was looked at.
    async fn ping(&self, headers: HeaderMap) -> Option<(StatusCode, Option<ErrorData>)> {
        let ping = json!({"jsonrpc": "2.0", "id": "session-check", "method": "ping"}).to_string();
        let to = (Method::POST, &self.0.url);
        let response =
            self.0.send(to, headers, Some(ping.into()), Errand::Background).await.ok()?;
        let status = Some(response.status()).filter(StatusCode::is_client_error)?;
        let body = body::read(response).await.ok()?;
        Some((status, error_in(&body).map(|(_, error)| error)))
    }
}

/// The JSON-RPC error in a body, after the id of the request that it is about.
fn error_in(body: &[u8]) -> Option<(Option<RequestId>, ErrorData)> {
    match decode::message(body)? {
        JsonRpcMessage::Error(answer) => Some((answer.id, answer.error)),
        _ => None,
    }
}

/// The events of a stream, in a form that rmcp's strict parser takes.
fn events(response: Response, request: Option<RequestId>) -> Events {
    // A legacy server may answer a POST with its stream, which would never bring an answer.
    let is_current = |event: &Sse| ready(Ok(event.event.as_deref() != Some("endpoint")));
    let written = |message: ServerJsonRpcMessage| serde_json::to_string(&message).ok();
    let events = body::events(response).try_take_while(is_current).map(move |event| match event {
        Ok(event) => {
            let message = event.data.as_ref().and_then(|data| decode::message(data.as_bytes()));
            Ok(Sse { data: message.and_then(written), ..event })
        }
        // Left as an error, it would be resumed, and the same event sent again.
        Err(error) => match request.clone().filter(|_| body::is_too_large(&error)) {
            Some(id) => Ok(Sse { data: written(decode::too_large(id)), ..Sse::default() }),
            None => Err(error),
        },
    });
    events.boxed()
}

impl StreamableHttpClient for Streamable {
    type Error = McpError;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        of_rmcp: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        self.post(message, session, of_rmcp).await.map_err(Error::Client)
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        of_rmcp: Headers,
    ) -> Result<(), Error> {
        let headers = headers(of_rmcp, [(SESSION, Some(&session)), ("last-event-id", None)]);
        // A courtesy: the server drops an idle session in any case.
        _ = self.0.send((Method::DELETE, &self.0.url), headers, None, Errand::Background).await;
        Ok(())
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        of_rmcp: Headers,
    ) -> Result<Events, Error> {
        let more = [(SESSION, session.as_deref()), ("last-event-id", last_event.as_deref())];
        let to = (Method::GET, &self.0.url);
        match self.0.send(to, headers(of_rmcp, more), None, Errand::Background).await {
            Ok(response) if response.status().is_success() && body::is_event_stream(&response) => {
                Ok(events(response, None))
            }
            Ok(response) if response.status().is_server_error() => {
                Err(Error::Client(self.0.refusal(response).await))
            }
            Err(error) if error.kind == McpErrorKind::ConnectionLost => Err(Error::Client(error)),
            // This is the error after which rmcp gives up, so that a waiting call fails at once.
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }
}
