//! A swarm that has been checked, as its steps read it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Context, Error, ModelGateway, ModelInfo, Schema, ToolList};
use korch_journal::{Client, Digest, ModelConfig, Shape};

use super::context_fn::{ContextFn, ContextFns};
use super::gate::Gate;
use super::hook::Hook;
use super::limits::Limits;
use super::registered::{PerCatalog, Registered};
use super::spec::{AgentSpec, paragraphs};
use super::toolbox::{Shown, Toolbox, Tools};
use super::wiring::{Condition, List};
use crate::graph::Graph;
use crate::search::Embedder;

pub(crate) struct SwarmDefinition {
    pub agents: Vec<AgentDefinition>,
    pub positions: HashMap<String, usize>,
    pub graph: Graph,
    pub conditions: Vec<Option<Condition>>,
    pub shape: Arc<Shape>,
    pub answer: Option<usize>,
    /// The models that have names; `None` in a replay that was given none.
    pub models: Option<BTreeMap<String, Arc<Model>>>,
    pub embedder: Option<Arc<Embedder>>,
    /// The folder for the vectors of its tools.
    pub cache: Option<PathBuf>,
    pub registered: Registered,
    pub gate: Gate,
    pub hooks: Vec<Arc<dyn Hook>>,
    /// In a replay, the hooks that are held against the recording.
    pub replayed_hooks: Option<Vec<Arc<dyn Hook>>>,
    /// Whether one of the hooks looks at calls before they run.
    pub screens_calls: bool,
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
    /// `None` if this is the agent's offer in every run.
    pub choices: Option<Arc<Choices>>,
}

/// What an agent's functions have made of one run's context, with what its client has brought.
pub(crate) struct Choices {
    instructions: Option<String>,
    model: Option<Arc<Model>>,
    toolbox: Arc<Toolbox>,
}

impl AgentDefinition {
    pub fn model<'a>(&'a self, choices: Option<&'a Choices>) -> Option<&'a Model> {
        choices.map_or(&self.model, |it| &it.model).as_deref()
    }
}

impl SwarmDefinition {
    /// Calls the agent's functions, if it has any, and adds what the client has brought.
    pub fn choose(
        &self,
        agent: usize,
        context: &Context,
        client: Option<&Arc<Client>>,
    ) -> Result<Option<Arc<Choices>>, Error> {
        let agent = &self.agents[agent];
        let mut choices = match (&agent.spec.context_fns, client) {
            (None, None) => return Ok(None),
            (None, Some(_)) => Choices {
                instructions: None,
                model: agent.model.clone(),
                toolbox: agent.toolbox.clone(),
            },
            (Some(functions), _) => self
                .choices(agent, functions, context)
                .map_err(|why| Error::agent(format!("agent `{}`: {why}", agent.id)))?,
        };
        if let Some(client) = client {
            choices.toolbox = choices.toolbox.with_client(client);
        }
        Ok(Some(choices.into()))
    }

    fn choices(
        &self,
        agent: &AgentDefinition,
        functions: &ContextFns,
        context: &Context,
    ) -> Result<Choices, String> {
        let instructions = match &functions.instructions {
            Some(function) => {
                let more = function.call("instructions_from", context)?;
                Some(paragraphs([agent.spec.instructions.as_str(), &more]))
            }
            None => None,
        };
        let model = match &functions.model {
            Some(function) => self.chosen_model(function, context)?,
            None => agent.model.clone(),
        };
        let toolbox = agent.toolbox.extended(functions.mounts(context)?);
        let toolbox = toolbox.map_err(|why| format!("from `tools_from`, {why}"))?;
        Ok(Choices { instructions, model, toolbox })
    }

    fn chosen_model(
        &self,
        function: &ContextFn<String>,
        context: &Context,
    ) -> Result<Option<Arc<Model>>, String> {
        let name = function.call("model_from", context)?;
        let Some(models) = &self.models else { return Ok(None) };
        let unknown =
            || format!("`model_from` names the model `{name}`, which the swarm does not have");
        models.get(&name).cloned().map(Some).ok_or_else(unknown)
    }

    pub fn offer(&self, agent: usize, choices: Option<Arc<Choices>>) -> Arc<Offer> {
        let agent = &self.agents[agent];
        let make = |choices: Option<Arc<Choices>>| {
            let toolbox = choices.as_ref().map_or(&agent.toolbox, |it| &it.toolbox);
            let tools = toolbox.tools(&self.registered, &self.gate);
            let output = agent.spec.output.as_ref();
            let config =
                RequestConfig::new(agent, choices.as_deref(), &tools, None, "", output, &[]);
            Offer { tools, config, choices }
        };
        match choices {
            Some(_) => make(choices).into(),
            None => agent.offer.get(&self.registered.registry, |_| make(None)),
        }
    }

    /// All the tools that the agents can have in any run.
    pub fn possible_tools(&self) -> Vec<Arc<Tools>> {
        let widest = |agent: &AgentDefinition| {
            let any = agent.spec.has_tools_from().then(|| "*".to_owned());
            agent.toolbox.extended(any.into_iter().collect()).ok()
        };
        let toolboxes: HashMap<_, _> =
            self.agents.iter().filter_map(widest).map(|it| (Arc::as_ptr(&it), it)).collect();
        toolboxes.into_values().map(|it| it.tools(&self.registered, &self.gate)).collect()
    }
}

/// The part of a model request that is not the conversation, ready to be sent and recorded.
pub(crate) struct RequestConfig {
    pub digest: Digest,
    pub recorded: Arc<ModelConfig>,
    pub system_prompt: String,
    pub tools: ToolList,
    /// The tools that are declared to its scripts.
    pub declared: Option<ToolList>,
    /// About how much of a request it takes.
    pub bytes: usize,
}

impl RequestConfig {
    pub fn new(
        agent: &AgentDefinition,
        choices: Option<&Choices>,
        tools: &Tools,
        instructions: Option<&str>,
        brief: &str,
        output: Option<&Schema>,
        found: &[String],
    ) -> Arc<Self> {
        let Shown { listed, declared, declarations } = tools.shown(found);
        let instructions = instructions.or_else(|| choices?.instructions.as_deref());
        let parts =
            [&tools.instructions, brief, &declarations].into_iter().filter(|it| !it.is_empty());
        let recorded = ModelConfig {
            agent: agent.id.clone(),
            model: agent.model(choices).map(|model| model.info.name.clone()).unwrap_or_default(),
            instructions: tools
                .secrets
                .mask(&agent.spec.system_prompt(instructions, output))
                .into(),
            tool_instructions: parts.collect::<Vec<_>>().join("\n\n"),
            mounts: tools.mounts.clone(),
            tools: listed.digest,
            declared: declared.as_ref().map(|it| it.digest),
            output: output.map(|schema| tools.secrets.mask_schema(schema)),
        };
        let system_prompt = recorded.system_prompt();
        Arc::new(Self {
            digest: Digest::of(&recorded),
            bytes: listed.bytes + system_prompt.len(),
            tools: listed.list,
            declared: declared.map(|it| it.list),
            recorded: recorded.into(),
            system_prompt,
        })
    }
}
