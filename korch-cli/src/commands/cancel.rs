use std::time::{Duration, Instant};

use clap::builder::NonEmptyStringValueParser;
use korch::{Status, StoredThread};

use crate::exit::{CommandResult, Exit, Failure};
use crate::output::brief;
use crate::reader::RunReader;
use crate::store::StoreChoice;
use crate::{output, report, work};

/// The 5 seconds that a live run gives its side effects, and time for it to hear and to record.
const MAX_WAIT: Duration = Duration::from_secs(7);
const WIDTH: usize = 100;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// End a run for good, whether it is live or not
///
/// A model call is dropped at once. A side effect in flight gets 5 seconds to end and be recorded.
/// The command waits for that, and lists the calls that are left in doubt.
#[derive(clap::Args)]
pub struct Cancel {
    /// The run's id
    #[arg(required_unless_present = "thread", conflicts_with = "thread")]
    run: Option<String>,
    /// Cancel this thread's turn and its queue; it keeps them, and takes new messages
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    thread: Option<String>,
}

impl Cancel {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let mut cancelled = Vec::new();
        if let Some(run) = &self.run {
            cancelled.push(runs.summary(run).await?);
            runs.cancel(run).await?;
        }
        if let Some(id) = &self.thread {
            let thread = runs.thread(id);
            if thread.latest().await?.is_none() {
                return Err(Failure::refused(format_args!("there is no thread {id}")));
            }
            let before = thread.unfinished().await?;
            for run in thread.cancel().await? {
                cancelled.push(match before.iter().find(|it| it.run_id == run) {
                    Some(summary) => summary.clone(),
                    None => runs.summary(&run).await?,
                });
            }
            if cancelled.is_empty() {
                output::note(format_args!("thread {id}: nothing is under way"));
            }
        }
        for before in &cancelled {
            let reader = RunReader::new(&runs, before);
            // The cancellation stands even if nothing more can be read.
            match wait_for_side_effects(reader, before.status == Status::Running).await {
                Ok(report) => output::note(report::closing_lines(&report, Some(store))),
                Err(error) => {
                    output::note(format_args!("run {}: cancelled; {error}", before.run_id))
                }
            }
            if before.status == Status::Queued {
                output::note(format_args!(
                    "  It was a queued message: {}",
                    brief(&before.objective, WIDTH)
                ));
            }
        }
        if let Some(id) = cancelled.first().and_then(|run| run.thread.as_ref()) {
            tell_of_queue(&runs.thread(id), store).await;
        }
        Ok(Exit::Done)
    }
}

/// Cancelling one run of a thread leaves the other messages in its queue.
async fn tell_of_queue(thread: &StoredThread, store: &StoreChoice) {
    let unfinished = thread.unfinished().await.unwrap_or_default();
    let queued = Vec::from_iter(unfinished.iter().filter(|run| run.status == Status::Queued));
    let Some(last) = queued.last() else { return };
    output::note(format_args!("\nStill queued in thread {}:", thread.id()));
    for run in &queued {
        output::note(format_args!("  run {}: {}", run.run_id, brief(&run.objective, WIDTH)));
    }
    if unfinished.first().is_some_and(work::is_left_queued) {
        output::note(format_args!("To go on:\n  {}", store.command("resume", &[&last.run_id])));
    }
    let all = store.command_with("cancel", &[format!("--thread={}", thread.id())], &[]);
    output::note(format_args!("To cancel all that the thread has left:\n  {all}"));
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
