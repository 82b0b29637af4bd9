use std::sync::Arc;

use korch_core::{Error, async_trait};
use serde_json::Value;

use super::builder::SwarmBuilder;
use crate::agents::Agent;
use crate::definition::{AgentSpec, node_setters};
use crate::steps::Cx;

/// A whole swarm as one agent of another: a node, or, named in `delegates`, a tool.
///
/// Its objective is that agent's input, and its answer that agent's output. It runs on the outer
/// run's journal and budget. The outer swarm's permissions, hooks and secrets hold in it beside
/// its own, and it has the outer swarm's models where it sets none.
#[derive(Clone, Debug)]
#[must_use]
pub struct SwarmAgent {
    spec: AgentSpec,
}

impl SwarmAgent {
    /// Nests a [`Swarm`](crate::Swarm), or a builder that need not have a gateway.
    pub fn new(id: impl Into<String>, swarm: impl Into<SwarmBuilder>) -> Self {
        Self {
            spec: AgentSpec {
                nested: Some(Arc::<SwarmBuilder>::new(swarm.into())),
                ..AgentSpec::new(id)
            },
        }
    }

    node_setters!(spec);
}

#[async_trait]
impl Agent for SwarmAgent {
    fn spec(&self) -> AgentSpec {
        self.spec.clone()
    }

    async fn run(&self, cx: &mut Cx) -> Result<Value, Error> {
        cx.run_nested().await
    }
}
