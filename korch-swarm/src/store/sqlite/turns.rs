//! Reads that may wait share one connection, so they queue for one thread. A thread for each would
//! use up tokio's blocking threads, which the writer and the program's own tools need.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// The work that waits. `None` while no thread is on it.
#[derive(Clone, Default)]
pub(super) struct Turns(Arc<Mutex<Option<VecDeque<Work>>>>);

type Work = Box<dyn FnOnce() + Send>;

impl Turns {
    /// Does this after all that came before, unless nobody waits for it by then.
    pub fn take<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (done, outcome) = oneshot::channel();
        let mut waiting = self.0.lock();
        let shift = waiting.is_none().then(|| Shift(self.clone()));
        waiting.get_or_insert_default().push_back(Box::new(move || {
            if !done.is_closed() {
                _ = done.send(work());
            }
        }));
        drop(waiting);
        if let Some(shift) = shift {
            tokio::task::spawn_blocking(|| drop(shift));
        }
        outcome
    }

    fn next(&self) -> Option<Work> {
        let mut waiting = self.0.lock();
        waiting.take_if(|work| work.is_empty());
        waiting.as_mut()?.pop_front()
    }
}

/// Works the queue off when it is dropped, so even a runtime that shuts down before running it
/// leaves nothing waiting.
struct Shift(Turns);

impl Drop for Shift {
    fn drop(&mut self) {
        while let Some(work) = self.0.next() {
            work();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn waiting_work_takes_one_thread() {
        let (turns, (open, gate)) = (Turns::default(), std::sync::mpsc::channel::<()>());
        let first = turns.take(move || gate.recv().map(|()| std::thread::current().id()));
        let rest: Vec<_> = (0..100).map(|_| turns.take(|| std::thread::current().id())).collect();
        open.send(()).unwrap();
        let thread = first.await.unwrap().unwrap();
        for outcome in rest {
            assert_eq!(outcome.await, Ok(thread));
        }
    }
}
