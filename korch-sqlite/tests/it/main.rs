//! The stores' suite, and what is particular to SQLite: the file, and processes that share it.

#![cfg(test)]

mod deletion;
mod file;
#[cfg(unix)]
mod locks;
mod migration;
#[cfg(unix)]
mod processes;
#[cfg(unix)]
mod read_only;
mod space;
mod support;
#[cfg(unix)]
mod swarm;

use korch_journal::Status;
use korch_journal::store::Store;
use korch_sqlite::SqliteStore;

#[tokio::test]
async fn it_passes_the_stores_suite() {
    let folder = tempfile::tempdir().unwrap();
    let mut files = 0;
    korch_journal::store::suite::check(async || {
        files += 1;
        [(); 2].map(|()| SqliteStore::open(folder.path().join(format!("{files}.db"))).unwrap())
    })
    .await;
}

#[tokio::test]
async fn a_caller_that_blocks_its_runtimes_thread_gets_its_replies() {
    let (_folder, path) = support::place();
    let store = SqliteStore::open(&path).unwrap();
    let work = tokio::task::unconstrained(support::complete(&store, "r", 100, "text"));
    futures::executor::block_on(work);
    assert_eq!(store.summary("r").await.unwrap().status, Status::Completed);
}
