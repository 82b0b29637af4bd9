//! What providers send, and schemas as they are sent to providers.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{self, Header};
use korch::models::Provider;
use korch::models::fuzzing::{embeddings, exchange, refusal};
use korch::{Message, ModelRequest, Schema, ToolList, ToolSpec};
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use serde_json::Value;

use crate::owned;
use crate::wires::{self, WIRES};

/// The body of a response, as the tests' `wires` build it.
pub struct Canned(String);

impl Canned {
    pub fn new(_status: u16, body: String) -> Self {
        Self(body)
    }

    pub fn events(events: impl Iterator<Item = Value>) -> Self {
        Self(events.map(|event| format!("data: {event}\n\n")).collect())
    }
}

/// The first byte chooses the wire format.
pub fn replies() -> Vec<String> {
    let of_wire = |(wire, choice)| {
        let error = wires::overloaded(wire);
        let bodies =
            [wires::sunny(wire).0, wires::calling(wire, "weather").0, error[0].to_string()];
        let bodies = bodies.into_iter().chain([wires::stream(wire, [error]).0]);
        bodies.map(move |body| format!("{choice}{body}"))
    };
    WIRES.into_iter().zip("ABCDE".chars()).flat_map(of_wire).collect()
}

/// Where a read ends changes no reply, and a reply goes back to its provider as JSON.
pub fn reply(input: &[u8]) -> Option<()> {
    let (choice, body) = input.split_first()?;
    let wire = WIRES[usize::from(*choice) % WIRES.len()];
    let wait = HeaderValue::from_bytes(body.split(|byte| *byte == b'\n').next()?);
    let name = [RETRY_AFTER, HeaderName::from_static("retry-after-ms")][body.len() % 2].clone();
    let headers = HeaderMap::from_iter(wait.map(|wait| (name, wait)));
    let status = StatusCode::from_u16([400, 429, 503][body.len() % 3]).unwrap();
    assert!(!refusal(status, &headers, body).to_string().is_empty());
    read_and_send_back(wire, body)
}

fn read_and_send_back(wire: Provider, body: &[u8]) -> Option<()> {
    let (tools, mut messages) = (ToolList::default(), vec![Message::user("Hi")]);
    let read = |chunks: &[&[u8]]| exchange(wire, ModelRequest::new(&messages, &tools), chunks);
    let reply = read(&[body]).unwrap().1.ok()?;
    let in_pieces = read(&Vec::from_iter(body.chunks(61))).unwrap().1.unwrap();
    assert_eq!(in_pieces, reply);
    messages.push(Message::Assistant(reply.into()));
    assert_is_json(&exchange(wire, ModelRequest::new(&messages, &tools), &[]).unwrap().0);
    Some(())
}

/// An event a line: its type, a space and its payload.
pub fn bedrock_events() -> Vec<String> {
    owned(&[
        r#"contentBlockDelta {"contentBlockIndex":0,"delta":{"reasoningContent":{"text":"hm","signature":"s"}}}
contentBlockStop {"contentBlockIndex":0}
contentBlockDelta {"contentBlockIndex":1,"delta":{"text":"Sunny","citation":{"title":"a"}}}
contentBlockStart {"contentBlockIndex":2,"start":{"toolUse":{"toolUseId":"c","name":"weather"}}}
contentBlockDelta {"contentBlockIndex":2,"delta":{"toolUse":{"input":"{\"city\":1}"}}}
messageStop {"stopReason":"tool_use"}
metadata {"usage":{"inputTokens":15,"cacheReadInputTokens":60,"outputTokens":10}}"#,
        r#"contentBlockStart {"start":{"toolUse":{"type":"server_tool_use","toolUseId":"c","name":"web"}}}
contentBlockStart {"contentBlockIndex":1,"start":{"toolResult":{"toolUseId":"c"}}}
contentBlockDelta {"contentBlockIndex":1,"delta":{"toolResult":[{"text":"a"}]}}
messageStop {"stopReason":"end_turn"}"#,
        r#"throttlingException {"message":"slow down"}"#,
    ])
}

/// As [`reply`]. The frames are made here, since no mutation would get their checksums right.
pub fn bedrock(input: &[u8]) -> Option<()> {
    let mut body = Vec::new();
    for line in str::from_utf8(input).ok()?.lines() {
        let (kind, payload) = line.split_once(' ')?;
        let name = if kind.ends_with("Exception") { ":exception-type" } else { ":event-type" };
        let header = Header::new(name, event_stream::HeaderValue::String(kind.to_owned().into()));
        let frame = event_stream::Message::new(payload.to_owned()).add_header(header);
        write_message_to(&frame, &mut body).ok()?;
    }
    read_and_send_back(Provider::Bedrock, &body)
}

pub fn vectors() -> Vec<String> {
    owned(&[
        r#"{"data":[{"index":1,"embedding":[0.5,-1e30]},{"index":0,"embedding":[1,0]}]}"#,
        r#"{"embeddings":[{"values":[1]},{"values":[2]}]}"#,
        r#"{"embeddings":[[1,2],[3,4]]}"#,
        r#"{"error":{"code":429,"message":"retry in 1.5s"}}"#,
    ])
}

/// Each text gets one vector.
pub fn embedding(input: &[u8]) -> Option<()> {
    assert!(embeddings(input, 2).iter().all(|vectors| vectors.len() == 2));
    Some(())
}

/// A tool's name, and on the next lines its schema.
pub fn schemas() -> Vec<String> {
    owned(&[
        "weather\n{\"type\":\"object\",\"properties\":{\"a\":{\"type\":[\"string\",\"null\"]}}}",
        concat!(
            "1.é\n",
            r##"{"$ref":"#/$defs/a","$defs":{"a":{"required":["b"],"properties":{"b":{"type":"array","items":{"$ref":"#"}}}}}}"##
        ),
        concat!(
            "a\n",
            r#"{"oneOf":[{"properties":{"a":{"const":1}}},{"allOf":[{"enum":["x",null]}]}]}"#
        ),
    ])
}

/// Any name and any schema give a request that is JSON.
pub fn schema(input: &[u8]) -> Option<()> {
    let (name, schema) = str::from_utf8(input).ok()?.split_once('\n')?;
    let schema: Schema = serde_json::from_str(schema).ok()?;
    let tools: ToolList = [ToolSpec::new(name, "", schema.clone())].into_iter().collect();
    let messages = [Message::user(name)];
    for wire in WIRES.into_iter().chain([Provider::Bedrock]) {
        let mut request = ModelRequest::new(&messages, &tools);
        request.output = Some(&schema);
        assert_is_json(&exchange(wire, request, &[]).unwrap().0);
    }
    Some(())
}

fn assert_is_json(body: &[u8]) {
    serde_json::from_slice::<&serde_json::value::RawValue>(body).unwrap();
}
