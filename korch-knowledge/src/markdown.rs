//! Markdown is split at its headings, and otherwise kept as it is written.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::outline::{Outline, Section};

pub(crate) fn sections(markdown: &str) -> Vec<Section> {
    let mut options = Options::ENABLE_HEADING_ATTRIBUTES;
    // Only at the start, or a rule further down could hide the headings after it.
    options.set(Options::ENABLE_YAML_STYLE_METADATA_BLOCKS, markdown.starts_with("---"));
    let (mut outline, mut title, mut copied) = (Outline::default(), String::new(), 0);
    for (event, range) in Parser::new_ext(markdown, options).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) => title.clear(),
            Event::Text(text) | Event::Code(text) => title.push_str(&text),
            Event::SoftBreak | Event::HardBreak => title.push(' '),
            Event::End(TagEnd::Heading(level)) => {
                outline.text.push_str(markdown.get(copied..range.start).unwrap_or_default());
                outline.begin_section(level as usize, &title);
                copied = range.end;
            }
            _ => {}
        }
    }
    outline.text.push_str(markdown.get(copied..).unwrap_or_default());
    outline.finish()
}
