//! The tests that every [`Store`] has to pass. Turn the feature `store-suite` on among your
//! dev-dependencies, and call [`check`] from a test:
//!
//! ```
//! # use korch_swarm::{MemoryStore, store::suite};
//! # tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
//! suite::check(async || {
//!     let store = MemoryStore::new();
//!     [store.clone(), store]
//! })
//! .await;
//! # });
//! # Ok::<_, std::io::Error>(())
//! ```

use std::time::Duration;

use futures::future::join_all;
use korch_core::{Content, ErrorCode, Usage};
use serde_json::json;

use super::{RunQuery, Store};
use crate::journal::{Entry, Origin, Record, Stop};
use crate::{Decision, Error, Pause, PauseKind, Status};

/// Runs every test. `fresh` makes an empty store for each, and returns two handles to it that share
/// no more than two processes would.
///
/// # Panics
/// At the first thing that the store gets wrong.
pub async fn check<S: Store>(mut fresh: impl AsyncFnMut() -> [S; 2]) {
    macro_rules! run {
        ($($test:ident),*) => {$(
            let [one, other] = fresh().await;
            assert_eq!(Box::pin($test(&one, &other)).await, Ok(()), stringify!($test));
        )*};
    }
    run!(
        records_come_back_as_written,
        unknown_runs_are_refused,
        one_lease_is_held_at_a_time,
        a_dropped_lease_frees_its_run,
        a_pause_takes_one_decision,
        a_driver_can_withdraw_a_question,
        a_cancelled_run_takes_nothing_more,
        open_pauses_come_oldest_first,
        summaries_follow_the_records,
        listings_filter_and_page,
        deleting_leaves_nothing_and_spares_what_is_needed,
        races_have_one_winner,
        runs_written_at_once_stay_apart
    );
}

type Checked = Result<(), Error>;

/// Text that stores tend to mangle.
const AWKWARD: &str = "nul \0 quote ' \" percent % _ \\u0000 \r\n é 🦀";

#[track_caller]
fn refused<T>(outcome: Result<T, Error>, code: ErrorCode) {
    assert_eq!(outcome.err().map(|error| error.code), Some(code));
}

fn opened(label: &str) -> Record {
    Record::of_run(Entry::Opened { shape: None, labels: [(label.into(), AWKWARD.into())].into() })
}

fn beginning(objective: &str, after: Option<&str>) -> Vec<Record> {
    let (objective, after) = (Content::from(objective).into(), after.map(Into::into));
    let origin = Origin { objective, after, ..Origin::default() };
    vec![Record::of_run(Entry::Created(origin.into())), opened("first")]
}

fn job() -> Vec<Record> {
    beginning("a job", None)
}

fn told(text: &str) -> Record {
    Record::new("agent".into(), 1, Entry::Told(Content::from(text).into()))
}

fn stopped(status: Status) -> Record {
    let mut usage = Usage::default();
    usage.input_tokens = 7;
    Record::of_run(Entry::Stopped(Stop { status, error: None, answer: Vec::new(), usage }.into()))
}

fn pause(id: &str) -> Pause {
    Pause {
        id: id.into(),
        kind: PauseKind::Approval,
        agent: "agent".into(),
        tool: Some("pay".into()),
        args: Some(json!({"z": 0.1, "a": u64::MAX, "text": AWKWARD})),
        result: None,
        question: None,
        reason: None,
        schema: None,
        live: false,
        path: "agent".into(),
        step: 2,
    }
}

fn paused(id: &str) -> Record {
    Record::new("agent".into(), 2, Entry::Paused(pause(id).into()))
}

fn decided(id: &str) -> Record {
    let decision = Decision::Approve.into();
    Record::new("agent".into(), 2, Entry::Decided { pause: id.into(), decision })
}

fn cancelled() -> Record {
    Record::of_run(Entry::Cancelled)
}

async fn listed(store: &dyn Store, query: RunQuery) -> Result<Vec<String>, Error> {
    Ok(store.list(&query).await?.into_iter().map(|run| run.run_id).collect())
}

async fn waiting(store: &dyn Store, limit: usize) -> Result<Vec<String>, Error> {
    let open = store.open_pauses(limit).await?;
    Ok(open.into_iter().map(|(run, pause)| format!("{run} {}", pause.id)).collect())
}

