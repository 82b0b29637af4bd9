//! What a deletion must leave standing.

use korch_core::RunId;
use korch_journal::store::{Refusal, Store};
use korch_sqlite::SqliteStore;
use rusqlite::Connection;

use crate::support::*;

#[tokio::test]
async fn a_turn_is_kept_for_the_next_of_its_own_thread() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    let turns = [("a", "t", None), ("x", "u", None), ("b", "t", Some("a")), ("c", "t", Some("b"))];
    for (run, thread, after) in turns {
        let first = created(turn(thread, after.map(RunId::from)));
        store.create(run, vec![first]).await.unwrap().release().await;
    }
    let delete = async |runs: &[&str]| {
        store.delete(&runs.iter().map(|run| RunId::from(*run)).collect::<Vec<_>>()).await
    };
    assert_eq!(delete(&["a"]).await, Err(Refusal::FollowedBy("b").of("a")));
    assert_eq!(delete(&["a", "b"]).await, Err(Refusal::FollowedBy("c").of("b")));
    assert_eq!(delete(&["c", "a"]).await, Err(Refusal::FollowedBy("b").of("a")));
    delete(&["x"]).await.unwrap();
    delete(&["b", "c"]).await.unwrap();
    delete(&["a"]).await.unwrap();
}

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
