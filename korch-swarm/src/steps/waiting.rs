//! How a step waits for its pause to end.

use std::future::pending;
use std::sync::Arc;

use futures::future::BoxFuture;
use korch_core::Error;
use korch_journal::state::Resolution;
use korch_journal::{Decided, Decision, Pause, RunState, Status};

use super::alarms::LIVE_WAIT;
use super::step::Step;

impl Step {
    /// Waits for a pause to end, by whatever ends it, and has the handler and people hear of it.
    // Boxed, so that the futures of steps that never wait stay small (`fanout_10000`).
    pub(super) fn end_of<'a>(
        &'a self,
        pause: &'a Pause,
    ) -> BoxFuture<'a, Result<Resolution, Error>> {
        Box::pin(async move {
            self.wait_for_end(pause).await.map_err(|error| self.scope.activation.fail(error))
        })
    }

    async fn wait_for_end(&self, pause: &Pause) -> Result<Resolution, Error> {
        let (run, activity) = (self.scope.run(), &self.scope.activation.activity);
        let resolution = || resolution_of(pause, &run.journal().state());
        let is_open = || resolution().is_none();
        if !pause.live && resolution() == Some(Resolution::Withdrawn) {
            // Its agent ended without it, and has to in a replay too.
            let _waiting = activity.wait(Arc::new([]));
            return pending().await;
        }
        if is_open() {
            self.commit().await?;
        }
        if is_open() && pause.has_alarm() {
            let _working = activity.work();
            run.attendance();
            run.ring_alarms().await?;
        }
        if is_open() && pause.needs_person() {
            self.present(pause).await?;
        } else if is_open() {
            self.present_behind(is_open).await?;
            self.linger(pause).await;
        }
        if !self.can_be_asked(pause) && is_open() {
            return Ok(rejection(pause, "there is nobody to ask"));
        }
        let _waiting = activity.wait(Arc::new([pause.id.clone()]));
        self.ended(pause).await
    }

    pub(super) async fn ended(&self, pause: &Pause) -> Result<Resolution, Error> {
        let journal = self.scope.journal();
        // Nothing arrives after a failed write, and a running call would wait for ever.
        let failure = || journal.failure().cloned().map(Err);
        journal.until(|state| resolution_of(pause, state).map(Ok).or_else(failure)).await
    }

    /// Keeps the agent's future through a short wait, since a parked one goes over all its steps
    /// again. An item is parked all the same, to make room for the next.
    async fn linger(&self, pause: &Pause) {
        let run = self.scope.run();
        let Some(until) = pause.until else { return };
        if pause.path.is_in_item() || run.log.check_live().is_err() {
            return;
        }
        let _working = self.scope.activation.activity.work();
        let must_park = run
            .journal()
            .until(|_| (until > run.live_horizon() || run.is_told_to_stop()).then_some(()));
        tokio::select! {
            biased;
            _ = self.ended(pause) => {}
            // The clock may be set back.
            _ = tokio::time::timeout(2 * LIVE_WAIT, must_park) => {}
        }
    }
}

fn resolution_of(pause: &Pause, state: &RunState) -> Option<Resolution> {
    // A running call that is told so can end, and be recorded.
    let is_moot = pause.live && state.status() == Status::Cancelled;
    let resolution = state.resolution(&pause.id).cloned();
    resolution.or_else(|| is_moot.then(|| rejection(pause, "the run was cancelled")))
}

fn rejection(pause: &Pause, why: &str) -> Resolution {
    Resolution::Decided(Decided::new(&*pause.id, Decision::Reject(why.into())).into())
}

/// What the end of a pause for a person comes to. With no decision, that is a no.
pub(super) fn decision_in(resolution: Resolution) -> Decision {
    match resolution {
        Resolution::Decided(decided) => Arc::unwrap_or_clone(decided).decision,
        Resolution::Withdrawn => Decision::Reject("it was withdrawn".into()),
        Resolution::Expired | Resolution::Signalled => {
            Decision::Reject("nobody decided in time".into())
        }
    }
}
