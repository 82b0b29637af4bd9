//! Reading a file or a folder, and comparing files.

use std::borrow::Cow;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use korch_core::{Image, ToolOutput};
use openssh_sftp_client::fs::DirEntry;

use crate::Scout;
use crate::fault::{Result, refuse};
use crate::ssh::{Connection, IN_FLIGHT};
use crate::target::{Target, one_line};

const MOST_ENTRIES: usize = 10_000;
/// After this, a diff is still right but no longer the shortest.
const DIFF_EFFORT: Duration = Duration::from_secs(2);

pub(crate) enum Contents {
    File(File),
    Folder(Folder),
}

pub(crate) struct File {
    pub(crate) bytes: Vec<u8>,
    pub(crate) truncated: bool,
}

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

pub(crate) fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

impl Scout {
    pub(crate) async fn read(&self, target: &Target) -> Result<Contents> {
        self.pool.reading(&target.host, |host| async move { read(&host, target).await }).await
    }

    /// A whole file: a comparison of two beginnings could call different files the same.
    pub(crate) async fn read_whole(&self, target: &Target) -> Result<Vec<u8>> {
        match self.read(target).await? {
            Contents::File(File { bytes, truncated: false }) => Ok(bytes),
            Contents::File(File { bytes, .. }) => refuse(format!(
                "{target} has more than {} bytes (SCOUT_MAX_FILE_SIZE); compare it with a query \
                 such as `sha256sum` or `diff`",
                bytes.len()
            )),
            Contents::Folder(_) => refuse(format!("{target} is a folder, not a file")),
        }
    }
}

async fn read(host: &Connection, target: &Target) -> Result<Contents> {
    let stat = host.stat(target).await?;
    if stat.file_type().is_some_and(|kind| kind.is_dir()) {
        return list(host, target).await.map(Contents::Folder);
    }
    let most = host.settings.max_file_size;
    let mut chunks = host.chunks(target, &stat, (most as u64).saturating_add(1)).await?;
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        bytes.extend_from_slice(&chunk);
    }
    let truncated = bytes.len() > most;
    bytes.truncate(most);
    Ok(Contents::File(File { bytes, truncated }))
}

async fn list(host: &Connection, target: &Target) -> Result<Folder> {
    let names = async {
        let entries = host.sftp.fs().open_dir(&target.path).await?.read_dir();
        let own = |entry: &DirEntry| !matches!(entry.filename().to_str(), Some("." | ".."));
        let entries = entries.try_filter(|entry| std::future::ready(own(entry)));
        entries.take(MOST_ENTRIES + 1).try_collect::<Vec<_>>().await
    };
    let found = host.about(target, names).await?;
    let truncated = found.len() > MOST_ENTRIES;
    let entries = stream::iter(found).take(MOST_ENTRIES).map(|found| entry(host, target, found));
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
        line: text_of(found.longname()).into_owned(),
        is_folder: found.file_type().is_some_and(|kind| kind.is_dir()),
        link,
        size: found.metadata().len().unwrap_or(0),
        modified: found.metadata().modified().map(|time| time.as_system_time()),
    }
}

impl File {
    pub(crate) fn is_binary(&self) -> bool {
        // By its start alone: a crash leaves NULs in the middle of many a log.
        self.bytes.iter().take(1024).any(|byte| *byte == 0)
    }

    pub(crate) fn note(&self) -> Option<String> {
        self.truncated.then(|| format!("[truncated at {} bytes]", self.bytes.len()))
    }

    pub(crate) fn text(&self) -> String {
        let text = text_of(&self.bytes);
        match self.note() {
            Some(note) => format!("{}\n\n{note}", text.trim_end_matches('\u{fffd}')),
            None => text.into_owned(),
        }
    }
}

impl Folder {
    pub(crate) fn note(&self) -> Option<String> {
        self.truncated
            .then(|| format!("[truncated at {MOST_ENTRIES} entries; narrow it with `find`]"))
    }

    pub(crate) fn text(&self) -> String {
        let lines = self.entries.iter().map(|entry| match &entry.link {
            Some(link) => one_line(&format!("{} -> {link}", entry.line)),
            None => one_line(&entry.line),
        });
        let empty = self.entries.is_empty().then(|| "(empty folder)".to_owned());
        Vec::from_iter(lines.chain(self.note()).chain(empty)).join("\n")
    }
}

impl From<Contents> for ToolOutput {
    fn from(contents: Contents) -> Self {
        match contents {
            Contents::Folder(folder) => folder.text().into(),
            Contents::File(file) if file.bytes.is_empty() => "(empty file)".into(),
            Contents::File(file) if !file.is_binary() => file.text().into(),
            Contents::File(file) => match Image::from_bytes(&file.bytes) {
                Some(image) if !file.truncated => image.into(),
                _ => "(a binary file; `beam` can fetch it)".into(),
            },
        }
    }
}

/// A unified diff, or `None` if the two are the same.
pub(crate) async fn diff(old: (String, Vec<u8>), new: (String, Vec<u8>)) -> Result<Option<String>> {
    let compare = move || {
        let ((old_name, old), (new_name, new)) = (old, new);
        if old == new {
            return None;
        }
        let (before, after) = (text_of(&old), text_of(&new));
        if old.contains(&0) || new.contains(&0) || before == after {
            return Some(format!("Binary files {old_name} and {new_name} differ"));
        }
        let diff =
            similar::TextDiff::configure().timeout(DIFF_EFFORT).diff_lines(&*before, &*after);
        Some(diff.unified_diff().header(&old_name, &new_name).to_string())
    };
    Ok(tokio::task::spawn_blocking(compare).await?)
}
