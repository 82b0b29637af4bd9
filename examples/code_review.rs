//! Three reviewers read a change side by side, and a lead gives the verdict. `code_review.yaml` is
//! the same swarm as a file.
//!
//! `KORCH_MODEL=provider/name cargo run --example code_review -- "$(git diff)"`

mod model;

use korch::prelude::*;

const CHANGE: &str =
    "Review this change:\n+ db.query(&format!(\"SELECT * FROM users WHERE name = '{name}'\"))";

#[derive(Deserialize, JsonSchema)]
struct Review {
    /// What has to change, most serious first.
    must_fix: Vec<String>,
    approved: bool,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let script = ScriptedGateway::new()
        .agent("correctness")
        .say("A name with an apostrophe breaks the query.")
        .agent("security")
        .say("The name goes into SQL unescaped: an injection.")
        .agent("performance")
        .say("Nothing found.")
        .agent("lead")
        .say(json!({"must_fix": ["Bind the name as a parameter."], "approved": false}));

    let lead = WorkerAgent::new("lead")
        .role("lead reviewer")
        .instructions("Check each finding against the change, merge those with one cause, and decide. Do not approve if a reviewer failed.");
    let mut swarm = Swarm::builder().gateway(model::real_or(script)?);
    for concern in ["correctness", "security", "performance"] {
        let reviewer = WorkerAgent::new(concern)
            .role(format!("code reviewer for {concern}"))
            .instructions(
                "Report only faults of your concern, each with its line and a way to mend it.",
            )
            .on_error(OnError::Continue);
        swarm = swarm.add(reviewer).edge(concern, "lead");
    }
    let swarm = swarm.add(lead.output::<Review>()).build()?;

    let change = std::env::args().nth(1).unwrap_or_else(|| CHANGE.into());
    let review: Review = swarm.run(change).await?.answer_as()?;
    println!("{}", if review.approved { "approved" } else { "changes requested" });
    review.must_fix.iter().for_each(|fault| println!("- {}", korch::visible(fault)));
    Ok(())
}
