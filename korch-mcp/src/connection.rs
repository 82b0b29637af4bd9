use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use korch_core::{CallContext, Connector, Content, Json, ToolOutput, ToolSpec, Toolset};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::link::{Link, Live};
use crate::{McpError, McpErrorKind, PromptMessage, PromptTemplate, Resource};

/// The tool that `resources: true` adds.
const RESOURCE_TOOL: &str = "read_resource";
/// How many of a server's tools an error names.
const NAMES_SHOWN: usize = 40;

/// A live MCP server: a [`Toolset`] that follows changes to its list, and the way to its resources
/// and prompts. Clones and connectors share one connection, which ends with the last of them.
#[derive(Clone)]
pub struct McpConnection(pub(crate) Arc<Link>);

/// Read a resource of this server by its URI. Without a URI, list the resources.
#[derive(Deserialize, JsonSchema)]
struct ReadResource {
    uri: Option<String>,
}

impl McpConnection {
    /// Ends the connection for good, and waits until the server's processes are gone: a few seconds
    /// at most. Later calls fail. Without this they end in the background.
    pub async fn close(&self) {
        self.0.close().await;
    }

    /// The server's resources, and then its templates for more.
    ///
    /// # Errors
    /// When the server fails, or does not answer within `call_timeout`.
    pub async fn resources(&self) -> Result<Vec<Resource>, McpError> {
        self.ask(|live| async move { live.session.list_resources().await }).await
    }

    /// Reads a resource: its text and images, and a short note for anything else.
    ///
    /// # Errors
    /// As [`resources`](Self::resources).
    pub async fn read_resource(&self, uri: &str) -> Result<Content, McpError> {
        let cx = &CallContext::default();
        self.ask(|live| async move { live.session.read_resource(uri, cx).await }).await
    }

    /// The server's prompts.
    ///
    /// # Errors
    /// As [`resources`](Self::resources).
    pub async fn prompts(&self) -> Result<Vec<PromptTemplate>, McpError> {
        self.ask(|live| async move { live.session.list_prompts().await }).await
    }

    /// Fills in a prompt, from a JSON object of strings.
    ///
    /// # Errors
    /// As [`resources`](Self::resources).
    pub async fn prompt(&self, name: &str, args: Value) -> Result<Vec<PromptMessage>, McpError> {
        let args = &args;
        self.ask(|live| async move { live.session.get_prompt(name, args).await }).await
    }

    async fn ask<T, F>(&self, request: impl Fn(Arc<Live>) -> F) -> Result<T, McpError>
    where
        F: Future<Output = Result<T, McpError>>,
    {
        let limit = self.0.server.config.time_to_call();
        tokio::time::timeout(limit, self.0.send(request)).await.unwrap_or_else(|_| {
            let late = format_args!("no answer within {limit:?} (`call_timeout`)");
            Err(self.0.server.explain(McpError::new(McpErrorKind::Timeout, late)))
        })
    }

    pub(crate) fn check_picks(&self) -> Result<(), McpError> {
        let server = &self.0.server;
        let tools = server.tools.lock();
        let lacks = |pick: &&String| !tools.iter().any(|tool| tool.name == **pick);
        let picks = server.config.picks().unwrap_or_default();
        let missing: Vec<_> = picks.iter().filter(lacks).map(|pick| format!("`{pick}`")).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let mut names: Vec<_> = tools.iter().take(NAMES_SHOWN).map(|tool| &*tool.name).collect();
        names.extend((tools.len() > NAMES_SHOWN).then_some("…"));
        let (missing, names) = (missing.join(", "), names.join(", "));
        let why = format_args!("`tools` picks {missing}, which it lacks; it has [{names}]");
        Err(server.explain(McpError::new(McpErrorKind::MissingTool, why)))
    }

    fn tool(&self, spec: ToolSpec) -> Connector {
        let target = Arc::new((self.0.clone(), spec.name.clone()));
        Connector::from_spec(spec, move |cx, args| {
            let target = target.clone();
            async move {
                let ((link, name), args, cx) = (&*target, &args, &cx);
                let call =
                    |live: Arc<Live>| async move { live.session.call_tool(name, args, cx).await };
                link.send(call).await.map_err(McpError::into_tool_error)
            }
        })
    }

    fn resource_tool(&self) -> Connector {
        let link = self.0.clone();
        let read = move |cx: CallContext, args: ReadResource| {
            let link = link.clone();
            async move {
                let (uri, cx) = (args.uri.as_deref().filter(|uri| !uri.is_empty()), &cx);
                let read = |live: Arc<Live>| async move {
                    Ok(match uri {
                        Some(uri) => ToolOutput::from(live.session.read_resource(uri, cx).await?),
                        None => Json(live.session.list_resources().await?).into(),
                    })
                };
                link.send(read).await.map_err(McpError::into_tool_error)
            }
        };
        Connector::with_context(RESOURCE_TOOL, read).read_only()
    }

    fn configured(&self, tool: Connector) -> Connector {
        let server = &self.0.server;
        let name = format!("{}{}", server.config.tool_prefix(), tool.name());
        let tool = tool.rename(name).timeout(server.config.time_to_call());
        let tool = server.pacer.iter().cloned().fold(tool, Connector::paced_by);
        server.secrets.iter().cloned().fold(tool, Connector::secret)
    }
}

impl Toolset for McpConnection {
    fn name(&self) -> &str {
        self.0.server.config.name()
    }

    fn connectors(&self) -> Vec<Connector> {
        let server = &self.0.server;
        let picks = server.config.picks();
        let picked = |spec: &&ToolSpec| picks.is_none_or(|picks| picks.contains(&spec.name));
        let mut tools: Vec<_> =
            server.tools.lock().iter().filter(picked).map(|spec| self.tool(spec.clone())).collect();
        if server.config.mounts_resources() && tools.iter().all(|tool| tool.name() != RESOURCE_TOOL)
        {
            tools.push(self.resource_tool());
        }
        tools.into_iter().map(|tool| self.configured(tool)).collect()
    }

    fn changes(&self) -> u64 {
        self.0.server.changes.load(Ordering::Acquire)
    }
}

impl fmt::Debug for McpConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpConnection").field(&self.name()).finish()
    }
}
