//! An agent's output on its way past its schema, the hooks and a reviewer.

use std::sync::Arc;

use korch_core::{Error, ErrorCode, Message, Reply, check_depth};
use korch_journal::state::{OutputStep, StepState};
use korch_journal::{Decision, Edit, EventKind, OutputEntry, PauseKind, StepEntry, StepKey};
use serde_json::Value;

use super::cx::Cx;
use super::input::as_text;
use super::step::{Kind, Step, refusal};
use crate::definition::OutputView;

impl Cx {
    /// Takes what the agent's code returned, and gives the output that others see.
    pub(crate) async fn finish(&mut self, output: Value) -> Result<Value, Error> {
        if let Some(key) = self.scope.run().log.first_unvisited(&self.scope.path) {
            let unvisited = Step { scope: self.scope.clone(), key };
            unvisited
                .expect(Err("the recording has this step, but the agent ends before it".into()))?;
        }
        let output = self.check_output(output)?;
        let step = Step::new(self.scope.clone(), StepKey::OUTPUT);
        if step.enter(Kind::Output)?.is_none() && !self.scope.swarm().screens_outputs {
            return Ok(output);
        }
        Box::pin(self.clear_output(&step, output)).await
    }

    /// An output as it enters the journal.
    fn check_output(&self, mut output: Value) -> Result<Value, Error> {
        let checked = match self.scope.activation.output_schema() {
            Some(schema) => schema.check(&mut output),
            None => check_depth(&output),
        };
        checked.map_err(|why| {
            Error::agent(format!("the output of agent `{}` cannot be used: {why}", self.agent()))
        })?;
        self.scope.secrets().mask_value(&mut output);
        Ok(output)
    }

    async fn clear_output(&mut self, step: &Step, original: Value) -> Result<Value, Error> {
        if let Some(error) = state_of(step).failure {
            return Err(Error::clone(&error));
        }
        if !state_of(step).is_screened {
            self.screen_output(step, original.clone()).await?;
        }
        let state = state_of(step);
        let mut output = state.changed.map_or_else(|| original.clone(), Arc::unwrap_or_clone);
        if let Some(pause) = &state.review {
            match step.decision(pause).await? {
                Decision::Reject(reason) => return Err(self.output_stopped(&refusal(&reason))),
                Decision::Answer(text) => {
                    let given = self.read_output(&text).map_err(|why| self.output_stopped(&why))?;
                    output = self.check_output(given)?;
                }
                _ => {}
            }
        }
        match &state.edit {
            Some(edit) => self.transcript.edit(edit),
            None => self.release(step, &original, &output),
        }
        Ok(output)
    }

    /// Shows the output to the hooks, and records what they decide.
    async fn screen_output(&self, step: &Step, output: Value) -> Result<(), Error> {
        step.expect_live()?;
        step.unless_stopping().await;
        let screened =
            step.screen(OutputView::new(step.context(None), output)).await?.map_err(|why| {
                step.record_failure(self.output_stopped(&why), |error| {
                    StepEntry::Output(OutputEntry::Failed(error))
                })
            })?;
        let output = self.check_output(screened.view.output)?;
        let pause = screened.pause.map(|reason| {
            let mut pause = step.pause(PauseKind::Review);
            pause.result = Some(as_text(&output).into());
            pause.schema = self.scope.activation.output_schema().cloned();
            pause.reason = Some(reason);
            pause
        });
        let entry = OutputEntry::Screened(screened.changed.then(|| output.into()));
        step.record_screening(StepEntry::Output(entry), pause);
        Ok(())
    }

    /// If the model's last reply gave the output, shows the listener what has passed, and puts that
    /// in the reply's place, so that no later turn reads what a hook took out.
    fn release(&mut self, step: &Step, original: &Value, output: &Value) {
        let Some(Message::Assistant(reply)) = self.messages().last() else { return };
        let gave_it = reply.text.contains(&*as_text(original))
            || self.read_output(&reply.text).as_ref() == Ok(original);
        if !gave_it || !reply.calls.is_empty() {
            return;
        }
        if output == original {
            return self.scope.emit(|| EventKind::TextDelta { text: reply.text.clone() });
        }
        let passed = Reply::say(as_text(output));
        self.scope.emit(|| EventKind::TextDelta { text: passed.text.clone() });
        let messages = (!passed.is_blank()).then(|| Message::Assistant(passed.into()));
        let end = self.messages().len();
        let edit =
            Edit::Replaced { from: end - 1, to: end, messages: messages.into_iter().collect() };
        self.transcript.edit(&edit);
        step.record(StepEntry::Output(OutputEntry::Edited(edit.into())));
    }

    fn output_stopped(&self, why: &str) -> Error {
        let why = format!("the output of agent `{}` was stopped: {why}", self.agent());
        Error::new(ErrorCode::Rejected, why)
    }
}

fn state_of(step: &Step) -> OutputStep {
    match step.state() {
        Some(StepState::Output(output)) => output,
        _ => OutputStep::default(),
    }
}
