//! What any store does, and what this one does with its tables.

use std::time::Duration;

use korch_core::{Content, File};
use korch_journal::store::{Refusal, Runs, Store, suite};
use korch_journal::{Origin, Record, RunEntry, Status};
use korch_postgres::PostgresStore;

use crate::support::{
    ALL, Database, beginning, cancelled, drain, fails_saying, message, step, stopped, turn,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres_passes_the_suite() {
    let database = Database::new().await;
    let mut schemas = 0;
    suite::check(async || {
        schemas += 1;
        database.execute(&format!("create schema s{schemas}")).await;
        let url = format!("{}?options=-c%20search_path%3Ds{schemas}", database.url);
        // At once, so that both try to make the tables.
        tokio::try_join!(PostgresStore::connect(&url), PostgresStore::connect(&url)).unwrap().into()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_of_a_newer_format_is_refused() {
    let database = Database::new().await;
    database.store().await;
    database.execute("update korch_format set version = 99").await;
    fails_saying(
        PostgresStore::connect(&database.url).await,
        "format 99, and this korch reads up to 2",
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_watches_any_number_of_runs_on_one_session() {
    let database = Database::new().await;
    let (store, other) = (database.store().await, database.store().await);
    let _lease = other.create("r7", beginning()).await.unwrap();
    let watches: Vec<_> = (0..100).map(|run| store.watch(&format!("r{run}"))).collect();
    drain(&watches[7]).await;
    watches[8].changed().await;

    other.deliver("r7", cancelled()).await.unwrap();
    watches[7].changed().await;
    assert!(futures::FutureExt::now_or_never(watches[8].changed()).is_none());
    assert_eq!(database.end_sessions("query in ('listen korch', 'select')").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres_lets_a_message_or_the_deletion_of_its_thread_win_but_not_both() {
    let database = Database::new().await;
    let (store, other) = (database.store().await, database.store().await);
    for round in 0..20 {
        store.create("a", turn("t", None)).await.unwrap().release().await;
        let send = async {
            tokio::time::sleep(Duration::from_millis(round % 4)).await;
            store.create("b", turn("t", Some("a"))).await
        };
        let thread = ["a".into()];
        match tokio::join!(send, other.delete(&thread)) {
            (Ok(lease), deleted) => {
                assert_eq!(deleted, Err(Refusal::FollowedBy("b").of("a")));
                lease.release().await;
                other.delete(&["b".into(), "a".into()]).await.unwrap();
            }
            (Err(error), deleted) => {
                assert_eq!((error, deleted), (Refusal::Overtaken.of("b"), Ok(())));
            }
        }
        assert_eq!(database.number("select count(*) from korch_keys").await, 0);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gives_the_room_of_pruned_runs_back() {
    let database = Database::new().await;
    let store = database.store().await;
    let noise = || (0..100).map(|_| uuid::Uuid::new_v4().to_string()).collect::<String>();
    let old = store.create("old", beginning()).await.unwrap();
    old.append((0..2500).map(|_| message("a", &noise())).collect()).await.unwrap();
    old.append(vec![stopped(Status::Completed)]).await.unwrap();
    old.release().await;
    // It stands at the end of the files, so they cannot just be cut short.
    let live = store.create("live", beginning()).await.unwrap();
    live.append(vec![message("a", &noise())]).await.unwrap();
    let size = || database.number("select pg_total_relation_size('korch_records')");
    assert!(size().await > 9_000_000);

    assert_eq!(Runs::new(store.clone()).prune(Duration::ZERO).await.unwrap().len(), 1);
    assert!(size().await < 500_000, "{}", size().await);
    live.append(step()).await.unwrap();
    assert_eq!(store.read("live", 0, ALL).await.unwrap().len(), 4);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_keeps_a_file_once_and_deletes_it_with_the_last_run_that_has_it() {
    let database = Database::new().await;
    let store = database.store().await;
    let file = File::from_text("PRIVATE ".repeat(1000));
    let origin = Origin { objective: Content::from("Read").file(file).into(), ..Origin::default() };
    let record = Record::of_run(RunEntry::Created(origin.into()));
    for run in ["a", "b", "c"] {
        store.create(run, vec![record.clone()]).await.unwrap().release().await;
    }
    let copies = "select (select count(*) from korch_files)
        + (select count(*) from korch_records where body like '%PRIVATE%')";
    store.delete(&["a".into()]).await.unwrap();
    assert_eq!(database.number(copies).await, 1);
    store.delete(&["b".into(), "c".into()]).await.unwrap();
    assert_eq!(database.number(copies).await, 0);
    assert_eq!(database.number("select count(*) from korch_run_files").await, 0);
}
