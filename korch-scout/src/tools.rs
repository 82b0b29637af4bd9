//! Scout as connectors and as an MCP server.

use std::time::Duration;

use korch_core::{Connector, Registry, ToolSpec};
use korch_mcp::server::McpServer;
use serde_json::Value;

use crate::beam::Beam;
use crate::look::Look;
use crate::{Scout, query};

/// Each step has its own limit, and a transfer may run for as long as it makes headway.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

impl Scout {
    /// The read-only tool `scout`: lists hosts, reads, searches, compares and runs queries.
    /// Others can write to logs and files, so its results are outside text.
    pub fn scout(&self) -> Connector {
        let tool = Connector::with_state("scout", self.clone(), |scout, look: Look| async move {
            Ok(scout.look(look).await?)
        });
        let description =
            format!("{} A query may use: {}.", tool.spec().description, query::programs());
        tool.description(description).read_only().open_world().timeout(NO_TIMEOUT)
    }

    /// The destructive tool `beam`: copies a file to a host, from one, or between two.
    pub fn beam(&self) -> Connector {
        let scout = self.clone();
        let tool = Connector::with_context("beam", move |cx, beam: Beam| {
            let scout = scout.clone();
            async move { Ok(scout.transfer(beam, cx).await?) }
        });
        tool.destructive().open_world().timeout(NO_TIMEOUT)
    }

    /// [`scout`](Self::scout) and [`beam`](Self::beam): a swarm with these reads freely, and asks
    /// before it writes.
    pub fn connectors(&self) -> [Connector; 2] {
        [self.scout(), self.beam()]
    }

    /// The MCP server: the resources, and one tool `scout` that takes the arguments of both
    /// connectors. As that tool can write, it declares itself destructive.
    pub fn server(&self) -> McpServer {
        self.serve(both(self.scout(), self.beam()))
    }

    /// The MCP server with the read-only tool alone.
    pub fn read_only_server(&self) -> McpServer {
        self.serve(self.scout())
    }

    fn serve(&self, tool: Connector) -> McpServer {
        let tools = Registry::new();
        // The first tool of a registry cannot clash with another.
        let _ = tools.add(tool);
        McpServer::from_registry("scout", tools)
            .version(env!("CARGO_PKG_VERSION"))
            .resources(crate::resources::Fleet(self.clone()))
    }
}

fn both(scout: Connector, beam: Connector) -> Connector {
    let mut schema = scout.spec().schema.as_value().clone();
    let own = schema.get_mut("properties").and_then(Value::as_object_mut);
    if let Some((own, more)) = own.zip(beam.spec().schema.as_value()["properties"].as_object()) {
        for (name, property) in more {
            own.entry(name).or_insert_with(|| property.clone());
        }
    }
    let description = format!("{} {}", scout.spec().description, beam.spec().description);
    let tool =
        Connector::from_spec(ToolSpec::new("scout", description, schema), move |cx, args| {
            let mut args = without_blanks(args);
            let copies =
                ["beam", "beam_source", "beam_target"].iter().any(|key| args.get(key).is_some());
            if let Some(fields) = args.as_object_mut().filter(|_| copies) {
                fields.retain(|name, _| !["depth", "offset", "limit"].contains(&name.as_str()));
            }
            let tool = if copies { beam.clone() } else { scout.clone() };
            async move { tool.call_with(cx, args).await }
        });
    tool.destructive().open_world().timeout(NO_TIMEOUT)
}

/// Some clients send every argument, with a default for those that were not given.
pub(crate) fn without_blanks(mut args: Value) -> Value {
    if let Some(fields) = args.as_object_mut() {
        let is_empty_list = |value: &Value| value.as_array().is_some_and(Vec::is_empty);
        fields.retain(|_, v| !(v.is_null() || *v == false || *v == "" || is_empty_list(v)));
    }
    args
}
