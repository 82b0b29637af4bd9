//! The tools that the official MCP conformance suite's `tasks-*` scenarios call; see
//! `.ci/long/conformance`. It prints its address, and takes any request on loopback.

use std::error::Error;
use std::time::Duration;

use korch::mcp::server::{Caller, Guard, McpServer, TaskPolicy};
use korch::prelude::*;
use korch::{Question, Response};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

async fn ask(call: &CallContext, field: &str, kind: &str) -> Result<String, ToolError> {
    let form = json!({"type": "object", "properties": {field: {"type": kind}}});
    match call.ask(Question::from(format!("{field}?")).schema(form)).await {
        Response::Answered(answer) => Ok(answer),
        Response::Declined(why) | Response::Unanswered(why) => Err(ToolError::new(why)),
    }
}

fn tools() -> [Connector; 7] {
    [
        Connector::new("greet", async |args: Value| {
            Ok(format!("Hello, {}!", args["name"].as_str().unwrap_or_default()))
        }),
        Connector::new("slow_compute", async |args: Value| {
            sleep(Duration::from_secs(args["seconds"].as_u64().unwrap_or_default())).await;
            Ok("computed")
        }),
        Connector::new("failing_job", async |_: Value| {
            sleep(SECOND).await;
            Err::<(), _>(ToolError::new("the job has failed"))
        }),
        // A panic ends a call in the same way.
        Connector::new("protocol_error_job", async |_: Value| {
            Err::<(), _>(ToolError::new("the job has crashed").in_doubt())
        }),
        Connector::with_context("confirm_delete", async |call, _: Value| {
            ask(&call, "confirm", "boolean").await
        }),
        Connector::with_context("multi_input", async |call, _: Value| {
            let (name, confirm) =
                tokio::try_join!(ask(&call, "name", "string"), ask(&call, "confirm", "boolean"))?;
            Ok(name + &confirm)
        }),
        Connector::with_context("test_tool_with_task", async |call, _: Value| {
            let name = ask(&call, "name", "string").await?;
            sleep(3 * SECOND).await;
            Ok(name)
        }),
    ]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = McpServer::new("conformance", tools())?
        .as_task("slow_compute", TaskPolicy::optional())
        .as_task("failing_job", TaskPolicy::required())
        .as_task("protocol_error_job", TaskPolicy::optional())
        .as_task("confirm_delete", TaskPolicy::optional())
        .as_task("multi_input", TaskPolicy::optional())
        .as_task("test_tool_with_task", TaskPolicy::required().after(SECOND));
    // The suite sends no token.
    let router = server.into_router_for(async |_| Ok(Caller::default()));
    let listener = Guard::listen(0).await?;
    println!("http://{}/mcp", listener.local_addr()?);
    Ok(Guard::serve(listener, axum::Router::new().nest("/mcp", router)).await?)
}
