//! The swarm of `mcp_offline` on a real server process: this program, started again to serve.

use korch::mcp::server::McpServer;
use korch::prelude::*;

/// Look up today's weather for a city.
#[derive(Deserialize, JsonSchema)]
struct Weather {
    city: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().any(|arg| arg == "serve") {
        let weather =
            Connector::new(
                "weather",
                |Weather { city }| async move { Ok(format!("sunny in {city}")) },
            );
        return Ok(McpServer::new("weather-server", [weather.read_only()])?.serve_stdio().await?);
    }

    let server = McpServerConfig::stdio("weather-server", std::env::current_exe()?).arg("serve");
    let tools = McpClient::new().try_discover(&server).await?;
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
