//! The models, tools and swarms that the cases are made of.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use korch::prelude::*;
use korch::{Launch, Message, ModelError, ModelGateway, ModelInfo, ModelRequest, Reply, ToolCall};
use korch_workload::{ANSWER, API_KEY};

/// A model that replies by a function of the request.
pub struct Model<F> {
    reply: F,
    pub context_window: Option<u64>,
}

pub fn model<F: Fn(&ModelRequest<'_>) -> Reply>(reply: F) -> Model<F> {
    Model { reply, context_window: None }
}

#[async_trait]
impl<F: Fn(&ModelRequest<'_>) -> Reply + Send + Sync + 'static> ModelGateway for Model<F> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let reply = (self.reply)(&request);
        request.emit(korch::Delta::Text(&reply.text));
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::default();
        info.context_window = self.context_window;
        info
    }
}

pub fn last<'a>(request: &ModelRequest<'a>) -> &'a str {
    request.messages.last().map_or("", Message::text)
}

/// Calls the offered tools in turn while the last message starts with a count above 0. A message
/// without a count, such as a failed call's result, becomes the answer and so fails the case.
pub fn count_down(request: &ModelRequest<'_>) -> Reply {
    // Once a result has been compacted, korch adds its own tool after the others.
    let own = request.tools.last().is_some_and(|tool| tool.name == "read_result");
    match (korch_workload::calls_left(last(request)), request.tools.len() - usize::from(own)) {
        (_, 0) => Reply::say("Some orders were looked up."),
        (Some(0), _) => Reply::say(ANSWER),
        (Some(left), tools) => Reply::calling([call(&request.tools[left % tools].name, left - 1)]),
        (None, _) => Reply::say(last(request)),
    }
}

pub fn call(tool: &str, left: usize) -> ToolCall {
    ToolCall::new(tool, json!({"left": left, "customer": "Zoë Ångström", "fields": ["total"]}))
}

/// Look up a customer's orders, newest first, with their totals and where they are now.
#[derive(Deserialize, JsonSchema)]
struct Lookup {
    /// How many calls remain.
    left: usize,
    /// The customer's full name.
    customer: String,
    /// The fields to return; all by default.
    fields: Option<Vec<String>>,
}

/// How often a [`tool`] has run in this process.
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// A tool whose result is the count and then this text.
pub fn tool(name: impl Into<String>, text: String) -> Connector {
    Connector::new(name, move |Lookup { left, customer, fields }| {
        CALLS.fetch_add(1, Relaxed);
        let result = format!("{left} {customer} {}: {text}", fields.unwrap_or_default().concat());
        async { Ok(result) }
    })
}

/// Checks that tools have run exactly this often since the last check.
pub fn check_calls(expected: usize) -> Result<()> {
    let calls = CALLS.swap(0, Relaxed);
    ensure!(calls == expected, "{calls} calls were made, not {expected}");
    Ok(())
}

/// Text as tools return it, with quotes, line ends, digits and several scripts.
pub fn prose(bytes: usize) -> String {
    let line = |n: usize| {
        let (id, total) = (n.wrapping_mul(2_654_435_761) % (1 << 32), n * 37 % 1000);
        format!("Order {id:x} of \"desk-{n}\" was packed in Kraków for 東京, total ${total}.50\n")
    };
    let mut text: String = (0..=bytes / 60).map(line).collect();
    text.truncate(text.floor_char_boundary(bytes));
    text
}

/// A swarm that has a secret to mask, as any with a real model does.
pub fn swarm(gateway: impl ModelGateway) -> SwarmBuilder {
    Swarm::builder().gateway(gateway).secret(API_KEY)
}

pub fn worker(id: impl Into<String>) -> WorkerAgent {
    WorkerAgent::new(id).instructions("Look after the orders.").max_steps(u32::MAX)
}

/// One worker that counts down through one tool, `orders`, with results of about 1 kB.
pub fn counter() -> SwarmBuilder {
    swarm(model(count_down))
        .connector(tool("orders", prose(1000)))
        .add(worker("clerk").tools(["orders"]))
}

pub fn objective(calls: usize) -> String {
    format!("{calls} calls left")
}

pub fn check_answer(run: Run) -> Result<Run> {
    let answer: String = run.answer_as()?;
    ensure!(answer == ANSWER, "the answer is {answer:.200}");
    Ok(run)
}

pub async fn complete(launch: Launch) -> Result<Run> {
    check_answer(launch.await?)
}
