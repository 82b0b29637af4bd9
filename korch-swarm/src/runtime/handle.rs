use std::fmt;
use std::future::IntoFuture;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::run::Order;
use super::{Run, RunState};
use crate::{Decision, Error, Event, Events, Report};

/// A live run: a [`Stream`] of its [`Event`]s that ends when the run comes to rest. Await the
/// handle for the [`Run`].
///
/// Dropping the handle stops the work unless it was [detached](Self::detach). A listener that falls
/// behind loses text deltas and notices, and never holds the run up.
#[must_use = "dropping the handle stops the run"]
pub struct RunHandle {
    state: Arc<RunState>,
    events: Events,
    order: oneshot::Sender<(Order, Duration)>,
    task: AbortOnDropHandle<Run>,
}

impl RunHandle {
    pub(super) fn spawn(state: Arc<RunState>, events: Events) -> Self {
        let (order, ordered) = oneshot::channel();
        let ordered = async {
            let Ok((order, grace)) = ordered.await else { return std::future::pending().await };
            if grace > Duration::ZERO {
                tokio::time::sleep(grace).await;
            }
            order
        };
        let task = tokio::spawn(Run::drive(state.clone(), ordered).in_current_span());
        Self { state, events, order, task: AbortOnDropHandle::new(task) }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.state.id
    }

    /// The next event, or `None` once the run has come to rest. It is safe to cancel in `select!`.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }

    /// The report as it stands now.
    pub fn report(&self) -> Report {
        self.state.report(!self.task.is_finished())
    }

    /// Decides a pause, given as itself or by its id. What waits for it goes on at once, unless the
    /// run has come to rest by then and has to be resumed.
    ///
    /// # Errors
    /// As [`Runs::decide`](crate::Runs::decide).
    pub async fn decide(&self, pause: impl AsRef<str>, decision: Decision) -> Result<(), Error> {
        self.state.decide(pause.as_ref(), decision).await
    }

    /// Ends the run for good. Calls in flight are dropped.
    pub async fn cancel(self) -> Run {
        self.finish(Some((Order::Cancel, Duration::ZERO))).await
    }

    /// Stops the run so that it can be resumed. No further step begins, and those in flight have
    /// this long to finish; a side effect that is cut off after that will be in doubt.
    pub async fn shutdown(self, grace: Duration) -> Run {
        self.state.stopping.store(true, Relaxed);
        self.finish(Some((Order::Interrupt, grace))).await
    }

    /// Lets the run go on by itself, and returns the rest of its events, which may be dropped.
    /// With a store, [`Runs`](crate::Runs) can still reach it.
    pub fn detach(self) -> Events {
        self.task.detach();
        self.events
    }

    fn finish(self, order: Option<(Order, Duration)>) -> BoxFuture<'static, Run> {
        let Self { state, order: sender, task, .. } = self;
        let cancels = matches!(order, Some((Order::Cancel, _)));
        order.and_then(|order| sender.send(order).ok());
        async move {
            let run = task.await.unwrap_or_else(|_| Run::at_rest(state.clone()));
            if !cancels || run.status().is_final() {
                return run;
            }
            // The run had paused or failed just before the order came.
            super::run::cancel(&state).await;
            Run::at_rest(state)
        }
        .boxed()
    }
}

impl Stream for RunHandle {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_next_unpin(context)
    }
}

impl IntoFuture for RunHandle {
    type Output = Run;
    type IntoFuture = BoxFuture<'static, Run>;

    fn into_future(self) -> Self::IntoFuture {
        self.finish(None)
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle").field("id", &self.id()).finish_non_exhaustive()
    }
}
