//! The journal's public API.

use korch_journal::store::{MemoryStore, suite};

#[tokio::test]
async fn the_memory_store_passes_the_suite() {
    suite::check(async || {
        let store = MemoryStore::new();
        [store.clone(), store]
    })
    .await;
}
