//! The server as a client sees it, line by line on the wire.

use std::time::Duration;

use korch_core::{CallContext, File, Image, Question, Response, ToolError, ToolOutput};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::*;

struct Client(BufReader<DuplexStream>);

impl Client {
    fn connect(tool: Connector) -> Self {
        Self::of(McpServer::new("test", [tool]).unwrap())
    }

    fn of(server: McpServer) -> Self {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        tokio::spawn(async move { server.serve(theirs).await.unwrap().waiting().await });
        Self(BufReader::new(ours))
    }

    async fn initialized(tool: Connector, capabilities: Value) -> Self {
        let mut client = Self::connect(tool);
        let me = json!({"name": "client", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": me});
        client.request("initialize", hello).await;
        client.send(json!({"method": "notifications/initialized"})).await;
        client
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.0.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn next(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        serde_json::from_str(&line).unwrap()
    }

    async fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": "r", "method": method, "params": params})).await;
        self.next().await
    }

    /// A request of revision 2026-07-28, from a client that has forms and tasks.
    async fn stateless(&mut self, method: &str, mut params: Value) -> Value {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {
                "elicitation": {"form": {}},
                "extensions": {"io.modelcontextprotocol/tasks": {}},
            },
            "io.modelcontextprotocol/clientInfo": {"name": "client", "version": "1"},
        });
        self.request(method, params).await
    }

    async fn start_task(&mut self) -> Value {
        let started = self.stateless("tools/call", json!({"name": "tool"})).await;
        json!({"taskId": started["result"]["taskId"]})
    }

    async fn call(&mut self, args: Value) -> Value {
        self.request("tools/call", json!({"name": "tool", "arguments": args})).await
    }
}

fn asking(question: Question) -> Connector {
    Connector::with_context("tool", move |cx: CallContext, _: Value| {
        let question = question.clone();
        async move {
            match cx.ask(question).await {
                Response::Answered(answer) => Ok(answer),
                Response::Declined(why) | Response::Unanswered(why) => Err(ToolError::new(why)),
            }
        }
    })
}

#[tokio::test]
async fn each_kind_of_file_goes_out_in_its_own_block() {
    let tool = Connector::new("tool", |_: Value| async move {
        Ok(ToolOutput::from(File::from_bytes(b"%PDF-1")?.named("May bill.pdf"))
            .file(File::from_bytes(b"ID3\x04")?)
            .file(File::from_text("KEY=hunter2-hunter2").named(".env")))
    });
    let mut client = Client::initialized(tool.secret("hunter2-hunter2"), json!({})).await;
    let pdf = json!({"uri": "attachment:///May%20bill.pdf", "mimeType": "application/pdf", "blob": "JVBERi0x"});
    let text = json!({"uri": "attachment:///.env", "mimeType": "text/plain", "text": "KEY=[korch:masked]"});
    let blocks = json!([
        {"type": "resource", "resource": pdf},
        {"type": "audio", "data": "SUQzBA==", "mimeType": "audio/mpeg"},
        {"type": "resource", "resource": text},
    ]);
    assert_eq!(client.call(json!({})).await["result"]["content"], blocks);
}

