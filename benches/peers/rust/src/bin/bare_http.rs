//! The floor over HTTP: reqwest, a request body from serde, and events parsed into small structs.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use korch_peers::completions::Completion;
use korch_peers::http::Events;
use korch_peers::{self as bench, API_KEY, DESCRIPTION, INSTRUCTIONS, JOB, TOOLS};
use reqwest::header::CONTENT_TYPE;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
    tools: &'a [Value],
    messages: &'a [Message],
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message {
    System { content: &'static str },
    User { content: String },
    Assistant { tool_calls: [ToolCall; 1] },
    Tool { tool_call_id: String, content: String },
}

#[derive(Serialize)]
struct ToolCall {
    id: String,
    r#type: &'static str,
    function: Function,
}

#[derive(Serialize)]
struct Function {
    name: String,
    arguments: String,
}

struct Client {
    http: reqwest::Client,
    url: reqwest::Url,
    tools: Vec<Value>,
}

impl Client {
    async fn complete(&self, messages: &[Message]) -> Result<Completion> {
        let body = serde_json::to_vec(&Request {
            model: "scripted",
            stream: true,
            stream_options: StreamOptions { include_usage: true },
            tools: &self.tools,
            messages,
        })?;
        let request = self.http.post(self.url.clone()).bearer_auth(API_KEY).body(body);
        let response = request.header(CONTENT_TYPE, "application/json").send().await?;
        let mut response = response.error_for_status()?;
        let (mut events, mut reply) = (Events::default(), Completion::default());
        while let Some(piece) = response.chunk().await? {
            events.push(&piece, |data| reply.add(data))?;
        }
        ensure!(reply.done, "the stream was cut");
        Ok(reply)
    }

    async fn run(self: Arc<Self>, prompt: String) -> Result<String> {
        let mut messages =
            vec![Message::System { content: INSTRUCTIONS }, Message::User { content: prompt }];
        loop {
            let reply = self.complete(&messages).await?;
            let Some(id) = reply.call_id else {
                return Ok(reply.text);
            };
            let content = bench::tool(serde_json::from_str(&reply.arguments)?);
            let function = Function { name: reply.tool, arguments: reply.arguments };
            let call = ToolCall { id: id.clone(), r#type: "function", function };
            messages.push(Message::Assistant { tool_calls: [call] });
            messages.push(Message::Tool { tool_call_id: id, content });
        }
    }
}

fn tool(index: usize) -> Value {
    let (name, parameters) = (bench::tool_name(index), bench::tool_schema());
    let function = json!({"name": name, "description": DESCRIPTION, "parameters": parameters});
    json!({"type": "function", "function": function})
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = format!("{}/chat/completions", JOB.base_url.as_ref().context("no model")?).parse()?;
    let tools = (0..TOOLS).map(tool).collect();
    let client = Arc::new(Client { http: reqwest::Client::builder().build()?, url, tools });
    bench::measure_agents(|prompt| client.clone().run(prompt)).await
}
