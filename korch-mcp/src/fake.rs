use std::future::ready;
use std::sync::Arc;

use korch_core::{CallContext, Connector, Content, ToolError, ToolOutput, ToolSpec, async_trait};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{McpError, McpErrorKind, McpSession, Resource, hints};

/// A server for tests, with no process and no network. Clones share its tools and what it was
/// asked, so keep one to assert on, or to add a tool while it is in use.
///
/// Its tools keep the meaning of a native connector's hints, so one with none runs unasked.
///
/// ```
/// use korch_mcp::{FakeSession, McpServerConfig};
/// use serde_json::json;
///
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let fake = FakeSession::new().tool("weather", "sunny in Austin");
/// let tools = fake.client().discover(&McpServerConfig::stdio("sky", "weather-mcp")).await;
///
/// assert_eq!(tools[0].call(json!({"city": "Austin"})).await, Ok("sunny in Austin".into()));
/// assert_eq!(fake.calls(), [("weather".to_owned(), json!({"city": "Austin"}))]);
/// # });
/// ```
#[derive(Clone, Debug, Default)]
pub struct FakeSession {
    state: Arc<Mutex<State>>,
    changes: watch::Sender<u64>,
}

#[derive(Debug, Default)]
struct State {
    tools: Vec<Connector>,
    resources: Vec<(String, Content)>,
    instructions: Option<String>,
    calls: Vec<(String, Value)>,
    closed: bool,
}

impl FakeSession {
    /// A server with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool that takes any arguments and always gives this result.
    pub fn tool(self, name: impl Into<String>, result: impl Into<ToolOutput>) -> Self {
        self.fixed(name.into(), Ok(result.into()))
    }

    /// Adds a tool that always fails with this message.
    pub fn failing_tool(self, name: impl Into<String>, message: impl Into<String>) -> Self {
        self.fixed(name.into(), Err(ToolError::new(message.into())))
    }

    fn fixed(self, name: String, end: Result<ToolOutput, ToolError>) -> Self {
        let spec = ToolSpec::new(name, "", json!({"type": "object"}));
        self.connector(Connector::from_spec(spec, move |_, _| ready(end.clone())))
    }

    /// Adds a tool with a schema, hints and a function of its own, in place of any of its name.
    pub fn connector(self, connector: Connector) -> Self {
        let mut state = self.state.lock();
        state.tools.retain(|tool| tool.name() != connector.name());
        state.tools.push(connector);
        drop(state);
        self.changes.send_modify(|count| *count += 1);
        self
    }

    /// Adds a resource.
    pub fn resource(self, uri: impl Into<String>, content: impl Into<Content>) -> Self {
        self.state.lock().resources.push((uri.into(), content.into()));
        self
    }

    /// Sets what the server tells models about using its tools.
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        self.state.lock().instructions = Some(instructions.into());
        self
    }

    /// A client that reaches this fake, whatever server it is asked for.
    pub fn client(&self) -> crate::McpClient {
        let fake = self.clone();
        crate::McpClient::with_session_factory(move |_| ready(Ok(fake.clone())))
    }

    /// The calls so far, in order: each tool's name, without any prefix, and its arguments.
    pub fn calls(&self) -> Vec<(String, Value)> {
        self.state.lock().calls.clone()
    }

    /// Whether a client has closed it.
    pub fn was_closed(&self) -> bool {
        self.state.lock().closed
    }
}

#[async_trait]
impl McpSession for FakeSession {
    async fn list_tools(&self) -> Result<Vec<ToolSpec>, McpError> {
        let listed = |tool: &Connector| {
            let mut spec = ToolSpec::clone(tool.spec());
            spec.hints = hints::published(spec.hints);
            spec
        };
        Ok(self.state.lock().tools.iter().map(listed).collect())
    }

    async fn call_tool(
        &self,
        name: &str,
        args: &Value,
        cx: &CallContext,
    ) -> Result<ToolOutput, McpError> {
        let tool = {
            let mut state = self.state.lock();
            state.calls.push((name.to_owned(), args.clone()));
            state.tools.iter().find(|tool| tool.name() == name).cloned()
        };
        let tool = tool.ok_or_else(|| failed(&format!("there is no tool `{name}`")))?;
        tool.invoke(cx.clone(), args.clone()).await.map_err(|error| {
            let kind =
                if error.is_in_doubt() { McpErrorKind::InDoubt } else { McpErrorKind::Failed };
            McpError::new(kind, error.message)
        })
    }

    async fn close(&self) {
        self.state.lock().closed = true;
    }

    fn instructions(&self) -> Option<String> {
        self.state.lock().instructions.clone()
    }

    async fn watch_tools(&self) -> Option<watch::Receiver<u64>> {
        Some(self.changes.subscribe())
    }

    async fn list_resources(&self) -> Result<Vec<Resource>, McpError> {
        let listed = |uri: &String| Resource { uri: uri.clone(), ..Resource::default() };
        Ok(self.state.lock().resources.iter().map(|(uri, _)| listed(uri)).collect())
    }

    async fn read_resource(&self, uri: &str, _: &CallContext) -> Result<Content, McpError> {
        let state = self.state.lock();
        let found = state.resources.iter().find(|(known, _)| known == uri);
        let content = found.map(|(_, content)| content.clone());
        content.ok_or_else(|| failed(&format!("there is no resource {uri}")))
    }
}

fn failed(message: &str) -> McpError {
    McpError::new(McpErrorKind::Failed, message)
}
