//! The steps that an agent's own code names: side effects, questions and branches.

use std::sync::Arc;

use korch_core::{CallContext, ErrorCode, Question, Response, ToolError, check_depth};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Cx;
use super::host::response;
use super::site::Site;
use super::step::{Standing, Step, Want, refusal};
use crate::journal::{Conversation, Entry};
use crate::{Decision, Error, Pause, PauseKind};

impl Cx {
    /// Does something once, and records its value: a resume or a replay reads the value back.
    ///
    /// It is guarded like a tool. If the run is cut off while it works, a resume asks a person
    /// whether to do it again. One that returns an error has ended, and is done again if that error
    /// fails the agent and the run is resumed.
    ///
    /// # Errors
    /// `AGENT_FAILED` with the function's error; `REJECTED` if a person says not to do it again.
    pub async fn step<T, F>(
        &mut self,
        name: &str,
        work: impl FnOnce(CallContext) -> F,
    ) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, ToolError>>,
    {
        self.guarded(name, false, work).await
    }

    /// As [`step`](Self::step), for something that can safely be done again, such as reading a
    /// clock or a file. After a crash it is repeated unasked.
    ///
    /// # Errors
    /// `AGENT_FAILED` with the function's error.
    pub async fn idempotent_step<T, F>(
        &mut self,
        name: &str,
        work: impl FnOnce(CallContext) -> F,
    ) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, ToolError>>,
    {
        self.guarded(name, true, work).await
    }

    async fn guarded<T, F>(
        &mut self,
        name: &str,
        idempotent: bool,
        work: impl FnOnce(CallContext) -> F,
    ) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, ToolError>>,
    {
        tokio::task::coop::consume_budget().await;
        let mut step = self.next_step(Want::Named(&format!("step `{name}`")))?;
        let value = match step.value() {
            Some(value) => value,
            None => {
                step.fault().map_or(Ok(()), Err)?;
                let value = match step
                    .clear(name, idempotent, |value| T::deserialize(value).is_ok())
                    .await?
                {
                    Some(answered) => answered,
                    None => {
                        let _working = step.site.frame.activity().work();
                        let done = work(step.context(None)).await.map(serde_json::to_value);
                        step.ended(name, done).await?
                    }
                };
                step.keep(value).await?
            }
        };
        // Always read from what is recorded, so that a live run and a resumed one see the same.
        T::deserialize(&*value).map_err(|why| {
            step.diverged(&format!("the value of step `{name}` cannot be read back: {why}"))
        })
    }

    /// Asks a person, and waits. The run can pause here and its process end.
    ///
    /// # Errors
    /// When the store fails, or this is not the question that was recorded here.
    pub async fn ask(&mut self, question: impl Into<Question>) -> Result<Response, Error> {
        let Question { text, schema, .. } = question.into();
        let text = self.site.secrets().mask(&text).into_owned();
        let mut step = self.next_step(Want::Named(&format!("the question {text:?}")))?;
        let pause = match step.pause_of(&[PauseKind::Question]) {
            Some(pause) => pause,
            None => {
                step.check_live()?;
                step.raise(Pause {
                    question: Some(text),
                    schema,
                    ..step.draft(PauseKind::Question)
                })
            }
        };
        let response = response(step.decision(&pause).await?);
        if step.value().is_none() {
            step.keep(if let Response::Answered(answer) = &response {
                answer.as_str().into()
            } else {
                Value::Null
            })
            .await?;
        }
        Ok(response)
    }

    /// A context for work that runs beside other work, as in `join!`. It has a conversation and
    /// steps of its own, so the order in which branches finish changes nothing.
    ///
    /// # Errors
    /// When this is not the step that was recorded here.
    pub fn branch(&mut self, name: &str) -> Result<Self, Error> {
        let step = self.next_step(Want::Named(&format!("branch `{name}`")))?;
        let site = Site { path: self.site.path.child(step.number), ..Site::clone(&self.site) };
        let past = site.run().past(&site.path);
        let mut branch = Self::new(site.into(), past, Conversation::default());
        branch.customise().instructions =
            self.custom.as_ref().and_then(|custom| custom.instructions.clone());
        Ok(branch)
    }
}

impl Step {
    pub(super) fn value(&self) -> Option<Arc<Value>> {
        self.find(|entry| if let Entry::Value(value) = entry { Some(value.clone()) } else { None })
    }

    pub(super) async fn keep(&self, mut value: Value) -> Result<Arc<Value>, Error> {
        self.site.secrets().mask_value(&mut value);
        let value = Arc::new(value);
        self.record(Entry::Value(value.clone()));
        self.commit().await.map(|()| value)
    }

    /// Records that a side effect begins, after asking if it may have begun before. Returns the
    /// value instead if a person gives one.
    async fn clear(
        &mut self,
        name: &str,
        idempotent: bool,
        fits: impl Fn(&Value) -> bool,
    ) -> Result<Option<Value>, Error> {
        loop {
            let reason = match self.standing() {
                Standing::CutOff if !idempotent => None,
                Standing::Fresh | Standing::CutOff => break,
                Standing::Gated(pause) => match self.decision(&pause).await? {
                    Decision::Reject(reason) => {
                        let why = format!(
                            "step `{name}` may have taken effect, and was not done again: {}",
                            refusal(&reason)
                        );
                        return Err(Error::new(ErrorCode::Rejected, why));
                    }
                    Decision::Answer(text) => {
                        let mut readings =
                            serde_json::from_str(&text).into_iter().chain([Value::String(text)]);
                        match readings.find(|value| check_depth(value).is_ok() && fits(value)) {
                            None => Some(
                                "the answer that was given is not a value of the step's type"
                                    .into(),
                            ),
                            value => return Ok(value),
                        }
                    }
                    _ => break,
                },
            };
            self.check_live()?;
            self.raise(Pause { tool: Some(name.into()), reason, ..self.draft(PauseKind::InDoubt) });
        }
        self.go_live().await?;
        // For an idempotent step too, or a power cut could leave its key to another step.
        self.record(Entry::Started);
        self.commit().await.map(|()| None)
    }

    async fn ended(
        &self,
        name: &str,
        done: Result<serde_json::Result<Value>, ToolError>,
    ) -> Result<Value, Error> {
        let agent = &self.site.member().id;
        match done {
            // No end is recorded for a value that cannot be kept: the work was done, and stays in doubt.
            Ok(value) => value
                .map_err(|why| why.to_string())
                .and_then(|value| check_depth(&value).map(|()| value))
                .map_err(|why| {
                    Error::agent(format!(
                        "agent `{agent}`: the value of step `{name}` cannot be kept: {why}"
                    ))
                }),
            Err(error) => {
                let error = self.record_fault(Error::agent(format!(
                    "agent `{agent}`: step `{name}` failed: {}",
                    error.message
                )));
                self.commit().await.and(Err(error))
            }
        }
    }
}
