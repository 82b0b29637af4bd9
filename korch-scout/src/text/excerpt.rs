//! A text that knows what has been left out of it, and says so.

use std::fmt;

use crate::fault::{Result, refuse};

/// Stands where the middle is missing.
const GAP: &str = "[…]";
/// Enough for any note.
const NOTE_BYTES: usize = 260;

#[derive(Clone, Debug)]
pub(crate) struct Excerpt {
    pub(crate) start: String,
    /// What follows the gap, if there is one.
    pub(crate) end: Option<String>,
    source: Source,
    /// Set once it is a page, which has no gap.
    lines: Option<Lines>,
    has_partial_line: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    File {
        size: u64,
    },
    Output {
        size: u64,
    },
    /// An output that was not read to its end.
    Stopped {
        after: u64,
    },
}

/// The lines that a caller asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Page {
    /// The first line is 1, and the last is -1.
    pub(crate) offset: i64,
    pub(crate) limit: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
struct Lines {
    /// Negative if it counts from the end.
    first: i64,
    total: Option<usize>,
    /// A page that is asked for from the end loses its oldest lines when it is cut.
    keeps_end: bool,
    is_last: bool,
}

impl Page {
    /// `None` if neither is given. Models write 0 for an argument that they do not mean.
    pub(crate) fn new(offset: Option<i64>, limit: Option<u64>) -> Option<Self> {
        let (offset, limit) = (offset.filter(|n| *n != 0), limit.filter(|n| *n != 0));
        (offset.is_some() || limit.is_some()).then(|| Self { offset: offset.unwrap_or(1), limit })
    }
}

impl From<String> for Excerpt {
    fn from(text: String) -> Self {
        let size = text.len() as u64;
        Self::new(text, None, Source::Output { size })
    }
}

impl Excerpt {
    pub(super) fn new(start: String, end: Option<String>, source: Source) -> Self {
        let is_stopped = matches!(source, Source::Stopped { .. });
        let end = if is_stopped { Some(String::new()) } else { end };
        let has_partial_line = end.is_some() && ends_mid_line(&start);
        Self { start, end, source, lines: None, has_partial_line }
    }

