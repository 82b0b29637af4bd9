//! When and where changes are written. A small one is written in place if nothing is in its way.
//! The rest queue for a blocking thread, which gives all that wait one transaction and one sync.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use korch_core::ErrorCode;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Shared;
use super::change::Change;
use super::file::{self, Database, Fault, Patience};
use crate::Error;
use crate::store::Durability;

/// So many bytes are written in place, and then the thread has a turn, since only it checkpoints.
const IN_PLACE_BYTES: usize = 1 << 20;

/// A disk that syncs this fast holds a lone run's task up for little more than a hand-off would.
const QUICK_SYNC: Duration = Duration::from_millis(1);

/// The log is moved into the file once it has so many pages.
const CHECKPOINT_PAGES: u32 = 1000;

pub(super) struct Writer {
    queue: Mutex<Queue>,
    disk: Mutex<Disk>,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Job>,
    /// Whether a thread is at work on the queue, or about to be.
    manned: bool,
    /// Releases that failed. They go with the next write, or the run would stay busy for others.
    owed: Vec<Job>,
}

struct Job {
    run: Arc<str>,
    change: Change,
    done: Option<oneshot::Sender<Result<(), Error>>>,
}

struct Disk {
    /// SQLite's log, to sync it after a commit. `synchronous = FULL` would keep other processes
    /// locked out meanwhile, and sync the file's times too. SQLite holds no lock on this file.
    log: File,
    connection: Database,
    allowance: usize,
    syncs_quickly: bool,
}

/// Stands for a change that has been written or queued.
pub(super) enum Receipt {
    Written(Result<(), Error>),
    Queued(oneshot::Receiver<Result<(), Error>>),
}

impl Receipt {
    pub async fn outcome(self) -> Result<(), Error> {
        match self {
            Self::Written(outcome) => outcome,
            Self::Queued(outcome) => outcome.await.unwrap_or_else(|_| {
                Err(Error::new(ErrorCode::StoreFailed, "the store's runtime is shutting down"))
            }),
        }
    }
}

impl Writer {
    pub fn new(connection: Database, path: &Path) -> Result<Self, Fault> {
        let log = File::options().write(true).open(file::sibling(path, "-wal"))?;
        let disk = Disk { log, connection, allowance: IN_PLACE_BYTES, syncs_quickly: false };
        Ok(Self { queue: Mutex::default(), disk: disk.into() })
    }
}

impl Disk {
    fn sync(&mut self) -> Result<(), Fault> {
        let began = Instant::now();
        // On Apple's systems this is `F_FULLFSYNC`.
        self.log.sync_data()?;
        self.syncs_quickly = began.elapsed() < QUICK_SYNC;
        Ok(())
    }

    /// Empties the log, which still holds the text of what was deleted. If a reader is in the way,
    /// later writes go over that text.
    fn scrub(&self) -> Result<(), Fault> {
        Ok(self.connection.with(Patience::Brief).query_row(
            "PRAGMA wal_checkpoint(TRUNCATE)",
            [],
            |_| Ok(()),
        )?)
    }
}

impl Shared {
    pub(super) async fn write(
        self: &Arc<Self>,
        run: Arc<str>,
        change: Change,
    ) -> Result<(), Error> {
        tokio::task::coop::consume_budget().await;
        self.submit(run, change).outcome().await
    }

    /// Has a change written after all that were submitted before, whether or not anybody waits.
    pub(super) fn submit(self: &Arc<Self>, run: Arc<str>, change: Change) -> Receipt {
        if let Some(outcome) = self.write_in_place(&run, &change) {
            return Receipt::Written(outcome);
        }
        let (done, outcome) = oneshot::channel();
        let mut queue = self.writer.queue.lock();
        queue.jobs.push(Job { run, change, done: Some(done) });
        if !std::mem::replace(&mut queue.manned, true) {
            drop(queue);
            let shift = Shift(Some(self.clone()));
            match tokio::runtime::Handle::try_current() {
                Ok(runtime) => drop(runtime.spawn_blocking(|| drop(shift))),
                Err(_) => drop(shift),
            }
        }
        Receipt::Queued(outcome)
    }

