//! What the pages know of runs. Each record is read once, so a live page costs only what is new.

mod parts;
mod run;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use korch::{Error, Runs};
use parking_lot::Mutex;
pub use parts::{AgentState, AgentView, Lane, OpenPause, Span, StepView, Work};
pub use run::RunView;
use tokio::sync::OwnedMutexGuard;

/// More than one page of the inbox can name.
const MOST_VIEWS: usize = 64;
const KEPT_FOR: Duration = Duration::from_secs(600);

type Slot = Arc<tokio::sync::Mutex<RunView>>;

/// The views of the runs that were looked at lately, the latest last.
pub struct Views {
    runs: Runs,
    recent: Mutex<VecDeque<(String, Instant, Slot)>>,
}

impl Views {
    pub fn new(runs: Runs) -> Self {
        Self { runs, recent: Mutex::default() }
    }

    /// The run as it is now.
    pub async fn get(&self, run: &str) -> Result<OwnedMutexGuard<RunView>, Error> {
        let mut view = self.slot(run).lock_owned().await;
        // Before the records, so that a run which says it has ended has its end among them.
        let summary = self.runs.summary(run).await?;
        if summary.created_at != view.summary.created_at {
            // The id has been deleted and used again.
            *view = RunView::new(run);
        }
        let news = self.runs.store().read(run, view.records).await?;
        news.iter().for_each(|record| view.take(record));
        view.summary = summary;
        Ok(view)
    }

    fn slot(&self, run: &str) -> Slot {
        let mut recent = self.recent.lock();
        let known = recent.iter().position(|(id, ..)| id == run).and_then(|at| recent.remove(at));
        let slot = known.map_or_else(|| Arc::new(RunView::new(run).into()), |(.., slot)| slot);
        recent.retain(|(_, used, _)| used.elapsed() < KEPT_FOR);
        if recent.len() >= MOST_VIEWS {
            recent.pop_front();
        }
        recent.push_back((run.into(), Instant::now(), slot.clone()));
        slot
    }
}
