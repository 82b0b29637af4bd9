//! What a pause and its decision do to their step.

use std::sync::Arc;

use korch_core::PauseId;

use super::reducer::Reducer;
use crate::decision::Decision;
use crate::event::EventKind;
use crate::path::{Path, StepKey};
use crate::pause::{Pause, PauseKind};
use crate::state::run::{Incidents, PauseState, Resolution};
use crate::state::step::{EffectPhase, StepState, ToolPhase};
use crate::status::Status;

impl Reducer<'_> {
    pub(super) fn paused(&mut self, key: &StepKey, pause: &Arc<Pause>) {
        let state = PauseState {
            pause: pause.clone(),
            raised_at: self.at,
            is_notified: false,
            resolution: None,
        };
        let incidents = self.incidents();
        let (position, _) = incidents.pauses.insert_full(pause.id.clone(), state);
        incidents.alarms.set(position, pause);
        incidents.pauses_of_step.entry(key.clone()).or_default().push(position);
        incidents.pauses_of_path.entry(key.0.as_str().into()).or_default().push(position);
        self.emit(&key.0, key.1, || EventKind::Paused { pause: pause.clone() });
        // The question of a running call leaves that call running.
        if pause.live {
            return;
        }
        if pause.kind == PauseKind::InDoubt {
            self.cut_off(key);
            // An approval that is void has settled nothing.
            if self.asks_again(key) {
                self.raise_doubt(key);
            }
            // A decision on another step stands, although this one may not have heard of it yet.
            for call in &pause.earlier {
                let mut before = self.state.pauses_of(key).rev().skip(1);
                let was_shown = before.any(|it| it.pause.earlier.iter().any(|it| it.is(call)));
                drop(before);
                if was_shown {
                    self.incidents().doubts.reopen(call);
                }
            }
        }
        if pause.kind == PauseKind::Pending {
            match self.state.status() {
                Status::Cancelled => self.raise_doubt(key),
                _ => self.settle_step(key),
            }
        }
        let pause = pause.clone();
        match self.step_mut(key) {
            Some(StepState::Tool(tool)) => {
                use PauseKind::{Pending, Question, Signal, Timer};
                let phase = match (pause.kind, tool.phase.outcome()) {
                    (Question | Timer | Signal | Pending, _) => ToolPhase::Waiting(pause),
                    (_, Some(outcome)) => {
                        ToolPhase::AwaitingReview((outcome.clone(), pause).into())
                    }
                    (_, None) => {
                        tool.args = pause.args.clone().map(Arc::new);
                        tool.approval = Some(pause);
                        ToolPhase::AwaitingApproval
                    }
                };
                self.set_tool_phase(key, phase);
            }
            Some(StepState::Effect(_)) => {
                self.set_effect_phase(key, EffectPhase::AwaitingApproval(pause));
            }
            Some(StepState::Model(model)) => {
                model.preparation.get_or_insert_default().approval = Some(pause);
            }
            Some(StepState::Wait(wait)) => wait.pause = Some(pause),
            Some(StepState::Output(output)) => output.review = Some(pause),
            _ => {}
        }
    }

    /// Whether the latest pause of this step is not the first in doubt since its latest try.
    fn asks_again(&self, key: &StepKey) -> bool {
        let Incidents { pauses_of_step, retried_at, pauses, .. } = self.state.incidents();
        let before = pauses_of_step.get(key).and_then(|all| all.iter().nth_back(1));
        before.is_some_and(|position| {
            retried_at.get(key) <= Some(position)
                && pauses[*position].pause.kind == PauseKind::InDoubt
        })
    }

    /// Closes a pause and returns it, unless it was closed before. A store takes nothing for a pause
    /// that is withdrawn, so an end that comes after a withdrawal was stored ahead of it, and stands.
    pub(super) fn resolve(&mut self, id: &PauseId, resolution: Resolution) -> Option<Arc<Pause>> {
        let at = self.at;
        let incidents = self.incidents();
        let (position, _, open) = incidents.pauses.get_full_mut(id)?;
        match &open.resolution {
            None => incidents.resolved.push(id.clone()),
            Some((Resolution::Withdrawn, _)) if resolution != Resolution::Withdrawn => {}
            Some(_) => return None,
        }
        open.resolution = Some((resolution.clone(), at));
        let pause = open.pause.clone();
        incidents.alarms.clear(position, &pause);
        self.emit(&pause.path, pause.step, || {
            let decided = if let Resolution::Decided(it) = &resolution { Some(it) } else { None };
            let (decision, by) = decided.map(|it| (it.decision.clone(), it.by.clone())).unzip();
            EventKind::PauseEnded { pause: id.clone(), decision, by: by.flatten() }
        });
        Some(pause)
    }

    /// In a run or a conversation that has ended for good, a call whose result was to come has no
    /// known end.
    pub(super) fn give_up_pending_calls(&mut self, within: Option<&Path>) {
        let pending =
            |it: &PauseState| (it.pause.kind == PauseKind::Pending).then(|| it.pause.key());
        let mut keys: Vec<_> = match within {
            Some(path) => self.state.pauses_within(path).into_iter().filter_map(pending).collect(),
            None => self.state.pauses().filter_map(pending).collect(),
        };
        keys.retain(|key| self.state.step(key).is_some_and(|step| !step.has_ended()));
        for key in keys {
            self.raise_doubt(&key);
        }
    }

    /// The pauses so far have shown an earlier try of this step, so they settle nothing of the next.
    pub(super) fn note_retry(&mut self, key: &StepKey) {
        let incidents = self.incidents();
        incidents.retried_at.insert(key.clone(), incidents.pauses.len());
    }

    pub(super) fn decided(&mut self, pause: &Pause, decision: &Decision) {
        let key = pause.key();
        match (pause.kind, decision) {
            // A decision on a later call may have settled it meanwhile.
            (PauseKind::InDoubt, Decision::Reject(_)) => self.raise_doubt(&key),
            (PauseKind::InDoubt, _) => {
                self.settle_step(&key);
                let incidents = self.incidents();
                let position = incidents.pauses.get_index_of(&pause.id);
                for call in &pause.earlier {
                    let step = StepKey(call.path.clone(), call.step);
                    let retried_at = incidents.retried_at.get(&step).filter(|_| call.run.is_none());
                    if retried_at.copied() <= position {
                        incidents.doubts.settle(call);
                    }
                }
            }
            _ => {}
        }
        if let Decision::ApproveWith(args) = decision
            && let Some(StepState::Tool(tool)) = self.step_mut(&key)
        {
            tool.args = Some(args.clone().into());
            tool.is_edited = true;
        }
    }
}
