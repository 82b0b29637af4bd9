//! A model's final reply as an agent's output.

use korch_core::{Error, ErrorCode, Message, Reply};
use korch_journal::state::StepState;
use serde_json::Value;

use super::cx::{Answers, Cx};
use super::step::Kind;

/// How often in a row a model may try to give an answer that fits.
const MAX_TRIES: u32 = 3;
const CORRECTION: &str = "That answer cannot be used: ";

impl Cx {
    /// Reads a reply's text as the agent's output: a string, or JSON that fits its `output`.
    ///
    /// # Errors
    /// Says why it does not fit, in words for the model.
    pub fn read_output(&self, text: &str) -> Result<Value, String> {
        match self.scope.activation.output_schema() {
            Some(schema) => schema.read_answer(text),
            None => Ok(text.into()),
        }
    }

    /// Takes a reply with no calls as the agent's output. `None` means that the model has to be
    /// asked again: a message has come to steer the turn, or its reply was blank, or did not fit and
    /// it has been told why. If its third try
    /// does not fit either, that [`think`](Self::think) fails.
    ///
    /// # Errors
    /// When this is not the step that was recorded here.
    pub fn accept_answer(&mut self, reply: &Reply) -> Result<Option<Value>, Error> {
        if self.take_steers()? {
            self.answers = Answers::default();
            return Ok(None);
        }
        let was_blank = self.answers.was_blank;
        self.answers.was_blank = reply.is_blank();
        if reply.is_blank() && !was_blank {
            return Ok(None);
        }
        if self.take_recorded_correction()? {
            self.answers.misfits += 1;
            return Ok(None);
        }
        let mut text = reply.text.as_str();
        if reply.is_blank() {
            // Models often give their answer beside their last call, and then have nothing to add.
            text = self.answers.latest_words.as_ref().map_or("", |earlier| &earlier.text);
            self.warn(match text {
                "" => "its model gave an empty reply twice",
                _ => "its model gave an empty reply twice, so what it said last is its answer",
            });
        }
        match self.read_output(text) {
            Ok(output) => Ok(Some(output)),
            Err(why) => {
                self.answers.misfits += 1;
                self.tell(format!("{CORRECTION}{why}. Give it again.")).map(|()| None)
            }
        }
    }

    /// An answer that was turned down stays so, even if it would be taken now: finished steps stand.
    fn take_recorded_correction(&mut self) -> Result<bool, Error> {
        let Some(StepState::UserMessage(parts)) = self.peek_step().state() else {
            return Ok(false);
        };
        let recorded = self.scope.journal().state().message(&parts).join();
        if !recorded.text.starts_with(CORRECTION) {
            return Ok(false);
        }
        self.next_step().enter(Kind::UserMessage)?;
        self.transcript.push(Message::User(recorded));
        Ok(true)
    }

    /// Refuses a last try that does not fit. It fails the model call, so a resume asks once more.
    pub(super) fn check_last_try(&self, reply: &Reply) -> Result<(), Error> {
        if self.answers.misfits + 1 < MAX_TRIES || !reply.calls.is_empty() {
            return Ok(());
        }
        self.read_output(&reply.text).map(drop).map_err(|why| {
            let agent = self.agent();
            let why = format!("agent `{agent}`: in {MAX_TRIES} tries its model gave no answer that fits its `output`: {why}");
            Error::new(ErrorCode::ModelFailed, why)
        })
    }
}
