//! The agent card.

use a2a::{
    AgentCapabilities, AgentCard, AgentInterface, AgentSkill, HttpAuthSecurityScheme,
    SecurityScheme, TRANSPORT_PROTOCOL_JSONRPC,
};
use axum::Json;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use korch_journal::Digest;

use super::parts::{INPUT_MODES, JSON, TEXT};

/// It is private since its URL can come from the request.
const CACHE_CONTROL: &str = "private, max-age=300";

/// The swarm is one skill: its agents and tools are its own business.
pub(super) fn of(name: &str, description: String) -> AgentCard {
    let skill = AgentSkill {
        id: name.into(),
        name: name.into(),
        description: description.clone(),
        tags: vec![name.into()],
        examples: None,
        input_modes: None,
        output_modes: None,
        security_requirements: None,
    };
    AgentCard {
        name: name.into(),
        description,
        version: "1.0.0".into(),
        supported_interfaces: Vec::new(),
        capabilities: AgentCapabilities {
            streaming: Some(true),
            push_notifications: Some(false),
            extensions: None,
            extended_agent_card: Some(false),
        },
        default_input_modes: INPUT_MODES.iter().map(|&mode| mode.into()).collect(),
        default_output_modes: vec![TEXT.into(), JSON.into()],
        skills: vec![skill],
        provider: None,
        documentation_url: None,
        icon_url: None,
        security_schemes: None,
        security_requirements: None,
        signatures: None,
    }
}

pub(super) fn interface(url: String) -> AgentInterface {
    AgentInterface::new(url, TRANSPORT_PROTOCOL_JSONRPC)
}

pub(super) fn ask_for_bearer(card: &mut AgentCard) {
    let scheme =
        HttpAuthSecurityScheme { scheme: "Bearer".into(), description: None, bearer_format: None };
    card.security_schemes = Some([("bearer".into(), SecurityScheme::HttpAuth(scheme))].into());
    card.security_requirements = Some(vec![[("bearer".into(), Vec::new())].into()]);
}

/// What a 401 says of how to authenticate, if the card has a scheme of HTTP's own.
pub(super) fn challenge(card: &AgentCard) -> Option<HeaderValue> {
    card.security_schemes.iter().flatten().find_map(|(_, scheme)| match scheme {
        SecurityScheme::HttpAuth(http) => http.scheme.parse().ok(),
        _ => None,
    })
}

/// The scheme and the host that a request was sent to.
pub(super) fn origin(uri: &Uri, headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = uri.authority().or(host.as_ref()).map_or("localhost", Authority::as_str);
    let is_secure = uri.scheme_str() == Some("https")
        || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    format!("{}://{host}", if is_secure { "https" } else { "http" })
}

/// `url` is the endpoint's, for a card that names none.
pub(super) fn respond(mut card: AgentCard, url: String, headers: &HeaderMap) -> Response {
    if card.supported_interfaces.is_empty() {
        card.supported_interfaces.push(interface(url));
    }
    let tag = format!("\"{}\"", Digest::of(&card));
    let is_known = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let caching = [(header::CACHE_CONTROL, CACHE_CONTROL.into()), (header::ETAG, tag)];
    if is_known {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    (caching, Json(card)).into_response()
}
