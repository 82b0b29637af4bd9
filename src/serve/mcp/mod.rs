//! A swarm as the tools `run` and `resume`, for an MCP client or another swarm to call.
//!
//! ```no_run
//! use korch::serve::SwarmService;
//!
//! # async fn serve(swarm: korch::Swarm) -> std::io::Result<()> {
//! SwarmService::new("review", swarm).server().serve_stdio().await
//! # }
//! ```

mod args;
mod ask;
mod call;
mod live;
mod reply;
mod tasks;
#[cfg(test)]
mod tests;
mod visit;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::args::{ResumeArgs, RunArgs};
use self::call::Call;
use self::live::LiveRun;
use self::reply::CallResult;
use self::tasks::RunTasks;
use self::visit::Visit;
use crate::journal::Digest;
use crate::mcp::server::McpServer;
use crate::{CallContext, Connector, Registry, Schema, Swarm, ToolError, ToolSpec};

/// The label that holds the name of the service that started a run.
const SERVED_AS: &str = "served_as";
/// Most MCP clients give a request up after 60 seconds.
const ANSWER_WITHIN: Duration = Duration::from_secs(45);

const RUN: &str = "run";
const RESUME: &str = "Wait for a running run, or continue a paused or failed one, and get its \
    answer. A pause needs a person's decision first.";

type Refreshing = Pin<Box<dyn Future<Output = Result<Swarm, ToolError>> + Send>>;

/// Offers a swarm to callers who may start its runs, and never decide for them.
///
/// | Tool | Does |
/// | --- | --- |
/// | `run {objective, files}` | Starts a run, reports its progress, and returns its answer. Giving the call up stops the run before its next step, and it can be resumed. |
/// | `resume {run_id}` | Goes on with a run that this service started, or waits for it. Only a swarm with a store has it. |
///
/// A pause goes to the person behind the call, in place of any handler that the swarm has. If there
/// is none to ask, the result names the paused run, and a person decides it through the store.
///
/// For a client that has MCP's tasks, a `run` of a swarm with a store is a task.
#[derive(Clone)]
#[must_use]
pub struct SwarmService {
    name: String,
    description: Option<String>,
    /// All that marks a run as this service's.
    labels: BTreeMap<String, String>,
    answer_within: Duration,
    refresh: Option<Arc<dyn Fn() -> Refreshing + Send + Sync>>,
    /// Whether the callers are MCP clients, which time out and try again.
    is_served: bool,
    /// Set when the client of one server has gone.
    hung_up: CancellationToken,
    /// Whose request this clone serves, if the service tells its users apart.
    visit: Option<Visit>,
    shared: Arc<Shared>,
}

/// What the clones of a service have in common.
struct Shared {
    swarm: Mutex<Swarm>,
    /// When the last refresh succeeded. Whoever refreshes holds this.
    refreshed: tokio::sync::Mutex<Option<Instant>>,
    live: Mutex<HashMap<String, LiveRun>>,
    /// The runs whose first call was given up, and when, by their user and arguments.
    given_up: Mutex<HashMap<Digest, (String, Instant)>>,
    drivers: TaskTracker,
    closing: CancellationToken,
}

impl SwarmService {
    /// A service of this name, which tells its runs from the others in the store.
    pub fn new(name: impl Into<String>, swarm: Swarm) -> Self {
        let name = name.into();
        let labels = [(SERVED_AS.into(), name.clone())].into();
        let (refreshed, live, given_up, drivers, closing) = Default::default();
        let shared = Shared { swarm: swarm.into(), refreshed, live, given_up, drivers, closing };
        Self {
            name,
            description: None,
            labels,
            answer_within: ANSWER_WITHIN,
            refresh: None,
            is_served: false,
            hung_up: CancellationToken::new(),
            visit: None,
            shared: Arc::new(shared),
        }
    }

    /// Tells the calling model what the swarm is for.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Gives each run a [label](crate::Launch::label). `resume` takes only runs that have it.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Sets how long a client of [`server`](Self::server) waits before it is told that the run is
    /// `running`, and to call `resume`; 45 seconds by default.
    pub fn answer_within(self, limit: Duration) -> Self {
        Self { answer_within: limit, ..self }
    }

