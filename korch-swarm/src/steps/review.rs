//! A call's result on its way past the hooks and a reviewer.

use std::sync::Arc;

use korch_core::{Error, ToolOutput, ToolResult};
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
        let mut content = held.result.content.clone();
        held.whole_text().clone_into(&mut content.text);
        let view = ResultView {
            context: self.context(),
            tool: self.call.name.clone(),
            args: args.clone().unwrap_or_default(),
            content,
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
            let mut result = ToolResult::clone(&held.result);
            result.content = ToolOutput::from(screened.view.content).into_content();
            outcome = with_result_of(held, self.cut(result));
            self.record(ToolEntry::Held { outcome: outcome.clone(), review });
        }
        if review || screened.pause.is_some() {
            let mut pause = self.pause(PauseKind::Review, args);
            pause.result = Some(outcome.whole_text().into());
            pause.files = outcome.result.content.files.iter().map(ToString::to_string).collect();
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
                ToolEntry::Finished(with_result_of(held, self.outcome_from_person(Ok(text.into()))))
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

/// A held outcome with another result. Nothing of the first can be read after that.
fn with_result_of(held: &ToolOutcome, other: ToolOutcome) -> ToolOutcome {
    let whole = other.effects.and_then(|effects| effects.whole.clone());
    let mut outcome = ToolOutcome { result: other.result, ..held.clone() };
    if whole.is_some() || outcome.effects.is_some() {
        outcome.effects_mut().whole = whole;
    }
    outcome
}
