//! Stored chats: a session for each, which its first turn creates.

use std::sync::Arc;

use adk_agent::LlmAgentBuilder;
use adk_core::{AdkError, Llm, LlmRequest, LlmResponseStream, Part};
use adk_runner::Runner;
use adk_session::SessionService;
use anyhow::Result;
use async_trait::async_trait;
use korch_peers::{self as bench, CHAT_INSTRUCTIONS};

use crate::{answer, create_session, reply, runner, text};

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
        let text = bench::chat_model(last, request.contents.len());
        Ok(reply(Part::Text { text: text.map_err(|why| AdkError::model(why.to_string()))? }))
    }
}

/// On SQLite, creating a session reads and then writes, so it fails at once beside another writer.
async fn begin(runner: &Runner, chat: &str) -> Result<String> {
    loop {
        match create_session(runner, Some(chat.into())).await {
            Err(error) if error.to_string().contains("database is locked") => {}
            created => return created,
        }
    }
}

pub async fn measure(sessions: Arc<dyn SessionService>) -> Result<()> {
    let clerk = LlmAgentBuilder::new("clerk").model(Arc::new(Scripted));
    let runner = runner(clerk.instruction(CHAT_INSTRUCTIONS), sessions)?;
    bench::measure_chats(move |chat: &str, message: String| {
        let (runner, chat) = (runner.clone(), chat.to_owned());
        async move {
            if message.starts_with("1 ") {
                begin(&runner, &chat).await?;
            }
            answer(&runner, &chat, message).await
        }
    })
    .await
}
