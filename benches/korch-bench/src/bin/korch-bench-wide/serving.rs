//! Chat clients of a served swarm, over loopback and on SQLite. They share its process.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use korch::prelude::*;
use korch::serve::{Host, Visitor};
use korch::store::RunQuery;
use korch::{Delta, ModelError, ModelGateway, ModelRequest, Reply};
use korch_workload::memory_kib;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::Trial;
use super::stage::{call, swarm, tool, worker};

/// Fewer than a listener's backlog.
const CONNECTING_AT_ONCE: usize = 100;
const WORD: &str = "and then there were some more words of it, ";
/// A case fails if it waits for anything so long.
const PATIENCE: Duration = Duration::from_secs(300);

/// Says a word, waits for its cue, and says the rest.
struct Speaker {
    words: usize,
    then_calls: bool,
    cue: watch::Receiver<bool>,
}

#[async_trait]
impl ModelGateway for Speaker {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        request.emit(Delta::Text(WORD));
        self.cue.clone().wait_for(|is_given| *is_given).await.ok();
        for _ in 1..self.words {
            request.emit(Delta::Text(WORD));
            tokio::task::yield_now().await;
        }
        let mut reply = Reply::say(WORD.repeat(self.words));
        reply.calls.extend(self.then_calls.then(|| call("orders", 0)));
        Ok(reply)
    }
}

struct Server {
    address: SocketAddr,
    runs: Runs,
    cue: watch::Sender<bool>,
}

impl Server {
    async fn start(trial: &Trial, words: usize, then_calls: bool) -> Result<Self> {
        let (runs, cue) = (Runs::new(trial.store()?), watch::Sender::new(false));
        let swarm = swarm(Speaker { words, then_calls, cue: cue.subscribe() })
            .connector(tool("orders", String::new()).destructive())
            .add(worker("clerk").tools(["orders"]))
            .store(runs.clone());
        let host = Host::new("bench", swarm.build()?, async |_| Ok(Visitor::new("ann")));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        tokio::spawn(axum::serve(listener, host.ag_ui()).into_future());
        Ok(Self { address, runs, cue })
    }

    /// Sends a thread its one message, or rejoins that, and reads as far as the reply's first word.
    async fn open(&self, thread: usize) -> Result<Reader> {
        let messages = [json!({"id": "m", "role": "user", "content": "Go on."})];
        let body = json!({"threadId": thread.to_string(), "runId": "r", "messages": messages});
        let body = body.to_string();
        // HTTP/1.0 has no chunks to take apart.
        let head = "POST / HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length";
        let mut socket = TcpStream::connect(self.address).await?;
        socket.write_all(format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
        let mut reader = Reader { socket: BufReader::with_capacity(1024, socket), bytes: 0 };
        reader.read_to("TEXT_MESSAGE_CONTENT").await?;
        Ok(reader)
    }

    async fn open_all(&self, threads: std::ops::Range<usize>) -> Result<Vec<Reader>> {
        let opening = stream::iter(threads).map(|thread| self.open(thread));
        opening.buffer_unordered(CONNECTING_AT_ONCE).try_collect().await
    }

    async fn has(&self, status: Status) -> Result<bool> {
        Ok(!self.runs.list(&RunQuery::default().status(status).limit(1)).await?.is_empty())
    }
}

struct Reader {
    socket: BufReader<TcpStream>,
    /// How much of the reply it has had.
    bytes: usize,
}

impl Reader {
    async fn read_to(&mut self, kind: &str) -> Result<()> {
        loop {
            let mut line = String::new();
            let read = tokio::time::timeout(PATIENCE, self.socket.read_line(&mut line)).await??;
            ensure!(read > 0, "the stream ended before {kind}");
            let Some(json) = line.strip_prefix("data: ") else { continue };
            let event: Value = json.parse()?;
            self.bytes += event["delta"].as_str().map_or(0, str::len);
            if event["type"] == kind {
                return Ok(());
            }
        }
    }

    async fn finish(mut self, words: usize) -> Result<()> {
        self.read_to("RUN_FINISHED").await?;
        ensure!(self.bytes == words * WORD.len(), "the reply had {} bytes", self.bytes);
        Ok(())
    }
}

async fn eventually(what: &'static str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let wait = async {
        while !holds().await? {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    };
    tokio::time::timeout(PATIENCE, wait).await.context(what)?
}

/// No reply goes on until each stream has had its first word.
pub async fn open_streams(trial: &mut Trial) -> Result<()> {
    const WORDS: usize = 20;
    let (server, count) = (Server::start(trial, WORDS, false).await?, trial.size);
    let before = memory_kib("VmRSS")?;
    let chats = async {
        let readers = server.open_all(0..count).await?;
        let open = memory_kib("VmRSS")?;
        server.cue.send_replace(true);
        try_join_all(readers.into_iter().map(|reader| reader.finish(WORDS))).await?;
        Ok(open)
    };
    let open = trial.time(chats).await?;
    trial.note = format!("{} KiB each", open.saturating_sub(before) / count as u64);
    Ok(())
}

/// The stalled reader reads nothing until the other has the whole reply, and then gets all of it too.
pub async fn stalled_reader(trial: &mut Trial) -> Result<()> {
    let words = trial.size;
    let server = Server::start(trial, words, false).await?;
    let (stalled, reader) = (server.open(0).await?, server.open(0).await?);
    server.cue.send_replace(true);
    trial.time(reader.finish(words)).await?;
    stalled.finish(words).await
}

pub async fn abandoned(trial: &mut Trial) -> Result<()> {
    let (server, count) = (Server::start(trial, 2, true).await?, trial.size);
    let abandon = async |threads: std::ops::Range<usize>| {
        for first in threads.clone().step_by(CONNECTING_AT_ONCE) {
            server.cue.send_replace(false);
            drop(server.open_all(first..threads.end.min(first + CONNECTING_AT_ONCE)).await?);
            server.cue.send_replace(true);
            eventually("turns still run", async || Ok(!server.has(Status::Running).await?)).await?;
        }
        memory_kib("VmRSS")
    };
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let idle_tasks = tasks();
    // The first ones fill the store's cache and the allocator's pools.
    let before = abandon(0..count).await?;
    let after = trial.time(abandon(count..2 * count)).await?;
    eventually("tasks are left behind", async || Ok(tasks() <= idle_tasks)).await?;
    ensure!(server.runs.open_pauses(usize::MAX).await?.len() == 2 * count, "a turn was lost");
    trial.note = format!("{} KiB left behind", after.saturating_sub(before));
    Ok(())
}
