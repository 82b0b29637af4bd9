//! One request: its span, its rounds of questions, and its cancellation.

use std::time::Duration;

use korch_core::CallContext;
use rmcp::RoleClient;
use rmcp::model::{ClientRequest, CustomRequest, GetMeta, ProtocolVersion, ServerResult};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use serde_json::{Map, Value};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::content::take;
use super::inbox::{ELICIT, Inbox};
use super::{RpcSession, errors};
use crate::{McpError, McpErrorKind, limits};

/// The pause before a request goes back to a server that only asked for more time.
const ROUND_PAUSE: Duration = Duration::from_millis(250);

/// Where a server is, as spans tell it.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// The host and port; none for a pipe.
    pub(crate) address: Option<(String, u16)>,
}

impl Origin {
    /// A span after OpenTelemetry's conventions for MCP. It holds nothing that was said.
    pub(super) fn span(
        &self,
        method: &str,
        name: Option<&str>,
        revision: &ProtocolVersion,
    ) -> Span {
        let tool = name.filter(|_| method == "tools/call");
        tracing::info_span!(
            "mcp",
            otel.name = name.map_or_else(|| method.to_owned(), |name| format!("{method} {name}")),
            otel.kind = "client",
            otel.status_code = Empty,
            mcp.method.name = method,
            mcp.protocol.version = revision.as_str(),
            gen_ai.operation.name = tool.map(|_| "execute_tool"),
            gen_ai.tool.name = tool,
            gen_ai.prompt.name = name.filter(|_| method == "prompts/get"),
            jsonrpc.request.id = Empty,
            network.transport = if self.address.is_some() { "tcp" } else { "pipe" },
            server.address = self.address.as_ref().map(|(host, _)| host.as_str()),
            server.port = self.address.as_ref().map(|(_, port)| *port),
            rpc.response.status_code = Empty,
            "error.type" = Empty,
        )
    }
}

/// A request that is under way. Dropped unanswered, it tells the server to stop.
struct Pending<'a> {
    handle: Option<RequestHandle<RoleClient>>,
    inbox: &'a Inbox,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        self.inbox.forget(&handle.id);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(handle.cancel(Some("the caller gave up".into())));
        }
    }
}

impl RpcSession {
    /// Sends a request, and gives its final result. Only one with a context can be asked questions.
    pub(super) async fn request(
        &self,
        method: &'static str,
        name: Option<&str>,
        params: impl Fn() -> Value,
        cx: Option<&CallContext>,
    ) -> Result<Value, McpError> {
        let span = self.origin.span(method, name, &self.info.protocol_version);
        match self.rounds(method, params, cx, &span).instrument(span.clone()).await {
            Ok(mut result) => {
                if !span.is_disabled() && result["isError"] == true {
                    span.record("otel.status_code", "ERROR").record("error.type", "tool_error");
                }
                self.inbox.masks.result(&mut result);
                Ok(result)
            }
            Err(error) => {
                errors::record(&span, &error);
                Err(self.inbox.masks.error(error))
            }
        }
    }

    async fn rounds(
        &self,
        method: &'static str,
        params: impl Fn() -> Value,
        cx: Option<&CallContext>,
        span: &Span,
    ) -> Result<Value, McpError> {
        let mut result = self.exchange(method, params(), cx, span).await?;
        for _ in 0..limits::INPUT_ROUNDS {
            let Some(cx) = cx.filter(|_| result["resultType"] == "input_required") else {
                return Ok(result);
            };
            let params = Box::pin(self.with_answers(params(), result, cx)).await?;
            // The first round may have had effects, so a later one is never "not sent".
            result = self.exchange(method, params, Some(cx), span).await.map_err(|error| {
                let unsent = error.kind == McpErrorKind::NotSent;
                if unsent { error.with_kind(McpErrorKind::ConnectionLost) } else { error }
            })?;
        }
        let why = format!("it asked for more input {} times", limits::INPUT_ROUNDS);
        Err(McpError::new(McpErrorKind::Limit, why))
    }

    async fn with_answers(
        &self,
        mut params: Value,
        mut asked: Value,
        cx: &CallContext,
    ) -> Result<Value, McpError> {
        let mut answers = Map::new();
        if let Value::Object(requests) = take(&mut asked, "inputRequests") {
            for (key, mut request) in requests {
                if request["method"] != ELICIT {
                    let why = format!("it needs {}, which korch does not offer", request["method"]);
                    return Err(McpError::new(McpErrorKind::Protocol, why));
                }
                answers.insert(key, self.inbox.elicit(cx, take(&mut request, "params")).await);
            }
        }
        match take(&mut asked, "requestState") {
            // With neither answers nor state, the next round would be the same call over again.
            Value::Null if answers.is_empty() => {
                return Err(McpError::new(
                    McpErrorKind::Protocol,
                    "it wants input, but names none",
                ));
            }
            Value::Null => {}
            state => params["requestState"] = state,
        }
        if answers.is_empty() {
            tokio::time::sleep(ROUND_PAUSE).await;
        } else {
            params["inputResponses"] = answers.into();
        }
        Ok(params)
    }

    async fn exchange(
        &self,
        method: &'static str,
        params: Value,
        cx: Option<&CallContext>,
        span: &Span,
    ) -> Result<Value, McpError> {
        let mut request = CustomRequest::new(method, Some(params));
        if let Some(cx) = cx {
            request.extensions.insert(cx.clone());
        }
        let mut request = ClientRequest::CustomRequest(request);
        if !self.info.protocol_version.has_initialize() && self.info.capabilities.logging.is_some()
        {
            // Without a handshake, a server logs only for a request that asks.
            request.get_meta_mut().insert("io.modelcontextprotocol/logLevel".into(), "info".into());
        }
        let queued = self.peer.send_request_with_option(request, PeerRequestOptions::no_options());
        let handle = queued.await.map_err(|_| errors::lost().with_kind(McpErrorKind::NotSent))?;
        let id = handle.id.clone();
        span.record("jsonrpc.request.id", tracing::field::display(&id));

        let mut pending = Pending { handle: None, inbox: &self.inbox };
        let answer = (&mut pending.handle.insert(handle).rx).await;
        pending.handle = None;
        self.inbox.forget(&id);

        match answer.map_err(|_| errors::lost())? {
            Ok(ServerResult::CustomResult(result)) => Ok(result.0),
            Ok(typed) => Ok(serde_json::to_value(typed).unwrap_or_default()),
            Err(error) => {
                if let rmcp::ServiceError::McpError(error) = &error {
                    span.record("rpc.response.status_code", tracing::field::display(error.code.0));
                }
                Err(errors::of_request(error))
            }
        }
    }
}
