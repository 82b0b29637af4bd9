//! Markdown, rendered, with its source a click away.

use korch_core::visible;
use maud::{PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};

use super::{Heading, copy_button, document, highlight, readable, source};
use crate::text::Excerpt;

pub(super) fn markdown(heading: &Heading, text: &Excerpt) -> String {
    let tools = html! {
        button #toggle type="button" aria-pressed="false" { "Source" }
        (copy_button(text))
    };
    let body = html! {
        article #rendered { (PreEscaped(render(&readable(&text.start)))) }
        #source hidden { (source(text, "")) }
    };
    document(heading, text.summary(), tools, body)
}

/// HTML in the file is shown as text, an image becomes a link, and a link leads only to the web.
fn render(text: &str) -> String {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut language = None;
    let events = TextMergeStream::new(Parser::new_ext(text, options)).map(|event| match event {
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
            language = info.split([' ', ',']).next().map(str::to_ascii_lowercase);
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::CodeBlock) => {
            language = None;
            event
        }
        Event::Text(code) if language.is_some() => {
            let lines = highlight::lines(&code, language.as_deref().unwrap_or_default());
            Event::InlineHtml(html! { @for line in lines { (line) "\n" } }.into_string().into())
        }
        Event::Html(text) | Event::InlineHtml(text) | Event::Text(text) => {
            // An entity can spell a hidden character that the file itself does not hold.
            Event::Text(visible(&text).into_owned().into())
        }
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            let on_the_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
            let address = html! { (dest_url) }.into_string();
            let link = format!(r#"<a href="{address}" target="_blank" rel="noopener noreferrer">"#);
            Event::InlineHtml(if on_the_web { link.into() } else { "<a>".into() })
        }
        Event::End(TagEnd::Link | TagEnd::Image) => Event::InlineHtml("</a>".into()),
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn fenced_code_has_colours_and_stays_text() {
        let coloured = "<pre><code><span class=\"keyword\">if</span> a &lt;b&gt;\n</code></pre>\n";
        assert_eq!(render("```Python x\nif a <b>\n```\nif"), format!("{coloured}<p>if</p>\n"));
        assert_eq!(render("```\"><b>\n<i>\n```"), "<pre><code>&lt;i&gt;\n</code></pre>\n");
    }

    #[test]
    fn nothing_in_a_file_becomes_markup_of_its_own() {
        assert_eq!(render("a <b>b</b>"), "<p>a &lt;b&gt;b&lt;/b&gt;</p>\n");
        assert_eq!(render("[a](javascript:x) ![b](//c)"), "<p><a>a</a> <a>b</a></p>\n");
        assert!(render("[a](<https://b.example/\"c>)").contains(r#""https://b.example/&quot;c""#));
    }
}
