//! A swarm that does as its messages say, and requests to its routers.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, BodyDataStream, to_bytes};
use axum::http::request::Parts;
use axum::http::{Request, StatusCode};
use futures::StreamExt;
use korch_core::{
    Connector, Delta, Message, ModelError, ModelErrorKind, ModelGateway, ModelRequest, Reply,
    ToolCall, ToolError, async_trait,
};
use korch_journal::store::{MemoryStore, Runs};
use korch_serve::{Conversation, Host, Refusal, Visitor};
use korch_swarm::{Swarm, SwarmBuilder, WorkerAgent};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tower_service::Service;

/// How many deltas `flood` has.
pub const FLOOD: usize = 20_000;

/// What the model was sent.
#[derive(Clone)]
pub struct Asked {
    pub instructions: String,
    pub messages: Vec<Message>,
    pub tools: Vec<String>,
}

#[derive(Clone)]
pub struct Model {
    /// A reply to `hold` or `retry` waits in its middle for a permit.
    pub gate: Arc<Semaphore>,
    asked: Arc<Mutex<Vec<Asked>>>,
}

#[async_trait]
impl ModelGateway for Model {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        self.asked.lock().unwrap().push(Asked {
            instructions: request.instructions.into(),
            messages: request.messages.to_vec(),
            tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
        });
        let messages = request.messages.iter();
        let results = messages.rev().take_while(|it| !matches!(it, Message::User(_)));
        let done = results.filter(|it| matches!(it, Message::Tool(_))).count();
        let said = request.messages.iter().rfind(|it| matches!(it, Message::User(_)));
        let (said, last) = (said.unwrap().text(), request.messages.last().unwrap().text());
        let mut reply = Reply::default();
        let mut say = |text: &str| {
            request.emit(Delta::Text(text));
            reply.text.push_str(text);
        };
        // `call a b` calls those tools, one in each reply, and all under the same id.
        let tool = said.strip_prefix("call ").and_then(|tools| tools.split(' ').nth(done));
        match (said, tool) {
            (_, Some(tool)) => {
                let args = json!({"question": "Which?", "task": "help"});
                return Ok(Reply::calling([ToolCall::new(tool, args).with_id("same")]));
            }
            _ if done > 0 => say(&format!("got {last}")),
            ("fail", _) => return Err(ModelError::new(ModelErrorKind::Lasting, "at db.internal")),
            ("flood", _) => (0..FLOOD).for_each(|_| say("word ")),
            ("hold", _) => {
                say("Hel");
                self.gate.acquire().await.unwrap().forget();
                say("lo");
            }
            ("retry", _) => {
                request.emit(Delta::Text("Wrong"));
                self.gate.acquire().await.unwrap().forget();
                request.emit(Delta::Restart);
                say("Right");
            }
            ("think", _) => {
                request.emit(Delta::Reasoning("Hm"));
                say("So");
                reply.reasoning.get_or_insert_default().text = "Hm".into();
            }
            _ => say(&format!("heard {said}")),
        }
        Ok(reply)
    }
}

pub struct Site {
    pub host: Host,
    pub model: Model,
    pub runs: Runs,
    payments: Arc<Mutex<Vec<Value>>>,
}

/// The header `user` names the visitor, and all but `guest` may approve.
async fn identify(head: Parts) -> Result<Visitor, Refusal> {
    let user = head.headers.get("user").ok_or_else(Refusal::unauthorized)?;
    Ok(visitor(user.to_str().unwrap()))
}

pub fn visitor(user: &str) -> Visitor {
    Visitor::new(user).may_approve(user != "guest")
}

impl Site {
    pub fn new() -> Self {
        Self::with(|swarm| swarm)
    }

    pub fn with(change: impl FnOnce(SwarmBuilder) -> SwarmBuilder) -> Self {
        let model = Model { gate: Semaphore::new(0).into(), asked: Arc::default() };
        let (runs, payments) = (Runs::new(MemoryStore::new()), Arc::default());
        let swarm = change(builder(&model, &payments)).store(runs.clone()).build().unwrap();
        Self { host: host(swarm), model, runs, payments }
    }

    /// Puts a new swarm and host on the same store.
    pub fn restart(&mut self) {
        self.host = host(self.builder().store(self.runs.clone()).build().unwrap());
    }

    pub fn builder(&self) -> SwarmBuilder {
        builder(&self.model, &self.payments)
    }

    pub fn payments(&self) -> Vec<Value> {
        self.payments.lock().unwrap().clone()
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.model.asked.lock().unwrap().clone()
    }

