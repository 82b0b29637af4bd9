//! How a step waits for its pause to end.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use korch_core::{CallContext, Error};
use korch_journal::state::Resolution;
use korch_journal::{Decided, Decision, Pause, RunState, Status};

use super::step::Step;

/// A handler that decides within this time has settled its pause at once, and nobody is told.
const AT_ONCE: Duration = Duration::from_secs(1);

impl Step {
    /// Waits for a pause to end, and has the handler and people hear of it.
    // Boxed, so that the futures of steps that never wait stay small (`fanout_10000`).
    pub(super) fn resolution<'a>(
        &'a self,
        pause: &'a Pause,
        context: impl Fn(u32) -> CallContext + Send + Sync + 'a,
    ) -> BoxFuture<'a, Result<Resolution, Error>> {
        Box::pin(async move {
            let ended = self.wait_for_end(pause, context).await;
            ended.map_err(|error| self.scope.activation.fail(error))
        })
    }

    async fn wait_for_end(
        &self,
        pause: &Pause,
        context: impl Fn(u32) -> CallContext + Sync,
    ) -> Result<Resolution, Error> {
        let (run, activity) = (self.scope.run(), &self.scope.activation.activity);
        let resolution = || resolution_of(pause, &run.journal().state());
        if resolution().is_none() {
            self.commit().await?;
        }
        if resolution().is_none() && pause.has_alarm() {
            let _working = activity.work();
            run.ring_alarms().await?;
        }
        // Nothing arrives after a failed write, and a running call would wait for ever.
        let failure = || run.journal().failure().cloned().map(Err);
        let ended = async || {
            tokio::select! {
                biased;
                ended = run.journal().until(|it| resolution_of(pause, it).map(Ok).or_else(failure)) => ended,
                never = run.keep_time(), if pause.has_alarm() => match never {},
            }
        };
        let can_be_asked =
            !pause.live || run.journal().runs().is_some() || run.journal().has_listener();
        if resolution().is_none() && pause.needs_person() && !run.is_stopping() {
            let _working = activity.work();
            let mut handled = pin!(async {
                tokio::select! {
                    biased;
                    _ = ended() => Ok(()),
                    handled = run.ask_handler(self.scope.swarm(), context(self.number()), pause) => handled,
                }
            });
            if run.notifier.is_none() || !can_be_asked {
                handled.await?;
            } else if let Ok(handled) = tokio::time::timeout(AT_ONCE, &mut handled).await {
                handled?;
                if resolution().is_none() {
                    run.notify(&context, pause).await;
                }
            } else {
                tokio::join!(handled, run.notify(&context, pause)).0?;
            }
        }
        if resolution().is_none() && !pause.needs_person() && run.notifier.is_some() {
            // The calls behind this one may have asked already, and their time is running.
            let _working = activity.work();
            run.notify(&context, pause).await;
        }
        if !can_be_asked && resolution().is_none() {
            return Ok(rejection(pause, "there is nobody to ask"));
        }
        let _waiting = activity.wait(Arc::new([pause.id.clone()]));
        ended().await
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
