//! Servers at an address: Streamable HTTP, legacy SSE and OAuth.

mod body;
mod callback;
mod endpoint;
mod legacy;
mod oauth;
mod streamable;
mod tokens;

use std::convert::identity;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::model::ProtocolVersion;

use self::endpoint::Endpoint;
pub(crate) use self::endpoint::parse_url;
use self::legacy::LegacySse;
#[cfg(fuzzing)]
pub use self::legacy::fuzz_events;
use self::tokens::TokenFile;
use crate::config::Target;
use crate::rpc::{RpcSession, no_answer, revisions};
use crate::{McpClient, McpError, McpErrorKind, McpServerConfig, McpSession, McpTransport};

type ShowLogin = dyn Fn(String) -> BoxFuture<'static, ()> + Send + Sync;

/// A client's part in OAuth.
#[derive(Clone, Default)]
pub(crate) struct Logins {
    folder: Option<PathBuf>,
    show: Option<Arc<ShowLogin>>,
    /// Whether the tokens of earlier logins are left aside.
    afresh: bool,
}

impl McpClient {
    /// Lets a person log in when a server asks for it. The function gets the address to open in a
    /// browser, and the client waits on loopback for the browser to come back.
    ///
    /// Without this, a client uses and refreshes only the tokens of earlier logins. A login in the
    /// course of a start or a call counts against its timeout; [`login`](Self::login) has none.
    pub fn on_login<F>(mut self, show: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.logins.show = Some(Arc::new(move |address| show(address).boxed()));
        self
    }

    /// Sets where tokens are kept; by default `korch/tokens` in the user's data folder.
    pub fn token_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.logins.folder = Some(folder.into());
        self
    }

    /// Logs in to a server through [`on_login`](Self::on_login), and keeps the tokens in a file
    /// that only this user can read. Earlier tokens stay until it has succeeded.
    ///
    /// # Errors
    /// When the server offers no OAuth, or the login is refused.
    pub async fn login(&self, config: &McpServerConfig) -> Result<(), McpError> {
        config.check()?;
        let logins = Logins { afresh: true, ..self.logins.clone() };
        log_in(config, &logins).await.map_err(|error| error.of_server(config.name()))
    }

    /// Deletes the tokens of a server, and says whether there were any.
    ///
    /// # Errors
    /// When their file cannot be deleted.
    pub fn logout(&self, config: &McpServerConfig) -> Result<bool, McpError> {
        let file = |url| TokenFile::of(&self.logins, config.name(), url);
        url_of(config).and_then(|url| file(url).delete()).map_err(|e| e.of_server(config.name()))
    }
}

/// Goes the way of a run, since the server's refusal names the scopes that it wants.
async fn log_in(config: &McpServerConfig, logins: &Logins) -> Result<(), McpError> {
    let endpoint = Arc::new(Endpoint::new(config, url_of(config)?, logins)?);
    let own = || McpError::config("it has credentials in its `headers` or `url`, so no login");
    let oauth = endpoint.oauth.as_ref().ok_or_else(own)?;
    let listing = async {
        let session = try_each_way(config, &endpoint).await?;
        let listed = session.list_tools().await;
        session.close().await;
        listed.map(drop)
    };
    match listing.await {
        Err(error) if error.kind == McpErrorKind::NotSent => Err(error),
        listed if oauth.has_begun_a_login() => listed,
        // Some servers refuse nothing but calls.
        _ => oauth.log_in_now().await.map_err(|error| endpoint.masks.error(error)),
    }
}

fn url_of(config: &McpServerConfig) -> Result<&str, McpError> {
    match config.target()? {
        Target::Url(url) => Ok(url),
        _ => Err(McpError::config("only a server with a `url` has a login")),
    }
}

pub(crate) async fn connect(
    config: &McpServerConfig,
    url: &str,
    logins: &Logins,
) -> Result<RpcSession, McpError> {
    let endpoint = Arc::new(Endpoint::new(config, url, logins)?);
    let opening = tokio::time::timeout(config.time_to_start(), try_each_way(config, &endpoint));
    opening.await.unwrap_or_else(|_| Err(no_answer(config)))
}

/// Of all the refusals, the first is the one that says most about the address that was given.
async fn try_each_way(
    config: &McpServerConfig,
    endpoint: &Arc<Endpoint>,
) -> Result<RpcSession, McpError> {
    let revisions = revisions(config);
    let streamable = revisions.iter().map(|revision| (McpTransport::Http, revision));
    let legacy = revisions.iter().filter(|revision| revision.has_initialize());
    let ways = streamable.chain(legacy.map(|revision| (McpTransport::Sse, revision)));
    let mut first = None;
    for (way, revision) in ways.filter(|(way, _)| config.transport.is_none_or(|pin| pin == *way)) {
        let error = match way {
            McpTransport::Sse => match LegacySse::connect(endpoint.clone()).await {
                // It does speak SSE, so what goes wrong from here on is the cause.
                Ok(stream) => return open_legacy(config, endpoint, revision, stream?).await,
                Err(error) => error,
            },
            _ => match open_streamable(config, endpoint, revision).await {
                Ok(session) => return Ok(session),
                Err(error) => error,
            },
        };
        if matches!(
            error.kind,
            McpErrorKind::Config
                | McpErrorKind::NotSent
                | McpErrorKind::Unauthorized
                | McpErrorKind::Http(429)
        ) {
            return Err(error);
        }
        first.get_or_insert(error);
    }
    Err(first.unwrap_or_else(|| McpError::config("this `protocol` has no transport `sse`")))
}

async fn open_streamable(
    config: &McpServerConfig,
    endpoint: &Arc<Endpoint>,
    revision: &ProtocolVersion,
) -> Result<RpcSession, McpError> {
    let transport = (streamable::transport(endpoint.clone()), streamable::explain as fn(_) -> _);
    let (masks, origin) = (endpoint.masks.clone(), endpoint.origin());
    RpcSession::open(config, revision.clone(), masks, origin, transport).await
}

async fn open_legacy(
    config: &McpServerConfig,
    endpoint: &Endpoint,
    revision: &ProtocolVersion,
    stream: LegacySse,
) -> Result<RpcSession, McpError> {
    let (masks, origin) = (endpoint.masks.clone(), endpoint.origin());
    RpcSession::open(config, revision.clone(), masks, origin, (stream, identity)).await
}
