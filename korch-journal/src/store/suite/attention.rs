//! Finding the runs that need attention, and those that were decided lately.

use korch_core::ErrorCode;

use super::fixtures::*;
use crate::record::{Dismissal, Record, RunEntry, Stop};
use crate::status::Status;
use crate::store::period::Period;
use crate::store::{RunQuery, Store};

fn dismissed(seen: u64) -> Record {
    Record::of_run(RunEntry::Dismissed(Dismissal { seen, by: None }.into()))
}

pub async fn lasts_until_a_dismissal(one: &dyn Store, other: &dyn Store) -> Checked {
    let needing = async || listed(other, RunQuery::default().needing_attention()).await;
    let left = |status, has_doubts| {
        let stop = Stop { has_doubts, has_open_calls: true, ..Stop::new(status) };
        Record::of_run(RunEntry::Stopped(stop.into()))
    };
    let followed = Record::of_run(RunEntry::Followed);
    add(one, "fine", job_with([stopped(Status::Completed)])).await?;
    add(one, "followed", job_with([stopped(Status::Failed), followed])).await?;
    add(one, "failed", job_with([stopped(Status::Failed)])).await?;
    add(one, "doubt", job_with([left(Status::Completed, true)])).await?;
    add(one, "waits", job_with([left(Status::Paused, false)])).await?;
    assert_eq!(needing().await?, ["doubt", "failed"]);
    one.deliver("waits", cancelled()).await?;
    for run in ["waits", "doubt", "failed"] {
        assert_eq!(needing().await?[0], run);
        let seen = one.summary(run).await?.updated_at;
        refused(one.deliver(run, dismissed(seen + 1)).await, ErrorCode::Invalid);
        one.deliver(run, dismissed(seen)).await?;
    }
    assert!(needing().await?.is_empty());
    one.claim("failed").await?.append(vec![opened(), stopped(Status::Failed)]).await?;
    assert_eq!(needing().await?, ["failed"]);
    Ok(())
}

pub async fn follows_the_latest_decision(one: &dyn Store, other: &dyn Store) -> Checked {
    add(one, "r", job_with([paused("p"), paused("q")])).await?;
    for (pause, number, lists) in [("p", 1, [1, 0]), ("q", 2, [0, 1])] {
        one.deliver("r", Record { at: number << 30, ..decided(pause) }).await?;
        for (number, count) in (1..).zip(lists) {
            let decided_in = Some(Period { bits: 30, number });
            assert_eq!(
                other.list(&RunQuery { decided_in, ..RunQuery::default() }).await?.len(),
                count
            );
        }
    }
    Ok(())
}
