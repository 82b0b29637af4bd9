//! Whether a claim is alive. A run's row names its holder, and each holder keeps one file locked,
//! which the system unlocks however the process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::connection::Sql;
use crate::error::Result;
use crate::file::{open_private, sibling};

/// A claim, as a run's row names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Names an open store among all that share the file.
    pub holder: i64,
    pub epoch: i64,
}

/// The claims of one open store.
pub struct Claims {
    store: PathBuf,
    holder: i64,
    lock: Mutex<Option<File>>,
    epochs: Mutex<Epochs>,
}

#[derive(Default)]
struct Epochs {
    latest: i64,
    held: HashSet<i64>,
}

impl Claims {
    pub fn new(store: &Path) -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let holder = (high ^ low).cast_signed();
        Self { store: store.into(), holder, lock: Mutex::default(), epochs: Mutex::default() }
    }

    /// A new claim, which is held until it is ended.
    pub fn begin(&self) -> Claim {
        let mut epochs = self.epochs.lock();
        let epoch = epochs.latest + 1;
        epochs.latest = epoch;
        epochs.held.insert(epoch);
        Claim { holder: self.holder, epoch }
    }

    /// Ends a claim, and says whether it was held until now.
    pub fn end(&self, claim: Claim) -> bool {
        self.epochs.lock().held.remove(&claim.epoch)
    }

    pub fn is_held(&self, claim: Option<Claim>) -> io::Result<bool> {
        match claim {
            None => Ok(false),
            Some(Claim { holder, epoch }) if holder == self.holder => {
                Ok(self.epochs.lock().held.contains(&epoch))
            }
            Some(Claim { holder, .. }) => self.is_alive(holder),
        }
    }

    /// Shows other processes that this store is alive, and clears up after the dead. It is called
    /// in the transaction of each claim.
    pub fn announce(&self, connection: &Connection) -> Result<()> {
        let mut lock = self.lock.lock();
        if lock.is_none() {
            let mut holders = connection.prepare("SELECT id FROM holder")?;
            let holders: Result<Vec<i64>, _> = holders.query_map([], |row| row.get(0))?.collect();
            for holder in holders? {
                if !self.is_alive(holder)? {
                    _ = fs::remove_file(self.lock_path(holder));
                    connection.run("DELETE FROM holder WHERE id = ?", [holder])?;
                }
            }
            let file = open_private(&self.lock_path(self.holder))?;
            file.lock()?;
            *lock = Some(file);
        }
        connection.run("INSERT OR IGNORE INTO holder VALUES (?)", [self.holder])?;
        Ok(())
    }

    fn lock_path(&self, holder: i64) -> PathBuf {
        sibling(&self.store, &format!("-lock-{holder:016x}"))
    }

    pub fn is_alive(&self, holder: i64) -> io::Result<bool> {
        // A shared lock, so that two who ask at once do not take each other for the holder.
        match File::open(self.lock_path(holder)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            // Another user's. A holder that has ended well leaves no file.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(true),
            Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
        }
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        if self.lock.get_mut().take().is_some() {
            _ = fs::remove_file(self.lock_path(self.holder));
        }
    }
}