    /// The texts of the model's latest request.
    pub fn heard(&self) -> Vec<String> {
        self.asked().pop().unwrap().messages.iter().map(|it| it.text().into()).collect()
    }

    pub fn conversation(&self, user: &str) -> Conversation {
        self.host.conversation(&visitor(user), "t").unwrap()
    }

    pub async fn send(&self, request: Request<Body>) -> Response {
        let mut app = Router::new().nest("/ag-ui", self.host.ag_ui());
        app = app.nest("/chat", self.host.ai_sdk());
        let (head, body) = app.call(request).await.unwrap().into_parts();
        Response { status: head.status, body: body.into_data_stream(), events: Vec::new() }
    }

    pub async fn post(&self, user: &str, path: &str, body: impl ToString) -> Response {
        let request = Request::post(path).header("user", user);
        let request = request.header("content-type", "application/json");
        self.send(request.body(body.to_string().into()).unwrap()).await
    }

    pub async fn get(&self, user: &str, path: &str) -> Response {
        self.send(Request::get(path).header("user", user).body(Body::empty()).unwrap()).await
    }

    /// Posts to the thread `t` by AG-UI.
    pub async fn run(&self, user: &str, mut input: Value) -> Response {
        (input["threadId"], input["runId"]) = ("t".into(), "r".into());
        self.post(user, "/ag-ui", input).await
    }

    pub async fn say(&self, user: &str, id: &str, text: &str) -> Response {
        self.run(user, json!({"messages": [{"id": id, "role": "user", "content": text}]})).await
    }

    /// Posts to the thread `t` as the AI SDK does.
    pub async fn chat(&self, user: &str, messages: Value) -> Response {
        self.post(user, "/chat", json!({"id": "t", "messages": messages})).await
    }
}

fn host(swarm: Swarm) -> Host {
    Host::new("shop", swarm, identify).show_state("cart")
}

fn builder(model: &Model, payments: &Arc<Mutex<Vec<Value>>>) -> SwarmBuilder {
    let pay = Connector::with_state("pay", payments.clone(), |payments, args: Value| async move {
        payments.lock().unwrap().push(args);
        Ok("paid")
    });
    let add = Connector::with_context("add", |call, _: Value| async move {
        for key in ["cart", "margin"] {
            call.update_state(key, |count: &mut u32| *count += 1).await?;
        }
        Ok("added")
    });
    let broken = Connector::new("broken", |_: Value| async {
        Err::<String, _>(ToolError::new("at db.internal"))
    });
    Swarm::builder()
        .gateway(model.clone())
        .connectors([pay.destructive(), add, broken])
        .add(WorkerAgent::new("clerk").tools(["*", "ask_human"]))
}

/// A user's message of the AI SDK.
pub fn user_message(id: &str, text: &str) -> Value {
    json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]})
}

pub struct Response {
    pub status: StatusCode,
    body: BodyDataStream,
    /// Those that have been read.
    pub events: Vec<Value>,
}

impl Response {
    /// Reads as far as an event of this type, or else to the end.
    pub async fn until(mut self, kind: &str) -> Self {
        assert_eq!(self.status, 200, "{:?}", self.body.next().await);
        while let Some(frame) = self.body.next().await {
            let frame = String::from_utf8(frame.unwrap().into()).unwrap();
            // On a paused clock a keep-alive comes only when nothing else can happen.
            let data = frame.strip_prefix("data: ");
            assert!(data.is_some(), "the stream hangs after {:#?}", self.events);
            let event =
                data.unwrap().parse().unwrap_or_else(|_| json!({"type": data.unwrap().trim()}));
            self.events.push(event);
            if self.last()["type"] == kind {
                break;
            }
        }
        self
    }

    pub async fn all(self) -> Self {
        self.until("").await
    }

    pub fn last(&self) -> &Value {
        self.events.last().unwrap()
    }

    pub fn kinds(&self) -> String {
        Vec::from_iter(self.events.iter().map(|it| it["type"].as_str().unwrap())).join(" ")
    }

    pub fn of(&self, kind: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["type"] == kind).collect()
    }

    /// The text of all replies, in either protocol.
    pub fn words(&self) -> String {
        let deltas = ["TEXT_MESSAGE_CONTENT", "text-delta"].into_iter().flat_map(|it| self.of(it));
        deltas.map(|event| event["delta"].as_str().unwrap()).collect()
    }

    pub async fn text(self) -> String {
        let bytes = to_bytes(Body::from_stream(self.body), usize::MAX).await.unwrap();
        String::from_utf8(bytes.into()).unwrap()
    }

    pub async fn json(self) -> Value {
        self.text().await.parse().unwrap()
    }
}
