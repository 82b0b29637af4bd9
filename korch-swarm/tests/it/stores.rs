use korch_swarm::store::suite;
use korch_swarm::{MemoryStore, SqliteStore};

#[tokio::test]
async fn the_memory_store_passes_the_suite() {
    suite::check(async || {
        let store = MemoryStore::new();
        [store.clone(), store]
    })
    .await;
}

#[tokio::test]
async fn the_sqlite_store_passes_the_suite() {
    let (folder, mut files) = (tempfile::tempdir().unwrap(), 0);
    suite::check(async || {
        files += 1;
        [(); 2].map(|()| SqliteStore::open(folder.path().join(format!("{files}.db"))).unwrap())
    })
    .await;
}
