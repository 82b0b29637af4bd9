//! What programs rely on in the types themselves.

use std::fmt::Debug;

use anyhow::Context;
use korch::prelude::*;

#[tokio::test]
async fn a_handler_can_use_the_question_mark_on_the_usual_errors() {
    let tool = Connector::new("fail", |args: Value| async move {
        match args["with"].as_str() {
            Some("anyhow") => "x".parse::<u8>().context("no count")?,
            Some("box") => Err(Box::<dyn std::error::Error + Send + Sync>::from("boxed"))?,
            Some("text") => "x".parse::<u8>().ok().ok_or("plain words")?,
            _ => "".parse::<u8>()?,
        };
        Ok(())
    });
    for (with, message) in [
        ("anyhow", "no count: invalid digit found in string"),
        ("box", "boxed"),
        ("text", "plain words"),
        ("std", "cannot parse integer from empty string"),
    ] {
        assert_eq!(tool.call(json!({"with": with})).await, Err(ToolError::new(message)));
    }
}

/// Fails to compile if a type stops fitting a server's state, a task or `anyhow`.
const _: () = {
    const fn moves<T: Debug + Send + Sync + 'static>() {}
    const fn shared<T: Clone + Debug + Send + Sync + 'static>() {}
    const fn error<T: std::error::Error + Clone + Send + Sync + 'static>() {}
    moves::<(Run, korch::Launch, korch::RunHandle, korch::Events)>();
    shared::<(Swarm, SwarmBuilder, Runs, Connector, korch::Registry, CallContext, Event)>();
    shared::<(Recording, MemoryStore, SqliteStore, ScriptedGateway, McpClient, McpServerConfig)>();
    error::<korch::Error>();
    error::<korch::BuildError>();
    error::<korch::ModelError>();
    error::<korch::file::FileError>();
    error::<korch::mcp::McpError>();
    error::<korch::models::ConfigError>();
};
