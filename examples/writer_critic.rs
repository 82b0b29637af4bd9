//! A writer revises until a critic approves. `writer_critic.yaml` is the same swarm as a file.
//!
//! `KORCH_MODEL=provider/name cargo run --example writer_critic -- "Write a release note for …"`

mod model;

use korch::prelude::*;

#[derive(JsonSchema, Serialize)]
struct Critique {
    /// The one change that would help most.
    advice: &'static str,
    approved: bool,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let script = ScriptedGateway::new()
        .say("We are thrilled to announce various exciting improvements.")
        .say(json!(Critique { advice: "Say what changed.", approved: false }))
        .say("Exports now finish in seconds, and keep your column order.")
        .say(json!(Critique { advice: "", approved: true }));

    let writer = WorkerAgent::new("writer").role("technical writer").instructions(
        "Write the text that is asked for, and nothing else. Revise it when you get advice.",
    );
    let critic = WorkerAgent::new("critic")
        .role("editor")
        .instructions("Approve only a text that is specific, correct and short.")
        .output::<Critique>();
    let swarm = Swarm::builder()
        .gateway(model::real_or(script)?)
        .add(writer)
        .add(critic)
        .edge("writer", "critic")
        .edge_when("critic", "writer", json!({"approved": false}))
        .answer("writer")
        .limits(Limits::default().max_visits(4))
        .build()?;

    let usual = || "Write a release note: exports are faster and keep the column order.".into();
    let run = swarm.run(std::env::args().nth(1).unwrap_or_else(usual)).await?;
    println!("{}", korch::visible(&run.answer_as::<String>()?));
    Ok(())
}
