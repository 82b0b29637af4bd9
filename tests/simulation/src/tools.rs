//! The tools and the named steps. Each is shown to the judge as it begins.

use std::time::Duration;

use korch_core::{CallContext, Connector, ErrorCode, Schema, ToolError, ToolSpec};
use korch_journal::Repeat;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cast::{TOOLS, Trouble, output};
use crate::dice::roll;
use crate::judge::{Deed, End};
use crate::world::{Climate, World, key_in};

const TIMEOUT: Duration = Duration::from_secs(12);

impl World {
    pub fn tools(&self) -> impl Iterator<Item = Connector> + use<> {
        let (world, schema) = (self.clone(), Schema::from(json!({"type": "object"})));
        TOOLS.into_iter().map(move |name| {
            let world = world.clone();
            let tool = Connector::from_spec(
                ToolSpec::new(name, name, schema.clone()),
                move |context, args| world.clone().run_tool(name, context, args),
            );
            let tool = tool.timeout(TIMEOUT);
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
        // A read may start early. This holds it until its start is stored, as the judge expects.
        if self.streams_calls() && matches!(name, "look" | "fetch") {
            context.state::<Value>("unset").await.ok();
        }
        let padding = " .".repeat(usize::from(name == "fetch") * 600);
        let result = format!("{name} did {:x}{padding}", roll(args.to_string()));
        let is_stored = |mark| self.state().judge.journal.replies_marked(mark) > 0;
        // A model that insists may copy its arguments from a reply of an earlier run.
        if self.climate == Climate::Calm && !args["mark"].as_str().is_none_or(is_stored) {
            self.state().faults.push("a call ran before its reply was stored".into());
        }
        let repeat = match name {
            "look" | "fetch" => Repeat::ReadOnly,
            "put" => Repeat::Idempotent,
            _ => Repeat::Unsafe,
        };
        let mut deed = self.deed(&context, name, repeat, Some(args));
        let gated = self.gates(name, &deed.key);
        deed.answer = (name == "send" && !gated).then(|| result.clone());
        if name == "broken" && deed.end == End::Done {
            deed.end = End::Refused;
        }
        let asks = name == "confirm" && deed.end == End::Done;
        self.act(deed, gated, asks.then_some(&context)).await.map(|()| result)
    }

    /// The work of a function node or of a named step.
    pub async fn work(
        self,
        context: CallContext,
        name: impl AsRef<str>,
        input: String,
        repeat: Repeat,
    ) -> Result<Value, ToolError> {
        let mut deed = self.deed(&context, name.as_ref(), repeat, None);
        // An agent goes on after a step of this name has failed, so it may fail in any swarm.
        let may_fail = name.as_ref() == "try" && self.die("try", &input, 2) == 0;
        if may_fail || (self.trouble() == Trouble::Lasting && self.die("work", &deed.key, 6) == 0) {
            deed.end = End::Refused;
        }
        let value = output(roll((self.seed, &deed.key, input)));
        deed.answer = (deed.end != End::Refused).then(|| value.to_string());
        self.act(deed, false, None).await.map(|()| value)
    }

    /// Draws how a deed goes. A cancellation's grace is over before the slower ones end.
    fn deed(&self, context: &CallContext, name: &str, repeat: Repeat, args: Option<Value>) -> Deed {
        let key = key_in(context);
        let is_stuck = args.as_ref().is_some_and(|args| args.get("stuck").is_some());
        let is_sure = self.climate == Climate::Calm || repeat == Repeat::ReadOnly || is_stuck;
        // A named step has no timeout, and its failure is usually its agent's.
        let fate = self.die("fate", &key, if args.is_some() { 9 } else { 16 });
        let (end, takes) = match fate {
            _ if is_sure => (End::Done, Duration::ZERO),
            0 | 1 if args.is_some() => (End::TimesOut, TIMEOUT),
            2 | 3 => (End::ConnectionLost, Duration::from_millis(700) * (fate as u32 - 2)),
            4 if args.is_some() => (End::Refused, Duration::ZERO),
            5 => (End::Done, Duration::from_millis(3100)),
            6 => (End::Done, Duration::from_millis(8300)),
            _ => (End::Done, Duration::ZERO),
        };
        let due = Instant::now() + takes;
        let name = name.into();
        Deed { key, nth: 0, name, args, repeat, end, due, has_returned: false, answer: None }
    }

    /// Does a deed, which with `gated` needs an approval, and with `asking` has a question.
    async fn act(
        &self,
        deed: Deed,
        gated: bool,
        asking: Option<&CallContext>,
    ) -> Result<(), ToolError> {
        let (end, due) = (deed.end, deed.due);
        let number = {
            let mut state = self.state();
            let number = state.judge.deeds.len();
            let judged = state.judge.admit(deed, gated);
            state.faults.extend(judged.err());
            number
        };
        self.dawdle().await;
        if end == End::TimesOut {
            std::future::pending::<()>().await;
        }
        if due > Instant::now() {
            tokio::time::sleep_until(due).await;
        }
        if let Some(context) = asking {
            // A store error can make this a refusal, so the result does not depend on it.
            context.ask("Really?").await;
        }
        if let Some(deed) = self.state().judge.deeds.get_mut(number) {
            deed.has_returned = true;
        }
        match end {
            End::Done => Ok(()),
            End::Refused => Err(ToolError::new("it did not work")),
            _ => Err(ToolError::with_code(ErrorCode::ToolConnectionLost, "the server hung up")),
        }
    }
}
