//! One set of checks, over each transport.

use std::time::Duration;

use korch_core::{CallContext, ErrorCode, Notice, Progress, Toolset};
use korch_mcp::{McpClient, McpConnection, McpError, McpServerConfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::Mock;
use crate::web::{Web, serve};
use crate::{Person, call, names, tool, until};

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Stdio,
    Http,
    Sse,
}

pub const WAYS: [Way; 3] = [Way::Stdio, Way::Http, Way::Sse];

pub struct Bench {
    pub mock: Mock,
    pub web: Web,
    pub config: McpServerConfig,
    pub folder: TempDir,
}

impl Bench {
    pub async fn new(way: Way, habit: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mock = Mock::new(habit, folder.path().join("log"));
        let web = Web::new(&mock);
        let config = match way {
            Way::Stdio => crate::stdio::child(&mock),
            Way::Http => McpServerConfig::http("s", serve(|_| web.routes()).await + "/mcp"),
            Way::Sse => McpServerConfig::http("s", serve(|_| web.routes()).await + "/old/sse"),
        };
        Self { mock, web, config, folder }
    }

    pub async fn try_connect(&self) -> Result<McpConnection, McpError> {
        McpClient::new().token_folder(self.folder.path()).connect(&self.config).await
    }

    pub async fn connect(&self) -> McpConnection {
        self.try_connect().await.unwrap()
    }
}

async fn on_each(check: impl AsyncFn(&McpConnection, &Mock)) {
    for way in WAYS {
        eprintln!("over {way:?}");
        let bench = Bench::new(way, "").await;
        let server = bench.connect().await;
        check(&server, &bench.mock).await;
        server.close().await;
    }
}

#[tokio::test]
async fn calls_overlap_on_one_connection_and_errors_carry_their_message() {
    on_each(async |server, mock| {
        let texts: Vec<_> = (0..40).map(|n| format!("héron {n}\n")).collect();
        let calls = texts.iter().map(|text| call(server, "echo", json!({"text": text})));
        assert_eq!(futures::future::try_join_all(calls).await.unwrap(), texts);
        for (name, why) in [("fail", "disk is full"), ("refuse", "no such row")] {
            let error = call(server, name, json!({})).await.unwrap_err();
            assert_eq!(error.to_string(), format!("TOOL_EXECUTION_FAILED: {why}"));
        }
        assert_eq!(call(server, "ping", json!({})).await.unwrap(), "{}");
        assert_eq!(mock.seen("initialize").len(), 1);
    })
    .await;
}

