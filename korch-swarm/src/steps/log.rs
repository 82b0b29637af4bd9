//! The step log: whether a step is recorded or may be taken live, and what a record is held to.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use korch_core::{Content, Error, ErrorCode, ToolSpec};
use korch_journal::state::AgentPhase;
use korch_journal::{
    AgentEntry, Digest, Ending, Event, EventKind, Journal, Path, Record, SharedContent, StepKey,
};

use crate::definition::{Gate, RequestConfig, Tools};

/// A request that the journal has, beside what the swarm would send now.
pub(crate) struct RecordedRequest<'a> {
    pub step: &'a StepKey,
    pub recorded: Option<Digest>,
    pub now: &'a RequestConfig,
    pub tools: &'a Tools,
    pub gate: &'a Gate,
}

/// What a log holds hooks and rules to.
pub(crate) trait Audit: Send + Sync {
    /// A tool as it was shown last in the recording.
    fn shown_tool(&self, name: &str) -> Option<Arc<ToolSpec>>;

    /// Whether the swarm's rules were mended after this step, so that it need not ask there as it did.
    fn had_other_rules(&self, step: &StepKey) -> bool;

    /// Whether its wording was, and with that perhaps its mounts.
    fn had_other_wording(&self, step: &StepKey) -> bool;

    /// Checks the instructions that hooks make of `given` for a request.
    fn check_hooked(
        &self,
        step: &StepKey,
        given: &str,
        recorded: Option<&str>,
        now: &str,
    ) -> Result<(), String>;

    /// Counts the uses of the shared state. A replay has only its last value.
    fn state_uses(&self) -> &AtomicUsize;
}

/// A run's journal, as its steps use it. Each `check` says how the swarm departs from a record.
/// By default finished steps stand, whatever the swarm would do now.
pub(crate) trait StepLog: Send + Sync {
    fn journal(&self) -> &Journal;

    /// What the swarm is to work on.
    fn objective(&self) -> Arc<Content> {
        self.journal().state().origin().objective.clone()
    }

    /// The code of a failure to take the recorded steps.
    fn divergence(&self) -> ErrorCode;

    /// Checks that something that the journal lacks may be done now.
    fn check_live(&self) -> Result<(), String>;

    /// An agent begins the conversation of this path, or goes on with it.
    fn start_agent(&self, path: &Path, agent: &Arc<str>) -> Result<(), Error>;

    /// The agent's code has come to this step.
    fn visit(&self, _step: &StepKey) {}

    fn audit(&self) -> Option<&dyn Audit> {
        None
    }

    fn check_message(
        &self,
        _step: &StepKey,
        _recorded: &SharedContent,
        _now: &Arc<Content>,
    ) -> Result<(), String> {
        Ok(())
    }

    fn check_request(&self, _request: RecordedRequest<'_>) -> Result<(), String> {
        Ok(())
    }

    /// What becomes of a recorded step that is past a limit which has been lowered since.
    fn check_past_limit(&self, _limit: Error) -> Result<(), Error> {
        Ok(())
    }

    /// The first recorded step that an agent, which has its output, has not come to.
    fn first_unvisited(&self, _path: &Path) -> Option<StepKey> {
        None
    }

    fn check_ending(&self, _path: &Path, _agent: &str, _ending: &Ending) -> Result<(), Error> {
        Ok(())
    }

    /// Checks a run that has come to its end, and whose answer these agents give.
    fn check_completion(&self, _answer: &[Arc<str>]) -> Result<(), Error> {
        Ok(())
    }
}

/// The log of a run that goes on from its last record.
pub(crate) struct Live(pub Journal);

impl StepLog for Live {
    fn journal(&self) -> &Journal {
        &self.0
    }

    fn divergence(&self) -> ErrorCode {
        ErrorCode::ResumeDiverged
    }

    fn check_live(&self) -> Result<(), String> {
        Ok(())
    }

    fn start_agent(&self, path: &Path, agent: &Arc<str>) -> Result<(), Error> {
        let phase = self.0.state().conversation(path.as_str()).map(|it| it.phase.clone());
        if phase == Some(AgentPhase::Started) {
            self.0.emit(|| Event::new(agent.clone(), path.clone(), EventKind::AgentStarted));
        } else {
            self.0.push(Record::of_agent(path.clone(), AgentEntry::Started(agent.clone())));
        }
        Ok(())
    }
}
