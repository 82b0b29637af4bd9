mod assemble;
mod error;
mod wiring;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use error::{BuildError, Place, Unmatched};
use futures::FutureExt;
use korch_core::{
    CallContext, Connector, Content, ErrorCode, ModelGateway, Registry, Secret, Toolset,
};
use serde_json::Value;
pub(crate) use wiring::{Condition, List};

use crate::hook::Single;
use crate::runtime::{PauseHandler, pause_handler};
use crate::{
    Agent, AgentSpec, CallView, Decision, Error, Hook, HookResult, Launch, Limits, OutputView,
    Pause, Permissions, Prompt, Recording, Report, RequestView, ResultView, Rule, Run, Runs, Swarm,
};

/// Describes a [`Swarm`]. Nothing is checked until [`build`](Self::build).
#[derive(Clone, Default)]
#[must_use]
pub struct SwarmBuilder {
    agents: Vec<(AgentSpec, Arc<dyn Agent>)>,
    edges: Vec<(String, String, Option<Condition>)>,
    answer: Option<String>,
    gateway: Option<Arc<dyn ModelGateway>>,
    models: BTreeMap<String, Arc<dyn ModelGateway>>,
    registry: Option<Registry>,
    unregistered: Vec<Tools>,
    permissions: Permissions,
    hooks: Vec<Arc<dyn Hook>>,
    secrets: Vec<Secret>,
    limits: Limits,
    runs: Option<Runs>,
    on_pause: Option<PauseHandler>,
    warnings: Vec<String>,
}

#[derive(Clone)]
enum Tools {
    One(Connector),
    Set(Arc<dyn Toolset>),
}

