//! One agent's work from its input to its output, through any handoffs.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use korch_core::{ErrorCode, check_depth, panic_message};
use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use super::Cx;
use super::site::{Frame, Site};
use super::step::{Step, Want, refusal};
use crate::agent::as_text;
use crate::hook::screen;
use crate::journal::{Conversation, Ending, Entry, Path};
use crate::runtime::{Activity, Scope};
use crate::{Decision, Error, EventKind, Input, OnError, OutputView, Pause, PauseKind};

/// The step in which hooks see the output. It is past all others, so hooks can come and go
/// between resumes.
const OUTPUT_STEP: u32 = u32::MAX;

pub(super) fn mark_failed(span: &Span, code: ErrorCode) {
    span.record("error.type", code.as_str()).record("otel.status_code", "error");
}

impl Cx {
    pub(crate) fn begin(
        scope: &Arc<Scope>,
        caller: Option<&Arc<Frame>>,
        agent: usize,
        path: Path,
        input: Input,
        mut conversation: Conversation,
    ) -> Result<Self, Error> {
        let (run, id) = (&scope.run, &scope.swarm.members[agent].id);
        let past = run.past(&path);
        let (mut is_under_way, mut has_output, mut failed_at) = (false, false, None);
        for (position, record) in past.iter().filter(|(_, record)| record.step == 0) {
            match record.entry {
                Entry::Began(_) => is_under_way = true,
                Entry::Ended(_) => has_output = true,
                Entry::Failed(_) => (is_under_way, failed_at) = (false, Some(*position)),
                _ => conversation.extend([record].into_iter()),
            }
        }
        if run.is_replay() && !is_under_way && failed_at.is_none() {
            return Err(Error::new(
                ErrorCode::ReplayDiverged,
                format!("agent `{path}` runs now, and did not in the recording"),
            ));
        }
        if run.is_replay() || !is_under_way {
            run.record(&path, 0, Entry::Began(id.clone()));
        }
        run.emit(id, &path, || EventKind::AgentStarted);
        let frame = Frame {
            scope: scope.clone(),
            caller: caller.cloned(),
            agent,
            input,
            depth: caller.map_or(scope.depth, |caller| caller.depth + 1),
            failed_at,
            has_ended: has_output || (failed_at.is_some() && !is_under_way),
            own_activity: Activity::default(),
            faults: Default::default(),
        };
        let site = Site { frame: frame.into(), path, agent, offer: scope.swarm.offer(agent) };
        Ok(Self::new(site.into(), past, conversation))
    }

    pub(crate) fn frame(&self) -> &Arc<Frame> {
        &self.site.frame
    }

    pub(crate) fn into_conversation(self) -> Conversation {
        self.conversation
    }

    /// Runs the agent's code. Under `on_error: continue`, a failure becomes an output.
    pub(crate) async fn work(&mut self) -> Result<Ending, Error> {
        let span = info_span!(
            "invoke_agent",
            otel.name = %format_args!("invoke_agent {}", self.agent()),
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = self.agent(),
            gen_ai.conversation.id = self.run_id(),
            error.type = Empty,
        );
        let worked = AssertUnwindSafe(self.produce()).catch_unwind().instrument(span.clone()).await;
        let worked = worked.unwrap_or_else(|panic| {
            Err(Error::agent(format!(
                "agent `{}` panicked: {}",
                self.agent(),
                panic_message(&*panic)
            )))
        });
        let mut error = match self.site.frame.check().and(worked) {
            Ok(output) => return Ok(Ending { output, matched: Vec::new(), error: None }),
            Err(error) => error,
        };
        mark_failed(&span, error.code);
        let is_covered = match error.code {
            ErrorCode::ModelFailed | ErrorCode::AgentFailed => true,
            ErrorCode::LimitReached => self.check_steps().is_err(),
            _ => false,
        };
        if !is_covered || self.site.frame.member().spec.on_error != OnError::Continue {
            return Err(error);
        }
        self.site.secrets().mask_string(&mut error.message);
        Ok(Ending { output: json!({"error": error}), matched: Vec::new(), error: Some(error) })
    }

    async fn produce(&mut self) -> Result<Value, Error> {
        let frame = self.site.frame.clone();
        let output = loop {
            let output = frame.scope.swarm.members[self.site.agent].agent.run(self).await?;
            frame.check()?;
            let Some(next) = self.transfer.take() else { break output };
            (self.site, self.custom) = (self.site.with_agent(next), Some(Box::default()));
        };
        self.check_all_replayed(OUTPUT_STEP)?;
        let output = self.accept(output)?;
        self.past.retain(|(_, record)| record.step == OUTPUT_STEP);
        if self.past.is_empty()
            && (self.site.swarm().hooks.is_empty() || self.site.run().is_replay())
        {
            return Ok(output);
        }
        Box::pin(self.screen_output(output)).await
    }

    /// An output as it enters the journal.
    fn accept(&self, mut output: Value) -> Result<Value, Error> {
        let checked = match self.site.frame.output_schema() {
            Some(schema) => schema.check(&mut output),
            None => check_depth(&output),
        };
        checked.map_err(|why| {
            Error::agent(format!("the output of agent `{}` cannot be used: {why}", self.agent()))
        })?;
        self.site.secrets().mask_value(&mut output);
        Ok(output)
    }

    async fn screen_output(&mut self, mut output: Value) -> Result<Value, Error> {
        let mut step = self.step_at(OUTPUT_STEP, Want::Named("the check of its output"))?;
        let stopped = |why: &str| {
            Error::new(
                ErrorCode::Rejected,
                format!("the output of agent `{}` was stopped: {why}", self.agent()),
            )
        };
        step.fault().map_or(Ok(()), Err)?;
        let screened = step.find(|entry| {
            if let Entry::Screened(changed) = entry { Some(changed.clone()) } else { None }
        });
        match screened {
            Some(changed) => output = changed.map_or(output, Arc::unwrap_or_clone),
            None => {
                step.go_live().await?;
                let _working = self.site.frame.activity().work();
                let screened = screen(
                    &self.site.swarm().hooks,
                    OutputView { context: step.context(None), output },
                )
                .await;
                let screened = screened.map_err(|why| step.record_fault(stopped(&why)))?;
                output = self.accept(screened.view.output)?;
                step.record(Entry::Screened(screened.changed.then(|| output.clone().into())));
                screened
                    .pause
                    .into_iter()
                    .for_each(|reason| self.raise_review(&mut step, &output, reason));
            }
        }
        let Some(pause) = step.pause_of(&[PauseKind::Review]) else { return Ok(output) };
        match step.decision(&pause).await? {
            Decision::Reject(reason) => Err(stopped(&refusal(&reason))),
            Decision::Answer(text) => {
                self.accept(self.read_output(&text).map_err(|why| stopped(&why))?)
            }
            _ => Ok(output),
        }
    }

    fn raise_review(&self, step: &mut Step, output: &Value, reason: String) {
        let (result, schema) =
            (Some(as_text(output).into()), self.site.frame.output_schema().cloned());
        step.raise(Pause { result, schema, reason: Some(reason), ..step.draft(PauseKind::Review) });
    }
}
