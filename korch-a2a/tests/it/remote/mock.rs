//! An agent that answers as a test says, and notes what it is sent.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use korch_a2a::RemoteAgent;
use korch_core::{Connector, FakeCall, ToolError, ToolOutput};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub const CARD: &str = "/.well-known/agent-card.json";
pub const TOKEN: &str = "tok-0123456789";

#[derive(Clone, Debug)]
pub struct Request {
    /// The JSON-RPC method; or else the HTTP method and the target.
    pub name: String,
    pub params: Value,
    pub headers: HeaderMap,
}

pub struct Mock {
    pub url: String,
    pub card: Arc<Mutex<Value>>,
    seen: watch::Receiver<Vec<Request>>,
    server: JoinHandle<()>,
}

impl Mock {
    /// `answer` gets each request's name but the card's, and the number of messages so far.
    pub async fn new(answer: impl Fn(&str, usize) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let card = Arc::new(Mutex::new(json!({
            "name": "Billing",
            "description": "Handles invoices.",
            "supportedInterfaces": [interface(&format!("{url}/rpc"), "JSONRPC", "1.0")],
            "skills": [{"id": "refund", "name": "Refund", "description": "Pays back."}],
        })));
        let (note, seen) = watch::channel(Vec::new());
        let (answer, served) = (Arc::new(answer), card.clone());
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let body: Value = body.parse().unwrap_or_default();
            let (name, params) = match body["method"].as_str().filter(|_| uri == "/rpc") {
                Some(method) => (method.to_owned(), body["params"].clone()),
                None => (format!("{method} {uri}"), body),
            };
            note.send_modify(|seen| seen.push(Request { name: name.clone(), params, headers }));
            let (card, count) = (served.lock().unwrap().clone(), messages(&note.borrow()).len());
            match uri == CARD && !card.is_null() {
                true => Json(card).into_response(),
                false => answer(&name, count),
            }
        };
        let router = axum::Router::new().fallback(handler);
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, card, seen, server }
    }

    pub fn with(self, key: &str, value: Value) -> Self {
        self.card.lock().unwrap()[key] = value;
        self
    }

    pub fn streaming(self) -> Self {
        self.with("capabilities", json!({"streaming": true}))
    }

    pub fn agent(&self) -> RemoteAgent {
        RemoteAgent::new("billing", &self.url).header("Authorization", format!("Bearer {TOKEN}"))
    }

    pub async fn tool(&self) -> Connector {
        self.agent().connect().await.unwrap()
    }

    pub async fn call(&self, cx: &FakeCall) -> Result<ToolOutput, ToolError> {
        self.tool().await.call_with(cx, json!({"message": "refund 7"})).await
    }

    pub fn requests(&self) -> Vec<Request> {
        self.seen.borrow().clone()
    }

    /// The names of all requests but those for the card.
    pub fn names(&self) -> Vec<String> {
        self.requests().into_iter().map(|it| it.name).filter(|it| !it.ends_with(CARD)).collect()
    }

    pub fn messages(&self) -> Vec<Value> {
        messages(&self.requests())
    }

    pub async fn until(&self, name: &str, times: usize) {
        let has_come =
            |seen: &Vec<Request>| seen.iter().filter(|it| it.name == name).count() >= times;
        self.seen.clone().wait_for(has_come).await.unwrap();
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn messages(seen: &[Request]) -> Vec<Value> {
    seen.iter().filter_map(|request| request.params.get("message").cloned()).collect()
}

pub fn interface(url: &str, binding: &str, version: &str) -> Value {
    json!({"url": url, "protocolBinding": binding, "protocolVersion": version})
}

pub fn message(parts: Value) -> Value {
    json!({"messageId": "m", "role": "ROLE_AGENT", "parts": parts})
}

/// The task `t` in this state, with the agent's words if there are any.
pub fn task(state: &str, said: &str) -> Value {
    let mut status = json!({"state": format!("TASK_STATE_{state}")});
    if !said.is_empty() {
        status["message"] = message(json!([{"text": said}]));
    }
    json!({"id": "t", "contextId": "c", "status": status})
}

pub fn status(state: &str, said: &str) -> Value {
    json!({"statusUpdate": {"taskId": "t", "contextId": "c", "status": task(state, said)["status"]}})
}

pub fn chunk(id: &str, part: Value, append: bool) -> Value {
    let artifact = json!({"artifactId": id, "parts": [part]});
    json!({"artifactUpdate": {"taskId": "t", "contextId": "c", "artifact": artifact, "append": append}})
}

fn envelope(result: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "result": result})
}

pub fn result(value: &Value) -> Response {
    Json(envelope(value)).into_response()
}

/// The task as the answer to a request of this name. A cancellation succeeds.
pub fn shows(name: &str, current: Value) -> Response {
    match name {
        "SendMessage" => result(&json!({"task": current})),
        "CancelTask" => result(&task("CANCELED", "")),
        _ => result(&current),
    }
}

pub fn error(code: i32, said: &str) -> Response {
    Json(json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": said}}))
        .into_response()
}

pub fn http(status: u16) -> Response {
    StatusCode::from_u16(status).unwrap().into_response()
}

pub fn redirect(status: u16, to: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), [("location", to)]).into_response()
}

pub fn raw_stream(text: impl Stream<Item = String> + Send + 'static) -> Response {
    let body = Body::from_stream(text.map(Ok::<_, Infallible>));
    ([("content-type", "text/event-stream")], body).into_response()
}

pub fn events(events: impl IntoIterator<Item = Value, IntoIter: Send + 'static>) -> Response {
    raw_stream(stream::iter(events).map(|it| format!(": ping\n\ndata: {}\n\n", envelope(&it))))
}

/// An answer that begins and never ends.
pub fn silence() -> Response {
    raw_stream(stream::pending())
}
