use std::time::Duration;

use futures::future::join_all;
use korch_core::async_trait;

use super::*;
use crate::store::{Appended, MemoryStore};

/// Takes a second over each write, and notes its size.
#[derive(Default)]
struct SlowLease(Mutex<Vec<usize>>);

#[async_trait]
impl Lease for SlowLease {
    async fn append(&self, records: Vec<Record>) -> Result<Appended, Error> {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut sizes = self.0.lock();
        let position = 1 + sizes.iter().sum::<usize>();
        sizes.push(records.len());
        Ok(Appended { position, inbox_len: 0 })
    }

    async fn release(&self) {}
}

#[tokio::test(start_paused = true)]
async fn those_who_commit_together_go_on_sharing_their_writes() {
    let lease = Arc::<SlowLease>::default();
    let journal = Journal::new(Recording::begin("r".into(), Arc::default()), None);
    let journal = journal.stored(MemoryStore::new().into(), Some(lease.clone()), 0);
    join_all((0..16).map(async |_| {
        for _ in 0..10 {
            journal.push(Record::of_run(RunEntry::Warning("w".into())));
            let own = journal.recording().records().len();
            journal.commit().await.unwrap();
            assert!(journal.position() >= own);
        }
    }))
    .await;
    let sizes = lease.0.lock();
    assert_eq!(sizes.iter().sum::<usize>(), 160);
    assert!(sizes.len() <= 20, "{sizes:?}");
}
