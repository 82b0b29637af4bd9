use std::ops::Range;

use korch_core::{Content, FileKind, ToolResult};
use korch_journal::Transcript;

/// The most that any provider takes in one image, in bytes of Base64.
const MAX_IMAGE_BYTES: usize = 5 << 20;
/// All other files of one result together, in bytes of Base64.
const MAX_OTHER_BYTES: usize = 32 << 20;

/// Cuts a result down to size, with a note that says how to read the rest.
pub(super) fn cut_result(result: &mut ToolResult, max_bytes: usize, max_files: usize) {
    if result.content.text.len() > max_bytes {
        let id = Transcript::result_id(result);
        let how = Transcript::how_to_read(&id);
        match result.id {
            None => keep_ends(&mut result.content.text, max_bytes, &format!(" {how}")),
            // Its bytes are no longer those of the whole.
            Some(_) => {
                replace_middle(&mut result.content.text, max_bytes, |_| format!("cut short. {how}"))
            }
        }
        result.id = Some(id);
    }
    truncate(&mut result.content, usize::MAX, max_files);
}

/// Takes the middle out of a long text: a log says what it is at its start, and how it went at its end.
pub(super) fn keep_ends(text: &mut String, max_bytes: usize, note: &str) {
    replace_middle(text, max_bytes, |gap| {
        format!(
            "cut short: {} more bytes, from byte {}, are not shown.{note}",
            gap.len(),
            gap.start
        )
    });
}

fn replace_middle(text: &mut String, max_bytes: usize, note: impl FnOnce(Range<usize>) -> String) {
    if text.len() > max_bytes {
        let start = text.floor_char_boundary(max_bytes - max_bytes / 3);
        let end = text.ceil_char_boundary(text.len() - max_bytes / 3);
        text.replace_range(start..end, &format!("\n[{}]\n", note(start..end)));
        text.shrink_to_fit();
    }
}

/// Cuts text and files down to size, and says how much is missing.
pub(super) fn truncate(content: &mut Content, max_bytes: usize, max_files: usize) {
    keep_ends(&mut content.text, max_bytes, "");
    let files = content.files.len();
    let mut room = MAX_OTHER_BYTES;
    content.files.retain(|file| match file.kind() {
        FileKind::Image => file.data().len() <= MAX_IMAGE_BYTES,
        _ => room.checked_sub(file.data().len()).inspect(|left| room = *left).is_some(),
    });
    content.files.truncate(max_files);
    let missing = files - content.files.len();
    if missing > 0 {
        content.text +=
            &format!("\n[{missing} of {files} files are not shown: too large or too many]");
    }
}
