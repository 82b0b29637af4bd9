//! A script on a thread of its own, so that it holds up no agent and has a stack of known size.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use korch_core::async_trait;
use korch_swarm::{Script, ScriptCall, ScriptResult};

use crate::machine::{self, Order, Progress, STACK_BYTES, Source, out_of_time};

/// How many times its limit a script may take to come back to where it has been.
const CATCH_UP: u32 = 6;
/// A few of the engine's own functions cannot be interrupted. After so long they are left behind.
const OVERRUN: Duration = Duration::from_secs(2);

pub struct Threaded {
    /// Until it starts.
    source: Option<Source>,
    link: Option<(Sender<Order>, Receiver<Progress>)>,
    is_dropped: Arc<AtomicBool>,
    max_time: Duration,
    time_left: Duration,
    time_to_catch_up: Duration,
    end: Option<Result<String, String>>,
}

impl Threaded {
    pub fn new(source: Source) -> Self {
        Self {
            max_time: source.limits.max_time,
            time_left: source.limits.max_time,
            time_to_catch_up: source.limits.max_time.saturating_mul(CATCH_UP),
            source: Some(source),
            link: None,
            is_dropped: Arc::default(),
            end: None,
        }
    }

    fn start(&mut self, source: Source) -> std::io::Result<()> {
        let ((order, orders), (report, reports)) = (channel(), channel());
        let is_dropped = self.is_dropped.clone();
        let thread = std::thread::Builder::new().name("korch-script".into());
        thread
            .stack_size(4 * STACK_BYTES)
            .spawn(move || machine::serve(&source, is_dropped, orders, &report))?;
        self.link = Some((order, reports));
        Ok(())
    }
}

#[async_trait]
impl Script for Threaded {
    async fn resume(
        &mut self,
        results: Vec<ScriptResult>,
        is_recorded: bool,
    ) -> Result<Vec<ScriptCall>, String> {
        const LOST: &str = "the script's engine has stopped";
        if let Some(source) = self.source.take() {
            self.start(source).map_err(|why| format!("the script could not be started: {why}"))?;
        }
        let (orders, reports) = self.link.take().ok_or(LOST)?;
        let budget = if is_recorded { &mut self.time_to_catch_up } else { &mut self.time_left };
        let left = *budget;
        orders.send(Order { results, time: left }).ok();
        // A blocking task, unlike a channel of tokio's, keeps a paused clock from running ahead.
        let wait = move || (reports.recv_timeout(left.saturating_add(OVERRUN)), reports);
        let (report, reports) = tokio::task::spawn_blocking(wait).await.map_err(|_| LOST)?;
        let Progress { calls, end, took } = report.map_err(|why| match why {
            RecvTimeoutError::Timeout => out_of_time(self.max_time),
            RecvTimeoutError::Disconnected => LOST.into(),
        })?;
        *budget = left.saturating_sub(took);
        (self.link, self.end) = (Some((orders, reports)), Some(end));
        calls
    }

    fn finish(&mut self) -> Result<String, String> {
        self.end.take().unwrap_or_else(|| Ok(String::new()))
    }
}

impl Drop for Threaded {
    fn drop(&mut self) {
        self.is_dropped.store(true, Relaxed);
    }
}
