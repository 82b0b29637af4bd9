//! The routes that each protocol has, its requests' bodies, and its stream of events.

use std::convert::Infallible;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::{Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use korch_core::{Error, ErrorCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::follower::Follower;
use super::story::Exchange;
use super::update::Update;
use crate::conversation::Conversation;
use crate::host::Host;
use crate::visitor::{Refusal, Visitor};

/// How many items a list in a request may have. Each takes far more memory than JSON.
const MAX_ITEMS: usize = 100_000;

pub(crate) trait Protocol: 'static {
    /// Answers the request that sends a message or an answer.
    fn post(
        host: &Host,
        visitor: &Visitor,
        body: Bytes,
    ) -> impl Future<Output = Result<Response, Refusal>> + Send;

    /// The body of a refusal.
    fn refusal(refusal: &Refusal) -> Response;

    fn messages(history: Vec<Exchange>) -> Vec<Value>;

    fn respond(response: Result<Response, Refusal>) -> Response {
        response.unwrap_or_else(|refusal| (refusal.status, Self::refusal(&refusal)).into_response())
    }
}

/// Words the updates of one stream.
pub(crate) trait Encoder: Send + 'static {
    /// What comes after the last event.
    const LAST_LINE: Option<&str> = None;

    /// Gives the events for an update.
    fn encode(&mut self, update: Update) -> Vec<Value>;
}

pub(crate) fn router<P: Protocol>() -> Router<Host> {
    let send = async |State(host): State<Host>, request: Request| {
        let sent = async {
            let (head, body) = request.into_parts();
            let is_json = is_json(&head);
            let visitor = host.identify(head).await?;
            // A page of another site can send any other type without the server's leave.
            if !is_json {
                let why = "the request's Content-Type must be application/json";
                return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
            }
            P::post(&host, &visitor, read_body(body, host.max_body).await?).await
        };
        P::respond(sent.await)
    };
    let messages = async |State(host): State<Host>, Path(id): Path<String>, head: Parts| {
        let history = history(&host, &id, head).await;
        P::respond(history.map(|history| Json(P::messages(history)).into_response()))
    };
    let stop = async |State(host): State<Host>, Path(id): Path<String>, head: Parts| {
        let stopped = async {
            let turns = host.conversation_for(head, &id).await?.thread.cancel().await?;
            Ok(Json(json!({"stopped": !turns.is_empty()})).into_response())
        };
        P::respond(stopped.await)
    };
    Router::new()
        .route("/", post(send))
        .route("/{id}/messages", get(messages))
        .route("/{id}/stop", post(stop))
}

impl Host {
    pub(crate) async fn conversation_for(
        &self,
        head: Parts,
        id: &str,
    ) -> Result<Conversation, Refusal> {
        self.conversation(&self.identify(head).await?, id)
    }
}

async fn history(host: &Host, id: &str, head: Parts) -> Result<Vec<Exchange>, Refusal> {
    #[derive(Deserialize)]
    struct Page {
        /// The id of a user's message.
        before: Option<String>,
        /// In turns.
        limit: Option<usize>,
    }

    let page = Query::<Page>::try_from_uri(&head.uri);
    let conversation = host.conversation_for(head, id).await?;
    let Query(page) = page.map_err(Error::invalid)?;
    let mut before = None;
    if let Some(message) = &page.before {
        korch_journal::store::check_id("message's id", message)?;
        let none = || Error::new(ErrorCode::RunNotFound, "`before` names no message of a user");
        before = Some(conversation.turns_of(message).await?.0.pop().ok_or_else(none)?.run_id);
    }
    Ok(conversation.history(before.as_deref(), page.limit.unwrap_or(usize::MAX)).await?)
}

fn is_json(head: &Parts) -> bool {
    let kind = head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
    kind.trim().eq_ignore_ascii_case("application/json")
}

/// A request's whole body.
///
/// # Errors
/// 413 if it has over `limit` bytes.
pub async fn read_body(body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let too_large =
        || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may have {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    to_bytes(body, limit).await.map_err(|_| too_large())
}

/// Reads a request, or a part of one.
pub(crate) fn parse<'a, T: Deserialize<'a>>(what: &str, json: &'a [u8]) -> Result<T, Error> {
    // The cause may quote a value of any length.
    let malformed =
        |why: serde_json::Error| format!("{what} is malformed: {:.300}", why.to_string());
    serde_json::from_slice(json).map_err(|why| Error::invalid(malformed(why)))
}

pub(crate) fn parse_list<'a, T: Deserialize<'a>>(
    what: &str,
    json: Option<&'a RawValue>,
) -> Result<Vec<T>, Error> {
    let json = json.map_or("[]", RawValue::get).as_bytes();
    if parse::<Vec<IgnoredAny>>(what, json)?.len() > MAX_ITEMS {
        return Err(Error::invalid(format!("{what} has over {MAX_ITEMS} items")));
    }
    parse(what, json)
}

/// The events `first`, and then those of the turn. Nothing is read ahead of the client.
pub(crate) fn event_stream<E: Encoder>(
    first: Vec<Value>,
    follower: Option<Follower>,
    mut encoder: E,
) -> Response {
    let updates = stream::unfold(follower, async |mut follower| {
        let updates = follower.as_mut()?.next().await?;
        Some((stream::iter(updates), follower))
    });
    let events = updates.flatten().flat_map(move |update| stream::iter(encoder.encode(update)));
    let lines = stream::iter(first).chain(events).map(|event| event.to_string());
    let lines = lines.chain(stream::iter(E::LAST_LINE.map(String::from)));
    let events = lines.map(|line| Ok::<_, Infallible>(Event::default().data(line)));
    // So that a proxy passes each event on as it comes.
    let unbuffered = [("x-accel-buffering", "no")];
    (unbuffered, Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
