//! Markdown that a model wrote, drawn so that it can neither run nor load anything.

mod code;

use std::ops::Range;

use korch::visible;
use maud::{Markup, PreEscaped, Render, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag};
use url::Url;

use self::code::Colourist;

/// A text that is longer, nests deeper or makes more markup is shown as its source.
const MAX_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 48;
const MAX_MARKUP_BYTES: usize = 2 << 20;

/// Draws text that is to be read. What a person approves must be shown raw instead.
pub fn markdown(source: &str) -> Markup {
    let source = source.replace("\r\n", "\n");
    html! {
        .markdown {
            @match (source.len() <= MAX_BYTES).then(|| Drawing::of(&source)).flatten() {
                Some(drawn) => (PreEscaped(drawn)),
                None => pre.prose { (visible(&source)) },
            }
        }
    }
}

/// An element that has begun, and what its end has to write.
enum Open {
    Plain(&'static str),
    Link { target: String, is_linked: bool, text_from: usize },
    Code { language: String, text: String, is_whole: bool },
}

#[derive(Default)]
struct Drawing {
    html: String,
    open: Vec<Open>,
    columns: Vec<Alignment>,
    column: usize,
    is_in_head: bool,
    colourist: Colourist,
}

impl Drawing {
    fn of(source: &str) -> Option<String> {
        let options =
            Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
        let mut drawing = Self::default();
        for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
            drawing.add(event, source, range);
            if drawing.open.len() > MAX_DEPTH || drawing.html.len() > MAX_MARKUP_BYTES {
                return None;
            }
        }
        Some(drawing.html)
    }

    fn add(&mut self, event: Event, source: &str, range: Range<usize>) {
        match event {
            Event::Start(tag) => {
                let open = self.begin(tag, source.get(range).unwrap_or_default());
                self.open.push(open);
            }
            Event::End(_) => self.end(),
            Event::Code(text) => self.write(html! { code { (visible(&text)) } }),
            Event::SoftBreak | Event::HardBreak => self.html.push_str("<br>"),
            Event::Rule => self.html.push_str("<hr>"),
            Event::TaskListMarker(is_done) => self.write(html! {
                input type="checkbox" disabled checked[is_done] aria-label="Done";
            }),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => match self.open.last_mut() {
                Some(Open::Code { text: code, .. }) => code.push_str(&text),
                _ => self.write(visible(&text)),
            },
        }
    }

    fn write(&mut self, part: impl Render) {
        part.render_to(&mut self.html);
    }

    fn begin(&mut self, tag: Tag, source: &str) -> Open {
        let (start, end) = match tag {
            Tag::Paragraph => ("<p>", "</p>"),
            // The page's own headings are above these.
            Tag::Heading { level, .. } => match level as u8 {
                1 => ("<h3>", "</h3>"),
                2 => ("<h4>", "</h4>"),
                _ => ("<h5>", "</h5>"),
            },
            Tag::BlockQuote(_) => ("<blockquote>", "</blockquote>"),
            Tag::HtmlBlock => ("<pre>", "</pre>"),
            Tag::List(Some(first)) => {
                self.html.push_str(&format!("<ol start=\"{first}\">"));
                ("", "</ol>")
            }
            Tag::List(None) => ("<ul>", "</ul>"),
            Tag::Item => ("<li>", "</li>"),
            Tag::Emphasis => ("<em>", "</em>"),
            Tag::Strong => ("<strong>", "</strong>"),
            Tag::Strikethrough => ("<del>", "</del>"),
            Tag::Table(columns) => {
                self.columns = columns;
                ("<div class=\"table\" tabindex=\"0\"><table>", "</tbody></table></div>")
            }
            Tag::TableHead | Tag::TableRow => {
                (self.column, self.is_in_head) = (0, tag == Tag::TableHead);
                if self.is_in_head {
                    ("<thead><tr>", "</tr></thead><tbody>")
                } else {
                    ("<tr>", "</tr>")
                }
            }
            Tag::TableCell => return self.begin_cell(),
            Tag::Link { link_type: pulldown_cmark::LinkType::Email, dest_url, .. } => {
                return self.begin_link(&format!("mailto:{dest_url}"), "");
            }
            Tag::Link { dest_url, .. } => return self.begin_link(&dest_url, ""),
            Tag::Image { dest_url, .. } => return self.begin_link(&dest_url, "Image: "),
            Tag::CodeBlock(kind) => {
                let language = match &kind {
                    CodeBlockKind::Fenced(info) => {
                        info.split([' ', ',']).next().unwrap_or_default()
                    }
                    CodeBlockKind::Indented => "",
                };
                let last_line = source.trim_end().rsplit_once('\n').map_or("", |(_, last)| last);
                let is_whole = last_line.ends_with("```") || last_line.ends_with("~~~");
                return Open::Code { language: language.into(), text: String::new(), is_whole };
            }
            _ => ("", ""),
        };
        self.html.push_str(start);
        Open::Plain(end)
    }

    fn begin_cell(&mut self) -> Open {
        // The page's policy allows no `style` attribute.
        let class = match self.columns.get(self.column) {
            Some(Alignment::Center) => " class=\"center\"",
            Some(Alignment::Right) => " class=\"right\"",
            _ => "",
        };
        self.column += 1;
        let (name, end) = if self.is_in_head { ("th", "</th>") } else { ("td", "</td>") };
        self.html.push_str(&format!("<{name}{class}>"));
        Open::Plain(end)
    }

