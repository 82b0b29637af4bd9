//! One skill's folder. Nothing outside it is read.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, OpenOptions};

use crate::manifest::Manifest;

const MANIFESTS: [&str; 2] = ["SKILL.md", "skill.md"];
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_LISTED_FILES: usize = 100;
const MAX_LISTED_FOLDERS: usize = 100;

#[derive(Debug)]
pub struct Folder {
    /// As it was found. If that is a link, its target may have another.
    name: String,
    /// With no link in it.
    root: PathBuf,
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let root = path.canonicalize()?;
        let name = path.file_name().or(root.file_name()).unwrap_or_default();
        Ok(Self { name: name.to_string_lossy().into(), root })
    }

    pub fn manifest(&self) -> Result<Manifest, String> {
        let file = manifest_in(&self.root).ok_or("it has no SKILL.md")?;
        let parsed = self.read(file).and_then(|text| Manifest::parse(&text, &self.name));
        parsed.map_err(|why| format!("{file}: {why}"))
    }

    /// The file that a path leads to, if that is the skill's own. Hidden files, such as `.env` and
    /// those of `.git`, are not.
    fn resolve(&self, file: &Path) -> Option<PathBuf> {
        // Before the system sees it: on Windows, to resolve a path can reach another machine.
        if file.has_root() {
            return None;
        }
        let path = self.root.join(file).canonicalize().ok()?;
        let is_shown = !path.strip_prefix(&self.root).ok()?.iter().any(is_hidden);
        (is_shown && path.is_file()).then_some(path)
    }

    pub fn read(&self, file: &str) -> Result<String, String> {
        // One answer for all, which tells nothing of what lies outside.
        let path = self.resolve(file.as_ref()).ok_or(
            "there is no such file inside the skill's folder; hidden files, and links that lead out, do not count",
        )?;
        let mut bytes = Vec::new();
        open_resolved(&path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|why| format!("it cannot be read: {why}"))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) if !text.contains('\0') => Ok(text.into()),
            _ => Err("it is not UTF-8 text".into()),
        }
    }

    /// Its other files, those nearest to the top first, and whether there may be more.
    pub fn files(&self) -> (Vec<String>, bool) {
        let mut files = Vec::new();
        let mut folders = VecDeque::from([self.root.clone()]);
        for _ in 0..MAX_LISTED_FOLDERS {
            let Some(folder) = folders.pop_front() else { break };
            for path in entries(&folder).unwrap_or_default() {
                let Ok(file) = path.strip_prefix(&self.root) else { continue };
                let name = Vec::from_iter(file.iter().map(|it| it.to_string_lossy())).join("/");
                if path.is_dir() && !path.is_symlink() {
                    folders.push_back(path);
                } else if !is_manifest(&name) && self.resolve(file).is_some() {
                    if files.len() == MAX_LISTED_FILES {
                        return (files, true);
                    }
                    files.push(name);
                }
            }
        }
        (files, !folders.is_empty())
    }
}

/// Follows no link. The path had none, so one that is there now was put in since it was checked.
fn open_resolved(path: &Path) -> io::Result<File> {
    let top = path.ancestors().last().unwrap_or(path);
    let mut names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    let name = names.next_back().ok_or(io::ErrorKind::NotFound)?;
    let top = Dir::open_ambient_dir(top, cap_std::ambient_authority())?;
    let folder = names.try_fold(top, |folder, name| folder.open_dir_nofollow(name))?;
    let mut options = OpenOptions::new();
    let file =
        folder.open_with(name, options.read(true).follow(FollowSymlinks::No).nonblock(true))?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

pub fn is_manifest(file: &str) -> bool {
    MANIFESTS.contains(&file)
}

pub fn manifest_in(folder: &Path) -> Option<&'static str> {
    MANIFESTS.into_iter().find(|name| folder.join(name).exists())
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// What a folder shows, in order.
pub fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !is_hidden(&entry.file_name()) {
            paths.push(entry.path());
        }
    }
    paths.sort_unstable();
    Ok(paths)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_appears_after_the_check_is_not_followed() {
        let temporary = tempfile::tempdir().unwrap();
        let at = |name: &str| temporary.path().canonicalize().unwrap().join(name);
        fs::create_dir(at("real")).unwrap();
        fs::write(at("real/file"), "").unwrap();
        std::os::unix::fs::symlink("real", at("folder")).unwrap();
        std::os::unix::fs::symlink("file", at("real/link")).unwrap();
        let opens =
            ["real/file", "folder/file", "real/link"].map(|it| open_resolved(&at(it)).is_ok());
        assert_eq!(opens, [true, false, false]);
    }
}
