//! A swarm whose agents do little but wait. Its model makes a call again unless it knows its end.

use std::time::Duration;

use korch_core::{
    Connector, Error, ErrorCode, Message, ModelError, ModelGateway, ModelRequest, Reply, ToolCall,
    async_trait,
};
use korch_swarm::{Agent, AgentSpec, Cx, FnAgent, Limits, Rule, Swarm, SwarmBuilder, WorkerAgent};
use serde_json::{Value, json};

use super::outside::Outside;
use crate::dice::roll;
use crate::process::Process;
use crate::threads::marks;

const REPLIES: usize = 3;

/// The way from a process to the outside.
#[derive(Clone)]
struct Cast(Process, Outside);

struct OwnAgent(Cast, AgentSpec);

enum Act {
    Sleep(Duration),
    WaitFor(&'static str, Option<Duration>),
    Call(&'static str),
}

pub fn swarm(process: &Process, outside: &Outside) -> SwarmBuilder {
    let (world, cast) = (&process.world, Cast(process.clone(), outside.clone()));
    let pager = cast.clone();
    let swarm = Swarm::builder()
        .connectors([cast.tool("send"), cast.tool("pay"), cast.tool("render")])
        .connector(cast.tool("wipe").destructive())
        .ask([Rule::from("pay").expires(Duration::from_secs(100))])
        .limits(Limits::default().concurrency(1 + world.die("concurrency", "", 3) as usize))
        .gateway(cast.clone())
        .notify(move |call, pause| {
            let Cast(process, outside) = pager.clone();
            async move {
                process.live_on().await;
                outside.page(call.run_id(), pause)
            }
        });
    let worker = WorkerAgent::new("worker").tools(["*", "sleep", "wait_for"]);
    let worker = worker.parallel_tools(world.die("parallel", "", 3) == 0);
    let own = AgentSpec::new("own").tools(["*"]);
    let list = FnAgent::new("list", async |_| Ok(["one", "other"])).idempotent();
    match world.seed % 5 {
        0 | 1 => swarm.add(worker),
        2 => swarm.add(worker).add(OwnAgent(cast, own)),
        3 => swarm.add(list).add(worker.for_each("list")).edge("list", "worker"),
        _ => swarm.add(list).add(OwnAgent(cast, own.for_each("list"))).edge("list", "own"),
    }
}

impl Cast {
    fn tool(&self, name: &'static str) -> Connector {
        let (caller, reader) = (self.clone(), self.clone());
        let tool = Connector::with_context(name, move |call, args: Value| {
            let Cast(process, outside) = caller.clone();
            async move {
                process.live_on().await;
                outside.call(name, &call, args["order"].as_str().unwrap()).await
            }
        });
        let tool = tool.timeout(Duration::from_secs(12));
        if matches!(name, "wipe" | "render") {
            return tool;
        }
        tool.reconcile(move |call, _: Value| {
            let Cast(process, outside) = reader.clone();
            async move {
                process.live_on().await;
                outside.look_up(&call)
            }
        })
    }

    /// Some waits keep their run live, and some let it rest.
    fn act(&self, id: &str) -> Act {
        let die = |purpose, sides| self.0.world.die(purpose, id, sides) as usize;
        let duration = Duration::from_secs([5, 40, 70, 200][die("duration", 4)]);
        match die("act", 10) {
            0 | 1 => Act::Sleep(duration),
            2..5 => {
                let timeout = (die("timeout", 4) > 0).then_some(duration);
                Act::WaitFor(["ci", "ci", "go"][die("signal", 3)], timeout)
            }
            tool => Act::Call(["send", "pay", "pay", "wipe", "render"][tool - 5]),
        }
    }

    fn begin(&self, run: &str, id: &str) -> Act {
        let act = self.act(id);
        if let (true, Act::WaitFor(name, timeout)) = (self.1.begin_wait(id), &act) {
            self.1.expect_signal(run, name, *timeout);
        }
        act
    }

    fn reply(&self, messages: &[Message]) -> Reply {
        let said = messages.iter().rposition(|it| matches!(it, Message::User(_))).unwrap();
        let run = *marks(messages, "run").last().unwrap();
        let replies = messages.iter().enumerate().skip(said).filter_map(|(at, it)| match it {
            Message::Assistant(reply) => Some((reply, &messages[at + 1..])),
            _ => None,
        });
        let replies: Vec<_> = replies.collect();
        let id = |reply: usize, call: usize| {
            format!("{:x}", roll((run, messages[said].text(), reply, call)))
        };

        let mut again = Vec::new();
        let ended = replies.last().into_iter().flat_map(|(it, rest)| it.calls.iter().zip(*rest));
        for (nth, (call, message)) in ended.enumerate() {
            let Message::Tool(result) = message else { unreachable!() };
            let args: Value = call.arguments.as_str().parse().unwrap();
            if let Some(order) = args["order"].as_str() {
                let is_over = matches!(result.error, None | Some(ErrorCode::ToolRejected));
                if !is_over && !marks(messages, "did").contains(&order) {
                    again.push(ToolCall::new(call.name.as_str(), args));
                }
                continue;
            }
            let id = id(replies.len() - 1, nth);
            if let Act::Sleep(duration) | Act::WaitFor(_, Some(duration)) = self.act(&id)
                && !message.text().contains("<signal:")
            {
                self.1.end_wait(&id, duration);
            }
        }
        if replies.len() >= REPLIES {
            return Reply::say("done");
        }
        if !again.is_empty() {
            return Reply::calling(again);
        }
        let count = 1 + self.0.world.die("calls", &id(replies.len(), 0), 2) as usize;
        let seconds = |duration: Duration| format!("{}s", duration.as_secs());
        Reply::calling((0..count).map(|nth| {
            let id = id(replies.len(), nth);
            match self.begin(run, &id) {
                Act::Sleep(time) => ToolCall::new("sleep", json!({"duration": seconds(time)})),
                Act::WaitFor(name, None) => ToolCall::new("wait_for", json!({"signal": name})),
                Act::WaitFor(name, Some(time)) => {
                    ToolCall::new("wait_for", json!({"signal": name, "timeout": seconds(time)}))
                }
                Act::Call(tool) => ToolCall::new(tool, json!({"order": id})),
            }
        }))
    }

    async fn take_step(&self, cx: &mut Cx, run: &str, id: String) -> Result<Value, Error> {
        Ok(match self.begin(run, &id) {
            Act::Sleep(duration) => {
                cx.sleep(duration).await?;
                self.1.end_wait(&id, duration);
                Value::Null
            }
            Act::WaitFor(name, timeout) => {
                let value = cx.wait_for(name, timeout).await?;
                if value.is_none() {
                    self.1.end_wait(&id, timeout.unwrap());
                }
                value.into()
            }
            Act::Call(tool) => json!(cx.call_tool(tool, json!({"order": id})).await?.content.text),
        })
    }
}

#[async_trait]
impl ModelGateway for Cast {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        self.0.live_on().await;
        self.1.facts().calls += 1;
        Ok(self.reply(request.messages))
    }
}

#[async_trait]
impl Agent for OwnAgent {
    fn spec(&self) -> AgentSpec {
        self.1.clone()
    }

    async fn run(&self, cx: &mut Cx) -> Result<Value, Error> {
        let objective = [Message::user(cx.input().objective().text.clone())];
        let (run, item) = (marks(&objective, "run")[0], json!(cx.input().item()).to_string());
        let id = |place: &str| format!("{:x}", roll((run, &item, place)));
        let (mut left, mut right) = (cx.branch("left")?, cx.branch("right")?);
        let (left, right) = tokio::join!(
            self.0.take_step(&mut left, run, id("left")),
            self.0.take_step(&mut right, run, id("right"))
        );
        let (left, right) = (left?, right?);
        Ok(json!([left, right, self.0.take_step(cx, run, id("last")).await?]))
    }
}