    fn begin_link(&mut self, written: &str, lead: &str) -> Open {
        let is_nested = self.open.iter().any(|it| matches!(it, Open::Link { is_linked: true, .. }));
        let url = followable(written).filter(|_| !is_nested);
        let target = visible(url.as_ref().map_or(written, Url::as_str)).render().into_string();
        if url.is_some() {
            self.html.push_str(&format!(
                "<a href=\"{target}\" target=\"_blank\" rel=\"noopener noreferrer\">"
            ));
        }
        let text_from = self.html.len();
        self.html.push_str(lead);
        Open::Link { target, is_linked: url.is_some(), text_from }
    }

    fn end(&mut self) {
        match self.open.pop() {
            Some(Open::Plain(end)) => self.html.push_str(end),
            Some(Open::Link { target, is_linked, text_from }) => {
                let text = &self.html[text_from..];
                let bare = target.strip_prefix("mailto:").or(target.strip_suffix('/'));
                let says_its_target = target.is_empty() || text == target || Some(text) == bare;
                self.html.push_str(if is_linked { "</a>" } else { "" });
                if !says_its_target {
                    self.write(html! { " " small.target { "(" (PreEscaped(target)) ")" } });
                }
            }
            Some(Open::Code { language, text, is_whole }) => {
                // A block that is still being written would be coloured again at each delta.
                let language = if is_whole { &language } else { "" };
                let code = self.colourist.colour(language, &visible(&text));
                self.write(html! { pre.block.source tabindex="0" { (code) } });
            }
            None => {}
        }
    }
}

/// The address, if a click may lead there. A user name in one only serves to disguise its host.
fn followable(address: &str) -> Option<Url> {
    let url = Url::parse(address).ok()?;
    let is_plain = url.username().is_empty() && url.password().is_none();
    (is_plain && matches!(url.scheme(), "http" | "https" | "mailto")).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(source: &str) -> String {
        let whole = markdown(source).into_string();
        whole["<div class=\"markdown\">".len()..whole.len() - "</div>".len()].into()
    }

    #[test]
    fn tables_tasks_and_code_are_drawn() {
        let table = drawn("| a | b |\r\n| - | -: |\r\n| **1** | 2 |");
        assert!(table.contains("<td><strong>1</strong></td><td class=\"right\">2</td>"), "{table}");
        assert!(drawn("- [x] paid").contains("disabled checked"));
        let code = drawn("```python\nif a:\n\treturn \"<é>\"\n```");
        assert!(code.contains("\n\t<span class=\"keyword\">return</span> "), "{code}");
        assert!(code.contains("<span class=\"string\">&quot;&lt;é&gt;&quot;</span>"), "{code}");
    }

    #[test]
    fn html_and_hidden_characters_stay_text() {
        assert_eq!(drawn("a <b>&#x202e;\u{7}"), r"<p>a &lt;b&gt;\u{202e}\u{7}</p>");
        assert_eq!(drawn("<script>x</script>"), "<pre>&lt;script&gt;x&lt;/script&gt;</pre>");
    }

    #[test]
    fn a_link_shows_its_target_and_an_image_is_only_a_link() {
        let link = |to: &str, text: &str| {
            format!("<a href=\"{to}\" target=\"_blank\" rel=\"noopener noreferrer\">{text}</a>")
        };
        let to = "https://b.example/?q=%22";
        let target = format!(" <small class=\"target\">({to})</small>");
        let disguised = drawn("[https://a.example](https://b.example/?q=\")");
        assert_eq!(disguised, format!("<p>{}{target}</p>", link(to, "https://a.example")));
        assert_eq!(
            drawn(&format!("![x]({to})")),
            format!("<p>{}{target}</p>", link(to, "Image: x"))
        );
        assert_eq!(drawn(&format!("<{to}>")), format!("<p>{}</p>", link(to, to)));
        for refused in [
            "javascript:x",
            "data:text/html,x",
            "/run/cancel",
            "//a.example",
            "https://a@b.example",
        ] {
            let expected = format!("<p>x <small class=\"target\">({refused})</small></p>");
            assert_eq!(drawn(&format!("[x]({refused})")), expected);
        }
    }

    #[test]
    fn each_beginning_of_a_text_closes_what_it_opens() {
        let whole = "# é\n> **a** [![b](http://c.example)](http://d.example)\n\n|a|\n|-|\n|1|\n\n```rs\nlet 天 = 1;\n```";
        for (end, _) in whole.char_indices() {
            let part = drawn(&whole[..end]).replace("<br>", "");
            assert_eq!(part.matches('<').count(), 2 * part.matches("</").count(), "{part}");
        }
    }

    #[test]
    fn what_is_too_long_or_too_deep_is_shown_whole_as_its_source() {
        let wide =
            format!("{0}|\n{1}|\n{2}", "|a".repeat(900), "|-:".repeat(900), "|x\n".repeat(900));
        for source in ["*a* ".repeat(MAX_BYTES), "- ".repeat(50_000) + "a", wide] {
            assert!(drawn(&source) == format!("<pre class=\"prose\">{source}</pre>"));
        }
    }
}
