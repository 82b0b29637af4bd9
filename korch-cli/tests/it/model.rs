//! A Chat Completions endpoint on loopback, which keeps what it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

pub struct Model {
    pub url: String,
    /// The body of each request, in the order that they came.
    pub bodies: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Model {
    /// Replies with the message that `think` makes of a request, or with `None` never.
    pub fn new(think: fn(&Value) -> Option<Value>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let bodies = Arc::<Mutex<Vec<Vec<u8>>>>::default();
        let kept = bodies.clone();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let Some(body) = read_body(&stream) else { continue };
                let request = serde_json::from_slice(&body).unwrap_or_default();
                kept.lock().push(body);
                match think(&request) {
                    Some(delta) => _ = stream.write_all(response(&delta).as_bytes()),
                    None => unanswered.push(stream),
                }
            }
        });
        Self { url, bodies }
    }

    /// The `model` and `models` of a file that uses it.
    pub fn yaml(&self) -> String {
        let entry = format!("{{provider: openai, name: m, base_url: '{}/v1'}}", self.url);
        format!("model: main\nmodels: {{main: {entry}}}")
    }

    pub fn count(&self) -> usize {
        self.bodies.lock().len()
    }

    pub fn requests(&self) -> Vec<Value> {
        self.bodies.lock().iter().map(|body| serde_json::from_slice(body).unwrap()).collect()
    }
}

pub fn say(text: &str) -> Option<Value> {
    Some(json!({"content": text}))
}

pub fn call(tool: &str, args: &Value) -> Option<Value> {
    let function = json!({"name": tool, "arguments": args.to_string()});
    Some(json!({"tool_calls": [{"index": 0, "function": function}]}))
}

fn read_body(stream: &TcpStream) -> Option<Vec<u8>> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = |line: String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let mut body = vec![0; head.filter_map(length).last()?];
    reader.read_exact(&mut body).ok()?;
    Some(body)
}

fn response(delta: &Value) -> String {
    let chunk = json!({
        "choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10},
    });
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close";
    format!("{head}\r\n\r\ndata: {chunk}\n\ndata: [DONE]\n\n")
}
