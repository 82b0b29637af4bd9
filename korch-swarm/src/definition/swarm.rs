//! A swarm that has been checked, as its steps read it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{ModelGateway, ModelInfo, Schema, ToolList};
use korch_journal::{Digest, ModelConfig, Shape};

use super::gate::Gate;
use super::hook::Hook;
use super::limits::Limits;
use super::registered::{PerCatalog, Registered};
use super::spec::AgentSpec;
use super::toolbox::{Listed, Toolbox, Tools};
use super::wiring::{Condition, List};
use crate::graph::Graph;

pub(crate) struct SwarmDefinition {
    pub agents: Vec<AgentDefinition>,
    pub positions: HashMap<String, usize>,
    pub graph: Graph,
    pub conditions: Vec<Option<Condition>>,
    pub shape: Arc<Shape>,
    pub answer: Option<usize>,
    pub registered: Registered,
    pub gate: Gate,
    pub hooks: Vec<Arc<dyn Hook>>,
    /// Whether one of the hooks looks at outputs.
    pub screens_outputs: bool,
    pub limits: Limits,
}

pub(crate) struct AgentDefinition {
    pub id: Arc<str>,
    pub spec: AgentSpec,
    pub model: Option<Arc<Model>>,
    pub toolbox: Arc<Toolbox>,
    pub list: Option<List>,
    pub offer: PerCatalog<Offer>,
}

pub(crate) struct Model {
    pub gateway: Arc<dyn ModelGateway>,
    pub info: ModelInfo,
}

/// An agent's tools at one moment, and the configuration that it usually has with them.
pub(crate) struct Offer {
    pub tools: Arc<Tools>,
    pub config: Arc<RequestConfig>,
}

impl SwarmDefinition {
    pub fn offer(&self, agent: usize) -> Arc<Offer> {
        let agent = &self.agents[agent];
        agent.offer.get(&self.registered.registry, |_| {
            let tools = agent.toolbox.tools(&self.registered, &self.gate);
            let config = RequestConfig::new(agent, &tools, None, agent.spec.output.as_ref(), &[]);
            Offer { tools, config }
        })
    }
}

/// The part of a model request that is not the conversation, ready to be sent and recorded.
pub(crate) struct RequestConfig {
    pub digest: Digest,
    pub recorded: Arc<ModelConfig>,
    pub system_prompt: String,
    pub tools: ToolList,
    /// About how much of a request it takes.
    pub bytes: usize,
}

impl RequestConfig {
    pub fn new(
        agent: &AgentDefinition,
        tools: &Tools,
        instructions: Option<&str>,
        output: Option<&Schema>,
        found: &[String],
    ) -> Arc<Self> {
        let listed = if found.is_empty() {
            tools.offered.clone()
        } else {
            let found = found.iter().filter_map(|name| tools.get(name)).map(|tool| &tool.spec);
            Listed::new(tools.offered.list.iter().chain(found).cloned().collect())
        };
        let mounts: BTreeSet<_> = agent.spec.tools.iter().chain(&tools.built_in_names).collect();
        let recorded = ModelConfig {
            agent: agent.id.clone(),
            model: agent.model.as_ref().map(|model| model.info.name.clone()).unwrap_or_default(),
            instructions: tools
                .secrets
                .mask(&agent.spec.system_prompt(instructions, output))
                .into(),
            tool_instructions: tools.instructions.clone(),
            mounts: mounts.into_iter().cloned().collect(),
            tools: listed.digest,
            output: output.map(|schema| tools.secrets.mask_schema(schema)),
        };
        let system_prompt = recorded.system_prompt();
        Arc::new(Self {
            digest: Digest::of(&recorded),
            bytes: listed.bytes + system_prompt.len(),
            tools: listed.list,
            recorded: recorded.into(),
            system_prompt,
        })
    }
}
