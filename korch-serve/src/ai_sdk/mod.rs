//! The AI SDK's UI message stream, which `useChat` reads.

mod chunks;
mod input;
mod messages;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use korch_core::Error;
use serde_json::{Value, json};

use self::chunks::{Chunks, Held};
use self::input::ChatInput;
use crate::chat::{self, Exchange, Follower, Protocol, Seen, event_stream};
use crate::host::Host;
use crate::visitor::{Refusal, Visitor};

struct AiSdk;

impl Host {
    /// The AI SDK's UI message stream, to nest at the path that `useChat` has as its `api`. A chat's
    /// id is the conversation's.
    ///
    /// | Route | Does |
    /// | --- | --- |
    /// | `POST /` | Takes a message, approvals or tools' outputs, and streams the turn. |
    /// | `GET /{id}/stream` | Streams the turn that is under way from its start; 204 if none is. |
    /// | `GET /{id}/messages` | Gives the history. |
    /// | `POST /{id}/stop` | Cancels the turn, which hanging up does not. |
    pub fn ai_sdk<S>(&self) -> Router<S> {
        let rejoin = async |State(host): State<Self>, Path(id): Path<String>, head: Parts| {
            AiSdk::respond(rejoin(&host, &id, head).await)
        };
        chat::router::<AiSdk>().route("/{id}/stream", get(rejoin)).with_state(self.clone())
    }
}

async fn rejoin(host: &Host, id: &str, head: Parts) -> Result<Response, Refusal> {
    let conversation = host.conversation_for(head, id).await?;
    host.check_open()?;
    let Some(turn) = conversation.thread.unfinished().await?.into_iter().next() else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let follower = Follower::new(conversation, turn.run_id, None, Seen::default()).await?;
    Ok(stream(follower, Held::default()))
}

fn stream(follower: Follower, held: Held) -> Response {
    let mut first =
        vec![json!({"type": "start", "messageId": messages::reply_id(follower.turn())})];
    first.extend(held.is_cut_off.then(|| json!({"type": "reset-step"})));
    let events = event_stream(first, Some(follower), Chunks::new(held));
    ([("x-vercel-ai-ui-message-stream", "v1")], events).into_response()
}

impl Protocol for AiSdk {
    async fn post(host: &Host, visitor: &Visitor, body: Bytes) -> Result<Response, Refusal> {
        let input = ChatInput::read(&body)?;
        let follower = host.conversation(visitor, &input.id)?.take(&input).await?;
        let none = || Error::invalid("a chat begins with a message of the user's");
        Ok(stream(follower.ok_or_else(none)?, input.held()))
    }

    /// The client makes the body its error's message.
    fn refusal(refusal: &Refusal) -> Response {
        chunks::error_text(refusal).into_response()
    }

    fn messages(history: Vec<Exchange>) -> Vec<Value> {
        messages::of_history(history)
    }
}
