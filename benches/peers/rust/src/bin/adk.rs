//! adk-rust: an `LlmAgent` under a `Runner`, with in-memory or SQLite sessions.

use std::collections::HashMap;
use std::sync::Arc;

use adk_agent::LlmAgentBuilder;
use adk_core::{Content, Llm, LlmRequest, LlmResponse, LlmResponseStream, Part, Tool, ToolContext};
use adk_runner::Runner;
use adk_session::{
    CreateRequest, DeleteRequest, InMemorySessionService, SessionService, SqliteSessionService,
};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::TryStreamExt;
use korch_peers::{self as bench, ANSWER, DESCRIPTION, INSTRUCTIONS, JOB, TOOLS};
use serde_json::Value;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePool};

const APP: &str = "bench";
const USER: &str = "user";

struct Scripted;

#[async_trait]
impl Llm for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn generate_content(
        &self,
        request: LlmRequest,
        _: bool,
    ) -> adk_core::Result<LlmResponseStream> {
        let last = request.contents.last().and_then(text).unwrap_or_default();
        let call = bench::model(last, request.contents.len(), request.tools.len()).await;
        let part = match call.map_err(|why| adk_core::AdkError::model(why.to_string()))? {
            Some(call) => Part::FunctionCall {
                name: call.name,
                args: call.args,
                id: Some(call.id),
                thought_signature: None,
            },
            None => Part::Text { text: ANSWER.into() },
        };
        let reply = LlmResponse::new(Content { role: "model".into(), parts: vec![part] });
        Ok(Box::pin(futures::stream::iter([Ok(reply)])))
    }
}

fn text(content: &Content) -> Option<&str> {
    match content.parts.first()? {
        Part::Text { text } => Some(text),
        Part::FunctionResponse { function_response, .. } => function_response.response.as_str(),
        _ => None,
    }
}

struct Lookup(String);

#[async_trait]
impl Tool for Lookup {
    fn name(&self) -> &str {
        &self.0
    }

    fn description(&self) -> &str {
        DESCRIPTION
    }

    fn parameters_schema(&self) -> Option<Value> {
        Some(bench::tool_schema())
    }

    async fn execute(&self, _: Arc<dyn ToolContext>, args: Value) -> adk_core::Result<Value> {
        Ok(bench::tool(args).into())
    }
}

async fn run(runner: Arc<Runner>, prompt: String) -> Result<String> {
    let sessions = runner.session_service();
    let request = CreateRequest {
        app_name: APP.into(),
        user_id: USER.into(),
        session_id: None,
        state: HashMap::new(),
    };
    let session_id = sessions.create(request).await?.id().to_owned();
    let mut events =
        runner.run_str(USER, &session_id, Content::new("user").with_text(prompt)).await?;
    let mut last = None;
    while let Some(event) = events.try_next().await? {
        last = event.llm_response.content.filter(|content| text(content).is_some()).or(last);
    }
    // The other peers keep nothing after an in-memory run either.
    if JOB.synchronous.is_none() {
        sessions
            .delete(DeleteRequest { app_name: APP.into(), user_id: USER.into(), session_id })
            .await?;
    }
    Ok(last.as_ref().and_then(text).context("no answer")?.to_owned())
}

fn model() -> Result<Arc<dyn Llm>> {
    #[cfg(feature = "adk-http")]
    if let Some(url) = &JOB.base_url {
        let client = adk_model::openai::OpenAIClient::compatible(bench::API_KEY, url, "scripted");
        return Ok(Arc::new(client?));
    }
    Ok(Arc::new(Scripted))
}

async fn measure(sessions: Arc<dyn SessionService>) -> Result<()> {
    let agent = (0..TOOLS)
        .map(|index| Arc::new(Lookup(bench::tool_name(index))) as Arc<dyn Tool>)
        .fold(LlmAgentBuilder::new("worker"), LlmAgentBuilder::tool)
        .model(model()?)
        .instruction(INSTRUCTIONS)
        .max_iterations(u32::try_from(JOB.calls)? + 2)
        .build()?;
    let runner = Runner::builder().app_name(APP).agent(Arc::new(agent)).session_service(sessions);
    let runner = Arc::new(runner.build()?);
    bench::measure_agents(|prompt| run(runner.clone(), prompt)).await
}

#[tokio::main]
async fn main() -> Result<()> {
    let Some(synchronous) = &JOB.synchronous else {
        return measure(Arc::new(InMemorySessionService::new())).await;
    };
    let options = SqliteConnectOptions::new()
        .filename(&JOB.db)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(synchronous.parse()?);
    let pool = SqlitePool::connect_with(options).await?;
    let sessions = SqliteSessionService::from_pool(pool.clone());
    sessions.migrate().await?;
    measure(Arc::new(sessions)).await?;
    let rows: u64 = sqlx::query_scalar("SELECT count(*) FROM events").fetch_one(&pool).await?;
    ensure!(rows > 2 * JOB.calls as u64, "steps were not saved");
    pool.close().await;
    Ok(())
}
