use std::time::{Duration, Instant};

use korch::Status;

use crate::exit::{CommandResult, Exit};
use crate::reader::RunReader;
use crate::store::StoreChoice;
use crate::{output, report};

/// The 5 seconds that a live run gives its side effects, and time for it to hear and to record.
const MAX_WAIT: Duration = Duration::from_secs(7);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// End a run for good, whether it is live or not
///
/// A model call is dropped at once. A side effect in flight gets 5 seconds to end and be recorded.
/// The command waits for that, and lists the calls that are left in doubt.
#[derive(clap::Args)]
pub struct Cancel {
    /// The run's id
    run: String,
}

impl Cancel {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let before = runs.summary(&self.run).await?;
        runs.cancel(&self.run).await?;
        let reader = RunReader::new(&runs, &before);
        // The cancellation stands even if nothing more can be read.
        match wait_for_side_effects(reader, before.status == Status::Running).await {
            Ok(report) => output::note(report::closing_lines(&report, Some(store))),
            Err(error) => output::note(format_args!("run {}: cancelled; {error}", self.run)),
        }
        Ok(Exit::Done)
    }
}

async fn wait_for_side_effects(
    mut reader: RunReader,
    was_live: bool,
) -> Result<korch::Report, korch::Error> {
    let deadline = Instant::now() + MAX_WAIT;
    loop {
        reader.read(|_, _, _| {}).await?;
        let state = reader.state();
        let may_end = was_live && state.stop().is_none() && !state.in_doubt(false).is_empty();
        if !may_end || Instant::now() >= deadline {
            return Ok(reader.report());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
