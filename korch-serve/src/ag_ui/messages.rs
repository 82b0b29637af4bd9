//! A conversation as AG-UI's messages.

use korch_core::{Content, ContentPart, FileKind};
use serde_json::{Value, json};

use crate::chat::{Exchange, Update, base64_of};

/// What the id of a step's reasoning ends with.
pub(super) const REASONING: &str = "-reasoning";

pub(super) fn result_id(call: &str) -> String {
    format!("{call}-result")
}

/// Text, or parts if it has files.
pub(super) fn content(content: &Content) -> Value {
    if content.files.is_empty() {
        return content.text.as_str().into();
    }
    let part = |part| match part {
        ContentPart::Text(text) => Some(json!({"type": "text", "text": text})),
        ContentPart::File(file) => {
            let kind = match file.kind() {
                FileKind::Image => "image",
                FileKind::Audio => "audio",
                _ => "document",
            };
            let source =
                json!({"type": "data", "value": base64_of(file), "mimeType": file.media_type()});
            let mut part = json!({"type": kind, "source": source});
            if let Some(name) = file.name() {
                part["metadata"] = json!({"filename": name});
            }
            Some(part)
        }
        _ => None,
    };
    content.parts().filter_map(part).collect()
}

pub(super) fn of_history(history: Vec<Exchange>) -> Vec<Value> {
    let user =
        |id: &str, said: &Content| json!({"id": id, "role": "user", "content": content(said)});
    let mut messages = Vec::new();
    for exchange in history {
        messages.extend(exchange.message.map(|(id, said)| user(&id, &said)));
        // The step's message, which is added when it has something to hold, and its place.
        let (mut step, mut place) = (Value::Null, None);
        for update in exchange.updates {
            let mut reply = |messages: &mut Vec<Value>| {
                *place.get_or_insert_with(|| {
                    messages.push(step.clone());
                    messages.len() - 1
                })
            };
            match update {
                Update::Step { id, agent } => {
                    (step, place) = (json!({"id": id, "role": "assistant"}), None);
                    if !agent.is_empty() {
                        step["name"] = json!(agent);
                    }
                }
                Update::Reasoning(text) => {
                    let id = format!("{}{REASONING}", step["id"].as_str().unwrap_or_default());
                    messages.push(json!({"id": id, "role": "reasoning", "content": text}));
                }
                Update::Text(text) => {
                    let at = reply(&mut messages);
                    messages[at]["content"] = text.into();
                }
                Update::Call(call) => {
                    let function =
                        json!({"name": call.tool, "arguments": call.arguments.as_object()});
                    let call = json!({"id": call.id, "type": "function", "function": function});
                    let at = reply(&mut messages);
                    match &mut messages[at]["toolCalls"] {
                        Value::Array(calls) => calls.push(call),
                        none => *none = json!([call]),
                    }
                }
                Update::Result(outcome) => {
                    let mut message = json!({
                        "id": result_id(&outcome.call),
                        "role": "tool",
                        "toolCallId": outcome.call,
                        "content": content(&outcome.content),
                    });
                    if outcome.has_failed {
                        message["error"] = outcome.content.text.into();
                    }
                    messages.push(message);
                }
                Update::Steered { id, content } => messages.push(user(&id, &content)),
                _ => {}
            }
        }
    }
    messages
}
