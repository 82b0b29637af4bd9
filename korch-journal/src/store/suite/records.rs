//! Writing, reading and deleting records.

use futures::future::try_join_all;
use korch_core::{Error, ErrorCode};

use super::fixtures::*;
use crate::store::{Appended, Refusal, RunQuery, Store};

pub async fn come_back_as_written(one: &dyn Store, other: &dyn Store) -> Checked {
    let run = "it's 100% é";
    let mut written = beginning(AWKWARD, None);
    let lease = one.create(run, written.clone()).await?;
    let many = (0..300).map(|number| message(&number.to_string())).collect();
    let large = vec![message(&"x".repeat(3 << 20))];
    for batch in [vec![message(AWKWARD), paused("p")], vec![], many, large] {
        let expected = Appended { position: written.len(), inbox_len: 0 };
        written.extend(batch.clone());
        assert_eq!(lease.append(batch).await?, expected);
    }
    // As text, so that the order of an object's fields counts.
    let read = serde_json::to_string(&other.read(run, 0, ALL).await?)?;
    assert!(read == serde_json::to_string(&written)?, "the records are not those written");
    refused(other.create(run, job()).await, ErrorCode::RunExists);
    other.create(&run.to_uppercase(), job()).await.map(drop)
}

pub async fn are_read_in_pages(one: &dyn Store, other: &dyn Store) -> Checked {
    let written = job_with(["a", "b", "c"].map(message));
    one.create("before", job()).await?;
    one.create("r", written.clone()).await?;
    one.create("after", job()).await?;
    for skip in [0, 1, 4, 5, 6, 1 << 31, ALL] {
        for limit in [0, 1, 2, 5, 1 << 31, ALL] {
            let expected: Vec<_> = written.iter().skip(skip).take(limit).cloned().collect();
            assert_eq!(other.read("r", skip, limit).await?, expected, "{limit} after {skip}");
        }
    }
    Ok(())
}

pub async fn unknown_runs_are_refused(store: &dyn Store, _: &dyn Store) -> Checked {
    let missing = ErrorCode::RunNotFound;
    refused(store.claim("r").await, missing);
    refused(store.read("r", 0, ALL).await, missing);
    refused(store.read("r", 0, 0).await, missing);
    refused(store.deliver("r", cancelled()).await, missing);
    refused(store.inbox("r", 0).await, missing);
    refused(store.summary("r").await, missing);
    refused(store.pause("r", "p").await, missing);
    refused(store.open_pauses(Some("r"), ALL).await, missing);
    refused(store.delete(&["r".into()]).await, missing);
    refused(store.list(&RunQuery::default().before("r")).await, missing);
    refused(store.create("next", beginning("more", Some("r"))).await, missing);
    assert_eq!(store.list(&RunQuery::default()).await?, []);
    Ok(())
}

pub async fn runs_written_at_once_stay_apart(one: &dyn Store, other: &dyn Store) -> Checked {
    let drive = async |(number, store): (usize, &dyn Store)| {
        let run = format!("r{number}");
        let mut written = job();
        let lease = store.create(&run, written.clone()).await?;
        for step in 0..10 {
            let mut batch = vec![message(&format!("{run} {step}"))];
            batch.extend((step % 2 == 0).then(effect_started));
            assert_eq!(lease.append(batch.clone()).await?.position, written.len());
            written.extend(batch);
        }
        assert_eq!(one.read(&run, 0, ALL).await?, written);
        Ok::<_, Error>(())
    };
    let stores = [one, other].repeat(20);
    try_join_all(stores.into_iter().enumerate().map(drive)).await.map(drop)
}

