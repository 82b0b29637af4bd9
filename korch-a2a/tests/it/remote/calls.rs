//! A task of a remote agent, from its message to its end.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use futures::stream;
use korch_core::{ErrorCode, FakeCall, File, Notice};
use serde_json::json;

use super::mock::{
    Mock, TOKEN, chunk, error, events, http, interface, message, raw_stream, result, shows,
    silence, status, task,
};

type Answer = fn() -> Response;

fn progress(cx: &FakeCall) -> Vec<String> {
    let said = |notice| if let Notice::Progress(it) = notice { it.message } else { None };
    cx.notices().into_iter().filter_map(said).collect()
}

#[tokio::test]
async fn a_stream_gives_progress_text_files_and_data() {
    let mock = Mock::new(|_, _| {
        events([
            json!({"task": task("SUBMITTED", "")}),
            status("WORKING", "reading"),
            chunk("a", json!({"text": "a draft"}), false),
            chunk("a", json!({"text": "Refun"}), false),
            chunk("b", json!({"data": {"cents": 700}}), false),
            chunk("a", json!({"text": "ded."}), true),
            json!({"statusUpdate": {"taskId": "other", "status": {"state": "TASK_STATE_FAILED"}}}),
            chunk("c", json!({"raw": "JVBERi0x", "filename": "bill.pdf"}), false),
            chunk("d", json!({"raw": "UEsDBAAA", "filename": "all.zip"}), false),
            chunk("e", json!({"url": "https://files.invalid/7", "mediaType": "text/csv"}), false),
            status("COMPLETED", "Bye."),
        ])
    });
    let (mock, cx) = (mock.await.streaming(), FakeCall::new());
    let output = mock.call(&cx).await.unwrap();
    assert_eq!(
        output.content.text,
        "Refunded.\n(a file of 6 bytes that is not shown, all.zip)\n\
         (a link to a file, text/csv: https://files.invalid/7)\nBye."
    );
    assert_eq!(output.content.files[0].data(), File::from_bytes(b"%PDF-1").unwrap().data());
    assert_eq!(output.content.files[0].name(), Some("bill.pdf"));
    assert_eq!(output.structured, Some(json!({"cents": 700})));
    assert_eq!(progress(&cx), ["reading"]);
    assert_eq!(mock.names(), ["SendStreamingMessage"]);
    let sent =
        json!({"messageId": "test-key", "role": "ROLE_USER", "parts": [{"text": "refund 7"}]});
    assert_eq!(mock.messages(), [sent]);
}

#[tokio::test]
async fn without_streaming_it_polls_through_an_outage() {
    let polls = AtomicUsize::new(0);
    let mock = Mock::new(move |name, _| match polls.fetch_add(1, Relaxed) {
        0 | 1 => shows(name, task("WORKING", "reading")),
        2 => http(503),
        _ => shows(name, task("COMPLETED", "done")),
    });
    let (mock, cx) = (mock.await, FakeCall::new());
    assert_eq!(mock.call(&cx).await.unwrap().content.text, "done");
    assert_eq!(mock.names(), ["SendMessage", "GetTask", "GetTask", "GetTask"]);
    assert_eq!(mock.requests()[1].params["configuration"]["returnImmediately"], true);
    assert_eq!(progress(&cx), ["reading"]);
}

#[tokio::test]
async fn a_stream_that_breaks_is_subscribed_to_and_its_message_is_not_sent_again() {
    let working = || json!({"task": task("WORKING", "")});
    let mock = Mock::new(move |name, _| match name {
        "SendStreamingMessage" => events([working(), chunk("a", json!({"text": "do"}), false)]),
        "GetTask" => shows(name, task("WORKING", "")),
        _ => events([
            working(),
            chunk("a", json!({"text": "done"}), false),
            status("COMPLETED", "done"),
        ]),
    });
    let mock = mock.await.streaming();
    assert_eq!(mock.call(&FakeCall::new()).await.unwrap().content.text, "done");
    assert_eq!(mock.names(), ["SendStreamingMessage", "GetTask", "SubscribeToTask"]);
}

#[tokio::test]
async fn a_message_in_place_of_a_task_is_the_result() {
    let mock = Mock::new(|_, _| result(&json!({"message": message(json!([{"text": "hi"}]))})));
    let cx = FakeCall::new();
    assert_eq!(mock.await.call(&cx).await.unwrap().content.text, "hi");
    assert_eq!(cx.handle(), None);
}

