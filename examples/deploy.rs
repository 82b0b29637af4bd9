//! A deploy waits for CI, and then for an approval with a deadline. No process runs meanwhile.
//!
//! ```sh
//! cargo run --example deploy -- runs.db start          # waits for CI, and ends
//! cargo run --example deploy -- runs.db ci green       # wakes, asks for approval, and ends
//! cargo run --example deploy -- runs.db approve carol  # deploys, unless an hour has passed
//! ```

use std::time::Duration;

use korch::prelude::*;

const RUN: &str = "release-7";

/// Put a version into production.
#[derive(Deserialize, JsonSchema)]
struct Deploy {
    version: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let (store, command) = args.split_first().ok_or("give the path of a store, such as runs.db")?;

    let deploy = Connector::new("deploy", |Deploy { version }| async move {
        println!("deploying {version}");
        Ok("deployed")
    });
    let script = ScriptedGateway::new()
        .call("wait_for", json!({"signal": "ci", "timeout": "2h"}))
        .call("deploy", json!({"version": "7.0"}))
        .say("The release is over.");
    let swarm = Swarm::builder()
        .gateway(script.repeating())
        .connector(deploy)
        .add(WorkerAgent::new("releaser").tools(["wait_for", "deploy"]))
        .ask([Rule::from("deploy").expires(Duration::from_secs(3600))])
        .notify(|call, _pause| async move {
            println!("to the team: {} needs an approval within an hour", call.run_id());
            Ok(())
        })
        .store(SqliteStore::open(store)?)
        .build()?;

    let runs = swarm.runs()?;
    match command {
        ["start"] => drop(swarm.run("Release 7.0 once CI is green.").id(RUN).await?),
        ["ci", build] => runs.signal(RUN, "ci", build).await?,
        ["approve", name] => drop(runs.decide_all(RUN, Decision::Approve.by(*name)).await?),
        _ => return Err("say `start`, `ci green` or `approve NAME`".into()),
    }
    // A service would keep `swarm.supervise()` running.
    swarm.supervise().once().await?;

    let report = runs.report(RUN).await?;
    for pause in &report.pauses {
        println!("waiting: {}", pause.kind);
    }
    for decision in &report.decisions {
        println!("approved by {}", korch::visible(decision.by.as_deref().unwrap_or_default()));
    }
    println!("{}", report.status);
    Ok(())
}
