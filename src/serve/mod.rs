//! A swarm for others to call: MCP clients, chat front ends and other agents.

#[cfg(feature = "mcp-server")]
mod mcp;

#[cfg(feature = "serve")]
pub use korch_serve::{Conversation, Host, Refusal, Started, Visitor};
#[cfg(feature = "mcp-server")]
pub use mcp::SwarmService;
