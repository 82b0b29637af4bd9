//! The files beneath a folder, in order, without those that git ignores.
//
// `ignore`'s own walker opens by path, so a folder that a command swaps for a link would lead it out.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::root::Root;

/// The rules of a folder and of those above it, the outermost first.
type Rules = Rc<[Rc<Gitignore>]>;

/// Gives links too, and follows none.
pub struct Walk<'a> {
    root: &'a Root,
    /// Each with whether it is a folder, and the rules above it.
    pending: Vec<(PathBuf, bool, Rules)>,
}

impl<'a> Walk<'a> {
    /// `start` itself is taken even if it is ignored.
    pub fn new(root: &'a Root, start: PathBuf, is_folder: bool) -> Self {
        let mut walk = Self { root, pending: Vec::new() };
        let excluded = walk.with_rules(Rules::default(), Path::new(""), ".git/info/exclude");
        let above = Vec::from_iter(start.ancestors().skip(1)).into_iter().rev();
        let rules = above.fold(excluded, |all, folder| walk.with_rules(all, folder, ".gitignore"));
        walk.pending.push((start, is_folder, rules));
        walk
    }

    fn with_rules(&self, above: Rules, folder: &Path, file: &str) -> Rules {
        let Ok(Some(bytes)) = self.root.read(&folder.join(file)) else { return above };
        let mut builder = GitignoreBuilder::new(self.root.path().join(folder));
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
            // As git does, this passes over a line that is no pattern.
            _ = builder.add_line(None, line);
        }
        above.iter().cloned().chain(builder.build().ok().map(Rc::new)).collect()
    }

    fn is_ignored(&self, rules: &Rules, path: &Path, is_folder: bool) -> bool {
        let path = self.root.path().join(path);
        let mut verdicts = rules.iter().rev().map(|it| it.matched(&path, is_folder));
        path.ends_with(".git") || verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }
}

impl Iterator for Walk<'_> {
    type Item = PathBuf;

    fn next(&mut self) -> Option<PathBuf> {
        loop {
            let (path, is_folder, rules) = self.pending.pop()?;
            if !is_folder {
                return Some(path);
            }
            let rules = self.with_rules(rules, &path, ".gitignore");
            let entries = self.root.entries(&path).into_iter().flatten().flatten();
            let mut entries: Vec<_> = entries
                .map(|it| (path.join(it.file_name()), it.file_type().is_ok_and(|it| it.is_dir())))
                .filter(|(path, is_folder)| !self.is_ignored(&rules, path, *is_folder))
                .collect();
            entries.sort_unstable();
            let entries = entries.into_iter().rev();
            self.pending.extend(entries.map(|(path, is_folder)| (path, is_folder, rules.clone())));
        }
    }
}
