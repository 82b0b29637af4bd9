//! Spans after OpenTelemetry's conventions for MCP. They hold nothing that was said.

use std::fmt::Display;

use korch_core::CallContext;
use rmcp::model::ProtocolVersion;
use tracing::Span;
use tracing::field::{Empty, debug, display};
#[cfg(feature = "opentelemetry")]
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::McpError;

const CALL_TOOL: &str = "tools/call";
/// The span in which a swarm calls a connector.
const EXECUTE_TOOL: &str = "execute_tool";

/// Where a server is, as spans tell it.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// The host and port; none for a pipe.
    pub(crate) address: Option<(String, u16)>,
}

/// The span of one request: its own, or that of the tool call which it carries out.
pub(super) struct RequestSpan {
    span: Span,
    is_own: bool,
}

impl RequestSpan {
    pub(super) fn new(
        origin: &Origin,
        revision: &ProtocolVersion,
        method: &str,
        name: Option<&str>,
        cx: Option<&CallContext>,
    ) -> Self {
        let current = Span::current();
        let is_traced = method == CALL_TOOL
            && cx.is_some_and(|cx| !cx.run_id().is_empty())
            && current.metadata().is_some_and(|span| span.name() == EXECUTE_TOOL);
        let span = if is_traced { current } else { own_span(method, name) };
        let this = Self { span, is_own: !is_traced };
        this.set("mcp.method.name", method);
        this.set("mcp.protocol.version", revision.as_str());
        this.set("network.transport", if origin.address.is_some() { "tcp" } else { "pipe" });
        if let Some((host, port)) = &origin.address {
            this.set("server.address", host);
            this.set_port(*port);
        }
        this
    }

    pub(super) fn span(&self) -> &Span {
        &self.span
    }

    pub(super) fn set(&self, key: &'static str, value: impl Display) {
        if self.is_own {
            self.span.record(key, display(value));
        } else {
            // `tracing` takes no field that the span did not declare.
            #[cfg(feature = "opentelemetry")]
            self.span.set_attribute(key, value.to_string());
        }
    }

    fn set_port(&self, port: u16) {
        if self.is_own {
            self.span.record("server.port", i64::from(port));
        } else {
            #[cfg(feature = "opentelemetry")]
            self.span.set_attribute("server.port", i64::from(port));
        }
    }

    /// Marks the span as failed, by the kind alone: a message may hold what was said.
    pub(super) fn fail(&self, error: &McpError) {
        self.fail_with(debug(error.kind));
    }

    pub(super) fn fail_with(&self, kind: impl tracing::Value) {
        if self.is_own {
            self.span.record("otel.status_code", "ERROR").record("error.type", kind);
        }
    }

    /// The W3C trace context, by which the server's spans become children of this one.
    #[cfg(feature = "opentelemetry")]
    pub(super) fn propagate(&self, meta: &mut rmcp::model::MetaObject) {
        use opentelemetry::trace::TraceContextExt;

        let context = self.span.context();
        let parent = context.span().span_context().clone();
        if parent.is_valid() {
            let (trace, span, flags) = (parent.trace_id(), parent.span_id(), parent.trace_flags());
            meta.set_traceparent(format!("00-{trace}-{span}-{flags:02x}"));
            let state = parent.trace_state().header();
            if !state.is_empty() {
                meta.set_tracestate(state);
            }
        }
    }
}

fn own_span(method: &str, name: Option<&str>) -> Span {
    let tool = name.filter(|_| method == CALL_TOOL);
    tracing::info_span!(
        "mcp",
        otel.name = name.map_or_else(|| method.to_owned(), |name| format!("{method} {name}")),
        otel.kind = "client",
        otel.status_code = Empty,
        mcp.method.name = Empty,
        mcp.protocol.version = Empty,
        gen_ai.operation.name = tool.map(|_| EXECUTE_TOOL),
        gen_ai.tool.name = tool,
        gen_ai.prompt.name = name.filter(|_| method == "prompts/get"),
        jsonrpc.request.id = Empty,
        network.transport = Empty,
        server.address = Empty,
        server.port = Empty,
        rpc.response.status_code = Empty,
        "error.type" = Empty,
    )
}
