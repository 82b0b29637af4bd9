//! A swarm as the tools `run` and `resume`, for an MCP client or another swarm to call.
//!
//! ```no_run
//! use korch::serve::SwarmService;
//!
//! # async fn serve(swarm: korch::Swarm) -> std::io::Result<()> {
//! SwarmService::new("review", swarm).server().serve_stdio().await
//! # }
//! ```

mod ask;
mod call;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::mcp::server::McpServer;
use crate::{Connector, Registry, Swarm};

/// The label that holds the name of the service that started a run.
const SERVED_AS: &str = "served_as";

/// Offers a swarm to callers who may start its runs, and never decide for them.
///
/// | Tool | Does |
/// | --- | --- |
/// | `run {objective}` | Starts a run, reports its progress, and returns its answer. Giving the call up cancels the run. |
/// | `resume {run_id}` | Goes on with a run that this service started, or waits for the process that does. Only a swarm with a store has it. |
///
/// A pause goes to the person behind the call, in place of any handler that the swarm has. If there
/// is none to ask, the result names the paused run, and a person decides it through the store.
#[derive(Clone, Debug)]
#[must_use]
pub struct SwarmService {
    name: String,
    swarm: Swarm,
    description: Option<String>,
    /// All that marks a run as this service's.
    labels: BTreeMap<String, String>,
    drivers: TaskTracker,
    closing: CancellationToken,
    /// Set when the client of one server has gone.
    hung_up: CancellationToken,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunArgs {
    /// What the agents are to do, with all that they need to know.
    objective: String,
}

/// Continue a paused or failed run, and get its answer. A pause needs a person's decision first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ResumeArgs {
    /// The id that an earlier result gave.
    run_id: String,
}

impl SwarmService {
    /// A service of this name, which tells its runs from the others in the store.
    pub fn new(name: impl Into<String>, swarm: Swarm) -> Self {
        let name = name.into();
        let labels = [(SERVED_AS.into(), name.clone())].into();
        let (drivers, closing, hung_up) = Default::default();
        Self { name, swarm, description: None, labels, drivers, closing, hung_up }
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

    /// The tools, with no timeout of their own.
    pub fn connectors(&self) -> Vec<Connector> {
        let description = self.description.clone().unwrap_or_else(|| {
            format!("Give the agents of `{}` an objective, and get their answer.", self.name)
        });
        let (starter, resumer) = (Arc::new(self.clone()), Arc::new(self.clone()));
        let run = Connector::with_context("run", move |cx, args: RunArgs| {
            let service = starter.clone();
            async move { service.run(&cx, args.objective).await }
        });
        let resume = Connector::with_context("resume", move |cx, args: ResumeArgs| {
            let service = resumer.clone();
            async move { service.resume(&cx, &args.run_id).await }
        });
        let tools = [Some(run.description(description)), self.swarm.runs().ok().map(|_| resume)];
        tools.into_iter().flatten().map(|tool| tool.timeout(Duration::MAX)).collect()
    }

    /// The tools as an MCP server. When its client closes standard input, that client's runs stop
    /// within a second, and can be resumed.
    pub fn server(&self) -> McpServer {
        let (tools, service) =
            (Registry::new(), Self { hung_up: CancellationToken::new(), ..self.clone() });
        // Their names differ, so neither is refused.
        service.connectors().into_iter().for_each(|tool| _ = tools.add(tool));
        McpServer::from_registry(&self.name, tools).on_hang_up(move || service.hung_up.cancel())
    }

    /// Stops the live runs so that they can be resumed. Steps in flight get a few seconds to end.
    pub async fn shutdown(&self) {
        self.closing.cancel();
        self.drivers.close();
        self.drivers.wait().await;
    }
}
