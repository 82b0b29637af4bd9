//! The mock behind Streamable HTTP and legacy SSE, on loopback.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::mock::{Act, Mock};

#[derive(Clone)]
pub struct Web {
    mock: Mock,
    pub session: Arc<Mutex<u32>>,
    legacy: Arc<Mutex<Option<mpsc::UnboundedSender<Act>>>>,
}

/// Serves until the test's runtime ends, and gives the address.
pub async fn serve(routes: impl FnOnce(&str) -> Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes(&address)).into_future());
    address
}

impl Web {
    pub fn new(mock: &Mock) -> Self {
        Self { mock: mock.clone(), session: Arc::default(), legacy: Arc::default() }
    }

    pub fn routes(&self) -> Router {
        let legacy =
            Router::new().route("/old/sse", get(stream)).route("/old/messages", post(message));
        legacy.route("/mcp", post(streamable)).with_state(self.clone())
    }
}

fn events(acts: mpsc::UnboundedReceiver<Act>) -> impl Stream<Item = Result<Event, Infallible>> {
    stream::unfold(acts, async |mut acts| match acts.recv().await? {
        Act::Send(line) => Some((Ok(Event::default().data(line)), acts)),
        Act::Die => None,
    })
}

async fn streamable(
    State(web): State<Web>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let (session, habit) = (web.session.lock().to_string(), web.mock.habit.as_str());
    if headers.get("mcp-session-id").is_some_and(|sent| *sent != session) {
        let error = json!({"code": -32000, "message": "Bad Request: No valid session ID provided"});
        let status = if habit == "400" { StatusCode::BAD_REQUEST } else { StatusCode::NOT_FOUND };
        return (status, Json(json!({"jsonrpc": "2.0", "id": body["id"], "error": error})))
            .into_response();
    }
    let (out, mut acts) = mpsc::unbounded_channel();
    web.mock.take(body.clone(), out);
    let session = [("mcp-session-id", session)];
    if body.get("id").and(body.get("method")).is_none() {
        // A notification, taken with 200 and `null` as FastAPI does.
        Json(()).into_response()
    } else if let Some(status) = body["params"]["arguments"]["status"].as_u64() {
        let status = StatusCode::from_u16(status.try_into().unwrap()).unwrap();
        let error = match body["params"]["arguments"]["body"].as_str() {
            Some("page") => return (status, "upstream broke").into_response(),
            Some("session") => {
                json!({"code": -32000, "message": "Invalid session id for the shop"})
            }
            _ => json!({"code": -32602, "message": "the session on Monday is full"}),
        };
        (status, Json(json!({"jsonrpc": "2.0", "id": body["id"], "error": error}))).into_response()
    } else if habit == "json" {
        let Some(Act::Send(line)) = acts.recv().await else { panic!("no answer") };
        (session, [("content-type", "application/json")], line).into_response()
    } else {
        (session, Sse::new(events(acts))).into_response()
    }
}

async fn stream(State(web): State<Web>) -> Response {
    let (out, acts) = mpsc::unbounded_channel();
    *web.legacy.lock() = Some(out);
    let to = web.mock.habit.strip_prefix("posts to ").unwrap_or("messages?session=1");
    let endpoint = Event::default().event("endpoint").data(to);
    Sse::new(stream::iter([Ok(endpoint)]).chain(events(acts))).into_response()
}

async fn message(State(web): State<Web>, Json(body): Json<Value>) -> StatusCode {
    web.mock.take(body, web.legacy.lock().clone().unwrap());
    StatusCode::ACCEPTED
}
