//! Undoes what a command does to the files that decide what runs outside the workspace. Landlock
//! cannot keep them back from a folder that may be written in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};

use cap_std::fs::Permissions;
use cap_std::time::SystemTime;
use parking_lot::Mutex;
use regex::Regex;

use crate::root::{Root, shown};

const CONFIG: &str = ".git/config";
const HOOKS: &str = ".git/hooks";
const GIT: [&str; 5] = [".git", HOOKS, CONFIG, ".git/config.worktree", ".git/commondir"];

/// What `git init`, `git remote` and branches set, and an author. None of these names a program.
const HARMLESS: &str = r#"(?x)^(
    \[core\] (repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks)
  | \[user\] (name|email) | \[branch\ "[^"]*"\] (remote|merge) | \[remote\ "[^"]*"\] (url|fetch)
)\ =\ [^\\]*$"#;

#[derive(PartialEq)]
enum Entry {
    Folder,
    File(Vec<u8>, Permissions),
    /// Such as a link. It cannot be put back.
    Other(Option<SystemTime>),
}

type Entries = BTreeMap<PathBuf, Entry>;

pub struct Guard {
    root: Arc<Root>,
    /// Commands that overlap share it, so that none takes another's change for the user's.
    before: Mutex<Weak<Entries>>,
}

/// Stands for one command. Dropping it undoes, too.
pub struct Watch<'a> {
    guard: &'a Guard,
    before: Arc<Entries>,
}

impl Guard {
    pub fn new(root: Arc<Root>) -> Self {
        Self { root, before: Mutex::default() }
    }

    pub fn watch(&self) -> Watch<'_> {
        let mut shared = self.before.lock();
        let before = shared.upgrade().unwrap_or_else(|| Arc::new(self.entries()));
        *shared = Arc::downgrade(&before);
        Watch { guard: self, before }
    }

    fn entries(&self) -> Entries {
        let hooks = self.root.entries(HOOKS.as_ref()).into_iter().flatten().flatten();
        let hooks = hooks.map(|hook| Path::new(HOOKS).join(hook.file_name()));
        // Git runs no name with a dot, such as a sample's.
        let hooks = hooks.filter(|hook| hook.extension().is_none());
        let paths = GIT.iter().map(PathBuf::from).chain(hooks).chain(self.root.protected());
        paths.filter_map(|path| self.entry(&path).map(|entry| (path, entry))).collect()
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        let found = self.root.metadata(path).ok()?;
        Some(match found.is_file().then(|| self.root.read(path)) {
            Some(Ok(Some(bytes))) => Entry::File(bytes, found.permissions()),
            _ if found.is_dir() => Entry::Folder,
            _ => Entry::Other(found.modified().ok()),
        })
    }
}

impl Watch<'_> {
    /// Gives a line for each file. A change is kept beside its file, since it may be the user's.
    pub fn undo(&self) -> String {
        let (root, _alone) = (&self.guard.root, self.guard.before.lock());
        let now = self.guard.entries();
        let mut notes = String::new();
        for path in BTreeSet::from_iter(self.before.keys().chain(now.keys())) {
            let (old, new) = (self.before.get(path), self.guard.entry(path));
            if may_stay(path, old, new.as_ref()) {
                continue;
            }
            let name = shown(path);
            let aside = format!("{name}.undone-{:08x}", uuid::Uuid::new_v4().as_fields().0);
            let moved = new.as_ref().map_or(Ok(()), |_| root.rename(path, aside.as_ref()));
            let undone = moved.and_then(|()| match old {
                Some(Entry::File(bytes, mode)) => {
                    root.replace(path, bytes).and_then(|()| root.set_permissions(path, mode))
                }
                _ => Ok(()),
            });
            let outcome = match undone {
                Ok(()) if new.is_some() => format!("its change is undone, and kept as {aside}"),
                Ok(()) => "it is put back".into(),
                Err(why) => format!("its change could not be undone: {why}"),
            };
            notes += &format!("[{name} decides what runs outside the workspace; {outcome}]\n");
        }
        notes
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.undo();
    }
}

fn may_stay(path: &Path, old: Option<&Entry>, new: Option<&Entry>) -> bool {
    match (old, new) {
        _ if old == new => true,
        (None, Some(Entry::Folder)) => true,
        (Some(Entry::File(..)), None) => path.starts_with(".git"),
        (_, None) => true,
        (_, Some(Entry::File(new, _))) if path == Path::new(CONFIG) => {
            static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(HARMLESS).ok());
            let old = if let Some(Entry::File(old, _)) = old { &old[..] } else { &[] };
            let is_harmless = |line: &String| PATTERN.as_ref().is_some_and(|it| it.is_match(line));
            settings(new).difference(&settings(old)).all(is_harmless)
        }
        _ => false,
    }
}

/// Each line of a git config, after its section's. A heading that is not plain counts as a line.
fn settings(config: &[u8]) -> BTreeSet<String> {
    let (config, mut section) = (String::from_utf8_lossy(config), "");
    let mut settings = BTreeSet::new();
    for line in config.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if line.starts_with('[') {
            section = line;
            if line.find([']', '\\']) == Some(line.len() - 1) && line.ends_with(']') {
                continue;
            }
        }
        settings.insert(format!("{section}{line}"));
    }
    settings
}
