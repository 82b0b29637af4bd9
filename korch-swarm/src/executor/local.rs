//! Takes a run to its rest in this process, or follows it there.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::future::maybe_done;
use korch_core::{Error, ErrorCode, panic_message};
use korch_journal::{Event, Journal, Record, RunEntry, Status, Stop};

use super::active::{ActiveRun, Executor};
use super::rest::until_rest;

/// How long an interrupted run waits for its store to take the last records.
const LAST_COMMIT: Duration = Duration::from_secs(5);

/// Ends the claim and the stream of events, also when the future that drives the run is dropped.
struct Driving<'a>(&'a Journal);

impl Drop for Driving<'_> {
    fn drop(&mut self) {
        self.0.close();
        self.0.end_events();
    }
}

/// Returns when the run has come to rest, or soon after `interrupt` does.
pub(crate) async fn drive(
    run: &ActiveRun,
    executor: Option<&dyn Executor>,
    interrupt: impl Future<Output = ()>,
) {
    let journal = run.journal();
    let _driving = Driving(journal);
    let status = journal.state().status();
    let mut interrupt = pin!(maybe_done(interrupt));
    let stored = match executor {
        _ if status != Status::Running => Ok(()),
        Some(executor) => tokio::select! {
            biased;
            () = &mut interrupt => Ok(()),
            followed = executor.follow(run) => followed,
        },
        None => {
            let stop = tokio::select! {
                biased;
                () = &mut interrupt => Stop::new(Status::Interrupted),
                // Boxed, so that a run which nobody can reach is spared the room (`fanout_10000`).
                () = async { Box::pin(run.context.until_cancelled()).await }, if run.context.is_reachable() => {
                    Stop::new(Status::Cancelled)
                }
                stop = AssertUnwindSafe(until_rest(run)).catch_unwind() => stop.unwrap_or_else(|panic| {
                    let why = format!("the run panicked: {}", panic_message(&*panic));
                    Stop::failed(Error::agent(run.team.secrets().mask(&why)))
                }),
            };
            let stop = if run.context.is_cancelled() { Stop::new(Status::Cancelled) } else { stop };
            let stop = journal.state().noting_doubts(stop);
            journal.push(Record::of_run(RunEntry::Stopped(stop.into())));
            tokio::select! {
                biased;
                stored = journal.commit_last() => stored,
                error = overdue(&mut interrupt, LAST_COMMIT) => Err(error),
            }
        }
    };
    let patience = if stored.is_ok() { LAST_COMMIT } else { Duration::ZERO };
    let has_failed = stored.is_err();
    if let Err(error) = stored {
        // Only the report tells of it. The store still has the run as it was.
        journal.push(Record::of_run(RunEntry::Stopped(Stop::failed(error).into())));
    }
    let lease = journal.close();
    tell_unstored_stop(journal, has_failed);
    if let Some(lease) = lease {
        tokio::select! {
            biased;
            () = lease.release() => {}
            _ = overdue(interrupt, patience) => {}
        }
    }
}

/// Ends the events with a stop where the store has none: it has failed, or the run was cancelled
/// on an engine, whose workers record no stop.
fn tell_unstored_stop(journal: &Journal, has_failed: bool) {
    let state = journal.state();
    let status = state.status();
    let is_untold = has_failed || (status == Status::Cancelled && state.stop().is_none());
    drop(state);
    if is_untold {
        journal.emit(|| Event::stopped(journal.id().clone(), status));
    }
}

async fn overdue(interrupt: impl Future<Output = ()>, patience: Duration) -> Error {
    interrupt.await;
    // Boxed, so that the run's future stays small.
    Box::pin(tokio::time::sleep(patience)).await;
    let why = "the run was stopped while its store did not answer, so a call that had begun may be in doubt";
    Error::new(ErrorCode::StoreFailed, why)
}