    /// Asks this function for the swarm before a run starts or resumes, such as to try a server
    /// again that was down. The swarm must have the same store. A failure is the call's error.
    pub fn refresh<F>(self, refresh: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Swarm, ToolError>> + Send + 'static,
    {
        Self { refresh: Some(Arc::new(move || Box::pin(refresh()))), ..self }
    }

    /// The tools, with no timeout of their own. A call waits until its run comes to rest.
    pub fn connectors(&self) -> Vec<Connector> {
        let description = self.description.clone().unwrap_or_else(|| {
            format!("Give the agents of `{}` an objective, and get their answer.", self.name)
        });
        let run = self.tool(RUN, &description, |service, cx, args: RunArgs| async move {
            Call::new(&service, &cx).run(args).await
        });
        let resume = self.tool("resume", RESUME, |service, cx, args: ResumeArgs| async move {
            Call::new(&service, &cx).resume(&args.run_id).await
        });
        [Some(run), self.is_stored().then_some(resume)].into_iter().flatten().collect()
    }

    fn tool<A, F>(
        &self,
        name: &str,
        description: &str,
        call: fn(Self, CallContext, A) -> F,
    ) -> Connector
    where
        A: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output = CallResult> + Send + 'static,
    {
        let mut spec = ToolSpec::new(name, description, Schema::of::<A>());
        // An answer may repeat what the swarm has read, and a refresh may bring it any tool.
        let reads_outside =
            self.swarm().mounted_tools().iter().any(|it| it.hints.open_world == Some(true));
        spec.hints.open_world = (reads_outside || self.refresh.is_some()).then_some(true);
        let service = self.clone();
        let tool = Connector::from_spec(spec, move |cx, args| {
            let service = service.visited_by(cx.get());
            let work = serde_json::from_value(args).map(|args| call(service, cx, args));
            async move { work?.await }
        });
        tool.timeout(Duration::MAX)
    }

    /// The tools as an MCP server. When its client closes standard input, that client's runs stop
    /// within a second, and can be resumed.
    pub fn server(&self) -> McpServer {
        let service = Self { is_served: true, hung_up: CancellationToken::new(), ..self.clone() };
        let tools = Registry::new();
        // Their names differ, so neither is refused.
        service.connectors().into_iter().for_each(|tool| _ = tools.add(tool));
        let server = McpServer::from_registry(&self.name, tools);
        let server =
            if self.is_stored() { server.tasks(RunTasks(service.clone())) } else { server };
        server.on_hang_up(move || service.hung_up.cancel())
    }

    /// Stops the live runs so that they can be resumed. Steps in flight get a few seconds to end.
    pub async fn shutdown(&self) {
        self.shared.closing.cancel();
        self.shared.drivers.close();
        self.shared.drivers.wait().await;
    }

    fn swarm(&self) -> Swarm {
        self.shared.swarm.lock().clone()
    }

    fn is_stored(&self) -> bool {
        self.swarm().runs().is_ok()
    }

    fn is_stopping(&self) -> bool {
        self.shared.closing.is_cancelled() || self.hung_up.is_cancelled()
    }

    /// Calls that come while a refresh is under way share its swarm.
    fn start_refresh(&self) -> Option<JoinHandle<Result<(), ToolError>>> {
        let (refresh, shared, asked) = (self.refresh.clone()?, self.shared.clone(), Instant::now());
        let refreshing = async move {
            let mut refreshed = shared.refreshed.lock().await;
            if refreshed.is_none_or(|at| at <= asked) {
                let swarm = refresh().await?;
                (*shared.swarm.lock(), *refreshed) = (swarm, Some(Instant::now()));
            }
            Ok(())
        };
        let closing = self.shared.closing.clone();
        Some(tokio::spawn(async move {
            let closed = || Err(ToolError::new("the service is shutting down"));
            closing.run_until_cancelled(refreshing).await.unwrap_or_else(closed)
        }))
    }
}

impl fmt::Debug for SwarmService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SwarmService").field("name", &self.name).finish_non_exhaustive()
    }
}
