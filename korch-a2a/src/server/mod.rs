//! A swarm as an A2A agent. A context is a thread and a task is a turn, and both are read from the
//! store on each request, so the server keeps nothing of its own.

mod card;
mod errors;
mod follower;
mod handler;
mod http;
mod input;
mod listing;
mod parts;
mod task;

use a2a::AgentCard;
use a2a_server::WELL_KNOWN_AGENT_CARD_PATH;
use axum::Router;
use axum::extract::{OriginalUri, Request};
use axum::http::HeaderMap;
use axum::routing::{get, post};
use korch_serve::Host;

/// Where the JSON-RPC endpoint is, within the router.
const ENDPOINT: &str = "/a2a";

/// A [`Host`]'s swarm as an A2A 1.0 agent, over JSON-RPC.
#[derive(Clone, Debug)]
#[must_use]
pub struct A2aServer {
    host: Host,
    card: AgentCard,
}

impl A2aServer {
    /// An agent of the host's name. `description` tells other agents what it is for.
    pub fn new(host: Host, description: impl Into<String>) -> Self {
        Self { card: card::of(host.name(), description.into()), host }
    }

    /// Gives the card the endpoint's public URL. Without it, the card names the host and the path
    /// by which it was asked for.
    pub fn url(self, url: impl Into<String>) -> Self {
        self.card(|card| card.supported_interfaces = vec![card::interface(url.into())])
    }

    /// Has the card ask for a bearer token. It is the host's function that checks one.
    pub fn bearer(self) -> Self {
        self.card(card::ask_for_bearer)
    }

    /// Changes the card, such as its skills, its version or its provider.
    pub fn card(mut self, change: impl FnOnce(&mut AgentCard)) -> Self {
        change(&mut self.card);
        self
    }

    /// The routes `/a2a` and `/.well-known/agent-card.json`, to merge or to nest. The card is under
    /// `/a2a` too. Anybody can read it, since it says how to authenticate.
    pub fn router(self) -> Router {
        let Self { host, card } = self;
        let challenge = card::challenge(&card);
        let call =
            post(move |request: Request| http::respond(host.clone(), challenge.clone(), request));
        let card_at = |route: String| {
            let (card, own) = (card.clone(), route.clone());
            let get_card = get(move |OriginalUri(uri): OriginalUri, headers: HeaderMap| {
                let prefix = uri.path().strip_suffix(&own).unwrap_or_default();
                let url = format!("{}{prefix}{ENDPOINT}", card::origin(&uri, &headers));
                std::future::ready(card::respond(card.clone(), url, &headers))
            });
            Router::new().route(&route, get_card)
        };
        Router::new()
            .route(ENDPOINT, call.clone())
            // A client that takes the endpoint as its base URL adds the slash.
            .route(&format!("{ENDPOINT}/"), call)
            .merge(card_at(WELL_KNOWN_AGENT_CARD_PATH.into()))
            .merge(card_at(format!("{ENDPOINT}{WELL_KNOWN_AGENT_CARD_PATH}")))
    }
}
