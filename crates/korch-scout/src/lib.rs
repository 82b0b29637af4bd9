//! A fleet of machines over SSH, as an MCP server and as korch connectors.
