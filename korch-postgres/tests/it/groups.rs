//! Requests of many runs that share a statement.

use futures::future::join_all;
use korch_core::ErrorCode;
use korch_journal::Status;
use korch_journal::store::{RunQuery, Store};

use crate::support::{
    ALL, Database, beginning, cancelled, client, message, step, stopped, turn, until,
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gives_each_of_many_writers_its_own_answer() {
    let database = Database::new().await;
    let store = &database.store().await;
    // More than a group takes. Each tenth is refused, and each seventh has a delivery to hear of.
    let write = async |number: usize| {
        let (run, thread) = (format!("r{number}"), format!("t{number}"));
        let after = number.is_multiple_of(10).then_some("gone");
        let lease = match store.create(&run, turn(&thread, after)).await {
            Err(error) => {
                return assert_eq!((error.code, after), (ErrorCode::RunBusy, Some("gone")));
            }
            Ok(lease) => lease,
        };
        let mut records = store.read(&run, 0, ALL).await.unwrap();
        let delivered = usize::from(number.is_multiple_of(7));
        if delivered > 0 {
            records.push(cancelled());
            store.deliver(&run, records.last().unwrap().clone()).await.unwrap();
        }
        let more: Vec<_> = (0..=number % 3).map(|_| message("a", &run)).collect();
        let appended = lease.append(more.clone()).await.unwrap();
        assert_eq!((appended.position, appended.inbox_len), (records.len(), delivered));
        records.extend(more.into_iter().chain([stopped(Status::Completed)]));
        lease.append_last(vec![records.last().unwrap().clone()]).await.unwrap();
        lease.release().await;

        assert_eq!(store.read(&run, 0, ALL).await.unwrap(), records);
        let listed = store.list(&RunQuery::default().thread(&thread).limit(1)).await.unwrap();
        let listed: Vec<_> = listed.iter().map(|it| (it.run_id.as_str(), it.status)).collect();
        assert_eq!(listed, [(&*run, [Status::Completed, Status::Cancelled][delivered])]);
    };
    join_all((0..600).map(write)).await;
    assert_eq!(database.number("select count(*) from korch_runs").await, 540);
    assert_eq!(database.number("select count(holder) from korch_runs").await, 0);

    let runs: Vec<_> = store.list(&RunQuery::default().limit(ALL)).await.unwrap();
    store.delete(&runs.into_iter().map(|it| it.run_id).collect::<Vec<_>>()).await.unwrap();
    assert_eq!(database.number("select count(*) from korch_records").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_has_no_run_wait_behind_one_whose_row_is_locked() {
    let database = Database::new().await;
    let store = database.store().await;
    let locked = store.create("locked", beginning()).await.unwrap();
    let free = store.create("free", beginning()).await.unwrap();
    let blocker = client(&database.url).await;
    let lock = "begin; select from korch_runs where name = 'locked' for no key update";
    blocker.batch_execute(lock).await.unwrap();

    let unlock_after_the_other = async {
        assert_eq!(free.append(step()).await.unwrap().position, 2);
        blocker.batch_execute("commit").await.unwrap();
    };
    let (appended, ()) = tokio::join!(locked.append(step()), unlock_after_the_other);
    assert_eq!(appended.unwrap().position, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_leaves_no_claim_behind_a_creation_that_is_given_up() {
    let database = Database::new().await;
    let store = database.store().await;
    let first = store.create("first", beginning()).await.unwrap();
    let blocker = client(&database.url).await;
    blocker.batch_execute("begin; lock table korch_records").await.unwrap();
    let waiters = "select count(*) from pg_locks where not granted
        and database = (select oid from pg_database where datname = current_database())";
    tokio::select! {
        _ = store.create("r", beginning()) => panic!("it did not wait for the table"),
        () = until(async || database.number(waiters).await > 0) => {}
    }
    blocker.batch_execute("commit").await.unwrap();
    // It is sent after the one that was given up.
    store.create("last", beginning()).await.unwrap().release().await;
    first.release().await;
    until(async || database.number("select count(holder) from korch_runs").await == 0).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_has_no_new_run_wait_behind_one_whose_id_is_being_deleted() {
    let database = Database::new().await;
    let store = database.store().await;
    store.create("again", beginning()).await.unwrap().release().await;
    let blocker = client(&database.url).await;
    blocker.batch_execute("begin; delete from korch_runs where name = 'again'").await.unwrap();

    let end_it_after_the_other = async {
        store.create("free", beginning()).await.unwrap();
        blocker.batch_execute("commit").await.unwrap();
    };
    let (again, ()) = tokio::join!(store.create("again", beginning()), end_it_after_the_other);
    assert_eq!(again.unwrap().append(step()).await.unwrap().position, 2);
}
