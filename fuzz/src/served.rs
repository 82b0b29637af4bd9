//! What clients send to a served swarm.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use http::Request;
use korch::a2a::A2aServer;
use korch::prelude::*;
use korch::serve::{Host, Visitor};
use korch::{Message, ModelError, ModelGateway, ModelRequest, Reply, ToolCall};
use tower_service::Service;

use crate::block_on;

/// Stands in a request for the id of the latest pause, which is random.
const PAUSE: &str = "$PAUSE";
/// The same for the latest run, which is an A2A task.
const RUN: &str = "$RUN";
const FILE: &str = "data:text/plain;base64,aGk=";

/// Each seed is a chat, with a request a line.
fn chats(chats: &[&[Value]]) -> Vec<String> {
    chats.iter().map(|chat| chat.iter().map(|request| format!("{request}\n")).collect()).collect()
}

pub fn ag_ui_requests() -> Vec<String> {
    let say = |content: Value| {
        json!({"threadId": "t", "runId": "r", "state": {"a": 1}, "tools": [{"name": "ui"}],
            "context": [{"description": "a", "value": "b"}],
            "messages": [{"id": "m", "role": "user", "content": content}]})
    };
    let file = json!([{"source": {"type": "url", "value": FILE}, "metadata": {"filename": "a"}}]);
    let go_on = |name: &str, value: Value| json!({"threadId": "t", "runId": "s", "messages": [], name: value});
    let payload = json!({"approved": true, "editedArgs": {}});
    let resume = json!([{"interruptId": PAUSE, "status": "resolved", "payload": payload}]);
    let result = json!([{"id": "n", "role": "tool", "toolCallId": "c", "content": "done"}]);
    chats(&[
        &[say(file), go_on("forwardedProps", json!({"regenerate": true}))],
        &[say("pay".into()), go_on("resume", resume)],
        &[say("ui".into()), go_on("messages", result)],
    ])
}

pub fn ag_ui(input: &[u8]) -> Option<()> {
    chat(input, "/", Some("/t/messages"), |host| host.ag_ui())
}

pub fn ai_sdk_requests() -> Vec<String> {
    let send = |role: &str, part: Value| {
        json!({"id": "t", "tools": {"ui": {"description": "a"}}, "trigger": "submit-message",
            "messages": [{"id": role, "role": role, "parts": [part]}]})
    };
    let say = |text: &str| send("user", json!({"type": "text", "text": text}));
    let approval = json!({"type": "tool-pay", "toolCallId": "c", "state": "approval-responded",
        "approval": {"id": PAUSE, "approved": true}});
    let result =
        json!({"type": "tool-ui", "toolCallId": "c", "state": "output-available", "output": 1});
    let again = json!({"id": "t", "trigger": "regenerate-message", "messageId": "user",
        "message": {"id": "user", "role": "user", "parts": [{"type": "text", "text": "hi"}]}});
    chats(&[
        &[send("user", json!({"type": "file", "url": FILE, "filename": "a"})), again],
        &[say("pay"), send("assistant", approval)],
        &[say("ui"), send("assistant", result)],
    ])
}

pub fn ai_sdk(input: &[u8]) -> Option<()> {
    chat(input, "/", Some("/t/messages"), |host| host.ai_sdk())
}

pub fn a2a_requests() -> Vec<String> {
    let call = |method: &str, params: Value| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let send = |method: &str, task: &str, part: Value| {
        let message = json!({"messageId": method, "contextId": "t", "taskId": task,
            "role": "ROLE_USER", "parts": [part]});
        call(method, json!({"message": message, "configuration": {"historyLength": 2}}))
    };
    let pay = send("SendMessage", "", json!({"text": "pay"}));
    let approval = json!({"data": {"pause": PAUSE, "decision": "approve"}});
    let listing = json!({"contextId": "t", "pageSize": 1, "pageToken": "",
        "statusTimestampAfter": "2026-01-01T00:00:00Z"});
    chats(&[
        &[send("SendMessage", "", json!({"raw": "aGk="})), call("ListTasks", listing)],
        &[pay.clone(), send("SendStreamingMessage", RUN, approval)],
        &[pay, call("CancelTask", json!({"id": RUN})), call("GetTask", json!({"id": RUN}))],
    ])
}