async fn records_come_back_as_written(one: &dyn Store, other: &dyn Store) -> Checked {
    let (run, mut written) = ("it's 100% é", beginning(AWKWARD, None));
    let lease = one.create(run, written.clone()).await?;
    let many = (0..300).map(|number| told(&number.to_string())).collect();
    for batch in [vec![told(AWKWARD), paused("p")], vec![], many, vec![told(&"x".repeat(3 << 20))]]
    {
        written.extend(batch.clone());
        lease.append(batch).await?;
    }
    // As text, so that the order of an object's fields counts.
    let read = serde_json::to_string(&other.read(run, 0).await?)?;
    assert!(read == serde_json::to_string(&written)?, "the records are not those written");
    assert!(other.read(run, 3).await? == written[3..], "the wrong records were skipped");
    assert_eq!(other.read(run, written.len()).await?, []);
    assert_eq!(other.read(run, usize::MAX).await?, []);
    refused(other.create(run, job()).await, ErrorCode::RunExists);
    other.create(&run.to_uppercase(), job()).await.map(drop)
}

async fn unknown_runs_are_refused(store: &dyn Store, _: &dyn Store) -> Checked {
    let missing = ErrorCode::RunNotFound;
    refused(store.claim("r").await, missing);
    refused(store.read("r", 0).await, missing);
    refused(store.signal("r", cancelled()).await, missing);
    refused(store.signals("r", 0).await, missing);
    refused(store.summary("r").await, missing);
    refused(store.pause("r", "p").await, missing);
    refused(store.delete("r").await, missing);
    refused(store.list(&RunQuery::default().before("r")).await, missing);
    refused(store.create("next", beginning("more", Some("r"))).await, missing);
    assert_eq!(store.list(&RunQuery::default()).await?, []);
    Ok(())
}

async fn one_lease_is_held_at_a_time(one: &dyn Store, other: &dyn Store) -> Checked {
    let mut lease = one.create("r", job()).await?;
    for next in [one, other, one] {
        refused(one.claim("r").await, ErrorCode::RunBusy);
        refused(other.claim("r").await, ErrorCode::RunBusy);
        lease.release().await;
        refused(lease.append(vec![told("late")]).await, ErrorCode::RunBusy);
        let former = std::mem::replace(&mut lease, next.claim("r").await?);
        refused(former.append(vec![told("later")]).await, ErrorCode::RunBusy);
        former.release().await;
        drop(former);
        lease.append(vec![told("in time")]).await?;
    }
    assert_eq!(other.read("r", 2).await?.len(), 3);
    Ok(())
}

