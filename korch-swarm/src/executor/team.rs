use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use korch_core::{Content, Context, Error, RunValues, Secrets, ToolSpec};
use korch_journal::store::{MemoryStore, Runs};
use korch_journal::{Digest, Edition, Path, Shape};
use serde_json::{Value, json};

use super::progress::{Progress, TaskKey};
use crate::agents::Agent;
use crate::definition::{
    AgentDefinition, AgentSpec, Capability, ContextType, Limits, Model, Permissions,
    SwarmDefinition, Unmatched,
};
use crate::graph::{Graph, Part, Task};
use crate::steps::{NoticeHandler, PauseHandler};

/// A swarm as an executor has it: its graph, and the code of its agents.
pub struct Team {
    pub(crate) definition: SwarmDefinition,
    pub(crate) members: Vec<Member>,
    pub(crate) permissions: Permissions,
    pub(crate) settings: RunSettings,
    pub(crate) unmatched: Vec<Unmatched>,
    /// Where its threads are if it has no store.
    pub(crate) memory: OnceLock<Runs>,
}

pub(crate) struct Member {
    pub agent: Arc<dyn Agent>,
    /// The swarm that it stands for.
    pub nested: Option<Arc<Team>>,
}

/// What a swarm gives each of its runs.
#[derive(Clone, Default)]
pub(crate) struct RunSettings {
    pub runs: Option<Runs>,
    pub on_pause: Option<PauseHandler>,
    pub notify: Option<NoticeHandler>,
    pub warnings: Vec<String>,
    /// Those of all its agents, nested or not.
    pub capabilities: Vec<Arc<dyn Capability>>,
    /// The types of the values that a run must be given, with their names.
    pub required: Vec<(TypeId, &'static str)>,
    pub context_types: Vec<ContextType>,
    pub check_input: Option<InputCheck>,
}

type InputCheck = fn(&Content) -> Result<(), Error>;

impl Team {
    /// The graph that a [`Progress`] of its runs is started on.
    pub fn graph(&self) -> &Graph {
        &self.definition.graph
    }

    /// The bounds of each run.
    pub fn limits(&self) -> &Limits {
        &self.definition.limits
    }

    /// What the swarm masks.
    pub fn secrets(&self) -> Secrets {
        Secrets::clone(&self.definition.registered.secrets())
    }

    /// The runs in the swarm's store, if it has one, with its secrets masked and its rules in force.
    pub fn runs(self: &Arc<Self>) -> Option<Runs> {
        self.settings.runs.as_ref().map(|runs| self.guarding(runs))
    }

    /// The runs that its threads are kept among.
    pub(crate) fn thread_runs(self: &Arc<Self>) -> Runs {
        let in_memory = || self.memory.get_or_init(|| MemoryStore::new().into());
        self.guarding(self.settings.runs.as_ref().unwrap_or_else(in_memory))
    }

    fn guarding(self: &Arc<Self>, runs: &Runs) -> Runs {
        let team = self.clone();
        let runs = runs.clone().masking(self.secrets());
        runs.checking(move |pause, decision| team.definition.gate.admit(pause, decision))
    }

    /// Checks that a run has each value that the swarm requires.
    ///
    /// # Errors
    /// `INVALID`, naming the type of one that it lacks.
    pub fn check_values(&self, values: &RunValues) -> Result<(), Error> {
        match self.settings.required.iter().find(|(kind, _)| !values.has(*kind)) {
            Some((_, name)) => Err(Error::invalid(format!(
                "the swarm requires a value of the type `{name}`, which is not stored: give it with `.with(value)`, to a resume too"
            ))),
            None => Ok(()),
        }
    }

    /// Checks that a run's context fits each type that the swarm, or one within it, reads it as.
    ///
    /// # Errors
    /// `INVALID`, naming the type.
    pub fn check_context(&self, context: &Context) -> Result<(), Error> {
        self.settings.context_types.iter().try_for_each(|kind| (kind.check)(context))
    }

    /// Checks that an objective fits the swarm's [input](crate::SwarmBuilder::input), if it has one.
    ///
    /// # Errors
    /// `INVALID`, naming the type.
    pub fn check_objective(&self, objective: &Content) -> Result<(), Error> {
        self.settings.check_input.map_or(Ok(()), |check| check(objective))
    }