pub fn a2a(input: &[u8]) -> Option<()> {
    chat(input, "/a2a", None, |host| A2aServer::new(host, "A shop").router())
}

/// Calls the tool that a message names.
struct Model;

#[async_trait]
impl ModelGateway for Model {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        Ok(match request.messages.last() {
            Some(said @ Message::User(_))
                if request.tools.iter().any(|it| it.name == said.text()) =>
            {
                Reply::calling([ToolCall::new(said.text(), json!({})).with_id("c")])
            }
            _ => Reply::say("Done."),
        })
    }
}

/// No request is the server's fault or has an endless answer, each event is JSON, and nothing is paid
/// unless a request names the pause.
fn chat(input: &[u8], path: &str, history: Option<&str>, serve: fn(Host) -> Router) -> Option<()> {
    static PAYMENTS: AtomicUsize = AtomicUsize::new(0);
    static PAY: LazyLock<Connector> = LazyLock::new(|| {
        let pay = |_: Value| async { Ok(PAYMENTS.fetch_add(1, Ordering::Relaxed).to_string()) };
        Connector::new("pay", pay).destructive()
    });
    let (text, paid_before) = (str::from_utf8(input).ok()?, PAYMENTS.load(Ordering::Relaxed));
    block_on(async {
        let runs = Runs::new(MemoryStore::new());
        let swarm = Swarm::builder().gateway(Model).connector(PAY.clone()).store(runs.clone());
        let swarm = swarm.add(WorkerAgent::new("clerk").tools(["pay"])).build().unwrap();
        let visitor = |_| async { Ok(Visitor::new("ann").may_approve(true)) };
        let mut router = serve(Host::new("shop", swarm, visitor));
        for line in text.lines().take(4) {
            let request = Request::post(path).header("content-type", "application/json");
            let body = Body::from(with_ids(line, &runs).await);
            send(&mut router, request.header("a2a-version", "1.0").body(body).unwrap()).await;
        }
        if let Some(history) = history {
            send(&mut router, Request::get(history).body(Body::empty()).unwrap()).await;
        }
    });
    assert!(text.contains(PAUSE) || PAYMENTS.load(Ordering::Relaxed) == paid_before);
    Some(())
}

async fn with_ids(request: &str, runs: &Runs) -> String {
    let Some(latest) = runs.list(&Default::default()).await.unwrap().into_iter().next() else {
        return request.into();
    };
    let pauses = runs.report(&latest.run_id).await.unwrap().pauses;
    request.replace(RUN, &latest.run_id).replace(PAUSE, pauses.first().map_or("", |it| &it.id))
}

async fn send(router: &mut Router, request: Request<Body>) {
    let (head, body) = router.call(request).await.unwrap().into_parts();
    let body = tokio::time::timeout(Duration::from_secs(3600), to_bytes(body, usize::MAX)).await;
    let body = String::from_utf8(body.expect("the answer ends").unwrap().into()).unwrap();
    assert!(!head.status.is_server_error(), "{body}");
    if head.headers.get("content-type").is_some_and(|kind| kind == "text/event-stream") {
        let lines = body.split(['\n', '\r']).filter(|it| !it.is_empty() && !it.starts_with(':'));
        let is_id =
            |line: &str| line.strip_prefix("id: ").is_some_and(|id| id.parse::<u64>().is_ok());
        for data in
            lines.filter(|line| !is_id(line)).map(|line| line.strip_prefix("data: ").expect(line))
        {
            assert!(data == "[DONE]" || data.parse::<Value>().unwrap().is_object());
        }
    }
}
