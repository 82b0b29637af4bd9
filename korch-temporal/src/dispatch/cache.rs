use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use korch_core::Error;
use korch_journal::{Digest, Path, Record};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

const KEPT_FOR: Duration = Duration::from_secs(30);

type Slot = Arc<OnceCell<Vec<Record>>>;

/// Records that never change and that many tasks need, such as the list of a `for_each`. Reading
/// them for each task would take time in the square of the run's size.
#[derive(Default)]
pub(super) struct Cache(Mutex<HashMap<(Digest, Path), (Slot, Instant)>>);

impl Cache {
    pub async fn get(
        &self,
        key: (Digest, Path),
        read: impl Future<Output = Result<Vec<Record>, Error>>,
    ) -> Result<Vec<Record>, Error> {
        let slot = {
            let mut slots = self.0.lock();
            let (slot, used) = slots.entry(key).or_insert((Slot::default(), Instant::now()));
            *used = Instant::now();
            slot.clone()
        };
        slot.get_or_try_init(|| read).await.cloned()
    }

    pub fn forget_unused(&self) {
        self.0.lock().retain(|_, (_, used)| used.elapsed() < KEPT_FOR);
    }
}
