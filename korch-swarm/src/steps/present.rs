//! Puts a pause before the run's handler, and then before people.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use korch_core::Error;
use korch_journal::Pause;
use tokio_util::sync::CancellationToken;

use super::step::Step;

/// A handler that decides within this time has settled its pause at once, and nobody is told.
pub(super) const AT_ONCE: Duration = Duration::from_secs(1);

impl Step {
    pub(super) fn can_be_asked(&self, pause: &Pause) -> bool {
        let journal = self.scope.journal();
        !pause.live || journal.runs().is_some() || journal.has_listener()
    }

    fn is_attended(&self) -> bool {
        let run = self.scope.run();
        run.on_pause.is_some() || run.notifier.is_some()
    }

    /// Presents a stored pause of this conversation, unless that has been done.
    pub(super) async fn present(&self, pause: &Pause) -> Result<(), Error> {
        let run = self.scope.run();
        let is_open = || run.journal().state().resolution(&pause.id).is_none();
        if !self.is_attended()
            || run.is_stopping()
            || !is_open()
            || !run.attendance().presented.lock().insert(pause.id.clone())
        {
            return Ok(());
        }
        let _working = self.scope.activation.activity.work();
        let context = |step| self.context_at(step, None, None);
        let mut handled = pin!(async {
            tokio::select! {
                biased;
                _ = self.ended(pause) => Ok(()),
                handled = run.ask_handler(self.scope.swarm(), context(pause.step), pause) => handled,
            }
        });
        if run.notifier.is_none() || !self.can_be_asked(pause) {
            return handled.await;
        }
        let Ok(at_once) = tokio::time::timeout(AT_ONCE, &mut handled).await else {
            return tokio::join!(handled, run.notify(&context, pause)).0;
        };
        at_once?;
        if is_open() {
            run.notify(&context, pause).await;
        }
        Ok(())
    }

    /// The calls behind this one may have asked already, and their time is running.
    fn pauses_behind(&self) -> Vec<Arc<Pause>> {
        if !self.is_attended() {
            return Vec::new();
        }
        let mut pauses = self.scope.run().open_from(&self.key.0, self.number().saturating_add(1));
        pauses.retain(|pause| !pause.live);
        pauses
    }

    pub(super) fn holds_up_pauses(&self) -> bool {
        !self.pauses_behind().is_empty()
    }

    /// Presents the pauses behind this step in order, for as long as it holds them up.
    pub(super) async fn present_behind(&self, holds_up: impl Fn() -> bool) -> Result<(), Error> {
        for pause in self.pauses_behind() {
            self.commit().await?;
            if !holds_up() {
                break;
            }
            self.present(&pause).await?;
        }
        Ok(())
    }

    /// Does this step's work, and presents the pauses behind it if that takes longer than `delay`.
    // Boxed, so that the future of a call stays small (`fanout_10000`).
    pub(super) fn ahead_of_pauses<'a>(
        &'a self,
        delay: Duration,
        work: impl Future<Output = Result<(), Error>> + Send + 'a,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let done = CancellationToken::new();
            let work = async {
                let _done = done.clone().drop_guard();
                work.await
            };
            let present = async {
                if !delay.is_zero() {
                    done.run_until_cancelled(tokio::time::sleep(delay)).await;
                }
                self.present_behind(|| !done.is_cancelled()).await
            };
            // The work is never dropped, since that would cut a side effect off.
            let (worked, presented) = tokio::join!(biased; work, present);
            worked.and(presented)
        })
    }
}
