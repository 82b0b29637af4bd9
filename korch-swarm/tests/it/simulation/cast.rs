//! The model, the tools, the hooks, the person and an agent of a user's own.

use korch_core::{
    CallContext, Connector, Content, Message, ModelError, ModelErrorKind, ModelGateway, ModelInfo,
    ModelRequest, Reply, Response, Schema, ToolCall, ToolError, ToolSpec, Usage, async_trait,
};
use korch_swarm::{
    Agent, AgentSpec, CallView, Cx, Decision, Error, Hook, HookResult, OutputView, Pause,
    PauseKind, Prompt, RequestView, ResultView, Verdict,
};
use serde_json::{Value, json};

use super::roll;
use super::world::{Care, Deed, World, key_in, key_of};

const TOOLS: [&str; 8] = ["look", "fetch", "put", "send", "pay", "audit", "broken", "confirm"];

/// The most bytes of conversation that the model takes.
const WINDOW: usize = 2600;

/// What goes wrong in a seed's runs, apart from the cuts.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    /// Some model calls fail until the run has failed once.
    Outage,
    /// Some model calls and steps always fail, and some agents go on regardless.
    Lasting,
}

/// An output that every edge and `for_each` can work with.
fn output(from: u64) -> Value {
    let items: Vec<_> =
        (0..[0, 2, 2, 3][from as usize % 4]).map(|item| from % 1000 + item).collect();
    json!({"again": roll(from).is_multiple_of(3), "items": items, "mark": format!("{from:x}")})
}

impl World {
    pub fn trouble(&self) -> Trouble {
        [Trouble::None, Trouble::Outage, Trouble::Lasting][self.seed as usize % 3]
    }

    pub fn has_hooks(&self) -> bool {
        self.seed % 4 == 1
    }

    fn die(&self, purpose: &str, key: &str, sides: u64) -> u64 {
        roll((self.seed, purpose, key)) % sides
    }

    fn hook_gates(&self, key: &str) -> bool {
        self.has_hooks() && self.die("call", key, 8) == 0
    }

    pub fn tools(&self) -> impl Iterator<Item = Connector> + use<> {
        let (world, schema) = (self.clone(), Schema::from(json!({"type": "object"})));
        TOOLS.into_iter().map(move |name| {
            let world = world.clone();
            let tool = Connector::from_spec(
                ToolSpec::new(name, name, schema.clone()),
                move |context, args| world.clone().run_tool(name, context, args),
            );
            match name {
                "look" | "fetch" => tool.read_only(),
                "put" => tool.idempotent(),
                "pay" => tool.destructive(),
                _ => tool,
            }
        })
    }

    async fn run_tool(
        self,
        name: &str,
        context: CallContext,
        args: Value,
    ) -> Result<String, ToolError> {
        let key = key_in(&context);
        let result = format!(
            "{name} did {:x}{}",
            roll(args.to_string()),
            " .".repeat(usize::from(name == "fetch") * 600)
        );
        let gated = name == "pay" || self.hook_gates(&key);
        let care = if TOOLS[..3].contains(&name) { Care::Repeatable } else { Care::Once };
        if args["mark"].as_str().is_some_and(|mark| self.state().replies_marked(mark) == 0) {
            self.state().faults.push("a call ran before its reply was stored".into());
        }
        let answer = (name == "send" && !gated).then(|| result.clone());
        let care = if TOOLS[..2].contains(&name) { Care::ReadOnly } else { care };
        self.act(Deed { key, answer }, care, gated.then_some(&args)).await;
        match name {
            "broken" => Err(ToolError::new(result)),
            // A store error can make this a refusal, so the result does not depend on it.
            "confirm" => Ok(context.ask("Really?").await).map(|_| result),
            _ => Ok(result),
        }
    }

    /// The work of a function node or of a named step.
    pub async fn work(
        self,
        context: CallContext,
        input: String,
        care: Care,
    ) -> Result<Value, ToolError> {
        let key = key_in(&context);
        let fails = self.trouble() == Trouble::Lasting && self.die("work", &key, 6) == 0;
        let value = (!fails).then(|| output(roll((self.seed, &key, input))));
        self.act(Deed { key, answer: value.as_ref().map(Value::to_string) }, care, None).await;
        value.ok_or_else(|| ToolError::new("it did not work"))
    }

