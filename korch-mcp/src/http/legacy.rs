//! The HTTP and SSE transport of revision 2024-11-05, for which rmcp has no client.

use std::sync::Arc;

use futures::StreamExt;
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use url::Url;

use super::body::{self, EVENT_STREAM, Events};
use super::endpoint::{Endpoint, Errand, shown};
use crate::rpc::decode;
use crate::{McpError, McpErrorKind};

pub(super) struct LegacySse {
    endpoint: Arc<Endpoint>,
    events: Events,
    messages: Arc<Url>,
}

impl LegacySse {
    /// The outer error means that there is no event stream; the inner, that it is unusable.
    pub(super) async fn connect(
        endpoint: Arc<Endpoint>,
    ) -> Result<Result<Self, McpError>, McpError> {
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENT_STREAM))]);
        let to = (Method::GET, &endpoint.url);
        let response = endpoint.send(to, headers, None, Errand::Awaited).await?;
        if !response.status().is_success() {
            return Err(endpoint.refusal(response).await);
        }
        let (stream, is_events) = (response.url().clone(), body::is_event_stream(&response));
        let unfit =
            |why| McpError::new(McpErrorKind::Protocol, format!("{} {why}", shown(&stream)));
        if !is_events {
            return Err(unfit("is not an event stream"));
        }
        let mut events = body::events(response);
        while let Some(Ok(event)) = events.next().await {
            if event.event.as_deref() == Some("endpoint") {
                return Ok(match address_for_messages(&stream, &event.data.unwrap_or_default()) {
                    Some(mut to) => {
                        _ = to.set_username(endpoint.url.username());
                        _ = to.set_password(endpoint.url.password());
                        Ok(Self { endpoint, events, messages: Arc::new(to) })
                    }
                    None => Err(unfit("wants its messages sent to another origin")),
                });
            }
        }
        Err(unfit("ended without naming an address for messages"))
    }
}

/// The server's credentials go there, so it must be of the stream's origin.
fn address_for_messages(stream: &Url, named: &str) -> Option<Url> {
    stream.join(named.trim()).ok().filter(|to| to.origin() == stream.origin())
}

/// The addresses and the messages in an event stream, for the targets in `fuzz/`.
#[cfg(fuzzing)]
pub async fn fuzz_events(stream: &Url, response: reqwest::Response) -> (Vec<Url>, Vec<String>) {
    let mut events = body::events(response);
    let (mut addresses, mut messages) = (Vec::new(), Vec::new());
    while let Some(Ok(event)) = events.next().await {
        let data = event.data.unwrap_or_default();
        addresses.extend(address_for_messages(stream, &data));
        messages.extend(decode::message(data.as_bytes()).map(|message| format!("{message:?}")));
    }
    (addresses, messages)
}

impl Transport<RoleClient> for LegacySse {
    type Error = McpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), McpError>> + Send + 'static {
        let (endpoint, messages) = (self.endpoint.clone(), self.messages.clone());
        async move {
            let body = serde_json::to_vec(&message).map_err(McpError::config)?;
            let json = HeaderValue::from_static("application/json");
            let (to, headers) = ((Method::POST, &*messages), [(CONTENT_TYPE, json)]);
            let headers = HeaderMap::from_iter(headers);
            let response = endpoint.send(to, headers, Some(body), Errand::Awaited).await?;
            match response.status().as_u16() {
                200..300 => Ok(()),
                // The address holds the session's id, so the session is gone.
                404 | 410 => Err(endpoint.refusal(response).await.with_kind(McpErrorKind::NotSent)),
                _ => Err(endpoint.refusal(response).await),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?;
            let event =
                event.inspect_err(|error| tracing::warn!("an MCP event stream broke: {error}"));
            if let Some(message) =
                event.ok()?.data.and_then(|data| decode::message(data.as_bytes()))
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), McpError> {
        self.events = futures::stream::empty().boxed();
        Ok(())
    }
}
