//! Confines a child process, and all that it starts, with Landlock and seccomp.
//!
//! That takes Linux 6.12 or later, on x86-64 or AArch64. Anywhere else [`Sandbox::check`] and
//! [`Sandbox::spawn`] fail: nothing is ever run half confined.

mod grants;
#[cfg_attr(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "linux/mod.rs"
)]
mod system;

use std::io::{self, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::process::Child;

pub use self::grants::real_path;

/// A process that is stuck in the kernel must not hold up its caller.
const TIME_TO_END: Duration = Duration::from_secs(5);

/// What a process may reach, beside the system's programs and a temporary folder of its own.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sandbox {
    /// The files and folders that it can read and run. One that does not exist is passed over.
    pub read: Vec<PathBuf>,
    /// Those that it can also change.
    pub write: Vec<PathBuf>,
    /// What it can neither read nor change. A folder that leads to one of these cannot be listed or
    /// given new entries: Landlock only grants, so each of its other entries is granted instead.
    pub deny_read: Vec<PathBuf>,
    /// What it cannot change. A folder that leads to one of these cannot be given new entries.
    pub deny_write: Vec<PathBuf>,
    /// Whether it can open IPv4 and IPv6 sockets, to any address.
    pub network: bool,
}

impl Sandbox {
    /// Whether this system can confine a process.
    ///
    /// # Errors
    /// Why it cannot.
    pub fn check() -> Result<(), &'static str> {
        static OBSTACLE: LazyLock<Option<String>> =
            LazyLock::new(|| system::probe().err().map(|why| why.to_string()));
        OBSTACLE.as_deref().map_or(Ok(()), Err)
    }

    /// Whether the process could read at this path, which need not exist yet.
    pub fn can_read(&self, path: &Path) -> bool {
        let path = real_path(path);
        self.readable().iter().any(|granted| path.starts_with(granted))
    }

    /// Starts a command's program with its arguments and its working folder, in a process group of
    /// its own and with all three streams piped. It inherits no variable: it gets those that the
    /// command sets, and its temporary folder as `TMPDIR` and, unless that is set, as `HOME`.
    ///
    /// # Errors
    /// When the system cannot confine it, it cannot be started, or there is no tokio runtime.
    pub fn spawn(&self, command: &Command) -> io::Result<(Child, Reaper)> {
        Self::check().map_err(|why| io::Error::new(io::ErrorKind::Unsupported, why))?;
        system::spawn(self, command)
    }
}

/// Ends every process of a sandbox and removes its temporary folder: when it is dropped, and when
/// this process goes, even by `kill -9`.
#[derive(Debug)]
#[must_use = "dropping it ends the process"]
pub struct Reaper {
    /// It acts when this closes.
    lifeline: PipeWriter,
    process: Child,
}

impl Reaper {
    /// Does so now, and waits until it is done.
    pub async fn end(mut self) {
        drop(self.lifeline);
        _ = tokio::time::timeout(TIME_TO_END, self.process.wait()).await;
    }
}
