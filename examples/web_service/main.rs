//! A web service that runs a swarm for each request, streams its events, takes approvals and
//! survives `kill -9`. The tutorial shows how to call it.
//!
//! `cargo run --example web_service [PORT]` keeps its runs in `./web_service.db`. It listens on
//! loopback and has no login: put yours in front of it, since a caller can approve refunds.

#[path = "../model/mod.rs"]
mod model;
mod routes;
#[cfg(test)]
mod tests;

use std::net::Ipv4Addr;

use korch::mcp::server::McpServer;
use korch::prelude::*;
use tokio::net::TcpListener;

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// The order's number.
    order: u32,
}

/// The swarm without its model and store. `orders` are the tools of the MCP server.
fn support(orders: Vec<Connector>) -> SwarmBuilder {
    let refund =
        Connector::new(
            "refund",
            |Order { order }| async move { Ok(format!("refunded order {order}")) },
        );
    let billing =
        WorkerAgent::new("billing").instructions("Refund only what was charged in error.");
    Swarm::builder()
        .connectors(orders)
        .connector(refund.description("Refund an order.").destructive())
        .add(billing.tools(["lookup", "refund"]))
}

fn script() -> ScriptedGateway {
    ScriptedGateway::new()
        .call("lookup", json!({"order": 1042}))
        .call("refund", json!({"order": 1042}))
        .say("Your request has been dealt with.")
        .repeating()
}

/// Takes up what the last process left, then answers requests.
async fn serve(swarm: Swarm, listener: TcpListener) -> anyhow::Result<()> {
    for run in swarm.runs()?.stranded().await? {
        match swarm.resume(&run.run_id).start().await {
            Ok(live) => drop(live.detach()),
            Err(error) => eprintln!("run {} stays as it is: {error}", run.run_id),
        }
    }
    Ok(axum::serve(listener, routes::router(swarm)).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let argument = std::env::args().nth(1).unwrap_or_else(|| "3000".into());
    // This program is also its own MCP server, so that nothing else has to be installed.
    if argument == "orders" {
        let lookup = Connector::new("lookup", |Order { order }| async move {
            Ok(format!("order {order} was charged twice"))
        });
        let lookup = lookup.description("Look up an order.").read_only();
        return Ok(McpServer::new("orders", [lookup])?.serve_stdio().await?);
    }

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, argument.parse()?)).await?;
    let orders = McpServerConfig::stdio("orders", std::env::current_exe()?).arg("orders");
    let swarm = support(McpClient::new().try_discover(&orders).await?)
        .gateway(model::real_or(script())?)
        .store(SqliteStore::open("web_service.db")?)
        .build()?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    serve(swarm, listener).await
}
