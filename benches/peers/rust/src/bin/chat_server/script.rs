//! The bytes that answer a request. One that is not streamed, or lacks a tool or a part of the
//! history, is refused.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use korch_peers::{self as bench, ANSWER, Call, TOOLS};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// Providers stream arguments in pieces of a token or two.
const PIECE_BYTES: usize = 8;
const LAST_CHUNK: &str = "0\r\n\r\n";

/// What follows the first delta of a chat's reply, a write each.
static LATER_DELTAS: LazyLock<Vec<String>> = LazyLock::new(|| {
    bench::chat_deltas(0).skip(1).map(|text| say(&text)).chain([ending("stop")]).collect()
});

/// A response, with its head and its framing.
pub struct Reply {
    pub now: String,
    pub paced: &'static [String],
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    tools: Option<Vec<IgnoredAny>>,
    stream: bool,
}

/// The text of a message, which may be a list of parts, or quoted once more as JSON.
fn text(message: &RawValue) -> Option<String> {
    let content = &serde_json::from_str::<Value>(message.get()).ok()?["content"];
    Some(content.as_str().or(content[0]["text"].as_str())?.trim_start_matches('"').into())
}

fn count(message: &RawValue) -> Option<usize> {
    bench::calls_left(&text(message)?)
}

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

fn head(status: &str) -> String {
    let headers = "content-type: text/event-stream\r\ntransfer-encoding: chunked";
    format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n")
}

fn event(choices: Value, usage: Value) -> String {
    let event = json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
        "model": "scripted", "choices": choices, "usage": usage});
    chunk(&format!("data: {event}\n\n"))
}

fn delta(delta: Value, finish: Option<&str>) -> String {
    event(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null)
}

fn say(text: &str) -> String {
    delta(json!({"content": text}), None)
}

fn opening() -> String {
    head("200 OK") + &delta(json!({"role": "assistant", "content": null}), None)
}

fn ending(finish: &str) -> String {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
    let events = [delta(json!({}), Some(finish)), event(json!([]), usage)].concat();
    events + &chunk("data: [DONE]\n\n") + LAST_CHUNK
}

fn calling(Call { id, name, args }: Call) -> String {
    let function = json!({"name": name, "arguments": ""});
    let first = json!({"index": 0, "id": id, "type": "function", "function": function});
    let args = args.to_string();
    let pieces = args.as_bytes().chunks(PIECE_BYTES).map(String::from_utf8_lossy);
    let pieces = pieces.map(|piece| json!({"index": 0, "function": {"arguments": piece}}));
    let parts = std::iter::once(first).chain(pieces);
    parts.map(|part| delta(json!({"tool_calls": [part]}), None)).collect()
}

fn agent_turn(messages: &[&RawValue], tools: usize) -> Result<Reply> {
    let asked = messages.iter().find_map(|message| count(message)).context("no prompt")?;
    let left = messages.last().and_then(|message| count(message)).context("no count")?;
    ensure!(tools == TOOLS, "not every tool was offered");
    ensure!(messages.len() > 2 * asked.saturating_sub(left), "history was cut");
    let prompts = messages.iter().take(4).any(|message| message.get().contains(" calls left"));
    ensure!(prompts, "the prompt was cut");
    let rest = match bench::next_call(left) {
        Some(call) => calling(call) + &ending("tool_calls"),
        None => say(ANSWER) + &ending("stop"),
    };
    Ok(Reply { now: opening() + &rest, paced: &[] })
}

fn chat_turn(messages: &[&RawValue]) -> Result<Reply> {
    let last = messages.last().and_then(|message| text(message)).context("no message")?;
    bench::chat_model(&last, messages.len())?;
    let first = bench::chat_deltas(messages.len().div_ceil(2)).next().context("no delta")?;
    Ok(Reply { now: opening() + &say(&first), paced: &LATER_DELTAS })
}

fn decide(body: &[u8]) -> Result<Reply> {
    let Request { messages, tools, stream } = serde_json::from_slice(body)?;
    ensure!(stream, "not streamed");
    match tools.map_or(0, |tools| tools.len()) {
        0 => chat_turn(&messages),
        tools => agent_turn(&messages, tools),
    }
}

pub fn reply(body: &[u8]) -> Reply {
    decide(body).unwrap_or_else(|why| Reply {
        now: head("400 Bad Request") + &chunk(&why.to_string()) + LAST_CHUNK,
        paced: &[],
    })
}
