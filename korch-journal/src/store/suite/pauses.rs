//! The index of pauses.

use korch_core::ErrorCode;

use super::fixtures::*;
use crate::pause::Pause;
use crate::status::Status;
use crate::store::Store;

pub async fn each_takes_one_decision(one: &dyn Store, other: &dyn Store) -> Checked {
    let lease = one.create("r", job()).await?;
    lease.append(vec![paused("p"), paused("q")]).await?;
    refused(other.pause("r", "x").await, ErrorCode::PauseNotFound);
    refused(other.deliver("r", decided("x")).await, ErrorCode::PauseNotFound);
    other.deliver("r", decided("q")).await?;
    refused(one.deliver("r", decided("q")).await, ErrorCode::AlreadyDecided);
    assert_eq!(one.inbox("r", 0).await?.len(), 1);
    assert_eq!(other.pause("r", "p").await?, pause("p"));
    assert_eq!(other.pause("r", "q").await?, pause("q"));

    // A fork begins with pauses of the same ids, some of them decided, and with an empty inbox.
    one.create("fork", job_with([paused("p"), decided("p"), paused("q")])).await?;
    assert_eq!(other.inbox("fork", 0).await?, []);
    refused(other.deliver("fork", decided("p")).await, ErrorCode::AlreadyDecided);
    other.deliver("fork", decided("q")).await?;
    assert_eq!(waiting(one, None, ALL).await?, ["r p"]);
    Ok(())
}

pub async fn a_driver_can_withdraw_one(one: &dyn Store, other: &dyn Store) -> Checked {
    let lease = one.create("r", job_with([paused("p"), paused("q")])).await?;
    lease.append(vec![withdrawn("p")]).await?;
    assert_eq!(waiting(other, None, ALL).await?, ["r q"]);
    assert_eq!(other.inbox("r", 0).await?, []);
    assert_eq!(other.summary("r").await?.due_at, None);
    assert_eq!(other.pause("r", "p").await?, pause("p"));
    refused(other.deliver("r", decided("p")).await, ErrorCode::AlreadyDecided);

    // The driver may not have heard of an answer yet, and its write must not fail for that.
    other.deliver("r", decided("q")).await?;
    assert_eq!(lease.append(vec![withdrawn("q")]).await?.inbox_len, 1);
    assert_eq!(other.open_pauses(None, ALL).await?, []);
    Ok(())
}

pub async fn open_ones_come_oldest_first(one: &dyn Store, other: &dyn Store) -> Checked {
    let a = one.create("a", job()).await?;
    let b = other.create("b", job()).await?;
    assert_eq!(one.open_pauses(Some("a"), ALL).await?, []);
    b.append(vec![paused("z"), paused("y")]).await?;
    a.append(vec![paused("z"), stopped(Status::Failed)]).await?;
    b.append(vec![paused("x")]).await?;
    assert_eq!(waiting(one, None, ALL).await?, ["b z", "b y", "a z", "b x"]);
    assert_eq!(waiting(one, Some("b"), ALL).await?, ["b z", "b y", "b x"]);
    assert_eq!(waiting(one, Some("b"), 2).await?, ["b z", "b y"]);
    assert_eq!(one.open_pauses(Some("a"), 1).await?, [("a".into(), pause("z"))]);
    assert_eq!(one.open_pauses(None, 1).await?, [("b".into(), pause("z"))]);
    assert_eq!(one.open_pauses(None, 0).await?, []);

    one.deliver("b", decided("z")).await?;
    assert_eq!(waiting(other, None, 2).await?, ["b y", "a z"]);
    assert_eq!(waiting(other, Some("b"), ALL).await?, ["b y", "b x"]);
    b.append(vec![paused("w"), stopped(Status::Completed)]).await?;
    assert_eq!(waiting(one, None, ALL).await?, ["a z"]);
    other.deliver("a", cancelled()).await?;
    for run in [None, Some("a"), Some("b")] {
        assert_eq!(one.open_pauses(run, ALL).await?, []);
    }
    Ok(())
}

pub async fn one_that_is_raised_again_is_open_again(one: &dyn Store, other: &dyn Store) -> Checked {
    let lease = one.create("r", job_with([paused("p"), paused("q")])).await?;
    let again = Pause { reason: Some("again".into()), ..pause("p") };
    lease.append(vec![withdrawn("p"), raised(again.clone())]).await?;
    assert_eq!(waiting(other, None, ALL).await?, ["r q", "r p"]);
    assert_eq!(other.pause("r", "p").await?, again);
    other.deliver("r", decided("p")).await
}
