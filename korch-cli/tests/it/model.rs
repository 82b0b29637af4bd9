//! A Chat Completions endpoint on loopback, which keeps what it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde_json::{Value, json};

const HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

/// Commands wait for the request that they are for.
pub struct Prompter(mpsc::Sender<(Value, bool)>);

impl Prompter {
    /// Streams more of the reply, such as `say("Hel")`.
    pub fn stream(&self, delta: Option<Value>) {
        self.0.send((delta.unwrap_or_else(|| json!({})), false)).unwrap();
    }

    /// Ends the reply, also one that its client has hung up on.
    pub fn end(&self) {
        self.0.send((json!({}), true)).unwrap();
    }
}

pub struct Model {
    pub url: String,
    /// The body of each request, in the order that they came.
    pub bodies: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Model {
    /// Replies with the message that `think` makes of a request, or with `None` never.
    pub fn new(think: fn(&Value) -> Option<Value>) -> Self {
        let mut unanswered = Vec::new();
        Self::serving(move |request, mut stream| match think(request) {
            Some(delta) => _ = write!(stream, "{HEAD}{}", chunk(&delta, true)),
            None => unanswered.push(stream),
        })
    }

    /// Says only what its [`Prompter`] is told, to one request after the other.
    pub fn on_command() -> (Self, Prompter) {
        let (prompter, commands) = mpsc::channel();
        let model = Self::serving(move |_, mut stream| {
            _ = stream.set_nodelay(true).and_then(|()| stream.write_all(HEAD.as_bytes()));
            while let Ok((delta, is_last)) = commands.recv() {
                _ = stream.write_all(chunk(&delta, is_last).as_bytes());
                if is_last {
                    break;
                }
            }
        });
        (model, Prompter(prompter))
    }

    fn serving(mut answer: impl FnMut(&Value, TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let bodies = Arc::<Mutex<Vec<Vec<u8>>>>::default();
        let kept = bodies.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(body) = read_body(&stream) else { continue };
                let request = serde_json::from_slice(&body).unwrap_or_default();
                kept.lock().push(body);
                answer(&request, stream);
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

fn chunk(delta: &Value, is_last: bool) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": is_last.then_some("stop")});
    let usage = is_last.then(|| json!({"prompt_tokens": 100, "completion_tokens": 10}));
    let end = if is_last { "data: [DONE]\n\n" } else { "" };
    format!("data: {}\n\n{end}", json!({"choices": [choice], "usage": usage}))
}
