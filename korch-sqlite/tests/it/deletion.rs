//! What a deletion must leave standing.

use korch_journal::store::Store;
use korch_sqlite::SqliteStore;
use rusqlite::Connection;

use crate::support::*;

#[tokio::test]
async fn a_new_run_has_nothing_of_a_deleted_one_that_is_not_yet_erased() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    complete(&store, "old", 3, "private").await;
    // As a process leaves it that dies between deleting and erasing.
    let half_done = "INSERT INTO deleted_run SELECT number FROM run; DELETE FROM run";
    Connection::open(&path).unwrap().execute_batch(half_done).unwrap();

    let records = beginning();
    store.create("new", records.clone()).await.unwrap().release().await;
    assert_eq!(store.read("new", 0, 9).await.unwrap(), records);
    store.reclaim().await.unwrap();
    assert_eq!(store.read("new", 0, 9).await.unwrap(), records);
}
