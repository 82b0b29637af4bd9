use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use korch_core::{Connector, Toolset};

use crate::config::Target;
use crate::link::Link;
use crate::rpc::no_answer;
use crate::{McpConnection, McpError, McpErrorKind, McpServerConfig, McpSession};

type Opening = BoxFuture<'static, Result<Arc<dyn McpSession>, McpError>>;

/// Turns the tools of MCP servers into [`Connector`]s. Cheap to clone.
///
/// ```no_run
/// use korch_mcp::{McpClient, McpServerConfig};
///
/// # async fn example() {
/// let files = McpServerConfig::stdio("files", "mcp-server-filesystem").arg(".");
/// let connectors = McpClient::new().discover(&files).await;
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct McpClient {
    factory: Option<Arc<dyn Fn(McpServerConfig) -> Opening + Send + Sync>>,
    #[cfg(feature = "http")]
    pub(crate) logins: crate::http::Logins,
}

impl McpClient {
    /// A client that starts or reaches real servers.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client whose sessions come from this function, which is called for each connection and
    /// again when one is lost. All else is as with real servers.
    pub fn with_session_factory<F, S>(
        factory: impl Fn(McpServerConfig) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<S, McpError>> + Send + 'static,
        S: McpSession,
    {
        let mut client = Self::new();
        client.factory = Some(Arc::new(move |config| {
            factory(config).map(|session| Ok(Arc::new(session?) as Arc<dyn McpSession>)).boxed()
        }));
        client
    }

    /// The server's tools as they are now. The connection lives as long as any of them.
    ///
    /// This never fails: a server that cannot start, answer or list in time is logged and yields
    /// nothing. A tool that the config names and the server lacks is logged too.
    pub async fn discover(&self, config: &McpServerConfig) -> Vec<Connector> {
        match Link::open(self, config, false).await.map(McpConnection::new) {
            Ok(connection) => {
                if let Err(error) = connection.check_names() {
                    tracing::warn!("{error}");
                }
                return connection.connectors();
            }
            Err(error) if error.kind == McpErrorKind::Disabled => tracing::debug!("{error}"),
            Err(error) => tracing::warn!("going on without {error}"),
        }
        Vec::new()
    }

    /// [`discover`](Self::discover) for several servers, which connect side by side. The tools also
    /// carry the secrets of the servers that gave none.
    pub async fn discover_all(&self, configs: &[McpServerConfig]) -> Vec<Connector> {
        let found = join_all(configs.iter().map(|config| self.discover(config))).await;
        let absent = configs.iter().zip(&found).filter(|(_, tools)| tools.is_empty());
        let secrets: Vec<_> = absent.flat_map(|(config, _)| config.secrets()).collect();
        let carrying = |tool| secrets.iter().cloned().fold(tool, Connector::secret);
        found.into_iter().flatten().map(carrying).collect()
    }

    /// As [`discover`](Self::discover), but a failure is returned.
    ///
    /// # Errors
    /// As [`connect`](Self::connect).
    pub async fn try_discover(&self, config: &McpServerConfig) -> Result<Vec<Connector>, McpError> {
        Ok(self.open_whole(config, false).await?.connectors())
    }

    /// Connects, and gives the live server: a [`Toolset`] that follows changes to its list.
    ///
    /// # Errors
    /// When the server is disabled, cannot start, answer or list in time, or lacks a tool that the
    /// config names.
    pub async fn connect(&self, config: &McpServerConfig) -> Result<McpConnection, McpError> {
        self.open_whole(config, true).await
    }

    /// [`connect`](Self::connect) for several servers, side by side. The results are in order.
    pub async fn connect_all(
        &self,
        configs: &[McpServerConfig],
    ) -> Vec<Result<McpConnection, McpError>> {
        join_all(configs.iter().map(|config| self.connect(config))).await
    }

    async fn open_whole(
        &self,
        config: &McpServerConfig,
        follow: bool,
    ) -> Result<McpConnection, McpError> {
        let connection = McpConnection::new(Link::open(self, config, follow).await?);
        if let Err(error) = connection.check_names() {
            connection.close().await;
            return Err(error);
        }
        Ok(connection)
    }

    /// Opens a session within the config's `startup_timeout`.
    pub(crate) async fn open_session(
        &self,
        config: &McpServerConfig,
    ) -> Result<Arc<dyn McpSession>, McpError> {
        if let Some(factory) = &self.factory {
            let opening = tokio::time::timeout(config.time_to_start(), factory(config.clone()));
            return opening.await.unwrap_or_else(|_| Err(no_answer(config)));
        }
        Ok(Arc::new(match config.target()? {
            Target::Command(command) => crate::stdio::connect(config, command).await?,
            Target::InProcess(start) => crate::stdio::connect_in_process(config, start).await?,
            #[cfg(feature = "http")]
            Target::Url(url) => crate::http::connect(config, url, &self.logins).await?,
            #[cfg(not(feature = "http"))]
            Target::Url(_) => {
                return Err(McpError::config("a `url` needs korch's feature `mcp-http`"));
            }
        }))
    }
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpClient").finish_non_exhaustive()
    }
}
