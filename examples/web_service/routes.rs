//! The service's HTTP side. A client that hangs up stops nothing.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response, Sse, sse};
use axum::routing::{delete, get, post};
use axum::{BoxError, Json, Router};
use futures::{Stream, StreamExt};
use korch::{Busy, Decision, Error, Event, Swarm, Thread, Turn, Usage};
use serde::Deserialize;

use crate::customer::Customer;

pub fn router(swarm: Swarm) -> Router {
    Router::new()
        .route("/threads/{thread}", get(history))
        .route("/threads/{thread}/turns/{turn}", post(send).get(reconnect))
        .route("/threads/{thread}/pauses/{pause}", post(decide))
        .route("/threads/{thread}/stop", post(stop))
        .route("/me/usage", get(usage))
        .route("/me", delete(forget))
        .with_state(swarm)
}

#[derive(Deserialize)]
struct Message {
    text: String,
    #[serde(default)]
    if_busy: Busy,
}

/// The client names the turn, so a request that is sent twice is taken once.
async fn send(
    State(swarm): State<Swarm>,
    customer: Customer,
    Path((thread, turn)): Path<(String, String)>,
    Json(Message { text, if_busy }): Json<Message>,
) -> Result<Response, Problem> {
    let thread = customer.thread(&swarm, &thread);
    let events = thread.send(text).id(turn_id(&thread, &turn)).if_busy(if_busy).start().await?;
    Ok(event_stream(events.map(Ok)))
}

async fn reconnect(
    State(swarm): State<Swarm>,
    customer: Customer,
    Path((thread, turn)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let thread = customer.thread(&swarm, &thread);
    let last_seen = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    Ok(event_stream(thread.subscribe(&turn_id(&thread, &turn), last_seen).await?))
}

/// Takes only a yes or a no: with any `Decision`, a customer could change a call's arguments.
async fn decide(
    State(swarm): State<Swarm>,
    customer: Customer,
    Path((thread, pause)): Path<(String, String)>,
    Json(approves): Json<bool>,
) -> Result<Response, Problem> {
    let decision = if approves { Decision::Approve } else { Decision::Reject(String::new()) };
    let events = customer.thread(&swarm, &thread).decide(pause, decision).await?;
    Ok(event_stream(events.map(Ok)))
}

async fn stop(
    State(swarm): State<Swarm>,
    customer: Customer,
    Path(thread): Path<String>,
) -> Result<StatusCode, Problem> {
    customer.thread(&swarm, &thread).cancel().await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn history(
    State(swarm): State<Swarm>,
    customer: Customer,
    Path(thread): Path<String>,
) -> Result<Json<Vec<Turn>>, Problem> {
    Ok(Json(customer.thread(&swarm, &thread).turns(None, 100).await?))
}

async fn usage(State(swarm): State<Swarm>, customer: Customer) -> Result<Json<Usage>, Problem> {
    Ok(Json(swarm.runs()?.usage(&customer.turns()).await?))
}

async fn forget(State(swarm): State<Swarm>, customer: Customer) -> Result<StatusCode, Problem> {
    swarm.runs()?.delete_all(&customer.turns()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A store has one set of ids for all its threads.
fn turn_id(thread: &Thread, name: &str) -> String {
    format!("{}/{name}", thread.id())
}

fn event_stream(events: impl Stream<Item = Result<Event, Error>> + Send + 'static) -> Response {
    let events = events.map(|event| {
        let event = event?;
        let data = sse::Event::default().json_data(&event)?;
        Ok::<_, BoxError>(match event.seq {
            Some(seq) => data.id(seq.to_string()),
            None => data,
        })
    });
    Sse::new(events).keep_alive(sse::KeepAlive::new()).into_response()
}

struct Problem(Error);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code.http_status());
        (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), Json(self.0)).into_response()
    }
}
