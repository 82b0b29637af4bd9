//! A swarm that does as its message says, served to users who name themselves in a header.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, BodyDataStream, to_bytes};
use axum::extract::Request;
use axum::http::request::{Builder, Parts};
use axum::response::Response;
use futures::StreamExt;
use korch_a2a::A2aServer;
use korch_core::{
    Connector, Delta, Message, ModelError, ModelErrorKind, ModelGateway, ModelRequest, Question,
    Reply, ToolCall, ToolSpec, async_trait,
};
use korch_journal::store::{MemoryStore, Runs};
use korch_serve::{Host, Visitor};
use korch_swarm::{Swarm, WorkerAgent};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tower_service::Service;

pub const SUBMITTED: &str = "TASK_STATE_SUBMITTED";
pub const WORKING: &str = "TASK_STATE_WORKING";
pub const INPUT_REQUIRED: &str = "TASK_STATE_INPUT_REQUIRED";
pub const COMPLETED: &str = "TASK_STATE_COMPLETED";
pub const CANCELED: &str = "TASK_STATE_CANCELED";

pub const NOT_FOUND: i64 = -32001;
pub const UNSUPPORTED: i64 = -32004;
pub const INVALID: i64 = -32602;

/// Calls the tools that a message lists, and answers with their results. It repeats any other message.
struct Clerk(Arc<Semaphore>);

#[async_trait]
impl ModelGateway for Clerk {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let results = request.messages.iter().rev().map_while(|message| match message {
            Message::Tool(result) => Some(result.content.text.as_str()),
            _ => None,
        });
        let results: Vec<_> = results.collect();
        let Some(Message::User(said)) = request.messages.last() else {
            return Ok(Reply::say(results.join(", ")));
        };
        if said.text.starts_with("slowly") {
            request.emit(Delta::Text("Let me "));
            self.0.acquire().await.unwrap().forget();
            request.emit(Delta::Text("see."));
            self.0.acquire().await.unwrap().forget();
        }
        let call = |word| match word {
            "pay" | "confirm" => Some(ToolCall::new(word, json!({"sum": 5}))),
            "ask" => Some(ToolCall::new("ask_human", json!({"question": "Which day?"}))),
            _ => None,
        };
        let calls: Vec<_> = said.text.split(' ').filter_map(call).collect();
        match &*said.text {
            _ if !calls.is_empty() => Ok(Reply::calling(calls)),
            "fail" => Err(ModelError::new(ModelErrorKind::Lasting, "the key of acme is wrong")),
            "count" => Ok(Reply::say(format!("{} messages", request.messages.len()))),
            "flood" => {
                (0..20_000).for_each(|_| request.emit(Delta::Text("words ")));
                Ok(Reply::say("words ".repeat(20_000)))
            }
            text => Ok(Reply::say(text)),
        }
    }
}

pub struct Desk {
    pub host: Host,
    pub router: Router,
    pub runs: Runs,
    /// Each permit lets a slow reply go on by a piece.
    pub pace: Arc<Semaphore>,
    payments: Arc<AtomicUsize>,
}

impl Desk {
    pub fn new() -> Self {
        Self::on(MemoryStore::default().into(), Arc::default())
    }

    fn on(runs: Runs, payments: Arc<AtomicUsize>) -> Self {
        let spec = |name| ToolSpec::new(name, "", json!({"type": "object"}));
        let counted = payments.clone();
        let pay = Connector::from_spec(spec("pay"), move |_, _| {
            counted.fetch_add(1, SeqCst);
            async { Ok("paid") }
        });
        let confirm = Connector::from_spec(spec("confirm"), async |call, _| {
            let form = json!({"type": "object", "properties": {"pin": {"type": "integer"}}});
            Ok(format!("{:?}", call.ask(Question::from("Your PIN?").schema(form)).await))
        });
        let pace = Arc::new(Semaphore::new(0));
        let swarm = Swarm::builder()
            .gateway(Clerk(pace.clone()))
            .connectors([pay.destructive(), confirm])
            .add(WorkerAgent::new("clerk").tools(["pay", "confirm", "ask_human"]))
            .store(runs.clone());
        Self { pace, payments, ..Self::of(swarm.build().unwrap()) }
    }

    /// Everybody may approve but `guest`.
    pub fn of(swarm: Swarm) -> Self {
        let runs = swarm.thread("any").runs().clone();
        let host = Host::new("desk", swarm, async |request: Parts| {
            let user = request.headers.get("x-user").map_or("", |user| user.to_str().unwrap());
            Ok(Visitor::new(user).may_approve(user != "guest"))
        });
        let router = A2aServer::new(host.clone(), "Pays bills.").router();
        Self { host, router, runs, pace: Semaphore::new(0).into(), payments: Arc::default() }
    }

    /// Another server on the same store, once this one has stopped.
    pub async fn restarted(self) -> Self {
        self.host.drain(Duration::ZERO).await;
        Self::on(self.runs, self.payments)
    }

