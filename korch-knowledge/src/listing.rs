//! Which files the folders have now, and how one is read.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::Dir;
use ignore::{DirEntry, WalkBuilder};
use korch_core::Error;
use korch_core::places::expand_home;
use serde::{Deserialize, Serialize};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_FILES: usize = 100_000;
/// The coarsest clock of a file system, which is FAT's.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// What changes when a file does.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    bytes: u64,
    modified: Option<Duration>,
    /// No program can set this back, as a copy or an archive does with `modified`.
    inode_changed: Option<Duration>,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let inode_changed = {
            use std::os::unix::fs::MetadataExt;
            let seconds = u64::try_from(file.ctime()).ok();
            seconds.map(|seconds| Duration::new(seconds, file.ctime_nsec() as u32))
        };
        #[cfg(not(unix))]
        let inode_changed = None;
        Self {
            bytes: file.len(),
            modified: file.modified().ok().and_then(since_1970),
            inode_changed,
        }
    }

    /// Whether a further change would show. Within one tick of the clock it need not.
    pub fn is_settled(&self) -> bool {
        let changed = self.inode_changed.or(self.modified).zip(since_1970(SystemTime::now()));
        changed.is_some_and(|(changed, now)| now.abs_diff(changed) > CLOCK_TICK)
    }
}

fn since_1970(time: SystemTime) -> Option<Duration> {
    time.duration_since(SystemTime::UNIX_EPOCH).ok()
}

pub(crate) struct Listed {
    pub stamp: Stamp,
    folder: Arc<Dir>,
    within: PathBuf,
}

impl Listed {
    /// Its text, or why it is skipped. It is opened through its folder, so not even a link that
    /// has taken its place since can lead outside.
    pub fn read(&self) -> io::Result<Result<String, &'static str>> {
        const TOO_LARGE: &str = "over 8 MiB";
        if self.stamp.bytes > MAX_FILE_BYTES {
            return Ok(Err(TOO_LARGE));
        }
        let mut bytes = Vec::new();
        self.folder.open(&self.within)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        Ok(if bytes.len() as u64 > MAX_FILE_BYTES {
            Err(TOO_LARGE)
        } else if text.contains('\0') || text.starts_with("%PDF-") {
            Err("binary")
        } else if is_malformed {
            Err("not UTF-8; if it is text, save it as UTF-8")
        } else {
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        })
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    /// By the names that a model is shown.
    pub files: BTreeMap<String, Listed>,
    /// What is no readable file, each with the reason.
    pub skipped: Vec<String>,
    /// What ignore files leave out. A folder stands for all that is in it.
    pub ignored: HashSet<PathBuf>,
    /// Folders may overlap.
    seen: HashSet<PathBuf>,
}

pub(crate) fn locate(base: &Path, root: &Path) -> Result<PathBuf, Error> {
    base.join(expand_home(root)).canonicalize().map_err(|error| unreadable(root, &error))
}

fn unreadable(root: &Path, error: &io::Error) -> Error {
    Error::invalid(format!("the knowledge `{}` cannot be read: {error}", root.display()))
}

impl Listing {
    pub fn of(base: &Path, roots: &[PathBuf]) -> Result<Self, Error> {
        let mut listing = Self::default();
        roots.iter().try_for_each(|root| listing.add(root, &locate(base, root)?))?;
        Ok(listing)
    }

    fn add(&mut self, root: &Path, real: &Path) -> Result<(), Error> {
        let is_folder = real.is_dir();
        let top = real.parent().filter(|_| !is_folder).unwrap_or(real);
        let folder = Dir::open_ambient_dir(top, cap_std::ambient_authority());
        let folder = Arc::new(folder.map_err(|error| unreadable(root, &error))?);
        for entry in walk(real) {
            let (metadata, path) = match entry.and_then(|it| Ok((it.metadata()?, it.into_path()))) {
                Ok(found) => found,
                Err(error) => {
                    self.skipped.push(error.to_string());
                    continue;
                }
            };
            // The walker does not tell what it passes over, so that is what it never comes to.
            self.ignored.remove(&path);
            if metadata.is_dir() {
                let entries = path.read_dir().into_iter().flatten().flatten();
                let visible = entries.filter(|it| is_visible(&it.file_name())).map(|it| it.path());
                self.ignored.extend(visible.filter(|it| !self.seen.contains(it)));
            }
            if metadata.is_dir() || !self.seen.insert(path.clone()) {
                continue;
            }
            if self.seen.len() > MAX_FILES {
                let why = format!("the knowledge has over {MAX_FILES} files: name smaller folders");
                return Err(Error::invalid(why));
            }
            let within = path.strip_prefix(top).unwrap_or(&path).to_owned();
            let name = shown(&if is_folder { root.join(&within) } else { root.to_owned() });
            if metadata.is_file() {
                let listed = Listed { stamp: Stamp::of(&metadata), folder: folder.clone(), within };
                self.files.insert(name, listed);
            } else {
                let kind = if metadata.is_symlink() { "a link" } else { "not a regular file" };
                self.skipped.push(format!("{name} ({kind})"));
            }
        }
        Ok(())
    }
}

/// Follows no link, and leaves out what is hidden or ignored.
fn walk(root: &Path) -> ignore::Walk {
    // Outside a repository, only the folder's own ignore files count.
    let is_in_git = root.ancestors().any(|folder| folder.join(".git").exists());
    // The walker's own filter would let through a hidden file that a `!` rule names.
    let is_shown = |entry: &DirEntry| is_visible(entry.file_name());
    let mut walk = WalkBuilder::new(root);
    walk.require_git(is_in_git).parents(is_in_git).git_global(is_in_git);
    walk.filter_entry(is_shown).build()
}

fn is_visible(name: &OsStr) -> bool {
    !name.as_encoded_bytes().starts_with(b".")
}

fn shown(path: &Path) -> String {
    let path = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
    korch_core::visible(&path).replace(std::path::MAIN_SEPARATOR, "/").replace('\n', "\\n")
}
