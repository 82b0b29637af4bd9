//! The client against servers on every transport, and against files as people save them.
#![cfg(test)]

mod clients;
mod doubt;
mod edits;
mod fakes;
mod files;
mod http;
mod limits;
mod mock;
mod oauth;
mod revisions;
#[cfg(target_os = "linux")]
mod sandbox;
mod stdio;
mod tasks;
mod tenants;
mod tools;
mod transports;
mod web;

use std::sync::Arc;
use std::time::Duration;

use korch_core::{
    CallHost, Connector, Notice, Question, Response, ToolError, Toolset, async_trait,
};
use korch_mcp::McpConnection;
use parking_lot::Mutex;
use serde_json::Value;

fn names(tools: &[Connector]) -> Vec<&str> {
    tools.iter().map(Connector::name).collect()
}

fn tool(server: &McpConnection, name: &str) -> Connector {
    server.connectors().into_iter().find(|tool| tool.name() == name).expect(name)
}

/// What a model would read of a call.
async fn call(server: &McpConnection, name: &str, args: Value) -> Result<String, ToolError> {
    Ok(tool(server, name).call(args).await?.into_content().text)
}

async fn until(mut holds: impl FnMut() -> bool) {
    let polling = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), polling).await.expect("it never came about");
}

/// Stands behind a call: keeps its notices, and answers each question with the question's text.
#[derive(Clone, Default)]
struct Person {
    notices: Arc<Mutex<Vec<Notice>>>,
    thinks: Duration,
}

#[async_trait]
impl CallHost for Person {
    fn notify(&self, notice: Notice) {
        self.notices.lock().push(notice);
    }

    async fn ask(&self, question: Question) -> Response {
        tokio::time::sleep(self.thinks).await;
        assert!(question.schema.unwrap().as_value()["properties"]["name"].is_object());
        Response::Answered(serde_json::json!({"name": question.text}).to_string())
    }
}
