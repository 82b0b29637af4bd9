//! What the pages know of runs. Each record is read once, so a live page costs only what is new.

mod layout;
mod parts;
mod run;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use korch::store::RunSummary;
use korch::{Error, RunId, Runs};
use parking_lot::Mutex;
pub use parts::{AgentState, AgentView, Lane, Span, Work, files_of};
pub use run::RunView;
use tokio::sync::OwnedMutexGuard;

/// More than one page of the inbox can name.
const MAX_VIEWS: usize = 64;
const KEPT_FOR: Duration = Duration::from_secs(600);

type Slot = Arc<tokio::sync::Mutex<RunView>>;

/// The views of the runs that were looked at lately, the latest last.
pub struct Views {
    runs: Runs,
    recent: Mutex<VecDeque<(RunId, Instant, Slot)>>,
}

impl Views {
    pub fn new(runs: Runs) -> Self {
        Self { runs, recent: Mutex::default() }
    }

    /// The run as it is now.
    pub async fn get(&self, run: &str) -> Result<OwnedMutexGuard<RunView>, Error> {
        let summary = self.runs.summary(run).await?;
        let mut view = self.slot(&summary).lock_owned().await;
        if summary.created_at != view.summary.created_at {
            // The id has been deleted and used again.
            *view = RunView::new(&self.runs, summary);
        }
        view.update().await?;
        Ok(view)
    }

    fn slot(&self, run: &RunSummary) -> Slot {
        let mut recent = self.recent.lock();
        let known = recent.iter().position(|(id, ..)| *id == run.run_id);
        let slot = match known.and_then(|at| recent.remove(at)) {
            Some((.., slot)) => slot,
            None => Arc::new(RunView::new(&self.runs, run.clone()).into()),
        };
        recent.retain(|(_, used, _)| used.elapsed() < KEPT_FOR);
        if recent.len() >= MAX_VIEWS {
            recent.pop_front();
        }
        recent.push_back((run.run_id.clone(), Instant::now(), slot.clone()));
        slot
    }
}
