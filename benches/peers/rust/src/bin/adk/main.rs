//! adk-rust: an `LlmAgent` under a `Runner`, with in-memory or stored sessions.

mod chats;
mod stores;

use std::collections::HashMap;
use std::sync::Arc;

use adk_agent::LlmAgentBuilder;
use adk_core::{Content, Llm, LlmRequest, LlmResponse, LlmResponseStream, Part, Tool, ToolContext};
use adk_runner::Runner;
use adk_session::{CreateRequest, DeleteRequest, InMemorySessionService, SessionService};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::TryStreamExt;
use korch_peers::{self as bench, ANSWER, DESCRIPTION, INSTRUCTIONS, JOB, TOOLS};
use serde_json::Value;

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
        Ok(reply(part))
    }
}

fn reply(part: Part) -> LlmResponseStream {
    let reply = LlmResponse::new(Content { role: "model".into(), parts: vec![part] });
    Box::pin(futures::stream::iter([Ok(reply)]))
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

async fn create_session(runner: &Runner, session_id: Option<String>) -> Result<String> {
    let (app_name, user_id) = (APP.into(), USER.into());
    let request = CreateRequest { app_name, user_id, session_id, state: HashMap::new() };
    Ok(runner.session_service().create(request).await?.id().to_owned())
}

async fn answer(runner: &Runner, session_id: &str, prompt: String) -> Result<String> {
    let mut events =
        runner.run_str(USER, session_id, Content::new("user").with_text(prompt)).await?;
    let mut last = None;
    while let Some(event) = events.try_next().await? {
        last = event.llm_response.content.filter(|content| text(content).is_some()).or(last);
    }
    Ok(last.as_ref().and_then(text).context("no answer")?.to_owned())
}

async fn run(runner: Arc<Runner>, prompt: String) -> Result<String> {
    let session_id = create_session(&runner, None).await?;
    let answer = answer(&runner, &session_id, prompt).await?;
    // The other peers keep nothing after an in-memory run either.
    if JOB.synchronous.is_none() {
        let request = DeleteRequest { app_name: APP.into(), user_id: USER.into(), session_id };
        runner.session_service().delete(request).await?;
    }
    Ok(answer)
}

fn runner(agent: LlmAgentBuilder, sessions: Arc<dyn SessionService>) -> Result<Arc<Runner>> {
    let runner = Runner::builder().app_name(APP).agent(Arc::new(agent.build()?));
    Ok(Arc::new(runner.session_service(sessions).build()?))
}

fn model() -> Result<Arc<dyn Llm>> {
    #[cfg(feature = "adk-wire")]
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
        .max_iterations(u32::try_from(JOB.calls)? + 2);
    let runner = runner(agent, sessions)?;
    bench::measure_agents(|prompt| run(runner.clone(), prompt)).await
}

#[tokio::main]
async fn main() -> Result<()> {
    #[cfg(feature = "adk-wire")]
    if let Some(url) = &JOB.postgres {
        return chats::measure(Arc::new(stores::postgres(url).await?)).await;
    }
    ensure!(JOB.postgres.is_none(), "PostgreSQL needs the feature `adk-wire`");
    let Some(synchronous) = &JOB.synchronous else {
        return measure(Arc::new(InMemorySessionService::new())).await;
    };
    let sessions = Arc::new(stores::sqlite(synchronous).await?);
    let pool = sessions.pool().clone();
    if JOB.kind == "chat" {
        chats::measure(sessions).await?;
    } else {
        measure(sessions).await?;
    }
    let rows: u64 = sqlx::query_scalar("SELECT count(*) FROM events").fetch_one(&pool).await?;
    ensure!(rows > 2 * (JOB.agents * JOB.calls) as u64, "steps were not saved");
    pool.close().await;
    Ok(())
}
