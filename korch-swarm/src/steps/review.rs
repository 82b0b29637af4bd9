//! A call's result on its way past the hooks and a reviewer.

use std::sync::Arc;

use korch_core::{Error, ToolOutput};
use korch_journal::state::ToolStep;
use korch_journal::{Decision, Pause, PauseKind, ToolEntry, ToolOutcome};

use super::call::{Call, Handling, rejected};
use super::step::refusal;
use crate::definition::ResultView;

impl Call<'_> {
    /// Shows a result to the hooks, and then to a person if they or a permission say so.
    pub(super) async fn screen_result(
        &self,
        state: &ToolStep,
        held: &ToolOutcome,
        review: bool,
    ) -> Result<(), Error> {
        self.step.check_live()?;
        let args = self.arguments(state).ok();
        let view = ResultView {
            context: self.context(),
            tool: self.call.name.clone(),
            args: args.clone().unwrap_or_default(),
            content: held.result.content.clone(),
            error: held.result.error,
        };
        let screened = match self.step.screen(view).await? {
            Ok(screened) => screened,
            Err(why) => {
                self.record(ToolEntry::Finished(self.withheld(held, &why)));
                return Ok(());
            }
        };
        let mut outcome = held.clone();
        if screened.changed {
            let content = ToolOutput::from(screened.view.content).into_content();
            let mut result = self.result(content, held.result.error);
            result.from_person = held.result.from_person;
            result.trust = held.result.trust;
            outcome.result = result.into();
            self.record(ToolEntry::Held { outcome: outcome.clone(), review });
        }
        if review || screened.pause.is_some() {
            let mut pause = self.pause(PauseKind::Review, args);
            pause.result = Some(outcome.result.content.text.clone());
            pause.reason = screened.pause;
            self.step.raise(pause);
        } else {
            self.record(ToolEntry::Passed);
        }
        Ok(())
    }

    pub(super) async fn await_review(
        &self,
        held: &ToolOutcome,
        pause: &Arc<Pause>,
    ) -> Result<(), Error> {
        let decision = self.step.decision(pause).await?;
        self.step.check_live()?;
        self.record(match decision {
            Decision::Reject(reason) => ToolEntry::Finished(self.withheld(held, &refusal(&reason))),
            Decision::Answer(text) => {
                let result = self.outcome_from_person(Ok(text.into())).result;
                ToolEntry::Finished(ToolOutcome { result, ..held.clone() })
            }
            _ => ToolEntry::Passed,
        });
        Ok(())
    }

    fn withheld(&self, held: &ToolOutcome, why: &str) -> ToolOutcome {
        let refusal = rejected(format!("the call was made, but its result is withheld: {why}"));
        ToolOutcome { ms: held.ms, ..self.outcome(Err(refusal), &Handling::default()) }
    }
}
