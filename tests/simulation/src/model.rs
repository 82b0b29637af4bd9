//! The model. What it says follows from the seed and from what it is shown.

use std::time::Duration;

use korch_core::{
    Delta, Message, ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest, Reply,
    ToolCall, ToolResult, Usage, async_trait,
};
use serde_json::json;

use crate::cast::{TOOLS, Trouble, output};
use crate::dice::roll;
use crate::hooks::REMINDER;
use crate::judge::STUCK;
use crate::scripts;
use crate::world::{Climate, World};

/// The most bytes of conversation that the model takes.
const WINDOW: usize = 2600;

/// The most turns that a model takes which is wordy, is stuck, or keeps trying.
const MAX_TURNS: u64 = 5;

/// Each call that has a result, newest first, back to the model's last answer.
fn exchanges(messages: &[Message]) -> Vec<(&Reply, &ToolCall, &ToolResult)> {
    let mut exchanges = Vec::new();
    let mut latest = None;
    for message in messages {
        match message {
            Message::Assistant(reply) if reply.calls.is_empty() => exchanges.clear(),
            Message::Assistant(reply) => latest = Some(&**reply),
            Message::Tool(result) => {
                let reply = latest.unwrap();
                let call = reply.calls.iter().find(|call| call.id == result.call_id).unwrap();
                exchanges.insert(0, (reply, call, &**result));
            }
            Message::User(_) => {}
        }
    }
    exchanges
}

impl World {
    fn reply(&self, request: &ModelRequest<'_>, from: u64) -> Reply {
        // The latest reply outlasts any compaction, so it carries the count of turns.
        let latest =
            request.messages.iter().rfind(|message| matches!(message, Message::Assistant(_)));
        let turn =
            latest.and_then(|reply| reply.text().split_once(" turns")?.0.parse().ok()).unwrap_or(0);
        let is_rough = self.climate == Climate::Rough;
        let is_wordy = request.agent.ends_with("wordy");
        let turns = self.die("turns", request.agent, 3) + u64::from(is_rough || self.has_scripts());
        let may_call = !request.tools.is_empty() && turn < MAX_TURNS;
        let insisted = (is_rough && may_call).then(|| self.insist(request, from)).flatten();
        let mut reply = match insisted {
            Some(reply) => reply,
            None if may_call && (is_wordy || turn < turns) => {
                let count = [1, 1, 2, 3][from as usize % 4];
                Reply::calling((0..count).map(|nth| self.call(request, from, nth)))
            }
            None if from.is_multiple_of(12) => {
                return Reply::say(format!("{turn} turns, and this is no JSON"));
            }
            None => return Reply::say(output(from).to_string()),
        };
        let padding = " so".repeat(usize::from(is_wordy) * 200);
        reply.text = format!("{} turns{padding}{}", turn + 1, reply.text);
        reply
    }

    fn call(&self, request: &ModelRequest<'_>, from: u64, nth: u64) -> ToolCall {
        let pick = roll((from, nth));
        let any = (pick >> 8) as usize;
        let others: Vec<_> = request.tools.names().filter(|name| name.contains("_to_")).collect();
        let name = match pick % 16 {
            0 => "missing",
            5.. if request.tools.names().any(|name| name == "run_code") => "run_code",
            1..8 if !others.is_empty() => others[any % others.len()],
            8.. if request.agent.ends_with("wordy") => "fetch",
            4..13 if self.climate == Climate::Rough => ["send", "send", "pay"][any % 3],
            _ => &request.tools[any % request.tools.len()].name,
        };
        let args = match name {
            "run_code" => json!({"code": scripts::write(from, pick)}),
            "ask_human" => json!({"question": format!("{pick:x}?")}),
            _ if name.starts_with("delegate") => json!({"task": format!("task {pick:x}")}),
            _ if name.starts_with("transfer") => json!({}),
            _ => json!({"mark": format!("{from:x}"), "nth": nth}),
        };
        ToolCall::new(name, args).with_id(format!("{pick:x}"))
    }

