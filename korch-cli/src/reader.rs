//! A stored run's state, kept up to date.

use korch::journal::{Change, Record, RunState};
use korch::store::RunSummary;
use korch::{Error, Report, Runs, Status};

/// How many records are read at a time.
const PAGE: usize = 1024;

/// Reads each of a run's records once.
pub struct RunReader {
    runs: Runs,
    position: usize,
    state: RunState,
    is_driven: bool,
}

impl RunReader {
    /// A reader that has read nothing yet.
    pub fn new(runs: &Runs, run: &RunSummary) -> Self {
        let runs = crate::swarm::runs_for(runs, run);
        Self { runs, position: 0, state: RunState::new(&run.run_id), is_driven: false }
    }

    /// Reads what is new, and tells `observe` what each record brought about.
    pub async fn read(
        &mut self,
        mut observe: impl FnMut(&RunState, &Record, Change),
    ) -> Result<(), Error> {
        let run = self.state.summary().run_id.clone();
        // Asked on both sides, so that a run which ends or begins meanwhile never looks interrupted.
        let was_driven = self.has_driver().await?;
        loop {
            let records = self.runs.read(&run, self.position, PAGE).await?;
            self.position += records.len();
            for record in &records {
                let change = self.state.observe(record);
                observe(&self.state, record, change);
            }
            if records.len() < PAGE {
                break;
            }
        }
        self.is_driven = was_driven || self.has_driver().await?;
        Ok(())
    }

    async fn has_driver(&self) -> Result<bool, Error> {
        Ok(self.runs.summary(&self.state.summary().run_id).await?.status != Status::Interrupted)
    }

    pub fn state(&self) -> &RunState {
        &self.state
    }

    /// Whether a process holds the run, if its records say that it is running.
    pub fn is_driven(&self) -> bool {
        self.is_driven
    }

    pub fn report(&self) -> Report {
        self.state.report(self.is_driven)
    }
}
