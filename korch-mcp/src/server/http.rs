//! Streamable HTTP.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use axum::serve::ListenerExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use super::{Guard, McpServer};

impl McpServer {
    /// The server at the path `/mcp`, behind the guard, for an axum application of your own.
    pub fn into_router(self, guard: &Guard) -> Router {
        // The guard has made these checks, by its own settings.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX);
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(self.clone()), sessions, config);
        let mcp = Router::new().route_service("/mcp", service);
        mcp.layer(map_response(confirm_deletion)).layer(guard.layer())
    }

    /// Serves Streamable HTTP at `/mcp`, behind the guard. It accepts clients until it is dropped.
    ///
    /// ```no_run
    /// use korch_mcp::server::{Guard, McpServer};
    ///
    /// # async fn serve(server: McpServer) -> std::io::Result<()> {
    /// let (guard, listener) = (Guard::new(), Guard::listen(8000).await?);
    /// eprintln!("http://{}/mcp takes {}", listener.local_addr()?, guard.token().expose());
    /// server.serve_http(listener, &guard).await
    /// # }
    /// ```
    ///
    /// # Errors
    /// When the listener fails.
    pub async fn serve_http(self, listener: TcpListener, guard: &Guard) -> io::Result<()> {
        Guard::serve(listener, self.into_router(guard)).await
    }
}

/// rmcp ends a session with 202, which the official Python client reports as a failure.
async fn confirm_deletion(method: Method, mut response: Response) -> Response {
    if method == Method::DELETE && response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response
}

impl Guard {
    /// A listener on `127.0.0.1`. Port 0 takes any free one.
    ///
    /// # Errors
    /// When the port is taken or forbidden.
    pub async fn listen(port: u16) -> io::Result<TcpListener> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot listen on 127.0.0.1:{port}: {error}"))
        };
        TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, port)).await.map_err(named)
    }

    /// As [`axum::serve()`], but each small write, such as an event of a stream, goes out at once.
    ///
    /// # Errors
    /// When the listener fails.
    pub async fn serve(listener: TcpListener, router: Router) -> io::Result<()> {
        axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), router).await
    }
}
