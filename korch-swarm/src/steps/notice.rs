//! Tells people that something waits for them. That is recorded once it has worked, so a crash or a
//! failure has it done again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use korch_core::{CallContext, panic_message};
use korch_journal::state::PauseState;
use korch_journal::{Pause, Record, RunState, StepEntry, StepKey, now};

use super::alarms::time_after;
use super::run::{Notifier, RunContext};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A notice that has failed is tried again after half its pause's age, within these bounds.
const MIN_RETRY: Duration = Duration::from_secs(30);
const MAX_RETRY: Duration = Duration::from_secs(6 * 60 * 60);

fn is_owed(state: &PauseState) -> bool {
    state.resolution.is_none() && !state.is_notified && state.pause.needs_person()
}

impl RunContext {
    /// Tells of a pause, and of those of the calls that wait behind it.
    pub(super) async fn notify(&self, context: impl Fn(u32) -> CallContext, pause: &Pause) {
        let Some(notifier) = self.notifier.as_ref() else { return };
        for pause in self.owed_from(pause) {
            let is_owed = self.journal().state().pause(&pause.id).is_some_and(is_owed);
            if !is_owed
                || self.is_stopping()
                || !self.attendance().noticed.lock().insert(pause.id.clone())
            {
                continue;
            }
            match try_notice(notifier, context(pause.step), &pause).await {
                Ok(()) => self
                    .journal()
                    .push(Record::of_step(pause.key(), StepEntry::Notified(pause.id.clone()))),
                Err(why) => self.warn(&notifier.secrets.mask(&format!(
                    "nobody has been told of pause {} yet, and that is tried again: {why}",
                    pause.id
                ))),
            }
        }
        // If this fails, so does the run's next write.
        self.journal().commit().await.ok();
    }

    fn owed_from(&self, pause: &Pause) -> Vec<Arc<Pause>> {
        let state = self.journal().state();
        let keys = (pause.step..=u32::MAX).map(|step| StepKey(pause.path.clone(), step));
        let keys = keys.take_while(|key| state.step(key).is_some());
        let pauses =
            keys.flat_map(|key| state.pauses_of(&key).filter(|it| is_owed(it)).collect::<Vec<_>>());
        pauses.map(|it| it.pause.clone()).collect()
    }

    /// When the run is to be resumed though nothing comes: for a deadline, or for a notice that is owed.
    pub fn next_wake(&self, state: &RunState) -> Option<u64> {
        let oldest = self.notifier.as_ref().and_then(|_| state.pauses().find(|it| is_owed(it)));
        let retry = oldest.map(|oldest| {
            let age = Duration::from_millis(now().saturating_sub(oldest.raised_at));
            time_after((age / 2).clamp(MIN_RETRY, MAX_RETRY))
        });
        state.next_alarm().into_iter().chain(retry).min()
    }
}

async fn try_notice(
    notifier: &Notifier,
    context: CallContext,
    pause: &Pause,
) -> Result<(), String> {
    let told = AssertUnwindSafe(async { (notifier.tell)(context, pause.clone()).await });
    match tokio::time::timeout(TIMEOUT, told.catch_unwind()).await {
        Ok(Ok(told)) => told.map_err(|error| error.message),
        Ok(Err(panic)) => Err(format!("it panicked: {}", panic_message(&*panic))),
        Err(_) => Err(format!("it took over {TIMEOUT:?}")),
    }
}
