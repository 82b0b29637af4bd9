//! Deleting runs.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashSet;
use korch_core::{Error, ErrorCode, RunId};

use super::query::RunQuery;
use super::runs::Runs;
use crate::record::now;

/// So that a prune never keeps other writers waiting for long.
const PRUNED_AT_ONCE: usize = 200;

impl Runs {
    /// Removes a run.
    ///
    /// # Errors
    /// `RUN_BUSY` while it is driven; `INVALID` while a follow-up needs its conversations.
    pub async fn delete(&self, run: &str) -> Result<(), Error> {
        self.delete_together(&[run.into()]).await
    }

    /// Removes every run that matches, whatever the query's limit, with all of each thread that has
    /// one: a thread's later turns hold what was said in the earlier. Returns their ids.
    ///
    /// # Errors
    /// As [`delete`](Self::delete). Nothing is removed then.
    pub async fn delete_all(&self, query: &RunQuery) -> Result<Vec<RunId>, Error> {
        let mut ids = Vec::new();
        let mut threads = BTreeSet::new();
        let mut listed = Vec::new();
        self.for_each_run(query, |run| listed.push((run.run_id, run.thread))).await?;
        for (run, thread) in listed {
            match thread {
                None => ids.push(run),
                Some(thread) => _ = threads.insert(thread),
            }
        }
        for thread in threads {
            self.for_each_run(&RunQuery::default().thread(&*thread), |run| ids.push(run.run_id))
                .await?;
        }
        self.delete_together(&ids).await.map(|()| ids)
    }

    /// Removes the runs that ended for good longer ago than this, and returns their ids. A run that
    /// can still be resumed stays, and so does one that a follow-up needs.
    pub async fn prune(&self, older_than: Duration) -> Result<Vec<RunId>, Error> {
        let cutoff = now().saturating_sub(older_than.as_millis().try_into().unwrap_or(u64::MAX));
        let mut old = Vec::new();
        let mut needed = HashSet::default();
        // Newest first, so a follow-up comes before the run that it needs.
        self.for_each_run(&RunQuery::default(), |run| {
            let is_needed = needed.remove(&run.run_id);
            if run.is_final() && !run.is_held && run.updated_at <= cutoff && !is_needed {
                old.push(run.run_id);
            } else {
                needed.extend(run.after);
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
            for run in batch {
                match self.delete(run).await {
                    Ok(()) => removed.push(run.clone()),
                    Err(error) if error.code == ErrorCode::StoreFailed => return Err(error),
                    Err(_) => {}
                }
            }
        }
        self.store().reclaim().await?;
        Ok(removed)
    }

    async fn delete_together(&self, runs: &[RunId]) -> Result<(), Error> {
        self.store().delete(runs).await?;
        for run in runs {
            self.histories().forget(run);
        }
        Ok(())
    }
}
