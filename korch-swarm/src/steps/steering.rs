//! Messages that join a turn while it runs. Taking one is a step, so a resume and a replay take it
//! at the same place.

use std::sync::Arc;

use korch_core::Error;
use korch_journal::state::StepState;
use korch_journal::{MessagePart, Steer, StepKey};

use super::cx::Cx;
use super::input::Briefing;

impl Cx {
    /// Tells the model each steering message that has come. Returns whether there was any.
    pub(super) fn take_steers(&mut self) -> Result<bool, Error> {
        let mut has_taken = false;
        while let Some(steer) = self.next_steer() {
            self.brief(Briefing::steering(&steer))?;
            has_taken = true;
        }
        Ok(has_taken)
    }

    fn next_steer(&self) -> Option<Arc<Steer>> {
        let state = self.scope.journal().state();
        state.steers().next()?;
        let path = &self.scope.path;
        let steer = match state.step(&self.peek_step().key) {
            Some(StepState::UserMessage(parts)) => match &parts[..] {
                [MessagePart::Steering(id)] => state.steer(id),
                _ => None,
            },
            Some(_) => None,
            // What the hooks have passed is the output, whatever has come since.
            None if state.step(&StepKey(path.clone(), StepKey::OUTPUT)).is_some() => None,
            None => self.scope.run().log.check_live().ok().and_then(|()| state.next_steer(path)),
        };
        steer.cloned()
    }
}
