//! `host:/path`.

use std::fmt;
use std::str::FromStr;

use korch_core::visible;

use crate::fault::{Fault, Result, refuse};

const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) host: String,
    /// Starts with `/`, or with `.` for the folder that a login starts in. It is never an option.
    pub(crate) path: String,
}

impl Target {
    pub(crate) fn new(host: &str, path: &str) -> Result<Self> {
        check_path(path)?;
        let path = match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!(".{rest}"),
            Some(_) => return refuse("`~user` is not expanded; write the whole path"),
            None if path.starts_with('/') => path.to_owned(),
            None => format!("./{path}"),
        };
        Ok(Self { host: host.to_owned(), path })
    }

    pub(crate) fn name(&self) -> &str {
        self.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn join(&self, name: &str) -> Self {
        let path = format!("{}/{name}", self.path.trim_end_matches('/'));
        Self { host: self.host.clone(), path }
    }

    pub(crate) fn parent(&self) -> Self {
        let parent = self.path.trim_end_matches('/').rsplit_once('/').unwrap_or_default().0;
        Self { host: self.host.clone(), path: format!("{parent}/") }
    }

    /// The path as a caller writes it.
    pub(crate) fn written_path(&self) -> String {
        self.path.strip_prefix('.').map_or_else(|| self.path.clone(), |rest| format!("~{rest}"))
    }
}

impl FromStr for Target {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self> {
        let (host, path) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        if host.is_empty() || host.starts_with(['/', '~']) {
            return refuse(format!("`{}` is not host:/path or host:~/path", one_line(text)));
        }
        // As to `scp`, a host alone is its home folder.
        Self::new(host.trim(), if path.is_empty() { "~" } else { path.trim_start() })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", one_line(&self.host), one_line(&self.written_path()))
    }
}

pub(crate) fn check_path(path: &str) -> Result<()> {
    if path.len() > MAX_PATH_BYTES {
        refuse(format!("a path may have {MAX_PATH_BYTES} bytes at most"))
    } else if path.contains('\0') {
        refuse("a path cannot hold a NUL")
    } else if path.split('/').any(|part| part == "..") {
        refuse(format!("paths with `..` are refused; write `{}` in full", one_line(path)))
    } else {
        Ok(())
    }
}

/// A name that cannot pass for further lines of a listing.
pub(crate) fn one_line(name: &str) -> String {
    visible(name).replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_absolute_or_start_from_home() {
        for (typed, path) in [
            ("web:/var/a:b..c", "/var/a:b..c"),
            (" web:~/code ", "./code"),
            ("web:~", "."),
            ("web", "."),
            ("web:", "."),
            ("web:-rf", "./-rf"),
        ] {
            assert_eq!(typed.parse::<Target>().unwrap().path, path);
        }
        for typed in ["", "/etc", ":/etc", "web:/a/../b", "web:..", "web:~root", "web:/a\0"] {
            assert!(typed.parse::<Target>().is_err(), "{typed}");
        }
    }
}
