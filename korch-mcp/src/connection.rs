use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::OptionFuture;
use korch_core::{CallContext, Connector, Content, Context, Json, ToolOutput, ToolSpec, Toolset};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::config::RESOURCE_TOOL;
use crate::link::{Link, Live};
use crate::pool::Pool;
use crate::remote_tool::RemoteTool;
use crate::{McpError, McpErrorKind, PromptMessage, PromptTemplate, Resource};

/// How many of a server's tools an error names.
const NAMES_SHOWN: usize = 40;

/// A live MCP server: a [`Toolset`] that follows changes to its list, and the way to its resources
/// and prompts. Clones and connectors share one connection, which ends with the last of them.
/// With [`headers_for`](crate::McpServerConfig::headers_for), they share one for each credential.
#[derive(Clone)]
pub struct McpConnection {
    /// Lists the tools, and carries the calls unless there is a pool.
    link: Arc<Link>,
    pool: Option<Arc<Pool>>,
    /// Whom resources and prompts are asked for.
    context: Context,
}

impl McpConnection {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        let pool = link.server.config.has_tenants().then(|| Pool::new(link.server.clone()));
        Self { link, pool, context: Context::default() }
    }

    /// The same server, whose resources and prompts are asked for with the headers that
    /// [`headers_for`](crate::McpServerConfig::headers_for) gives this context. A tool's call always
    /// goes by the context of its own run.
    #[must_use]
    pub fn for_context(&self, context: Context) -> Self {
        Self { context, ..self.clone() }
    }

    /// Ends the connection for good, and waits until the server's processes are gone: a few seconds
    /// at most. Later calls fail. Without this they end in the background.
    pub async fn close(&self) {
        let pool = OptionFuture::from(self.pool.as_deref().map(Pool::close));
        tokio::join!(self.link.close(), pool);
    }

    /// The server's resources, and then its templates for more.
    ///
    /// # Errors
    /// When the server fails, or does not answer within `call_timeout`.
    pub async fn resources(&self) -> Result<Vec<Resource>, McpError> {
        self.ask(|live| async move { live.session.list_resources().await }).await
    }

    /// Reads a resource: its text and files, and a short note for anything else.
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
        let limit = self.link.server.config.time_to_call();
        tokio::time::timeout(limit, self.send(&self.context, request)).await.unwrap_or_else(|_| {
            let late = format_args!("no answer within {limit:?} (`call_timeout`)");
            Err(self.link.server.explain(McpError::new(McpErrorKind::Timeout, late)))
        })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.link.server.stopped.is_cancelled()
    }

    pub(crate) fn explain(&self, error: McpError) -> McpError {
        self.link.server.explain(error)
    }

    pub(crate) async fn send<T, F>(
        &self,
        context: &Context,
        request: impl Fn(Arc<Live>) -> F,
    ) -> Result<T, McpError>
    where
        F: Future<Output = Result<T, McpError>>,
    {
        let (began, lease) =
            (Instant::now(), self.pool.as_ref().map(|pool| Box::pin(pool.lease(context))));
        let lease = OptionFuture::from(lease).await.transpose();
        let lease = lease.map_err(|error| self.link.server.explain(error))?;
        if lease.is_some() {
            self.link.keep_following();
        }
        lease.as_ref().map_or(&self.link, |lease| &lease.link).send(began, request).await
    }

    /// A name in the config that fits no tool may be a slip that leaves a tool unguarded.
    pub(crate) fn check_names(&self) -> Result<(), McpError> {
        let server = &self.link.server;
        let tools = server.tools.lock();
        let missing = server.config.unknown_names(&tools).into_iter();
        let missing: Vec<_> =
            missing.map(|(key, name)| format!("`{key}` names `{name}`")).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let mut names: Vec<_> = tools.iter().take(NAMES_SHOWN).map(|tool| &*tool.name).collect();
        names.extend((tools.len() > NAMES_SHOWN).then_some("…"));
        let (missing, names) = (missing.join(" and "), names.join(", "));
        let why = format_args!("{missing}, which it lacks; it has [{names}]");
        Err(server.explain(McpError::new(McpErrorKind::MissingTool, why)))
    }

    fn tool(&self, spec: &ToolSpec) -> Connector {
        let tool = RemoteTool { server: self.clone(), name: spec.name.clone() };
        tool.into_connector(self.link.server.config.mounted(spec))
    }

    fn resource_tool(&self) -> Connector {
        let purpose =
            "Read a resource of this server by its URI. Without a URI, list the resources.";
        let schema = json!({"type": "object", "properties": {"uri": {"type": ["string", "null"]}}});
        let mut spec = ToolSpec::new(RESOURCE_TOOL, purpose, schema);
        spec.hints.read_only = Some(true);
        let server = self.clone();
        Connector::from_spec(self.link.server.config.mounted(&spec), move |cx, args: Value| {
            let server = server.clone();
            async move {
                let (uri, cx) = (args["uri"].as_str().filter(|uri| !uri.is_empty()), &cx);
                let read = |live: Arc<Live>| async move {
                    Ok(match uri {
                        Some(uri) => ToolOutput::from(live.session.read_resource(uri, cx).await?),
                        None => Json(live.session.list_resources().await?).into(),
                    })
                };
                server.send(cx.run_context(), read).await.map_err(McpError::into_tool_error)
            }
        })
    }

    fn configured(&self, tool: Connector) -> Connector {
        let server = &self.link.server;
        let provider = server.provider.lock().clone();
        let tool = tool.timeout(server.config.time_to_call()).provided_by(provider);
        let tool = server.pacer.iter().cloned().fold(tool, Connector::paced_by);
        server.secrets.iter().cloned().fold(tool, Connector::secret)
    }
}

impl Toolset for McpConnection {
    fn name(&self) -> &str {
        self.link.server.config.name()
    }

    fn connectors(&self) -> Vec<Connector> {
        let config = &self.link.server.config;
        let listed = self.link.server.tools.lock();
        let taken = || listed.iter().filter(|spec| config.takes(&spec.name));
        let adds_reader = config.mounts_resources()
            && !config.excludes(RESOURCE_TOOL)
            && taken().all(|spec| spec.name != RESOURCE_TOOL);
        let tools = taken().map(|spec| self.tool(spec));
        let tools = tools.chain(adds_reader.then(|| self.resource_tool()));
        tools.map(|tool| self.configured(tool)).collect()
    }

    fn changes(&self) -> u64 {
        self.link.server.changes.load(Ordering::Acquire)
    }
}

impl fmt::Debug for McpConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpConnection").field(&self.name()).finish()
    }
}
