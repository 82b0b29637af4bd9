//! When a run that only waits comes to rest.

use std::pin::pin;

use korch_core::Error;
use korch_journal::{RunState, Stop};

use super::active::ActiveRun;
use super::driver::Driver;
use super::stage::Halt;
use crate::steps::{LIVE_WAIT, RunContext};

pub(super) async fn until_rest(run: &ActiveRun) -> Stop {
    let work = pin!(drive_and_wait(run));
    run.attending(work).await
}

async fn drive_and_wait(run: &ActiveRun) -> Stop {
    let stage = run.stage();
    let mut driver = Driver::new(&stage);
    loop {
        let halt = driver.drive().await;
        let Halt::Waiting(_) = &halt else { return run.stop_of(halt) };
        // Boxed, so that the run's future stays small.
        match Box::pin(outwait(&run.context, &mut driver)).await {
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

/// Waits for as long as something is about to end. `None` once a task can go on.
async fn outwait(run: &RunContext, driver: &mut Driver<'_>) -> Result<Option<Rest>, Error> {
    let journal = run.journal();
    loop {
        // Something may have come that the watcher has not told of yet.
        run.read_inbox().await;
        run.ring_alarms().await?;
        let is_stopping = run.is_stopping();
        if driver.wake_decided() {
            return Ok(None);
        }
        let is_about_to_end = |state: &RunState| {
            !run.is_told_to_stop()
                && journal.failure().is_none()
                && state.has_wait_due_by(run.live_horizon())
        };
        {
            let state = journal.state();
            if driver.has_news(&state) {
                continue;
            }
            if is_stopping || run.log.check_live().is_err() || !is_about_to_end(&state) {
                let (until, news_seen) = (run.next_wake(&state), state.summary().news);
                return Ok(Some(Rest { until, news_seen }));
            }
        }
        let moved = journal
            .until(|state| (driver.has_news(state) || !is_about_to_end(state)).then_some(()));
        tokio::time::timeout(LIVE_WAIT, moved).await.ok();
    }
}
