//! Summaries, and the queries over them.

use korch_core::Usage;

use super::fixtures::*;
use crate::record::{Fork, Record, RunEntry};
use crate::status::Status;
use crate::store::{RunQuery, RunSummary, Store};

pub async fn summaries_follow_the_records(one: &dyn Store, other: &dyn Store) -> Checked {
    let first = beginning(&AWKWARD.repeat(99), None);
    let mut expected = RunSummary::new("r");
    for record in &first {
        expected.apply(record);
    }
    let lease = one.create("r", first).await?;
    let later = [message("a step"), labelled("a", AWKWARD), stopped(Status::Paused), opened()];
    for (mut record, delay) in later.into_iter().zip((1000..).step_by(1000)) {
        record.at += delay;
        expected.apply(&record);
        lease.append(vec![record]).await?;
        expected = expected.driven(true);
        assert_eq!(other.summary("r").await?, expected);
        assert_eq!(one.list(&RunQuery::default()).await?, [expected.clone()]);
    }
    lease.release().await;
    assert_eq!(other.summary("r").await?, expected.driven(false));

    one.create("next", beginning("more", Some("r"))).await?;
    assert_eq!(other.summary("next").await?.after, Some("r".into()));
    Ok(())
}

fn usage(tokens: u64, cost_usd: f64) -> Usage {
    let mut usage = Usage::new(tokens, tokens / 2);
    usage.cached_input_tokens = tokens / 3;
    usage.cache_write_tokens = tokens / 5;
    usage.cost_usd = cost_usd;
    usage
}

pub async fn usage_is_exact_at_every_moment(one: &dyn Store, other: &dyn Store) -> Checked {
    let first = usage(100, 0.1);
    let lease = one.create("r", job_with([replied(first)])).await?;
    let mut total = first;
    // Sums that floats get wrong, less than a nanodollar, and counts that a provider made up.
    let costs = [(30, 0.2), (0, 0.0), (7, 1e-9), (9, 4e-10), (1 << 40, 1_234.567_890_123)];
    for (tokens, cost) in costs.into_iter().chain([(u64::MAX, 0.0)]) {
        let more = usage(tokens, cost);
        let batches = [
            vec![replied(more)],
            vec![spent(more), message("between"), replied(more)],
            vec![spent(more), labelled("a", "b"), replied(more)],
        ];
        for (batch, times) in batches.into_iter().zip([1, 2, 2]) {
            lease.append(batch).await?;
            for _ in 0..times {
                total += more;
            }
            assert_eq!(other.summary("r").await?.usage, total);
            assert_eq!(other.list(&RunQuery::default()).await?[0].usage, total);
        }
    }
    other.deliver("r", cancelled()).await?;
    lease.release().await;
    assert_eq!(other.summary("r").await?.usage, total);
    Ok(())
}

pub async fn a_fork_starts_with_no_usage(one: &dyn Store, other: &dyn Store) -> Checked {
    let forked = || Record::of_run(RunEntry::Forked(Fork::default().into()));
    let copied = replied(usage(100, 0.5));
    let own = usage(15, 0.25);
    let lease = one.create("fork", job_with([copied.clone(), forked()])).await?;
    assert_eq!(other.summary("fork").await?.usage, Usage::default());
    lease.append(vec![replied(own)]).await?;
    assert_eq!(other.summary("fork").await?.usage, own);
    lease.append(vec![copied, forked(), replied(own)]).await?;
    assert_eq!(other.summary("fork").await?.usage, own);
    Ok(())
}

pub async fn a_search_keeps_each_cut_objective(one: &dyn Store, other: &dyn Store) -> Checked {
    add(one, "long", beginning(&"é".repeat(RunSummary::OBJECTIVE_CHARS + 1), None)).await?;
    add(one, "short", beginning(&"é".repeat(RunSummary::OBJECTIVE_CHARS - 1), None)).await?;
    assert_eq!(listed(other, RunQuery::default().search("kettle")).await?, ["long"]);
    Ok(())
}

