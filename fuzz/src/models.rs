//! What providers send, and schemas as they are sent to providers.

use korch::models::fuzzing::{exchange, refusal};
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

    let (tools, mut messages) = (ToolList::default(), vec![Message::user("Hi")]);
    let read = |chunks: &[&[u8]]| exchange(wire, ModelRequest::new(&messages, &tools), chunks);
    let reply = read(&[body]).unwrap().1.ok()?;
    let in_pieces = read(&Vec::from_iter(body.chunks(61))).unwrap().1.unwrap();
    assert_eq!(in_pieces, reply);
    messages.push(Message::Assistant(reply.into()));
    assert_is_json(&exchange(wire, ModelRequest::new(&messages, &tools), &[]).unwrap().0);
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
    for wire in WIRES {
        let mut request = ModelRequest::new(&messages, &tools);
        request.output = Some(&schema);
        assert_is_json(&exchange(wire, request, &[]).unwrap().0);
    }
    Some(())
}

fn assert_is_json(body: &[u8]) {
    serde_json::from_slice::<&serde_json::value::RawValue>(body).unwrap();
}
