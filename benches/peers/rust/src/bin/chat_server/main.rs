//! The scripted model as a streaming Chat Completions endpoint on loopback.
//!
//! Usage: `chat_server [GAP_MS]`. It prints its URL, and serves until it is killed.
//!
//! A request with tools gets the next call or the answer, in one write. One with none gets a chat's
//! reply: the first delta at once, and each other in a write of its own, `GAP_MS` after the one
//! before. The default is 20, as from a model that writes 50 tokens a second. With 0 it never waits.

mod script;

use std::io::Write;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use korch_peers::http;
use script::Reply;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, sleep_until};

const DEFAULT_GAP_MS: u64 = 20;
/// Every client may connect at once.
const BACKLOG: u32 = 2048;

/// Answers each request, until the client hangs up.
async fn serve(socket: TcpStream, gap: Duration) -> Result<()> {
    socket.set_nodelay(true)?;
    let (mut socket, mut body) = (BufReader::new(socket), Vec::new());
    while !socket.fill_buf().await?.is_empty() {
        body.resize(http::read_head(&mut socket).await?.length.unwrap_or(0), 0);
        socket.read_exact(&mut body).await?;
        let Reply { now, paced } = script::reply(&body);
        socket.write_all(now.as_bytes()).await?;
        let mut due = Instant::now();
        for piece in paced {
            if !gap.is_zero() {
                due += gap;
                sleep_until(due).await;
            }
            socket.write_all(piece.as_bytes()).await?;
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let gap_ms = std::env::args().nth(1).map_or(Ok(DEFAULT_GAP_MS), |gap| gap.parse());
    let gap = Duration::from_millis(gap_ms.context("usage: chat_server [GAP_MS]")?);
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(BACKLOG)?;
    writeln!(std::io::stdout(), "http://{}/v1", listener.local_addr()?)?;
    loop {
        tokio::spawn(serve(listener.accept().await?.0, gap));
    }
}
