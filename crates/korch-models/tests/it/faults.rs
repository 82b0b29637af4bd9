//! How providers say no, and what is made of it.

use std::time::{Duration, SystemTime};

use korch_core::ModelError;
use korch_core::ModelErrorKind::{ContextFull, Lasting, Passing, QuotaSpent, RateLimited};
use korch_models::Provider;
use serde_json::json;

use crate::greet;
use crate::server::{Canned, Server};

async fn error_of(response: Canned) -> ModelError {
    greet(&*Server::start([response]).await.model(Provider::OpenAi)).await.unwrap_err()
}

#[tokio::test]
async fn each_refusal_has_its_kind_and_keeps_its_words() {
    for (status, code, words, kind) in [
        (400, "context_length_exceeded", "Too much", ContextFull),
        (400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum", ContextFull),
        (
            400,
            "INVALID_ARGUMENT",
            "The count (9) exceeds the maximum number of tokens",
            ContextFull,
        ),
        (500, "", "request (9 tokens) exceeds the available context size", ContextFull),
        (413, "", "Request too large", ContextFull),
        (429, "insufficient_quota", "Check your plan", QuotaSpent),
        (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", RateLimited),
        (402, "", "Insufficient balance", QuotaSpent),
        (400, "invalid_request_error", "Your credit balance is too low", QuotaSpent),
        (400, "tool_use_failed", "Failed to call a function", Passing),
        (408, "", "Timeout", Passing),
        (529, "overloaded_error", "Overloaded", Passing),
        (400, "invalid_request_error", "Unknown parameter", Lasting),
        (404, "model_not_found", "No such model", Lasting),
    ] {
        let body = json!({"error": {"message": words, "code": code}});
        let error = error_of(Canned::new(status, body)).await;
        assert_eq!(error.kind, kind, "{error}");
        assert!(error.message.ends_with(&format!("HTTP {status}: {words}")), "{error}");
    }
}

#[tokio::test]
async fn any_shape_of_body_gives_a_short_message() {
    for body in [
        r#"{"error": "gone"}"#,
        r#"[{"error": {"message": "gone"}}]"#,
        r#"{"object": "error", "message": "gone"}"#,
        r#"{"error": {"message": "Provider returned error", "metadata": {"raw": "gone"}}}"#,
        "gone\n",
    ] {
        assert!(error_of(Canned::new(404, body)).await.message.ends_with(": gone"), "{body}");
    }
    assert!(error_of(Canned::new(502, "é".repeat(50_000))).await.message.len() <= 2000);
}

#[tokio::test]
async fn a_wait_is_read_in_every_form() {
    let slow = || Canned::new(429, json!({"error": {"code": "insufficient_quota"}}));
    let in_body = json!({"error": {"details": [{"reason": "x"}, {"retryDelay": "7s"}]}});
    for (response, millis) in [
        (slow().header("retry-after", "2"), 2000),
        (slow().header("retry-after", "1").header("retry-after-ms", "250"), 250),
        (slow().header("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), 0),
        (Canned::new(429, in_body), 7000),
    ] {
        let error = error_of(response).await;
        assert_eq!(
            (error.kind, error.retry_after),
            (RateLimited, Some(Duration::from_millis(millis)))
        );
    }
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let wait = error_of(slow().header("retry-after", in_an_hour)).await.retry_after;
    assert!((3000..=3600).contains(&wait.unwrap().as_secs()));
    for nonsense in ["-1", "1e999", "soon"] {
        let response = Canned::new(429, "").header("retry-after", nonsense);
        assert_eq!(error_of(response).await.retry_after, None);
    }
}

#[tokio::test]
async fn a_failed_handshake_is_an_error_that_names_the_address() {
    let server = Server::start([]).await;
    let url = server.url.replace("http:", "https:");
    let model = server.config(Provider::OpenAi).base_url(&url).build().unwrap();
    assert!(greet(&*model).await.unwrap_err().message.contains(&url));
    assert!(server.requests().is_empty());
}
