use korch_core::{Error, async_trait};
use serde_json::Value;

use super::agent::Agent;
use crate::definition::{AgentSpec, model_setters, node_setters};
use crate::steps::Cx;

/// An agent that asks its model, makes the calls that the model wants, and asks again, until the
/// model answers: a ReAct loop, bounded by [`max_steps`](Self::max_steps).
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkerAgent {
    spec: AgentSpec,
}

impl WorkerAgent {
    /// A worker with no instructions and no tools.
    pub fn new(id: impl Into<String>) -> Self {
        Self { spec: AgentSpec { answers_by_model: true, ..AgentSpec::new(id) } }
    }

    node_setters!(spec);
    model_setters!(spec);
}

#[async_trait]
impl Agent for WorkerAgent {
    fn spec(&self) -> AgentSpec {
        self.spec.clone()
    }

    async fn run(&self, cx: &mut Cx) -> Result<Value, Error> {
        loop {
            let reply = cx.think_and_call().await?;
            if !reply.calls.is_empty() {
                if cx.is_handed_over() {
                    return Ok(Value::Null);
                }
            } else if let Some(output) = cx.accept_answer(&reply)? {
                return Ok(output);
            }
        }
    }
}
