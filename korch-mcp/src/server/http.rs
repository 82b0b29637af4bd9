//! Streamable HTTP.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use super::caller::Seal;
use super::{Caller, ErrorData, Guard, McpServer};
use crate::limits;

const SESSION_ID: &str = "mcp-session-id";
const JSON: &str = "application/json";
/// More than any refusal of rmcp's or the guard's has.
const REFUSAL_BYTES: usize = 4 << 10;

impl McpServer {
    /// The server at the path `/mcp`, behind the guard, for an axum application of your own.
    pub fn into_router(self, guard: &Guard) -> Router {
        // The guard has checked the body's size, by its own setting.
        self.routes("/mcp", usize::MAX).layer(guard.layer()).layer(map_response(as_rpc_error))
    }

    /// The server at the root of a router to nest, for many users. `identify` says whose request it
    /// is, or refuses it, and stands in place of a [`Guard`]. A session, a question or a task is then
    /// its own user's alone. A body may have 32 MiB.
    pub fn into_router_for<F>(
        self,
        identify: impl Fn(Parts) -> F + Clone + Send + Sync + 'static,
    ) -> Router
    where
        F: Future<Output = Result<Caller, (StatusCode, String)>> + Send + 'static,
    {
        let seal = self.seal;
        let admit = move |request: Request, next: Next| {
            let (head, body) = request.into_parts();
            let caller = identify(head.clone());
            async move {
                let request = Request::from_parts(head, body);
                let served = async { serve_to(caller.await?, seal, request, next).await };
                served.await.unwrap_or_else(refusal)
            }
        };
        let routes = self.routes("/", limits::MESSAGE_BYTES);
        routes.route_layer(map_response(as_rpc_error)).route_layer(from_fn(admit))
    }

    fn routes(self, path: &str, max_body: usize) -> Router {
        // Which hosts are allowed is for the layer in front to say.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(max_body);
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(self.clone()), sessions, config);
        Router::new().route_service(path, service).layer(map_response(confirm_deletion))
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

/// Has the server see whose request it is, and keeps each session to the user who opened it.
async fn serve_to(
    caller: Caller,
    seal: Seal,
    mut request: Request,
    next: Next,
) -> Result<Response, (StatusCode, String)> {
    if let Some(sealed) = request.headers_mut().remove(SESSION_ID) {
        let id = sealed.to_str().ok().and_then(|sealed| seal.open(sealed, &caller)?.parse().ok());
        let unknown = || (StatusCode::NOT_FOUND, "there is no such session".into());
        request.headers_mut().insert(SESSION_ID, id.ok_or_else(unknown)?);
    }
    request.extensions_mut().insert(caller.clone());
    let mut response = next.run(request).await;
    if let Some(id) = response.headers_mut().remove(SESSION_ID)
        && let Some(sealed) = id.to_str().ok().and_then(|id| seal.close(id, &caller).parse().ok())
    {
        response.headers_mut().insert(SESSION_ID, sealed);
    }
    Ok(response)
}

fn refusal((status, why): (StatusCode, String)) -> Response {
    let error = ErrorData::invalid_request(why, None);
    let body = serde_json::json!({"jsonrpc": "2.0", "id": null, "error": error}).to_string();
    (status, [(header::CONTENT_TYPE, JSON)], body).into_response()
}

/// The guard and rmcp refuse some malformed or oversized requests in plain text.
async fn as_rpc_error(response: Response) -> Response {
    let status = response.status();
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == JSON);
    if is_json || !matches!(status.as_u16(), 400 | 406 | 413 | 415 | 422) {
        return response;
    }
    let why = to_bytes(response.into_body(), REFUSAL_BYTES).await.unwrap_or_default();
    refusal((status, String::from_utf8_lossy(&why).trim().into()))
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use axum::body::Body;
    use serde_json::{Value, json};
    use tower_service::Service;

    use super::*;

    fn routers() -> [Router; 2] {
        let server = || McpServer::new("test", []).unwrap();
        let for_users = server().into_router_for(async |_| Ok(Caller::new("ann")));
        [server().into_router(&Guard::new().tokens(["key"])), Router::new().nest("/mcp", for_users)]
    }

    async fn post(router: &mut Router, header: (&'static str, &str), body: String) -> Response {
        let request = Request::post("http://localhost/mcp")
            .header("x-api-key", "key")
            .header("accept", "application/json, text/event-stream")
            .header("content-type", JSON);
        let mut request = request.body(Body::from(body)).unwrap();
        request.headers_mut().insert(header.0, header.1.parse().unwrap());
        router.call(request).await.unwrap()
    }

    fn message(method: &str, params: Value) -> String {
        json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
    }

    const HOST: (&str, &str) = ("host", "localhost");

    #[tokio::test]
    async fn a_request_that_is_malformed_or_past_the_limit_gets_an_rpc_error() {
        let ping = || message("ping", json!({}));
        for mut router in routers() {
            for (header, body, status, code) in [
                (HOST, "{".into(), 400, -32700),
                (HOST, "[".repeat(100_000), 400, -32700),
                (HOST, "[]".into(), 400, -32600),
                (HOST, ping(), 400, -32600),
                (HOST, " ".repeat(limits::MESSAGE_BYTES + 1), 413, -32600),
                (("accept", "text/html"), ping(), 406, -32600),
                (("content-type", "text/plain"), ping(), 415, -32600),
            ] {
                let response = post(&mut router, header, body).await;
                assert_eq!(response.status(), status);
                let body = to_bytes(response.into_body(), REFUSAL_BYTES).await.unwrap();
                let error = serde_json::from_slice::<Value>(&body).unwrap()["error"].take();
                assert!(error["code"] == code && error["message"] != "", "{error}");
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_session_past_its_idle_limit_leaves_nothing_behind() {
        let me = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me});
        let alive = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
        for mut router in routers() {
            let opened = post(&mut router, HOST, message("initialize", hello.clone())).await;
            let id = opened.headers()[SESSION_ID].to_str().unwrap();
            for (status, is_alive) in [(200, true), (404, false)] {
                assert_eq!(alive() > 0, is_alive);
                let ping = post(&mut router, (SESSION_ID, id), message("ping", json!({}))).await;
                assert_eq!(ping.status(), status);
                drop(ping);
                tokio::time::sleep(Duration::from_secs(6 * 60)).await;
            }
        }
    }
}
