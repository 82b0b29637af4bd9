//! Hooks that pause, change and reject whatever they are shown.

use korch_core::{Content, Message, async_trait};
use korch_swarm::{
    CallView, Hook, HookResult, OutputView, Prompt, RequestView, ResultView, Verdict,
};
use serde_json::{Value, json};

use crate::cast::{TOOLS, output};
use crate::dice::roll;
use crate::world::{World, key_in};

pub const REMINDER: &str = "A reminder.";

#[async_trait]
impl Hook for World {
    async fn before_model(&self, request: RequestView) -> HookResult<Prompt> {
        self.dawdle().await;
        let mut prompt = request.prompt;
        match self.die("request", &key_in(&request.context), 12) {
            0 => return Ok(Verdict::Pause("look at this request".into())),
            1 => prompt.instructions += " Be brief.",
            2 => prompt.messages_mut().push(Message::user(REMINDER)),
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
