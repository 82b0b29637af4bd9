//! MCP servers as korch connectors, and connectors as an MCP server.
//!
//! An [`McpClient`] takes an [`McpServerConfig`], made in a program or read from an
//! [`McpConfigFile`], and gives the server's tools as connectors that cannot be told from native
//! ones. A [`FakeSession`], or any other [`McpSession`], stands in for a server in tests.

mod client;
mod config;
mod connection;
mod error;
mod fake;
mod hints;
#[cfg(feature = "http")]
mod http;
mod limits;
mod link;
mod meta;
mod pool;
mod remote_tool;
mod rpc;
#[cfg(feature = "server")]
pub mod server;
mod session;
mod stdio;

pub use client::McpClient;
pub use config::{
    LoadedServers, McpConfigFile, McpServerConfig, McpTransport, OAuthConfig, OAuthGrant,
    SandboxConfig, ServerListing, Setting, VariableError, Variables,
};
pub use connection::McpConnection;
pub use error::{McpError, McpErrorKind};
pub use fake::FakeSession;
pub use hints::ToolHints;
pub use session::{McpSession, PromptArgument, PromptMessage, PromptTemplate, Resource};
#[cfg(all(fuzzing, feature = "http"))]
pub use {http::fuzz_events, stdio::fuzz_lines};
