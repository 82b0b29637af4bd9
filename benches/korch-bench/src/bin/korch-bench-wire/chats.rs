//! Stored chats, in the process and served over AG-UI.

use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use korch::prelude::*;
use korch::serve::{Host, Visitor};
use korch::{Message, ModelError, ModelErrorKind, ModelGateway, ModelRequest, Reply};
use korch_workload::{self as work, API_KEY, CHAT_INSTRUCTIONS, JOB};
use tokio::net::TcpSocket;

/// Every client connects at once.
const BACKLOG: u32 = 2048;

struct Scripted;

#[async_trait]
impl ModelGateway for Scripted {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let last = request.messages.last().map_or("", Message::text);
        work::chat_model(last, request.messages.len())
            .map(Reply::say)
            .map_err(|why| ModelError::new(ModelErrorKind::Lasting, why.to_string()))
    }
}

async fn swarm() -> Result<SwarmBuilder> {
    let clerk = WorkerAgent::new("clerk").instructions(CHAT_INSTRUCTIONS);
    Ok(Swarm::builder().secret(API_KEY).add(clerk).store(super::store().await?))
}

#[tokio::main]
pub async fn talk() -> Result<()> {
    let swarm = swarm().await?.gateway(Scripted).build()?;
    work::measure_chats(move |chat: &str, message| {
        let turn = swarm.thread(chat).send(message).into_future();
        async { Ok(turn.await?.answer_as()?) }
    })
    .await
}

/// Prints its URL, and serves until it is killed.
#[tokio::main]
pub async fn serve() -> Result<()> {
    let model = super::endpoint(JOB.base_url.as_deref().context("no model")?)?;
    let swarm = swarm().await?.gateway(model).build()?;
    let host = Host::new("bench", swarm, async |_| Ok(Visitor::new("customer")));
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(BACKLOG)?;
    writeln!(std::io::stdout(), "http://{}/", listener.local_addr()?)?;
    Ok(axum::serve(listener, host.ag_ui()).await?)
}
