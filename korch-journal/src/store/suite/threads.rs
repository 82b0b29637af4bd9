//! The order of a thread's runs, and who holds them.

use futures::future::{join_all, try_join_all};
use korch_core::{Error, ErrorCode};

use super::fixtures::*;
use crate::status::Status;
use crate::store::{Refusal, RunQuery, Store};

fn of_thread(thread: &str) -> RunQuery {
    RunQuery::default().thread(thread).limit(ALL)
}

async fn is_overtaken(store: &dyn Store, run: &str, thread: &str, after: Option<&str>) -> bool {
    store.create(run, turn(thread, after)).await.err() == Some(Refusal::Overtaken.of(run))
}

pub async fn only_the_latest_run_is_followed(one: &dyn Store, other: &dyn Store) -> Checked {
    let thread = &long_text();
    add(one, "plain", job()).await?;
    add(one, "elsewhere", turn("another", None)).await?;
    for after in ["plain", "elsewhere", "gone"] {
        assert!(is_overtaken(other, "a", thread, Some(after)).await, "{after}");
    }
    add(one, "a", turn(thread, None)).await?;
    // A follow-up outside the thread takes no place in it.
    add(one, "aside", beginning("more", Some("a"))).await?;
    add(other, "b", turn(thread, Some("a"))).await?;
    for after in [None, Some("a"), Some("aside"), Some("elsewhere"), Some("gone")] {
        assert!(is_overtaken(one, "c", thread, after).await, "{after:?}");
        refused(one.create("b", turn(thread, after)).await, ErrorCode::RunExists);
    }
    refused(one.summary("c").await, ErrorCode::RunNotFound);
    assert_eq!(listed(one, of_thread(thread)).await?, ["b", "a"]);

    other.delete(&["b".into()]).await?;
    assert!(is_overtaken(one, "c", thread, Some("b")).await);
    add(one, "c", turn(thread, Some("a"))).await?;
    other.delete(&["c", "aside", "a"].map(Into::into)).await?;
    add(one, "d", turn(thread, None)).await?;
    assert_eq!(listed(other, of_thread(thread)).await?, ["d"]);
    Ok(())
}

pub async fn racing_senders_make_one_chain(one: &dyn Store, other: &dyn Store) -> Checked {
    let stores = [one, other].repeat(8);
    let send = async |(sender, store): (usize, &&dyn Store)| loop {
        let run = sender.to_string();
        let latest = listed(*store, of_thread("t").limit(1)).await?.pop();
        match add(*store, &run, turn("t", latest.as_deref())).await {
            Err(error) if error == Refusal::Overtaken.of(&run) => {}
            sent => return sent,
        }
    };
    try_join_all(stores.iter().enumerate().map(send)).await?;
    let runs = one.list(&of_thread("t")).await?;
    assert_eq!(runs.len(), stores.len());
    for (index, run) in runs.iter().enumerate() {
        assert_eq!(run.after.as_ref(), runs.get(index + 1).map(|earlier| &earlier.run_id));
    }

    // One message that is sent many times is known by its id.
    let again = stores.iter().map(|store| store.create("same", turn("t", Some(&runs[0].run_id))));
    winner(join_all(again).await, ErrorCode::RunExists);
    Ok(())
}

pub async fn are_listed_in_pages(one: &dyn Store, other: &dyn Store) -> Checked {
    for (run, after) in [("1", None), ("2", Some("1")), ("3", Some("2"))] {
        for thread in ["a", "b"] {
            let after = after.map(|after| format!("{thread}{after}"));
            add(one, &format!("{thread}{run}"), turn(thread, after.as_deref())).await?;
        }
    }
    assert_eq!(listed(other, of_thread("a").limit(1)).await?, ["a3"]);
    assert_eq!(listed(other, of_thread("a").before("a3")).await?, ["a2", "a1"]);
    assert_eq!(listed(other, of_thread("b").before("a3").limit(1)).await?, ["b2"]);
    assert_eq!(listed(other, of_thread("b").search("1")).await?, ["b1"]);
    add(one, "job", job()).await?;
    let threads = RunQuery::default().first_turns();
    assert_eq!(listed(other, threads.clone()).await?, ["b1", "a1"]);
    assert_eq!(listed(other, threads.before("b1")).await?, ["a1"]);
    for query in [of_thread("a").before("a1"), of_thread("a").limit(0), of_thread("A")] {
        assert_eq!(other.list(&query).await?, []);
    }
    refused(other.list(&of_thread("a").before("gone")).await, ErrorCode::RunNotFound);
    Ok(())
}

pub async fn a_summary_says_whether_its_run_is_held(one: &dyn Store, other: &dyn Store) -> Checked {
    let stands = async |status: Status, is_held: bool| {
        for store in [one, other] {
            let summary = store.summary("r").await?;
            assert_eq!((summary.status, summary.is_held), (status, is_held));
            for query in [RunQuery::default(), of_thread("t")] {
                assert_eq!(
                    store.list(&query.status(status)).await?,
                    std::slice::from_ref(&summary)
                );
            }
        }
        if is_held {
            refused(other.claim("r").await, ErrorCode::RunBusy);
        }
        Ok::<_, Error>(())
    };
    let lease = one.create("r", turn("t", None)).await?;
    stands(Status::Queued, true).await?;
    lease.release().await;
    stands(Status::Queued, false).await?;

    let lease = other.claim("r").await?;
    stands(Status::Queued, true).await?;
    lease.append(vec![opened()]).await?;
    stands(Status::Running, true).await?;
    lease.release().await;
    stands(Status::Interrupted, false).await?;
    let lease = one.claim("r").await?;
    lease.append(vec![stopped(Status::Failed)]).await?;
    lease.release().await;
    stands(Status::Failed, false).await?;

    let lease = one.claim("r").await?;
    other.deliver("r", cancelled()).await?;
    stands(Status::Cancelled, true).await?;
    lease.release().await;
    stands(Status::Cancelled, false).await?;
    let lease = other.claim("r").await?;
    lease.append(vec![message("the end of a call")]).await?;
    stands(Status::Cancelled, true).await
}
