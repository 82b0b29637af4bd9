//! The gateways against a server on loopback that speaks each provider's wire format.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bedrock;
mod chat;
mod config;
mod credentials;
mod embeddings;
mod every_wire;
mod faults;
mod files;
mod limits;
mod live;
mod markup;
mod prices;
mod provider_tools;
mod providers;
mod refusals;
mod sdk;
mod server;
mod tenants;
mod whole_calls;
mod wires;
mod wrappers;

use korch_core::{
    Content, Image, Message, ModelError, ModelGateway, ModelRequest, Reply, ToolList, ToolResult,
    ToolSpec,
};
use serde_json::json;

const KEY: &str = "sk-test-0123456789";

fn weather(name: &str) -> ToolList {
    let city = json!({"city": {"type": "string"}});
    let schema = json!({"type": "object", "properties": city, "required": ["city"]});
    [ToolSpec::new(name, "Get the current weather in a city", schema)].into_iter().collect()
}

fn picture(text: &str) -> Content {
    Content::from(text).image(Image::from_bytes(b"GIF89a").unwrap())
}

async fn ask(model: &dyn ModelGateway, messages: &[Message]) -> Result<Reply, ModelError> {
    model.complete(ModelRequest::new(messages, &ToolList::default())).await
}

async fn greet(model: &dyn ModelGateway) -> Result<Reply, ModelError> {
    ask(model, &[Message::user("Hi")]).await
}

/// Adds a reply and a result for each of its calls, as the runtime would.
fn answer(messages: &mut Vec<Message>, mut reply: Reply, result: impl Into<Content> + Clone) {
    for (at, call) in reply.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
        call.id = format!("call_{}_{at}", messages.len());
    }
    reply.warnings.clear();
    let results = reply.calls.iter().map(|call| ToolResult::ok(call, result.clone()));
    let results: Vec<_> = results.map(|result| Message::Tool(result.into())).collect();
    messages.push(Message::Assistant(reply.into()));
    messages.extend(results);
}