    pub fn payments(&self) -> usize {
        self.payments.load(SeqCst)
    }

    pub fn user(&self, name: &'static str) -> User {
        User { router: self.router.clone(), name }
    }
}

#[derive(Clone)]
pub struct User {
    router: Router,
    name: &'static str,
}

impl User {
    pub fn post(&self) -> Builder {
        let request = Request::post("/a2a").header("x-user", self.name);
        request.header("content-type", "application/json").header("a2a-version", "1.0")
    }

    pub async fn http(&self, request: Builder, body: impl Into<Body>) -> Response {
        self.router.clone().call(request.body(body.into()).unwrap()).await.unwrap()
    }

    async fn request(&self, method: &str, params: Value) -> Response {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.http(self.post(), call.to_string()).await
    }

    pub async fn call(&self, method: &str, params: Value) -> Value {
        let mut response = json_of(self.request(method, params).await).await;
        assert!(response.get("error").is_none(), "{response}");
        response["result"].take()
    }

    pub async fn error(&self, method: &str, params: Value) -> Value {
        let mut response = json_of(self.request(method, params).await).await;
        assert!(response.get("result").is_none(), "{response}");
        response["error"].take()
    }

    pub async fn send(&self, params: Value) -> Value {
        self.call("SendMessage", params).await["task"].take()
    }

    /// Sends without waiting.
    pub async fn post_message(&self, mut params: Value) -> Value {
        params["configuration"] = json!({"returnImmediately": true});
        self.send(params).await
    }

    pub async fn get(&self, task: &Value) -> Value {
        self.call("GetTask", id_of(task)).await
    }

    pub async fn poll_until(&self, task: &Value, wanted: &str) -> Value {
        within_a_minute(async {
            loop {
                match self.get(task).await {
                    task if state(&task) == wanted => return task,
                    _ => tokio::time::sleep(Duration::from_millis(5)).await,
                }
            }
        })
        .await
    }

    pub async fn stream(&self, method: &str, params: Value) -> Updates {
        let response = self.request(method, params).await;
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Updates(response.into_body().into_data_stream())
    }
}

pub struct Updates(BodyDataStream);

impl Updates {
    /// The next result, or the whole of a response that has none.
    pub async fn next(&mut self) -> Option<Value> {
        within_a_minute(async {
            loop {
                let frame = self.0.next().await?.unwrap();
                let mut lines = str::from_utf8(&frame).unwrap().lines();
                let Some(data) = lines.find_map(|line| line.strip_prefix("data: ")) else {
                    continue;
                };
                let response: Value = serde_json::from_str(data).unwrap();
                return Some(response.get("result").unwrap_or(&response).clone());
            }
        })
        .await
    }

    pub async fn task(&mut self) -> Value {
        self.next().await.unwrap().get("task").unwrap().clone()
    }

    pub async fn next_artifact(&mut self) -> Value {
        loop {
            if let Some(update) = self.next().await.unwrap().get("artifactUpdate") {
                return update.clone();
            }
        }
    }

    pub async fn rest(mut self) -> Vec<Value> {
        let mut all = Vec::new();
        while let Some(update) = self.next().await {
            all.push(update);
        }
        all
    }
}

async fn within_a_minute<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.unwrap()
}

pub async fn json_of(response: Response) -> Value {
    let body = within_a_minute(to_bytes(response.into_body(), usize::MAX)).await;
    serde_json::from_slice(&body.unwrap()).unwrap()
}

pub fn message(parts: Value) -> Value {
    json!({"message": {"messageId": a2a::new_message_id(), "role": "ROLE_USER", "parts": parts}})
}

pub fn text(text: &str) -> Value {
    message(json!([{"text": text}]))
}

pub fn with(mut params: Value, field: &str, value: impl Into<Value>) -> Value {
    params["message"][field] = value.into();
    params
}

pub fn to(task: &Value, params: Value) -> Value {
    with(params, "taskId", task["id"].clone())
}

/// A message for a new task in the same context.
pub fn after(task: &Value, params: Value) -> Value {
    with(params, "contextId", task["contextId"].clone())
}

pub fn id_of(task: &Value) -> Value {
    json!({"id": task["id"]})
}

pub fn state(task: &Value) -> &str {
    task["status"]["state"].as_str().unwrap()
}

pub fn answer(task: &Value) -> &Value {
    &task["artifacts"][0]["parts"][0]["text"]
}

/// What the agent says of the task's state.
pub fn words(task: &Value) -> &str {
    task["status"]["message"]["parts"][0]["text"].as_str().unwrap()
}

pub fn pause(task: &Value, number: usize) -> &Value {
    &task["status"]["message"]["parts"][number + 1]["data"]
}

/// A message that decides the task's first pause.
pub fn decide(task: &Value, decision: impl Into<Value>) -> Value {
    let data = json!({"pause": pause(task, 0)["pause"], "decision": decision.into()});
    to(task, message(json!([{"data": data}])))
}
