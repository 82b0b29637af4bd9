//! Text that a person has to judge. It is raw, and never cut short.

use maud::{Markup, html};

use super::parts::{counted, text};

/// Past either of these a text scrolls in its box.
const MAX_LINES: usize = 16;
const MAX_CHARS: usize = 1200;

/// With its hidden characters as escapes, but for the CR of a CRLF.
pub fn lines(raw: &str) -> String {
    text(&raw.replace("\r\n", "\n")).into()
}

/// Puts the markup of a long text in a box that scrolls, and says what cannot be seen at once.
pub fn framed(raw: &str, shown: &Markup) -> Markup {
    let (lines, chars) = (raw.lines().count(), raw.chars().count());
    html! {
        @if lines > MAX_LINES || chars > MAX_CHARS {
            .scrolls tabindex="0" { (shown) }
            small.extent { "Scroll to read it all: " (counted(lines, "line")) ", " (counted(chars, "character")) "." }
        } @else { (shown) }
        @if raw.contains("\r\n") { small.extent { "It has CRLF line ends." } }
    }
}

pub fn inline(raw: &str) -> Markup {
    framed(raw, &html! { (lines(raw)) })
}

pub fn block(raw: &str) -> Markup {
    html! { .block.whole { (framed(raw, &html! { pre { (lines(raw)) } })) } }
}

/// What a tool says that a call would do, in colours if it is a unified diff.
pub fn preview(raw: &str) -> Markup {
    if !raw.starts_with("--- ") {
        return block(raw);
    }
    let diff = html! {
        pre {
            @for (number, line) in lines(raw).split_inclusive('\n').enumerate() {
                @match line.chars().next() {
                    _ if number < 2 => span.muted { (line) },
                    Some('@' | '\\') => span.muted { (line) },
                    Some('+') => ins { (line) },
                    Some('-') => del { (line) },
                    _ => span { (line) },
                }
            }
        }
    };
    html! { .block.whole.diff { (framed(raw, &diff)) } }
}
