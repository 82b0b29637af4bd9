//! Which calls with no known end are in doubt, and which a resume will rejoin.

use std::collections::HashSet;

use super::run::{PauseState, RunState};
use super::step::{StepState, ToolPhase};
use crate::path::StepKey;
use crate::pause::{EarlierCall, PauseKind};
use crate::record::Stop;

impl RunState {
    /// The side effects that began and have no known end. One that is running is not among them,
    /// nor one that a resume will rejoin by its handle.
    pub fn in_doubt(&self, driven: bool) -> Vec<EarlierCall> {
        let mut calls = self.without_known_end(driven);
        calls.retain(|call| !self.will_rejoin(call));
        calls
    }

    /// Those [in doubt](Self::in_doubt) that this run made itself, and that no open pause asks about.
    pub fn unasked_doubts(&self, driven: bool) -> Vec<EarlierCall> {
        let mut calls = self.in_doubt(driven);
        calls.retain(|call| call.run.is_none());
        if !calls.is_empty() {
            let asking = self.open_pauses(driven).filter(|it| it.pause.is_about_doubt());
            let asked: HashSet<_> = asking
                .flat_map(|it| {
                    it.pause
                        .earlier
                        .iter()
                        .filter(|call| call.run.is_none())
                        .map(key_of)
                        .chain([it.pause.key()])
                })
                .collect();
            calls.retain(|call| !asked.contains(&key_of(call)));
        }
        calls
    }

    /// The stop with what a listing has to know of the calls that it leaves without an end.
    pub fn noting_doubts(&self, stop: Stop) -> Stop {
        let is_pending = |it: &PauseState| {
            it.pause.kind == PauseKind::Pending
                && self.step(&it.pause.key()).is_some_and(|step| !step.has_ended())
        };
        let has_open_calls = self.without_known_end(false).iter().any(|call| call.run.is_none())
            || self.pauses().any(is_pending);
        Stop { has_doubts: !self.unasked_doubts(false).is_empty(), has_open_calls, ..stop }
    }

    fn will_rejoin(&self, call: &EarlierCall) -> bool {
        let Some(StepState::Tool(tool)) = self.step(&key_of(call)) else { return false };
        let mut conversations = call.path.outward().filter_map(|path| self.conversation(path));
        call.run.is_none()
            && tool.handle.is_some()
            && matches!(tool.phase, ToolPhase::Started | ToolPhase::CutOff)
            && !self.summary.status.is_final()
            && !self.summary.is_followed
            && conversations.all(|it| it.ending().is_none())
    }
}

fn key_of(call: &EarlierCall) -> StepKey {
    StepKey(call.path.clone(), call.step)
}
