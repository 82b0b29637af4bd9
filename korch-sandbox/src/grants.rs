//! From a sandbox's lists to the real paths that are granted.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Sandbox;

/// Programs, and what they read as they start. The rest of `/etc` and `/proc` can hold secrets.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
    "/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d",
    "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/os-release", "/etc/debian_version",
    "/etc/localtime", "/etc/timezone", "/etc/locale.alias", "/etc/terminfo", "/etc/fonts",
    "/etc/hosts", "/etc/host.conf", "/etc/resolv.conf", "/etc/gai.conf", "/etc/services", "/etc/protocols",
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates",
    "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies",
    "/etc/gitconfig", "/etc/gitattributes", "/etc/mime.types", "/etc/magic",
    "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/filesystems",
    "/sys/devices/system/cpu", "/dev/random", "/dev/urandom",
];
/// Folders in `/etc` whose names go on with a version.
const VERSIONED: [&str; 3] = ["python", "perl", "java"];
/// Other processes, terminals and disks are not granted along with `/`.
const KERNEL: [&str; 3] = ["/proc", "/dev", "/sys"];

/// An absolute path with no link in it, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved = path.ancestors().find_map(|known| {
        let mut real = known.canonicalize().ok()?;
        real.extend(path.strip_prefix(known).ok()?);
        Some(real)
    });
    resolved.unwrap_or(path)
}

impl Sandbox {
    /// The real paths beneath which the process could read, as things are now.
    pub fn readable(&self) -> Vec<PathBuf> {
        let is_versioned = |entry: &fs::DirEntry| {
            VERSIONED.iter().any(|name| entry.file_name().to_string_lossy().starts_with(name))
        };
        let versioned = entries("/etc".as_ref()).filter(is_versioned).map(|entry| entry.path());
        let system = SYSTEM.iter().map(PathBuf::from).chain(versioned);
        let paths = system.chain(self.read.iter().chain(&self.write).cloned());
        self.granted(paths, &self.deny_read)
    }

    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) fn writable(&self) -> Vec<PathBuf> {
        self.granted(self.write.iter().cloned(), &[&self.deny_read[..], &self.deny_write].concat())
    }

    fn granted(&self, paths: impl Iterator<Item = PathBuf>, denied: &[PathBuf]) -> Vec<PathBuf> {
        let writable: Vec<_> = self.write.iter().map(|path| real_path(path)).collect();
        let denied: Vec<_> = denied.iter().map(|path| real_path(path)).collect();
        // A link that an earlier process could have planted must not widen the next one's rights.
        let is_planted = |step: &Path| {
            let folder = step.parent().filter(|_| step.is_symlink()).map(real_path);
            folder.is_some_and(|folder| writable.iter().any(|it| folder.starts_with(it)))
        };
        let paths = paths.filter(|path| !path.ancestors().any(is_planted));
        let mut pending: Vec<_> = paths.filter_map(|path| path.canonicalize().ok()).collect();
        let mut granted = Vec::new();
        while let Some(path) = pending.pop() {
            if denied.iter().any(|it| path.starts_with(it)) {
                continue;
            }
            if path.parent().is_some() && !denied.iter().any(|it| it.starts_with(&path)) {
                granted.push(path);
                continue;
            }
            let is_kernel = |path: &Path| KERNEL.iter().any(|it| path == Path::new(it));
            let within = entries(&path).map(|entry| entry.path());
            pending.extend(within.filter(|path| !path.is_symlink() && !is_kernel(path)));
        }
        granted
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}
