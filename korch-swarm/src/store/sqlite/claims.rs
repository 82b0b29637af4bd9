//! Whether a claim is alive. A run's row names its holder, and each holder keeps one file locked,
//! which the system unlocks however the process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::file::{Fault, private_file, sibling};

/// The claims of one open store.
pub(super) struct Claims {
    store: PathBuf,
    /// Names this open store among all that share the file.
    pub holder: i64,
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

    /// The epoch of a new claim.
    pub fn begin(&self) -> i64 {
        let mut epochs = self.epochs.lock();
        let epoch = epochs.latest + 1;
        epochs.latest = epoch;
        epochs.held.insert(epoch);
        epoch
    }

    /// Ends a claim, and says whether it was held until now.
    pub fn end(&self, epoch: i64) -> bool {
        self.epochs.lock().held.remove(&epoch)
    }

    pub fn count(&self) -> usize {
        self.epochs.lock().held.len()
    }

    /// Whether the claim that a run's row names, as its holder and epoch, is held.
    pub fn is_held(&self, claim: Option<(i64, i64)>) -> io::Result<bool> {
        match claim {
            None => Ok(false),
            Some((holder, epoch)) if holder == self.holder => {
                Ok(self.epochs.lock().held.contains(&epoch))
            }
            Some((holder, _)) => self.is_alive(holder),
        }
    }

    /// Shows other processes that this store is alive, and clears up after the dead. It is called
    /// in the transaction of each claim.
    pub fn announce(&self, connection: &Connection) -> Result<(), Fault> {
        let mut lock = self.lock.lock();
        if lock.is_none() {
            let mut holders = connection.prepare("SELECT holder FROM holders")?;
            let holders: Result<Vec<i64>, _> = holders.query_map([], |row| row.get(0))?.collect();
            for holder in holders? {
                if !self.is_alive(holder)? {
                    _ = fs::remove_file(self.lock_path(holder));
                    connection.execute("DELETE FROM holders WHERE holder = ?", [holder])?;
                }
            }
            let file = private_file(&self.lock_path(self.holder))?;
            file.lock()?;
            *lock = Some(file);
        }
        connection
            .prepare_cached("INSERT OR IGNORE INTO holders VALUES (?)")?
            .execute([self.holder])?;
        Ok(())
    }

    fn lock_path(&self, holder: i64) -> PathBuf {
        sibling(&self.store, &format!("-lock-{holder:016x}"))
    }

    fn is_alive(&self, holder: i64) -> io::Result<bool> {
        // A shared lock, so that two who ask at once do not take each other for the holder.
        match File::open(self.lock_path(holder)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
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
