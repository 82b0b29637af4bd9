//! `list_files` and `grep`.

use std::path::PathBuf;

use globset::GlobBuilder;
use korch_core::{ToolError, ToolOutput, visible};
use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::output::Page;
use crate::root::{Root, failed, invalid, shown};
use crate::text::{Lines, excerpt};
use crate::walk::Walk;

const FILES: usize = 1000;
const MATCHES: usize = 200;
const SHOWN_LINE_BYTES: usize = 500;

/// List the workspace's files at any depth, without those that .gitignore names.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListFiles {
    /// A folder; by default the root.
    path: Option<String>,
    /// Only such files, as in `*.rs` or `src/**/*.{js,ts}`.
    glob: Option<String>,
    /// The number of the first file to give; 1 by default.
    offset: Option<usize>,
}

/// Find lines in the workspace's text files, without those that .gitignore names.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    /// A regular expression, with no look-around. Begin it with `(?i)` to ignore case.
    pattern: String,
    /// A folder or a file; by default the root.
    path: Option<String>,
    /// Only such files, as in `*.rs` or `src/**/*.{js,ts}`.
    glob: Option<String>,
    /// The number of the first match to give; 1 by default.
    offset: Option<usize>,
}

/// A glob may fit a file's name, or its path from the root or from the folder that is searched.
fn files(
    root: &Root,
    path: Option<String>,
    glob: Option<String>,
) -> Result<impl Iterator<Item = PathBuf>, ToolError> {
    let start = root.resolve(&path.unwrap_or_default())?;
    let is_folder = root.metadata(&start).map_err(|why| failed(&start, why))?.is_dir();
    let glob = glob.filter(|glob| !glob.is_empty()).map(|glob| {
        GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build()
    });
    let glob = glob.transpose().map_err(invalid)?;
    let glob = glob.map(|glob| globset::GlobSet::new([glob])).transpose().map_err(invalid)?;
    Ok(Walk::new(root, start.clone(), is_folder).filter(move |path| {
        glob.as_ref().is_none_or(|glob| {
            glob.is_match(path)
                || path.file_name().is_some_and(|name| glob.is_match(name))
                || path.strip_prefix(&start).is_ok_and(|rest| glob.is_match(rest))
        })
    }))
}

fn on_one_line(path: &std::path::Path) -> String {
    visible(&shown(path)).replace('\n', r"\n")
}

pub fn list_files(root: &Root, args: ListFiles) -> Result<ToolOutput, ToolError> {
    let mut files = files(root, args.path, args.glob)?;
    let mut page = Page::new(args.offset, FILES);
    while !page.is_full()
        && let Some(path) = files.next()
    {
        page.offer(|_| on_one_line(&path));
    }
    Ok(page.finish("there is no such file"))
}

pub fn grep(root: &Root, args: Grep) -> Result<ToolOutput, ToolError> {
    let pattern = RegexBuilder::new(&args.pattern).build().map_err(invalid)?;
    let mut files = files(root, args.path, args.glob)?;
    let mut page = Page::new(args.offset, MATCHES);
    while !page.is_full()
        && let Some(path) = files.next()
    {
        let Ok(Some(mut lines)) = root.open(&path).and_then(Lines::of) else { continue };
        let mut number = 0_u64;
        while !page.is_full()
            && let Ok(Some(line)) = lines.next()
        {
            number += 1;
            if let Some(found) = pattern.find(&line) {
                let line = excerpt(&line, found.start(), SHOWN_LINE_BYTES);
                page.offer(|_| format!("{}:{number}:{line}", on_one_line(&path)));
            }
        }
    }
    Ok(page.finish("nothing matches"))
}
