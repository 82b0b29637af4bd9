//! What a run's driver tells the subscribers in its own process: how far the store has come, and
//! the events that no store gets.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::backlog::Backlog;
use crate::event::{Event, EventKind};
use crate::path::Path;

#[derive(Debug, Default)]
pub(crate) struct Feed(Mutex<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Counts the drivers, so that one that has let go says nothing for the next.
    drivers: u64,
    /// How many records the store has, while a driver is there.
    position: Option<usize>,
    /// The deltas of each reply that is not stored yet, joined, for a reader that comes late.
    replies: HashMap<Path, Vec<Event>>,
    readers: Vec<Weak<Reader>>,
}

/// Each of its events is marked with the number of records that come before it.
#[derive(Debug, Default)]
pub(crate) struct Reader {
    backlog: Mutex<Backlog>,
    pub woken: Notify,
}

/// What a reader is to do next.
pub(crate) enum Next {
    Take(Box<Event>),
    /// Read the store as far as this position, and then wait to be woken.
    ReadTo(usize),
    /// Nobody in this process drives the run.
    ReadAll,
}

impl Feed {
    pub fn reader(&self) -> Arc<Reader> {
        let reader = Arc::<Reader>::default();
        let shared = &mut *self.0.lock();
        for delta in shared.replies.values().flatten() {
            reader.backlog.lock().push(shared.position.unwrap_or(0), delta.clone());
        }
        shared.readers.retain(|reader| reader.strong_count() > 0);
        shared.readers.push(Arc::downgrade(&reader));
        reader
    }

    /// For a reader that has had so many records.
    pub fn next(&self, reader: &Reader, position: usize) -> Next {
        let shared = self.0.lock();
        let mut backlog = reader.backlog.lock();
        let mark = backlog.next_mark();
        if mark.is_some_and(|mark| mark <= position)
            && let Some(event) = backlog.pop()
        {
            return Next::Take(event.into());
        }
        mark.or(shared.position).map_or(Next::ReadAll, Next::ReadTo)
    }

    pub fn publisher(self: &Arc<Self>, position: usize) -> Publisher {
        let mut shared = self.0.lock();
        shared.drivers += 1;
        shared.position = Some(position);
        shared.replies.clear();
        shared.wake();
        Publisher { feed: self.clone(), driver: shared.drivers }
    }
}

impl Shared {
    fn wake(&self) {
        for reader in self.readers.iter().filter_map(Weak::upgrade) {
            reader.woken.notify_one();
        }
    }
}

/// A driver's end of a feed.
#[derive(Debug)]
pub(crate) struct Publisher {
    feed: Arc<Feed>,
    driver: u64,
}

impl Publisher {
    fn change(&self, change: impl FnOnce(&mut Shared, usize)) {
        let shared = &mut *self.feed.0.lock();
        if let Some(position) = shared.position.filter(|_| shared.drivers == self.driver) {
            change(shared, position);
            shared.wake();
        }
    }

    /// The store has so many records, the last of which may end a conversation's reply.
    pub fn advance(&self, position: usize, ended_reply: Option<&Path>) {
        self.change(|shared, _| {
            shared.position = Some(position);
            if let Some(path) = ended_reply {
                shared.replies.remove(path);
            }
        });
    }

    pub fn publish(&self, event: &Event) {
        self.change(|shared, position| {
            for reader in shared.readers.iter().filter_map(Weak::upgrade) {
                reader.backlog.lock().push(position, event.clone());
            }
            match event.kind {
                EventKind::ReplyRestarted => _ = shared.replies.remove(&event.path),
                EventKind::TextDelta { .. } | EventKind::ReasoningDelta { .. } => {
                    let so_far = shared.replies.entry(event.path.clone()).or_default();
                    if !so_far.last_mut().is_some_and(|last| last.join(event)) {
                        so_far.push(event.clone());
                    }
                }
                _ => {}
            }
        });
    }

    pub fn close(&self) {
        self.change(|shared, _| {
            shared.position = None;
            shared.replies.clear();
        });
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.close();
    }
}
