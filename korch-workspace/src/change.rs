//! `write_file` and `edit_file`, and their diffs.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use korch_core::{ToolError, unified_diff};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::root::{MAX_FILE_BYTES, Root, failed, invalid, shown};
use crate::text::Text;

/// A pause may cut a longer diff.
const WHOLE_DIFF_BYTES: usize = 32 << 10;

/// Write a whole file of the workspace, and make its folders. To change part of one, edit it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    /// From the workspace's root.
    path: String,
    content: String,
}

/// Replace one piece of text in a file of the workspace.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// From the workspace's root.
    path: String,
    /// The exact text, without line numbers. It must occur just once.
    old: String,
    /// What takes its place.
    new: String,
}

pub trait Change {
    fn plan(&self, root: &Root) -> Result<Plan, ToolError>;
}

pub struct Plan {
    path: PathBuf,
    before: Before,
    after: Text,
}

enum Before {
    Nothing,
    Text(Text),
    /// Binary, too large or unreadable.
    Other,
}

impl Change for Write {
    fn plan(&self, root: &Root) -> Result<Plan, ToolError> {
        let path = root.resolve_to_change(&self.path)?;
        let before = match root.read(&path) {
            Ok(None) => Before::Nothing,
            Ok(Some(bytes)) => Text::decode(&bytes).map_or(Before::Other, Before::Text),
            Err(_) => Before::Other,
        };
        let after = match &before {
            // The model has seen neither its line ends nor its encoding.
            Before::Text(old) => {
                let text = old.with(match line_end_at(&old.content, 0) {
                    end if !self.content.contains('\r') => self.content.replace('\n', end),
                    _ => self.content.clone(),
                });
                if text.encode().is_some() { text } else { Text::utf8(text.content) }
            }
            _ => Text::utf8(self.content.clone()),
        };
        Ok(Plan { path, before, after })
    }
}

impl Change for Edit {
    fn plan(&self, root: &Root) -> Result<Plan, ToolError> {
        let path = root.resolve_to_change(&self.path)?;
        let bytes = root.read(&path)?.ok_or_else(|| failed(&path, "there is no such file"))?;
        let before = Text::decode(&bytes).ok_or_else(|| failed(&path, "it is not text"))?;
        let after = before.with(self.applied_to(&before.content)?);
        Ok(Plan { path, before: Before::Text(before), after })
    }
}

impl Edit {
    /// Any line end matches any other, and those outside the match stay as they are.
    fn applied_to(&self, text: &str) -> Result<String, ToolError> {
        let [plain, old, new] = [text, &self.old, &self.new].map(|it| it.replace("\r\n", "\n"));
        if old.is_empty() {
            return Err(invalid("`old` is empty; give the text that is to be replaced"));
        }
        let start = plain.find(&old).ok_or_else(|| {
            invalid("`old` is not in the file, which may have changed; read it, and copy the text exactly")
        })?;
        // A second match may overlap the first.
        let next = plain.ceil_char_boundary(start + 1);
        if let Some(second) = plain[next..].find(&old) {
            let [one, two] = [start, next + second].map(|at| plain[..at].matches('\n').count() + 1);
            return Err(invalid(format_args!(
                "`old` occurs more than once, first at lines {one} and {two}; give more of the text around it"
            )));
        }
        let [start, end] = [start, start + old.len()].map(|at| with_returns(text, at));
        Ok([&text[..start], &new.replace('\n', line_end_at(text, start)), &text[end..]].concat())
    }
}

/// Where a place in the text with LF for each CRLF lies in the text itself.
fn with_returns(text: &str, plain: usize) -> usize {
    let ends = text.match_indices("\r\n").enumerate();
    plain + ends.take_while(|(earlier, (at, _))| at - earlier < plain).count()
}

/// That of the line at this place, or else of the one before.
fn line_end_at(text: &str, at: usize) -> &'static str {
    let feed = text[at..].find('\n').map(|ahead| at + ahead).or_else(|| text.rfind('\n'));
    if feed.is_some_and(|feed| text[..feed].ends_with('\r')) { "\r\n" } else { "\n" }
}

impl Plan {
    fn bytes(&self) -> Result<Vec<u8>, ToolError> {
        let unfit = "it is not in Unicode, and its encoding lacks a character of the new text";
        let bytes = self.after.encode().ok_or_else(|| failed(&self.path, unfit))?;
        if bytes.len() > MAX_FILE_BYTES {
            let why = format!("it would be over the limit of {} MiB", MAX_FILE_BYTES >> 20);
            return Err(failed(&self.path, why));
        }
        Ok(bytes)
    }
}

pub fn apply(root: &Root, change: &impl Change) -> Result<String, ToolError> {
    // Of two agents that edit one file, neither may lose the other's change.
    static CHANGING: Mutex<()> = Mutex::new(());
    let _alone = CHANGING.lock();
    let plan = change.plan(root)?;
    root.replace(&plan.path, &plan.bytes()?).map_err(|why| failed(&plan.path, why))?;
    let verb = if matches!(plan.before, Before::Nothing) { "Created" } else { "Changed" };
    Ok(format!("{verb} {}.", shown(&plan.path)))
}

pub fn diff(root: &Root, change: &impl Change) -> Result<String, ToolError> {
    let plan = change.plan(root)?;
    plan.bytes()?;
    let name = shown(&plan.path);
    let (old_name, old) = match &plan.before {
        Before::Nothing => ("/dev/null".into(), ""),
        Before::Text(text) => (name.clone(), text.content.as_str()),
        Before::Other => (format!("{name} (its present content cannot be shown)"), ""),
    };
    let [old, new] = [old, &plan.after.content].map(|text| text.replace("\r\n", "\n"));
    let diff = unified_diff(&old, &new, true);
    // An approval holds while this text does, so it must differ even if the change is not shown.
    let is_whole = !matches!(plan.before, Before::Other) && diff.len() <= WHOLE_DIFF_BYTES;
    let found = root.metadata(&plan.path).ok().filter(|_| !is_whole);
    let stamp = found.and_then(|found| {
        let changed = found.modified().ok()?.into_std().duration_since(UNIX_EPOCH).ok()?;
        Some(format!("\t{} bytes, changed at {changed:?}", found.len()))
    });
    Ok(format!("--- {old_name}{}\n+++ {name}\n{diff}", stamp.unwrap_or_default()))
}