    /// The reply of a model that is stuck, or that will not take a failure for an answer.
    fn insist(&self, request: &ModelRequest<'_>, from: u64) -> Option<Reply> {
        let exchanges = exchanges(request.messages);
        let calling = |call: ToolCall| Reply::calling([call.with_id(format!("{from:x}"))]);
        if self.die("stuck", request.agent, 8) == 0 {
            let call = ToolCall::new("send", json!({"stuck": request.agent}));
            let is_same = |(_, earlier, result): &&(&Reply, &ToolCall, &ToolResult)| {
                earlier.arguments == call.arguments && result.content == exchanges[0].2.content
            };
            let is_stuck = exchanges.iter().take_while(is_same).count() >= 3;
            let mut reply = calling(call);
            if is_stuck {
                self.expect_to_be_told(request.messages);
                reply.text = STUCK.into();
            }
            return Some(reply);
        }
        let latest = exchanges.first()?.0;
        let mut of_latest = exchanges.iter().take_while(|(reply, ..)| std::ptr::eq(*reply, latest));
        let (_, failed, _) = of_latest
            .find(|(_, call, result)| result.error.is_some() && TOOLS.contains(&&*call.name))?;
        let delegate = request.tools.names().find(|name| name.starts_with("delegate"));
        Some(calling(match (from >> 8) % 3 {
            0 if delegate.is_some() => {
                ToolCall::new(delegate?, json!({"task": format!("try {} {from:x}", failed.name)}))
            }
            1 => ToolCall::clone(failed),
            _ => ToolCall::new(&failed.name, json!({"mark": format!("{from:x}")})),
        }))
    }

    /// Tells of each call ahead of the reply. Now and then a try that is given up comes first.
    async fn stream_calls(&self, request: &ModelRequest<'_>, reply: &Reply, mark: &str) {
        if self.die("false start", mark, 4) == 0 {
            request.emit(Delta::Call { index: 0, name: "look", arguments: r#"{"mark": "void"}"# });
            self.dawdle().await;
            request.emit(Delta::Restart);
        }
        for (index, call) in reply.calls.iter().enumerate() {
            request.emit(Delta::Call {
                index,
                name: &call.name,
                arguments: call.arguments.as_str(),
            });
            self.dawdle().await;
        }
    }

    fn expect_to_be_told(&self, messages: &[Message]) {
        let mut own = messages.iter().filter(|message| message.text() != REMINDER);
        if matches!(own.next_back(), Some(Message::Tool(_))) {
            self.state().faults.push("a model that is stuck was not told so".into());
        }
    }

    /// Checks that the results which a model is about to read are in the store.
    fn expect_stored(&self, messages: &[Message]) {
        let mut state = self.state();
        for message in messages.iter().rev() {
            let Message::Tool(read) = message else { return };
            if read.content.text.contains("did not make the same calls") {
                state.faults.push(format!("script {} went another way in a resume", read.call_id));
            }
            if !state.judge.journal.has_result_of(&read.call_id) {
                state.faults.push(format!("a model read {} before it was stored", read.call_id));
            }
        }
    }
}

#[async_trait]
impl ModelGateway for World {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let texts: Vec<_> = request.messages.iter().map(Message::text).collect();
        let from = roll((self.seed, request.agent, request.instructions, &texts));
        let mark = format!("{from:x}");
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        self.expect_stored(request.messages);
        let is_down = {
            let mut state = self.state();
            let stored = state.judge.journal.replies_marked(&mark);
            state.model_calls.push((mark.clone(), stored));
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
        if self.streams_calls() {
            self.stream_calls(&request, &reply, &mark).await;
        }
        if self.climate == Climate::Rough && self.die("slow", &mark, 6) == 0 {
            request.emit(Delta::Text(&reply.text));
            tokio::time::sleep(Duration::from_millis(6700)).await;
        }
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
