//! A text that knows what has been left out of it, and how it is cut to fit.

mod notes;
mod paging;

pub(crate) use notes::in_units;
pub(crate) use paging::Page;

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

#[derive(Clone, Copy, Debug)]
struct Lines {
    /// Negative if it counts from the end.
    first: i64,
    total: Option<usize>,
    /// A page that is asked for from the end loses its oldest lines when it is cut.
    keeps_end: bool,
    is_last: bool,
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
