//! An agent's card: where it is, what it says of the agent, and which of its addresses is used.

use std::time::Duration;

use a2a::{AgentInterface, TRANSPORT_PROTOCOL_HTTP_JSON, TRANSPORT_PROTOCOL_JSONRPC};
use korch_core::Secrets;
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::Failure;
use super::http::{self, Http, shown};
use super::parts::excerpt;

const WELL_KNOWN: [&str; 2] = [".well-known", "agent-card.json"];
const CARD_BYTES: usize = 1 << 20;
const CARD_TIMEOUT: Duration = Duration::from_secs(30);
/// It goes into every request of the agents that mount the tool.
const DESCRIPTION_BYTES: usize = 4 << 10;

/// Kept as JSON, so that an odd field that korch has no use for does not cost the agent.
pub(super) struct Card(Value);

pub(super) struct Interface {
    pub url: Url,
    pub is_json_rpc: bool,
    pub tenant: Option<String>,
}

impl Card {
    /// Looks below `url`, and then at the root of its origin.
    pub async fn fetch(http: &Http, url: &Url) -> Result<Self, String> {
        let mut root = url.clone();
        root.set_path("");
        let mut places = match url.path().ends_with(".json") {
            true => vec![url.clone()],
            false => vec![http::below(url, WELL_KNOWN), http::below(&root, WELL_KNOWN)],
        };
        places.dedup();
        for place in &places {
            let request = http.request(Method::GET, place.clone()).timeout(CARD_TIMEOUT);
            match async { http::json(http.send(request).await?, CARD_BYTES).await }.await {
                Ok(card) => return Ok(Self(card)),
                Err(Failure::Http(StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED, _)) => {}
                Err(why) => return Err(format!("no card was read from {}: {why}", shown(place))),
            }
        }
        let places = Vec::from_iter(places.iter().map(shown)).join(" or ");
        Err(format!(
            "there is no agent card at {places}; if it is elsewhere, give its address as `url` \
             (an agent with only `agent.json` is older than A2A 1.0)"
        ))
    }

    pub fn streams(&self) -> bool {
        self.0["capabilities"]["streaming"] == true
    }

    /// The card's first choice among those that korch speaks and may use.
    pub fn interface(&self, url: &Url, endpoint: Option<Url>) -> Result<Interface, String> {
        let offers = self.spoken_interfaces()?;
        let address = |offer: &AgentInterface| {
            url.join(&offer.url).ok().and_then(|address| http::address(address.as_str()).ok())
        };
        let chosen = match endpoint {
            Some(endpoint) => {
                let has_path = |it: &&_| address(it).is_some_and(|it| it.path() == endpoint.path());
                offers.iter().find(has_path).or(offers.first()).zip(Some(endpoint))
            }
            None => offers.iter().find_map(|offer| {
                Some((offer, address(offer).filter(|it| it.origin() == url.origin())?))
            }),
        };
        let (offer, url) = chosen.ok_or_else(|| match offers.iter().find_map(address) {
            Some(other) => format!(
                "its card names {}, which is not on the origin of `url`; \
                 if messages and headers may go there, give it as `endpoint`",
                shown(&other)
            ),
            None => "its card names no http:// or https:// address".into(),
        })?;
        Ok(Interface {
            url,
            is_json_rpc: offer.protocol_binding.eq_ignore_ascii_case(TRANSPORT_PROTOCOL_JSONRPC),
            tenant: offer.tenant.clone().filter(|tenant| !tenant.is_empty()),
        })
    }

    fn spoken_interfaces(&self) -> Result<Vec<AgentInterface>, String> {
        let listed = items(&self.0["supportedInterfaces"]);
        let mut offers =
            Vec::from_iter(listed.filter_map(|it| AgentInterface::deserialize(it).ok()));
        let version = offers.first().map(|offer| offer.protocol_version.clone());
        let version = version.or_else(|| self.0["protocolVersion"].as_str().map(Into::into));
        offers.retain(|offer| offer.protocol_version.split('.').next() == Some("1"));
        let Some(binding) = offers.first().map(|offer| offer.protocol_binding.clone()) else {
            return Err(match version.filter(|version| !version.starts_with("1.")) {
                Some(version) => format!("it speaks A2A {version}, and korch speaks only 1.0"),
                None => "its card is not one of A2A 1.0: it has no `supportedInterfaces`".into(),
            });
        };
        let spoken = [TRANSPORT_PROTOCOL_JSONRPC, TRANSPORT_PROTOCOL_HTTP_JSON];
        offers.retain(|it| spoken.iter().any(|one| it.protocol_binding.eq_ignore_ascii_case(one)));
        if offers.is_empty() {
            return Err(format!("it offers {binding}, and korch speaks JSONRPC and HTTP+JSON"));
        }
        Ok(offers)
    }

    /// What a model is told of the agent.
    pub fn description(&self, secrets: &Secrets) -> String {
        let line = |of: &Value| {
            let said = ["name", "description"].iter().filter_map(|key| of[key].as_str());
            Vec::from_iter(said.filter(|text| !text.is_empty())).join(": ")
        };
        let skills = items(&self.0["skills"]).map(|skill| format!("\n- {}", line(skill)));
        let text =
            format!("Gives a task to the agent {}", line(&self.0)) + &String::from_iter(skills);
        excerpt(secrets, &text, DESCRIPTION_BYTES)
    }

    /// The schema of a call. It has no place for a task or a context, so a model cannot reach one
    /// that waits for a person.
    pub fn arguments(&self) -> Value {
        let about = "The whole task. The agent sees nothing else, and remembers no earlier call.";
        let mut fields =
            json!({"message": {"type": "string", "minLength": 1, "description": about}});
        let of_skills = items(&self.0["skills"]).flat_map(|skill| items(&skill["inputModes"]));
        if items(&self.0["defaultInputModes"]).chain(of_skills).any(|it| it == "application/json") {
            fields["data"] = json!({"type": "object", "description": "JSON that goes with it."});
        }
        json!({
            "type": "object",
            "properties": fields,
            "required": ["message"],
            "additionalProperties": false,
        })
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
