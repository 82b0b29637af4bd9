//! Writes changes. All that wait share one transaction and one sync.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::sync::Arc;

use korch_core::{Error, RunId};
use korch_journal::store::{Appended, Durability, Watchers};
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::change::{Change, RunTables};
use crate::claims::Claims;
use crate::connection::Sql;
use crate::error::{Result, StoreError};
use crate::file::{LOG, OpenFiles, sibling};
use crate::queue::Worker;
use crate::reserve::Reserve;

/// What came of one change.
pub type Written = Result<Option<Appended>, Error>;

pub struct Job {
    pub run: RunId,
    pub change: Change,
    pub caller: Option<oneshot::Sender<Written>>,
}

pub struct Writer {
    /// SQLite's log, to sync it after a commit. `synchronous = FULL` would keep other processes
    /// locked out meanwhile, and sync the file's times too. SQLite holds no lock on this file.
    log: File,
    connection: Connection,
    files: Arc<OpenFiles>,
    claims: Arc<Claims>,
    watchers: Watchers,
    /// They go with the next write, or their runs would stay busy for other processes.
    failed_releases: Vec<Job>,
    /// After the connection, so that it is dropped once that is closed.
    reserve: Reserve,
}

impl Writer {
    pub fn new(
        connection: Connection,
        files: Arc<OpenFiles>,
        claims: Arc<Claims>,
        watchers: Watchers,
    ) -> Result<Self> {
        let log = File::options().write(true).open(sibling(files.path(), LOG))?;
        let reserve = Reserve::of(files.path());
        Ok(Self { log, connection, files, claims, watchers, failed_releases: Vec::new(), reserve })
    }

    fn commit(&mut self, jobs: &[Job]) -> Result<Vec<Written>> {
        self.files.check_store()?;
        let bytes: u64 = jobs.iter().map(|job| job.change.bytes()).sum();
        if bytes > 0 {
            self.reserve.cover(self.log.seek(SeekFrom::End(0))? + bytes)?;
        }
        self.connection.write(|| jobs.iter().map(|job| self.apply(job)).collect())
    }

    fn sync(&self) -> Result<()> {
        // On Apple's systems this is `F_FULLFSYNC`.
        self.log.sync_data()?;
        // Last, because a side effect comes next.
        self.files.check_all()
    }

    fn fail(&self, error: StoreError) -> Error {
        if matches!(error, StoreError::Gone) {
            self.vacate();
        }
        error.at(self.files.path())
    }

    fn answer(&mut self, mut job: Job, result: Written) {
        let is_made = result.is_ok();
        if let Some(caller) = job.caller.take() {
            _ = caller.send(result);
        }
        match job.change {
            Change::Deliver(_) if is_made => self.watchers.wake(&job.run),
            Change::Release(_) if !is_made => self.failed_releases.push(job),
            _ => {}
        }
    }

    /// The outer error ends the transaction. The inner one is this job's alone.
    fn apply(&self, job: &Job) -> Result<Written> {
        let run = RunTables { connection: &self.connection, id: &job.run };
        match job.change.apply(&run, &self.claims) {
            Err(error) if matches!(error, StoreError::Refused(_)) || error.is_damaged_run() => {
                Ok(Err(error.at(self.files.path())))
            }
            result => result.map(Ok),
        }
    }

    /// Once a file is gone: one that was moved gets the rest of its records, and one that has taken
    /// its place finds no log to mistake for its own.
    fn vacate(&self) {
        _ = self.connection.empty_log();
    }
}

impl Worker for Writer {
    type Job = Job;

    fn work(&mut self, jobs: &mut Vec<Job>) {
        jobs.splice(..0, self.failed_releases.drain(..));
        let results = match self.commit(jobs) {
            Ok(results) => results,
            Err(error) if error.is_busy() => return,
            Err(error) => vec![Err(self.fail(error)); jobs.len()],
        };
        // The others go on while the disk syncs (`chats_sqlite`).
        let mut unsynced = Vec::new();
        for (job, result) in jobs.drain(..).zip(results) {
            match result {
                Ok(made) if job.change.durability() == Durability::Disk => {
                    unsynced.push((job, made))
                }
                result => self.answer(job, result),
            }
        }
        if !unsynced.is_empty() {
            let synced = self.sync().map_err(|error| self.fail(error));
            for (job, made) in unsynced {
                self.answer(job, synced.clone().map(|()| made));
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if matches!(self.files.check_all(), Err(StoreError::Gone)) {
            self.vacate();
        }
    }
}
