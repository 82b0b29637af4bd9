//! Work on one connection, a piece at a time.

use std::path::{Path, PathBuf};

use korch_core::Error;
use rusqlite::Connection;

use crate::database::Database;
use crate::error::Result;
use crate::queue::{Queue, Worker};
use crate::standby::Standby;

/// Says whether it is done. If not, it has to wait for a lock.
type Job = Box<dyn FnMut(&mut Runner) -> bool + Send>;

pub struct Session(Queue<Runner>);

struct Runner {
    store: PathBuf,
    database: Database,
}

impl Session {
    pub fn new(store: &Path, standby: &Standby, database: Database) -> Self {
        Self(Queue::new(store, standby, Runner { store: store.into(), database }))
    }

    /// Does the work, again for as long as it finds the store busy and the caller waits.
    pub async fn run<T: Send + 'static>(
        &self,
        mut work: impl FnMut(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let reply = self.0.submit(|caller| {
            let mut caller = Some(caller);
            Box::new(move |runner| {
                let Some(sender) = caller.take().filter(|sender| !sender.is_closed()) else {
                    return true;
                };
                match runner.database.with(&mut work) {
                    Err(error) if error.is_busy() => caller = Some(sender),
                    result => _ = sender.send(result.map_err(|error| error.at(&runner.store))),
                }
                caller.is_none()
            })
        });
        reply.await
    }
}

impl Worker for Runner {
    type Job = Job;

    fn work(&mut self, jobs: &mut Vec<Job>) {
        let waiting = jobs.iter_mut().position(|job| !job(self));
        jobs.drain(..waiting.unwrap_or(jobs.len()));
    }
}
