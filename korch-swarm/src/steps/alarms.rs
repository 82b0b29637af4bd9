//! Ends the pauses whose time or signal has come, while the run is live. Steps only wait for their
//! pauses to end, as for a decision, so a parked task needs no timer of its own.

use std::convert::Infallible;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use korch_core::Error;
use korch_journal::timer_now;

use super::run::RunContext;

/// A wait that ends within this time keeps its run live.
pub const LIVE_WAIT: Duration = Duration::from_secs(60);
/// The clock is read again after so long, since it may have been set.
const MAX_SLEEP: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(250);

/// The time that is so far from now.
pub(crate) fn time_after(span: Duration) -> u64 {
    timer_now().saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX))
}

impl RunContext {
    /// Ends what is due by now. A replay ends nothing: its recording has all that did end.
    pub async fn ring_alarms(&self) -> Result<(), Error> {
        if self.log.check_live().is_err() || self.is_cancelled() {
            return Ok(());
        }
        self.journal().ring_alarms().await
    }

    /// A wait that ends by this time keeps the run live.
    pub fn live_horizon(&self) -> u64 {
        time_after(LIVE_WAIT).min(self.live_until.load(SeqCst))
    }

    /// Has the run rest, and not stay live for a wait that ends after this time.
    pub fn rest_after(&self, time: u64) {
        if self.live_until.fetch_min(time, SeqCst) > time {
            self.journal().wake_waiters();
        }
    }

    /// Rings each alarm at its time.
    pub async fn keep_time(&self) -> Infallible {
        if self.log.check_live().is_err() {
            return std::future::pending().await;
        }
        loop {
            // What is left due, because a write has failed or the run is cancelled, is tried again.
            let due = self.journal().state().next_alarm();
            self.ring_alarms().await.ok();
            let next = self.journal().state().next_alarm();
            let changed = self.journal().until(|state| (state.next_alarm() != next).then_some(()));
            match next.map(|next| Duration::from_millis(next.saturating_sub(timer_now()))) {
                None => changed.await,
                Some(Duration::ZERO) if next == due => tokio::time::sleep(RETRY).await,
                Some(left) => _ = tokio::time::timeout(left.min(MAX_SLEEP), changed).await,
            }
        }
    }
}
