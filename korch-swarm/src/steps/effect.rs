//! A piece of an agent's own code as a step.

use std::sync::Arc;

use korch_core::{CallContext, Error, ErrorCode, ToolError, check_depth};
use korch_journal::state::{EffectPhase, EffectStep, StepState};
use korch_journal::{Decision, EffectEntry, PauseKind, Repeat, StepEntry};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cx::Cx;
use super::host::Work;
use super::step::{Kind, Step, refusal};

impl Cx {
    /// Does something once, and records its value: a resume or a replay reads the value back.
    ///
    /// It is guarded like a tool. If the run is cut off while it works, a resume asks a person
    /// whether to do it again, and so does a fork whose original has done it. One that returns an
    /// error has ended, and is done again if that error fails the agent and the run is resumed;
    /// unless the error is [in doubt](ToolError::in_doubt), in which case that resume asks, and so
    /// does the next step of that name.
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
        self.effect(name, Repeat::Unsafe, work).await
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
        self.effect(name, Repeat::Idempotent, work).await
    }

    pub(super) async fn effect<T, F>(
        &mut self,
        name: &str,
        repeat: Repeat,
        work: impl FnOnce(CallContext) -> F,
    ) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, ToolError>>,
    {
        tokio::task::coop::consume_budget().await;
        let name = self.scope.secrets().mask(name);
        let effect = Effect { step: self.next_step(), name: &name, repeat };
        let requested = || StepEntry::Effect(EffectEntry::Requested(effect.name.into()));
        effect.step.begin(Kind::Effect(&name), requested)?;
        let value = match effect.value_without_work(|value| T::deserialize(value).is_ok()).await? {
            Some(value) => value,
            None => {
                effect.run(async |context| work(context).await.map(serde_json::to_value)).await?
            }
        };
        // Always read from what is recorded, so that a live run and a resumed one see the same.
        T::deserialize(&*value).map_err(|why| {
            let how = format!("the value of step `{name}` cannot be read back: {why}");
            self.scope.activation.fail(effect.step.divergence(&how))
        })
    }
}

struct Effect<'a> {
    step: Step,
    name: &'a str,
    repeat: Repeat,
}

impl Effect<'_> {
    fn state(&self) -> Result<EffectStep, Error> {
        match self.step.state() {
            Some(StepState::Effect(effect)) => Ok(effect),
            _ => Err(self.step.divergence("the journal lacks this step")),
        }
    }

    /// The value that the journal has or that a person gives. `None` if the work is to be done.
    async fn value_without_work(
        &self,
        fits: impl Fn(&Value) -> bool,
    ) -> Result<Option<Arc<Value>>, Error> {
        let step = &self.step;
        loop {
            let mut pause = match self.state()?.phase {
                EffectPhase::Done(value) => return Ok(Some(value)),
                EffectPhase::Failed(error) => return Err(Error::clone(&error)),
                EffectPhase::AwaitingApproval(asked) => match step.decision(&asked).await? {
                    Decision::Reject(reason) => return Err(self.rejection(&reason)),
                    Decision::Answer(text) => {
                        let json = serde_json::from_str(&text).into_iter();
                        let mut readings = json.chain([Value::String(text)]);
                        if let Some(value) = readings.find(|it| check_depth(it).is_ok() && fits(it))
                        {
                            step.expect_live()?;
                            return self.keep(value).await.map(Some);
                        }
                        let mut again = step.pause(PauseKind::InDoubt);
                        again.reason = Some(
                            "the answer that was given is not a value of the step's type".into(),
                        );
                        again.earlier.clone_from(&asked.earlier);
                        again
                    }
                    _ => return Ok(None),
                },
                _ if self.repeat != Repeat::Unsafe => return Ok(None),
                EffectPhase::Started | EffectPhase::CutOff if step.scope.run().is_rehearsal => {
                    return Ok(None);
                }
                EffectPhase::Started | EffectPhase::CutOff => step.pause(PauseKind::InDoubt),
                EffectPhase::New => {
                    let state = step.scope.journal().state();
                    let mut earlier = state.doubts_about_step(self.name, &step.key.0);
                    earlier.extend(state.made_by_original(&step.key, self.name, None).cloned());
                    if earlier.is_empty() {
                        return Ok(None);
                    }
                    let mut pause = step.pause(PauseKind::InDoubt);
                    pause.earlier = earlier;
                    pause
                }
            };
            step.expect_live()?;
            pause.tool = Some(self.name.into());
            step.raise(pause);
        }
    }

    fn rejection(&self, reason: &str) -> Error {
        let (name, reason) = (self.name, refusal(reason));
        let why = format!("step `{name}` may have taken effect, and was not done again: {reason}");
        Error::new(ErrorCode::Rejected, why)
    }

    async fn run(
        &self,
        work: impl AsyncFnOnce(CallContext) -> Result<serde_json::Result<Value>, ToolError>,
    ) -> Result<Arc<Value>, Error> {
        let step = &self.step;
        step.expect_live()?;
        step.unless_stopping().await;
        let started = StepEntry::Effect(EffectEntry::Started(self.repeat));
        let running = step.start(started, StepEntry::Effect(EffectEntry::Abandoned));
        let done = if step.may_begin().await? {
            let _working = step.scope.activation.activity.work();
            match step.scope.run().rehearse_step(self.name, self.repeat) {
                Some(value) => value.map(Ok),
                None => work(step.work_context(None, Work::default())).await,
            }
        } else {
            Err(ToolError::new("the run was cancelled, so it was not done"))
        };

        let (agent, name) = (&step.scope.agent().id, self.name);
        let (why, is_in_doubt) = match done {
            Ok(value) => {
                let value = value.map_err(|why| why.to_string());
                match value.and_then(|it| check_depth(&it).map(|()| it)) {
                    Ok(value) => {
                        running.end();
                        return self.keep(value).await;
                    }
                    Err(why) => (format!("the value of step `{name}` cannot be kept: {why}"), true),
                }
            }
            Err(error) => (format!("step `{name}` failed: {}", error.message), error.is_in_doubt()),
        };
        // Work that may have been done is abandoned first, so that it stays in doubt. Its error is
        // recorded all the same: the agent may go on after it, and has to again in a resume.
        if is_in_doubt {
            drop(running);
        } else {
            running.end();
        }
        let entry = |error| StepEntry::Effect(EffectEntry::Failed(error));
        let error = step.record_failure(Error::agent(format!("agent `{agent}`: {why}")), entry);
        step.commit().await.and(Err(error))
    }

    async fn keep(&self, mut value: Value) -> Result<Arc<Value>, Error> {
        self.step.scope.secrets().mask_value(&mut value);
        let value = Arc::new(value);
        self.step.record(StepEntry::Effect(EffectEntry::Finished(value.clone())));
        self.step.commit().await.map(|()| value)
    }
}
