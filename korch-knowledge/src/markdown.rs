//! Markdown is split at its headings, and otherwise kept as it is written.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::outline::{Outline, Section};

pub(crate) fn sections(markdown: &str) -> Vec<Section> {
    let mut options = Options::empty();
    // Only at the start, or a rule further down could hide the headings after it.
    options.set(Options::ENABLE_YAML_STYLE_METADATA_BLOCKS, markdown.starts_with("---"));
    let (mut outline, mut title, mut copied) = (Outline::default(), String::new(), 0);
    for (event, range) in Parser::new_ext(markdown, options).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) => title.clear(),
            Event::InlineHtml(tag) if is_markup(&tag) => {}
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => {
                title.push_str(&text)
            }
            Event::SoftBreak | Event::HardBreak => title.push(' '),
            Event::End(TagEnd::Heading(level)) => {
                outline.text.push_str(markdown.get(copied..range.start).unwrap_or_default());
                outline.begin_section(level as usize, without_anchor(&title));
                copied = range.end;
            }
            _ => {}
        }
    }
    outline.text.push_str(markdown.get(copied..).unwrap_or_default());
    outline.finish()
}

/// Whether a tag is HTML, and not a type's parameter or a placeholder such as `<id>`.
fn is_markup(tag: &str) -> bool {
    const BARE: [&str; 12] =
        ["a", "b", "br", "code", "em", "i", "kbd", "small", "span", "strong", "tt", "u"];
    tag.starts_with("<!--")
        || tag.contains('=')
        || BARE.contains(&tag.trim_matches(['<', '>', '/', ' ']))
        || tag.starts_with("</")
}

/// Takes off an id such as `{#setup}`. Other braces are text.
fn without_anchor(title: &str) -> &str {
    title.rsplit_once("{#").filter(|(_, id)| id.ends_with('}')).map_or(title, |(text, _)| text)
}
