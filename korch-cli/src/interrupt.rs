//! SIGINT and SIGTERM.

use std::sync::OnceLock;

use tokio::sync::watch;

use crate::exit::{Exit, Failure};

const SIGINT: u8 = 2;

/// The latest signal. From the first use on, a signal no longer ends the process by itself.
fn signals() -> watch::Receiver<Option<u8>> {
    static SIGNALS: OnceLock<watch::Sender<Option<u8>>> = OnceLock::new();
    let listening = SIGNALS.get_or_init(|| {
        let sender = watch::Sender::new(None);
        listen(&sender);
        sender
    });
    listening.subscribe()
}

#[cfg(unix)]
fn listen(sender: &watch::Sender<Option<u8>>) {
    use tokio::signal::unix::{SignalKind, signal};
    const SIGTERM: u8 = 15;
    for (kind, number) in [(SignalKind::interrupt(), SIGINT), (SignalKind::terminate(), SIGTERM)] {
        let (Ok(mut stream), sender) = (signal(kind), sender.clone()) else { continue };
        tokio::spawn(async move {
            while stream.recv().await.is_some() {
                sender.send_replace(Some(number));
            }
        });
    }
}

#[cfg(not(unix))]
fn listen(sender: &watch::Sender<Option<u8>>) {
    let sender = sender.clone();
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            sender.send_replace(Some(SIGINT));
        }
    });
}

/// Waits until the process has been told to stop, and gives the exit that goes with the signal.
pub async fn requested() -> Exit {
    let mut signals = signals();
    let signal = signals.wait_for(Option::is_some).await.ok().and_then(|signal| *signal);
    Exit::Interrupted(signal.unwrap_or(SIGINT))
}

/// Does the work, or drops it at a signal.
pub async fn unless_stopped<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    tokio::select! {
        biased;
        exit = requested() => Err(Failure::new(exit, "interrupted")),
        done = work => Ok(done),
    }
}
