//! rig: a scripted transport under the agent runtime.

use anyhow::Result;
use korch_peers::{self as bench, ANSWER, DESCRIPTION, INSTRUCTIONS, JOB, TOOLS};
use rig_agent::Agent;
use rig_agent::prelude::AgentBuilder;
use rig_agent::tool::{DynamicTool, ToolOutput};
use rig_core::completion::{AssistantContent, CompletionRequest, CompletionResponse, Usage};
use rig_core::driver::{Exchange, Model, Opened, Opening, Transport};
use rig_core::message::{Message, Origin, ToolCall, ToolFunction, ToolName, UserContent};
use rig_core::test_utils::{MOCK_API, MOCK_PROVIDER, MockFrame, MockScript};
use serde_json::Value;

/// Stands in for rig's own mock runtime, which keeps every request it is sent.
#[derive(Clone)]
struct Scripted;

impl Transport<MockScript> for Scripted {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        Opening::new(async move {
            let content = reply(&request).await.unwrap_or_else(|why| {
                AssistantContent::text(format!("this is the wrong answer, since {why}"))
            });
            let origin = Origin::new(MOCK_API, MOCK_PROVIDER, "");
            let reply =
                CompletionResponse::new(vec![content], Usage::default(), origin, Value::Null);
            let frame = MockFrame::Response(Box::new(reply));
            Ok(Opened::new(futures::stream::iter([Ok(frame)])))
        })
    }
}

async fn reply(request: &CompletionRequest) -> Result<AssistantContent> {
    let history = &request.chat_history;
    let last = history.last().and_then(text).unwrap_or_default();
    Ok(match bench::model(last, history.len(), request.tools.len()).await? {
        Some(call) => {
            let function = ToolFunction::new(ToolName::new(call.name)?, call.args);
            AssistantContent::ToolCall(ToolCall::from_wire(call.id, function))
        }
        None => AssistantContent::text(ANSWER),
    })
}

fn text(message: &Message) -> Option<&str> {
    let Message::User { content } = message else {
        return None;
    };
    match content.first()? {
        UserContent::Text(prompt) => Some(&prompt.text),
        UserContent::ToolResult(result) => result.content.first()?.as_text(),
        _ => None,
    }
}

fn tool(index: usize) -> Result<DynamicTool> {
    let name = ToolName::new(bench::tool_name(index))?;
    Ok(DynamicTool::new(name, DESCRIPTION, bench::tool_schema(), |args| {
        Box::pin(async { Ok(ToolOutput::text(bench::tool(args))) })
    }))
}

fn agent(builder: AgentBuilder) -> Result<Agent> {
    let tools = (0..TOOLS).map(tool).collect::<Result<_>>()?;
    Ok(builder.preamble(INSTRUCTIONS).default_max_turns(JOB.calls + 1).dynamic_tools(tools).build())
}

#[cfg(feature = "rig-http")]
async fn stream(agent: Agent, prompt: String) -> Result<String> {
    use futures::TryStreamExt;
    let (mut items, mut answer) = (agent.prompt(prompt).stream(), String::new());
    while let Some(item) = items.try_next().await? {
        if let rig_agent::agent::MultiTurnStreamItem::FinalResponse(response) = item {
            answer = response.output();
        }
    }
    Ok(answer)
}

#[tokio::main]
async fn main() -> Result<()> {
    #[cfg(feature = "rig-http")]
    if let Some(url) = &JOB.base_url {
        let config = rig_core::providers::openai::OpenAIConfig::new(bench::API_KEY);
        let agent = agent(AgentBuilder::new(config.with_base_url(url).client().chat("scripted")))?;
        return bench::measure_agents(|prompt| stream(agent.clone(), prompt)).await;
    }
    let agent = agent(AgentBuilder::new(Model::new(MockScript::default(), Scripted)))?;
    bench::measure_agents(|prompt| {
        let agent = agent.clone();
        async move { Ok(agent.prompt(prompt).await?.output()) }
    })
    .await
}
