//! A wait as a step.

use korch_core::{Error, Question, Response};
use korch_journal::state::StepState;
use korch_journal::{PauseKind, StepEntry, WaitEntry, WaitFor};
use serde_json::Value;

use super::cx::Cx;
use super::host::response;
use super::step::Kind;

impl Cx {
    /// Asks a person, and waits. The run can pause here and its process end.
    ///
    /// # Errors
    /// When the store fails, or this is not the question that was recorded here.
    pub async fn ask(&mut self, question: impl Into<Question>) -> Result<Response, Error> {
        let Question { text, schema, .. } = question.into();
        let text = self.scope.secrets().mask(&text);
        let step = self.next_step();
        let requested =
            || StepEntry::Wait(WaitEntry::Requested(WaitFor::Answer(text.as_ref().into())));
        step.begin(Kind::Question(&text), requested)?;
        let Some(StepState::Wait(wait)) = step.state() else {
            return Err(step.divergence("the journal lacks this question"));
        };
        let pause = wait.pause.unwrap_or_else(|| {
            let mut pause = step.pause(PauseKind::Question);
            pause.question = Some(text.into_owned());
            pause.schema = schema;
            step.raise(pause)
        });
        let response = response(step.decision(&pause).await?);
        if wait.value.is_none() {
            let answer = match &response {
                Response::Answered(answer) => answer.as_str().into(),
                _ => Value::Null,
            };
            step.record(StepEntry::Wait(WaitEntry::Finished(answer.into())));
            step.commit().await?;
        }
        Ok(response)
    }
}
