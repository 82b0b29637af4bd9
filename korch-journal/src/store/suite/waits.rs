//! Pauses that a time or a signal ends, and the runs that are due.

use futures::future::join_all;
use korch_core::ErrorCode;

use super::fixtures::*;
use crate::digest::Digest;
use crate::pause::{Pause, PauseKind};
use crate::record::{Receipt, Record, RunEntry, Signal, StepEntry, Stop};
use crate::status::Status;
use crate::store::{RunQuery, Store};

fn signal(is_result: bool) -> Record {
    let signal =
        Signal { id: Digest::random(), name: "ci".into(), value: AWKWARD.into(), is_result };
    Record::of_run(RunEntry::Signal(signal.into()))
}

fn rests(until: Option<u64>, news_seen: u32) -> Record {
    let stop = Stop { until, news_seen: Some(news_seen), ..Stop::new(Status::Paused) };
    Record::of_run(RunEntry::Stopped(stop.into()))
}

fn due_by(time: u64) -> RunQuery {
    RunQuery::default().due_by(time)
}

pub async fn only_their_own_run_lists_them(one: &dyn Store, other: &dyn Store) -> Checked {
    let wait = |id, kind| raised(Pause { kind, ..pause(id) });
    let first = job_with([wait("t", PauseKind::Timer), paused("p")]);
    let lease = one.create("r", first).await?;
    lease.append(vec![wait("s", PauseKind::Signal), wait("c", PauseKind::Pending)]).await?;
    assert_eq!(waiting(other, None, 1).await?, ["r p"]);
    assert_eq!(waiting(other, Some("r"), ALL).await?, ["r t", "r p", "r s", "r c"]);

    lease.append(vec![wait("p", PauseKind::Timer), paused("t")]).await?;
    assert_eq!(waiting(other, None, ALL).await?, ["r t"]);
    Ok(())
}

pub async fn a_time_a_signal_and_a_decision_race(one: &dyn Store, other: &dyn Store) -> Checked {
    let _lease = one.create("r", job_with(["a", "b", "c"].map(paused))).await?;
    for (round, id) in ["a", "b", "c"].into_iter().enumerate() {
        let receipt = Receipt { pause: id.into(), name: "ci".into(), number: 0 };
        let signalled = step(StepEntry::Signalled(receipt.into()));
        let mut ends = [step(StepEntry::Expired(id.into())), signalled, decided(id)];
        ends.rotate_left(round);
        let race = ends
            .into_iter()
            .zip([one, other, one])
            .map(|(end, store)| async move { store.deliver("r", end.clone()).await.map(|()| end) });
        let end = winner(join_all(race).await, ErrorCode::AlreadyDecided);
        let inbox: Vec<_> =
            other.inbox("r", round).await?.into_iter().map(|it| it.record).collect();
        assert_eq!(inbox, [end]);
    }
    assert_eq!(one.open_pauses(Some("r"), ALL).await?, []);
    Ok(())
}

pub async fn a_run_is_due_at_its_time_or_signal(one: &dyn Store, other: &dyn Store) -> Checked {
    let lease = one.create("r", job()).await?;
    lease.append(vec![rests(Some(5000), 0)]).await?;
    assert_eq!(other.summary("r").await?.due_at, Some(5000));
    assert_eq!(other.list(&due_by(4999)).await?, []);
    assert_eq!(listed(other, due_by(5000)).await?, ["r"]);

    other.deliver("r", signal(false)).await?;
    assert_eq!(listed(one, due_by(0)).await?, ["r"]);
    // A driver that stops without having seen the signal leaves the run due.
    for (until, seen, due_at) in
        [(Some(7000), 0, Some(0)), (Some(7000), 1, Some(7000)), (None, 1, None)]
    {
        lease.append(vec![opened(), rests(until, seen)]).await?;
        assert_eq!(other.summary("r").await?.due_at, due_at);
        assert_eq!(other.list(&due_by(6999)).await?.len(), usize::from(seen == 0));
    }
    assert_eq!(other.list(&due_by(u64::MAX)).await?, []);
    Ok(())
}

pub async fn signals_past_the_limit_are_refused(one: &dyn Store, other: &dyn Store) -> Checked {
    add(one, "r", job_with((1..10_000).map(|_| signal(false)))).await?;
    let race = [one, other].map(|store| store.deliver("r", signal(false)));
    winner(join_all(race).await, ErrorCode::LimitReached);
    other.deliver("r", signal(true)).await?;
    assert_eq!(one.inbox("r", 0).await?.len(), 2);
    Ok(())
}

/// They are more than a store sorts at once.
pub async fn many_due_runs_come_in_pages(one: &dyn Store, other: &dyn Store) -> Checked {
    let time = |number: u64| if number.is_multiple_of(10) { 9000 } else { number * 7 % 1000 };
    for number in 0..1200 {
        let first = [labelled("half", &(number % 2).to_string()), rests(Some(time(number)), 0)];
        add(one, &number.to_string(), job_with(first)).await?;
    }
    for (by, step) in [(1000, 1), (1000, 2), (100, 1), (100, 2)] {
        let mut query = due_by(by).limit(500);
        query.labels.extend((step == 2).then(|| ("half".into(), "0".into())));
        let mut all = Vec::new();
        while let page @ [_, ..] = &listed(other, query.clone()).await?[..] {
            all.extend_from_slice(page);
            query.before = all.last().cloned();
        }
        let due = (0..1200u32).step_by(step).rev().filter(|it| time((*it).into()) <= by);
        assert_eq!(all, due.map(|it| it.to_string()).collect::<Vec<_>>());
    }
    Ok(())
}
