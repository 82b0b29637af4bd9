//! The scripted model as a streaming Chat Completions endpoint on loopback. It prints its URL, and
//! refuses a request that is not streamed or lacks a tool or a part of the history.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Context, Result, ensure};
use korch_peers::{self as bench, ANSWER, Call, TOOLS};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// Providers stream arguments in pieces of a token or two.
const PIECE_BYTES: usize = 8;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    tools: Vec<IgnoredAny>,
    stream: bool,
}

/// The count in a message, whose text may be a list of parts, or quoted once more as JSON.
fn count(message: &RawValue) -> Option<usize> {
    let content = &serde_json::from_str::<Value>(message.get()).ok()?["content"];
    bench::calls_left(content.as_str().or(content[0]["text"].as_str())?.trim_start_matches('"'))
}

fn decide(body: &[u8]) -> Result<Option<Call>> {
    let Request { messages, tools, stream } = serde_json::from_slice(body)?;
    let asked = messages.iter().find_map(|message| count(message)).context("no prompt")?;
    let left = messages.last().and_then(|message| count(message)).context("no count")?;
    ensure!(stream && tools.len() == TOOLS, "not streamed, or not every tool was offered");
    ensure!(messages.len() > 2 * asked.saturating_sub(left), "history was cut");
    let prompts = messages.iter().take(4).any(|message| message.get().contains(" calls left"));
    ensure!(prompts, "the prompt was cut");
    Ok(bench::next_call(left))
}

fn events(call: Option<Call>) -> Vec<String> {
    let event = |choices: Value, usage: Value| {
        json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
            "model": "scripted", "choices": choices, "usage": usage})
    };
    let delta = |delta: Value, finish: Option<&str>| {
        event(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null)
    };
    let mut events = vec![delta(json!({"role": "assistant", "content": null}), None)];
    match call {
        Some(Call { id, name, args }) => {
            let function = json!({"name": name, "arguments": ""});
            let head = json!({"index": 0, "id": id, "type": "function", "function": function});
            let args = args.to_string();
            let pieces = args.as_bytes().chunks(PIECE_BYTES).map(String::from_utf8_lossy);
            let pieces = pieces.map(|piece| json!({"index": 0, "function": {"arguments": piece}}));
            let parts = std::iter::once(head).chain(pieces);
            events.extend(parts.map(|part| delta(json!({"tool_calls": [part]}), None)));
            events.push(delta(json!({}), Some("tool_calls")));
        }
        None => {
            events.extend([delta(json!({"content": ANSWER}), None), delta(json!({}), Some("stop"))])
        }
    }
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
    events.push(event(json!([]), usage));
    events.iter().map(Value::to_string).chain(["[DONE]".into()]).collect()
}

fn response(body: &[u8]) -> String {
    let (status, chunks) = match decide(body) {
        Ok(call) => {
            ("200 OK", events(call).iter().map(|event| format!("data: {event}\n\n")).collect())
        }
        Err(why) => ("400 Bad Request", vec![why.to_string()]),
    };
    let chunks: String =
        chunks.iter().map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len())).collect();
    let headers = "content-type: text/event-stream\r\ntransfer-encoding: chunked";
    format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{chunks}0\r\n\r\n")
}

/// Answers each request in one write, until the client hangs up.
fn serve(mut socket: &TcpStream) -> Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut body) = (BufReader::new(socket), Vec::new());
    while !reader.fill_buf()?.is_empty() {
        for line in reader.by_ref().lines() {
            match line?.to_ascii_lowercase().split_once(' ') {
                Some(("content-length:", length)) => body.resize(length.parse()?, 0),
                Some(_) => {}
                None => break,
            }
        }
        reader.read_exact(&mut body)?;
        socket.write_all(response(&body).as_bytes())?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    writeln!(std::io::stdout(), "http://{}/v1", listener.local_addr()?)?;
    loop {
        let (socket, _) = listener.accept()?;
        std::thread::spawn(move || serve(&socket));
    }
}
