//! A turn as AG-UI's events.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::input::RunInput;
use super::messages::{self, REASONING};
use crate::chat::{Ask, Call, Encoder, Ending, Exchange, Update, Wants};
use crate::visitor::Refusal;

/// The end of the year 9999, which is the last that RFC 3339 can write.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

pub(super) struct Events {
    thread_id: String,
    run_id: String,
    state_keys: Option<BTreeSet<String>>,
    step: String,
    agent: Arc<str>,
    open: Option<Block>,
    last_reasoning: Option<String>,
    events: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Reasoning,
    Text,
}

pub(super) fn run_error(refusal: &Refusal) -> Value {
    let mut event = json!({"type": "RUN_ERROR", "message": refusal.message});
    if let Some(code) = refusal.code {
        event["code"] = code.as_str().into();
    }
    event
}

impl Encoder for Events {
    fn encode(&mut self, update: Update) -> Vec<Value> {
        match update {
            Update::Step { id, agent } => {
                self.open(None);
                (self.step, self.agent) = (id, agent);
            }
            Update::Reasoning(text) => {
                self.delta(Block::Reasoning, "REASONING_MESSAGE_CONTENT", &text)
            }
            Update::Text(text) => self.delta(Block::Text, "TEXT_MESSAGE_CONTENT", &text),
            Update::Call(call) => self.call(&call),
            Update::Result(outcome) => self.events.push(json!({
                "type": "TOOL_CALL_RESULT",
                "messageId": messages::result_id(&outcome.call),
                "toolCallId": outcome.call,
                "role": "tool",
                "content": messages::content(&outcome.content),
            })),
            Update::State { key, value } => self.state(key, &value),
            Update::History(history) => self.snapshot(history),
            Update::End(ending) => self.end(ending),
            // The history comes in place of the first two.
            Update::Restart | Update::Steered { .. } | Update::Settled(_) => {}
        }
        std::mem::take(&mut self.events)
    }
}

impl Events {
    pub fn new(input: &RunInput<'_>) -> Self {
        Self {
            thread_id: input.thread_id.clone(),
            run_id: input.run_id.clone(),
            state_keys: input.state_keys.clone(),
            step: String::new(),
            agent: Arc::default(),
            open: None,
            last_reasoning: input.last_reasoning().map(Into::into),
            events: Vec::new(),
        }
    }

    pub fn run_started(&self) -> Value {
        json!({"type": "RUN_STARTED", "threadId": self.thread_id, "runId": self.run_id, "protocolVersion": "1.0"})
    }

    fn id_of(&self, block: Block) -> String {
        match block {
            Block::Reasoning => format!("{}{REASONING}", self.step),
            Block::Text => self.step.clone(),
        }
    }

    /// Has this block be the one that is open.
    fn open(&mut self, next: Option<Block>) {
        if self.open == next {
            return;
        }
        if let Some(block) = std::mem::replace(&mut self.open, next) {
            let ends: &[_] = match block {
                Block::Reasoning => &["REASONING_MESSAGE_END", "REASONING_END"],
                Block::Text => &["TEXT_MESSAGE_END"],
            };
            let id = self.id_of(block);
            self.events.extend(ends.iter().map(|end| json!({"type": end, "messageId": id})));
        }
        match next.map(|block| (block, self.id_of(block))) {
            Some((Block::Reasoning, id)) => {
                self.events.extend([
                    json!({"type": "REASONING_START", "messageId": id}),
                    json!({"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}),
                ]);
                self.last_reasoning = Some(id);
            }
            Some((Block::Text, id)) => self.events.push(
                json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant", "name": self.agent}),
            ),
            None => {}
        }
    }

    fn delta(&mut self, block: Block, kind: &str, text: &str) {
        self.open(Some(block));
        self.events.push(json!({"type": kind, "messageId": self.id_of(block), "delta": text}));
    }

    fn call(&mut self, Call { id, step, tool, arguments }: &Call) {
        self.open(None);
        let mut start = json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": tool});
        if let Some((step, _)) = step {
            start["parentMessageId"] = step.as_str().into();
        }
        self.events.extend([
            start,
            json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments.as_object()}),
            json!({"type": "TOOL_CALL_END", "toolCallId": id}),
        ]);
    }

