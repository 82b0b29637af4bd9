//! A file's agents, edges, rules and limits: what needs no model, server or variable.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::models::Gateways;
use super::{FileError, SwarmFile};
use crate::journal::Shape;
use crate::{
    BuildError, Launch, ModelGateway, Place, Recording, ScriptedGateway, Swarm, SwarmBuilder,
    WorkerAgent,
};

impl SwarmFile {
    /// The swarm without its models and servers: to be replayed, or given fakes in a test.
    pub fn builder(&self) -> SwarmBuilder {
        let swarm = Swarm::builder().permissions(self.permissions.clone()).limits(self.limits);
        let swarm = self.answer.iter().fold(swarm, SwarmBuilder::answer);
        let knowledge = self.knowledge();
        let agents = self.agents.iter().map(|entry| {
            let known = knowledge.get(entry.knowledge.as_slice()).cloned();
            let agent = self.with_skills(entry.clone().into(), entry);
            known.into_iter().fold(agent, WorkerAgent::capability)
        });
        self.edges.iter().fold(agents.fold(swarm, SwarmBuilder::add), |swarm, edge| {
            match edge.when.clone() {
                Some(fields) => swarm.edge_when(&edge.from, &edge.to, Value::Object(fields)),
                None => swarm.edge(&edge.from, &edge.to),
            }
        })
    }

    pub(super) fn builder_with(&self, gateways: &Gateways) -> SwarmBuilder {
        let default = self.model.as_ref().and_then(|name| gateways.get(name)).cloned();
        let swarm = default.into_iter().fold(self.builder(), SwarmBuilder::gateway);
        gateways.iter().fold(swarm, |swarm, (name, gateway)| swarm.model(name, gateway.clone()))
    }

    /// Checks all that needs no server, key or variable, and gives the agents and edges.
    ///
    /// # Errors
    /// The first mistake, with its line.
    pub fn check(&self) -> Result<Shape, FileError> {
        let names: BTreeSet<_> = self.models_in_use().chain(self.model.as_deref()).collect();
        let stand_in: Arc<dyn ModelGateway> = Arc::new(ScriptedGateway::new());
        let mut gateways = Gateways::new();
        for name in names {
            if !self.models.contains_key(name) {
                drop(self.model_by_provider(name)?);
            }
            gateways.insert(name.into(), stand_in.clone());
        }
        self.check_skills()?;
        self.check_outside_text()?;
        // Prices may come from variables.
        let mut limits = self.limits;
        limits.max_cost_usd.take_if(|dollars| *dollars > 0.0);
        // No server runs, so any rule may be for one of their tools.
        let swarm = self.builder_with(&gateways).limits(limits).unavailable(|_| true).build();
        Ok(swarm.map_err(|error| self.locate(&error))?.shape().clone())
    }

    /// Runs the swarm against a recording alone, with no model, server, key or variable.
    ///
    /// # Errors
    /// The first mistake in the swarm, or a folder of skills that cannot be read, with its line.
    pub fn replay(&self, recording: Recording) -> Result<Launch, FileError> {
        self.check_skills()?;
        self.builder().replay(recording).map_err(|error| self.locate(&error))
    }

    /// Finds the line of a mistake that a builder from this file has reported.
    pub fn locate(&self, error: &BuildError) -> FileError {
        let at = |keys: &[&str]| self.source.mistake(keys, &error.message);
        match error.place {
            Place::Agent(agent, key) => at(&["agents", &agent.to_string(), key]),
            Place::Edge(edge) => at(&["edges", &edge.to_string()]),
            Place::Answer => at(&["answer"]),
            Place::Limit(key) => at(&["limits", key]),
            Place::Permissions => at(&["permissions"]),
            Place::Rule(list, rule) => at(&["permissions", list, &rule.to_string()]),
            Place::Tools => at(&["mcp_servers"]),
            _ => at(&["agents"]),
        }
    }
}
