//! One swarm calls another over A2A, on loopback. They share a process.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use axum::serve::ListenerExt;
use korch::Message;
use korch::a2a::{A2aServer, RemoteAgent};
use korch::prelude::*;
use korch::serve::{Host, Visitor};
use korch_workload::ANSWER;
use tokio::net::TcpListener;

use super::Trial;
use super::stage::{counter, objective, swarm, worker};

pub async fn remote_calls(trial: &mut Trial) -> Result<()> {
    let served = counter().store(trial.store()?).build()?;
    let host = Host::new("orders", served, async |_| Ok(Visitor::new("ann")));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let server = A2aServer::new(host, "Looks up orders.").url(format!("{url}/a2a"));
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, server.router()).into_future());

    let ask = |model: ScriptedGateway, number| {
        model.call("orders", json!({"message": format!("{} of {number}", objective(0))}))
    };
    let swarm = swarm((0..trial.size).fold(ScriptedGateway::new(), ask).say("done"))
        .connector(RemoteAgent::new("orders", url).connect().await?)
        .add(worker("clerk").tools(["orders"]))
        .allow(["orders"])
        .build()?;
    let run = trial.time(async { Ok(swarm.run("Ask.").await?) }).await?;
    let is_answer = |it: &&Message| matches!(it, Message::Tool(_)) && it.text().contains(ANSWER);
    let answers = run.transcript("clerk").iter().filter(is_answer).count();
    ensure!(answers == trial.size, "{answers} calls were answered");
    Ok(())
}