pub async fn deleting_leaves_nothing_and_spares_what_is_needed(
    one: &dyn Store,
    other: &dyn Store,
) -> Checked {
    let lease = one.create("r", job_with([paused("p"), paused("q")])).await?;
    one.deliver("r", decided("q")).await?;
    refused(other.delete(&["r".into()]).await, ErrorCode::RunBusy);
    lease.release().await;
    one.create("next", beginning("more", Some("r"))).await?.release().await;
    refused(other.delete(&["r".into()]).await, ErrorCode::Invalid);
    other.delete(&["next".into()]).await?;
    assert_eq!(one.read("r", 0, ALL).await?.len(), 5);
    other.delete(&["r".into()]).await?;
    refused(one.read("r", 0, ALL).await, ErrorCode::RunNotFound);
    assert_eq!(one.list(&RunQuery::default()).await?, []);

    let again = one.create("r", job()).await?;
    refused(lease.append(vec![message("from before")]).await, ErrorCode::RunBusy);
    refused(one.pause("r", "p").await, ErrorCode::PauseNotFound);
    assert_eq!(again.append(vec![message("new")]).await?, Appended { position: 2, inbox_len: 0 });
    assert_eq!(one.inbox("r", 0).await?, []);
    assert_eq!(one.open_pauses(None, ALL).await?, []);
    assert_eq!(one.list(&RunQuery::default().due_by(u64::MAX)).await?, []);
    Ok(())
}

async fn delete(store: &dyn Store, runs: &[&str]) -> Result<(), Error> {
    store.delete(&runs.iter().map(|run| (*run).into()).collect::<Vec<_>>()).await
}

pub async fn many_runs_are_deleted_all_or_none(one: &dyn Store, other: &dyn Store) -> Checked {
    let held = one.create("held", job()).await?;
    for (run, after) in [("a", None), ("b", Some("a")), ("c", Some("b"))] {
        add(one, run, turn("t", after)).await?;
    }
    add(one, "aside", beginning("more", Some("a"))).await?;
    delete(other, &[]).await?;
    refused(delete(other, &["aside", "c", "b", "a", "held"]).await, ErrorCode::RunBusy);
    refused(delete(other, &["aside", "c", "gone"]).await, ErrorCode::RunNotFound);
    assert_eq!(delete(other, &["c", "b", "a"]).await, Err(Refusal::FollowedBy("aside").of("a")));
    assert_eq!(listed(one, RunQuery::default()).await?, ["aside", "c", "b", "a", "held"]);
    assert_eq!(listed(one, RunQuery::default().thread("t")).await?, ["c", "b", "a"]);

    held.release().await;
    delete(other, &["aside", "c", "c", "b", "held"]).await?;
    assert_eq!(listed(one, RunQuery::default()).await?, ["a"]);
    delete(other, &["a"]).await
}

pub async fn a_turn_is_kept_for_the_next_of_its_own_thread(
    one: &dyn Store,
    other: &dyn Store,
) -> Checked {
    let turns = [("a", "t", None), ("x", "u", None), ("b", "t", Some("a")), ("c", "t", Some("b"))];
    for (run, thread, after) in turns {
        add(one, run, turn(thread, after)).await?;
    }
    assert_eq!(delete(other, &["a"]).await, Err(Refusal::FollowedBy("b").of("a")));
    assert_eq!(delete(other, &["a", "b"]).await, Err(Refusal::FollowedBy("c").of("b")));
    assert_eq!(delete(other, &["c", "a"]).await, Err(Refusal::FollowedBy("b").of("a")));
    delete(other, &["x"]).await?;
    delete(other, &["b", "c"]).await?;
    delete(other, &["a"]).await
}

pub async fn reclaiming_keeps_the_other_runs(one: &dyn Store, other: &dyn Store) -> Checked {
    other.reclaim().await?;
    let large = message(&"x".repeat(1 << 20));
    one.create("gone", job_with([large.clone()])).await?.release().await;
    let written = job_with([large, paused("p")]);
    let lease = one.create("kept", written.clone()).await?;
    other.delete(&["gone".into()]).await?;
    other.reclaim().await?;
    assert!(other.read("kept", 0, ALL).await? == written, "the records are not those written");
    assert_eq!(waiting(other, None, ALL).await?, ["kept p"]);
    assert_eq!(lease.append(vec![message("more")]).await?.position, written.len());
    Ok(())
}
