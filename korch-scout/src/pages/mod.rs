//! The MCP-UI pages. Each is one document that loads nothing, and runs no script but its own.

mod explorer;
mod highlight;
mod log;
mod markdown;

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
pub(crate) use explorer::explorer;
use korch_core::visible;
pub(crate) use log::log;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use crate::target::one_line;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// Lines come in blocks, which the browser lays out only when they are in view.
const LINES_IN_A_BLOCK: usize = 200;
/// Each line costs markup, so a file of a million empty ones is not shown whole.
const MOST_LINES: usize = 50_000;
/// Colours and Markdown can make a text thirty times longer, so a larger file is shown plain.
const LARGEST_STYLED: usize = 256 << 10;

static POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script}'; base-uri 'none'"
    )
});

pub(crate) struct Heading {
    pub(crate) host: String,
    pub(crate) path: String,
    /// Says that only a part is shown.
    pub(crate) note: Option<String>,
}

/// The page that suits the file's name.
pub(crate) fn file(heading: &Heading, text: &str) -> String {
    let name = heading.path.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let unrotated = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
    match name.rsplit('.').next().unwrap_or_default() {
        "md" | "markdown" if text.len() <= LARGEST_STYLED => markdown::markdown(heading, text),
        _ if unrotated.ends_with(".log") || heading.path.starts_with("/var/log/") => {
            log(heading, text)
        }
        extension => code(heading, text, extension),
    }
}

pub(crate) fn code(heading: &Heading, text: &str, language: &str) -> String {
    let tools = html! { span.count { (counted(text.lines().count(), "line", "lines")) } (copy_button(text)) };
    document(heading, tools, source(text, language))
}

/// The text to copy is kept exactly, which what is shown is not.
fn copy_button(text: &str) -> Markup {
    html! { button #copy type="button" data-text=(serde_json::Value::from(text)) { "Copy" } }
}

fn source(text: &str, language: &str) -> Markup {
    let (shown, language) =
        (readable(text), if text.len() <= LARGEST_STYLED { language } else { "" });
    let lines = highlight::lines(&shown, language).into_iter().map(|line| (None, line));
    numbered(lines.collect())
}

fn readable(text: &str) -> String {
    visible(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n")).into_owned()
}

/// Lines, each with its log level if it has one.
fn numbered(lines: Vec<(Option<&str>, Markup)>) -> Markup {
    let shown = &lines[..lines.len().min(MOST_LINES)];
    html! {
        .lines {
            @for (block, lines) in shown.chunks(LINES_IN_A_BLOCK).enumerate() {
                .block {
                    @for (at, (level, line)) in lines.iter().enumerate() {
                        p data-n=(block * LINES_IN_A_BLOCK + at + 1) data-level=[level] { (line) }
                    }
                }
            }
        }
        @if lines.is_empty() { p.nothing { "This is empty." } }
        @if lines.len() > MOST_LINES { p.note { "The first " (MOST_LINES) " lines are shown." } }
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn document(heading: &Heading, tools: Markup, body: Markup) -> String {
    let (host, path) = (one_line(&heading.host), one_line(&heading.path));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(*POLICY);
                meta http-equiv="x-dns-prefetch-control" content="off";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (host) ":" (path) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { h1 { span.host { (host) } " " (path) } .tools { (tools) } }
                @if let Some(note) = &heading.note { p.note { (note) } }
                main { (body) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(path: &str, text: &str) -> String {
        file(&Heading { host: "h".into(), path: path.into(), note: None }, text)
    }

    #[test]
    fn lines_past_the_limit_are_cut() {
        for path in ["a.txt", "a.log"] {
            for lines in [50_000, 50_001] {
                let page = page(path, &"\n".repeat(lines));
                assert_eq!(page.matches("<p data-n=").count(), 50_000);
                assert_eq!(page.contains("The first 50000 lines"), lines > 50_000);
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
