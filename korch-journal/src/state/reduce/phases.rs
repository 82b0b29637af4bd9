//! Steps that run, and the doubt that one leaves when it is cut off.

use super::reducer::Reducer;
use crate::path::StepKey;
use crate::state::step::{EffectPhase, StepState, ToolPhase};

impl Reducer<'_> {
    pub(super) fn cut_off_running_steps(&mut self) {
        for key in self.state.running_steps() {
            self.cut_off(&key);
        }
    }

    /// Leaves a step with no known end, if it is running.
    pub(super) fn cut_off(&mut self, key: &StepKey) {
        match self.state.step(key) {
            Some(StepState::Tool(tool)) if tool.phase == ToolPhase::Started => {
                self.set_tool_phase(key, ToolPhase::CutOff);
            }
            Some(StepState::Effect(effect)) if effect.phase == EffectPhase::Started => {
                self.set_effect_phase(key, EffectPhase::CutOff);
            }
            _ => return,
        }
        self.raise_doubt(key);
    }

    pub(super) fn raise_doubt(&mut self, key: &StepKey) {
        if let Some(call) = self.state.doubt(key) {
            self.incidents().doubts.raise(call);
        }
    }

    pub(super) fn settle_step(&mut self, key: &StepKey) {
        if let Some(incidents) = &mut self.state.incidents {
            incidents.doubts.settle_step(key);
        }
    }

    pub(super) fn set_tool_phase(&mut self, key: &StepKey, phase: ToolPhase) {
        let Some(StepState::Tool(tool)) = self.step_mut(key) else { return };
        let runs = matches!(phase, ToolPhase::Started);
        let ran = matches!(std::mem::replace(&mut tool.phase, phase), ToolPhase::Started);
        self.count_in_flight(ran, runs);
    }

    pub(super) fn set_effect_phase(&mut self, key: &StepKey, phase: EffectPhase) {
        let Some(StepState::Effect(effect)) = self.step_mut(key) else { return };
        let runs = matches!(phase, EffectPhase::Started);
        let ran = matches!(std::mem::replace(&mut effect.phase, phase), EffectPhase::Started);
        self.count_in_flight(ran, runs);
    }

    fn count_in_flight(&mut self, ran: bool, runs: bool) {
        self.state.in_flight = self.state.in_flight + usize::from(runs) - usize::from(ran);
    }
}
