use std::sync::Arc;

use korch_core::{Content, Error, Notice, PauseId, Reply, RunId, ToolResult};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decision::Decision;
use crate::path::Path;
use crate::pause::Pause;
use crate::status::Status;

/// Something that happened in a run. Steps that a resume reads from the journal make none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The position of its record in the run's journal. What is not journaled has none: deltas,
    /// notices, and the start of an agent that goes on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<usize>,
    /// The run.
    pub run: RunId,
    /// The agent that it happened to. It is empty for the run's stop.
    pub agent: Arc<str>,
    /// Its conversation, which tells rounds, items and delegations of one agent apart.
    pub path: Path,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

impl Event {
    /// An event with no place in the journal.
    pub fn new(agent: Arc<str>, path: Path, kind: EventKind) -> Self {
        Self { seq: None, run: RunId::default(), agent, path, kind }
    }

    /// The event that a run is at rest, with no place in the journal.
    pub fn stopped(run: RunId, status: Status) -> Self {
        Self { run, ..Self::new(Arc::default(), Path::default(), EventKind::RunStopped { status }) }
    }

    /// Adds the next delta of the same conversation, if it is of the same kind.
    pub(crate) fn join(&mut self, next: &Self) -> bool {
        use EventKind::{ReasoningDelta, TextDelta};
        match (&mut self.kind, &next.kind) {
            (TextDelta { text }, TextDelta { text: more })
            | (ReasoningDelta { text }, ReasoningDelta { text: more }) => text.push_str(more),
            _ => return false,
        }
        true
    }
}

/// What an [`Event`] tells. In JSON the variant's name, in snake case, is the field `type`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The agent began or went on.
    AgentStarted,
    /// The agent has its output.
    AgentEnded {
        /// The output.
        output: Value,
    },
    /// The agent failed.
    AgentFailed {
        /// Why.
        error: Error,
    },
    /// More of a reply's text.
    TextDelta {
        /// The new text.
        text: String,
    },
    /// More of a reply's reasoning.
    ReasoningDelta {
        /// The new text.
        text: String,
    },
    /// The deltas since the last whole reply are void: the model begins again.
    ReplyRestarted,
    /// A whole reply, with its usage.
    Replied {
        /// The reply.
        reply: Arc<Reply>,
    },
    /// A call is about to run.
    ToolCalled {
        /// The id of the call.
        call_id: String,
        /// The tool.
        tool: String,
        /// The arguments that it runs with.
        args: Value,
    },
    /// Progress or a log line from a running call.
    ToolNotice {
        /// The tool.
        tool: String,
        /// What it says.
        notice: Notice,
    },
    /// A call has its result, whether it ran or not.
    ToolReturned {
        /// What the model reads.
        result: Arc<ToolResult>,
    },
    /// Something waits. The pause is in the store by now.
    Paused {
        /// The pause.
        pause: Arc<Pause>,
    },
    /// A pause has ended.
    PauseEnded {
        /// Its id.
        pause: PauseId,
        /// What was decided. There is none if a signal or its time ended it, or it was withdrawn.
        decision: Option<Decision>,
        /// Who decided.
        by: Option<String>,
    },
    /// Something that the report will warn of.
    Warning {
        /// The warning.
        message: String,
    },
    /// The shared state of this name has a new value. No agent is named.
    StateChanged {
        /// Its name.
        key: String,
        /// The value.
        value: Arc<Value>,
    },
    /// The agent was told a message that had been sent to steer its turn.
    Steered {
        /// The message's id.
        id: RunId,
        /// What it says.
        content: Arc<Content>,
    },
    /// The run has come to rest. If it is resumed, more events follow.
    RunStopped {
        /// Where it stands.
        status: Status,
    },
}
