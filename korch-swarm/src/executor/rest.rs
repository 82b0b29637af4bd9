//! When a run that only waits comes to rest.

use std::time::Duration;

use korch_core::{Error, PauseId};
use korch_journal::Stop;

use super::active::ActiveRun;
use super::driver::Driver;
use super::stage::Halt;
use crate::steps::{RunContext, time_after};

/// A wait that ends within this time keeps its run live.
pub const LIVE_WAIT: Duration = Duration::from_secs(60);

pub(super) async fn until_rest(run: &ActiveRun) -> Stop {
    let stage = run.stage();
    let mut driver = Driver::new(&stage);
    loop {
        let halt = driver.drive().await;
        let Halt::Waiting(pauses, _) = &halt else { return run.stop_of(halt) };
        // Boxed, so that the run's future stays small.
        match Box::pin(outwait(&run.context, pauses)).await {
            Ok(Some(Rest { until, news_seen })) => {
                return Stop { until, news_seen: Some(news_seen), ..run.stop_of(halt) };
            }
            Ok(None) => {}
            Err(error) => return Stop::failed(error),
        }
    }
}

struct Rest {
    until: Option<u64>,
    news_seen: u32,
}

/// Waits for as long as something is about to end. `None` once one of the pauses has.
async fn outwait(run: &RunContext, pauses: &[PauseId]) -> Result<Option<Rest>, Error> {
    let journal = run.journal();
    loop {
        // Something may have come that the watcher has not told of yet.
        run.read_inbox().await;
        run.ring_alarms().await?;
        let may_wait =
            !run.is_stopping() && run.log.check_live().is_ok() && journal.failure().is_none();
        let resolved = {
            let state = journal.state();
            if pauses.iter().any(|pause| state.resolution(pause).is_some()) {
                return Ok(None);
            }
            if !may_wait || !state.has_wait_due_by(time_after(LIVE_WAIT)) {
                return Ok(Some(Rest {
                    until: run.next_wake(&state),
                    news_seen: state.summary().news,
                }));
            }
            state.resolved().len()
        };
        let moved = journal.until(|state| {
            (state.resolved().len() > resolved
                || run.is_told_to_stop()
                || journal.failure().is_some())
            .then_some(())
        });
        tokio::select! {
            biased;
            _ = tokio::time::timeout(LIVE_WAIT, moved) => {}
            never = run.keep_time() => match never {},
        }
    }
}
