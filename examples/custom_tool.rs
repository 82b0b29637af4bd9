//! A tool from a typed async function, with shared state and a value that belongs to one run.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use korch::prelude::*;

/// Get how many of an item are in stock.
#[derive(Deserialize, JsonSchema)]
struct Stock {
    /// The item's name, in lower case.
    item: String,
}

/// Get the name of the customer that you are talking to.
#[derive(Deserialize, JsonSchema)]
struct Who {}

struct Customer(&'static str);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let shelves = Arc::new(HashMap::from([("kettle", 3), ("toaster", 0)]));
    let stock = Connector::with_state("stock", shelves, |shelves, Stock { item }| async move {
        let count =
            shelves.get(item.as_str()).ok_or_else(|| ToolError::new("we sell no such item"))?;
        Ok(format!("{count} in stock"))
    });
    let customer = Connector::with_context("customer", |call, Who {}| async move {
        Ok(call.get::<Customer>().map_or("a guest", |customer| customer.0))
    });

    let script = ScriptedGateway::new()
        .call("customer", json!({}))
        .call("stock", json!({"item": 7}))
        .call("stock", json!({"item": "kettle"}))
        .say("Yes, we have three kettles.");
    let swarm = Swarm::builder()
        .gateway(script)
        .connector(stock.read_only().timeout(Duration::from_secs(5)).rate_limit(600))
        .connector(customer.read_only())
        .add(WorkerAgent::new("clerk").tools(["stock", "customer"]))
        .build()?;

    let mut live = swarm.run("Do you have a kettle?").with(Customer("account 17")).start().await?;
    while let Some(event) = live.next_event().await {
        if let EventKind::ToolReturned { result } = event.kind {
            println!("{}: {}", result.tool, result.content.text);
        }
    }
    println!("{}", live.await.answer_as::<String>()?);
    Ok(())
}
