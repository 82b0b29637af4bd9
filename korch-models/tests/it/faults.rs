//! How providers say no, and what is made of it.

use std::time::{Duration, SystemTime};

use korch_core::ModelErrorKind::{
    ContextFull, Lasting, Passing, QuotaSpent, RateLimited, Unavailable,
};
use korch_core::{Message, ModelError};
use korch_models::{Fallback, Provider};
use serde_json::json;

use crate::server::{Canned, Server};
use crate::wires::{calling, chunk};
use crate::{ask, greet, picture};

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
        (400, "", "Upstream said context_length_exceeded", ContextFull),
        (400, "", "Input tokens exceed the configured limit of 8 tokens", ContextFull),
        (429, "rate_limit_exceeded", "Request too large for m on tokens per min", ContextFull),
        (429, "rate_limit_exceeded", "Rate limit reached for m on tokens per min", RateLimited),
        (401, "", "Sign in to use this context window", Lasting),
        (429, "project_spend_limit_exceeded", "No more", QuotaSpent),
        (400, "", "You have reached your specified API usage limits", QuotaSpent),
        (413, "", "Request too large", ContextFull),
        (429, "insufficient_quota", "Check your plan", QuotaSpent),
        (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", RateLimited),
        (402, "", "Insufficient balance", QuotaSpent),
        (400, "invalid_request_error", "Your credit balance is too low", QuotaSpent),
        (400, "tool_use_failed", "Failed to call a function", Passing),
        (
            403,
            "",
            "Your team has either used all available credits or reached its limit",
            QuotaSpent,
        ),
        (409, "", "Lock timed out", Passing),
        (500, "content_policy_violation", "Blocked", Lasting),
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
        (Canned::refusal(429, "Rate limit reached. Please try again in 8.5s."), 8500),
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

#[tokio::test]
async fn anthropics_monthly_cap_is_no_rate_limit() {
    let details = json!({"error_code": "enforced_spend_limit_reached"});
    let body = json!({"error": {"type": "rate_limit_error", "details": details}});
    assert_eq!(error_of(Canned::new(429, body)).await.kind, QuotaSpent);
}

#[tokio::test]
async fn an_error_before_done_is_not_taken_for_the_end_of_an_answer() {
    for error in [
        "event: error\ndata: {\"message\": \"gone\"}",
        "data: gone\nevent:error",
        r#"error: {"code": 500, "message": "gone"}"#,
        r#"data: {"object": "error", "message": "gone"}"#,
        r#"data: {"choices": [{"error": {"message": "gone"}}]}"#,
        r#"data: {"choices": [], "x_groq": {"error": "gone"}}"#,
    ] {
        let half = chunk(json!({"content": "Half"}), None);
        let body = format!("data: {half}\n\n{error}\n\ndata: [DONE]\n\n");
        let fault = error_of(Canned::new(200, body)).await;
        assert!(fault.kind == Passing && fault.message.ends_with(": gone"), "{error}: {fault}");
    }
}

#[tokio::test]
async fn no_credential_of_the_set_up_is_in_an_error_or_an_origin() {
    let hidden = [
        "p@ss/w0rd",
        "path0123456789",
        "a+b/c=d-e",
        "a%2Bb%2Fc%3Dd-e",
        "head0123456789",
        "ex-tra-1",
    ];
    let server = Server::start([
        Canned::new(401, hidden.join(" ") + " 2024-10-21 beta-2025-08-07"),
        calling(Provider::OpenAi, "t"),
    ])
    .await;
    let url = server.url.replace("//", "//me:p%40ss%2Fw0rd@")
        + "/path0123456789/v1?key=a%2Bb%2Fc%3Dd-e&api-version=2024-10-21";
    let config = server.config(Provider::OpenAi).api_key("").base_url(url);
    let config = config.header("x-auth", "head0123456789").header("x-beta", "beta-2025-08-07");
    let model = config.extra("route", json!([{"api_key": "ex-tra-1"}])).build().unwrap();
    let error = greet(&*model).await.unwrap_err().message;
    let origin = greet(&*model).await.unwrap().reasoning.unwrap().origin;
    assert!(!hidden.iter().any(|text| error.contains(text) || origin.contains(text)), "{error}");
    assert!(error.contains("/v1/chat/completions"), "{error}");
    assert!(error.ends_with("2024-10-21 beta-2025-08-07"), "{error}");
}

#[tokio::test]
async fn the_providers_advice_on_a_retry_is_taken() {
    for (status, advice, kind) in [(400, "true", Passing), (503, "false", Unavailable)] {
        let response = Canned::refusal(status, "no").header("x-should-retry", advice);
        assert_eq!(error_of(response).await.kind, kind);
    }
}

#[tokio::test]
async fn a_safety_stop_in_a_stream_is_not_retried_worked_around_or_handed_on() {
    let wire = Provider::OpenAiResponses;
    for code in
        ["misalignment_policy_violation", "invalid_prompt", "image_content_policy_violation"]
    {
        let error = json!({"code": code, "message": "This image was blocked."});
        let failed = json!({"type": "response.failed", "response": {"error": error}});
        let server = Server::start([Canned::events([failed])]).await;
        let first = server.config(wire).retries(3).build().unwrap();
        let model = Fallback::new(first, server.model(wire));
        let error = ask(&model, &[Message::user(picture("Hi"))]).await.unwrap_err();
        assert_eq!((error.kind, server.requests().len()), (Lasting, 1), "{code}");
    }
}

#[tokio::test]
async fn a_wrong_key_stops_a_fan_out_and_a_bad_request_does_not() {
    for (status, words, sent) in
        [(401, "Bad key", 4), (400, "API key not valid", 4), (404, "No model", 4), (400, "No", 20)]
    {
        let server = Server::start(vec![Canned::refusal(status, words); 20]).await;
        let model = server.model(Provider::OpenAi);
        for _ in 0..20 {
            assert!(greet(&*model).await.unwrap_err().message.contains(words));
        }
        assert_eq!(server.requests().len(), sent, "{words}");
    }
}
