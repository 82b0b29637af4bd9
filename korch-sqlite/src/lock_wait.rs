//! Waiting for another process's lock. There is no time limit: the holder may be suspended, and
//! what waits may be the only copy of a finished call's result.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::file::{LOG_INDEX, identity, sibling};

/// A wait that has lasted so long is not for an ordinary transaction.
const LONG: Duration = Duration::from_millis(500);
const FIRST_WARNING: Duration = Duration::from_secs(2);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// In the log's index, the bytes on which SQLite locks a writer, a checkpoint and each reader.
const LOCK_BYTES: std::ops::RangeInclusive<u64> = 120..=127;

/// One wait for a lock on a store.
pub struct LockWait {
    store: PathBuf,
    began: Instant,
    warn_after: Duration,
}

impl LockWait {
    pub fn new(store: &Path) -> Self {
        Self { store: store.into(), began: Instant::now(), warn_after: FIRST_WARNING }
    }

    pub fn is_long(&self) -> bool {
        self.began.elapsed() > LONG
    }

    /// Sleeps until the next try, and now and then says what for.
    pub fn sleep(&mut self) {
        if self.began.elapsed() > self.warn_after {
            self.warn_after = self.began.elapsed() + WARNING_INTERVAL;
            let holder = holder(&self.store).unwrap_or_else(|| "another process".into());
            tracing::warn!(
                "waiting for {holder}, which keeps the store {} locked: let it go on, or end it",
                self.store.display()
            );
        }
        std::thread::sleep(Duration::from_millis(if self.is_long() { 20 } else { 1 }));
    }
}

/// Tries until the store is not busy.
pub fn until_unlocked<T>(store: &Path, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut wait = LockWait::new(store);
    loop {
        match attempt() {
            Err(error) if error.is_busy() => wait.sleep(),
            result => return result,
        }
    }
}

/// The process that is in the way, where the system tells: a writer, or else a reader.
///
/// Asking with `fcntl` would need a descriptor of the file, and closing that drops SQLite's locks.
fn holder(store: &Path) -> Option<String> {
    let inode = |path: &Path| Some(identity(&path.metadata().ok()?)?.1);
    let file = inode(store);
    let log_index = inode(&sibling(store, LOG_INDEX));
    let table = fs::read_to_string("/proc/locks").ok()?;
    let in_the_way = table.lines().filter_map(Lock::parse).filter(|lock| {
        (Some(lock.inode) == file && lock.is_exclusive)
            || (Some(lock.inode) == log_index && LOCK_BYTES.contains(&lock.start))
    });
    let pid =
        in_the_way.max_by_key(|lock| (lock.is_exclusive, lock.pid != std::process::id()))?.pid;

    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let suspended = if field("State:")?.starts_with(['T', 't']) { ", suspended" } else { "" };
    Some(format!("process {pid} ({}{suspended})", field("Name:")?.escape_debug()))
}

/// A line of Linux's table of locks, such as `1: POSIX ADVISORY WRITE 312 fe:00:5678 120 120`.
struct Lock {
    is_exclusive: bool,
    pid: u32,
    inode: u64,
    start: u64,
}

impl Lock {
    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, "POSIX", _, kind, pid, file, start, _] = fields[..] else { return None };
        Some(Self {
            is_exclusive: kind == "WRITE",
            pid: pid.parse().ok()?,
            inode: file.rsplit(':').next()?.parse().ok()?,
            start: start.parse().ok()?,
        })
    }
}
