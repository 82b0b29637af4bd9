//! An agent calls an MCP tool, with no server, model or key: both are fakes.

use korch::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = McpClient::with_session_factory(|_config| async {
        Ok(FakeSession::new().tool("weather", "sunny in Austin"))
    });
    let tools = client.discover(&McpServerConfig::stdio("weather-server", "weather-mcp")).await;
    println!("{:?}", tools.iter().map(Connector::name).collect::<Vec<_>>());

    let gateway =
        ScriptedGateway::new().call("weather", json!({"city": "Austin"})).say("It is sunny.");
    let swarm = Swarm::builder()
        .gateway(gateway)
        .connectors(tools)
        .add(WorkerAgent::new("forecaster").role("forecaster").tools(["weather"]))
        .build()?;

    let run = swarm.run("Look up today's weather in Austin").await?;
    println!("the tool said: {}", run.transcript("forecaster")[2].text());
    println!("{}", run.answer_as::<String>()?);
    Ok(())
}
