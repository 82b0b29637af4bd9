//! The right to drive a run.

use std::time::Duration;

use futures::future::join_all;
use korch_core::ErrorCode;

use super::fixtures::*;
use crate::status::Status;
use crate::store::Store;

pub async fn one_is_held_at_a_time(one: &dyn Store, other: &dyn Store) -> Checked {
    let mut lease = one.create("r", job()).await?;
    for next in [one, other, one] {
        refused(one.claim("r").await, ErrorCode::RunBusy);
        refused(other.claim("r").await, ErrorCode::RunBusy);
        lease.release().await;
        refused(lease.append(vec![message("late")]).await, ErrorCode::RunBusy);
        let former = std::mem::replace(&mut lease, next.claim("r").await?);
        refused(former.append(vec![message("later")]).await, ErrorCode::RunBusy);
        former.release().await;
        drop(former);
        lease.append(vec![message("in time")]).await?;
    }
    assert_eq!(other.read("r", 2, ALL).await?.len(), 3);
    Ok(())
}

pub async fn a_last_append_sees_the_inbox_and_is_fenced(
    one: &dyn Store,
    other: &dyn Store,
) -> Checked {
    let lease = one.create("r", job()).await?;
    let appended = lease.append_last(vec![stopped(Status::Paused)]).await?;
    assert_eq!((appended.position, appended.inbox_len), (2, 0));
    lease.release().await;

    let next = other.claim("r").await?;
    next.append(vec![opened()]).await?;
    refused(lease.append_last(vec![stopped(Status::Failed)]).await, ErrorCode::RunBusy);
    drop(lease);
    refused(one.claim("r").await, ErrorCode::RunBusy);

    one.deliver("r", labelled("plan", "gold")).await?;
    let appended = next.append_last(vec![stopped(Status::Completed)]).await?;
    assert_eq!((appended.position, appended.inbox_len), (5, 1));
    next.release().await;
    let summary = one.summary("r").await?;
    assert_eq!((summary.status, summary.labels.len()), (Status::Completed, 1));
    one.delete(&["r".into()]).await
}

pub async fn a_dropped_one_frees_its_run(one: &dyn Store, other: &dyn Store) -> Checked {
    drop(one.create("r", job()).await?);
    // A drop cannot wait, so the news may take a moment.
    for _ in 0..1000 {
        if other.summary("r").await?.status == Status::Interrupted {
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    other.claim("r").await.map(drop)
}

pub async fn races_have_one_winner(one: &dyn Store, other: &dyn Store) -> Checked {
    let racers = [one, other].repeat(4);
    let made = join_all(racers.iter().map(|store| store.create("r", job_with([paused("p")]))));
    winner(made.await, ErrorCode::RunExists).release().await;
    winner(join_all(racers.iter().map(|store| store.claim("r"))).await, ErrorCode::RunBusy);
    let decisions = join_all(racers.iter().map(|store| store.deliver("r", decided("p"))));
    winner(decisions.await, ErrorCode::AlreadyDecided);
    assert_eq!(one.read("r", 0, ALL).await?.len(), 4);
    Ok(())
}
