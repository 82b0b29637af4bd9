//! Comparing two files.

use std::fmt::Write;
use std::time::Duration;

use similar::TextDiff;

use crate::Scout;
use crate::fault::Result;
use crate::text::{Masker, decode};

/// After this, a diff is still right but no longer the shortest.
const EFFORT: Duration = Duration::from_secs(2);

pub(crate) struct Side {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Scout {
    /// A unified diff, or `None` if the two are the same.
    pub(crate) async fn diff(&self, old: Side, new: Side) -> Result<Option<String>> {
        if old.bytes == new.bytes {
            return Ok(None);
        }
        let masker = self.masker("");
        Ok(Some(tokio::task::spawn_blocking(move || unified(&old, &new, &masker)).await?))
    }
}

/// The real lines are compared and the masked ones shown, so a changed password is a change.
fn unified(old: &Side, new: &Side, masker: &Masker) -> String {
    fn lines(text: &str) -> Vec<&str> {
        text.split_inclusive('\n').collect()
    }
    let (before, after) = (decode(&old.bytes), decode(&new.bytes));
    if before.contains('\0') || after.contains('\0') {
        return format!("Binary files {} and {} differ", old.name, new.name);
    } else if before == after {
        let (old, new) = (&old.name, &new.name);
        return format!("{old} and {new} differ in their encoding, or in bytes that are not UTF-8");
    }
    let (masked_before, masked_after) = (masker.mask(&before), masker.mask(&after));
    let (shown_before, shown_after) = (lines(&masked_before), lines(&masked_after));
    let (before, after) = (lines(&before), lines(&after));
    let diff = TextDiff::configure().timeout(EFFORT).diff_slices(&before, &after);
    let mut text = format!("--- {}\n+++ {}\n", old.name, new.name);
    for hunk in diff.unified_diff().iter_hunks() {
        let _ = writeln!(text, "{}", hunk.header());
        for change in hunk.iter_changes() {
            let line = match change.new_index() {
                Some(at) => shown_after.get(at),
                None => change.old_index().and_then(|at| shown_before.get(at)),
            };
            let line = line.copied().unwrap_or_default();
            let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            let _ = write!(text, "{}{line}{end}", change.tag());
        }
    }
    text
}
