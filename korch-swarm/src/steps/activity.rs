use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::Poll;

use korch_core::PauseId;
use parking_lot::Mutex;
use tokio::task::coop::has_budget_remaining;

/// What the steps of one activation are doing, which shows when it can only wait for people.
#[derive(Debug, Default)]
pub(crate) struct Activity {
    working: AtomicU32,
    /// Whether a step has begun to work or to wait since the latest poll began.
    has_moved: AtomicBool,
    /// For each waiting step, the pauses of which one would wake it.
    waits: Mutex<Vec<Arc<[PauseId]>>>,
}

pub(crate) struct Working<'a>(&'a Activity);

pub(crate) struct Waiting<'a>(&'a Activity, Arc<[PauseId]>);

impl Activity {
    /// Marks something as in flight until the guard is dropped.
    pub fn work(&self) -> Working<'_> {
        self.has_moved.store(true, Relaxed);
        self.working.fetch_add(1, Relaxed);
        Working(self)
    }

    /// Marks a step as waiting until the guard is dropped.
    pub fn wait(&self, pauses: Arc<[PauseId]>) -> Waiting<'_> {
        self.has_moved.store(true, Relaxed);
        self.waits.lock().push(pauses.clone());
        Waiting(self, pauses)
    }

    /// Runs an activation's future to its end, or until nothing in it is in flight and something
    /// waits. `Err` holds the pauses then; the future can be dropped, as the journal has its steps.
    pub async fn supervise<F: Future>(
        &self,
        mut work: Pin<&mut F>,
    ) -> Result<F::Output, Vec<PauseId>> {
        poll_fn(|context| {
            // With tokio's budget spent, waking ourselves makes the driver yield at once instead
            // of polling every other activation in vain.
            if has_budget_remaining() {
                self.has_moved.store(false, Relaxed);
                if let Poll::Ready(output) = work.as_mut().poll(context) {
                    return Poll::Ready(Ok(output));
                }
                if self.working.load(Relaxed) > 0 || self.waits.lock().is_empty() {
                    return Poll::Pending;
                }
                if !self.has_moved.load(Relaxed) && has_budget_remaining() {
                    return Poll::Ready(Err(self
                        .waits
                        .lock()
                        .iter()
                        .flat_map(|ids| ids.to_vec())
                        .collect()));
                }
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }
}

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.working.fetch_sub(1, Relaxed);
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.waits.lock();
        if let Some(own) = waits.iter().position(|pauses| Arc::ptr_eq(pauses, &self.1)) {
            waits.swap_remove(own);
        }
    }
}
