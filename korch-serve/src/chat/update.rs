//! A turn as a client is told it.

use std::collections::HashSet;
use std::sync::Arc;

use korch_core::{Arguments, Content, PauseId, RunId};
use serde_json::Value;

use super::ask::Ask;
use super::story::Exchange;
use crate::visitor::Refusal;

#[derive(Debug)]
pub(crate) enum Update {
    /// A reply begins. Its text and reasoning follow.
    Step {
        id: String,
        agent: Arc<str>,
    },
    Reasoning(String),
    Text(String),
    /// The step so far is void.
    Restart,
    Call(Call),
    Result(Outcome),
    /// A pause has ended, in whatever way.
    Settled(PauseId),
    State {
        key: String,
        value: Arc<Value>,
    },
    /// Somebody has steered the turn with this message.
    Steered {
        id: RunId,
        content: Arc<Content>,
    },
    /// The whole conversation, in place of the client's copy.
    History(Vec<Exchange>),
    End(Ending),
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// Unlike a model's own id, no other call of the conversation has it.
    pub id: String,
    /// The id and the number of the step that made it, if the client is shown that.
    pub step: Option<(String, usize)>,
    pub tool: String,
    pub arguments: Arguments,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub call: String,
    pub content: Content,
    pub has_failed: bool,
}

/// Why a stream ends.
#[derive(Debug)]
pub(crate) enum Ending {
    Completed,
    Cancelled,
    /// The turn waits for these, of which there is at least one.
    Waiting(Vec<Ask>),
    /// It is queued behind a turn that does.
    HeldUp(Vec<Ask>),
    Failed(Refusal),
}

/// What a client has of a turn already. It only ever spares the client a repeat.
#[derive(Clone, Debug, Default)]
pub(crate) struct Seen {
    /// How many whole steps.
    pub steps: usize,
    /// The ids of calls, and of messages that steered the turn.
    pub ids: HashSet<String>,
    /// The ids of the calls whose results it has.
    pub results: HashSet<String>,
}

impl Seen {
    pub fn step_id(turn: &str, number: usize) -> String {
        format!("{turn}-{number}")
    }

    /// The number of the step of this id, if it is one of this turn's.
    pub fn step_number(turn: &str, id: &str) -> Option<usize> {
        id.strip_prefix(turn)?.strip_prefix('-')?.parse().ok()
    }
}