    /// Whether the person is at hand for this pause, or comes to it once the run is at rest.
    pub fn is_decided_in_place(&self, pause: &Pause) -> bool {
        pause.live || self.die("in place", &pause.id, 2) == 0
    }

    pub fn decision(&self, pause: &Pause) -> Decision {
        let key = key_of(&pause.path, pause.step);
        let (die, no) = (self.die(&pause.kind.to_string(), &key, 6), Decision::Reject("no".into()));
        match (pause.kind, die) {
            (PauseKind::InDoubt, _) => {
                let state = self.state();
                let done = state.deeds.iter().find(|deed| deed.key == key && die < 3);
                match done.and_then(|deed| deed.answer.clone()) {
                    _ if state.cautious => no,
                    Some(result) => Decision::Answer(result),
                    None => Decision::Approve,
                }
            }
            (_, 0) if pause.tool.is_some() || self.trouble() == Trouble::Lasting => no,
            (PauseKind::Question, _) | (_, 1) => Decision::Answer(output(roll(&key)).to_string()),
            (_, 2)
                if pause.takes_arguments() && TOOLS.map(Some).contains(&pause.tool.as_deref()) =>
            {
                Decision::ApproveWith(json!({"edited": key}))
            }
            _ => Decision::Approve,
        }
    }

    fn reply(&self, request: &ModelRequest<'_>, from: u64) -> Reply {
        // The latest reply outlasts any compaction, so it carries the count of turns.
        let latest =
            request.messages.iter().rfind(|message| matches!(message, Message::Assistant(_)));
        let turn =
            latest.and_then(|reply| reply.text().split_once(" turns")?.0.parse().ok()).unwrap_or(0);
        let is_wordy = request.agent.ends_with("wordy");
        if request.tools.is_empty()
            || turn >= if is_wordy { 5 } else { self.die("turns", request.agent, 3) }
        {
            return match from % 12 {
                0 => Reply::say(format!("{turn} turns, and this is no JSON")),
                _ => Reply::say(output(from).to_string()),
            };
        }
        let call = |nth: u64| {
            let pick = roll((from, nth));
            let others: Vec<_> =
                request.tools.names().filter(|name| name.contains("_to_")).collect();
            let name = match pick % 16 {
                0 => "missing",
                1..8 if !others.is_empty() => others[(pick >> 8) as usize % others.len()],
                8.. if is_wordy => "fetch",
                _ => &request.tools[(pick >> 8) as usize % request.tools.len()].name,
            };
            let args = match name {
                "ask_human" => json!({"question": format!("{pick:x}?")}),
                _ if name.starts_with("delegate") => json!({"task": format!("task {pick:x}")}),
                _ if name.starts_with("transfer") => json!({}),
                _ => json!({"mark": format!("{from:x}"), "nth": nth}),
            };
            ToolCall::new(name, args).with_id(format!("{pick:x}"))
        };
        let mut reply = Reply::calling((0..[1, 1, 2, 3][from as usize % 4]).map(call));
        reply.text = format!("{} turns{}", turn + 1, " so".repeat(usize::from(is_wordy) * 200));
        reply
    }
}

#[async_trait]
impl ModelGateway for World {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let texts: Vec<_> = request.messages.iter().map(Message::text).collect();
        let from = roll((self.seed, request.agent, request.instructions, &texts));
        let (mark, bytes) =
            (format!("{from:x}"), texts.iter().map(|text| text.len()).sum::<usize>());
        let is_down = {
            let mut state = self.state();
            let stored = state.replies_marked(&mark);
            state.model_calls.push((mark.clone(), stored));
            state.check_stored(request.messages);
            state.outage || self.trouble() == Trouble::Lasting
        };
        self.dawdle().await;
        if is_down && roll(from).is_multiple_of(10) {
            return Err(ModelError::new(ModelErrorKind::Lasting, "the model is down"));
        }
        if bytes > WINDOW && texts.len() > 1 {
            return Err(ModelError::new(ModelErrorKind::ContextFull, "that is too long"));
        }
        let mut reply = self.reply(&request, from);
        reply.usage = Usage::new(bytes as u64 / 4, from % 100);
        reply.reasoning = serde_json::from_value(json!({"origin": "world", "text": mark})).unwrap();
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::default();
        info.context_window = self.seed.is_multiple_of(5).then_some(WINDOW as u64 / 4);
        info
    }
}

