//! Finding runs in a store, and hearing that it has changed.

use std::time::Duration;

use korch::prelude::*;
use korch::store::{RunQuery, SqliteStore};

fn echo(runs: &Runs) -> Swarm {
    let agent = FnAgent::new("a", |_| async { Ok("done") });
    Swarm::builder().add(agent).store(runs.clone()).build().unwrap()
}

#[tokio::test]
async fn a_search_finds_words_anywhere_in_any_order_and_case() {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = SqliteStore::open(folder.path().join("runs.db")).unwrap();
    for runs in [Runs::new(MemoryStore::new()), Runs::new(sqlite)] {
        let (swarm, padding) = (echo(&runs), "so ".repeat(200));
        drop(swarm.run(format!("{padding} the red\r\nKettle")).id("long").await.unwrap());
        drop(swarm.run("Ärger in der ΟΔΟΣ, red").id("short").await.unwrap());
        // Over a page of runs that only look as if they could match.
        for _ in 0..260 {
            drop(swarm.run(&*padding).await.unwrap());
        }
        for (words, limit, expected) in [
            ("red kettle", 9, &["long"][..]),
            (" KETTLE  red ", 9, &["long"]),
            ("οδοσ ärger", 9, &["short"]),
            ("red SHORT", 9, &["short"]),
            ("red", 9, &["short", "long"]),
            ("red", 1, &["short"]),
            ("red", 0, &[]),
            ("red teapot", 9, &[]),
        ] {
            let found = runs.list(&RunQuery::default().search(words).limit(limit)).await.unwrap();
            assert_eq!(Vec::from_iter(found.iter().map(|it| &*it.run_id)), expected, "{words}");
        }
    }
}

#[tokio::test]
async fn a_write_through_another_handle_is_a_change() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Runs::new(SqliteStore::open(folder.path().join("runs.db")).unwrap());
    let (watched, other) = (open(), open());
    let mut changes = watched.changes().await;
    assert!(tokio::time::timeout(Duration::from_millis(100), changes.changed()).await.is_err());
    let before = watched.store().revision().await;
    drop(echo(&other).run("Go").await.unwrap());
    changes.changed().await;
    assert!(before.is_some() && watched.store().revision().await != before);
}