macro_rules! rule_setters {
    ($($(#[$doc:meta])* $kind:ident)*) => {$(
        $(#[$doc])*
        pub fn $kind(mut self, rules: impl IntoIterator<Item = impl Into<Rule>>) -> Self {
            self.permissions.$kind.extend(rules.into_iter().map(Into::into));
            self
        }
    )*};
}

macro_rules! hook_setters {
    ($($(#[$doc:meta])* $method:ident($view:ty) -> $part:ty;)*) => {$(
        $(#[$doc])*
        pub fn $method<F>(self, hook: impl Fn($view) -> F + Send + Sync + 'static) -> Self
        where
            F: Future<Output = HookResult<$part>> + Send + 'static,
        {
            self.hook(Single::<$view>(Box::new(move |view| hook(view).boxed())))
        }
    )*};
}

impl SwarmBuilder {
    pub(crate) fn rules(&self) -> &Permissions {
        &self.permissions
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Sets the model of the agents that name none.
    pub fn gateway(self, gateway: impl ModelGateway) -> Self {
        Self { gateway: Some(Arc::new(gateway)), ..self }
    }

    /// Adds a model that agents can name.
    pub fn model(self, name: impl Into<String>, gateway: impl ModelGateway) -> Self {
        self.with(|swarm| _ = swarm.models.insert(name.into(), Arc::new(gateway)))
    }

    /// Registers a tool. An agent can call it once it mounts it.
    pub fn connector(self, connector: Connector) -> Self {
        self.connectors([connector])
    }

    /// Registers tools.
    pub fn connectors(self, connectors: impl IntoIterator<Item = Connector>) -> Self {
        self.with(|swarm| swarm.unregistered.extend(connectors.into_iter().map(Tools::One)))
    }

    /// Registers a set of tools, and follows its changes from each next model call.
    pub fn toolset(self, toolset: impl Toolset) -> Self {
        self.with(|swarm| swarm.unregistered.push(Tools::Set(Arc::new(toolset))))
    }

    /// Uses a registry that other swarms may share. The builder's own tools are added to it.
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry: Some(registry), ..self }
    }

    /// Declares an agent. The order of declaration orders inputs and answers.
    #[expect(clippy::should_implement_trait, reason = "a builder's `add` is no arithmetic")]
    pub fn add(self, agent: impl Agent) -> Self {
        self.with(|swarm| swarm.agents.push((agent.spec(), Arc::new(agent))))
    }

    /// Gives one agent's output to another, which starts once all its incoming edges are settled.
    pub fn edge(self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.with(|swarm| swarm.edges.push((from.into(), to.into(), None)))
    }

    /// An edge that fires only if the output has these fields, given as a JSON object. One that
    /// leads back on a cycle makes a loop.
    pub fn edge_when(self, from: impl Into<String>, to: impl Into<String>, fields: Value) -> Self {
        self.with(|swarm| {
            swarm.edges.push((from.into(), to.into(), Some(Condition::Fields(fields))))
        })
    }

    /// As [`edge_when`](Self::edge_when), with a function of the output as the condition.
    pub fn edge_if(
        self,
        from: impl Into<String>,
        to: impl Into<String>,
        condition: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        let condition = Some(Condition::Closure(Arc::new(condition)));
        self.with(|swarm| swarm.edges.push((from.into(), to.into(), condition)))
    }

    /// Names the agent whose output is the answer. By default it is those that ran and passed
    /// their output to nobody.
    pub fn answer(self, agent: impl Into<String>) -> Self {
        Self { answer: Some(agent.into()), ..self }
    }

    /// Sets the bounds of each run.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Adds permission rules.
    pub fn permissions(self, permissions: Permissions) -> Self {
        self.with(|swarm| swarm.permissions.extend(permissions))
    }

    rule_setters! {
        /// Adds rules for calls that never run.
        deny
        /// Adds rules for calls that wait for a person's approval.
        ask
        /// Adds rules for calls that run unasked even if their tool is destructive.
        allow
        /// Adds rules for calls whose result a person sees before the model does.
        review
    }

    /// Adds a hook.
    pub fn hook(self, hook: impl Hook) -> Self {
        self.with(|swarm| swarm.hooks.push(Arc::new(hook)))
    }

    hook_setters! {
        /// Adds a closure as [`Hook::before_model`].
        before_model(RequestView) -> Prompt;
        /// Adds a closure as [`Hook::before_call`].
        before_call(CallView) -> Value;
        /// Adds a closure as [`Hook::after_call`].
        after_call(ResultView) -> Content;
        /// Adds a closure as [`Hook::after_agent`].
        after_agent(OutputView) -> Value;
    }

    /// Decides pauses in this process, while the run stays live. The handler returns a
    /// [`Decision`], or an `Option` of one, where `None` leaves the pause for later.
    pub fn on_pause<F>(
        self,
        handler: impl Fn(CallContext, Pause) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<Option<Decision>>> + Send + 'static,
    {
        Self { on_pause: Some(pause_handler(handler)), ..self }
    }

    /// Keeps the runs in a [`Store`](crate::Store), so that any process can resume them.
    /// With none, a run's journal belongs to its [`Run`].
    pub fn store(self, store: impl Into<Runs>) -> Self {
        Self { runs: Some(store.into()), ..self }
    }

    /// Masks a secret, beside those that the gateways and connectors know.
    pub fn secret(self, secret: impl Into<Secret>) -> Self {
        self.with(|swarm| swarm.secrets.push(secret.into()))
    }

    /// Adds a warning to the report of each run, such as of a server that was skipped.
    pub fn warning(self, warning: impl Into<String>) -> Self {
        self.with(|swarm| swarm.warnings.push(warning.into()))
    }

    /// Checks the swarm, and makes it.
    ///
    /// # Errors
    /// The first mistake that can be known before a run.
    pub fn build(self) -> Result<Swarm, BuildError> {
        self.assemble(assemble::Purpose::Run).map(Swarm)
    }

    /// Runs the swarm against a recording alone: it needs no gateway, connector or store, and uses
    /// none. The run fails with `REPLAY_DIVERGED` where the swarm does anything else.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub fn replay(self, recording: Recording) -> Result<Launch, BuildError> {
        let swarm =
            Self { runs: None, on_pause: None, ..self }.assemble(assemble::Purpose::Replay)?;
        Ok(Launch::replay(swarm, recording))
    }

    /// A whole offline test: replays the export in this file, and returns the replayed run.
    ///
    /// # Errors
    /// `REPLAY_DIVERGED`, showing the difference, unless it goes and ends as the recorded one did.
    pub async fn check_replay(self, export: impl AsRef<std::path::Path>) -> Result<Run, Error> {
        let recording = Recording::from_file(export)?;
        let recorded = recording.report();
        let run = self.replay(recording)?.await?;
        // The replay itself fails on another step, output or answer, but not on another way to stop.
        let end = |report: &Report| (report.status, report.error.as_ref().map(|error| error.code));
        let show = |report: &Report| match &report.error {
            Some(error) => format!("{} ({error})", report.status),
            None => report.status.to_string(),
        };
        match run.error() {
            Some(error) if error.code == ErrorCode::ReplayDiverged => Err(error.clone()),
            _ if end(&recorded) == end(run.report()) => Ok(run),
            _ => {
                let (then, now) = (show(&recorded), show(run.report()));
                let why = format!("the run ends otherwise than recorded:\n-{then}\n+{now}");
                Err(Error::new(ErrorCode::ReplayDiverged, why))
            }
        }
    }
}

impl From<Swarm> for SwarmBuilder {
    fn from(swarm: Swarm) -> Self {
        swarm.0.blueprint.clone()
    }
}

impl fmt::Debug for SwarmBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agents: Vec<_> = self.agents.iter().map(|(spec, _)| &spec.id).collect();
        f.debug_struct("SwarmBuilder").field("agents", &agents).finish_non_exhaustive()
    }
}