#[async_trait]
impl Hook for World {
    async fn before_model(&self, request: RequestView) -> HookResult<Prompt> {
        self.dawdle().await;
        let mut prompt = request.prompt;
        match self.die("request", &key_in(&request.context), 12) {
            0 => return Ok(Verdict::Pause("look at this request".into())),
            1 => prompt.instructions += " Be brief.",
            2 => prompt.messages_mut().push(Message::user("A reminder.")),
            _ => return Ok(Verdict::Pass),
        }
        Ok(Verdict::Change(prompt))
    }

    async fn before_call(&self, call: CallView) -> HookResult<Value> {
        self.dawdle().await;
        let key = key_in(&call.context);
        Ok(match self.die("call", &key, 8) {
            _ if self.hook_gates(&key) => Verdict::Pause("look at this call".into()),
            1 if TOOLS.contains(&&*call.tool) => Verdict::Change(json!({"was": call.args})),
            2 => Verdict::Reject("not that".into()),
            _ => Verdict::Pass,
        })
    }

    async fn after_call(&self, result: ResultView) -> HookResult<Content> {
        self.dawdle().await;
        Ok(match self.die("result", &key_in(&result.context), 10) {
            0 => Verdict::Pause("look at this result".into()),
            1 => Verdict::Change(format!("checked: {}", result.content.text).into()),
            2 => Verdict::Reject("not for you".into()),
            _ => Verdict::Pass,
        })
    }

    async fn after_agent(&self, ending: OutputView) -> HookResult<Value> {
        self.dawdle().await;
        Ok(match self.die("output", &key_in(&ending.context), 6) {
            0 => Verdict::Pause("look at this output".into()),
            1 => Verdict::Change(output(roll(ending.output.to_string()))),
            _ => Verdict::Pass,
        })
    }
}

/// Takes each kind of step that an agent's own code can, some of them in branches side by side.
pub struct OwnAgent(pub World, pub AgentSpec);

impl OwnAgent {
    async fn take_steps(&self, cx: &mut Cx, mut story: String) -> Result<String, Error> {
        for _ in 0..1 + self.0.die("steps", &story, 2) {
            let work = |care, context| self.0.clone().work(context, story.clone(), care);
            let more = match self.0.die("kind", &story, 7) {
                0 => cx.step("charge", |context| work(Care::Once, context)).await?.to_string(),
                1 => match cx.step("try", |context| work(Care::Once, context)).await {
                    Ok(value) => value.to_string(),
                    Err(error) => error.message,
                },
                2 => cx
                    .idempotent_step("read", |context| work(Care::Repeatable, context))
                    .await?
                    .to_string(),
                3 => match cx.ask("Which one?").await? {
                    Response::Answered(text) => text,
                    other => format!("{other:?}"),
                },
                4 => {
                    let tool = TOOLS[self.0.die("tool", &story, 8) as usize];
                    cx.call_tool(tool, json!({"story": story})).await?.content.text.clone()
                }
                _ => {
                    cx.tell(story.as_str())?;
                    let reply = cx.think().await?;
                    format!("{} {:?}", reply.text, cx.call_tools().await?)
                }
            };
            story = format!("{:x}", roll((story, more)));
        }
        Ok(story)
    }
}

#[async_trait]
impl Agent for OwnAgent {
    fn spec(&self) -> AgentSpec {
        self.1.clone()
    }

    async fn run(&self, cx: &mut Cx) -> Result<Value, Error> {
        let story = format!("{:x}", roll((cx.agent(), retell(cx.input()), cx.messages().len())));
        let (mut left, mut right) = (cx.branch("left")?, cx.branch("right")?);
        let (left, right) = tokio::join!(
            self.take_steps(&mut left, format!("left {story}")),
            self.take_steps(&mut right, format!("right {story}"))
        );
        Ok(output(roll(self.take_steps(cx, left? + &right?).await?)))
    }
}

pub fn retell(input: &korch_swarm::Input) -> String {
    let outputs = input.outputs().map(|(agent, output)| format!(" {agent} {output}"));
    input.objective().text.clone() + &outputs.collect::<String>()
}