pub async fn a_write_changes_the_revision(one: &dyn Store, other: &dyn Store) -> Checked {
    let mut seen = [one.revision().await, other.revision().await];
    let mut has_changed = async || {
        let now = [one.revision().await, other.revision().await];
        let before = std::mem::replace(&mut seen, now);
        before.into_iter().zip(now).all(|(before, now)| now.is_none() || before != now)
    };
    let lease = one.create("r", job()).await?;
    assert!(has_changed().await);
    lease.append(vec![replied(usage(1, 0.0))]).await?;
    assert!(has_changed().await);
    other.deliver("r", cancelled()).await?;
    assert!(has_changed().await);
    Ok(())
}

pub async fn filter_and_page(one: &dyn Store, other: &dyn Store) -> Checked {
    add(one, "queued", turn("t", None)).await?;
    for status in [Status::Paused, Status::Completed, Status::Failed, Status::Cancelled] {
        let lease = one.create(status.as_str(), beginning("Sort the POST", None)).await?;
        match status {
            Status::Cancelled => one.deliver(status.as_str(), cancelled()).await?,
            _ => _ = lease.append(vec![stopped(status)]).await?,
        }
    }
    one.create("interrupted", beginning(AWKWARD, None)).await?.release().await;
    one.create("stopped", job_with([stopped(Status::Interrupted)])).await?;
    let _held = one.create("running", job()).await?;

    let all = RunQuery::default;
    for status in Status::ALL.into_iter().filter(|status| *status != Status::Interrupted) {
        assert_eq!(listed(other, all().status(status)).await?, [status.as_str()]);
    }
    let interrupted = all().status(Status::Interrupted);
    assert_eq!(listed(other, interrupted.clone()).await?, ["stopped", "interrupted"]);
    assert_eq!(listed(other, interrupted.limit(1)).await?, ["stopped"]);
    assert_eq!(listed(other, all().limit(2)).await?, ["running", "stopped"]);
    assert_eq!(listed(other, all().before("failed")).await?, ["completed", "paused", "queued"]);
    assert_eq!(listed(other, all().search("the post").limit(2)).await?, ["cancelled", "failed"]);
    assert_eq!(listed(other, all().search("RUNN")).await?, ["running"]);
    for text in ["%", "_", "\\", "'", "\"", "é 🦀"] {
        assert_eq!(listed(other, all().search(text)).await?, ["interrupted"], "{text}");
    }
    assert_eq!(other.list(&all().search("É")).await?, []);
    assert_eq!(other.list(&all().limit(0)).await?, []);
    assert_eq!(other.list(&all().search("").limit(ALL)).await?.len(), 8);
    Ok(())
}

pub async fn a_decision_makes_its_run_due(one: &dyn Store, other: &dyn Store) -> Checked {
    let due_by = |time| RunQuery::default().due_by(time);
    for run in ["late", "early", "undecided"] {
        let first = job_with([paused("p"), paused("q"), stopped(Status::Paused)]);
        one.create(run, first).await?.release().await;
    }
    assert_eq!(other.list(&due_by(u64::MAX)).await?, []);
    for (run, pause, at) in [("early", "p", 1000), ("late", "p", 2000), ("early", "q", 3000)] {
        other.deliver(run, Record { at, ..decided(pause) }).await?;
    }
    // It is due at once, whatever the decider's clock says.
    assert_eq!(one.summary("early").await?.due_at, Some(0));
    assert_eq!(listed(one, due_by(u64::MAX)).await?, ["early", "late"]);
    assert_eq!(listed(one, due_by(2000).limit(1)).await?, ["early"]);
    assert_eq!(listed(one, due_by(2000).before("early")).await?, ["late"]);
    assert_eq!(listed(one, due_by(2000).status(Status::Paused).search("LATE")).await?, ["late"]);
    assert_eq!(one.list(&due_by(2000).status(Status::Failed)).await?, []);

    // A driver that opens the run has seen the decision. One that stops may have missed it.
    let lease = one.claim("late").await?;
    lease.append(vec![opened()]).await?;
    assert_eq!(listed(other, due_by(u64::MAX)).await?, ["early"]);
    other.deliver("late", decided("q")).await?;
    lease.append(vec![stopped(Status::Paused)]).await?;
    assert_eq!(listed(other, due_by(u64::MAX)).await?, ["early", "late"]);

    // A run that has ended for good has nothing to go on with.
    lease.append(vec![stopped(Status::Completed)]).await?;
    other.deliver("early", cancelled()).await?;
    assert_eq!(one.list(&due_by(u64::MAX)).await?, []);
    Ok(())
}
