//! The store's file, and those beside it.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::{Result, StoreError};

/// The suffix of SQLite's write-ahead log.
pub const LOG: &str = "-wal";
/// The suffix of SQLite's index of the log, which also carries its locks.
pub const LOG_INDEX: &str = "-shm";

/// The path of a file beside the store.
pub fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Opens a file for appending. If it is missing it is made, for its owner alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

/// Makes the store's file if it is missing, and returns its one true path.
pub fn ensure(path: &Path) -> io::Result<PathBuf> {
    // Closing any descriptor of a file drops all of this process's POSIX locks on it, so the file
    // must never be opened here once another thread may have connected to it.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    if !path.try_exists()? {
        create(&std::path::absolute(path)?)?;
    }
    if !path.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    path.canonicalize()
}

fn create(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut folders = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(folder)?;

    // A process may still use the log of a deleted store of this name, and the new one must not
    // share it. The lock keeps a slower creator from removing the new store's own log.
    if let Ok(lock) = File::open(folder)
        && lock.lock().is_ok()
    {
        if !path.try_exists()? {
            _ = fs::remove_file(sibling(path, LOG));
            _ = fs::remove_file(sibling(path, LOG_INDEX));
        }
        return open_private(path).map(drop);
    }
    open_private(path).map(drop)
}

/// The device and the inode.
#[cfg(unix)]
pub fn identity(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

/// Other systems let nobody delete a file that SQLite has open.
#[cfg(not(unix))]
pub fn identity(_: &Metadata) -> Option<(u64, u64)> {
    None
}

/// The [`identity`] of a file, without asking for its times. Once those have been read, Linux
/// changes them at the next write, and a sync then has the inode to write too (`chat_100`).
fn identity_at(path: &Path) -> io::Result<Option<(u64, u64)>> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        if let Ok(found) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
            return Ok(Some((makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino)));
        }
    }
    path.metadata().map(|metadata| identity(&metadata))
}

/// The files that an open store writes to. A process can go on writing to a file that has lost its
/// name, and nobody would ever read that.
#[derive(Debug)]
pub struct OpenFiles {
    /// The store, its log and the log's index, each with its identity.
    files: [(PathBuf, Option<(u64, u64)>); 3],
    are_gone: AtomicBool,
}

impl OpenFiles {
    /// The files of the store at this path, which a connection has open.
    pub fn at(path: &Path) -> io::Result<Self> {
        let file = |suffix| {
            let path = sibling(path, suffix);
            path.metadata().map(|metadata| (path, identity(&metadata)))
        };
        Ok(Self { files: [file("")?, file(LOG)?, file(LOG_INDEX)?], are_gone: false.into() })
    }

    pub fn path(&self) -> &Path {
        &self.files[0].0
    }

    /// Fails if the store's own file is gone, or if any has ever been.
    pub fn check_store(&self) -> Result<()> {
        let (path, expected) = &self.files[0];
        self.check(path.metadata().map(|found| identity(&found) == *expected && found.len() > 0))
    }

    /// Fails if any of them is gone, or has ever been.
    pub fn check_all(&self) -> Result<()> {
        for (path, expected) in &self.files[1..] {
            self.check(identity_at(path).map(|found| found == *expected))?;
        }
        self.check_store()
    }

    fn check(&self, is_same: io::Result<bool>) -> Result<()> {
        match is_same {
            Ok(true) if !self.are_gone.load(Relaxed) => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => {
                self.are_gone.store(true, Relaxed);
                Err(StoreError::Gone)
            }
        }
    }
}
