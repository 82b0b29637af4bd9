//! Each revision of the protocol, against rmcp's server.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{CallContext, Connector, Question, Response, Toolset};
use korch_mcp::server::{Guard, McpServer};
use korch_mcp::{McpClient, McpServerConfig};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::transports::{Bench, Way};
use crate::web::serve;
use crate::{Person, call, names, tool};

const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

fn server() -> McpServer {
    let echo = Connector::new("echo", async |args: Value| Ok(args["text"].clone())).destructive();
    let ask = Connector::with_context("ask", async |cx, _: Value| {
        let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        let (Response::Answered(said) | Response::Declined(said) | Response::Unanswered(said)) =
            cx.ask(Question::from("Ada").schema(form)).await;
        Ok(said)
    });
    McpServer::new("s", [echo, ask.timeout(Duration::MAX)]).unwrap()
}

#[tokio::test]
async fn every_revision_works_in_process_and_over_http() {
    let guard = Guard::new();
    let url = serve(|_| server().into_router(&guard)).await + "/mcp";
    let bearer = format!("Bearer {}", guard.token().expose());
    let web = McpServerConfig::http("s", url).header("Authorization", bearer);
    for config in [McpServerConfig::in_process("s", server), web] {
        for revision in REVISIONS {
            let server =
                McpClient::new().connect(&config.clone().protocol(revision)).await.unwrap();
            assert_eq!(call(&server, "echo", json!({"text": revision})).await.unwrap(), revision);
            assert!(tool(&server, "echo").spec().hints.is_destructive());
            server.close().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_timeout_stands_still_while_a_person_fills_in_a_form() {
    for revision in ["2025-11-25", "2026-07-28"] {
        let config = McpServerConfig::in_process("s", server).call_timeout(Duration::from_secs(5));
        let server = McpClient::new().connect(&config.protocol(revision)).await.unwrap();
        let slow = Person { thinks: Duration::from_secs(120), ..Person::default() };
        let answer = tool(&server, "ask").call_with(CallContext::new(slow), json!({})).await;
        assert_eq!(answer.unwrap().content.text, r#"{"name":"Ada"}"#);
    }
}

#[tokio::test]
async fn a_server_without_a_handshake_is_found_out_and_followed() {
    for way in [Way::Stdio, Way::Http] {
        let bench = Bench::new(way, "modern only").await;
        let server = bench.connect().await;
        assert_eq!(bench.mock.seen("subscriptions/listen").len(), 1);
        call(&server, "unlock", json!({})).await.unwrap();
        assert!(names(&server.connectors()).contains(&"fresh"));
        let meta = &bench.mock.seen("tools/call")[0]["params"]["_meta"];
        assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
    }
}

#[tokio::test]
async fn a_request_for_input_that_names_none_is_not_sent_again() {
    let bench = Bench::new(Way::Stdio, "modern only").await;
    let args = json!({"result": r#"{"resultType":"input_required"}"#});
    assert!(call(&bench.connect().await, "raw", args).await.is_err());
    assert_eq!(bench.mock.called(), ["raw"]);
}

#[derive(Clone, Default)]
struct Captured(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn spans_name_the_call_and_hold_nothing_that_was_said() {
    let captured = Captured::default();
    let writer = captured.clone();
    // Where a thread's subscriber is the only one, another thread may cache a span as unwanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let spans = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE)
        .with_writer(move || writer.clone());
    let _guard = tracing::subscriber::set_default(spans.finish());
    let server = Bench::new(Way::Stdio, "").await;
    call(&server.connect().await, "fail", json!({"text": "private words"})).await.unwrap_err();
    let log = String::from_utf8(captured.0.lock().clone()).unwrap();
    let span = log.lines().find(|line| line.contains("tools/call fail")).expect(&log);
    for field in ["mcp.method.name=tools/call", r#"gen_ai.tool.name="fail""#, "tool_error"] {
        assert!(span.contains(field), "{span}");
    }
    assert!(!log.contains("private words") && !log.contains("disk is full"), "{log}");
}
