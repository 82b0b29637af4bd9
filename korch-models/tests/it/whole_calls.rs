//! A listener hears of each call as soon as its arguments are whole.

use korch_core::{Delta, Message, ModelRequest};
use korch_models::Provider::{self, Bedrock, OpenAi};
use parking_lot::Mutex;
use serde_json::json;

use crate::bedrock::{delta, reply, start};
use crate::server::{Canned, Server};
use crate::weather;
use crate::wires::{End, WIRES, call, chunk, end, stream, text, words};

/// The calls and the text that a listener hears, in order.
pub async fn whole_calls(wire: Provider, response: Canned, tool: &str) -> Vec<String> {
    let server = Server::start([response]).await;
    let (messages, tools, heard) = ([Message::user("Hi")], weather(tool), Mutex::new(vec![]));
    let listen = |delta: Delta<'_>| match delta {
        Delta::Call { index, name, arguments } => {
            heard.lock().push(format!("{index} {name} {arguments}"));
        }
        Delta::Text(text) => heard.lock().push(text.into()),
        _ => {}
    };
    let mut request = ModelRequest::new(&messages, &tools);
    request.deltas = Some(&listen);
    server.model(wire).complete(request).await.unwrap();
    heard.into_inner()
}

const HEARD: [&str; 3] = [r#"0 weather {"city":"Austin"}"#, "Sunny", " ☀"];

#[tokio::test]
async fn a_call_is_told_once_and_before_what_follows_it() {
    for wire in WIRES {
        let response = stream(wire, [call(wire, "weather"), text(wire), end(wire, End::Done)]);
        assert_eq!(whole_calls(wire, response, "weather").await, HEARD, "{wire}");
    }
    let events = [
        start(0, json!({"toolUse": {"toolUseId": "c1", "name": "weather"}})),
        delta(0, json!({"toolUse": {"input": "{\"city\":"}})),
        delta(0, json!({"toolUse": {"input": "\"Austin\"}"}})),
        json!({"contentBlockStop": {"contentBlockIndex": 0}}),
        delta(1, json!({"text": "Sunny"})),
        delta(1, json!({"text": " ☀"})),
    ];
    assert_eq!(whole_calls(Bedrock, reply(events, "tool_use"), "weather").await, HEARD);
}

#[tokio::test]
async fn a_call_is_told_under_its_real_name() {
    let server = Server::start([stream(OpenAi, [text(OpenAi), end(OpenAi, End::Done)])]).await;
    let (messages, tools) = ([Message::user("Hi")], weather("sky.now"));
    server.model(OpenAi).complete(ModelRequest::new(&messages, &tools)).await.unwrap();
    let alias = server.last().body["tools"][0]["function"]["name"].take();
    let response = stream(OpenAi, [call(OpenAi, alias.as_str().unwrap()), end(OpenAi, End::Done)]);
    assert_ne!(alias, "sky.now");
    assert_eq!(whole_calls(OpenAi, response, "sky.now").await, [r#"0 sky.now {"city":"Austin"}"#]);
}

#[tokio::test]
async fn empty_braces_are_whole_only_once_the_next_call_begins() {
    let empty = |index: u8| {
        let call = json!({"index": index, "function": {"name": "t", "arguments": "{}"}});
        vec![chunk(json!({"tool_calls": [call]}), None)]
    };
    let response = stream(OpenAi, [empty(0), text(OpenAi), empty(1), end(OpenAi, End::Done)]);
    assert_eq!(whole_calls(OpenAi, response, "t").await, ["Sunny", " ☀", "0 t {}"]);
}

#[tokio::test]
async fn no_call_is_told_of_a_reply_that_is_known_to_restart() {
    let thinking = words(OpenAi, ["hmm\n", "</think>\n\n"]);
    let response = stream(OpenAi, [thinking, call(OpenAi, "t"), end(OpenAi, End::Done)]);
    let heard = whole_calls(OpenAi, response, "t").await;
    assert!(!heard.concat().contains("Austin"), "{heard:?}");
}
