//! The text that a page shows, under its title and headings.

use html5gum::{DefaultEmitter, Token, Tokenizer};

use crate::outline::{Outline, Section};

const UNSEEN: [&str; 6] = ["script", "style", "template", "noscript", "iframe", "svg"];
const PARAGRAPHS: [&str; 6] = ["p", "pre", "blockquote", "ul", "ol", "dl"];
const LINES: &str = "address article aside br button caption dd details div dt fieldset figcaption \
    figure footer form header hr legend li main nav option section summary";

/// Elements that change what their text means, with the marks before and after it.
const MARKED: [(&str, &str, &str); 6] = [
    ("sup", "^(", ")"),
    ("sub", "_(", ")"),
    ("del", "[deleted: ", "]"),
    ("s", "[deleted: ", "]"),
    ("strike", "[deleted: ", "]"),
    ("ins", "[inserted: ", "]"),
];

#[derive(Default)]
struct Page {
    outline: Outline,
    /// The heading that is being read, with its level.
    heading: Option<(usize, String)>,
    /// The element whose content is passed over, and how many of its kind are open.
    unseen: Option<(String, usize)>,
    is_preformatted: bool,
    /// For each open table, whether one of its cells is open.
    tables: Vec<bool>,
    /// Whether the row that is being read has only `th` cells; `None` before its first.
    is_header_row: Option<bool>,
}

pub(crate) fn sections(html: &str) -> Vec<Section> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut page = Page::default();
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::StartTag(tag) => {
                let name = String::from_utf8_lossy(&tag.name);
                page.tag(&name, true);
                if let Some(alt) = tag.attributes.get(&b"alt"[..]) {
                    page.text(&format!(" {} ", String::from_utf8_lossy(alt)));
                }
                if tag.self_closing && name == "svg" {
                    page.tag(&name, false);
                }
            }
            Token::EndTag(tag) => page.tag(&String::from_utf8_lossy(&tag.name), false),
            Token::String(text) => page.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    page.end_heading();
    page.outline.finish()
}

impl Page {
    fn tag(&mut self, name: &str, opens: bool) {
        if let Some((unseen, depth)) = &mut self.unseen {
            if unseen.as_str() == name {
                *depth = if opens { *depth + 1 } else { *depth - 1 };
            }
            self.unseen.take_if(|(_, depth)| *depth == 0);
        } else if UNSEEN.contains(&name) {
            self.unseen = opens.then(|| (name.into(), 1));
        } else if let Some(level) =
            ["title", "h1", "h2", "h3", "h4", "h5", "h6"].iter().position(|it| *it == name)
        {
            self.end_heading();
            self.heading = opens.then(|| (level, String::new()));
        } else if let Some((_, before, after)) = MARKED.iter().find(|(it, ..)| *it == name) {
            self.text(if opens { before } else { after });
        } else if matches!(name, "table" | "tr" | "td" | "th") {
            self.table_tag(name, opens);
        } else if PARAGRAPHS.contains(&name) {
            if name == "pre" {
                self.is_preformatted = opens;
            }
            self.end_line("\n\n");
        } else if LINES.split(' ').any(|it| it == name) {
            self.end_line("\n");
        }
    }

    fn table_tag(&mut self, name: &str, opens: bool) {
        let is_cell = matches!(name, "td" | "th");
        if let Some(in_cell) = self.tables.last_mut() {
            *in_cell = is_cell && opens;
        }
        if is_cell {
            if opens {
                self.is_header_row = Some(name == "th" && self.is_header_row != Some(false));
                self.text(" | ");
            }
            return;
        }
        if self.is_header_row.take() == Some(true) {
            self.end_line("\n");
            self.text("| ---");
        }
        match name {
            "table" if opens => self.tables.push(false),
            "table" => _ = self.tables.pop(),
            _ => return self.end_line("\n"),
        }
        self.end_line("\n\n");
    }

    fn end_heading(&mut self) {
        if let Some((level, title)) = self.heading.take() {
            self.outline.begin_section(level, &title);
        }
    }

    fn written(&mut self) -> &mut String {
        self.heading.as_mut().map_or(&mut self.outline.text, |(_, title)| title)
    }

    fn end_line(&mut self, ending: &str) {
        // A row stays one line.
        if self.tables.last() == Some(&true) && !self.is_preformatted {
            return self.text(" ");
        }
        let written = self.written();
        written.truncate(written.trim_end_matches(' ').len());
        while !written.ends_with(ending) {
            written.push('\n');
        }
    }

    fn text(&mut self, text: &str) {
        if self.unseen.is_some() {
            return;
        }
        let (is_preformatted, written) = (self.is_preformatted, self.written());
        for c in text.chars() {
            if is_preformatted || !c.is_whitespace() {
                written.push(c);
            } else if !written.ends_with([' ', '\n']) {
                written.push(' ');
            }
        }
    }
}
