//! Connections that end or fall silent, and processes that are gone.

use std::sync::Arc;
use std::time::Duration;

use korch_core::ErrorCode;
use korch_journal::Status;
use korch_journal::store::{Appended, RunQuery, Store};
use korch_postgres::PostgresStore;
use korch_swarm::{FnAgent, Swarm};
use tokio::sync::Notify;

use crate::proxy::Proxy;
use crate::support::{ALL, Database, beginning, cancelled, drain, fails_saying, step, until};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_keeps_a_claim_and_a_watch_through_lost_connections() {
    let database = Database::new().await;
    let store = database.store().await;
    let lease = store.create("r", beginning()).await.unwrap();
    let watch = store.watch("r");
    drain(&watch).await;
    assert!(database.end_sessions("true").await >= 3);

    lease.append(step()).await.unwrap();
    // A delivery may have gone unheard.
    drain(&watch).await;
    let other = database.store().await;
    assert_eq!(other.read("r", 0, ALL).await.unwrap().len(), 3);
    until(async || other.summary("r").await.unwrap().status == Status::Running).await;
    other.deliver("r", cancelled()).await.unwrap();
    watch.changed().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_frees_the_run_of_a_process_that_is_gone() {
    let database = Database::new().await;
    let url = database.url.clone();
    // A runtime that ends closes its connections with the claim still held, as a killed process does.
    let process = move || {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let store = PostgresStore::connect(&url).await.unwrap();
            std::mem::forget(store.create("r", beginning()).await.unwrap());
        });
    };
    tokio::task::spawn_blocking(process).await.unwrap();
    database.store().await.claim("r").await.unwrap().append(step()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_that_stops_answering_holds_no_request_for_ever() {
    let database = Database::new().await;
    let proxy = Proxy::new(&database).await;
    let store = PostgresStore::connect(&proxy.url).await.unwrap();
    let writing = store.create("writing", beginning()).await.unwrap();
    let leaving = store.create("leaving", beginning()).await.unwrap();
    proxy.freeze();

    let query = RunQuery::default();
    let many = futures::future::join_all((0..30).map(|_| store.read("writing", 0, ALL)));
    let (append, (), connect, create, deliver, list, reclaim, many) = tokio::join!(
        writing.append(step()),
        leaving.release(),
        PostgresStore::connect(&proxy.url),
        store.create("new", beginning()),
        store.deliver("writing", cancelled()),
        store.list(&query),
        store.reclaim(),
        many,
    );
    let results =
        [append.map(drop), connect.map(drop), create.map(drop), deliver, list.map(drop), reclaim];
    for result in results.into_iter().chain(many.into_iter().map(|read| read.map(drop))) {
        fails_saying(result, "no answer within");
    }

    // The release reaches the server once that answers, with no further call.
    proxy.thaw();
    let other = database.store().await;
    until(async || other.summary("leaving").await.unwrap().status == Status::Interrupted).await;
    assert_eq!(other.claim("writing").await.err().unwrap().code, ErrorCode::RunBusy);
    fails_saying(writing.append(step()).await, "cut off");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_stores_a_write_once_whose_answer_is_lost() {
    let database = Database::new().await;
    let proxy = Proxy::new(&database).await;
    let (store, other) =
        (PostgresStore::connect(&proxy.url).await.unwrap(), database.store().await);
    let lease = store.create("r", beginning()).await.unwrap();
    // So that each pooled connection has the statement prepared, and sends it at once.
    for _ in 0..2 {
        lease.append(step()).await.unwrap();
    }
    let watch = store.watch("r");
    drain(&watch).await;
    proxy.lose_answers();

    let deliver = async {
        until(async || other.read("r", 0, ALL).await.unwrap().len() == 5).await;
        other.deliver("r", cancelled()).await.unwrap();
    };
    let (appended, (), ()) = tokio::join!(lease.append(step()), deliver, watch.changed());
    assert_eq!(appended.unwrap(), Appended { position: 4, inbox_len: 1 });
    assert_eq!(lease.append(step()).await.unwrap().position, 6);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_that_stops_answering_lets_a_run_be_shut_down() {
    let database = Database::new().await;
    let proxy = Arc::new(Proxy::new(&database).await);
    let store = PostgresStore::connect(&proxy.url).await.unwrap();
    let frozen = Arc::new(Notify::new());
    let told = frozen.clone();
    let freeze = FnAgent::new("freeze", move |_| {
        proxy.freeze();
        told.notify_one();
        async { Ok("done") }
    });
    let swarm = Swarm::builder().add(freeze).store(store).build().unwrap();
    let handle = swarm.run("go").start().await.unwrap();
    frozen.notified().await;

    let run = handle.shutdown(Duration::from_millis(100)).await;
    fails_saying(run.answer_as::<String>(), "stopped while its store did not answer");
}
