//! A document as sections under headings, and a section as passages.

const MAX_PASSAGE_BYTES: usize = 1000;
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

/// Cuts at the end of a paragraph if it can, or else of a line, a sentence or a word.
pub(crate) fn passages(text: &str) -> Vec<&str> {
    let (mut rest, mut passages) = (text.trim(), Vec::new());
    while rest.len() > MAX_PASSAGE_BYTES {
        let window = &rest[..rest.floor_char_boundary(MAX_PASSAGE_BYTES)];
        let end_after = |mark: &str| {
            window.rfind(mark).map(|at| at + mark.len()).filter(|end| *end > window.len() / 3)
        };
        let end = ["\n\n", "\n", ". ", "。", " ", ","].into_iter().find_map(end_after);
        let (passage, after) = rest.split_at(end.unwrap_or(window.len()));
        passages.push(passage.trim());
        rest = after;
    }
    passages.retain(|passage| !passage.is_empty());
    passages.push(rest.trim());
    passages
}
