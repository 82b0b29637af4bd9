//! The workspace's folder. Every file is opened beneath its handle, so no path or link leads out,
//! whatever a command changes meanwhile.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::OpenOptionsSyncExt;
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use korch_core::{ErrorCode, ToolError};

/// The most that is held in memory whole.
pub const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_PATH_BYTES: usize = 4096;

pub struct Root {
    dir: Dir,
    /// With no link in it.
    path: PathBuf,
    protected: Vec<PathBuf>,
}

pub fn invalid(why: impl Display) -> ToolError {
    ToolError::with_code(ErrorCode::ToolInvalidArguments, why)
}

pub fn failed(path: &Path, why: impl Display) -> ToolError {
    ToolError::new(format_args!("{}: {why}", shown(path)))
}

/// A path within the root, as a model writes it.
pub fn shown(path: &Path) -> String {
    let name = Vec::from_iter(path.iter().map(|part| part.to_string_lossy())).join("/");
    if name.is_empty() { ".".into() } else { name }
}

/// The root itself is the empty path here, and `.` to the system.
fn or_dot(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

impl Root {
    pub fn new(path: &Path, protected: &[PathBuf]) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        let protected = protected.iter().filter_map(|it| it.strip_prefix(&path).ok());
        Ok(Self { dir, protected: protected.map(Into::into).collect(), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn protected(&self) -> impl Iterator<Item = PathBuf> {
        self.protected.iter().cloned()
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.dir.rename(from, &self.dir, to)
    }

    pub fn set_permissions(&self, path: &Path, to: &cap_std::fs::Permissions) -> io::Result<()> {
        self.open(path)?.set_permissions(to.clone())
    }

    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.dir.symlink_metadata(or_dot(path))
    }

    pub fn entries(&self, path: &Path) -> io::Result<cap_std::fs::ReadDir> {
        self.dir.read_dir(or_dot(path))
    }

    /// Where a model's path leads within the root, with no link in it. It need not exist.
    pub fn resolve(&self, given: &str) -> Result<PathBuf, ToolError> {
        if given.len() > MAX_PATH_BYTES {
            return Err(invalid(format_args!("a path has at most {MAX_PATH_BYTES} bytes")));
        }
        let outside = || {
            let why = format!("{given} leads out of the workspace, or through an absolute link");
            ToolError::with_code(ErrorCode::ToolAccessDenied, why)
        };
        let path = Path::new(given);
        let path = path.strip_prefix(&self.path).unwrap_or(path);
        for known in path.ancestors() {
            match self.dir.canonicalize(or_dot(known)) {
                Ok(real) => {
                    let rest = path.strip_prefix(known).map_err(|_| outside())?;
                    if rest.components().any(|part| part == Component::ParentDir) {
                        break;
                    }
                    let parts = real.components().chain(rest.components());
                    return Ok(parts.filter(|part| *part != Component::CurDir).collect());
                }
                Err(why) if why.kind() == ErrorKind::NotFound => {}
                // The system's own refusals have a number, and those of cap-std none.
                Err(why)
                    if why.kind() == ErrorKind::PermissionDenied
                        && why.raw_os_error().is_none() =>
                {
                    return Err(outside());
                }
                Err(why) => return Err(ToolError::new(format_args!("{given}: {why}"))),
            }
        }
        Err(ToolError::new(format_args!("{given}: there is no such folder")))
    }

    /// As [`resolve`](Self::resolve), for a file that may be changed.
    pub fn resolve_to_change(&self, given: &str) -> Result<PathBuf, ToolError> {
        let path = self.resolve(given)?;
        let is_git = path.iter().any(|part| part.eq_ignore_ascii_case(".git"));
        if is_git || self.protected.iter().any(|it| path.starts_with(it)) {
            let why = format!("{given} is protected: it decides what runs outside the workspace");
            return Err(ToolError::with_code(ErrorCode::ToolAccessDenied, why));
        }
        match self.metadata(&path) {
            _ if given.ends_with('/') => Err(failed(&path, "give the path of a file")),
            Ok(found) if !found.is_file() => Err(failed(&path, "it is not a regular file")),
            Ok(found) if found.permissions().readonly() => Err(failed(&path, "it is read-only")),
            _ => Ok(path),
        }
    }

    /// Opens a regular file. A FIFO or a device is refused, and never waited for.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let file =
            self.dir.open_with(or_dot(path), OpenOptions::new().read(true).nonblock(true))?;
        match file.metadata()? {
            found if found.is_file() => Ok(file),
            found if found.is_dir() => Err(io::Error::other("it is a folder")),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// A whole file, if it exists.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, ToolError> {
        match self.open(path).and_then(read_whole) {
            Err(why) if why.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|why| failed(path, why)),
        }
    }

    /// Puts a file in place at once, with the permissions and the owner of the one that it replaces.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
        self.dir.create_dir_all(or_dot(folder))?;
        let folder = self.dir.open_dir(or_dot(folder))?;
        let draft = format!(".korch-{}", uuid::Uuid::new_v4().simple());
        let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        let mut fill = || {
            if let Some(old) = folder.symlink_metadata(name).ok().filter(Metadata::is_file) {
                #[cfg(unix)]
                {
                    use cap_std::fs::MetadataExt;
                    _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
                }
                file.set_permissions(old.permissions())?;
            }
            file.write_all(bytes)?;
            file.sync_all()?;
            folder.rename(&draft, &folder, name)
        };
        fill().inspect_err(|_| _ = folder.remove_file(&draft))
    }
}

pub fn read_whole(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        let why = format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(io::Error::new(ErrorKind::FileTooLarge, why));
    }
    Ok(bytes)
}
