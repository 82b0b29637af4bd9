//! A recorded run as a test, with no model, server or key: `cargo test --example replay_test`.
//! `cargo run --example replay_test > examples/recordings/order.jsonl` records it anew.

mod model;
mod shop;

use korch::prelude::*;

/// The part of the swarm that a replay checks: its agents, instructions, mounts and edges.
fn swarm() -> SwarmBuilder {
    let clerk = WorkerAgent::new("clerk").instructions("Answer from the order's record.");
    Swarm::builder().add(clerk.tools(["lookup_order"]))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let script =
        ScriptedGateway::new().call("lookup_order", json!({"order": 1042})).say("A kettle.");
    let swarm = swarm().gateway(model::real_or(script)?).connectors(shop::tools()).build()?;
    let run = swarm.run("What was in order 1042?").await?;
    Ok(run.recording().export(std::io::stdout())?)
}

#[tokio::test]
async fn the_clerk_still_does_what_was_recorded() -> Result<(), korch::Error> {
    swarm().check_replay("examples/recordings/order.jsonl").await.map(drop)
}