    fn write_in_place(&self, run: &str, change: &Change) -> Option<Result<(), Error>> {
        let mut disk = {
            let queue = self.writer.queue.lock();
            (!queue.manned && queue.owed.is_empty()).then(|| self.writer.disk.try_lock())??
        };
        let needs_sync = change.durability() == Durability::Disk;
        if needs_sync && !(disk.syncs_quickly && self.claims.count() == 1) {
            return None;
        }
        disk.allowance = disk.allowance.checked_sub(change.weight())?;
        let apply = || change.apply(&disk.connection, &self.claims, run);
        match disk.connection.with(Patience::None).write(apply) {
            Ok(()) if needs_sync => Some(disk.sync().map_err(|fault| fault.at(&self.path))),
            Ok(()) => Some(Ok(())),
            Err(Fault::Refused(error)) => Some(Err(error)),
            Err(fault) if fault.is_busy() || matches!(change, Change::Release { .. }) => None,
            Err(fault) => Some(Err(fault.at(&self.path))),
        }
    }

    /// Writes the jobs in one transaction, and returns the outcome of each.
    fn write_together(&self, jobs: &[Job]) -> Result<Vec<Result<(), Error>>, Fault> {
        let mut disk = self.writer.disk.lock();
        disk.allowance = IN_PLACE_BYTES;
        let connection = disk.connection.with(Patience::Wait);
        let apply = |job: &Job| match job.change.apply(connection, &self.claims, &job.run) {
            Ok(()) => Ok(Ok(())),
            Err(fault @ (Fault::Refused(_) | Fault::Damaged(_))) => Ok(Err(fault.at(&self.path))),
            Err(fault) => Err(fault),
        };
        let checkpoint_at = |pages| connection.pragma_update(None, "wal_autocheckpoint", pages);
        checkpoint_at(CHECKPOINT_PAGES)?;
        let outcomes = connection.write(|| jobs.iter().map(apply).collect::<Result<Vec<_>, _>>());
        checkpoint_at(0)?;
        let outcomes = outcomes?;

        let mut made = jobs.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        if made.clone().any(|(job, _)| job.change.durability() == Durability::Disk) {
            disk.sync()?;
        }
        if made.any(|(job, _)| matches!(job.change, Change::Delete))
            && let Err(fault) = disk.scrub()
        {
            tracing::warn!("{}", fault.at(&self.path));
        }
        Ok(outcomes)
    }
}

/// Works the queue off when it is dropped, so even a runtime that shuts down before running it
/// leaves nothing waiting.
struct Shift(Option<Arc<Shared>>);

impl Drop for Shift {
    fn drop(&mut self) {
        while let Some(store) = self.0.take() {
            let mut queue = store.writer.queue.lock();
            let mut jobs = std::mem::take(&mut queue.owed);
            jobs.append(&mut queue.jobs);
            drop(queue);
            let outcomes = store
                .write_together(&jobs)
                .unwrap_or_else(|fault| vec![Err(fault.at(&store.path)); jobs.len()]);

            let (mut queue, mut answers) = (store.writer.queue.lock(), Vec::new());
            for (mut job, outcome) in jobs.into_iter().zip(outcomes) {
                let owed = outcome.is_err() && matches!(job.change, Change::Release { .. });
                answers.extend(job.done.take().map(|done| (done, outcome)));
                queue.owed.extend(owed.then_some(job));
            }
            // Before anyone is answered, so that a lone run finds the way clear for its next write,
            // and the file closes with the caller's last clone.
            let manned = !queue.jobs.is_empty();
            queue.manned = manned;
            drop(queue);
            self.0 = manned.then_some(store);
            answers.into_iter().for_each(|(done, outcome)| _ = done.send(outcome));
        }
    }
}
