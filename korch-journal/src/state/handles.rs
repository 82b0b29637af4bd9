//! Which calls with no known end are in doubt, and which a resume will rejoin.

use super::run::RunState;
use super::step::{StepState, ToolPhase};
use crate::path::StepKey;
use crate::pause::EarlierCall;

impl RunState {
    /// The side effects that began and have no known end. One that is running is not among them,
    /// nor one that a resume will rejoin by its handle.
    pub fn in_doubt(&self, driven: bool) -> Vec<EarlierCall> {
        let mut calls = self.without_known_end(driven);
        calls.retain(|call| !self.will_rejoin(call));
        calls
    }

    fn will_rejoin(&self, call: &EarlierCall) -> bool {
        let key = StepKey(call.path.clone(), call.step);
        let Some(StepState::Tool(tool)) = self.step(&key) else { return false };
        let mut conversations = call.path.outward().filter_map(|path| self.conversation(path));
        call.run.is_none()
            && tool.handle.is_some()
            && matches!(tool.phase, ToolPhase::Started | ToolPhase::CutOff)
            && !self.summary.status.is_final()
            && !self.summary.is_followed
            && conversations.all(|it| it.ending().is_none())
    }
}
