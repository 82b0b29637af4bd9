//! Keeps the disk off the executor's threads. Jobs queue for one of tokio's blocking threads: a
//! thread for each job would use them up, and the program's own tools need them too.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use korch_core::Error;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::lock_wait::LockWait;
use crate::standby::Standby;

/// Does the jobs of a [`Queue`].
pub trait Worker: Send + 'static {
    type Job: Send;

    /// Does these jobs in order, and leaves those that have to wait for a lock.
    fn work(&mut self, jobs: &mut Vec<Self::Job>);
}

/// Jobs that are done in the order given. Dropping it gives those that are left one last try, and
/// then drops the worker.
pub struct Queue<W: Worker>(Arc<Shared<W>>);

struct Shared<W: Worker> {
    store: PathBuf,
    standby: Standby,
    pending: Mutex<Pending<W::Job>>,
    worker: Mutex<Option<W>>,
}

struct Pending<J> {
    jobs: Vec<J>,
    /// Whether a thread is at work on the queue, or about to be.
    has_thread: bool,
}

impl<W: Worker> Queue<W> {
    pub fn new(store: &Path, standby: &Standby, worker: W) -> Self {
        let pending = Mutex::new(Pending { jobs: Vec::new(), has_thread: false });
        let worker = Mutex::new(Some(worker));
        Self(Arc::new(Shared { store: store.into(), standby: standby.clone(), pending, worker }))
    }

    /// Queues the job that is made for a caller, whether or not its reply is awaited.
    pub fn submit<T, F: FnOnce(oneshot::Sender<Result<T, Error>>) -> W::Job>(
        &self,
        job: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F, W> {
        let (caller, receiver) = oneshot::channel();
        self.push(job(caller));
        self.0.standby.reply(receiver)
    }

    pub fn push(&self, job: W::Job) {
        let mut pending = self.0.pending.lock();
        pending.jobs.push(job);
        if pending.has_thread {
            return;
        }
        pending.has_thread = true;
        drop(pending);
        let drain = Drain { queue: self.0.clone(), wait: None, is_detached: false };
        self.0.standby.dispatch(Box::new(drain));
    }
}

impl<W: Worker> Drop for Queue<W> {
    fn drop(&mut self) {
        let worker = self.0.worker.lock().take();
        let mut jobs = std::mem::take(&mut self.0.pending.lock().jobs);
        if let Some(mut worker) = worker.filter(|_| !jobs.is_empty()) {
            worker.work(&mut jobs);
        }
    }
}

impl<W: Worker> Shared<W> {
    /// Gives the worker all the jobs that wait, and says whether it did them.
    fn work(&self) -> bool {
        let mut worker = self.worker.lock();
        let Some(worker) = worker.as_mut() else { return true };
        let mut jobs = std::mem::take(&mut self.pending.lock().jobs);
        worker.work(&mut jobs);
        let is_done = jobs.is_empty();
        self.pending.lock().jobs.splice(..0, jobs);
        is_done
    }

    /// Whether a job waits. If not, the calling thread is no longer the queue's.
    fn has_job(&self) -> bool {
        let mut pending = self.pending.lock();
        pending.has_thread = !pending.jobs.is_empty();
        pending.has_thread
    }
}

/// The errand that works a queue off.
struct Drain<W: Worker> {
    queue: Arc<Shared<W>>,
    wait: Option<LockWait>,
    is_detached: bool,
}

impl<W: Worker> Drop for Drain<W> {
    fn drop(&mut self) {
        while self.queue.has_job() {
            if self.queue.work() {
                self.wait = None;
                continue;
            }
            let wait = self.wait.get_or_insert_with(|| LockWait::new(&self.queue.store));
            wait.sleep();
            // A runtime waits for its blocking threads as it shuts down, and this may never end.
            if wait.is_long() && !self.is_detached {
                let rest =
                    Self { queue: self.queue.clone(), wait: self.wait.take(), is_detached: true };
                _ = std::thread::Builder::new().name("korch-lock-wait".into()).spawn(|| drop(rest));
                return;
            }
        }
    }
}
