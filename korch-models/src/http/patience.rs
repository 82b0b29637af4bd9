//! How long one request waits for its server.

use std::pin::Pin;
use std::time::Duration;

use korch_core::HumanDuration;
use tokio::time::{Instant, Sleep, sleep};

use crate::fault::Fault;

/// How long the end of a body may lag behind its last event. Seeing it keeps the connection.
const LINGER: Duration = Duration::from_millis(200);

/// One timer serves all reads, since moving it is far cheaper than setting another (`served`).
pub(super) struct Patience {
    idle: Duration,
    timer: Pin<Box<Sleep>>,
}

impl Patience {
    pub fn new(idle: Duration) -> Self {
        Self { idle, timer: Box::pin(sleep(idle)) }
    }

    /// Waits for a read, unless the server is silent for too long.
    pub async fn wait<T, E: std::error::Error>(
        &mut self,
        read: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        let idle = self.idle;
        let silence = async {
            // A timeout too long to add stays as far off as `sleep` has put it.
            if let Some(deadline) = Instant::now().checked_add(idle) {
                self.timer.as_mut().reset(deadline);
            }
            self.timer.as_mut().await;
        };
        tokio::select! {
            biased;
            read = read => read.map_err(Fault::of_transport),
            () = silence => Err(Fault::passing(format!(
                "nothing came for {} (`idle_timeout`)",
                HumanDuration(idle)
            ))),
        }
    }

    /// Gives the end of a body a moment to come.
    pub async fn linger(&self, end: impl Future<Output = ()>) {
        let moment = async {
            // It has mostly come already, and a short timer wakes another thread (`react_http`).
            tokio::task::yield_now().await;
            sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            () = end => {}
            () = moment => {}
        }
    }
}
