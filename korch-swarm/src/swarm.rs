use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Catalog, Content, ModelGateway, ModelInfo, Registry, Secret, Secrets, ToolList};
use parking_lot::RwLock;

use crate::build::{Condition, List};
use crate::cx::{Offer, Toolbox};
use crate::journal::Shape;
use crate::permissions::Gate;
use crate::runtime::PauseHandler;
use crate::schedule::{Graph, Schedule};
use crate::{Agent, AgentSpec, Error, Hook, Launch, Limits, Runs, SwarmBuilder, Unmatched};

/// Agents, their edges and their tools, checked and ready to run.
///
/// A swarm serves any number of runs at once and keeps nothing of them. Clones share it.
#[derive(Clone)]
pub struct Swarm(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    /// What it was made from, so that it can be made again inside another swarm.
    pub blueprint: SwarmBuilder,
    pub members: Vec<Member>,
    pub positions: HashMap<String, usize>,
    pub graph: Graph,
    pub conditions: Vec<Option<Condition>>,
    pub shape: Arc<Shape>,
    pub answer: Option<usize>,
    pub registry: Registry,
    pub gate: Gate,
    pub hooks: Vec<Arc<dyn Hook>>,
    pub limits: Limits,
    pub runs: Option<Runs>,
    pub on_pause: Option<PauseHandler>,
    pub warnings: Vec<String>,
    pub unmatched: Vec<Unmatched>,
    pub known_secrets: Vec<Secret>,
    pub secrets: PerCatalog<Secrets>,
}

pub(crate) struct Member {
    pub id: Arc<str>,
    pub spec: AgentSpec,
    pub agent: Arc<dyn Agent>,
    pub model: Option<Arc<Model>>,
    pub toolbox: Arc<Toolbox>,
    pub list: Option<List>,
    pub nested: Option<Arc<Inner>>,
    offer: PerCatalog<Offer>,
}

pub(crate) struct Model {
    pub gateway: Arc<dyn ModelGateway>,
    pub info: ModelInfo,
}

/// Something that is worked out from the registry's tools, and again when they change.
pub(crate) struct PerCatalog<T>(RwLock<Option<(Arc<Catalog>, Arc<T>)>>);

impl<T> Default for PerCatalog<T> {
    fn default() -> Self {
        Self(RwLock::new(None))
    }
}

impl<T> PerCatalog<T> {
    pub fn get(&self, registry: &Registry, make: impl FnOnce(&Arc<Catalog>) -> T) -> Arc<T> {
        if let Some((_, known)) =
            self.0.read().as_ref().filter(|(catalog, _)| registry.is_current(catalog))
        {
            return known.clone();
        }
        let catalog = registry.catalog();
        let made = Arc::new(make(&catalog));
        *self.0.write() = Some((catalog, made.clone()));
        made
    }
}

impl Member {
    pub fn new(
        id: Arc<str>,
        spec: AgentSpec,
        agent: Arc<dyn Agent>,
        model: Option<Arc<Model>>,
        toolbox: Arc<Toolbox>,
        list: Option<List>,
        nested: Option<Arc<Inner>>,
    ) -> Self {
        Self { id, spec, agent, model, toolbox, list, nested, offer: PerCatalog::default() }
    }
}

impl Inner {
    pub fn secrets(&self) -> Arc<Secrets> {
        self.secrets.get(&self.registry, |catalog| {
            self.known_secrets.iter().cloned().chain(catalog.secrets()).collect()
        })
    }

    /// The agents whose outputs are the answer once a schedule has run out.
    pub fn answering(&self, schedule: &Schedule) -> Vec<usize> {
        self.answer.map_or_else(|| schedule.final_agents(&self.graph), |agent| vec![agent])
    }

    pub fn offer(&self, agent: usize) -> Arc<Offer> {
        let member = &self.members[agent];
        member.offer.get(&self.registry, |_| Offer::new(self, member))
    }
}

impl Swarm {
    /// Begins to describe a swarm.
    pub fn builder() -> SwarmBuilder {
        SwarmBuilder::default()
    }

    /// A new run. Await it for the [`Run`](crate::Run), or [`start`](Launch::start) it for a handle.
    pub fn run(&self, objective: impl Into<Content>) -> Launch {
        Launch::new(self.0.clone(), objective.into())
    }

    /// Goes on with a run of the store: after a decision, a crash or a failure. Finished steps
    /// stand, while instructions, tools, permissions and limits are this swarm's.
    pub fn resume(&self, run_id: impl Into<String>) -> Launch {
        Launch::resume(self.0.clone(), run_id.into())
    }

    /// A new run that begins with the steps of a stored one, up to and including the one of this
    /// [number](crate::journal::Step::number). No later approval carries over.
    pub fn fork(&self, run_id: impl Into<String>, step: usize) -> Launch {
        Launch::fork(self.0.clone(), run_id.into(), step)
    }

    /// The runs in the swarm's store.
    ///
    /// # Errors
    /// `INVALID` if it has no store.
    pub fn runs(&self) -> Result<Runs, Error> {
        let none =
            || Error::invalid("the swarm has no store: give its builder one with `.store(..)`");
        Ok(self.0.runs.clone().ok_or_else(none)?.masking(self.secrets()))
    }

    /// The swarm's tools.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// The registered tools that some agent mounts and no rule denies, as they are now.
    pub fn mounted_tools(&self) -> ToolList {
        let kits: HashMap<_, _> = self
            .0
            .members
            .iter()
            .map(|member| (Arc::as_ptr(&member.toolbox), &member.toolbox))
            .collect();
        let kits: Vec<_> = kits.into_values().map(|toolbox| toolbox.tools(&self.0)).collect();
        let catalog = self.0.registry.catalog();
        let mounted = catalog
            .connectors()
            .iter()
            .filter(|tool| kits.iter().any(|kit| kit.get(tool.name()).is_some()));
        mounted.map(|tool| tool.spec().clone()).collect()
    }

    /// The swarm's agents and edges.
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// The mounts and rules that match no tool. Each run's report warns of them.
    pub fn unmatched(&self) -> &[Unmatched] {
        &self.0.unmatched
    }

    /// What the swarm masks: the secrets of its gateways and connectors, and those it was given.
    pub fn secrets(&self) -> Secrets {
        Secrets::clone(&self.0.secrets())
    }
}

impl fmt::Debug for Swarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swarm").field("shape", self.shape()).finish_non_exhaustive()
    }
}
