//! Tells when anything in a store has changed, for views of many runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::interface::Store;
use super::runs::Runs;

const LOOK_INTERVAL: Duration = Duration::from_millis(40);
/// A driver that dies writes nothing, and yet its run is then listed as interrupted.
const MAX_WAIT: Duration = Duration::from_secs(2);

impl Runs {
    /// Begins to watch the whole store. Read it after this, so that no change is missed. To follow
    /// one run, [`subscribe`](Self::subscribe).
    pub async fn changes(&self) -> Changes {
        Changes { store: self.store().clone(), seen: self.store().revision().await }
    }
}

/// What [`Runs::changes`] gives.
pub struct Changes {
    store: Arc<dyn Store>,
    seen: Option<u64>,
}

impl Changes {
    /// Returns soon after any process has written to the store, and otherwise after two seconds. It
    /// is safe to cancel.
    pub async fn changed(&mut self) {
        let end = Instant::now() + MAX_WAIT;
        while Instant::now() < end {
            tokio::time::sleep(LOOK_INTERVAL).await;
            let revision = self.store.revision().await;
            if std::mem::replace(&mut self.seen, revision) != revision {
                return;
            }
        }
    }
}

impl std::fmt::Debug for Changes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Changes").field("seen", &self.seen).finish_non_exhaustive()
    }
}
