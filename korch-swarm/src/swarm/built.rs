use std::fmt;
use std::sync::Arc;

use korch_core::{Content, Error, Registry, RunId, Secrets, ToolList};
use korch_journal::store::Runs;
use korch_journal::{Path, Recording, Shape};

use super::assemble::Purpose;
use super::builder::SwarmBuilder;
use super::earlier::Earlier;
use super::launch::Launch;
use super::open::Source;
use super::supervisor::Supervisor;
use super::thread::Thread;
use crate::definition::{BuildError, Unmatched};
use crate::executor::Team;

/// Agents, their edges and their tools, checked and ready to run.
///
/// A swarm serves any number of runs at once and keeps nothing of them but its threads, if it has no store. Clones share it.
#[derive(Clone)]
pub struct Swarm {
    team: Arc<Team>,
    /// What it was made from, so that it can be made again inside another swarm.
    blueprint: Arc<SwarmBuilder>,
}

impl Swarm {
    /// Begins to describe a swarm.
    pub fn builder() -> SwarmBuilder {
        SwarmBuilder::default()
    }

    /// A new run. Await it for the [`Run`](crate::Run), or [`start`](Launch::start) it for a handle.
    pub fn run(&self, objective: impl Into<Content>) -> Launch {
        Launch::new(self.team.clone(), Source::New).objective(objective)
    }

    /// The lasting conversation of this id, which begins with its first message. An id has up to
    /// 200 bytes and no control character. It is the same thread for all who give it, so make a
    /// user's or a tenant's id part of it. A swarm with no store keeps its threads in memory.
    pub fn thread(&self, id: impl AsRef<str>) -> Thread {
        Thread::new(self.team.clone(), id.as_ref())
    }

    /// Goes on with a run of the store: after a decision, a crash or a failure. Finished steps
    /// stand, while instructions, tools, permissions and limits are this swarm's.
    pub fn resume(&self, run_id: impl Into<String>) -> Launch {
        Launch::new(self.team.clone(), Source::Resume(stored(run_id)))
    }

    /// A new run that begins with the steps of a stored one, up to and including the one of this
    /// [number](korch_journal::Step::number). No later approval carries over, and a side effect
    /// that the original made later is not made again unasked.
    pub fn fork(&self, run_id: impl Into<String>, step: usize) -> Launch {
        Launch::new(self.team.clone(), Source::Fork(stored(run_id), step))
    }

    /// Wakes the runs that can go on, such as those that sleep: `tokio::spawn(swarm.supervise().into_future())`.
    pub fn supervise(&self) -> Supervisor {
        Supervisor::new(self.team.clone())
    }

    /// The runs in the swarm's store.
    ///
    /// # Errors
    /// `INVALID` if it has no store.
    pub fn runs(&self) -> Result<Runs, Error> {
        let none = "the swarm has no store: give its builder one with `.store(..)`";
        self.team.runs().ok_or_else(|| Error::invalid(none))
    }

    /// The swarm's tools.
    pub fn registry(&self) -> &Registry {
        &self.team.definition.registered.registry
    }

    /// The registered tools that some agent mounts and no rule denies, as they are now. An agent
    /// with [`tools_from`](crate::WorkerAgent::tools_from) can mount any.
    pub fn mounted_tools(&self) -> ToolList {
        let usable = self.team.definition.possible_tools();
        let catalog = self.registry().catalog();
        let is_mounted = |name| usable.iter().any(|tools| tools.get(name).is_some());
        catalog
            .connectors()
            .iter()
            .filter(|tool| is_mounted(tool.name()))
            .map(|tool| tool.spec().clone())
            .collect()
    }

    /// The swarm's agents and edges.
    pub fn shape(&self) -> &Shape {
        &self.team.definition.shape
    }

    /// Whether the output of this conversation is sure to be in the answer: it is a round of the
    /// [`answer`](SwarmBuilder::answer) agent, or else of an agent with no edge from it.
    pub fn answers_in(&self, path: &Path) -> bool {
        let swarm = &self.team.definition;
        let answers = |agent: &usize| match swarm.answer {
            Some(answer) => answer == *agent,
            None => swarm.graph.outgoing(*agent).is_empty(),
        };
        path.is_round() && swarm.positions.get(path.root_agent()).is_some_and(answers)
    }

    /// The mounts and rules that match no tool. Each run's report warns of them.
    pub fn unmatched(&self) -> &[Unmatched] {
        &self.team.unmatched
    }

    /// What the swarm masks: the secrets of its gateways and connectors, and those it was given.
    pub fn secrets(&self) -> Secrets {
        self.team.secrets()
    }

    /// The swarm as an [executor](crate::executor) has it.
    pub fn team(&self) -> &Arc<Team> {
        &self.team
    }
}

fn stored(run_id: impl Into<String>) -> Earlier {
    Earlier::Stored(RunId::from(run_id.into()))
}

impl SwarmBuilder {
    /// Checks the swarm, and makes it.
    ///
    /// # Errors
    /// The first mistake that can be known before a run.
    pub fn build(mut self) -> Result<Swarm, BuildError> {
        Ok(Swarm { team: self.assemble(Purpose::Run)?.into(), blueprint: self.into() })
    }

    /// Runs the swarm against a recording alone: it needs no gateway, connector or store, and uses
    /// none. The run fails with `REPLAY_DIVERGED` where the swarm does anything else.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub fn replay(mut self, recording: Recording) -> Result<Launch, BuildError> {
        self.settings.runs = None;
        self.settings.on_pause = None;
        self.settings.notify = None;
        Ok(Launch::new(self.assemble(Purpose::Replay)?.into(), Source::Replay(recording)))
    }
}

impl From<Swarm> for SwarmBuilder {
    fn from(swarm: Swarm) -> Self {
        Arc::unwrap_or_clone(swarm.blueprint)
    }
}

impl fmt::Debug for Swarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swarm").field("shape", self.shape()).finish_non_exhaustive()
    }
}
