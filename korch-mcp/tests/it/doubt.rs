//! Which failures leave it open whether a call took effect, and which calls are sent again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use korch_core::{CallContext, Connector, ToolError, ToolOutput, ToolSpec, Toolset, async_trait};
use korch_mcp::server::McpServer;
use korch_mcp::{FakeSession, McpClient, McpError, McpErrorKind, McpServerConfig, McpSession};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::transports::{Bench, WAYS, Way};
use crate::{Person, call, names, tool, until};

#[tokio::test]
async fn a_status_is_a_doubt_unless_it_refuses_and_nothing_is_sent_twice() {
    // With the server's own error, with a page, and with words that speak of a session.
    for body in ["own", "page", "session"] {
        let bench = Bench::new(Way::Http, "").await;
        let server = bench.connect().await;
        let refusals = [400, 401, 403, 413, 429].map(|status| (status, false));
        let doubts = [303, 408, 499, 500, 502, 503, 504, 524].map(|status| (status, true));
        for (status, is_in_doubt) in refusals.into_iter().chain(doubts) {
            let before = bench.mock.called().len();
            let args = json!({"status": status, "body": body});
            let error = call(&server, "echo", args).await.unwrap_err();
            let seen = (error.is_in_doubt(), bench.mock.called().len() - before);
            assert_eq!(seen, (is_in_doubt, 1), "{status} {body}: {error}");
        }
    }
}

#[tokio::test]
async fn only_a_result_or_a_servers_own_error_is_a_known_end() {
    for way in WAYS {
        let bench = Bench::new(way, "").await;
        let server = bench.connect().await;
        for (name, args, is_in_doubt) in [
            ("fail", json!({}), false),
            ("refuse", json!({}), false),
            ("refuse", json!({"code": -32000, "why": "Out of stock"}), false),
            ("refuse", json!({"code": -32000, "why": "Connection closed"}), true),
            ("refuse", json!({"code": -32001, "why": "Request timed out"}), true),
            ("raw", json!({"result": "7"}), true),
            ("raw", json!({"result": r#"{"task": {"taskId": "t"}}"#}), true),
            ("raw", json!({"result": "{not JSON"}), true),
            ("die", json!({}), true),
        ] {
            let limit = if args["result"] == "{not JSON" { 1 } else { 60 };
            let tool = tool(&server, name).timeout(Duration::from_secs(limit));
            let error = tool.call(args.clone()).await.unwrap_err();
            assert_eq!(error.is_in_doubt(), is_in_doubt, "{way:?} {name} {args}: {error}");
        }
    }
}

#[tokio::test]
async fn a_served_or_faked_tools_doubt_reaches_its_caller() {
    let pay = Connector::new("pay", async |args: Value| {
        let error = ToolError::new("the bank fell silent");
        Err::<(), _>(if args["sent"] == true { error.in_doubt() } else { error })
    });
    let server = McpServer::new("s", [pay.clone()]).unwrap();
    let config = McpServerConfig::in_process("s", move || server.clone());
    for client in [McpClient::new(), FakeSession::new().connector(pay).client()] {
        let server = client.connect(&config).await.unwrap();
        for sent in [true, false] {
            let error = call(&server, "pay", json!({"sent": sent})).await.unwrap_err();
            assert_eq!((error.is_in_doubt(), &*error.message), (sent, "the bank fell silent"));
        }
    }
}

/// A session that is lost, or fails to list its tools, when it is told to.
#[derive(Clone, Default)]
struct Flaky {
    fake: FakeSession,
    is_lost: Arc<AtomicBool>,
    failing_lists: Arc<AtomicU32>,
}

#[async_trait]
impl McpSession for Flaky {
    async fn list_tools(&self) -> Result<Vec<ToolSpec>, McpError> {
        match self.failing_lists.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => Err(McpError::new(McpErrorKind::Failed, "busy")),
            Err(_) => self.fake.list_tools().await,
        }
    }

    async fn call_tool(
        &self,
        name: &str,
        args: &Value,
        cx: &CallContext,
    ) -> Result<ToolOutput, McpError> {
        self.fake.call_tool(name, args, cx).await
    }

    async fn close(&self) {}

    fn is_lost(&self) -> bool {
        self.is_lost.load(SeqCst)
    }

    async fn watch_tools(&self) -> Option<watch::Receiver<u64>> {
        self.fake.watch_tools().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_does_not_start_again_leaves_no_doubt() {
    for hangs in [false, true] {
        let flaky = Flaky { fake: FakeSession::new().tool("pay", "paid"), ..Flaky::default() };
        let session = flaky.clone();
        let client = McpClient::with_session_factory(move |_| {
            let session = session.clone();
            async move {
                match session.is_lost() {
                    false => Ok(session),
                    true if hangs => std::future::pending().await,
                    true => Err(McpError::new(McpErrorKind::ConnectionLost, "it exited")),
                }
            }
        });
        let config = McpServerConfig::stdio("s", "x").call_timeout(Duration::from_secs(5));
        let server = client.connect(&config).await.unwrap();
        flaky.is_lost.store(true, SeqCst);
        let error = call(&server, "pay", json!({})).await.unwrap_err();
        assert!(!error.is_in_doubt() && error.message.starts_with("the call was not sent"));
        assert_eq!(flaky.fake.calls(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_fails_after_a_change_is_tried_again() {
    let flaky = Flaky::default();
    let session = flaky.clone();
    let client = McpClient::with_session_factory(move |_| std::future::ready(Ok(session.clone())));
    let server = client.connect(&McpServerConfig::stdio("s", "x")).await.unwrap();
    flaky.failing_lists.store(3, SeqCst);
    flaky.fake.tool("fresh", ());
    until(|| names(&server.connectors()) == ["fresh"]).await;
}

#[tokio::test]
async fn a_late_question_is_not_put_to_the_person_behind_the_next_call() {
    for way in [Way::Stdio, Way::Sse] {
        let bench = Bench::new(way, "").await;
        let server = bench.connect().await;
        let hang = tool(&server, "hang");
        let given_up = tokio::spawn(async move { hang.call(json!({})).await });
        until(|| bench.mock.called() == ["hang"]).await;
        given_up.abort();
        until(|| !bench.mock.seen("notifications/cancelled").is_empty()).await;

        let person = Person::default();
        let on_behalf = async |name| {
            let (tool, cx) = (tool(&server, name), CallContext::new(person.clone()));
            tool.call_with(cx, json!({"text": "Ada"})).await.unwrap().content.text
        };
        // Nor does a log line, which could be the first call's too.
        on_behalf("report").await;
        assert!(!format!("{:?}", person.notices.lock()).contains("low on ink"));
        assert_eq!(on_behalf("ask").await, r#"{"action":"decline"}"#);
        assert_eq!(bench.mock.seen("initialize").len(), 1);

        // On a new connection nothing is late.
        assert!(on_behalf("ask").await.contains("accept"));
        assert_eq!(bench.mock.seen("initialize").len(), 2);
    }
}
