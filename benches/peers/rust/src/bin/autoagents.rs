//! AutoAgents: a direct `ReActAgent` for each run, since an agent owns its memory.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use autoagents::core::agent::memory::SlidingWindowMemory;
use autoagents::core::agent::prebuilt::executor::ReActAgent;
use autoagents::core::agent::task::Task;
use autoagents::core::agent::{AgentBuilder, AgentDeriveT, AgentHooks, BaseAgent, DirectAgent};
use autoagents::core::tool::{ToolCallError, ToolRuntime, ToolT, shared_tools_to_boxes};
use autoagents::llm::chat::{
    ChatMessage, ChatProvider, ChatResponse, MessageType, StructuredOutputFormat, Tool,
};
use autoagents::llm::completion::{CompletionProvider, CompletionRequest, CompletionResponse};
use autoagents::llm::embedding::EmbeddingProvider;
use autoagents::llm::error::LLMError;
use autoagents::llm::models::ModelsProvider;
use autoagents::llm::{FunctionCall, LLMProvider, ToolCall};
use korch_peers::{self as bench, ANSWER, DESCRIPTION, INSTRUCTIONS, JOB, TOOLS};
use serde_json::Value;

/// A call, or else the answer.
#[derive(Debug)]
struct Reply(Option<ToolCall>);

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text().unwrap_or_default())
    }
}

impl ChatResponse for Reply {
    fn text(&self) -> Option<String> {
        self.0.is_none().then(|| ANSWER.into())
    }

    fn tool_calls(&self) -> Option<Vec<ToolCall>> {
        Some(vec![self.0.clone()?])
    }
}

struct Scripted;

#[async_trait]
impl ChatProvider for Scripted {
    async fn chat_with_tools(
        &self,
        messages: &[ChatMessage],
        tools: Option<&[Tool]>,
        _: Option<StructuredOutputFormat>,
    ) -> Result<Box<dyn ChatResponse>, LLMError> {
        let last = messages.last().and_then(text).unwrap_or_default();
        let call = bench::model(last, messages.len(), tools.map_or(0, <[_]>::len)).await;
        let call = call.map_err(|why| LLMError::ProviderError(why.to_string()))?;
        Ok(Box::new(Reply(call.map(|bench::Call { id, name, args }| {
            let function = FunctionCall { name, arguments: args.to_string() };
            ToolCall { id, call_type: "function".into(), function }
        }))))
    }
}

#[async_trait]
impl CompletionProvider for Scripted {
    async fn complete(
        &self,
        _: &CompletionRequest,
        _: Option<StructuredOutputFormat>,
    ) -> Result<CompletionResponse, LLMError> {
        Err(LLMError::ProviderError("this model only chats".into()))
    }
}

#[async_trait]
impl EmbeddingProvider for Scripted {
    async fn embed(&self, _: Vec<String>) -> Result<Vec<Vec<f32>>, LLMError> {
        Err(LLMError::ProviderError("this model only chats".into()))
    }
}

impl ModelsProvider for Scripted {}
impl LLMProvider for Scripted {}

fn text(message: &ChatMessage) -> Option<&str> {
    match &message.message_type {
        MessageType::ToolResult(results) => Some(&results.first()?.function.arguments),
        _ => Some(&message.content),
    }
}

#[derive(Debug)]
struct Lookup(String);

#[async_trait]
impl ToolRuntime for Lookup {
    async fn execute(&self, args: Value) -> Result<Value, ToolCallError> {
        Ok(bench::tool(args).into())
    }
}

impl ToolT for Lookup {
    fn name(&self) -> &str {
        &self.0
    }

    fn description(&self) -> &str {
        DESCRIPTION
    }

    fn args_schema(&self) -> Value {
        bench::tool_schema()
    }
}

#[derive(Debug)]
struct Worker(Vec<Arc<dyn ToolT>>);

impl AgentDeriveT for Worker {
    type Output = String;

    fn description(&self) -> &str {
        INSTRUCTIONS
    }

    fn output_schema(&self) -> Option<Value> {
        None
    }

    fn name(&self) -> &str {
        "worker"
    }

    fn tools(&self) -> Vec<Box<dyn ToolT>> {
        shared_tools_to_boxes(&self.0)
    }
}

impl AgentHooks for Worker {}

/// Its channel of events is dropped: left unread, it would fill up and stop the run.
async fn agent(
    worker: ReActAgent<Worker>,
    model: Arc<dyn LLMProvider>,
) -> Result<BaseAgent<ReActAgent<Worker>, DirectAgent>> {
    let whole_history = Box::new(SlidingWindowMemory::new(2 * (JOB.calls + 2)));
    let builder = AgentBuilder::<_, DirectAgent>::new(worker).llm(model).memory(whole_history);
    Ok(builder.stream(JOB.base_url.is_some()).build().await?.agent)
}

#[cfg(feature = "autoagents-http")]
async fn measure_streams(worker: ReActAgent<Worker>, url: &str) -> Result<()> {
    use autoagents::llm::backends::openai::{OpenAI, OpenAIApiMode};
    use futures::TryStreamExt;
    let model = autoagents::llm::builder::LLMBuilder::<OpenAI>::new()
        .api_key(bench::API_KEY)
        .base_url(url)
        .model("scripted")
        .api_mode(OpenAIApiMode::ChatCompletions)
        .build()?;
    bench::measure_agents(|prompt| {
        let agent = agent(worker.clone(), model.clone());
        async move {
            let outputs = agent.await?.run_stream(Task::new(prompt)).await?;
            Ok(outputs.try_fold(String::new(), async |_, latest| Ok(latest)).await?)
        }
    })
    .await
}

#[tokio::main]
async fn main() -> Result<()> {
    let tools = (0..TOOLS).map(|index| Arc::new(Lookup(bench::tool_name(index))) as Arc<dyn ToolT>);
    let worker = ReActAgent::with_max_turns(Worker(tools.collect()), JOB.calls + 1);
    #[cfg(feature = "autoagents-http")]
    if let Some(url) = &JOB.base_url {
        return measure_streams(worker, url).await;
    }
    let model = Arc::new(Scripted);
    bench::measure_agents(|prompt| {
        let agent = agent(worker.clone(), model.clone());
        async move { Ok(agent.await?.run(Task::new(prompt)).await?) }
    })
    .await
}
