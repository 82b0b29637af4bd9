//! Where a step takes place.

use std::sync::{Arc, OnceLock};

use korch_core::{ErrorCode, Schema, Secrets};

use super::offer::{Offer, Tool};
use crate::journal::Path;
use crate::runtime::{Activity, RunState, Scope};
use crate::swarm::{Inner, Member};
use crate::{Error, EventKind, Input};

/// One activation, or one delegation within it.
pub(crate) struct Frame {
    pub scope: Arc<Scope>,
    pub caller: Option<Arc<Frame>>,
    /// The agent that it began with, whose `output` and `max_steps` hold through handoffs.
    pub agent: usize,
    pub input: Input,
    pub depth: u32,
    /// The position in the log of its latest failure.
    pub failed_at: Option<usize>,
    /// Whether the journal, or the recording that is replayed, shows it to have ended or failed.
    pub has_ended: bool,
    pub own_activity: Activity,
    /// An error that fails it even if its code goes on. One of the store comes before any other,
    /// so that a run never goes on, or ends, as if nothing had been lost.
    pub faults: [OnceLock<Error>; 2],
}

impl Frame {
    pub fn activity(&self) -> &Activity {
        self.caller.as_ref().map_or(&self.own_activity, |caller| caller.activity())
    }

    pub fn member(&self) -> &Member {
        &self.scope.swarm.members[self.agent]
    }

    pub fn output_schema(&self) -> Option<&Schema> {
        self.member().spec.output.as_ref()
    }

    pub fn failed_after(&self, position: usize) -> bool {
        !self.scope.run.is_replay() && self.failed_at.is_some_and(|failed| failed > position)
    }

    pub fn check(&self) -> Result<(), Error> {
        self.faults.iter().find_map(OnceLock::get).map_or(Ok(()), |fault| Err(fault.clone()))
    }

    /// Makes an error one that the agent's code cannot get past, and returns it.
    pub fn fail(&self, error: Error) -> Error {
        self.faults[usize::from(error.code != ErrorCode::StoreFailed)]
            .get_or_init(|| error.clone());
        error
    }
}

/// A conversation, and the agent and tools that it has just now.
#[derive(Clone)]
pub(crate) struct Site {
    pub frame: Arc<Frame>,
    pub path: Path,
    pub agent: usize,
    pub offer: Arc<Offer>,
}

impl Site {
    pub fn run(&self) -> &RunState {
        &self.frame.scope.run
    }

    pub fn swarm(&self) -> &Inner {
        &self.frame.scope.swarm
    }

    pub fn member(&self) -> &Member {
        &self.swarm().members[self.agent]
    }

    /// The tool at this place among the usable ones.
    pub fn tool(&self, position: Option<usize>) -> Option<&Tool> {
        self.offer.tools.usable.get(position?)
    }

    pub fn secrets(&self) -> &Secrets {
        &self.offer.tools.secrets
    }

    pub fn emit(&self, kind: impl FnOnce() -> EventKind) {
        self.run().emit(&self.member().id, &self.path, kind);
    }

    /// The same conversation with this agent, and its tools as they are now.
    pub fn with_agent(&self, agent: usize) -> Arc<Self> {
        Arc::new(Self { agent, offer: self.swarm().offer(agent), ..self.clone() })
    }
}
