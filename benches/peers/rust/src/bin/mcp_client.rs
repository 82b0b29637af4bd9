//! The MCP floor: a plain rmcp client calling the echo server over stdio.

use anyhow::{Context, Result};
use korch_peers::{self as bench, JOB};
use rmcp::ServiceExt;
use rmcp::model::{CallToolRequestParams, object};
use rmcp::transport::TokioChildProcess;
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let child = TokioChildProcess::new(tokio::process::Command::new(&JOB.echo_server))?;
    let client = ().serve(child).await?;
    let server = &*Box::leak(Box::new(client.peer().clone()));
    bench::measure_echoes(move |text: &str| {
        let request =
            CallToolRequestParams::new("echo").with_arguments(object(json!({"text": text})));
        async move {
            let result = server.call_tool(request).await?;
            let reply = result.content.first().and_then(|block| block.as_text());
            Ok(reply.context("no text")?.text.clone())
        }
    })
    .await?;
    client.cancel().await?;
    Ok(())
}
