use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use korch_core::{
    CallContext, Connector, Content, EmbeddingGateway, ModelGateway, Registry, Secret, ToolError,
    Toolset,
};
use korch_journal::store::Runs;
use korch_journal::{Handled, Pause};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::agents::Agent;
use crate::definition::{
    AgentSpec, CallView, ClosureHook, Condition, ContextType, Edge, Hook, HookResult, Limits,
    OutputView, Permissions, Prompt, RequestView, ResultView, Rule,
};
use crate::executor::RunSettings;
use crate::search::Embedder;
use crate::steps::{parse_input, pause_handler};

type NameTest = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// Describes a [`Swarm`](crate::Swarm). Nothing is checked until [`build`](Self::build).
#[derive(Clone, Default)]
#[must_use]
pub struct SwarmBuilder {
    pub(super) agents: Vec<(AgentSpec, Arc<dyn Agent>)>,
    pub(super) edges: Vec<Edge>,
    pub(super) answer: Option<String>,
    pub(super) gateway: Option<Arc<dyn ModelGateway>>,
    pub(super) models: BTreeMap<String, Arc<dyn ModelGateway>>,
    pub(super) embedder: Option<Arc<Embedder>>,
    pub(super) cache: Option<PathBuf>,
    pub(super) registry: Option<Registry>,
    pub(super) unregistered: Vec<Unregistered>,
    pub(super) unavailable: Vec<NameTest>,
    pub(super) permissions: Permissions,
    pub(super) hooks: Vec<Arc<dyn Hook>>,
    pub(super) skips_hooks: bool,
    pub(super) secrets: Vec<Secret>,
    pub(super) limits: Limits,
    pub(super) settings: RunSettings,
}

#[derive(Clone)]
pub(super) enum Unregistered {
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
            self.hook(ClosureHook::<$view>(Box::new(move |view| hook(view).boxed())))
        }
    )*};
}

impl SwarmBuilder {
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

    /// Has every [search](crate::search) go by meaning as well as by words.
    pub fn embeddings(self, gateway: impl EmbeddingGateway) -> Self {
        Self { embedder: Some(Arc::new(Embedder::new(gateway))), ..self }
    }

    /// Keeps the vectors of the tools in this folder, so that the next process need not ask for them.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Registers a tool. An agent can call it once it mounts it.
    pub fn connector(self, connector: Connector) -> Self {
        self.connectors([connector])
    }

    /// Registers tools.
    pub fn connectors(self, connectors: impl IntoIterator<Item = Connector>) -> Self {
        self.with(|swarm| swarm.unregistered.extend(connectors.into_iter().map(Unregistered::One)))
    }

    /// Registers a set of tools, and follows its changes from each next model call.
    pub fn toolset(self, toolset: impl Toolset) -> Self {
        self.with(|swarm| swarm.unregistered.push(Unregistered::Set(Arc::new(toolset))))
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
        self.link(from.into(), to.into(), None)
    }

    fn link(self, from: String, to: String, condition: Option<Condition>) -> Self {
        self.with(|swarm| swarm.edges.push(Edge { from, to, condition }))
    }

    /// An edge that fires only if the output has these fields, given as a JSON object. One that
    /// leads back on a cycle makes a loop.
    pub fn edge_when(self, from: impl Into<String>, to: impl Into<String>, fields: Value) -> Self {
        self.link(from.into(), to.into(), Some(Condition::Fields(fields)))
    }

    /// As [`edge_when`](Self::edge_when), with a function of the output as the condition.
    pub fn edge_if(
        self,
        from: impl Into<String>,
        to: impl Into<String>,
        condition: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.link(from.into(), to.into(), Some(Condition::Closure(Arc::new(condition))))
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
        /// Adds rules for calls that run unasked even if their tool is destructive, or outside text has been read.
        allow
        /// Adds rules for calls whose result a person sees before the model does.
        review
        /// Adds rules for calls whose result may show private keys and tokens.
        reveal
        /// Adds rules for calls whose result does not count as outside text.
        trust
    }

    /// Adds a hook.
    pub fn hook(self, hook: impl Hook) -> Self {
        self.with(|swarm| swarm.hooks.push(Arc::new(hook)))
    }

    /// With `false` a replay runs no hook, and takes what was recorded of them on trust. That is for
    /// hooks that go online, or read the clock.
    pub fn replay_hooks(self, replay: bool) -> Self {
        Self { skips_hooks: !replay, ..self }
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
    /// [`Decision`](korch_journal::Decision), maybe with [who made it](korch_journal::Decision::by), or an
    /// `Option` of one, where `None` leaves the pause for later. It gets the pauses that need a person.
    pub fn on_pause<F>(
        self,
        handler: impl Fn(CallContext, Pause) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<Handled>> + Send + 'static,
    {
        self.with(|swarm| swarm.settings.on_pause = Some(pause_handler(handler)))
    }

    /// Tells people that something waits for them. It is called at least once for each pause that
    /// needs a person, unless the handler decides that within a second. If it fails or takes over 10
    /// seconds, the report warns, and the run is due again so that a
    /// [supervisor](crate::Swarm::supervise) repeats it.
    pub fn notify<F>(self, tell: impl Fn(CallContext, Pause) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        self.with(|swarm| {
            swarm.settings.notify = Some(Arc::new(move |call, pause| tell(call, pause).boxed()))
        })
    }

    /// Keeps the runs in a [`Store`](korch_journal::store::Store), so that any process can resume them.
    /// With none, a run's journal belongs to its [`Run`](crate::Run).
    pub fn store(self, store: impl Into<Runs>) -> Self {
        self.with(|swarm| swarm.settings.runs = Some(store.into()))
    }

    /// Masks a secret, beside those that the gateways and connectors know.
    pub fn secret(self, secret: impl Into<Secret>) -> Self {
        self.with(|swarm| swarm.secrets.push(secret.into()))
    }

    /// Adds a warning to the report of each run, such as of a server that was skipped.
    pub fn warning(self, warning: impl Into<String>) -> Self {
        self.with(|swarm| swarm.settings.warnings.push(warning.into()))
    }

    /// Says that tools are missing for now, such as a skipped server's. A rule whose name or glob
    /// `could_match` them is then not taken for a mistyped one.
    pub fn unavailable(self, could_match: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.with(|swarm| swarm.unavailable.push(Arc::new(could_match)))
    }

    /// Refuses to start, resume or fork a run that was not given a value of this type with
    /// [`with`](crate::Launch::with). Such values are not stored, so a resume can easily lack one.
    pub fn requires<T: Send + Sync + 'static>(self) -> Self {
        self.with(|swarm| swarm.settings.required.push((TypeId::of::<T>(), type_name::<T>())))
    }

    /// Refuses a run whose [context](crate::Launch::context) does not fit this type, as for one that
    /// tools or hooks read. The types that agents' functions of the context take are checked anyway.
    pub fn requires_context<T: DeserializeOwned + 'static>(self) -> Self {
        self.with(|swarm| swarm.settings.context_types.push(ContextType::of::<T>()))
    }

    /// Refuses to start a run whose objective is not JSON of this type. Give it as
    /// [`Json(value)`](korch_core::Json), and read it with [`Input::parse`](crate::Input::parse).
    pub fn input<T: DeserializeOwned>(self) -> Self {
        self.with(|swarm| swarm.settings.check_input = Some(|it| parse_input::<T>(it).map(drop)))
    }
}

impl fmt::Debug for SwarmBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agents: Vec<_> = self.agents.iter().map(|(spec, _)| &spec.id).collect();
        f.debug_struct("SwarmBuilder").field("agents", &agents).finish_non_exhaustive()
    }
}