#[tokio::test]
async fn every_kind_of_result_is_read() {
    on_each(async |server, _| {
        let raw = async |result: &str| {
            tool(server, "raw").call(json!({"result": result})).await.unwrap().into_content()
        };
        assert_eq!(raw("{}").await.text, "(the result is empty)");
        assert_eq!(
            raw(r#"{"structuredContent":{"c":21,"f":70}}"#).await.text,
            r#"{"c":21,"f":70}"#
        );
        assert_eq!(
            raw(r#"{"content":[{"type":"text","text":"a\ud83d"}]}"#).await.text,
            "a\u{fffd}"
        );
        let blocks = json!({"content": [
            {"type": "image", "mimeType": "image/jpeg", "data": PNG},
            {"type": "audio", "mimeType": "audio/wav", "data": "UklGRiQAAABXQVZF"},
            {"type": "resource", "resource": {"uri": "file:///n", "text": "words"}},
            {"type": "resource_link", "uri": "file:///m", "name": "m"},
            {"type": "hologram"},
        ]});
        let content = raw(&blocks.to_string()).await;
        let types: Vec<_> = content.files.iter().map(|file| file.media_type()).collect();
        assert_eq!(types, ["image/png", "audio/wav"]);
        let lines = [
            "words",
            "(a link to a resource: m, file:///m)",
            "(hologram content that cannot be shown)",
        ];
        assert_eq!(content.text, lines.join("\n"));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_and_logs_come_in_order_before_the_result() {
    on_each(async |server, _| {
        let person = Person::default();
        tool(server, "report")
            .call_with(CallContext::new(person.clone()), json!({}))
            .await
            .unwrap();
        let step =
            |done| Notice::Progress(Progress { done: f64::from(done), ..Progress::default() });
        let log = Notice::Log { level: "warning".into(), message: "low on ink".into() };
        assert_eq!(*person.notices.lock(), (1..=20).map(step).chain([log]).collect::<Vec<_>>());
    })
    .await;
}

async fn ask(server: &McpConnection, cx: CallContext) -> Value {
    let answer = tool(server, "ask").call_with(cx, json!({"text": "Ada"})).await.unwrap();
    serde_json::from_str(&answer.content.text).unwrap()
}

#[tokio::test]
async fn a_question_reaches_the_person_behind_its_call_or_is_declined() {
    for way in WAYS {
        let bench = Bench::new(way, "").await;
        let server = bench.connect().await;
        let accepted = json!({"action": "accept", "content": {"name": "Ada", "age": 7}});
        assert_eq!(ask(&server, CallContext::new(Person::default())).await, accepted);
        assert_eq!(ask(&server, CallContext::default()).await, json!({"action": "decline"}));

        let hang = tool(&server, "hang");
        let other = tokio::spawn(async move { hang.call(json!({})).await });
        until(|| bench.mock.called().contains(&"hang".into())).await;
        // Only Streamable HTTP shows which of two calls is asking.
        let expected = if way == Way::Http { accepted } else { json!({"action": "decline"}) };
        assert_eq!(ask(&server, CallContext::new(Person::default())).await, expected);
        other.abort();
    }
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled_and_the_connection_goes_on() {
    on_each(async |server, mock| {
        let hang = tool(server, "hang").timeout(Duration::from_secs(1));
        assert_eq!(hang.call(json!({})).await.unwrap_err().code, ErrorCode::ToolTimeout);
        until(|| !mock.seen("notifications/cancelled").is_empty()).await;
        let cancelled = &mock.seen("notifications/cancelled")[0]["params"]["requestId"];
        assert_eq!(*cancelled, mock.seen("tools/call")[0]["id"]);
        assert_eq!(call(server, "echo", json!({})).await.unwrap(), "fine");
        assert_eq!(mock.seen("initialize").len(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_lost_call_is_not_repeated_and_the_next_one_works() {
    on_each(async |server, mock| {
        let error = call(server, "die", json!({})).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::ToolConnectionLost);
        assert!(error.message.contains("may have taken effect"), "{error}");
        let next = (0..8).map(|_| call(server, "echo", json!({})));
        futures::future::try_join_all(next).await.unwrap();
        assert_eq!(mock.called().iter().filter(|name| *name == "die").count(), 1);
        assert!(mock.seen("initialize").len() <= 2);
    })
    .await;
}

#[tokio::test]
async fn a_tool_that_a_call_adds_is_there_when_the_call_returns() {
    on_each(async |server, _| {
        let before = server.changes();
        call(server, "unlock", json!({})).await.unwrap();
        assert!(server.changes() > before && names(&server.connectors()).contains(&"fresh"));
    })
    .await;
}

#[tokio::test]
async fn resources_and_prompts_are_listed_and_read() {
    on_each(async |server, _| {
        let uris: Vec<_> = server.resources().await.unwrap().into_iter().map(|it| it.uri).collect();
        assert_eq!(uris, ["note://a", "note://{id}"]);
        assert_eq!(server.read_resource("note://a").await.unwrap().text, "héron");
        assert_eq!(server.prompts().await.unwrap()[0].arguments[0].name, "who");
        let messages = server.prompt("greet", json!({"who": "Ada"})).await.unwrap();
        assert_eq!([&messages[0].role, &messages[0].content.text], ["user", "Ada"]);
    })
    .await;
}

#[tokio::test]
async fn a_closed_connection_stays_closed() {
    on_each(async |server, mock| {
        server.close().await;
        let error = call(server, "echo", json!({})).await.unwrap_err();
        assert!(error.message.starts_with("the call was not sent") && !error.is_in_doubt());
        assert_eq!((mock.seen("initialize").len(), mock.called().len()), (1, 0));
    })
    .await;
}
