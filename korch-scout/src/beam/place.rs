//! One end of a transfer, here or on a host.

use std::fmt;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use openssh_sftp_client::metadata::MetaData;

use super::local;
use crate::Scout;
use crate::fault::{Kind, Result, refuse};
use crate::ssh::Lease;
use crate::target::Target;

pub(super) struct Place {
    pub(super) location: Location,
    /// `None`: nothing is there.
    pub(super) stat: Option<Stat>,
}

pub(super) enum Location {
    Local(PathBuf),
    Remote(Lease, Target),
}

#[derive(Clone, Copy)]
pub(super) struct Stat {
    pub(super) is_file: bool,
    pub(super) is_folder: bool,
    pub(super) size: u64,
    pub(super) mode: u32,
    pub(super) owner: Option<(u32, u32)>,
}

impl Place {
    pub(super) fn holds_a_file(&self) -> bool {
        self.stat.is_some_and(|stat| !stat.is_folder)
    }

    fn checked(self, meant_as_folder: bool) -> Result<Self> {
        if meant_as_folder && !self.stat.is_some_and(|stat| stat.is_folder) {
            return refuse(format!("there is no folder {self}"));
        }
        Ok(self)
    }
}

impl Scout {
    pub(super) async fn local(&self, given: &Path) -> Result<Place> {
        let path = local::resolve(given, &self.settings).await?;
        let stat = match tokio::fs::metadata(&path).await {
            Ok(stat) => Some(stat.into()),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(local::failure(&path, error)),
        };
        let meant_as_folder = given.as_os_str().as_encoded_bytes().ends_with(b"/");
        Place { location: Location::Local(path), stat }.checked(meant_as_folder)
    }

    pub(super) async fn remote(&self, target: Target) -> Result<Place> {
        let target = &target;
        let look = |host: Lease| async move {
            let stat = match host.stat(target).await {
                Ok(stat) => Some(stat.into()),
                Err(fault) if fault.kind == Kind::NotFound => None,
                Err(fault) => return Err(fault),
            };
            Place { location: Location::Remote(host, target.clone()), stat }
                .checked(target.path.ends_with('/'))
        };
        self.pool.reading(&target.host, look).await
    }

    /// A folder as the destination stands for the source's name within it.
    pub(super) async fn file_within(&self, destination: Place, source: &Place) -> Result<Place> {
        if !destination.stat.is_some_and(|stat| stat.is_folder) {
            return Ok(destination);
        }
        let name = match &source.location {
            Location::Local(path) => path.file_name().unwrap_or_default().to_string_lossy(),
            Location::Remote(_, target) => target.name().into(),
        };
        match destination.location {
            Location::Local(folder) => self.local(&folder.join(&*name)).await,
            Location::Remote(_, folder) => self.remote(folder.join(&name)).await,
        }
    }
}

impl From<Metadata> for Stat {
    fn from(stat: Metadata) -> Self {
        Self {
            is_file: stat.is_file(),
            is_folder: stat.is_dir(),
            size: stat.len(),
            mode: stat.mode() & 0o777,
            owner: Some((stat.uid(), stat.gid())),
        }
    }
}

impl From<MetaData> for Stat {
    fn from(stat: MetaData) -> Self {
        Self {
            is_file: stat.file_type().is_some_and(|kind| kind.is_file()),
            is_folder: stat.file_type().is_some_and(|kind| kind.is_dir()),
            size: stat.len().unwrap_or(0),
            mode: stat.permissions().map_or(0o600, |mode| mode.as_raw().bits() & 0o777),
            owner: stat.uid().zip(stat.gid()),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Location::Local(path) => path.display().fmt(f),
            Location::Remote(_, target) => target.fmt(f),
        }
    }
}
