//! One turn's request and reply, in AG-UI and in Chat Completions.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use korch_peers::completions::Completion;
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
pub struct Message {
    pub id: String,
    pub role: &'static str,
    pub content: String,
}

/// A value of this is a reply as far as it has arrived.
pub trait Protocol: Default + Send + 'static {
    /// What is added to the server's URL.
    const PATH: &str;
    fn request(thread: &str, run: &str, messages: &[Message]) -> Result<String>;
    fn add(&mut self, data: &str) -> Result<()>;
    fn has_text(&self) -> bool;
    /// Fails unless the server said that the reply is whole.
    fn finish(self) -> Result<Message>;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    r#type: &'a str,
    message_id: Option<&'a str>,
    #[serde(borrow, default)]
    delta: Cow<'a, str>,
}

#[derive(Default)]
pub struct AgUi {
    id: Option<String>,
    text: String,
    finished: bool,
}

impl Protocol for AgUi {
    const PATH: &str = "";

    fn request(thread: &str, run: &str, messages: &[Message]) -> Result<String> {
        let messages = serde_json::to_string(messages)?;
        let rest = r#""state":{},"tools":[],"context":[],"forwardedProps":{}"#;
        Ok(format!(r#"{{"threadId":"{thread}","runId":"{run}","messages":{messages},{rest}}}"#))
    }

    fn add(&mut self, data: &str) -> Result<()> {
        let event: Event = serde_json::from_str(data).with_context(|| format!("in {data:.200}"))?;
        match event.r#type {
            "TEXT_MESSAGE_START" => self.id = event.message_id.map(Into::into),
            "TEXT_MESSAGE_CONTENT" => self.text += &event.delta,
            "RUN_FINISHED" => self.finished = true,
            "RUN_ERROR" => bail!("{data}"),
            _ => {}
        }
        Ok(())
    }

    fn has_text(&self) -> bool {
        !self.text.is_empty()
    }

    fn finish(self) -> Result<Message> {
        ensure!(self.finished, "no RUN_FINISHED");
        let id = self.id.context("no TEXT_MESSAGE_START")?;
        Ok(Message { id, role: "assistant", content: self.text })
    }
}

#[derive(Default)]
pub struct Model(Completion);

impl Protocol for Model {
    const PATH: &str = "/chat/completions";

    fn request(_: &str, _: &str, messages: &[Message]) -> Result<String> {
        let messages = serde_json::to_string(messages)?;
        Ok(format!(r#"{{"model":"scripted","stream":true,"messages":{messages}}}"#))
    }

    fn add(&mut self, data: &str) -> Result<()> {
        self.0.add(data)
    }

    fn has_text(&self) -> bool {
        !self.0.text.is_empty()
    }

    fn finish(self) -> Result<Message> {
        ensure!(self.0.done, "no [DONE]");
        Ok(Message { id: String::new(), role: "assistant", content: self.0.text })
    }
}
