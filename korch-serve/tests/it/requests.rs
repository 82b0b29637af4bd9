//! Requests that are refused.

use axum::body::Body;
use axum::http::Request;
use serde_json::{Value, json};

use crate::site::{Site, user_message};

#[tokio::test(start_paused = true)]
async fn a_request_that_is_malformed_or_over_a_limit_gets_its_protocols_error() {
    let site = Site::new();
    let nested = "[".repeat(100_000);
    let good = json!({"id": "m", "role": "user", "content": "hi"});
    let run = |field: &str, value: Value| {
        let mut input = json!({"threadId": "t", "runId": "r", "messages": [good]});
        input[field] = value;
        input.to_string()
    };
    let tools = |count| Value::from_iter((0..count).map(|n| json!({"name": format!("t{n}")})));
    for (body, cause) in [
        (String::new(), "malformed"),
        (nested.clone(), "malformed"),
        (run("threadId", "".into()), "id"),
        (run("threadId", "x".repeat(200).into()), "200"),
        (run("messages", json!({})), "`messages`"),
        (run("messages", json!([{"id": "m", "role": "user", "content": " "}])), "empty"),
        (run("messages", json!([{"id": "\0", "role": "user", "content": "hi"}])), "id"),
        (run("resume", json!(vec![0; 100_001])), "100000 items"),
        (run("tools", tools(129)), "128 tools"),
        (run("tools", json!([{"name": "a"}, {"name": "a"}])), "twice"),
        (run("tools", json!([{"name": "a", "parameters": {"type": 1}}])), "`a`"),
        (run("state", json!({"a": "x".repeat(1 << 20)})), "context"),
    ] {
        let response = site.post("ann", "/ag-ui", &body).await;
        let (status, error) = (response.status, response.json().await);
        assert!(status == 400 && error["type"] == "RUN_ERROR", "{body:.200}: {status} {error}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{body:.200}: {error}");
    }
    let parts =
        json!({"id": "t", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text"}]}]});
    for body in [nested, "{}".into(), json!({"id": "t"}).to_string(), parts.to_string()] {
        let response = site.post("ann", "/chat", &body).await;
        assert_eq!(response.status, 400, "{body:.200}");
        assert!(response.text().await.starts_with("INVALID: "));
    }
    assert!(site.asked().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_body_has_a_limit_with_or_without_a_length() {
    let mut site = Site::new();
    let body = json!({"id": "t", "messages": [user_message("m", "hi")]}).to_string();
    site.host = site.host.max_body(body.len());
    assert_eq!(site.post("ann", "/chat", &body).await.status, 200);
    assert_eq!(site.post("ann", "/chat", body.clone() + " ").await.status, 413);

    let chunks = futures::stream::iter([body, " ".into()].map(Ok::<_, std::io::Error>));
    let request =
        Request::post("/ag-ui").header("user", "ann").header("content-type", "application/json");
    let response = site.send(request.body(Body::from_stream(chunks)).unwrap()).await;
    assert_eq!(response.status, 413);
    assert_eq!(response.json().await["type"], "RUN_ERROR");
}

#[tokio::test(start_paused = true)]
async fn each_route_needs_a_user_and_a_message_needs_json() {
    let site = Site::new();
    for path in ["/chat", "/ag-ui", "/chat/t/stop", "/ag-ui/t/stop"] {
        assert_eq!(site.post("", path, "{}").await.status, 401, "{path}");
    }
    for path in ["/chat/t/messages", "/ag-ui/t/messages", "/chat/t/stream"] {
        assert_eq!(site.send(Request::get(path).body(Body::empty()).unwrap()).await.status, 401);
    }
    let form = Request::post("/chat").header("user", "ann").header("content-type", "text/plain");
    assert_eq!(site.send(form.body("{}".into()).unwrap()).await.status, 415);
}
