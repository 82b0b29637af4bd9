//! A conversation as the AI SDK's `UIMessage`s, and what those share with a stream's chunks.

use std::collections::HashMap;

use korch_core::{Content, ContentPart, File};
use serde_json::{Value, json};

use crate::chat::{Ask, Call, Exchange, Update, Wants, base64_of};

/// A turn is one message of the assistant's.
pub(super) fn reply_id(turn: &str) -> String {
    format!("{turn}-reply")
}

fn file_part(file: &File) -> Value {
    let url = format!("data:{};base64,{}", file.media_type(), base64_of(file));
    let mut part = json!({"type": "file", "mediaType": file.media_type(), "url": url});
    if let Some(name) = file.name() {
        part["filename"] = name.into();
    }
    part
}

fn parts(content: &Content) -> Value {
    let part = |part| match part {
        ContentPart::Text(text) => Some(json!({"type": "text", "text": text})),
        ContentPart::File(file) => Some(file_part(file)),
        _ => None,
    };
    content.parts().filter_map(part).collect()
}

pub(super) fn input(call: &Call) -> Value {
    call.arguments.parse().unwrap_or_else(|_| json!({}))
}

/// A result: as data if it is a JSON object or list, and with its files if it has any.
pub(super) fn output(content: &Content) -> Value {
    if !content.files.is_empty() {
        let files: Vec<_> = content.files.iter().map(file_part).collect();
        return json!({"text": content.text, "files": files});
    }
    let data =
        content.text.starts_with(['{', '[']).then(|| serde_json::from_str(&content.text).ok());
    data.flatten().unwrap_or_else(|| content.text.as_str().into())
}

pub(super) fn state(key: &str, value: &Value) -> Value {
    json!({"type": "data-state", "id": key, "data": value})
}

pub(super) fn steering(id: &str, content: &Content) -> Value {
    json!({"type": "steering-message", "id": id, "parts": parts(content)})
}

/// What the turn waits for that is not this client's to give.
pub(super) fn waiting(asks: &[Ask]) -> Value {
    let wait = |ask: &Ask| json!({"kind": ask.pause.kind, "until": ask.pause.until});
    json!({"type": "data-waiting", "id": "waiting", "data": asks.iter().map(wait).collect::<Value>()})
}

pub(super) fn of_history(history: Vec<Exchange>) -> Vec<Value> {
    let mut messages = Vec::new();
    for Exchange { message, turn, updates, asks, .. } in history {
        messages.extend(
            message.map(|(id, said)| json!({"id": id, "role": "user", "parts": parts(&said)})),
        );
        let mut reply = Reply::default();
        for update in updates {
            reply.take(update);
        }
        reply.wait(&asks);
        if !reply.parts.is_empty() {
            messages
                .push(json!({"id": reply_id(&turn), "role": "assistant", "parts": reply.parts}));
        }
    }
    messages
}

#[derive(Default)]
struct Reply {
    parts: Vec<Value>,
    /// The places of the parts that later updates change.
    places: HashMap<String, usize>,
}

impl Reply {
    fn put(&mut self, name: String, part: Value) -> &mut Value {
        let at = *self.places.entry(name).or_insert(self.parts.len());
        if at == self.parts.len() {
            self.parts.push(Value::Null);
        }
        self.parts[at] = part;
        &mut self.parts[at]
    }

    fn call(&mut self, call: &Call, is_the_servers: bool) -> &mut Value {
        let part = json!({
            "type": format!("tool-{}", call.tool),
            "toolCallId": call.id,
            "state": "input-available",
            "input": input(call),
            "providerExecuted": is_the_servers,
        });
        self.put(call.id.clone(), part)
    }

    fn take(&mut self, update: Update) {
        match update {
            Update::Step { .. } => self.parts.push(json!({"type": "step-start"})),
            Update::Reasoning(text) => {
                self.parts.push(json!({"type": "reasoning", "text": text, "state": "done"}));
            }
            Update::Text(text) => {
                self.parts.push(json!({"type": "text", "text": text, "state": "done"}))
            }
            Update::Call(call) => _ = self.call(&call, true),
            Update::Result(outcome) => {
                let Some(part) = self.places.get(&outcome.call).map(|at| &mut self.parts[*at])
                else {
                    return;
                };
                let (state, field, value) = match outcome.has_failed {
                    true => ("output-error", "errorText", outcome.content.text.into()),
                    false => ("output-available", "output", output(&outcome.content)),
                };
                part["state"] = state.into();
                part[field] = value;
            }
            Update::State { key, value } => {
                _ = self.put(format!("state {key}"), state(&key, &value))
            }
            Update::Steered { id, content } => self.parts.push(steering(&id, &content)),
            _ => {}
        }
    }

    fn wait(&mut self, asks: &[Ask]) {
        if !asks.is_empty() && asks.iter().all(|ask| ask.wants == Wants::Nothing) {
            self.parts.push(waiting(asks));
        }
        for ask in asks.iter().filter(|ask| ask.wants != Wants::Nothing) {
            let part = self.call(&ask.call, ask.wants == Wants::Approval);
            if ask.wants != Wants::Result {
                part["state"] = "approval-requested".into();
                part["approval"] = json!({"id": ask.pause.id, "requestReason": ask.message(), "descriptor": ask.details()});
            }
        }
    }
}
