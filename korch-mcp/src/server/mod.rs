//! Connectors as an MCP server, over stdio or Streamable HTTP.
//!
//! ```no_run
//! use korch_core::Connector;
//! use korch_mcp::server::McpServer;
//!
//! # async fn serve(weather: Connector) -> Result<(), Box<dyn std::error::Error>> {
//! McpServer::new("weather", [weather])?.serve_stdio().await?;
//! # Ok(()) }
//! ```

mod call;
mod caller;
#[cfg(feature = "server-http")]
mod cors;
mod expiring;
mod form;
#[cfg(feature = "server-http")]
mod guard;
mod handler;
#[cfg(feature = "server-http")]
mod http;
mod running_tasks;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::{fmt, io};

pub use caller::Caller;
#[cfg(feature = "server-http")]
pub use guard::{Guard, GuardLayer};
use korch_core::{Connector, DuplicateTool, Registry, async_trait};
pub use rmcp::ErrorData;
use rmcp::ServiceExt;
pub use rmcp::model::{Resource, ResourceContents, ResourceTemplate};
use rmcp::service::ServerInitializeError;
pub use running_tasks::TaskPolicy;
use serde_json::Value;
pub use tasks::{Task, TaskState, Tasks};
use tokio_util::io::InspectReader;

/// An MCP server whose tools are connectors. It is an [`rmcp::ServerHandler`], so it also runs on
/// any other rmcp transport. A clone shares the tools.
///
/// A connector's hints are its annotations, all stated, so that one with no hint is neither
/// destructive nor open-world to a client. Its failures are `isError` results with its secrets
/// masked. Its progress goes out as notifications, its questions as elicitations (or go unanswered,
/// where the client has none), and a cancelled request drops its handler.
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    name: String,
    version: String,
    instructions: Option<String>,
    tools: Registry,
    resources: Option<Arc<dyn Resources>>,
    on_hang_up: Option<Arc<dyn Fn() + Send + Sync>>,
    waiting: call::Waiting,
    task_policies: Arc<HashMap<String, TaskPolicy>>,
    running_tasks: running_tasks::RunningTasks,
    stored_tasks: Option<Arc<dyn Tasks>>,
    seal: caller::Seal,
}

/// What a server offers for reading, beside its tools.
#[async_trait]
pub trait Resources: Send + Sync + 'static {
    /// The resources that have a fixed address.
    async fn list(&self) -> Result<Vec<Resource>, ErrorData>;

    /// The patterns of further addresses.
    async fn templates(&self) -> Result<Vec<ResourceTemplate>, ErrorData> {
        Ok(Vec::new())
    }

    /// The contents at an address. For an unknown one, give [`ErrorData::resource_not_found`].
    async fn read(&self, uri: &str) -> Result<Vec<ResourceContents>, ErrorData>;

    /// Something for the person to look at, such as an MCP-UI page, to go with the result of a call
    /// that succeeded.
    async fn illustrate(&self, _tool: &str, _args: &Value) -> Option<ResourceContents> {
        None
    }

    /// The `ui://` address of the MCP App that shows this tool's results. A client that hosts apps
    /// gets what [`illustrate`](Self::illustrate) gives in the result's `_meta`, under `korch/page`.
    fn app(&self, _tool: &str) -> Option<String> {
        None
    }
}

impl McpServer {
    /// A server of this name with these tools.
    ///
    /// # Errors
    /// When two tools have one name.
    pub fn new(
        name: impl Into<String>,
        connectors: impl IntoIterator<Item = Connector>,
    ) -> Result<Self, DuplicateTool> {
        let tools = Registry::new();
        connectors.into_iter().try_for_each(|connector| tools.add(connector))?;
        Ok(Self::from_registry(name, tools))
    }

    /// A server whose tools are those that the registry has at each request.
    pub fn from_registry(name: impl Into<String>, tools: Registry) -> Self {
        Self {
            name: name.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            instructions: None,
            tools,
            resources: None,
            on_hang_up: None,
            waiting: call::Waiting::default(),
            task_policies: Arc::default(),
            running_tasks: running_tasks::RunningTasks::default(),
            stored_tasks: None,
            seal: caller::Seal::random(),
        }
    }

    /// Sets the version that clients see; korch's own by default.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.version = version.into();
        self
    }

    /// Tells clients' models how to use the server.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Offers resources.
    pub fn resources(mut self, resources: impl Resources) -> Self {
        self.resources = Some(Arc::new(resources));
        self
    }

    /// Lets the calls of this tool become tasks, which a client polls. They live in this process's
    /// memory. One that nobody asks about for an hour is stopped and forgotten.
    pub fn as_task(mut self, tool: impl Into<String>, policy: TaskPolicy) -> Self {
        Arc::make_mut(&mut self.task_policies).insert(tool.into(), policy);
        self
    }

    /// Offers tasks that are kept elsewhere, and so can outlive this process.
    pub fn tasks(mut self, tasks: impl Tasks) -> Self {
        self.stored_tasks = Some(Arc::new(tasks));
        self
    }

    /// Calls this when the client of [`serve_stdio`](Self::serve_stdio) closes the input, so that
    /// long calls can be wound up before they are dropped.
    pub fn on_hang_up(mut self, wind_up: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_hang_up = Some(Arc::new(wind_up));
        self
    }

    /// Serves one client on standard input and output, until it closes the input. Calls in flight
    /// then have five seconds to end.
    ///
    /// # Errors
    /// When the client does not speak MCP.
    pub async fn serve_stdio(self) -> io::Result<()> {
        let (input, output) = rmcp::transport::io::stdio_pipes();
        let mut on_hang_up = self.on_hang_up.clone();
        let input = InspectReader::new(input, move |read| {
            on_hang_up.take_if(|_| read.is_empty()).inspect(|wind_up| wind_up());
        });
        match self.serve((input, output)).await {
            Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("McpServer");
        fields.field("name", &self.name).field("tools", &self.tools).finish_non_exhaustive()
    }
}
