use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures::{Stream, StreamExt};
use korch_core::{Error, Notice, Reply, ToolResult};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::path::Path;
use crate::pause::Pause;

/// A listener that is this far behind loses deltas and notices until it has caught up.
const BACKLOG: usize = 4096;

/// Something that happened in a live run. Steps that a resume reads from the journal make none.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The position of its record in the run's journal. What is not journaled has none: deltas,
    /// notices, and the start of an agent that goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<usize>,
    /// The agent that it happened to.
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
        Self { seq: None, agent, path, kind }
    }
}

/// What an [`Event`] tells. In JSON the variant's name, in snake case, is the field `type`.
#[derive(Clone, Debug, PartialEq, Serialize)]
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
    /// Something waits for a person. The pause is in the store by now.
    Paused {
        /// The pause.
        pause: Arc<Pause>,
    },
    /// Something that the report will warn of.
    Warning {
        /// The warning.
        message: String,
    },
}

/// The sending end of a run's [`Events`].
#[derive(Clone, Debug)]
pub struct EventSender {
    /// `None` ends the stream: the finished run still holds its sender.
    sender: mpsc::UnboundedSender<Option<Event>>,
    backlog: Arc<AtomicUsize>,
}

impl EventSender {
    /// A sender, and the stream that it feeds.
    pub fn channel() -> (Self, Events) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        (Self { sender, backlog: backlog.clone() }, Events { receiver, backlog })
    }

    pub(crate) fn has_listener(&self) -> bool {
        !self.sender.is_closed()
    }

    pub(crate) fn send(&self, event: Event) {
        use EventKind::{ReasoningDelta, TextDelta, ToolNotice};
        let dispensable =
            matches!(event.kind, TextDelta { .. } | ReasoningDelta { .. } | ToolNotice { .. });
        if !(dispensable && self.backlog.load(Relaxed) >= BACKLOG) {
            self.backlog.fetch_add(1, Relaxed);
            self.sender.send(Some(event)).ok();
        }
    }

    pub(crate) fn end(&self) {
        self.sender.send(None).ok();
    }
}

/// The [`Stream`] of a run's events, which ends when the run comes to rest. Dropping it does
/// nothing to the run, so it can be handed to a client that may hang up.
#[derive(Debug)]
pub struct Events {
    receiver: mpsc::UnboundedReceiver<Option<Event>>,
    backlog: Arc<AtomicUsize>,
}

impl Events {
    /// The next event, or `None` once the run has come to rest. It is safe to cancel in `select!`.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let event = std::task::ready!(self.receiver.poll_recv(context)).flatten();
        match event {
            Some(_) => drop(self.backlog.fetch_sub(1, Relaxed)),
            None => self.receiver.close(),
        }
        Poll::Ready(event)
    }
}