    /// A delta leaves what is the client's own in its state.
    fn state(&mut self, key: String, value: &Value) {
        if value.is_null() && self.state_keys.as_ref().is_none_or(|keys| !keys.contains(&key)) {
            return;
        }
        let path = format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        self.events.push(match self.state_keys {
            Some(_) => json!({"type": "STATE_DELTA", "delta": [{"op": "add", "path": path, "value": value}]}),
            None => json!({"type": "STATE_SNAPSHOT", "snapshot": {key.as_str(): value}}),
        });
        self.state_keys.get_or_insert_default().insert(key);
    }

    fn snapshot(&mut self, history: Vec<Exchange>) {
        self.open(None);
        let mut messages = messages::of_history(history);
        // A client keeps its reasoning through a snapshot that has none, half-written or not.
        let has_none = messages.iter().all(|message| message["role"] != "reasoning");
        if let Some(id) = self.last_reasoning.take().filter(|_| has_none) {
            messages.push(json!({"id": id, "role": "reasoning", "content": ""}));
        }
        self.events.push(json!({"type": "MESSAGES_SNAPSHOT", "messages": messages}));
    }

    fn end(&mut self, ending: Ending) {
        self.open(None);
        let outcome = match ending {
            Ending::Completed => json!({"type": "success"}),
            Ending::Cancelled => json!({"type": "cancelled"}),
            Ending::Waiting(asks) | Ending::HeldUp(asks) => self.wait(&asks),
            Ending::Failed(refusal) => return self.events.push(run_error(&refusal)),
        };
        self.events.push(
            json!({"type": "RUN_FINISHED", "threadId": self.thread_id, "runId": self.run_id, "outcome": outcome}),
        );
    }

    fn wait(&mut self, asks: &[Ask]) -> Value {
        for ask in asks.iter().filter(|ask| !ask.is_seen) {
            if ask.wants == Wants::Result || names_its_call(ask) {
                self.call(&ask.call);
            }
        }
        let wanting =
            |wants: &'static [Wants]| asks.iter().filter(|ask| wants.contains(&ask.wants));
        let pending: Vec<_> = wanting(&[Wants::Result]).map(|ask| &ask.call.id).collect();
        let mut interrupts: Vec<_> =
            wanting(&[Wants::Approval, Wants::Answer]).map(interrupt).collect();
        if interrupts.is_empty() && !pending.is_empty() {
            return json!({"type": "success", "pendingToolCallIds": pending});
        }
        if interrupts.is_empty() {
            interrupts.extend(asks.iter().map(interrupt));
        }
        json!({"type": "interrupt", "interrupts": interrupts})
    }
}

/// A client would run a call of its own tool that it saw, approved or not.
fn names_its_call(ask: &Ask) -> bool {
    ask.wants != Wants::Nothing && ask.call.step.is_some() && !ask.may_be_clients
}

fn interrupt(ask: &Ask) -> Value {
    let Ask { pause, call, .. } = ask;
    let (reason, schema) = match ask.wants {
        Wants::Approval if names_its_call(ask) => ("tool_call", approval_schema(ask)),
        Wants::Approval => ("confirmation", approval_schema(ask)),
        Wants::Answer => {
            let form = pause.schema.as_ref().map(|schema| schema.as_value().clone());
            ("input_required", form.filter(Value::is_object).unwrap_or(json!({"type": "string"})))
        }
        Wants::Result | Wants::Nothing => ("korch:waiting", Value::Null),
    };
    let mut interrupt = json!({
        "id": pause.id,
        "reason": reason,
        "message": ask.message(),
        "metadata": {"korch": ask.details()},
    });
    if names_its_call(ask) {
        interrupt["toolCallId"] = call.id.as_str().into();
    }
    if !schema.is_null() {
        interrupt["responseSchema"] = schema;
        if let Some(until) = pause.until {
            let time = UNIX_EPOCH + Duration::from_millis(until.min(LAST_MILLISECOND));
            interrupt["expiresAt"] = humantime::format_rfc3339_millis(time).to_string().into();
        }
    }
    interrupt
}

/// A field is there only if this pause takes it.
fn approval_schema(Ask { pause, .. }: &Ask) -> Value {
    let mut fields = json!({"approved": {"type": "boolean"}, "reason": {"type": "string"}});
    for (name, applies, kind) in [
        ("editedArgs", pause.takes_arguments(), "object"),
        ("always", pause.can_allow, "boolean"),
        ("reuse", pause.earlier_result().is_some(), "boolean"),
    ] {
        if applies {
            fields[name] = json!({"type": kind});
        }
    }
    json!({"type": "object", "properties": fields, "required": ["approved"]})
}
