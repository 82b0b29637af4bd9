//! A run's events for any reader, in any process, at any time.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use korch_core::Error;
use tokio::time::Instant;

use crate::event::{Event, EventKind};
use crate::feed::{Next, Reader};
use crate::record::Record;
use crate::state::RunState;
use crate::status::Status;
use crate::store::{PAGE, Runs, Waiter, end_of_cancellation};

impl Runs {
    /// A run's events after the one whose [`seq`](Event::seq) is `after`, or with `None` all of
    /// them: those so far, and then each as it happens. The last is
    /// [`RunStopped`](EventKind::RunStopped), once the run is at rest.
    ///
    /// Those with a `seq` are the same for every reader. A reader in the process that drives the
    /// run also gets deltas and notices, and first the text so far of each reply that is coming.
    pub async fn subscribe(
        &self,
        run: &str,
        after: impl Into<Option<usize>>,
    ) -> Result<Subscription, Error> {
        let first = after.into().map_or(0, |seq| seq.saturating_add(1));
        let waiter = Waiter::new(self.store(), run);
        let reader = waiter.watch().feed().reader();
        let subscriber = Subscriber {
            unread: self.read(run, 0, PAGE).await?.into(),
            runs: self.clone(),
            state: RunState::new(run),
            position: 0,
            told: None,
            resting: None,
            cancellation_ends: None,
            first,
            waiter,
            reader,
        };
        let events = futures::stream::try_unfold(subscriber, async |mut subscriber| {
            Ok(subscriber.next().await?.map(|event| (event, subscriber)))
        });
        Ok(Subscription(events.fuse().boxed()))
    }
}

/// The [`Stream`] that [`Runs::subscribe`] gives. It holds nobody up, and dropping it stops nothing.
/// An error, which comes when the store fails or the run is deleted, ends it.
pub struct Subscription(BoxStream<'static, Result<Event, Error>>);

impl Subscription {
    /// The next event, or `None` once the run has come to rest. It is safe to cancel in `select!`.
    ///
    /// # Errors
    /// `STORE_FAILED` or `RUN_NOT_FOUND`.
    pub async fn next_event(&mut self) -> Result<Option<Event>, Error> {
        self.next().await.transpose()
    }
}

impl Stream for Subscription {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}

struct Subscriber {
    runs: Runs,
    waiter: Waiter,
    reader: Arc<Reader>,
    state: RunState,
    /// How many records the state has.
    position: usize,
    unread: VecDeque<Record>,
    /// The first `seq` that is wanted.
    first: usize,
    /// The status that the latest event gave, if it was a stop.
    told: Option<Status>,
    /// How the run was at rest, just before the latest read.
    resting: Option<Status>,
    cancellation_ends: Option<Instant>,
}

impl Subscriber {
    async fn next(&mut self) -> Result<Option<Event>, Error> {
        loop {
            let is_driven_here = match self.waiter.watch().feed().next(&self.reader, self.position)
            {
                Next::Take(event) => return Ok(Some(*event)),
                Next::ReadTo(end) if end <= self.position => {
                    self.reader.woken.notified().await;
                    continue;
                }
                Next::ReadTo(_) => true,
                Next::ReadAll => false,
            };
            if let Some(record) = self.unread.pop_front() {
                match self.take(&record) {
                    Some(event) => return Ok(Some(event)),
                    None => continue,
                }
            }
            let run = &self.state.summary().run_id;
            self.unread = self.runs.read(run, self.position, PAGE).await?.into();
            if !self.unread.is_empty() {
                self.resting = None;
                self.waiter.reset();
                continue;
            }
            if let Some(status) = self.resting {
                return Ok(self.last_event(status));
            }
            self.resting = if is_driven_here { None } else { self.rest().await? };
            if self.resting.is_none() {
                tokio::select! {
                    () = self.waiter.changed() => {}
                    () = self.reader.woken.notified() => {}
                }
            }
        }
    }

    fn take(&mut self, record: &Record) -> Option<Event> {
        let seq = self.position;
        self.position += 1;
        let event = self.state.observe(record).event;
        self.told = match event.as_ref().map(|event| &event.kind) {
            Some(EventKind::RunStopped { status }) => Some(*status),
            Some(_) => None,
            None => self.told.filter(|_| self.state.status() != Status::Running),
        };
        event.filter(|_| seq >= self.first).map(|event| Event { seq: Some(seq), ..event })
    }

    /// The run's status, if nobody is at work on it.
    async fn rest(&mut self) -> Result<Option<Status>, Error> {
        let run = self.runs.summary(&self.state.summary().run_id).await?;
        let may_go_on = match run.status {
            Status::Queued | Status::Running => true,
            Status::Cancelled if self.state.stop().is_some() => false,
            Status::Cancelled => {
                let end = *self.cancellation_ends.get_or_insert_with(|| end_of_cancellation(&run));
                let has_workers = self.runs.store().shared().is_some() && Instant::now() < end;
                run.is_held || (has_workers && self.state.has_running_side_effects())
            }
            _ => false,
        };
        Ok((!may_go_on).then_some(run.status))
    }

    /// A driver that dies records no stop, and a decision can come after one.
    fn last_event(&mut self, status: Status) -> Option<Event> {
        let is_told = self.told.replace(status) == Some(status);
        (!is_told).then(|| Event::stopped(self.state.summary().run_id.clone(), status))
    }
}
