//! Takes a live run's events to the one who started it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use futures::{Stream, StreamExt};
use parking_lot::Mutex;

use crate::backlog::Backlog;
use crate::event::Event;

#[derive(Debug, Default)]
struct Channel {
    queue: Mutex<Queue>,
    is_unread: AtomicBool,
}

#[derive(Debug, Default)]
struct Queue {
    backlog: Backlog,
    has_ended: bool,
    reader: Option<Waker>,
}

impl Channel {
    fn change(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue.lock();
        if !queue.has_ended {
            change(&mut queue);
        }
        let reader = queue.reader.take();
        drop(queue);
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

/// Ends the stream when the last sender is gone.
#[derive(Debug)]
struct Sending(Arc<Channel>);

impl Drop for Sending {
    fn drop(&mut self) {
        self.0.change(|queue| queue.has_ended = true);
    }
}

/// The sending end of a run's [`Events`].
#[derive(Clone, Debug)]
pub struct EventSender {
    channel: Arc<Sending>,
    can_end: bool,
}

impl EventSender {
    /// A sender, and the stream that it feeds.
    pub fn channel() -> (Self, Events) {
        let channel = Arc::<Channel>::default();
        (Self { channel: Sending(channel.clone()).into(), can_end: true }, Events(channel))
    }

    /// A sender for one of several runs, whose end does not end the stream.
    #[must_use]
    pub fn for_one_run(&self) -> Self {
        Self { can_end: false, ..self.clone() }
    }

    pub(crate) fn has_listener(&self) -> bool {
        !self.channel.0.is_unread.load(Relaxed)
    }

    /// Adds an event, unless the stream has ended or was dropped.
    pub fn send(&self, event: Event) {
        self.channel.0.change(|queue| queue.backlog.push(0, event));
    }

    /// Ends the stream. A run that has come to rest still holds its sender.
    pub fn end(&self) {
        if self.can_end {
            self.channel.0.change(|queue| queue.has_ended = true);
        }
    }
}

/// The [`Stream`] of a run's events, which ends when the run comes to rest. Dropping it does
/// nothing to the run, so it can be handed to a client that may hang up.
#[derive(Debug)]
pub struct Events(Arc<Channel>);

impl Events {
    /// The next event, or `None` once the run has come to rest. It is safe to cancel in `select!`.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let budget = std::task::ready!(tokio::task::coop::poll_proceed(context));
        let mut queue = self.0.queue.lock();
        let event = queue.backlog.pop();
        if event.is_none() && !queue.has_ended {
            queue.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        budget.made_progress();
        Poll::Ready(event)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.0.is_unread.store(true, Relaxed);
        *self.0.queue.lock() = Queue { has_ended: true, ..Queue::default() };
    }
}
