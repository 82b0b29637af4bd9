//! Disk space that is set aside in a file beside the store. SQLite needs room even to delete, so
//! without it a store on a full disk could never be made smaller.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use crate::error::{Result, StoreError};
use crate::file::{LOG, open_private, sibling};

/// Room for the log's index and for one small transaction. The reserve grows in such steps.
const BASE_BYTES: u64 = 256 << 10;
/// The part of that which opening the store needs, for the index.
const OPENING_BYTES: u64 = 64 << 10;
const MAX_BYTES: u64 = 32 << 20;

/// A writer's hold on the reserve. The last to be dropped leaves what a closed store needs.
pub struct Reserve {
    store: PathBuf,
    /// The size that it was last made sure of.
    covered: u64,
}

impl Reserve {
    pub fn of(store: &Path) -> Self {
        Self { store: store.into(), covered: 0 }
    }

    /// Sets enough aside to move a log of this length into the file, and then to delete.
    ///
    /// # Errors
    /// Only if the disk is full. A store works without a reserve.
    pub fn cover(&mut self, log_bytes: u64) -> Result<()> {
        let wanted = (log_bytes.next_multiple_of(BASE_BYTES) + BASE_BYTES).min(MAX_BYTES);
        if wanted != self.covered
            && let Err(error) = grow(&self.store, wanted).map_err(StoreError::from)
            && error.is_disk_full()
        {
            return Err(error);
        }
        self.covered = wanted;
        Ok(())
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        if self.store.exists() && !sibling(&self.store, LOG).exists() {
            reset(&self.store);
        }
    }
}

/// Brings the reserve to what a store with an empty log needs, as far as there is room.
pub fn reset(store: &Path) {
    if grow(store, BASE_BYTES).is_ok() {
        _ = cut(store, BASE_BYTES);
    }
}

/// Gives all of the room to the system.
pub fn release(store: &Path) {
    _ = cut(store, 0);
}

/// Gives up enough to open the store. Whatever has filled the disk would soon take any more.
pub fn release_for_opening(store: &Path) -> io::Result<()> {
    cut(store, len(store).saturating_sub(OPENING_BYTES))
}

fn path(store: &Path) -> PathBuf {
    sibling(store, "-reserve")
}

fn len(store: &Path) -> u64 {
    path(store).metadata().map_or(0, |file| file.len())
}

fn grow(store: &Path, bytes: u64) -> io::Result<()> {
    let missing = bytes.saturating_sub(len(store));
    if missing == 0 {
        return Ok(());
    }
    // Written out, because a hole takes no room.
    let mut file = BufWriter::with_capacity(BASE_BYTES as usize, open_private(&path(store))?);
    io::copy(&mut io::repeat(0).take(missing), &mut file)?;
    file.flush()
}

fn cut(store: &Path, bytes: u64) -> io::Result<()> {
    File::options().write(true).open(path(store))?.set_len(bytes)
}
