//! MCP servers as korch connectors, and connectors as an MCP server.

#[cfg(feature = "server")]
pub mod server;
