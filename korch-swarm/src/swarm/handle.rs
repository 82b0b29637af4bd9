use std::fmt;
use std::future::{IntoFuture, pending};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use korch_core::{Error, ErrorCode};
use korch_journal::{Event, Events, Record, Report, RunEntry, Signed, Status, Stop};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::run::Run;
use crate::executor::{ActiveRun, Executor};

/// A live run: a [`Stream`] of its [`Event`]s that ends when the run comes to rest. Await the
/// handle for the [`Run`].
///
/// Dropping the handle stops the work unless it was [detached](Self::detach). A listener that falls
/// behind gets its deltas joined and loses notices, and never holds the run up.
#[must_use = "dropping the handle stops the run"]
pub struct RunHandle {
    active: ActiveRun,
    executor: Option<Arc<dyn Executor>>,
    events: Events,
    /// Interrupts the run, after so long.
    interrupt: oneshot::Sender<Duration>,
    task: AbortOnDropHandle<Run>,
}

impl RunHandle {
    pub(super) fn spawn(
        active: ActiveRun,
        executor: Option<Arc<dyn Executor>>,
        events: Events,
    ) -> Self {
        let (interrupt, grace) = oneshot::channel::<Duration>();
        let interrupted = async {
            match grace.await {
                Ok(Duration::ZERO) => {}
                Ok(grace) => tokio::time::sleep(grace).await,
                Err(_) => pending().await,
            }
        };
        let run = Run::drive(active.clone(), executor.clone(), interrupted);
        let task = AbortOnDropHandle::new(tokio::spawn(run.in_current_span()));
        Self { active, executor, events, interrupt, task }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        self.active.journal().id()
    }

    /// The next event, or `None` once the run has come to rest. It is safe to cancel in `select!`.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }

    /// The report as it stands now.
    pub fn report(&self) -> Report {
        self.active.journal().state().report(!self.task.is_finished())
    }

    /// Decides a pause, given as itself or by its id. What waits for it goes on at once, unless the
    /// run has come to rest by then and has to be resumed.
    ///
    /// # Errors
    /// As [`Runs::decide`](korch_journal::store::Runs::decide).
    pub async fn decide(
        &self,
        pause: impl AsRef<str>,
        decision: impl Into<Signed>,
    ) -> Result<(), Error> {
        self.active.decide(pause.as_ref(), decision.into()).await
    }

    /// Sends the run a signal, with or without a store.
    ///
    /// # Errors
    /// As [`Runs::signal`](korch_journal::store::Runs::signal).
    pub async fn signal(&self, name: &str, value: impl serde::Serialize) -> Result<(), Error> {
        self.active.signal(name, serde_json::to_value(value)?).await
    }

    /// Ends the run for good. Model calls are dropped at once, and keep their text so far. A side
    /// effect in flight has 5 seconds to end; after that it is [in doubt](Report::in_doubt).
    pub async fn cancel(self) -> Run {
        let cancelled = self.active.journal().cancel().await;
        let (run, entry) = match cancelled {
            Err(error) if error.code == ErrorCode::StoreFailed => {
                let run = self.finish(Some(Duration::ZERO)).await;
                (run, RunEntry::Stopped(Stop::failed(error).into()))
            }
            Err(_) => return self.finish(None).await,
            Ok(()) => (self.finish(None).await, RunEntry::Cancelled),
        };
        if run.status().is_final() {
            return run;
        }
        // The run had come to rest just before, or its store is away. Only the report lacks this.
        run.active.journal().push(Record::of_run(entry));
        Run::at_rest(run.active, run.executor)
    }

    /// Stops the run so that it can be resumed. No further step begins, and those in flight have
    /// this long to finish; a side effect that is cut off after that will be in doubt.
    pub async fn shutdown(self, grace: Duration) -> Run {
        self.active.stop();
        self.finish(Some(grace)).await
    }

    /// Lets the run go on by itself, and returns the rest of its events, which may be dropped.
    /// With a store, [`Runs`](korch_journal::store::Runs) can still reach it.
    pub fn detach(self) -> Events {
        self.task.detach();
        self.events
    }

    /// Waits for the run, which is interrupted after `grace`.
    fn finish(self, grace: Option<Duration>) -> BoxFuture<'static, Run> {
        let Self { active, executor, interrupt, task, .. } = self;
        if let Some(grace) = grace {
            interrupt.send(grace).ok();
        }
        async move {
            task.await.unwrap_or_else(|ended| {
                let stop = match ended.is_panic() {
                    true => {
                        Stop::failed(Error::agent(active.team().secrets().mask(&ended.to_string())))
                    }
                    false => Stop::new(Status::Interrupted),
                };
                let stop = active.journal().state().noting_doubts(stop);
                active.journal().push(Record::of_run(RunEntry::Stopped(stop.into())));
                Run::at_rest(active, executor)
            })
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