    /// Checks that a new run has the labels that the swarm's capabilities need.
    ///
    /// # Errors
    /// `INVALID`, naming one that it lacks.
    pub fn check_labels(&self, labels: &BTreeMap<String, String>) -> Result<(), Error> {
        self.settings.capabilities.iter().try_for_each(|it| it.check(labels))
    }

    /// The registered tools and all others that its agents have, nested or not.
    pub fn tool_specs(&self) -> Vec<Arc<ToolSpec>> {
        let catalog = self.definition.registered.registry.catalog();
        let mut specs = Vec::from_iter(catalog.connectors().iter().map(|it| it.spec().clone()));
        for tools in self.definition.possible_tools() {
            specs.extend(tools.usable.iter().map(|tool| tool.spec.clone()));
        }
        for nested in self.members.iter().filter_map(|member| member.nested.as_ref()) {
            specs.extend(nested.tool_specs());
        }
        specs
    }

    /// The path of an agent's round.
    ///
    /// # Errors
    /// `INVALID` if the swarm has no agent at that position.
    pub fn path_of(&self, agent: usize, round: u32) -> Result<Path, Error> {
        let agent = self.definition.agents.get(agent);
        let agent = agent.ok_or_else(|| Error::invalid("the task is of another swarm"))?;
        Ok(Path::default().round(&agent.id, round))
    }

    /// The task that works under this path, if it is one of this swarm's.
    pub fn task_of(&self, path: &Path) -> Option<TaskKey> {
        let agent = *self.definition.positions.get(path.root_agent())?;
        Some((agent, path.root_item().map_or(Part::Whole, Part::Item)))
    }

    /// The agents whose outputs are the answer once nothing is left to do, each with its last round.
    pub fn answering(&self, progress: &Progress) -> Vec<(usize, u32)> {
        let schedule = progress.schedule();
        let agents = match self.definition.answer {
            Some(agent) => vec![agent],
            None => schedule.final_agents(self.graph()),
        };
        agents.into_iter().map(|agent| (agent, schedule.rounds(agent))).collect()
    }

    /// Names all that the swarm says of itself. Keys, addresses and discovered tools differ from
    /// machine to machine and are left out; what closures do cannot be seen.
    pub fn version(&self) -> Digest {
        let SwarmDefinition { agents, shape, answer, limits, .. } = &self.definition;
        let agents: Vec<_> = agents
            .iter()
            .zip(&self.members)
            .map(|(agent, member)| self.describe(agent, member))
            .collect();
        let shape = Shape { edition: None, ..Shape::clone(shape) };
        Digest::of(&(shape, agents, answer, &self.permissions, limits))
    }

    pub(crate) fn edition(&self) -> Edition {
        let agents = self.definition.agents.iter().zip(&self.members).map(|(agent, member)| {
            let AgentSpec { id, role, instructions, tools, output, .. } = &agent.spec;
            let offers = Vec::from_iter(agent.toolbox.built_in_names());
            let nested = member.nested.as_deref().map(Team::edition);
            (id, role, instructions, tools, output, offers, nested)
        });
        Edition {
            wording: Digest::of(&Vec::from_iter(agents)),
            rules: Digest::of(&self.permissions),
        }
    }

    pub(super) fn agent_of(&self, task: &Task) -> &AgentDefinition {
        &self.definition.agents[task.agent]
    }

    fn describe(
        &self,
        AgentDefinition { spec, model, .. }: &AgentDefinition,
        member: &Member,
    ) -> Vec<Value> {
        let identity = |model: &Model| json!([&model.info.provider, &model.info.name]);
        let mut parts = vec![
            json!([&spec.role, &spec.instructions]),
            json!([spec.tool_search, spec.parallel_tools]),
            json!(spec.tools),
            json!(spec.max_steps),
            json!(spec.output),
            json!(spec.on_error),
            json!(model.as_deref().map(identity)),
            json!(member.nested.as_deref().map(Team::version)),
        ];
        parts.extend(spec.code.as_ref().map(|_| json!("code")));
        if let Some(functions) = &spec.context_fns {
            let eligible =
                self.definition.models.iter().flatten().filter(|_| spec.has_model_from());
            let eligible: Value = eligible.map(|(name, model)| (name, identity(model))).collect();
            parts.push(json!([functions.instructions.is_some(), functions.tools.len(), eligible]));
        }
        parts
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Team").field("shape", &self.definition.shape).finish_non_exhaustive()
    }
}
