//! What an engine's workers rely on.

use std::sync::Arc;

use korch_core::{Content, ErrorCode, Secrets};
use korch_journal::store::{Handover, Lease, Runs, SharedStore, Store, Topic};
use korch_journal::{Definition, Digest, Record, RunEntry, Status};
use korch_postgres::PostgresStore;

use crate::support::{
    ALL, Database, beginning, cancelled, decided, message, paused, step, stopped, turn,
};

fn handover(ticket: &str) -> Handover {
    Handover { queue: "q".into(), ticket: ticket.into(), job: format!("job {ticket}") }
}

/// A store whose run `r` an engine has under the ticket `1`.
async fn handed_over() -> PostgresStore {
    let store = Database::new().await.store().await;
    let lease = store.create("r", beginning()).await.unwrap();
    shared(&store).hand_over("r", &handover("1")).await.unwrap();
    assert_eq!(lease.append(step()).await.unwrap_err().code, ErrorCode::RunBusy);
    store
}

fn shared(store: &PostgresStore) -> &dyn SharedStore {
    store.shared().unwrap()
}

async fn part(store: &PostgresStore, path: &str, epoch: i64) -> Arc<dyn Lease> {
    shared(store).claim_part("r", "1", &path.into(), epoch).await.unwrap().unwrap().0
}

async fn status(store: &PostgresStore) -> Status {
    store.summary("r").await.unwrap().status
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_fences_each_part_and_keeps_a_definition_once() {
    let store = handed_over().await;
    assert_eq!(store.claim("r").await.err().unwrap().code, ErrorCode::RunBusy);
    let (early, a, b) =
        (part(&store, "a", 1).await, part(&store, "a", 2).await, part(&store, "b", 1).await);
    assert_eq!(early.append(step()).await.unwrap_err().code, ErrorCode::RunBusy);

    let digest = Digest::random();
    let defined =
        Record::of_run(RunEntry::Defined(digest, Definition::Content(Content::from("big").into())));
    let [of_a, of_b] = ["a", "b"].map(|path| message(path, "hi"));
    a.append(vec![defined.clone(), of_a]).await.unwrap();
    b.append(vec![defined.clone(), of_b.clone()]).await.unwrap();
    assert_eq!(store.read("r", 0, ALL).await.unwrap().len(), 5);
    let topics = [Topic::steps(&"b".into()), Topic::definition(digest), Topic::definition(digest)];
    assert_eq!(shared(&store).excerpt("r", &topics, 0).await.unwrap(), [defined, of_b.clone()]);
    assert_eq!(shared(&store).excerpt("r", &topics, 3).await.unwrap(), [of_b]);

    assert!(shared(&store).rest("r", "1", stopped(Status::Failed), None).await.unwrap());
    assert_eq!(a.append(step()).await.unwrap_err().code, ErrorCode::RunBusy);
    assert_eq!(shared(&store).job("r").await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_hands_over_a_queued_run_that_another_process_has_opened() {
    let database = Database::new().await;
    let (sender, store) = (database.store().await, database.store().await);
    sender.create("r", turn("t", None)).await.unwrap().release().await;
    let lease = store.claim("r").await.unwrap();
    lease.append(vec![Record::of_run(RunEntry::Opened(None))]).await.unwrap();
    shared(&store).hand_over("r", &handover("1")).await.unwrap();
    lease.release().await;

    let summary = sender.summary("r").await.unwrap();
    assert_eq!((summary.status, summary.is_held), (Status::Running, true));
    assert_eq!(sender.delete(&["r".into()]).await.unwrap_err().code, ErrorCode::RunBusy);
    assert_eq!(shared(&sender).unannounced("q").await.unwrap(), [("job 1".to_owned(), 0)]);
    part(&sender, "a", 1).await.append(step()).await.unwrap();
    sender.create("next", turn("t", Some("r"))).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_voids_the_ticket_of_a_cancelled_run_but_not_its_leases() {
    let store = handed_over().await;
    let lease = part(&store, "a", 1).await;
    store.deliver("r", cancelled()).await.unwrap();

    assert_eq!(lease.append(vec![paused("late")]).await.unwrap().inbox_len, 1);
    assert!(shared(&store).claim_part("r", "1", &"b".into(), 1).await.unwrap().is_none());
    assert!(shared(&store).rest("r", "1", stopped(Status::Completed), None).await.unwrap());
    assert_eq!(store.read("r", 0, ALL).await.unwrap().len(), 4);
    assert_eq!(status(&store).await, Status::Cancelled);
    assert_eq!(store.open_pauses(None, ALL).await.unwrap(), []);

    // Whoever goes on from the run claims it first, so that nothing is added behind their back.
    assert!(!store.summary("r").await.unwrap().is_held);
    let _claim = store.claim("r").await.unwrap();
    assert_eq!(lease.append(step()).await.unwrap_err().code, ErrorCode::RunBusy);

    let _lease = store.create("early", beginning()).await.unwrap();
    store.deliver("early", cancelled()).await.unwrap();
    shared(&store).hand_over("early", &handover("2")).await.unwrap();
    assert_eq!(shared(&store).job("early").await.unwrap(), None);
    assert_eq!(shared(&store).unannounced("q").await.unwrap(), []);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_wakes_a_paused_run_of_an_engine_for_a_decision_alone() {
    let store = handed_over().await;
    let unannounced = async || shared(&store).unannounced("q").await.unwrap();
    assert_eq!(unannounced().await, [("job 1".to_owned(), 0)]);
    shared(&store).announced("r", "1", 0).await.unwrap();
    assert_eq!(unannounced().await, []);

    part(&store, "a", 1).await.append(vec![paused("p"), paused("q")]).await.unwrap();
    store.deliver("r", decided("p")).await.unwrap();
    let next = handover("2");
    let rest = |read| shared(&store).rest("r", "1", stopped(Status::Paused), Some((&next, read)));
    assert!(!rest(0).await.unwrap(), "the job has not heard the decision");
    assert!(rest(1).await.unwrap());
    assert_eq!(Runs::new(store.clone()).stranded().await.unwrap(), []);

    let labels = Record::labels(&[("a".into(), "b".into())].into(), &Secrets::default());
    store.deliver("r", labels).await.unwrap();
    assert_eq!((status(&store).await, unannounced().await), (Status::Paused, vec![]));
    store.deliver("r", decided("q")).await.unwrap();
    assert_eq!(status(&store).await, Status::Running);
    assert_eq!(unannounced().await, [("job 2".to_owned(), 3)]);
    assert_eq!(store.inbox("r", 0).await.unwrap().len(), 3);
}
