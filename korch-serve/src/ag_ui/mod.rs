//! AG-UI 1.0, over HTTP and server-sent events.

mod events;
mod input;
mod messages;

use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::Value;

use self::events::Events;
use self::input::RunInput;
use crate::chat::{self, Encoder, Ending, Exchange, Follower, Protocol, Update, event_stream};
use crate::host::Host;
use crate::visitor::{Refusal, Visitor};

struct AgUi;

impl Host {
    /// AG-UI 1.0, to nest at any path. Its `threadId` is the conversation's id.
    ///
    /// | Route | Does |
    /// | --- | --- |
    /// | `POST /` | Takes a `RunAgentInput`, and streams the turn. With nothing new in it, it rejoins. |
    /// | `GET /{id}/messages` | Gives the history. |
    /// | `POST /{id}/stop` | Cancels the turn, which hanging up does not. |
    pub fn ag_ui<S>(&self) -> Router<S> {
        chat::router::<AgUi>().with_state(self.clone())
    }
}

impl Protocol for AgUi {
    async fn post(host: &Host, visitor: &Visitor, body: Bytes) -> Result<Response, Refusal> {
        let input = RunInput::read(&body, &host.shown_state)?;
        let follower = host.conversation(visitor, &input.thread_id)?.take(&input).await?;
        let mut events = Events::new(&input);
        let mut first = vec![events.run_started()];
        if follower.is_none() {
            first.extend(events.encode(Update::History(Vec::new())));
            first.extend(events.encode(Update::End(Ending::Completed)));
        }
        Ok(event_stream(first, follower.map(Follower::with_history), events))
    }

    fn refusal(refusal: &Refusal) -> Response {
        Json(events::run_error(refusal)).into_response()
    }

    fn messages(history: Vec<Exchange>) -> Vec<Value> {
        messages::of_history(history)
    }
}
