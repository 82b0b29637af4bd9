//! Deleting runs.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use korch_core::{Error, ErrorCode, RunId};

use super::note::NoteQuery;
use super::query::RunQuery;
use super::runs::Runs;
use crate::fork::FORKED_FROM_THREAD;
use crate::time::now;

/// So that a prune never keeps other writers waiting for long.
const PRUNED_AT_ONCE: usize = 200;

impl Runs {
    /// Removes a run.
    ///
    /// # Errors
    /// `RUN_BUSY` while it is driven; `INVALID` while a follow-up needs its conversations, and for a
    /// turn of a thread, which would forget that turn's side effects.
    pub async fn delete(&self, run: &str) -> Result<(), Error> {
        if let Some(thread) = self.summary(run).await?.thread {
            return Err(Error::invalid(format!(
                "run {run} is a turn of thread {thread}: rewind the thread, or delete all of it"
            )));
        }
        self.delete_together(&[run.into()]).await
    }

    /// Removes every run that matches, whatever the query's limit, with all of each thread that has
    /// one: a thread's later turns hold what was said in the earlier, and so do its forks. Returns
    /// their ids.
    ///
    /// A query by labels alone also removes the notebooks that have those labels.
    ///
    /// # Errors
    /// `RUN_BUSY` while one is driven; `INVALID` while another run follows one. Nothing is removed then.
    pub async fn delete_all(&self, query: &RunQuery) -> Result<Vec<RunId>, Error> {
        let mut ids = IndexSet::<_, RandomState>::default();
        let mut threads = BTreeSet::new();
        self.for_each_run(query, |run| match run.thread {
            Some(thread) => _ = threads.insert(thread),
            None => _ = ids.insert(run.run_id),
        })
        .await?;
        for thread in threads {
            let forks = RunQuery::default().label(FORKED_FROM_THREAD, &*thread);
            for query in [forks, RunQuery::default().thread(&*thread)] {
                self.for_each_run(&query, |run| _ = ids.insert(run.run_id)).await?;
            }
        }
        let ids = Vec::from_iter(ids);
        self.delete_together(&ids).await?;
        let by_labels = RunQuery { labels: query.labels.clone(), ..RunQuery::default() };
        let is_by_labels = !query.labels.is_empty() && by_labels.limit(query.limit) == *query;
        if is_by_labels && self.store().notes().is_some() {
            self.delete_notes(&NoteQuery::labelled(query.labels.clone())).await?;
        }
        Ok(ids)
    }

    /// Removes the runs that ended for good longer ago than this, and returns their ids. A run that
    /// can still be resumed stays, and so does one that a follow-up needs. A thread goes whole, or stays.
    pub async fn prune(&self, older_than: Duration) -> Result<Vec<RunId>, Error> {
        let cutoff = now().saturating_sub(older_than.as_millis().try_into().unwrap_or(u64::MAX));
        let mut old = Vec::new();
        // `None` once one of its runs is to stay.
        let mut threads = HashMap::<_, Option<Vec<_>>>::default();
        let mut needed = HashSet::default();
        // Newest first, so a follow-up comes before the run that it needs.
        self.for_each_run(&RunQuery::default(), |run| {
            let is_needed = needed.remove(&run.run_id);
            let stays = is_needed || !run.is_final() || run.is_held || run.updated_at > cutoff;
            match (run.thread, stays) {
                (Some(thread), true) => _ = threads.insert(thread, None),
                (Some(thread), false) => {
                    if let Some(turns) = threads.entry(thread).or_insert(Some(Vec::new())) {
                        turns.push(run.run_id);
                    }
                }
                (None, true) => needed.extend(run.after),
                (None, false) => old.push(run.run_id),
            }
        })
        .await?;
        let mut removed = Vec::new();
        for batch in old.chunks(PRUNED_AT_ONCE) {
            if self.delete_together(batch).await.is_ok() {
                removed.extend_from_slice(batch);
                continue;
            }
            // One has been taken up since, or a full disk has room for only one at a time.
            for run in batch.chunks(1) {
                self.prune_together(run, &mut removed).await?;
            }
        }
        for turns in threads.into_values().flatten() {
            self.prune_together(&turns, &mut removed).await?;
        }
        self.store().reclaim().await?;
        Ok(removed)
    }

    async fn prune_together(&self, runs: &[RunId], removed: &mut Vec<RunId>) -> Result<(), Error> {
        match self.delete_together(runs).await {
            Ok(()) => removed.extend_from_slice(runs),
            Err(error) if error.code == ErrorCode::StoreFailed => return Err(error),
            Err(_) => {}
        }
        Ok(())
    }

    async fn delete_together(&self, runs: &[RunId]) -> Result<(), Error> {
        self.store().delete(runs).await?;
        for run in runs {
            self.histories().forget(run);
        }
        Ok(())
    }
}
