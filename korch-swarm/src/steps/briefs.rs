//! What an agent's capabilities tell its model at the start, as a step.

use korch_core::{CallContext, Error};
use korch_journal::Repeat;
use korch_journal::state::StepState;

use super::cx::Cx;

const STEP: &str = "brief";

impl Cx {
    pub(super) fn lacks_brief(&self) -> bool {
        !self.scope.agent().spec.capabilities.0.is_empty() && !self.is_briefed()
    }

    /// A run that began before its agent had the capabilities keeps its steps, and gets this later.
    pub(super) async fn take_brief(&mut self) -> Result<(), Error> {
        let is_next = match self.peek_step().state() {
            Some(StepState::Effect(effect)) => *effect.name == *STEP,
            Some(_) => false,
            None => self.scope.run().log.check_live().is_ok(),
        };
        if !is_next {
            return Ok(());
        }
        let scope = self.scope.clone();
        let gather = |call: CallContext| async move {
            let mut briefs = Vec::new();
            for capability in &scope.agent().spec.capabilities.0 {
                briefs.push(
                    capability.brief(call.clone(), scope.activation.input.objective()).await?,
                );
            }
            briefs.retain(|brief| !brief.is_empty());
            Ok(briefs.join("\n\n"))
        };
        self.overrides().brief = Some(self.effect(STEP, Repeat::ReadOnly, gather).await?);
        Ok(())
    }
}
