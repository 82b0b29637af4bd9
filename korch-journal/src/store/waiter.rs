use std::sync::Arc;
use std::time::Duration;

use super::interface::Store;
use super::watch::Watch;

const MIN_WAIT: Duration = Duration::from_millis(10);
const MAX_WAIT: Duration = Duration::from_millis(250);

/// Waits for a run that somebody else drives. A driver in this process says when it lets go. One in
/// another does not, and nor does one that dies, so the waiter also wakes by itself, ever less often.
#[derive(Debug)]
pub struct Waiter {
    watch: Watch,
    wait: Duration,
}

impl Waiter {
    /// Begins to watch. Look at the run after this, so that no change is missed.
    pub fn new(store: &Arc<dyn Store>, run: &str) -> Self {
        Self { watch: store.watch(run), wait: MIN_WAIT }
    }

    /// Returns when the run may have changed. It is safe to cancel.
    pub async fn changed(&mut self) {
        tokio::time::timeout(self.wait, self.watch.changed()).await.ok();
        self.wait = MAX_WAIT.min(self.wait * 5 / 4);
    }

    /// Notes that the run has changed, so that the next wait is short.
    pub fn reset(&mut self) {
        self.wait = MIN_WAIT;
    }

    /// The watch that it has.
    pub fn watch(&self) -> &Watch {
        &self.watch
    }
}