#[tokio::test]
async fn hints_results_and_errors_are_translated() {
    let tool = Connector::new("tool", |args: Value| async move {
        let image = Image::from_bytes(b"GIF89a").unwrap();
        match args.get("fail") {
            Some(_) => Err(ToolError::new("hunter2-hunter2 is wrong")),
            None => Ok(ToolOutput::from(json!({"n": 6})).image(image)),
        }
    });
    let tool = tool.destructive().secret("hunter2-hunter2");
    let mut client = Client::initialized(tool, json!({})).await;
    let listed = &client.request("tools/list", json!({})).await["result"]["tools"][0];
    let hints = json!({"readOnlyHint": false, "destructiveHint": true, "openWorldHint": false});
    assert_eq!(listed["annotations"], hints);
    assert_eq!(listed["inputSchema"]["type"], "object");

    let result = &client.call(json!({})).await["result"];
    assert_eq!(result["structuredContent"], json!({"n": 6}));
    assert_eq!(result["content"][0]["text"], r#"{"n":6}"#);
    assert_eq!(result["content"][1]["mimeType"], "image/gif");

    let result = &client.call(json!({"fail": true})).await["result"];
    assert_eq!(result["isError"], true);
    assert_eq!(result["content"][0]["text"], "[korch:masked] is wrong");
    let unknown = client.request("tools/call", json!({"name": "other"})).await;
    assert_eq!(unknown["error"]["code"], -32602);
}

#[tokio::test]
async fn progress_past_the_limit_is_dropped_and_the_result_comes() {
    let tool = Connector::with_context("tool", |cx: CallContext, _: Value| async move {
        (0..100_000).for_each(|n| cx.progress(n.to_string()));
        Ok("done")
    });
    let mut client = Client::initialized(tool, json!({})).await;
    let call = json!({"name": "tool", "_meta": {"progressToken": 7}});
    let mut message = client.request("tools/call", call).await;
    for n in 0..256 {
        assert_eq!(message["params"]["message"], n.to_string());
        message = client.next().await;
    }
    assert_eq!(message["result"]["content"][0]["text"], "done");
}

#[tokio::test]
async fn progress_rises_and_cancelling_ends_the_handler() {
    let (started, mut contexts) = tokio::sync::mpsc::unbounded_channel();
    let tool = Connector::with_context("tool", move |cx: CallContext, _: Value| {
        cx.progress("one");
        cx.progress("two");
        started.send(cx).unwrap();
        std::future::pending::<Result<(), _>>()
    });
    let mut client = Client::initialized(tool, json!({})).await;
    let call = json!({"name": "tool", "_meta": {"progressToken": 7}});
    let (first, second) = (client.request("tools/call", call).await, client.next().await);
    assert_eq!(second["params"]["message"], "two");
    assert!(first["params"]["progress"].as_f64() < second["params"]["progress"].as_f64());
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": "r"}})).await;
    contexts.recv().await.unwrap().cancellation().cancelled().await;
}

#[tokio::test]
async fn a_question_goes_unanswered_when_the_client_cannot_ask() {
    let mut client = Client::initialized(asking("sure?".into()), json!({})).await;
    let result = &client.call(json!({})).await["result"];
    assert_eq!(result["content"][0]["text"], "the client cannot ask a person");
}

#[tokio::test]
async fn a_question_is_an_elicitation_whose_answer_is_checked() {
    let form = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let tool = asking(Question::from("how many?").schema(form));
    let mut client = Client::initialized(tool, json!({"elicitation": {}})).await;
    for (reply, expected) in [
        (json!({"action": "accept", "content": {"n": 3}}), r#"{"n":3}"#),
        (json!({"action": "accept", "content": {"n": "x"}}), "the answer does not fit"),
        (json!({"action": "decline"}), "the person declined"),
    ] {
        let asked = client.call(json!({})).await;
        assert_eq!(asked["params"]["message"], "how many?");
        client.send(json!({"id": asked["id"], "result": reply})).await;
        let text = client.next().await["result"]["content"][0]["text"].take();
        assert!(text.as_str().unwrap().starts_with(expected), "{text}");
    }
}

#[tokio::test]
async fn a_stateless_client_answers_in_a_second_request_and_only_once() {
    let mut client = Client::connect(asking("name?".into()));
    let mut call = json!({"name": "tool"});
    let asked = &client.stateless("tools/call", call.clone()).await["result"];
    assert_eq!(asked["inputRequests"]["question"]["params"]["message"], "name?");
    call["requestState"] = asked["requestState"].clone();
    call["inputResponses"] =
        json!({"question": {"action": "accept", "content": {"answer": "Ada"}}});
    let ended = client.stateless("tools/call", call.clone()).await;
    assert_eq!(ended["result"]["content"][0]["text"], "Ada");
    assert_eq!(client.stateless("tools/call", call).await["error"]["code"], -32602);
}

const MINUTE: Duration = Duration::from_secs(60);

/// A client of a tool whose calls are tasks of this length. Each holds a clone of the `Arc`.
fn with_tasks(length: Duration) -> (Client, std::sync::Weak<()>) {
    let held = Arc::new(());
    let calls = Arc::downgrade(&held);
    let tool = Connector::with_state("tool", held, move |held, _: Value| async move {
        tokio::time::sleep(length).await;
        drop(held);
        Ok("done")
    });
    let tool = tool.timeout(Duration::MAX);
    let server = McpServer::new("test", [tool]).unwrap().as_task("tool", TaskPolicy::required());
    (Client::of(server), calls)
}

#[tokio::test(start_paused = true)]
async fn a_task_past_its_idle_limit_is_stopped_with_no_further_request() {
    let (mut client, calls) = with_tasks(1_000 * MINUTE);
    let task = client.start_task().await;
    for _ in 0..3 {
        tokio::time::sleep(59 * MINUTE).await;
        assert_eq!(
            client.stateless("tasks/get", task.clone()).await["result"]["status"],
            "working"
        );
    }
    let while_running = calls.strong_count();
    tokio::time::sleep(61 * MINUTE).await;
    assert_eq!(calls.strong_count(), while_running - 1);
    assert_eq!(client.stateless("tasks/get", task).await["error"]["code"], -32602);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_sent_is_kept_for_a_limited_time() {
    let (mut client, _) = with_tasks(MINUTE);
    let task = client.start_task().await;
    for (minutes, status) in [(59, Some("completed")), (4, Some("completed")), (6, None)] {
        tokio::time::sleep(minutes * MINUTE).await;
        let state = client.stateless("tasks/get", task.clone()).await;
        assert_eq!(state["result"]["status"].as_str(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_past_the_limit_is_refused_until_another_ends() {
    let (mut client, _) = with_tasks(MINUTE);
    for _ in 0..1_000 {
        assert!(client.start_task().await["taskId"].is_string());
    }
    let refused = client.stateless("tools/call", json!({"name": "tool"})).await;
    assert!(refused["error"]["message"].as_str().unwrap().contains("1000 tasks"));
    tokio::time::sleep(2 * MINUTE).await;
    assert!(client.start_task().await["taskId"].is_string());
}

#[tokio::test]
async fn a_line_past_the_limit_gets_an_error_and_the_next_is_answered() {
    let mut client = Client::initialized(asking("sure?".into()), json!({})).await;
    let refused = client.call(json!({"text": "a".repeat(16 << 20)})).await;
    assert!(refused["error"]["code"].is_i64(), "{refused}");
    assert_eq!(client.request("ping", json!({})).await["result"], json!({}));
}
