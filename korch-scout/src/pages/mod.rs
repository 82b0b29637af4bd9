//! The pages, for MCP Apps and MCP-UI. Each is one document that loads nothing, and runs no script but its own.

mod explorer;
mod highlight;
mod icons;
mod log;
mod markdown;

use base64::prelude::{BASE64_STANDARD, Engine};
pub(crate) use explorer::explorer;
use korch_core::visible;
pub(crate) use log::log;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use crate::target::one_line;
use crate::text::Excerpt;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const APP_SCRIPT: &str = concat!(include_str!("page.js"), include_str!("app.js"));
/// Lines come in blocks, which the browser lays out only when they are in view.
const LINES_IN_A_BLOCK: usize = 200;
/// Each line costs markup, so a file of a million empty ones is not shown whole.
const MAX_LINES: usize = 50_000;
/// Colours and Markdown can make a text thirty times longer, so a larger file is shown plain.
const MAX_STYLED_BYTES: usize = 256 << 10;

pub(crate) struct Heading {
    pub(crate) host: String,
    pub(crate) path: String,
}

struct Line {
    /// Set in a log.
    level: Option<&'static str>,
    markup: Markup,
}

/// The page that suits the file's name.
pub(crate) fn file(heading: &Heading, text: Excerpt) -> String {
    let is_renderable = !text.has_gap() && text.start.len() <= MAX_STYLED_BYTES;
    match extension(&heading.path).as_str() {
        "md" | "markdown" if is_renderable && text.start.lines().count() <= MAX_LINES => {
            markdown::markdown(heading, &text)
        }
        extension if extension == "log" || heading.path.starts_with("/var/log/") => {
            log(heading, text)
        }
        extension => code(heading, text, extension),
    }
}

/// In lower case, and without the number or date of a rotated file. A name with none is its own.
fn extension(path: &str) -> String {
    let unrotated = match path.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c)) {
        stem if path[stem.len()..].starts_with(['.', '-']) => stem,
        _ => path,
    };
    unrotated.rsplit(['/', '.']).next().unwrap_or_default().to_ascii_lowercase()
}

pub(crate) fn code(heading: &Heading, text: Excerpt, language: &str) -> String {
    let text = text.fit_lines(MAX_LINES);
    let lines = text.start.lines().count() + text.end.iter().flat_map(|end| end.lines()).count();
    let tools = html! { span.count { (counted(lines, "line", "lines")) } (copy_button(&text)) };
    document(heading, text.summary(), tools, source(&text, language))
}

/// The text to copy is kept exactly, which what is shown is not. One with a gap says so.
fn copy_button(text: &Excerpt) -> Markup {
    let text = if text.has_gap() { text.to_string() } else { text.start.clone() };
    html! { button #copy type="button" data-text=(serde_json::Value::from(text)) { "Copy" } }
}

fn source(text: &Excerpt, language: &str) -> Markup {
    let language = if text.size() <= MAX_STYLED_BYTES { language } else { "" };
    let lines = |part: &str| {
        let lines = highlight::lines(&readable(part), language).into_iter();
        Vec::from_iter(lines.map(|markup| Line { level: None, markup }))
    };
    numbered(text, &[lines(&text.start), lines(text.end.as_deref().unwrap_or_default())])
}

fn readable(text: &str) -> String {
    visible(&text.replace("\r\n", "\n")).into_owned()
}

/// The lines of a text's start and of its end.
fn numbered(text: &Excerpt, [start, end]: &[Vec<Line>; 2]) -> Markup {
    let blocks = |lines: &[Line], first: i64| {
        let mut numbers = first..;
        html! {
            @for block in lines.chunks(LINES_IN_A_BLOCK) {
                .block {
                    @for line in block { p data-n=[numbers.next()] data-level=[line.level] { (line.markup) } }
                }
            }
        }
    };
    let (first, first_of_end) = text.line_numbers();
    html! {
        .lines {
            (blocks(start, first))
            @if text.has_gap() { .gap { "Lines are left out here. Those below count from the end." } }
            (blocks(end, first_of_end))
        }
        @if start.is_empty() && end.is_empty() { p.nothing { "This is empty." } }
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// `note` says that only a part is shown.
fn document(heading: &Heading, note: Option<String>, tools: Markup, body: Markup) -> String {
    let (host, path) = (one_line(&heading.host), one_line(&heading.path));
    let body = html! {
        header { h1 { span.host { (host) } " " (path) } .tools { (tools) } }
        @if let Some(note) = note { p.note { (note) } }
        main { (body) }
    };
    frame(&format!("{host}:{path}"), &body, SCRIPT)
}

/// The one view of the MCP App, which takes on the page of each result.
pub(crate) fn app() -> String {
    frame("Scout", &html! { p.nothing { "Waiting for the host…" } }, APP_SCRIPT)
}

fn frame(title: &str, body: &Markup, script: &str) -> String {
    let hash = BASE64_STANDARD.encode(Sha256::digest(script));
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{hash}'; \
         base-uri 'none'"
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" data-version=(env!("CARGO_PKG_VERSION")) {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta http-equiv="x-dns-prefetch-control" content="off";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) script { (PreEscaped(script)) } }
        }
    };
    page.into_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(path: &str, text: &str) -> String {
        file(&Heading { host: "h".into(), path: path.into() }, text.to_owned().into())
    }

    #[test]
    fn lines_past_the_limit_are_cut() {
        for path in ["a.txt", "a.log"] {
            for lines in [50_000, 50_001] {
                let page = page(path, &("\n".repeat(lines - 1) + "the last"));
                assert_eq!(page.matches("<p data-n=").count(), 50_000);
                assert!(page.contains(">the last</p>"));
                assert_eq!(page.contains("first 25000 and the last 25000"), lines > 50_000);
            }
        }
    }

    #[test]
    fn a_text_past_the_limit_is_shown_plain() {
        for (path, start, styled) in
            [("a.rs", "// ", "<span class=\"comment\">"), ("a.md", "## ", "<h2")]
        {
            let text = start.to_owned() + &"x".repeat((256 << 10) - start.len());
            assert!(page(path, &text).contains(styled), "{path}");
            assert!(!page(path, &(text + "x")).contains(styled), "{path}");
        }
    }
}
