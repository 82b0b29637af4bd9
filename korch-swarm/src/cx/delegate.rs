//! Work that a step gives to another agent, or to a whole swarm, on the same journal and budget.

use std::sync::Arc;

use korch_core::{Content, ErrorCode, ToolError, ToolOutput};
use serde_json::Value;

use super::Cx;
use super::step::{Step, Want};
use crate::journal::Conversation;
use crate::runtime::{Driver, Halt, Scope, conclude};
use crate::{Error, Input};

const DEEPEST: u32 = 5;

impl Step {
    /// Whether a delegate began to work for this step, before the present activation.
    pub(super) fn has_delegated(&self) -> bool {
        !self.site.run().past(&self.site.path.child(self.number)).is_empty()
    }

    pub(super) fn deeper(&self) -> Result<u32, Error> {
        let frame = &self.site.frame;
        if frame.depth < DEEPEST {
            return Ok(frame.depth + 1);
        }
        let why = format!(
            "agent `{}` would nest delegations more than {DEEPEST} deep",
            self.site.member().id
        );
        Err(frame.fail(Error::new(ErrorCode::LimitReached, why)))
    }

    /// Has an agent work on a task in a conversation of its own. If it fails, so does its caller.
    pub(super) async fn delegate(
        &self,
        agent: usize,
        task: &str,
    ) -> Result<Result<ToolOutput, ToolError>, Error> {
        let (frame, path) = (&self.site.frame, self.site.path.child(self.number));
        self.deeper()?;
        if task.trim().is_empty() {
            return Ok(Err(ToolError::with_code(
                ErrorCode::ToolInvalidArguments,
                "the task is empty",
            )));
        }
        let ended = self.site.run().journal.log().ending(&path);
        let ending = match ended {
            Some(ending) => ending,
            None => {
                let input = Input {
                    objective: Content::from(task).into(),
                    given: Vec::new(),
                    returning: false,
                };
                let mut cx = Cx::begin(
                    &frame.scope,
                    Some(frame),
                    agent,
                    path.clone(),
                    input,
                    Conversation::default(),
                )
                .map_err(|error| frame.fail(error))?;
                let worked = cx.work().await;
                let _working = frame.activity().work();
                conclude(&frame.scope, agent, &path, worked)
                    .await
                    .map_err(|error| frame.fail(error))?
            }
        };
        Ok(match &ending.error {
            Some(error) => Err(ToolError::new(error)),
            None => Ok(ending.output.clone().into()),
        })
    }
}

impl Cx {
    /// Runs the swarm that this agent stands for.
    pub(crate) async fn run_nested(&mut self) -> Result<Value, Error> {
        let step = self.next_step(Want::Named("a nested swarm"))?;
        let (site, frame) = (&step.site, &step.site.frame);
        let swarm =
            site.member().nested.clone().ok_or_else(|| Error::agent("the agent has no swarm"))?;
        let (run, objective) = (frame.scope.run.clone(), frame.input.briefing(false));
        let scope = Scope {
            run,
            swarm,
            path: site.path.child(step.number),
            objective,
            depth: step.deeper()?,
        };
        let mut driver = Driver::new(scope.into());
        loop {
            let working = frame.activity().work();
            let pauses: Arc<[String]> = match driver.drive().await {
                Halt::Answered(answer) => {
                    return Ok(match &answer[..] {
                        [(_, only)] => only.output.clone(),
                        several => several
                            .iter()
                            .map(|(agent, ending)| (agent.to_string(), ending.output.clone()))
                            .collect(),
                    });
                }
                Halt::Failed(error) => return Err(frame.fail(error)),
                Halt::Waiting(pauses, _) => pauses.into(),
            };
            drop(working);
            let _waiting = frame.activity().wait(pauses.clone());
            site.run()
                .upon_decision(|log| pauses.iter().find_map(|pause| log.decision(pause)))
                .await;
        }
    }
}
