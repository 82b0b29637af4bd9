//! The lines at an offset.

use super::{Excerpt, Lines, Source, bytes_of_lines, count};
use crate::fault::{Result, refuse};

/// The lines that a caller asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Page {
    /// The first line is 1, and the last is -1.
    pub(crate) offset: i64,
    pub(crate) limit: Option<u64>,
}

impl Page {
    /// `None` if neither is given. Models write 0 for an argument that they do not mean.
    pub(crate) fn new(offset: Option<i64>, limit: Option<u64>) -> Option<Self> {
        let (offset, limit) = (offset.filter(|n| *n != 0), limit.filter(|n| *n != 0));
        (offset.is_some() || limit.is_some()).then(|| Self { offset: offset.unwrap_or(1), limit })
    }
}

impl Excerpt {
    /// The page, if it starts in what has been kept.
    pub(crate) fn page(self, page: Page) -> Result<Self> {
        match &self.end {
            None => Ok(self.page_of_whole(page)),
            Some(end) if (-count(end)..0).contains(&page.offset) => {
                let start = end[bytes_of_lines(end, (count(end) + page.offset) as usize)..].into();
                let lines =
                    Lines { first: page.offset, total: None, keeps_end: true, is_last: true };
                Ok(self.with_lines(start, lines).limited(page.limit))
            }
            Some(_) if (1..count(&self.start)).contains(&page.offset) => {
                let start =
                    self.start[bytes_of_lines(&self.start, page.offset as usize - 1)..].into();
                let lines =
                    Lines { first: page.offset, total: None, keeps_end: false, is_last: false };
                Ok(self.with_lines(start, lines).limited(page.limit))
            }
            Some(_) => refuse(
                "that offset is in the middle of a long output, which is not kept; end the query \
                 with `| sed -n '50000,50100p'` or the like",
            ),
        }
    }

    fn with_lines(self, start: String, lines: Lines) -> Self {
        Self { start, end: None, lines: Some(lines), ..self }
    }

    fn page_of_whole(self, page: Page) -> Self {
        let total = self.start.lines().count();
        let distance = usize::try_from(page.offset.unsigned_abs()).unwrap_or(usize::MAX);
        let skipped = if page.offset > 0 { distance - 1 } else { total.saturating_sub(distance) };
        let start = self.start[bytes_of_lines(&self.start, skipped)..].to_owned();
        // Lines that would stand before the first count against the limit.
        let missing = if page.offset < 0 { distance.saturating_sub(total) as u64 } else { 0 };
        let limit = page.limit.map(|limit| limit.saturating_sub(missing));
        let first = i64::try_from(skipped).unwrap_or(i64::MAX).saturating_add(1);
        let lines = Lines { first, total: Some(total), keeps_end: page.offset < 0, is_last: true };
        self.with_lines(start, lines).limited(limit)
    }

    /// The page of a large file, from the lines that its host has picked: those from the offset
    /// on, and no more than the limit if the offset is negative.
    pub(crate) fn of_lines(picked: Self, page: Page, size: u64) -> Self {
        let Self { start, end, .. } = picked;
        let (source, is_whole) = (Source::File { size }, end.is_none());
        let (start, lines) = if page.offset > 0 {
            (start, Lines { first: page.offset, total: None, keeps_end: false, is_last: is_whole })
        } else {
            let after = page.offset.saturating_add_unsigned(page.limit.unwrap_or(u64::MAX)).min(0);
            let text = end.unwrap_or(start);
            let first = after.saturating_sub(count(&text));
            (text, Lines { first, total: None, keeps_end: true, is_last: after == 0 })
        };
        let has_partial_line = !is_whole && !start.trim_end_matches('\n').contains('\n');
        Self { start, end: None, source, lines: Some(lines), has_partial_line }.limited(page.limit)
    }

    fn limited(mut self, limit: Option<u64>) -> Self {
        let limit = limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let length = bytes_of_lines(&self.start, limit);
        if let Some(lines) = self.lines.as_mut().filter(|_| length < self.start.len()) {
            lines.is_last = false;
            self.start.truncate(length);
        }
        self
    }
}
