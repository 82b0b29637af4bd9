//! Connectors as an MCP server on standard input and output. `support_triage.yaml` uses it.

mod shop;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Ok(korch::mcp::server::McpServer::new("shop", shop::tools())?.serve_stdio().await?)
}
