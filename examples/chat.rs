//! The support chat of `docs/tutorial.md`. It keeps its threads in `chat.db`.
//!
//! ```sh
//! cargo run --example chat -- t1 "Please refund order 1042."
//! cargo run --example chat -- t1 /approve
//! ```

use korch::prelude::*;

/// Look up an order by its number.
#[derive(Deserialize, JsonSchema)]
struct Lookup {
    order: u32,
}

/// Refund an order.
#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: u32,
}

fn support() -> SwarmBuilder {
    let lookup = Connector::new("lookup", |args: Lookup| async move {
        Ok(format!("order {} was charged twice", args.order))
    });
    let refund = Connector::new("refund", |args: Refund| async move {
        Ok(format!("order {} is refunded", args.order))
    });
    let agent = WorkerAgent::new("support").instructions("You answer a shop's customers.");
    Swarm::builder()
        .connectors([lookup.read_only(), refund.destructive()])
        .add(agent.tools(["lookup", "refund"]))
}

fn model() -> ScriptedGateway {
    ScriptedGateway::new()
        .call("lookup", json!({"order": 1042}))
        .call("refund", json!({"order": 1042}))
        .say("Your money is on its way back.")
        .repeating()
}

async fn turn(thread: &Thread, text: &str) -> Result<(), korch::Error> {
    let mut events = match thread.pauses().await?.first() {
        Some(pause) if text == "/approve" => thread.decide(pause, Decision::Approve).await?,
        _ => thread.send(text).start().await?.take_events(),
    };
    while let Some(event) = events.next_event().await {
        match event.kind {
            EventKind::TextDelta { text } => {
                print!("{}", korch::visible(&text));
                _ = std::io::Write::flush(&mut std::io::stdout());
            }
            EventKind::ToolCalled { tool, .. } => println!("[calling {tool}]"),
            EventKind::Paused { pause } => {
                println!("[/approve {} {}?]", json!(pause.tool), json!(pause.args));
            }
            EventKind::AgentEnded { .. } => println!(),
            EventKind::AgentFailed { error } => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [thread, text] = args.as_slice() else { return Err("usage: chat THREAD MESSAGE".into()) };
    let swarm = support().gateway(model()).store(SqliteStore::open("chat.db")?).build()?;
    Ok(turn(&swarm.thread(thread), text).await?)
}

#[tokio::test]
async fn a_refund_waits_for_approval() -> Result<(), korch::Error> {
    let thread = support().gateway(model()).build()?.thread("test");

    let paused = thread.send("Please refund order 1042.").await?;
    assert_eq!(paused.pauses()[0].tool.as_deref(), Some("refund"));

    thread.decide(&paused.pauses()[0], Decision::Approve).await?;
    let run = thread.resume().await?;
    assert_eq!(run.answer_as::<String>()?, "Your money is on its way back.");

    // A replay calls no model and no tool, and fails where the swarm does something else.
    let replayed = support().replay(run.recording())?.await?;
    assert_eq!(replayed.answer(), run.answer());
    Ok(())
}
