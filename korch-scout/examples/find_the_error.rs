//! A swarm looks for an error in the logs of three hosts: once through MCP, and once natively.
//!
//! ```sh
//! cargo run -p korch-scout --example find_the_error -- web1:/var/log web2:/var/log web3:/var/log
//! ```
//!
//! The model is scripted, so no key is needed; the hosts and the search are real.

#[cfg(unix)]
#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    use korch::prelude::*;
    use korch_scout::{Scout, Settings};

    let folders = Vec::from_iter(std::env::args().skip(1));
    if folders.is_empty() {
        return Err("name the log folders, each as host:/path".into());
    }
    let scout = Scout::new(Settings::from_env()?);
    let server = scout.read_only_server();
    // `McpServerConfig::stdio("fleet", "korch-scout").arg("--read-only")` would start the binary.
    let config = McpServerConfig::in_process("fleet", move || server.clone());
    let through_mcp = McpClient::new().try_discover(&config).await?;

    for (way, tools) in [("Through MCP", through_mcp), ("Natively", scout.connectors().into())] {
        let model = ScriptedGateway::new()
            .call("scout", json!({"targets": folders, "query": "grep -Hn ERROR *.log"}))
            .say("The search above shows which host has the error.");
        let swarm = Swarm::builder()
            .gateway(model)
            .connectors(tools)
            .add(WorkerAgent::new("investigator").role("site reliability engineer").tools(["*"]))
            .build()?;

        let run = swarm.run("Find the error in the web servers' logs").await?;
        let answer: String = run.answer_as()?;
        let found = run.transcript("investigator")[2].text().to_owned();
        println!("{way}:\n{}\n{answer}\n", korch::visible(&found));
    }
    Ok(())
}

#[cfg(not(unix))]
fn main() {
    eprintln!("Scout runs on Unix only.");
}