    /// The page of a whole text.
    pub(crate) fn page(self, page: Page) -> Result<Self> {
        if self.end.is_some() {
            return refuse(
                "this output is too long for `offset` and `limit`; end the query with \
                 `| sed -n '100,200p'` or `| tail -n 100`",
            );
        }
        let total = self.start.lines().count();
        let distance = usize::try_from(page.offset.unsigned_abs()).unwrap_or(usize::MAX);
        let skipped = if page.offset > 0 { distance - 1 } else { total.saturating_sub(distance) };
        let start = self.start[bytes_of_lines(&self.start, skipped)..].to_owned();
        // Lines that would stand before the first count against the limit.
        let missing = if page.offset < 0 { distance.saturating_sub(total) as u64 } else { 0 };
        let limit = page.limit.map(|limit| limit.saturating_sub(missing));
        let first = i64::try_from(skipped).unwrap_or(i64::MAX).saturating_add(1);
        let lines = Lines { first, total: Some(total), keeps_end: page.offset < 0, is_last: true };
        Ok(Self { start, lines: Some(lines), ..self }.limited(limit))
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

    /// At least the length of its text, with the note.
    pub(crate) fn size(&self) -> usize {
        let has_note = self.end.is_some() || self.lines.is_some();
        let note = if has_note { NOTE_BYTES } else { 0 };
        note + self.start.len() + self.end.as_ref().map_or(0, String::len)
    }

    /// Cut so that it takes `room` bytes at most, or else only its note.
    pub(crate) fn fit(self, room: usize) -> Self {
        if self.size() <= room {
            return self;
        }
        let room = room.saturating_sub(NOTE_BYTES);
        // The end of a log matters more than its start.
        let end = self.end.as_ref().unwrap_or(&self.start);
        let for_start = (room / 4).max(room.saturating_sub(end.len()));
        let start = first_lines(&self.start, if self.lines.is_some() { room } else { for_start });
        let for_end = if self.lines.is_some() { room } else { room - start.len() };
        let kept = (start.len(), last_lines(end, for_end).len());
        self.keep(kept)
    }

    /// Cut so that it has `limit` lines at most.
    pub(crate) fn fit_lines(self, limit: usize) -> Self {
        let end_lines = self.end.as_ref().map_or(0, |end| end.lines().count());
        if self.start.lines().count() + end_lines <= limit {
            return self;
        }
        let each = if self.lines.is_some() { limit } else { limit / 2 };
        let end = self.end.as_ref().unwrap_or(&self.start);
        let dropped = bytes_of_lines(end, end.lines().count().saturating_sub(each));
        let kept = (bytes_of_lines(&self.start, each), end.len() - dropped);
        self.keep(kept)
    }

    /// Keeps so many bytes of the start and of the end. A page keeps one of the two.
    fn keep(mut self, (of_start, of_end): (usize, usize)) -> Self {
        let end = self.end.as_ref().unwrap_or(&self.start);
        let (before_end, end) = end.split_at(end.len() - of_end);
        let start = &self.start[..of_start];
        let start_is_partial = of_start < self.start.len() && ends_mid_line(start);
        let end_is_partial = !end.is_empty() && ends_mid_line(before_end);
        let (start, end, is_partial) = match &mut self.lines {
            None => (start, Some(end), start_is_partial || end_is_partial),
            Some(lines) if lines.keeps_end => {
                lines.first += count(&self.start) - count(end);
                (end, None, end_is_partial)
            }
            Some(lines) => {
                lines.is_last &= count(start) == count(&self.start);
                (start, None, start_is_partial)
            }
        };
        let has_partial_line = self.has_partial_line || is_partial;
        Self { start: start.to_owned(), end: end.map(String::from), has_partial_line, ..self }
    }

    /// The number of the first line, and of the first after the gap. From the end they are negative.
    pub(crate) fn line_numbers(&self) -> (i64, i64) {
        (
            self.lines.map_or(1, |lines| lines.first),
            self.end.as_deref().map_or(0, |end| -count(end)),
        )
    }

    /// Whether something that was asked for is missing.
    pub(crate) fn has_gap(&self) -> bool {
        self.end.is_some()
    }

    /// What is shown of the whole, if that is not all.
    pub(crate) fn summary(&self) -> Option<String> {
        let whole = match self.source {
            Source::File { size } => format!("The file has {size} bytes ({}).", in_units(size)),
            Source::Output { size } => format!("The output has {size} bytes."),
            Source::Stopped { after } => format!("The output was stopped after {after} bytes."),
        };
        let shown = count(&self.start);
        let part = match (self.lines, &self.end) {
            (Some(Lines { total, .. }), _) if shown == 0 => {
                let total = total.map(|total| format!(", of {total}")).unwrap_or_default();
                format!("It has no lines at that offset{total}.")
            }
            (Some(Lines { first, total, .. }), _) => {
                let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
                format!("Shown: lines {first} to {}{total}.", first.saturating_add(shown - 1))
            }
            (None, Some(end)) if end.is_empty() => format!("Shown: only the first {shown} lines."),
            (None, Some(end)) => {
                format!("Shown: only the first {shown} and the last {} lines.", count(end))
            }
            (None, None) => return None,
        };
        let partial = if self.has_partial_line { " A long line is cut." } else { "" };
        Some(format!("{whole} {part}{partial}"))
    }

    fn advice(&self) -> String {
        let shown = count(&self.start);
        let back = |first: i64, lines: i64| {
            let lines = if first > 0 { lines.min(first - 1) } else { lines };
            format!("offset {} and limit {lines}", first.saturating_sub(lines))
        };
        match (self.lines, self.source) {
            (Some(_), _) if shown == 0 => String::new(),
            (Some(lines), _) if lines.keeps_end && lines.first != 1 => {
                format!(" Read back with {}.", back(lines.first, shown))
            }
            (Some(lines), _) if lines.is_last => " That is the end.".into(),
            (Some(lines), _) => {
                format!(" Read on with offset {}.", lines.first.saturating_add(shown))
            }
            (None, Source::File { .. }) => {
                let last = self.end.as_deref().map_or(0, count).max(1);
                format!(" Read on with offset {}, or back with {}.", shown + 1, back(-last, last))
            }
            (None, _) => " Narrow it, as with `| grep TEXT` or `| tail -n 100`.".into(),
        }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(summary) = self.summary() {
            writeln!(f, "[{summary}{}]", self.advice())?;
        }
        f.write_str(&self.start)?;
        let line_break =
            if self.start.ends_with('\n') || self.start.is_empty() { "" } else { "\n" };
        self.end.iter().try_for_each(|end| write!(f, "{line_break}{GAP}\n{end}"))
    }
}

fn count(text: &str) -> i64 {
    text.lines().count() as i64
}

fn bytes_of_lines(text: &str, lines: usize) -> usize {
    text.split_inclusive('\n').take(lines).map(str::len).sum()
}

/// NULs count, so that the text after a run of them is not lost with it.
const LINE_ENDS: [char; 2] = ['\n', '\0'];

fn ends_mid_line(text: &str) -> bool {
    !text.is_empty() && !text.ends_with(LINE_ENDS)
}

/// The first lines that fit, or else a part of the first.
pub(super) fn first_lines(text: &str, room: usize) -> &str {
    let part = &text[..text.floor_char_boundary(room)];
    let whole_lines = part.rfind(LINE_ENDS).filter(|_| part.len() < text.len());
    whole_lines.map_or(part, |at| &part[..=at])
}

/// The last lines that fit, or else a part of the last.
pub(super) fn last_lines(text: &str, room: usize) -> &str {
    let (before, part) = text.split_at(text.ceil_char_boundary(text.len().saturating_sub(room)));
    let whole_lines = part.trim_end_matches('\n').find(LINE_ENDS).filter(|_| ends_mid_line(before));
    whole_lines.map_or(part, |at| &part[at + 1..])
}

pub(crate) fn in_units(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    match ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].get(power as usize) {
        Some(unit) if power > 0 => {
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powf(power.into()))
        }
        _ => format!("{bytes} B"),
    }
}
