use korch_core::async_trait;
use serde_json::Value;

use super::spec::{model_setters, node_setters};
use crate::{Agent, AgentSpec, Cx, Error};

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
        let mut was_blank = false;
        loop {
            let reply = cx.think().await?;
            let blank_again = std::mem::replace(&mut was_blank, reply.is_blank()) && was_blank;
            if !reply.calls.is_empty() {
                cx.call_tools().await?;
                if cx.is_handed_over() {
                    return Ok(Value::Null);
                }
            } else if !was_blank || blank_again {
                if blank_again {
                    cx.warn("its model gave an empty reply twice");
                }
                match cx.read_output(&reply.text) {
                    Ok(output) => return Ok(output),
                    Err(why) => {
                        cx.tell(format!("That answer cannot be used: {why}. Give it again."))?
                    }
                }
            }
        }
    }
}
