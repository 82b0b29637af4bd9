use std::fs::{self, DirEntry, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::quality::FixedState;
use korch_journal::Digest;
use serde::Serialize;

const EXTENSION: &str = "korch-cache";
const MAX_IDLE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A file that keeps costly work between processes. Only its owner can read it, one that is
/// damaged counts as absent, and one that nobody has used for 30 days is deleted. Its methods block.
#[derive(Clone, Debug)]
pub struct CacheFile(PathBuf);

impl CacheFile {
    /// The file for this key in this folder. Another version of korch has another.
    pub fn new(folder: &Path, key: impl Serialize) -> Self {
        let name = Digest::of(&(env!("CARGO_PKG_VERSION"), cfg!(feature = "unicode"), key));
        Self(folder.join(format!("{name}.{EXTENSION}")))
    }

    /// What was last written, if it is there and whole.
    pub fn read(&self) -> Option<Vec<u8>> {
        let mut bytes = fs::read(&self.0).ok()?;
        let written = bytes.split_off(bytes.len().checked_sub(size_of::<u64>())?);
        File::open(&self.0).and_then(|file| file.set_modified(SystemTime::now())).ok();
        (written == checksum(&bytes)).then_some(bytes)
    }

    /// Replaces it in one step.
    ///
    /// # Errors
    /// When its folder cannot be written to. The message names the file.
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let draft = self.0.with_file_name(format!("{}.{EXTENSION}", Digest::random()));
        self.replace(&draft, bytes).map_err(|error| {
            fs::remove_file(&draft).ok();
            io::Error::new(error.kind(), format!("{} cannot be written: {error}", self.0.display()))
        })
    }

    fn replace(&self, draft: &Path, bytes: &[u8]) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        for idle in fs::read_dir(folder)?.flatten().filter(is_idle) {
            fs::remove_file(idle.path()).ok();
        }
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(draft)?;
        file.write_all(bytes)?;
        file.write_all(&checksum(bytes))?;
        drop(file);
        fs::rename(draft, &self.0)
    }
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    FixedState::default().hash_one(bytes).to_le_bytes()
}

fn is_idle(entry: &DirEntry) -> bool {
    let idle = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    entry.path().extension().is_some_and(|it| it == EXTENSION) && idle() > Some(MAX_IDLE)
}