async fn a_dropped_lease_frees_its_run(one: &dyn Store, other: &dyn Store) -> Checked {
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

async fn a_pause_takes_one_decision(one: &dyn Store, other: &dyn Store) -> Checked {
    let lease = one.create("r", job()).await?;
    lease.append(vec![paused("p"), paused("q")]).await?;
    refused(other.pause("r", "x").await, ErrorCode::PauseNotFound);
    refused(other.signal("r", decided("x")).await, ErrorCode::PauseNotFound);
    let (first, between, second) = (decided("q"), told("between"), decided("p"));
    other.signal("r", first.clone()).await?;
    refused(one.signal("r", decided("q")).await, ErrorCode::AlreadyDecided);
    lease.append(vec![between.clone()]).await?;
    one.signal("r", second.clone()).await?;

    assert_eq!(one.read("r", 4).await?, [first.clone(), between, second.clone()]);
    assert_eq!(one.signals("r", 0).await?, [first, second.clone()]);
    assert_eq!(other.signals("r", 1).await?, [second]);
    assert_eq!(other.signals("r", usize::MAX).await?, []);
    assert_eq!(other.pause("r", "q").await?, pause("q"));

    // A fork begins with pauses of the same ids, some of them decided.
    one.create("fork", [job(), vec![paused("p"), decided("p"), paused("q")]].concat()).await?;
    assert_eq!(other.signals("fork", 0).await?.len(), 1);
    refused(other.signal("fork", decided("p")).await, ErrorCode::AlreadyDecided);
    other.signal("fork", decided("q")).await
}

async fn a_driver_can_withdraw_a_question(one: &dyn Store, other: &dyn Store) -> Checked {
    let (lease, withdrawal) = (one.create("r", job()).await?, decided("p"));
    lease.append(vec![paused("p"), paused("q")]).await?;
    lease.append(vec![withdrawal.clone()]).await?;
    assert_eq!(waiting(other, 9).await?, ["r q"]);
    assert_eq!(other.signals("r", 0).await?, [withdrawal]);
    refused(other.signal("r", decided("p")).await, ErrorCode::AlreadyDecided);

    // The driver may not have heard of an answer yet, and its write must not fail for that.
    other.signal("r", decided("q")).await?;
    lease.append(vec![decided("q")]).await?;
    assert_eq!(other.signals("r", 0).await?.len(), 3);
    Ok(())
}

async fn a_cancelled_run_takes_nothing_more(one: &dyn Store, other: &dyn Store) -> Checked {
    let (lease, end) = (one.create("r", job()).await?, cancelled());
    lease.append(vec![paused("p")]).await?;
    other.signal("r", end.clone()).await?;
    refused(lease.append(vec![told("more")]).await, ErrorCode::RunCancelled);
    refused(other.signal("r", decided("p")).await, ErrorCode::RunCancelled);
    refused(other.signal("r", cancelled()).await, ErrorCode::RunCancelled);
    assert_eq!(one.signals("r", 0).await?, [end]);
    assert_eq!(one.read("r", 0).await?.len(), 4);
    assert_eq!(one.summary("r").await?.status, Status::Cancelled);

    one.create("done", job()).await?.append(vec![stopped(Status::Completed)]).await?;
    refused(other.signal("done", cancelled()).await, ErrorCode::Invalid);
    Ok(())
}

async fn open_pauses_come_oldest_first(one: &dyn Store, other: &dyn Store) -> Checked {
    let (a, b) = (one.create("a", job()).await?, other.create("b", job()).await?);
    b.append(vec![paused("z"), paused("y")]).await?;
    a.append(vec![paused("z"), stopped(Status::Failed)]).await?;
    b.append(vec![paused("x")]).await?;
    assert_eq!(waiting(one, usize::MAX).await?, ["b z", "b y", "a z", "b x"]);
    assert_eq!(one.open_pauses(1).await?, [("b".into(), pause("z"))]);
    assert_eq!(one.open_pauses(0).await?, []);
    one.signal("b", decided("z")).await?;
    assert_eq!(waiting(other, 2).await?, ["b y", "a z"]);
    b.append(vec![paused("w"), stopped(Status::Completed)]).await?;
    assert_eq!(waiting(one, 9).await?, ["a z"]);
    other.signal("a", cancelled()).await?;
    assert_eq!(one.open_pauses(9).await?, []);
    Ok(())
}

async fn summaries_follow_the_records(one: &dyn Store, other: &dyn Store) -> Checked {
    let (mut expected, first) = (super::RunSummary::new("r"), beginning(&AWKWARD.repeat(99), None));
    first.iter().for_each(|record| expected.apply(record));
    let lease = one.create("r", first).await?;
    for mut record in [told("a step"), stopped(Status::Paused), opened("second")] {
        record.at += 5000;
        expected.apply(&record);
        lease.append(vec![record]).await?;
        assert_eq!(other.summary("r").await?, expected);
        assert_eq!(one.list(&RunQuery::default()).await?, [expected.clone()]);
    }
    lease.release().await;
    assert_eq!(other.summary("r").await?, expected.driven(false));
    Ok(())
}

async fn listings_filter_and_page(one: &dyn Store, other: &dyn Store) -> Checked {
    for status in [Status::Paused, Status::Completed, Status::Failed, Status::Cancelled] {
        let lease = one.create(status.as_str(), beginning("Sort the POST", None)).await?;
        match status {
            Status::Cancelled => one.signal(status.as_str(), cancelled()).await?,
            _ => lease.append(vec![stopped(status)]).await?,
        }
    }
    one.create("interrupted", beginning(AWKWARD, None)).await?.release().await;
    one.create("stopped", [job(), vec![stopped(Status::Interrupted)]].concat()).await?;
    let _held = one.create("running", job()).await?;

    let all = RunQuery::default;
    for status in Status::ALL.into_iter().filter(|status| *status != Status::Interrupted) {
        assert_eq!(listed(other, all().status(status)).await?, [status.as_str()]);
    }
    let interrupted = all().status(Status::Interrupted);
    assert_eq!(listed(other, interrupted.clone()).await?, ["stopped", "interrupted"]);
    assert_eq!(listed(other, interrupted.limit(1)).await?, ["stopped"]);
    assert_eq!(listed(other, all().limit(2)).await?, ["running", "stopped"]);
    assert_eq!(listed(other, all().before("failed")).await?, ["completed", "paused"]);
    assert_eq!(listed(other, all().search("the post").limit(2)).await?, ["cancelled", "failed"]);
    assert_eq!(listed(other, all().search("RUNN")).await?, ["running"]);
    for text in ["%", "_", "\\", "'", "\"", "é 🦀"] {
        assert_eq!(listed(other, all().search(text)).await?, ["interrupted"], "{text}");
    }
    assert_eq!(other.list(&all().search("É")).await?, []);
    assert_eq!(other.list(&all().limit(0)).await?, []);
    assert_eq!(other.list(&all().search("").limit(usize::MAX)).await?.len(), 7);
    Ok(())
}

async fn deleting_leaves_nothing_and_spares_what_is_needed(
    one: &dyn Store,
    other: &dyn Store,
) -> Checked {
    let lease = one.create("r", [job(), vec![paused("p"), paused("q")]].concat()).await?;
    one.signal("r", decided("q")).await?;
    refused(other.delete("r").await, ErrorCode::RunBusy);
    lease.release().await;
    one.create("next", beginning("more", Some("r"))).await?.release().await;
    refused(other.delete("r").await, ErrorCode::Invalid);
    other.delete("next").await?;
    assert_eq!(one.read("r", 0).await?.len(), 5);
    other.delete("r").await?;
    refused(one.read("r", 0).await, ErrorCode::RunNotFound);
    assert_eq!(one.list(&RunQuery::default()).await?, []);

    let _again = one.create("r", job()).await?;
    refused(lease.append(vec![told("from before")]).await, ErrorCode::RunBusy);
    refused(one.pause("r", "p").await, ErrorCode::PauseNotFound);
    assert_eq!(one.read("r", 0).await?.len(), 2);
    assert_eq!(one.signals("r", 0).await?, []);
    assert_eq!(one.open_pauses(9).await?, []);
    Ok(())
}

async fn races_have_one_winner(one: &dyn Store, other: &dyn Store) -> Checked {
    #[track_caller]
    fn winner<T>(outcomes: Vec<Result<T, Error>>, code: ErrorCode) -> Vec<T> {
        let (won, lost): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
        assert_eq!(won.len(), 1);
        lost.into_iter().for_each(|outcome| refused(outcome, code));
        won.into_iter().flatten().collect()
    }
    let (racers, first) = ([one, other].repeat(4), [job(), vec![paused("p")]].concat());
    let made = join_all(racers.iter().map(|store| store.create("r", first.clone()))).await;
    winner(made, ErrorCode::RunExists)[0].release().await;
    winner(join_all(racers.iter().map(|store| store.claim("r"))).await, ErrorCode::RunBusy);
    let decisions = join_all(racers.iter().map(|store| store.signal("r", decided("p")))).await;
    winner(decisions, ErrorCode::AlreadyDecided);
    assert_eq!(one.read("r", 0).await?.len(), 4);
    Ok(())
}

async fn runs_written_at_once_stay_apart(one: &dyn Store, other: &dyn Store) -> Checked {
    let drive = async |(number, store): (usize, &dyn Store)| {
        let (run, mut written) = (format!("r{number}"), job());
        let lease = store.create(&run, written.clone()).await?;
        for step in 0..10 {
            let mut batch = vec![told(&format!("{run} {step}"))];
            batch.extend((step % 2 == 0).then(|| Record::new("agent".into(), 1, Entry::Started)));
            written.extend(batch.clone());
            lease.append(batch).await?;
        }
        assert_eq!(one.read(&run, 0).await?, written);
        Ok(())
    };
    let stores = [one, other].repeat(20);
    join_all(stores.into_iter().enumerate().map(drive)).await.into_iter().collect()
}
