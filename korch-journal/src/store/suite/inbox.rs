//! What reaches a run from others than its driver.

use std::time::Duration;

use futures::future::try_join;
use korch_core::{Error, ErrorCode, Usage};
use tokio::time::timeout;

use super::fixtures::*;
use crate::status::Status;
use crate::store::{Appended, Delivered, Store, Watch};

/// A watch that has not woken by then never will.
const WAKE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn shares_one_order_with_the_driver(one: &dyn Store, other: &dyn Store) -> Checked {
    let lease = one.create("r", job_with([paused("p"), paused("q")])).await?;
    one.create("another", job()).await?;
    let first = Delivered { position: 4, record: decided("q") };
    let between = message("between");
    let second = Delivered { position: 6, record: decided("p") };

    other.deliver("r", first.record.clone()).await?;
    other.deliver("another", cancelled()).await?;
    assert_eq!(lease.append(vec![between.clone()]).await?, Appended { position: 5, inbox_len: 1 });
    one.deliver("r", second.record.clone()).await?;
    assert_eq!(lease.append(vec![]).await?, Appended { position: 7, inbox_len: 2 });

    assert_eq!(
        one.read("r", 4, ALL).await?,
        [first.record.clone(), between, second.record.clone()]
    );
    assert_eq!(one.inbox("r", 0).await?, [first, second.clone()]);
    assert_eq!(other.inbox("r", 1).await?, [second]);
    assert_eq!(other.inbox("r", 2).await?, []);
    assert_eq!(other.inbox("r", ALL).await?, []);
    Ok(())
}

pub async fn keeps_that_order_in_a_race(one: &dyn Store, other: &dyn Store) -> Checked {
    const EACH: usize = 25;
    let lease = one.create("r", job()).await?;
    let drive = async {
        let mut appends = Vec::new();
        for number in 0..EACH {
            let batch = vec![message(&number.to_string()), spent(Usage::new(1, 0))];
            appends.push((lease.append(batch.clone()).await?, batch));
        }
        Ok::<_, Error>(appends)
    };
    let deliver = async {
        for number in 0..EACH {
            other.deliver("r", labelled(&number.to_string(), "")).await?;
        }
        Ok(())
    };
    let (appends, ()) = try_join(drive, deliver).await?;

    let records = other.read("r", 0, ALL).await?;
    let inbox = one.inbox("r", 0).await?;
    assert_eq!((records.len(), inbox.len()), (2 + 3 * EACH, EACH));
    for delivered in &inbox {
        assert_eq!(records[delivered.position], delivered.record);
    }
    for (Appended { position, inbox_len }, batch) in appends {
        assert_eq!(records[position..position + 2], batch);
        assert_eq!(inbox_len, inbox.iter().filter(|it| it.position < position).count());
    }
    let summary = other.summary("r").await?;
    assert_eq!((summary.labels.len(), summary.usage), (EACH, Usage::new(EACH as u64, 0)));
    Ok(())
}

pub async fn takes_labels(one: &dyn Store, other: &dyn Store) -> Checked {
    let lease = one.create("r", job_with([labelled("a", "first")])).await?;
    other.deliver("r", labelled(AWKWARD, AWKWARD)).await?;
    lease.append(vec![stopped(Status::Failed)]).await?;
    lease.release().await;
    other.deliver("r", labelled("a", "second")).await?;

    let summary = one.summary("r").await?;
    let labels = [("a".into(), "second".into()), (AWKWARD.into(), AWKWARD.into())];
    assert_eq!(summary.labels, labels.into());
    assert_eq!((summary.status, summary.due_at), (Status::Failed, None));
    let positions: Vec<_> = one.inbox("r", 0).await?.iter().map(|it| it.position).collect();
    assert_eq!(positions, [3, 5]);
    Ok(())
}

pub async fn is_closed_once_the_run_has_ended(one: &dyn Store, other: &dyn Store) -> Checked {
    one.create("cancelled", job_with([paused("p")])).await?;
    other.deliver("cancelled", cancelled()).await?;
    one.create("completed", job_with([paused("p"), stopped(Status::Completed)])).await?;

    for (run, code) in [("cancelled", ErrorCode::RunCancelled), ("completed", ErrorCode::Invalid)] {
        for record in [decided("p"), labelled("a", "b"), cancelled()] {
            refused(other.deliver(run, record).await, code);
        }
        assert_eq!(one.read(run, 0, ALL).await?.len(), 4);
    }
    Ok(())
}

pub async fn a_cancelled_run_still_takes_appends(one: &dyn Store, other: &dyn Store) -> Checked {
    let lease = one.create("r", job_with([effect_started()])).await?;
    let end = Delivered { position: 3, record: cancelled() };
    other.deliver("r", end.record.clone()).await?;
    let late = vec![spent(Usage::new(3, 4)), paused("p"), stopped(Status::Completed)];
    assert_eq!(lease.append(late.clone()).await?, Appended { position: 4, inbox_len: 1 });

    assert_eq!(one.inbox("r", 0).await?, [end]);
    assert_eq!(other.read("r", 4, ALL).await?, late);
    let summary = other.summary("r").await?;
    assert_eq!((summary.status, summary.usage), (Status::Cancelled, Usage::new(3, 4)));
    assert_eq!(other.open_pauses(None, ALL).await?, []);
    Ok(())
}

/// Waits as a driver does: it looks into the inbox only when it is woken.
async fn wakes(store: &dyn Store, watch: &Watch, run: &str, inbox_len: usize) -> Checked {
    loop {
        let woken = timeout(WAKE_TIMEOUT, watch.changed()).await;
        assert!(woken.is_ok(), "a watch of {run} slept through delivery {inbox_len}");
        if store.inbox(run, 0).await?.len() == inbox_len {
            return Ok(());
        }
    }
}

pub async fn a_delivery_wakes_every_watch_of_its_run(
    one: &dyn Store,
    other: &dyn Store,
) -> Checked {
    // Twice: a store may stop looking when nobody watches, and may use a deleted run's keys again.
    for _ in 0..2 {
        for run in ["a", "b"] {
            one.create(run, job()).await?.release().await;
        }
        let watches = [one.watch("a"), one.watch("a"), other.watch("a")];
        let of_b = one.watch("b");
        for (inbox_len, sender) in (1..).zip([other, one, other]) {
            sender.deliver("a", labelled("a", "b")).await?;
            sender.deliver("b", labelled("a", "b")).await?;
            for watch in &watches {
                wakes(one, watch, "a", inbox_len).await?;
            }
            wakes(one, &of_b, "b", inbox_len).await?;
        }
        // The latest deliveries go with their run, and the next must still be noticed.
        other.delete(&["b".into()]).await?;
        other.deliver("a", cancelled()).await?;
        wakes(one, &watches[0], "a", 4).await?;
        other.delete(&["a".into()]).await?;
    }
    Ok(())
}
