//! The swarm of a chat. Its model makes each side effect that a message wants until it reads that
//! this is done, so whatever a thread forgets is done again.
//!
//! All that matters in a text is its marks: `<said:ID>`, `<wants:ORDER>` and `<did:ORDER>`.

use std::sync::Arc;
use std::time::Duration;

use korch_core::{
    Connector, Delta, Message, ModelError, ModelErrorKind, ModelGateway, ModelRequest, Reply,
    ToolCall, Usage, async_trait,
};
use korch_swarm::{Swarm, SwarmBuilder, WorkerAgent};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::dice::roll;
use crate::process::Process;

pub const ENTRY: &str = "triage";

/// The most bytes of conversation that the model takes, with every other seed.
const WINDOW: usize = 3000;

/// What the models and tools of all processes have been asked.
#[derive(Default)]
pub struct Calls {
    pub requests: Vec<Request>,
    /// The tool and the order of each side effect.
    pub deeds: Vec<(&'static str, String)>,
}

pub struct Request {
    pub agent: String,
    pub messages: Vec<Message>,
    pub answered_at: Option<Instant>,
}

#[derive(Clone)]
struct Model(Process, Arc<Mutex<Calls>>);

pub fn swarm(process: &Process, calls: &Arc<Mutex<Calls>>) -> SwarmBuilder {
    let model = Model(process.clone(), calls.clone());
    let tool = |name: &'static str| {
        Connector::with_state(name, model.clone(), move |model, args: Value| async move {
            Ok(model.act(name, args["order"].as_str().unwrap()).await)
        })
    };
    Swarm::builder()
        .connectors([tool("look").read_only(), tool("send"), tool("pay").destructive()])
        .add(WorkerAgent::new(ENTRY).tools(["*"]).handoffs(["billing"]))
        .add(WorkerAgent::new("billing").tools(["*"]).handoffs([ENTRY]))
        .gateway(model)
}

fn marks_in(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split('<').skip(1).filter_map(|rest| rest.split_once('>')?.0.split_once(':'))
}

/// What the marks of one kind say, in order.
pub fn marks<'a>(messages: &'a [Message], kind: &str) -> Vec<&'a str> {
    let all = messages.iter().flat_map(|message| marks_in(message.text()));
    all.filter(|mark| mark.0 == kind).map(|mark| mark.1).collect()
}

impl Model {
    async fn take_time(&self, key: &str) {
        let millis = [0, 0, 130, 410][self.0.world.die("time", key, 4) as usize];
        if millis > 0 {
            sleep(Duration::from_millis(millis)).await;
        }
        self.0.live_on().await;
    }

    async fn act(&self, tool: &'static str, order: &str) -> String {
        self.0.live_on().await;
        if tool == "look" {
            return format!("{order} is open");
        }
        self.1.lock().deeds.push((tool, order.into()));
        // Some outlast the grace of a cancellation.
        if self.0.world.die("slow", order, 6) == 0 {
            sleep(Duration::from_secs(7)).await;
        }
        self.take_time(order).await;
        format!("<did:{order}>")
    }

    fn reply(&self, request: &ModelRequest<'_>) -> Result<Reply, ModelError> {
        let (world, messages) = (&self.0.world, request.messages);
        if request.tools.is_empty() {
            let (_, part) = messages[0].text().split_once("this part of it").unwrap();
            let kept = marks_in(part).map(|(kind, value)| format!("<{kind}:{value}>"));
            return Ok(Reply::say(kept.fold("So far: ".to_owned(), |all, mark| all + &mark)));
        }
        let latest = *marks(messages, "said").last().unwrap();
        let is_new = |message: &&Message| !matches!(message, Message::User(_));
        let since: Vec<_> = messages.iter().rev().take_while(is_new).collect();
        let done = marks(messages, "did");
        let mut open = marks(messages, "wants").into_iter().filter(|order| !done.contains(order));
        let due = open.find_map(|order| {
            Some((*["send", "send", "pay"].get(world.die("tool", order, 6) as usize)?, order))
        });
        let call = |tool, order| ToolCall::new(tool, json!({"order": order}));
        Ok(match (world.die("course", latest, 10), due) {
            (0, _) if due.is_none() => {
                return Err(ModelError::new(ModelErrorKind::Lasting, "the model is down"));
            }
            (1..3, _) if since.is_empty() => {
                let transfer = request.tools.names().find(|name| name.starts_with("transfer"));
                Reply::calling([ToolCall::new(transfer.unwrap(), json!({}))])
            }
            (3, Some((tool, order))) => Reply::calling([call("look", order), call(tool, order)]),
            (_, Some((tool, order))) => Reply::calling([call(tool, order)]),
            _ => Reply::say(format!("That is all on {latest}.{}", " Well.".repeat(90))),
        })
    }
}

#[async_trait]
impl ModelGateway for Model {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        self.0.live_on().await;
        let texts: Vec<_> = request.messages.iter().map(Message::text).collect();
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        let is_summary = request.tools.is_empty();
        if self.0.world.seed % 2 == 1 && bytes > WINDOW && !is_summary {
            return Err(ModelError::new(ModelErrorKind::ContextFull, "that is too long"));
        }
        let number = (!is_summary).then(|| {
            let requests = &mut self.1.lock().requests;
            let (agent, messages) = (request.agent.into(), request.messages.to_vec());
            requests.push(Request { agent, messages, answered_at: None });
            requests.len() - 1
        });
        request.emit(Delta::Text("That"));
        self.take_time(&roll(texts).to_string()).await;
        let mut reply = self.reply(&request)?;
        if let Some(number) = number {
            self.1.lock().requests[number].answered_at = Some(Instant::now());
        }
        reply.usage = Usage::new(bytes as u64 / 4, 10);
        Ok(reply)
    }
}
