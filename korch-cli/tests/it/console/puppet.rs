//! A Chat Completions endpoint on loopback, whose replies a test writes delta by delta.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::{Json, Router};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

pub struct Puppet {
    /// The `model` and `models` of a file that uses it.
    pub yaml: String,
    requests: UnboundedReceiver<Asked>,
    _server: AbortOnDropHandle<()>,
}

/// A request whose reply has not ended.
pub struct Asked {
    request: Value,
    events: UnboundedSender<String>,
}

impl Puppet {
    pub async fn new() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let entry = format!("{{provider: openai, name: m, base_url: 'http://{address}/v1'}}");
        let (asks, requests) = unbounded();
        let reply = async move |Json(request): Json<Value>| {
            let (events, body) = unbounded();
            asks.unbounded_send(Asked { request, events }).unwrap();
            let body = Body::from_stream(body.map(Ok::<_, Infallible>));
            ([("content-type", "text/event-stream")], body)
        };
        let router = Router::new().fallback(reply);
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        let yaml = format!("model: main\nmodels: {{main: {entry}}}\n");
        Self { yaml, requests, _server: AbortOnDropHandle::new(server) }
    }

    pub async fn asked(&mut self) -> Asked {
        tokio::time::timeout(Duration::from_secs(60), self.requests.next()).await.unwrap().unwrap()
    }
}

impl Asked {
    /// The content of each of the request's user messages.
    pub fn told(&self) -> Vec<&Value> {
        let messages = self.request["messages"].as_array().unwrap().iter();
        messages.filter(|it| it["role"] == "user").map(|it| &it["content"]).collect()
    }

    fn send(&self, delta: &Value, finish: Option<&str>) -> &Self {
        let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
        self.events.unbounded_send(format!("data: {chunk}\n\n")).unwrap();
        self
    }

    pub fn say(&self, text: &str) -> &Self {
        self.send(&json!({"content": text}), None)
    }

    pub fn think(&self, text: &str) -> &Self {
        self.send(&json!({"reasoning_content": text}), None)
    }

    pub fn call(&self, tool: &str, args: &Value) -> &Self {
        let function = json!({"name": tool, "arguments": args.to_string()});
        self.send(&json!({"tool_calls": [{"index": 0, "function": function}]}), None)
    }

    pub fn end(&self) {
        self.end_as("stop");
    }

    pub fn end_as(&self, finish: &str) {
        self.send(&json!({}), Some(finish));
        _ = self.events.unbounded_send("data: [DONE]\n\n".into());
        self.events.close_channel();
    }
}
