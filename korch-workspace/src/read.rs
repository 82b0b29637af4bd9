//! `read_file`.

use korch_core::{File, ToolError, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::output::Page;
use crate::root::{Root, failed, shown};
use crate::text::{Lines, excerpt};

const LINES: usize = 2000;
const SHOWN_LINE_BYTES: usize = 8 << 10;

/// Read a file of the workspace: text as numbered lines, a page at a time, or an image or a PDF.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    /// From the workspace's root.
    path: String,
    /// The number of the first line; 1 by default.
    offset: Option<usize>,
    /// How many lines; 2000 by default.
    limit: Option<usize>,
}

pub fn read_file(root: &Root, args: ReadFile) -> Result<ToolOutput, ToolError> {
    let path = root.resolve(&args.path)?;
    let unreadable = |why| failed(&path, why);
    let Some(mut lines) = root.open(&path).and_then(Lines::of).map_err(unreadable)? else {
        let bytes = root.read(&path)?.unwrap_or_default();
        let file = File::from_bytes(&bytes)
            .map_err(|_| failed(&path, format_args!("it is binary, {} bytes", bytes.len())))?;
        return Ok(file.named(shown(&path)).into());
    };
    let mut page = Page::new(args.offset, args.limit.unwrap_or(LINES));
    while !page.is_full()
        && let Some(line) = lines.next().map_err(unreadable)?
    {
        page.offer(|number| format!("{number}\t{}", excerpt(&line, 0, SHOWN_LINE_BYTES)));
    }
    Ok(page.finish("the file is empty"))
}
