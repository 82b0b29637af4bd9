//! The hidden names of unfinished files, and the removal of those that broken transfers have left.
//!
//! A name tells which destination it is for. A transfer that succeeds removes the others for its
//! own, so one that is still under way fails, as its file has been overtaken.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use sha2::{Digest, Sha256};

use crate::ssh::Connection;
use crate::target::Target;

const SUFFIX: &str = ".part";

fn prefix(destination: &Path) -> String {
    let digest = Sha256::digest(destination.file_name().unwrap_or_default().as_encoded_bytes());
    digest.iter().take(8).fold(".scout-".into(), |name, byte| format!("{name}{byte:02x}"))
}

pub(super) fn usual_name(destination: &Path) -> String {
    prefix(destination) + SUFFIX
}

pub(super) fn unique_name(destination: &Path) -> String {
    format!("{}-{}{SUFFIX}", prefix(destination), uuid::Uuid::new_v4().simple())
}

fn is_part(name: &OsStr, prefix: &str) -> bool {
    name.to_str().is_some_and(|name| name.starts_with(prefix) && name.ends_with(SUFFIX))
}

/// The transfer has succeeded whether or not this does.
pub(super) async fn sweep_local(destination: &Path) {
    let Some(folder) = destination.parent() else { return };
    let Ok(mut entries) = tokio::fs::read_dir(folder).await else { return };
    let prefix = prefix(destination);
    while let Ok(Some(entry)) = entries.next_entry().await {
        if is_part(&entry.file_name(), &prefix) {
            let _ = tokio::fs::remove_file(entry.path()).await;
        }
    }
}

/// On a host, an unfinished file is inside a folder, and both have such a name.
pub(super) async fn sweep_remote(host: &Connection, target: &Target, destination: &Path) {
    let prefix = &prefix(destination);
    let parts_in = async |folder: PathBuf| {
        let names = async {
            let entries = host.sftp.fs().open_dir(&folder).await?.read_dir();
            let own = entries
                .try_filter(|it| std::future::ready(is_part(it.filename().as_os_str(), prefix)));
            own.map_ok(|entry| folder.join(entry.filename())).try_collect::<Vec<_>>().await
        };
        host.about(target, names).await.unwrap_or_default()
    };
    for folder in parts_in(destination.with_file_name(".")).await {
        for file in parts_in(folder.clone()).await {
            let _ = host.about(target, host.sftp.fs().remove_file(file)).await;
        }
        let _ = host.about(target, host.sftp.fs().remove_dir(folder)).await;
    }
}
