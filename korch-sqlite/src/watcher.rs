//! Notices what other processes deliver. One thread asks one question for all the runs that are
//! watched, and ends soon after none is.

use std::sync::Arc;
use std::time::Duration;

use korch_journal::store::{Watch, Watchers};
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::connection::Sql;
use crate::database::Database;
use crate::error::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How often it polls for nobody before it ends. The next turn of a busy service is not far off.
const IDLE_POLLS: u32 = 50;

pub struct Watcher(Arc<Shared>);

struct Shared {
    watchers: Watchers,
    has_thread: Mutex<bool>,
    /// `None` once the store is closed, or if nothing can change.
    database: Mutex<Option<Database>>,
}

impl Watcher {
    pub fn new(watchers: Watchers, database: Option<Database>) -> Self {
        Self(Arc::new(Shared { watchers, has_thread: false.into(), database: database.into() }))
    }

    pub fn watch(&self, run: &str) -> Watch {
        let watch = self.0.watchers.watch(run);
        let mut has_thread = self.0.has_thread.lock();
        if !*has_thread {
            let shared = self.0.clone();
            let thread = std::thread::Builder::new().name("korch-watcher".into());
            match thread.spawn(move || shared.poll()) {
                Ok(_) => *has_thread = true,
                Err(why) => tracing::warn!("other processes' decisions will go unnoticed: {why}"),
            }
        }
        watch
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        // Here and not on the thread, so that the file is closed when the store has been dropped.
        self.0.database.lock().take();
    }
}

impl Shared {
    fn poll(&self) {
        let mut seen = None;
        let mut is_failing = false;
        let mut idle_polls = 0;
        while self.sleep(&mut idle_polls) {
            let mut database = self.database.lock();
            let Some(database) = database.as_mut() else { return };
            match database.with(|connection| self.wake_after(connection, seen)) {
                Err(error) if error.is_busy() => {}
                Ok(latest) => {
                    seen = Some(latest);
                    is_failing = false;
                }
                // The runs find the error for themselves, as they look into their inboxes.
                Err(_) if !is_failing => {
                    is_failing = true;
                    self.watchers.wake_all();
                }
                Err(_) => {}
            }
        }
    }

    /// Sleeps until the next poll, and says whether there is to be one.
    fn sleep(&self, idle_polls: &mut u32) -> bool {
        std::thread::sleep(POLL_INTERVAL);
        let mut has_thread = self.has_thread.lock();
        *idle_polls = if self.watchers.is_empty() { *idle_polls + 1 } else { 0 };
        *has_thread = *idle_polls <= IDLE_POLLS;
        *has_thread
    }

    /// Wakes the runs that got something after the delivery `seen`, and returns the latest.
    fn wake_after(&self, connection: &Connection, seen: Option<i64>) -> Result<i64> {
        let Some(mut latest) = seen else {
            let latest = connection.first("SELECT sequence FROM inbox ORDER BY 1 DESC", [])?;
            // For what came between the first watch and now.
            self.watchers.wake_all();
            return Ok(latest.unwrap_or(0));
        };
        let mut select = connection.prepare_cached(
            "SELECT sequence, id FROM inbox CROSS JOIN run ON number = run
             WHERE sequence > ? ORDER BY sequence",
        )?;
        let mut rows = select.query([latest])?;
        while let Some(row) = rows.next()? {
            latest = row.get(0)?;
            self.watchers.wake(&row.get::<_, String>(1)?);
        }
        Ok(latest)
    }
}
