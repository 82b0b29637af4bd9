use korch_core::{Delta, Finish, Reply, ToolCall, Usage};
use serde_json::Value;

use super::Turn;
use crate::http::fault::Fault;

const MOST_CALLS: usize = 4096;

/// A reply that is still coming.
pub(crate) struct Draft<'a> {
    pub(super) turn: &'a Turn<'a>,
    pub(super) text: String,
    pub(super) reasoning: String,
    /// What has to go back with the reply, in a form that the wire format chooses.
    pub(super) keepsake: Value,
    pub(super) calls: Vec<DraftCall>,
    pub usage: Usage,
    pub(super) warnings: Vec<String>,
    /// Why the model stopped. Until this is known, the reply is not whole.
    pub(super) finish: Option<Finish>,
    /// Whether the stream has said that nothing follows.
    pub closed: bool,
}

pub(super) struct DraftCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

impl<'a> Draft<'a> {
    pub fn new(turn: &'a Turn<'a>) -> Self {
        Self {
            turn,
            text: String::new(),
            reasoning: String::new(),
            keepsake: Value::Null,
            calls: Vec::new(),
            usage: Usage::default(),
            warnings: Vec::new(),
            finish: None,
            closed: false,
        }
    }

    pub(super) fn say(&mut self, text: &str) {
        if !text.is_empty() {
            self.text.push_str(text);
            self.turn.request.emit(Delta::Text(text));
        }
    }

    pub(super) fn think(&mut self, text: &str) {
        if !text.is_empty() {
            self.reasoning.push_str(text);
            self.turn.request.emit(Delta::Reasoning(text));
        }
    }

    pub(super) fn add(&mut self, piece: Delta<'_>) {
        match piece {
            Delta::Text(text) => self.say(text),
            Delta::Reasoning(text) => self.think(text),
            _ => {}
        }
    }

    pub(super) fn call(&mut self, id: &str, name: &str, arguments: &str) -> Result<(), Fault> {
        if self.calls.len() == MOST_CALLS {
            return Err(Fault::lasting(format!("the reply has over {MOST_CALLS} tool calls")));
        }
        self.calls.push(DraftCall {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
        });
        Ok(())
    }

    /// Takes the totals so far. Some servers send empty ones after the true ones.
    pub(super) fn count(&mut self, input: u64, [read, written]: [u64; 2], output: u64) {
        if (input, output) != (0, 0) {
            self.usage = Usage::new(input, output);
            (self.usage.cached_input_tokens, self.usage.cache_write_tokens) = (read, written);
        }
    }

    /// Ends the reply; as done, unless a reason was given.
    pub(super) fn close(&mut self) {
        self.finish.get_or_insert_default();
        self.closed = true;
    }

    pub fn into_reply(self) -> Result<Reply, Fault> {
        let Self { turn, reasoning: text, keepsake: data, .. } = self;
        let mut reply = Reply::calling(self.calls.into_iter().map(|call| {
            ToolCall::new(turn.names.real(call.name), call.arguments).with_id(call.id)
        }));
        let broken = || Fault::passing("the stream broke off before the reply's end");
        reply.finish = self.finish.ok_or_else(broken)?;
        reply.text = self.text;
        reply.usage = self.usage;
        reply.warnings = self.warnings;
        reply.reasoning = turn.reasoning(text, data);
        Ok(reply)
    }
}
