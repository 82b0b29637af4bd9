//! A document as sections under headings, and a section as passages.

use std::ops::Range;

const MAX_PASSAGE_BYTES: usize = 1000;
/// Each passage of a table repeats its header, unless that would crowd out the rows.
const MAX_HEADER_BYTES: usize = MAX_PASSAGE_BYTES / 2;
/// Each passage repeats its headings, so a longer one counts as text.
const MAX_HEADING_BYTES: usize = 200;

pub(crate) struct Section {
    pub heading: String,
    pub text: String,
}

#[derive(Default)]
pub(crate) struct Outline {
    sections: Vec<Section>,
    /// The headings in force, each with its level.
    headings: Vec<(usize, String)>,
    /// Of the section that is being read.
    pub text: String,
}

impl Outline {
    pub fn begin_section(&mut self, level: usize, title: &str) {
        let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        if title.is_empty() || title.len() > MAX_HEADING_BYTES {
            return self.text.extend(["\n", &title, "\n"]);
        }
        self.end_section(level);
        self.headings.retain(|(outer, _)| *outer < level);
        self.headings.push((level, title));
    }

    /// A heading with no text is kept, unless the next section repeats it.
    fn end_section(&mut self, next_level: usize) {
        let text = std::mem::take(&mut self.text);
        let is_leaf = self.headings.last().is_some_and(|(level, _)| *level >= next_level);
        if is_leaf || !text.trim().is_empty() {
            let mut titles: Vec<_> = self.headings.iter().map(|(_, it)| it.as_str()).collect();
            titles.dedup();
            self.sections.push(Section { heading: titles.join(" > "), text });
        }
    }

    pub fn finish(mut self) -> Vec<Section> {
        self.end_section(0);
        self.sections
    }
}

/// Cuts at the end of a paragraph if it can, or else of a line, a sentence or a word. A passage
/// that begins within a table gets its header.
pub(crate) fn passages(text: &str) -> Vec<String> {
    let text = text.trim();
    let mut tables = tables(text).into_iter().peekable();
    let (mut rest, mut passages) = (text, Vec::new());
    loop {
        let start = text.len() - rest.len();
        while tables.next_if(|(rows, _)| rows.end <= start).is_some() {}
        let header =
            tables.peek().filter(|(rows, _)| rows.contains(&start)).map_or("", |(_, it)| *it);
        let room = MAX_PASSAGE_BYTES - header.len();
        if rest.len() <= room {
            passages.retain(|passage: &String| !passage.is_empty());
            passages.push([header, rest.trim()].concat());
            return passages;
        }
        let window = &rest[..rest.floor_char_boundary(room)];
        let end_after = |mark: &str| {
            window.rfind(mark).map(|at| at + mark.len()).filter(|end| *end > window.len() / 3)
        };
        let end = ["\n\n", "\n", ". ", "。", " ", ","].into_iter().find_map(end_after);
        let (passage, after) = rest.split_at(end.unwrap_or(window.len()));
        passages.push([header, passage.trim()].concat());
        rest = after;
    }
}

/// Where the rows of each table are, and its header with the rule under it.
fn tables(text: &str) -> Vec<(Range<usize>, &str)> {
    let (mut tables, mut previous, mut start) = (Vec::<(Range<usize>, &str)>::new(), "", 0);
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        let is_rule = || line.contains('-') && line.chars().all(|c| "|-: \t\n".contains(c));
        match tables.last_mut() {
            _ if !line.contains('|') => {}
            Some((rows, _)) if rows.end == start => rows.end = end,
            _ if previous.contains('|') && is_rule() => {
                let header = &text[start - previous.len()..end];
                tables.push((end..end, if header.len() <= MAX_HEADER_BYTES { header } else { "" }));
            }
            _ => {}
        }
        (previous, start) = (line, end);
    }
    tables
}
