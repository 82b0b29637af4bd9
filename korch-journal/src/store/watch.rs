use std::sync::Arc;

use foldhash::HashMap;
use korch_core::RunId;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// Who in this process watches which run of one store. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Watchers(Arc<Mutex<HashMap<RunId, Vec<Arc<Notify>>>>>);

impl Watchers {
    /// Watches a run until the watch is dropped.
    pub fn watch(&self, run: &str) -> Watch {
        let run = RunId::from(run);
        let woken = Arc::new(Notify::new());
        self.0.lock().entry(run.clone()).or_default().push(woken.clone());
        Watch { watchers: self.clone(), run, woken }
    }

    /// Wakes the watches of one run.
    pub fn wake(&self, run: &str) {
        for woken in self.0.lock().get(run).into_iter().flatten() {
            woken.notify_one();
        }
    }

    /// Wakes every watch, as after an outage in which a delivery may have been missed.
    pub fn wake_all(&self) {
        for woken in self.0.lock().values().flatten() {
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
}

impl Watch {
    /// Returns once it has been woken since it last returned. It is safe to cancel.
    pub async fn changed(&self) {
        self.woken.notified().await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut runs = self.watchers.0.lock();
        let Some(watches) = runs.get_mut(&self.run) else { return };
        watches.retain(|woken| !Arc::ptr_eq(woken, &self.woken));
        if watches.is_empty() {
            runs.remove(&self.run);
        }
    }
}
