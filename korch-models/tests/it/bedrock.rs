//! Amazon Bedrock's Converse.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message as Frame};
use korch_core::{Finish, Message, ModelErrorKind, ModelRequest, ToolCall};
use korch_models::Provider::Bedrock;
use korch_models::{Credential, ModelConfig};
use serde_json::{Value, json};

use crate::server::{Canned, Server};
use crate::{KEY, answer, ask, greet, picture, weather};

pub const CLAUDE: &str = "us.anthropic.claude-sonnet-5-v1:0";

/// Each event is an object whose one key is its type.
fn frames(events: impl IntoIterator<Item = Value>) -> Vec<u8> {
    let mut body = Vec::new();
    for event in events {
        let (kind, payload) = event.as_object().unwrap().iter().next().unwrap();
        let class = if kind.ends_with("Exception") { "exception" } else { "event" };
        let header = |name: String, value: &str| {
            Header::new(name, HeaderValue::String(value.to_owned().into()))
        };
        let frame = Frame::new(payload.to_string())
            .add_header(header(":message-type".into(), class))
            .add_header(header(format!(":{class}-type"), kind));
        write_message_to(&frame, &mut body).unwrap();
    }
    body
}

pub fn start(index: u8, start: Value) -> Value {
    json!({"contentBlockStart": {"contentBlockIndex": index, "start": start}})
}

pub fn delta(index: u8, delta: Value) -> Value {
    json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta, "p": "abc"}})
}

pub fn reply(events: impl IntoIterator<Item = Value>, reason: &str) -> Canned {
    let usage = json!({"inputTokens": 15, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 25,
        "outputTokens": 10});
    let end =
        [json!({"messageStop": {"stopReason": reason}}), json!({"metadata": {"usage": usage}})];
    Canned::bytes(200, frames(events.into_iter().chain(end)))
}

pub fn sunny() -> Canned {
    reply([delta(0, json!({"text": "Sunny"})), delta(0, json!({"text": " ☀"}))], "end_turn")
}

pub fn calling() -> Canned {
    let events = [
        delta(0, json!({"reasoningContent": {"text": "hmm"}})),
        delta(0, json!({"reasoningContent": {"signature": "SIGNED"}})),
        json!({"contentBlockStop": {"contentBlockIndex": 0}}),
        start(1, json!({"toolUse": {"toolUseId": "c1", "name": "weather"}})),
        delta(1, json!({"toolUse": {"input": "{\"city\":"}})),
        delta(1, json!({"toolUse": {"input": "\"Austin\"}"}})),
    ];
    reply(events, "tool_use")
}

pub fn signed(server: &Server, name: &str) -> ModelConfig {
    let keys = Credential::aws("AKIDEXAMPLE", "a-secret-key", Some("a-session-token"));
    let config = server.named(Bedrock, name).api_key("").region("eu-west-1");
    config.credentials(move || std::future::ready(Ok::<_, String>(keys.clone())))
}

#[tokio::test]
async fn a_call_and_its_reasoning_go_back() {
    let server = Server::start([calling(), sunny()]).await;
    let (model, tools) = (server.named(Bedrock, CLAUDE).build().unwrap(), weather("weather"));
    let mut messages = vec![Message::user("Hi")];
    let first = model.complete(ModelRequest::new(&messages, &tools)).await.unwrap();
    let args = json!({"city": "Austin"});
    assert_eq!(first.calls, [ToolCall::new("weather", args.clone()).with_id("c1")]);
    let usage = first.usage;
    assert_eq!((usage.input_tokens, usage.cached_input_tokens, usage.output_tokens), (100, 60, 10));
    assert!(first.reasoning_text() == "hmm" && usage.cost_usd > 0.0);

    answer(&mut messages, first, picture("31 °C"));
    assert_eq!(model.complete(ModelRequest::new(&messages, &tools)).await.unwrap().text, "Sunny ☀");
    let (sent, cache) = (server.last(), json!({"cachePoint": {"type": "default"}}));
    let image = json!({"image": {"format": "gif", "source": {"bytes": "R0lGODlh"}}});
    let expected = json!([
        {"role": "user", "content": [{"text": "Hi"}, cache]},
        {"role": "assistant", "content": [
            {"reasoningContent": {"reasoningText": {"text": "hmm", "signature": "SIGNED"}}},
            {"toolUse": {"toolUseId": "c1", "name": "weather", "input": args}}]},
        {"role": "user", "content": [
            {"toolResult": {"toolUseId": "c1", "content": [{"text": "31 °C"}, image]}}, cache]},
    ]);
    assert_eq!(sent.body["messages"], expected);
    assert_eq!(sent.path, "/model/us.anthropic.claude-sonnet-5-v1%3A0/converse-stream");
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
}

#[tokio::test]
async fn a_request_without_tools_holds_no_calls_and_other_families_get_no_cache_points() {
    let server = Server::start([calling(), sunny()]).await;
    let (model, mut messages) = (server.model(Bedrock), vec![Message::user("Hi")]);
    answer(&mut messages, greet(&*model).await.unwrap(), "31 °C");
    ask(&*model, &messages).await.unwrap();
    let counts =
        ["toolUse", "toolResult", "cachePoint", "Austin", "31 °C"].map(|it| server.counts(it)[1]);
    assert_eq!(counts, [0, 0, 0, 1, 1]);
}

#[tokio::test]
async fn keys_sign_the_request_and_are_not_sent() {
    let server = Server::start([sunny()]).await;
    greet(&*signed(&server, CLAUDE).build().unwrap()).await.unwrap();
    let headers = server.last().headers;
    let signature = headers["authorization"].to_str().unwrap();
    assert!(signature.starts_with("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/"), "{signature}");
    assert!(signature.contains("/eu-west-1/bedrock/") && !signature.contains("a-secret-key"));
    assert_eq!(headers["x-amz-security-token"], "a-session-token");
}

#[tokio::test]
async fn each_end_of_a_stream_has_its_meaning() {
    use ModelErrorKind::{ContextFull, Passing, RateLimited};
    let half = || delta(0, json!({"text": "Half"}));
    let failing = |kind: &str, why: &str| {
        Canned::bytes(200, frames([half(), json!({kind: {"message": why}})]))
    };
    let mut corrupt = frames([half()]);
    corrupt[40] ^= 1;
    for (response, expected) in [
        (reply([half()], "max_tokens"), Ok(Finish::Length)),
        (reply([], "guardrail_intervened"), Ok(Finish::Refused("guardrail_intervened".into()))),
        (reply([], "malformed_tool_use"), Err(Passing)),
        (failing("throttlingException", "Too many tokens"), Err(RateLimited)),
        (failing("modelStreamErrorException", "Oops"), Err(Passing)),
        (
            failing("validationException", "Input is too long for requested model."),
            Err(ContextFull),
        ),
        (Canned::bytes(200, frames([half()])), Err(Passing)),
        (Canned::bytes(200, corrupt), Err(Passing)),
        (Canned::new(200, "<html>Sign in</html>"), Err(Passing)),
    ] {
        let reply = greet(&*Server::start([response]).await.model(Bedrock)).await;
        assert_eq!(reply.map(|reply| reply.finish).map_err(|error| error.kind), expected);
    }
}
