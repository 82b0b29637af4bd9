//! The runtime's own tools. They act through the journal alone, so any of them can be begun again.

use std::sync::Arc;

use korch_core::{Content, Error, ErrorCode, ToolError, ToolOutput};
use korch_journal::now;
use korch_journal::state::ToolStep;
use serde_json::Value;

use super::call::{Call, Handling};
use super::input::{Briefing, Input};
use super::search;
use crate::definition::{Action, Tool};

fn text<'a>(args: &'a Value, name: &str) -> &'a str {
    args[name].as_str().unwrap_or_default()
}

impl Call<'_> {
    /// Runs a built-in tool that has been recorded as started, and records what comes of it.
    pub(super) async fn run_built_in(
        &self,
        state: &ToolStep,
        action: &Action,
        args: Value,
    ) -> Result<(), Error> {
        // What they return is made of what the run has seen already.
        let handling = Handling { masks_credentials: false, ..self.handling(state, &args) };
        let began = now();
        let mut outcome = match action {
            Action::Delegate(agent) => self.outcome(self.delegate(*agent, &args).await?, &handling),
            Action::Script(engine) => {
                let ran = self.run_script(state, engine, text(&args, "code")).await?;
                self.outcome(ran.map(Into::into).map_err(ToolError::new), &handling)
            }
            Action::Transfer(agent) => {
                let said = format!("{agent} has the conversation now.");
                let mut outcome = self.outcome(Ok(said.into()), &handling);
                outcome.effects_mut().transfer = Some(agent.clone());
                outcome
            }
            Action::ReadResult => match self.step.scope.read_result(&args).await? {
                Ok((content, trust)) => {
                    self.outcome(Ok(content.into()), &Handling { trust, ..Handling::default() })
                }
                Err(mistake) => self.outcome(Err(mistake), &handling),
            },
            Action::Search => {
                let (scope, query) = (&self.step.scope, text(&args, "query"));
                let cache = scope.swarm().cache.as_deref();
                let found = scope.tools().searchable.find(&self.context(), query, cache).await;
                let mut outcome = self.outcome(Ok(search::describe(&found).into()), &handling);
                outcome.effects_mut().found = found.iter().map(|tool| tool.name.clone()).collect();
                outcome
            }
            Action::Ask | Action::Sleep | Action::WaitFor | Action::Connector(_) => {
                match self.wait_pause(action, args) {
                    Ok(pause) => {
                        self.step.raise(pause);
                        return Ok(());
                    }
                    Err(mistake) => self.outcome(Err(mistake), &handling),
                }
            }
        };
        outcome.ms = now().saturating_sub(began);
        self.record_outcome(outcome, handling);
        Ok(())
    }

    /// Whether the call's work is a conversation of its own, which goes on where it was cut off.
    pub(super) fn has_child(&self) -> bool {
        matches!(self.tool(), Some(Tool { action: Action::Delegate(_) | Action::Script(_), .. }))
    }

    /// The agent that the call gives a task to, if it is a delegation.
    pub(super) fn delegate_agent(&self) -> Option<usize> {
        match self.tool()?.action {
            Action::Delegate(agent) => Some(agent),
            _ => None,
        }
    }

    /// Has an agent work on a task in a conversation of its own, unless the journal has its output.
    /// If it fails, so does its caller.
    pub(super) async fn delegate(
        &self,
        agent: usize,
        args: &Value,
    ) -> Result<Result<ToolOutput, ToolError>, Error> {
        let caller = &self.step.scope.activation;
        caller.deeper()?;
        let task = text(args, "task");
        if task.trim().is_empty() {
            return Ok(Err(ToolError::with_code(
                ErrorCode::ToolInvalidArguments,
                "the task is empty",
            )));
        }
        let path = self.step.scope.path.child(self.step.number());
        let recorded = self.step.scope.journal().state().ending(&path).cloned();
        let ending = match recorded {
            Some(ending) => ending,
            None => {
                let mut input =
                    Input::new(Briefing::inline(Arc::new(Content::from(task))), Vec::new(), false);
                input.untrusted =
                    self.step.scope.mark_for(self.chosen_at(&self.state()?), &args["task"]);
                let ended = caller.swarm.clone().delegate(caller, agent, path, input).await;
                ended.inspect_err(|_| self.step.scope.mark_failed_child(self.step.number()))?
            }
        };
        if let Some(untrusted) = &ending.untrusted {
            self.step
                .scope
                .mark_untrusted(self.step.number().saturating_add(1), untrusted.source.clone());
        }
        Ok(match &ending.error {
            Some(error) => Err(ToolError::new(error)),
            None => Ok(ending.output.clone().into()),
        })
    }
}
