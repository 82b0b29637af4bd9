use std::sync::Arc;

use foldhash::HashMap;
use korch_core::RunId;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::feed::Feed;

/// Who in this process watches which run of one store. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Watchers(Arc<Mutex<HashMap<RunId, Watched>>>);

#[derive(Debug, Default)]
struct Watched {
    watches: Vec<Arc<Notify>>,
    feed: Arc<Feed>,
}

impl Watchers {
    /// Watches a run until the watch is dropped.
    pub fn watch(&self, run: &str) -> Watch {
        let run = RunId::from(run);
        let woken = Arc::new(Notify::new());
        let mut runs = self.0.lock();
        let watched = runs.entry(run.clone()).or_default();
        watched.watches.push(woken.clone());
        Watch { watchers: self.clone(), run, woken, feed: watched.feed.clone() }
    }

    /// Wakes the watches of one run.
    pub fn wake(&self, run: &str) {
        for woken in self.0.lock().get(run).into_iter().flat_map(|it| &it.watches) {
            woken.notify_one();
        }
    }

    /// Wakes every watch, as after an outage in which a delivery may have been missed.
    pub fn wake_all(&self) {
        for woken in self.0.lock().values().flat_map(|it| &it.watches) {
            woken.notify_one();
        }
    }

    /// Whether nobody watches, so that the store need not look for deliveries.
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

/// Tells when a run's inbox may have something new.
#[derive(Debug)]
pub struct Watch {
    watchers: Watchers,
    run: RunId,
    woken: Arc<Notify>,
    feed: Arc<Feed>,
}

impl Watch {
    /// Wakes each watch of the run in this process, as when the run is let go.
    pub fn wake_all(&self) {
        self.watchers.wake(&self.run);
    }

    pub(crate) fn feed(&self) -> &Arc<Feed> {
        &self.feed
    }

    /// Returns once it has been woken since it last returned. It is safe to cancel.
    pub async fn changed(&self) {
        self.woken.notified().await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut runs = self.watchers.0.lock();
        let Some(Watched { watches, .. }) = runs.get_mut(&self.run) else { return };
        watches.retain(|woken| !Arc::ptr_eq(woken, &self.woken));
        if watches.is_empty() {
            runs.remove(&self.run);
        }
    }
}
