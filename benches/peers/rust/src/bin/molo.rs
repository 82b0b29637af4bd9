//! molo: a `ReActAgent` for each run, since an agent owns its memory. They share their tools.

use anyhow::Result;
use async_trait::async_trait;
use futures::stream::BoxStream;
use korch_peers::{self as bench, ANSWER, DESCRIPTION, INSTRUCTIONS, JOB, TOOLS};
use molo::tool::{Tool, ToolContext, ToolError, ToolRegistry, ToolResult, ToolSchema};
use molo::{
    Agent, AgentConfig, ChatRequest, ChatResponse, ContentBlock, FinishReason, InMemoryMemory,
    Message, Provider, ProviderError, ProviderRequestContext, ReActAgent, StreamEvent, ToolCall,
};
use serde_json::Value;

struct Scripted;

#[async_trait]
impl Provider for Scripted {
    async fn chat_with_context(
        &self,
        request: ChatRequest,
        _: &ProviderRequestContext,
    ) -> Result<ChatResponse, ProviderError> {
        let last = request.messages.last().and_then(text).unwrap_or_default();
        let call = bench::model(last, request.messages.len(), request.tools.len()).await;
        let message = match call.map_err(|e| ProviderError::Protocol { message: e.to_string() })? {
            Some(bench::Call { id, name, args }) => {
                let tool_calls = vec![ToolCall { id, name, arguments: args.to_string() }];
                Message::Assistant { content: String::new(), reasoning: None, tool_calls }
            }
            None => Message::assistant(ANSWER),
        };
        Ok(ChatResponse { message, finish_reason: FinishReason::Stop, usage: None })
    }

    async fn stream_chat_with_context(
        &self,
        _: ChatRequest,
        _: &ProviderRequestContext,
    ) -> Result<BoxStream<'static, Result<StreamEvent, ProviderError>>, ProviderError> {
        Err(ProviderError::Unsupported { capability: "streaming" })
    }
}

fn text(message: &Message) -> Option<&str> {
    match message {
        Message::User(blocks) => match blocks.first()? {
            ContentBlock::Text(prompt) => Some(prompt),
            _ => None,
        },
        Message::ToolResult { content, .. } => Some(content),
        _ => None,
    }
}

struct Lookup(usize);

#[async_trait]
impl Tool for Lookup {
    fn schema(&self) -> ToolSchema {
        ToolSchema::new(bench::tool_name(self.0), DESCRIPTION, bench::tool_schema())
    }

    async fn call(&self, args: Value, _: ToolContext<'_>) -> Result<ToolResult, ToolError> {
        Ok(bench::tool(args).into())
    }
}

/// The default memory is a window, which counts tokens and may cut the history.
fn agent(provider: impl Provider + 'static, tools: &ToolRegistry) -> ReActAgent {
    ReActAgent::new(provider, tools.clone(), INSTRUCTIONS)
        .with_memory(InMemoryMemory::default())
        .with_config(AgentConfig::new().with_max_tool_rounds(JOB.calls + 1))
}

#[cfg(feature = "molo-http")]
async fn stream(mut agent: ReActAgent, prompt: String) -> Result<String> {
    use futures::TryStreamExt;
    let (mut chunks, mut answer) = (agent.run_stream(&prompt).await?, String::new());
    while let Some(chunk) = chunks.try_next().await? {
        if let molo::MessageChunk::Delta(text) = chunk {
            answer += &text;
        }
    }
    Ok(answer)
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut tools = ToolRegistry::new();
    for index in 0..TOOLS {
        tools.register(Lookup(index));
    }
    #[cfg(feature = "molo-http")]
    if let Some(url) = &JOB.base_url {
        let model = molo::OpenAiProvider::new(url, bench::API_KEY, "scripted");
        return bench::measure_agents(|prompt| stream(agent(model.clone(), &tools), prompt)).await;
    }
    bench::measure_agents(|prompt| {
        let mut agent = agent(Scripted, &tools);
        async move { Ok(agent.run(&prompt).await?) }
    })
    .await
}
