//! The difference between two texts. Each crate that calls `similar` compiles all its algorithms
//! anew, at half a megabyte, so the crates above call this.

use std::time::Duration;

use similar::TextDiff;

/// After this a diff is still right, but may not be the shortest.
const TIME_TO_DIFF: Duration = Duration::from_secs(1);

/// The hunks of a unified diff. With `marks_open_end`, they say where a last line has no line feed.
pub fn unified_diff(old: &str, new: &str, marks_open_end: bool) -> String {
    let diff = TextDiff::configure().timeout(TIME_TO_DIFF).diff_lines(old, new);
    diff.unified_diff().missing_newline_hint(marks_open_end).to_string()
}
