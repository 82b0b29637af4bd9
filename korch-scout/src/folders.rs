//! Listing a folder.

use futures::{StreamExt, TryStreamExt, stream};
use openssh_sftp_client::fs::DirEntry;

use crate::fault::Result;
use crate::ssh::{Connection, IN_FLIGHT};
use crate::target::{Target, one_line};
use crate::text::Answer;

const MAX_ENTRIES: usize = 10_000;

pub(crate) struct Folder {
    pub(crate) entries: Vec<Entry>,
    pub(crate) truncated: bool,
}

pub(crate) struct Entry {
    pub(crate) name: String,
    /// The host's own line for it, as from `ls -l`.
    pub(crate) line: String,
    pub(crate) is_folder: bool,
    pub(crate) link: Option<String>,
    pub(crate) size: u64,
    pub(crate) modified: Option<std::time::SystemTime>,
}

pub(crate) async fn list(host: &Connection, target: &Target) -> Result<Folder> {
    let names = async {
        let entries = host.sftp.fs().open_dir(&target.path).await?.read_dir();
        let own = |entry: &DirEntry| !matches!(entry.filename().to_str(), Some("." | ".."));
        let entries = entries.try_filter(|entry| std::future::ready(own(entry)));
        entries.take(MAX_ENTRIES + 1).try_collect::<Vec<_>>().await
    };
    let found = host.about(target, names).await?;
    let truncated = found.len() > MAX_ENTRIES;
    let entries = stream::iter(found).take(MAX_ENTRIES).map(|found| entry(host, target, found));
    let mut entries: Vec<_> = entries.buffer_unordered(4 * IN_FLIGHT).collect().await;
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(Folder { entries, truncated })
}

async fn entry(host: &Connection, folder: &Target, found: DirEntry) -> Entry {
    let name = found.filename().to_string_lossy().into_owned();
    let mut link = None;
    if found.file_type().is_some_and(|kind| kind.is_symlink()) {
        let own = folder.join(&name);
        let pointed = host.about(&own, host.sftp.fs().read_link(&own.path)).await;
        link = pointed.ok().map(|path| path.to_string_lossy().into_owned());
    }
    Entry {
        name,
        line: String::from_utf8_lossy(found.longname()).into_owned(),
        is_folder: found.file_type().is_some_and(|kind| kind.is_dir()),
        link,
        size: found.metadata().len().unwrap_or(0),
        modified: found.metadata().modified().map(|time| time.as_system_time()),
    }
}

impl Folder {
    pub(crate) fn note(&self) -> Option<String> {
        self.truncated
            .then(|| format!("[truncated at {MAX_ENTRIES} entries; narrow it with `find`]"))
    }

    pub(crate) fn listing(&self) -> Answer {
        let lines = self.entries.iter().map(|entry| match &entry.link {
            Some(link) => one_line(&format!("{} -> {link}", entry.line)),
            None => one_line(&entry.line),
        });
        let empty = self.entries.is_empty().then(|| "(empty folder)".to_owned());
        Answer { footer: self.note(), ..Vec::from_iter(lines.chain(empty)).join("\n").into() }
    }
}
