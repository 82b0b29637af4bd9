//! A relay before the server, which can keep its connections and stop passing bytes on.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Database, server_port};

#[derive(Clone, Copy, Default)]
struct State {
    accepted: usize,
    /// The connections before this one pass no request on.
    deaf_before: usize,
    /// The connections before this one pass no answer on.
    mute_before: usize,
}

pub struct Proxy {
    pub url: String,
    state: watch::Sender<State>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn new(database: &Database) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("postgres://korch@{}/{}", listener.local_addr().unwrap(), database.name);
        let state = watch::Sender::new(State::default());
        Self {
            url,
            _task: AbortOnDropHandle::new(tokio::spawn(accept(listener, state.clone()))),
            state,
        }
    }

    /// As a server whose processes are stopped.
    pub fn freeze(&self) {
        self.state
            .send_modify(|state| (state.deaf_before, state.mute_before) = (usize::MAX, usize::MAX));
    }

    pub fn thaw(&self) {
        self.state.send_modify(|state| (state.deaf_before, state.mute_before) = (0, 0));
    }

    /// The connections so far get no answer any more, though the server does what they ask.
    pub fn lose_answers(&self) {
        self.state.send_modify(|state| state.mute_before = state.accepted);
    }
}

async fn accept(listener: TcpListener, state: watch::Sender<State>) {
    loop {
        let (from_client, to_client) = listener.accept().await.unwrap().0.into_split();
        let server = TcpStream::connect(("127.0.0.1", server_port())).await.unwrap();
        let (from_server, to_server) = server.into_split();
        let number = state.borrow().accepted;
        state.send_modify(|state| state.accepted += 1);
        tokio::spawn(pass(from_client, to_server, state.subscribe(), move |it| {
            number >= it.deaf_before
        }));
        tokio::spawn(pass(from_server, to_client, state.subscribe(), move |it| {
            number >= it.mute_before
        }));
    }
}

async fn pass(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut state: watch::Receiver<State>,
    is_open: impl Fn(&State) -> bool,
) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let len = from.read(&mut buffer).await.unwrap_or(0);
        state.wait_for(&is_open).await.ok()?;
        to.write_all(&buffer[..len]).await.ok().filter(|()| len > 0)?;
    }
}