#[tokio::test]
async fn http_json_has_the_tenant_and_the_escaped_task_in_its_paths() {
    let mock = Mock::new(|name, _| {
        let mut working = task("WORKING", "");
        working["id"] = json!("../t?");
        let gone = json!({"code": 404, "details": [{"reason": "TASK_NOT_FOUND"}]});
        match name.ends_with("message:send") {
            true => Json(json!({"task": working})).into_response(),
            false => (http(404).status(), Json(json!({"error": gone}))).into_response(),
        }
    });
    let mut rest = interface("/v1/", "HTTP+JSON", "1.0");
    rest["tenant"] = json!("acme");
    let mock =
        mock.await.with("supportedInterfaces", json!([interface("/rpc", "JSONRPC", "0.3"), rest]));
    let error = mock.call(&FakeCall::new()).await.unwrap_err();
    assert!(error.is_in_doubt() && error.message.contains("does not know the task"), "{error}");
    let task = "/v1/acme/tasks/..%2Ft%3F";
    assert_eq!(
        mock.names(),
        [
            "POST /v1/acme/message:send",
            &format!("GET {task}?historyLength=0"),
            &format!("POST {task}:cancel")
        ]
    );
}

#[tokio::test]
async fn a_task_that_does_not_complete_says_why() {
    for (state, cause, requests) in [
        ("FAILED", "task failed: no funds", 1),
        ("REJECTED", "rejected the task: no funds", 1),
        ("CANCELED", "cancelled at the remote agent: no funds", 1),
        ("AUTH_REQUIRED", "`headers` do not give: no funds; the task was cancelled", 2),
    ] {
        let mock = Mock::new(move |name, _| shows(name, task(state, "no funds"))).await;
        let error = mock.call(&FakeCall::new()).await.unwrap_err();
        assert!(error.message.ends_with(cause) && !error.is_in_doubt(), "{error}");
        assert_eq!(mock.names().len(), requests);
    }
}

#[tokio::test]
async fn a_failed_message_is_not_sent_again_and_is_in_doubt_unless_it_was_refused() {
    let cases: [(Answer, &str, bool); 8] = [
        (|| http(401), "check the credentials", false),
        (|| http(429), "HTTP 429", false),
        (|| error(-32009, "0.3 only"), "does not speak A2A 1.0: 0.3 only", false),
        (|| error(-32603, TOKEN), "error -32603", true),
        (|| http(502), "HTTP 502", true),
        (|| events([]), "ended with no event", true),
        (|| "<html>".into_response(), "is not A2A 1.0", true),
        (|| result(&json!({"task": {"status": {}}})), "has no id", true),
    ];
    for (answer, cause, is_in_doubt) in cases {
        let mock = Mock::new(move |_, _| answer()).await.streaming();
        let error = mock.call(&FakeCall::new()).await.unwrap_err();
        assert!(error.message.contains(cause) && !error.message.contains(TOKEN), "{error}");
        assert_eq!((error.is_in_doubt(), mock.messages().len()), (is_in_doubt, 1), "{error}");
    }
}

#[tokio::test]
async fn an_agent_that_cannot_be_reached_has_done_nothing() {
    // Bound and not listening, so that the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mock = Mock::new(|_, _| http(500)).await;
    let agent = mock.agent().endpoint(format!("http://{}", closed.local_addr().unwrap()));
    let error = agent.connect().await.unwrap().call(json!({"message": "hi"})).await.unwrap_err();
    assert!(error.message.contains("cannot be reached") && !error.is_in_doubt(), "{error}");
}

#[tokio::test]
async fn an_answer_without_end_is_cut_off() {
    fn endless() -> impl futures::Stream<Item = String> {
        stream::repeat("x".repeat(1 << 20))
    }
    let cases: [(Answer, &str); 4] = [
        (|| raw_stream(endless()), "larger than 32 MiB"),
        (|| raw_stream(endless()).into_body().into_response(), "larger than 32 MiB"),
        (
            || events(std::iter::repeat(chunk("a", json!({"text": "x".repeat(1 << 20)}), true))),
            "larger than 32 MiB; the task was cancelled",
        ),
        (
            || events((0..).map(|id| chunk(&id.to_string(), json!({"text": "x"}), false))),
            "more than 1000 artifacts; the task was cancelled",
        ),
    ];
    for (answer, cause) in cases {
        let mock = Mock::new(move |name, _| match name {
            "CancelTask" => shows(name, json!(null)),
            _ => answer(),
        });
        let error = mock.await.streaming().call(&FakeCall::new()).await.unwrap_err();
        assert!(error.is_in_doubt() && error.message.ends_with(cause), "{error}");
    }
}

#[tokio::test]
async fn a_timeout_cancels_the_task() {
    let mock = Mock::new(|name, _| match name {
        "GetTask" => silence(),
        _ => shows(name, task("WORKING", "")),
    });
    let mock = mock.await;
    let tool = mock.tool().await.timeout(Duration::from_millis(100));
    // A call that is rejoined has its handle however soon it times out.
    let error = tool.invoke_rejoin(&FakeCall::new(), json!({"task": "t"})).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::ToolTimeout);
    mock.until("CancelTask", 1).await;
}
