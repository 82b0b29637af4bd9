//! Tells people that something waits for them. That is recorded once it has worked, so a crash or a
//! failure has it done again.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use korch_core::{CallContext, panic_message};
use korch_journal::state::PauseState;
use korch_journal::{Path, Pause, Record, RunState, StepEntry, StepKey, now};
use tokio::time::Instant;

use super::alarms::time_after;
use super::run::{Notifier, RunContext};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A notice that has failed is tried again after half its pause's age, within these bounds.
const MIN_RETRY: Duration = Duration::from_secs(30);
const MAX_RETRY: Duration = Duration::from_secs(6 * 60 * 60);

fn waits_for_person(state: &PauseState) -> bool {
    state.resolution.is_none() && state.pause.needs_person()
}

fn is_owed(state: &PauseState) -> bool {
    waits_for_person(state) && !state.is_notified
}

fn retry_delay(pause: &PauseState) -> Duration {
    let age = Duration::from_millis(now().saturating_sub(pause.raised_at));
    (age / 2).clamp(MIN_RETRY, MAX_RETRY)
}

impl RunContext {
    /// Tells of a pause, and of those of the calls that wait behind it.
    pub(super) async fn notify(&self, context: impl Fn(u32) -> CallContext, pause: &Pause) {
        for pause in self.open_from(&pause.path, pause.step) {
            if self.attendance().noticed.lock().insert(pause.id.clone()) {
                self.tell_of(context(pause.step), &pause).await;
            }
        }
        // If this fails, so does the run's next write.
        self.journal().commit().await.ok();
    }

    async fn tell_of(&self, context: CallContext, pause: &Pause) {
        let Some(notifier) = self.notifier.as_ref().filter(|_| !self.is_stopping()) else { return };
        let owed = self.journal().state().pause(&pause.id).filter(|it| is_owed(it)).cloned();
        let Some(owed) = owed else { return };
        let Err(why) = try_notice(notifier, context, pause).await else {
            let told = StepEntry::Notified(pause.id.clone());
            return self.journal().push(Record::of_step(pause.key(), told));
        };
        self.warn(&notifier.secrets.mask(&format!(
            "nobody has been told of pause {} yet, and that is tried again: {why}",
            pause.id
        )));
        let due = Instant::now() + retry_delay(&owed);
        self.attendance().retries.lock().insert((due, pause.id.clone()));
        self.journal().wake_waiters();
    }

    /// Tries each notice that has failed again at its time, for as long as the run is live.
    pub async fn repeat_notices(&self, context: impl Fn(&Pause) -> CallContext) -> Infallible {
        let retries = &self.attendance().retries;
        let next = || retries.lock().first().map(|(due, _)| *due);
        loop {
            let due = self.journal().until(|_| next()).await;
            let changed = self.journal().until(|_| (next() != Some(due)).then_some(()));
            if tokio::time::timeout_at(due, changed).await.is_ok() {
                continue;
            }
            let first = retries.lock().pop_first();
            let pause =
                first.and_then(|(_, id)| Some(self.journal().state().pause(&id)?.pause.clone()));
            if let Some(pause) = pause {
                self.tell_of(context(&pause), &pause).await;
                self.journal().commit().await.ok();
            }
        }
    }

    /// The pauses that wait for people, at this step of a conversation and at those after it.
    pub(super) fn open_from(&self, path: &Path, step: u32) -> Vec<Arc<Pause>> {
        let state = self.journal().state();
        let keys = (step..=u32::MAX).map(|step| StepKey(path.clone(), step));
        let keys = keys.take_while(|key| state.step(key).is_some());
        let pauses = keys.flat_map(|key| state.pauses_of(&key).collect::<Vec<_>>());
        pauses.filter(|it| waits_for_person(it)).map(|it| it.pause.clone()).collect()
    }

    /// When the run is to be resumed though nothing comes: for a deadline, or for a notice that is owed.
    pub fn next_wake(&self, state: &RunState) -> Option<u64> {
        let oldest = self.notifier.as_ref().and_then(|_| state.pauses().find(|it| is_owed(it)));
        let retry = oldest.map(|oldest| time_after(retry_delay(oldest)));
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
