//! A support chat for two shops, on one swarm. Triage hands each customer to a specialist, and a
//! refund waits for the customer's approval. The tutorial shows how to call it.
//!
//! `cargo run --example web_service [PORT]` listens on loopback, keeps its threads in
//! `./web_service.db`, and goes on with them after `kill -9`.

mod customer;
#[path = "../model/mod.rs"]
mod model;
mod routes;
mod stand_in;
#[cfg(test)]
mod tests;

use std::net::Ipv4Addr;
use std::time::Duration;

use axum::serve::ListenerExt;
use korch::prelude::*;
use tokio::net::TcpListener;

use customer::Customer;
use stand_in::StandIn;

/// Refund one of this customer's orders.
#[derive(Deserialize, JsonSchema)]
struct Refund {
    /// The order's number.
    order: u32,
}

/// The swarm without its model and store. `pay` stands for the payment provider.
fn support(pay: impl Fn(&Customer, u32) + Clone + Send + Sync + 'static) -> SwarmBuilder {
    // Who is paid comes from the context, so no model can choose it.
    let refund = Connector::with_context("refund", move |call, Refund { order }| {
        let pay = pay.clone();
        async move {
            pay(&call.context()?, order);
            Ok(format!("order {order} is refunded"))
        }
    });
    let agent = |id, role| {
        let employer = |it: &Customer| format!("You work for the shop {}.", it.tenant);
        WorkerAgent::new(id).role(role).instructions_from(employer)
    };
    let triage = agent("triage", "finds the right specialist").handoffs(["billing", "repairs"]);
    let billing = agent("billing", "charges and refunds")
        .instructions("Refund only what was charged in error.")
        .tools_from(|it: &Customer| it.can_get_refunds().then_some("refund"))
        .handoffs(["repairs"]);
    let repairs = agent("repairs", "faulty products").handoffs(["billing"]);
    Swarm::builder().connector(refund.destructive()).add(triage).add(billing).add(repairs)
}

/// Takes up what the last process left, then answers requests.
async fn serve(swarm: Swarm, listener: TcpListener) -> anyhow::Result<()> {
    for turn in swarm.runs()?.stranded().await? {
        let resume = swarm.resume(&turn.run_id);
        tokio::spawn(async move {
            if let Err(error) = resume.await {
                eprintln!("turn {:?} stays as it is: {error}", turn.run_id);
            }
        });
    }
    // Or else the system holds small events back, for up to 40 ms.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, routes::router(swarm)).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let port = std::env::args().nth(1).map_or(Ok(3000), |port| port.parse())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let swarm =
        support(|to, order| eprintln!("{} refunds order {order} to {}", to.tenant, to.user))
            .gateway(model::real_or(StandIn { time_per_word: Duration::from_millis(300) })?)
            .store(SqliteStore::open("web_service.db")?)
            .build()?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    serve(swarm, listener).await
}
