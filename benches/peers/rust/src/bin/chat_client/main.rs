//! Holds many chats at once with a server, checks each reply, and times its first delta.
//!
//! Usage: `chat_client ag-ui|model URL CHATS TURNS [SPREAD_MS]`.
//!
//! With `ag-ui`, the URL is an AG-UI server whose model is `chat_server`. With `model` it is the one
//! that `chat_server` printed, which shows what the client, the model and loopback take by themselves.
//! The chats start evenly over `SPREAD_MS`. The default is 6000, one reply at the model's default pace.
//! Each has a connection and a new thread id, and sends a turn as soon as the last has ended.
//! It prints one line of JSON, with the time from a POST to its first text delta.

mod protocol;

use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use korch_peers as bench;
use korch_peers::http::Connection;
use protocol::{AgUi, Message, Model, Protocol};
use serde_json::json;

const USAGE: &str = "usage: chat_client ag-ui|model URL CHATS TURNS [SPREAD_MS]";
const DEFAULT_SPREAD_MS: u32 = 6000;

/// Returns how long each turn waited for its first delta.
async fn chat<P: Protocol>(url: &str, thread: &str, turns: usize) -> Result<Vec<Duration>> {
    let mut connection = Connection::open(&format!("{url}{}", P::PATH)).await?;
    let (mut messages, mut waits) = (Vec::new(), Vec::new());
    for turn in 1..=turns {
        let id = format!("{thread}-{turn}");
        let content = bench::chat_message(turn);
        messages.push(Message { id: format!("{id}-asks"), role: "user", content });
        let body = P::request(thread, &id, &messages)?;
        let (mut reply, mut wait, sent) = (P::default(), None, Instant::now());
        let on_data = |data: &str| {
            reply.add(data)?;
            wait = wait.or_else(|| reply.has_text().then(|| sent.elapsed()));
            Ok(())
        };
        connection.post(&body, on_data).await.with_context(|| format!("in turn {turn}"))?;
        let reply = reply.finish()?;
        let wanted: String = bench::chat_deltas(turn).collect();
        ensure!(reply.content == wanted, "wrong reply in turn {turn}: {:.80}", reply.content);
        messages.push(reply);
        waits.push(wait.context("no delta")?);
    }
    Ok(waits)
}

async fn load<P: Protocol>(url: &str, chats: u32, turns: usize, spread: Duration) -> Result<()> {
    let (start, cpu_start) = (Instant::now(), bench::cpu_seconds()?);
    let unique = SystemTime::UNIX_EPOCH.elapsed()?.as_micros();
    let mut tasks = tokio::task::JoinSet::new();
    for index in 0..chats {
        let url = url.to_owned();
        tasks.spawn(async move {
            tokio::time::sleep(spread * index / chats).await;
            chat::<P>(&url, &format!("chat-{unique}-{index}"), turns).await
        });
    }
    let mut waits = Vec::new();
    while let Some(chat) = tasks.join_next().await {
        waits.extend(chat??);
    }
    waits.sort();
    let ms = |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3;
    let report = json!({
        "turns": waits.len(),
        "wall_s": start.elapsed().as_secs_f64(),
        "client_cpu_s": bench::cpu_seconds()? - cpu_start,
        "first_delta_ms": {"p50": ms(50), "p99": ms(99), "max": ms(100)},
    });
    Ok(writeln!(std::io::stdout(), "{report}")?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [protocol, url, chats, turns, spread @ ..] = &args[..] else { bail!(USAGE) };
    let (chats, turns) = (chats.parse().context(USAGE)?, turns.parse().context(USAGE)?);
    ensure!(chats > 0 && turns > 0, "there must be a chat and a turn");
    let spread = spread.first().map_or(Ok(DEFAULT_SPREAD_MS), |ms| ms.parse()).context(USAGE)?;
    let spread = Duration::from_millis(spread.into());
    match &**protocol {
        "ag-ui" => load::<AgUi>(url, chats, turns, spread).await,
        "model" => load::<Model>(url, chats, turns, spread).await,
        _ => bail!(USAGE),
    }
}
