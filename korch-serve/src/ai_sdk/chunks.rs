//! A turn as the chunks of a UI message stream.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::messages;
use crate::chat::{Ask, Call, Encoder, Ending, Outcome, Update, Wants};
use crate::visitor::Refusal;

/// How the message that a stream adds to stands in the client. Each set has the ids of calls.
#[derive(Default)]
pub(super) struct Held {
    /// Whether its last step is half there.
    pub is_cut_off: bool,
    pub open: HashSet<String>,
    pub denied: HashSet<String>,
    /// The client has put in their results itself.
    pub own_results: HashSet<String>,
}

pub(super) struct Chunks {
    held: Held,
    step: String,
    is_in_step: bool,
    /// Whether the client's last step is empty, for the next one to fill.
    has_empty_step: bool,
    /// The kind of the part that is open.
    open: Option<&'static str>,
    /// The client's own results as the store has them. A client whose last step has one that the
    /// server has not confirmed posts it again, for ever.
    unconfirmed: Vec<Value>,
    chunks: Vec<Value>,
}

pub(super) fn error_text(refusal: &Refusal) -> String {
    refusal.code.map_or_else(|| refusal.to_string(), |code| format!("{code}: {refusal}"))
}

impl Encoder for Chunks {
    const LAST_LINE: Option<&str> = Some("[DONE]");

    fn encode(&mut self, update: Update) -> Vec<Value> {
        match update {
            Update::Step { id, .. } => {
                if !std::mem::take(&mut self.has_empty_step) {
                    self.finish_step();
                    self.chunks.push(json!({"type": "start-step"}));
                }
                (self.step, self.is_in_step) = (id, true);
                self.unconfirmed.clear();
            }
            Update::Reasoning(text) => self.delta("reasoning", &text),
            Update::Text(text) => self.delta("text", &text),
            Update::Restart => {
                (self.open, self.has_empty_step) = (None, true);
                self.chunks.push(json!({"type": "reset-step"}));
            }
            Update::Call(call) => self.call(&call, true),
            Update::Result(outcome) => self.result(outcome),
            // A call that only stood for a pause has no result of its own.
            Update::Settled(pause) => {
                if self.held.open.contains(&*pause) || self.held.own_results.contains(&*pause) {
                    let call = pause.to_string();
                    self.result(Outcome { call, content: "Settled.".into(), has_failed: false });
                }
            }
            Update::State { key, value } => self.chunks.push(messages::state(&key, &value)),
            Update::Steered { id, content } => self.chunks.push(messages::steering(&id, &content)),
            Update::History(_) => {}
            Update::End(ending) => self.end(ending),
        }
        std::mem::take(&mut self.chunks)
    }
}

impl Chunks {
    pub fn new(held: Held) -> Self {
        Self {
            has_empty_step: held.is_cut_off,
            held,
            step: String::new(),
            is_in_step: false,
            open: None,
            unconfirmed: Vec::new(),
            chunks: Vec::new(),
        }
    }

    /// Has a part of this kind be the one that is open.
    fn open(&mut self, next: Option<&'static str>) {
        if self.open != next {
            let last = std::mem::replace(&mut self.open, next);
            let edges =
                last.map(|kind| (kind, "end")).into_iter().chain(next.map(|it| (it, "start")));
            let chunk = |(kind, edge)| json!({"type": format!("{kind}-{edge}"), "id": self.step});
            self.chunks.extend(edges.map(chunk));
        }
    }

    fn delta(&mut self, kind: &'static str, text: &str) {
        self.open(Some(kind));
        self.chunks.push(json!({"type": format!("{kind}-delta"), "id": self.step, "delta": text}));
    }

    fn finish_step(&mut self) {
        self.open(None);
        if std::mem::take(&mut self.is_in_step) {
            self.chunks.push(json!({"type": "finish-step"}));
        }
    }

    /// A client runs each call that is not marked as the server's.
    fn call(&mut self, call: &Call, is_the_servers: bool) {
        self.open(None);
        self.chunks.push(json!({
            "type": "tool-input-available",
            "toolCallId": call.id,
            "toolName": call.tool,
            "input": messages::input(call),
            "providerExecuted": is_the_servers,
        }));
    }

    fn result(&mut self, Outcome { call, content, has_failed }: Outcome) {
        let mut chunk = if self.held.denied.contains(&call) {
            json!({"type": "tool-output-denied"})
        } else if has_failed {
            json!({"type": "tool-output-error", "errorText": content.text, "providerExecuted": true})
        } else {
            let output = messages::output(&content);
            json!({"type": "tool-output-available", "output": output, "providerExecuted": true})
        };
        let is_own = self.held.own_results.contains(&call);
        chunk["toolCallId"] = call.into();
        if is_own { &mut self.unconfirmed } else { &mut self.chunks }.push(chunk);
    }

    fn end(&mut self, ending: Ending) {
        self.open(None);
        self.chunks.append(&mut self.unconfirmed);
        // After `interrupted` a client posts nothing by itself.
        let reason = match &ending {
            Ending::Completed => "stop",
            Ending::Failed(_) => "error",
            Ending::Waiting(asks) if asks.iter().any(|ask| ask.wants != Wants::Nothing) => {
                for ask in asks.iter().filter(|ask| ask.wants != Wants::Nothing) {
                    self.ask(ask);
                }
                "tool-calls"
            }
            Ending::Waiting(asks) | Ending::HeldUp(asks) => {
                self.chunks.push(messages::waiting(asks));
                "interrupted"
            }
            Ending::Cancelled => "interrupted",
        };
        self.finish_step();
        self.chunks.extend(match ending {
            Ending::Cancelled => Some(json!({"type": "abort"})),
            Ending::Failed(refusal) => {
                Some(json!({"type": "error", "errorText": error_text(&refusal)}))
            }
            _ => None,
        });
        self.chunks.push(json!({"type": "finish", "finishReason": reason}));
    }

    fn ask(&mut self, ask: &Ask) {
        self.call(&ask.call, ask.wants == Wants::Approval);
        if ask.wants != Wants::Result {
            self.chunks.push(json!({
                "type": "tool-approval-request",
                "approvalId": ask.pause.id,
                "toolCallId": ask.call.id,
                "reason": ask.message(),
                "approvalDescriptor": ask.details(),
            }));
        }
    }
}
