//! The stores' suite, and what is particular to SQLite: the file, and processes that share it.

#![cfg(test)]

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
