//! Finds the body of a private key from a marker at either end of it.
//!
//! The body is known by its lines of Base64, not by the other marker. That may have been cut off,
//! and a program that only names both markers has no key between them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::spans::{Span, ahead, run_length};

/// The most bytes between two lines of a body: a line break, and a prefix such as grep's.
const MAX_GAP: usize = 400;

/// The body that a marker opens or closes. Nothing before `floor` is looked at.
pub(super) fn body(text: &str, anchor: &Span, floor: usize) -> Option<Span> {
    let after = &text[anchor.end..];
    let opens = if &text[anchor.clone()] == "Private-" {
        let opens = after.starts_with("Lines:");
        (opens || after.starts_with("MAC:")).then_some(opens)?
    } else {
        let dashes = after.strip_prefix(" BLOCK").unwrap_or(after);
        let label = &text[text.ceil_char_boundary(anchor.start.saturating_sub(32))..anchor.start];
        let opens = label.rfind("END ") <= label.rfind("BEGIN ");
        (dashes.starts_with("---") || dashes.starts_with(" ---")).then_some(opens)?
    };
    if opens {
        let marker = run_length(after.as_bytes(), |byte| b" BLOCK".contains(&byte));
        let dashes = run_length(&after.as_bytes()[marker..], |byte| byte == b'-');
        after_opening(text, anchor.end + marker + dashes)
    } else {
        let label = text[floor..anchor.start]
            .trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == ' ');
        let end = if after.starts_with("MAC:") {
            anchor.start
        } else {
            floor + label.trim_end_matches('-').len()
        };
        before_closing(&text[..end], floor)
    }
}

/// A whole PEM file in Base64, as Kubernetes keeps one.
pub(super) fn encoded(text: &str, start: usize) -> Option<Span> {
    let head = BASE64_STANDARD.decode(ahead(text, start, 52)).ok()?;
    memchr::memmem::find(&head, b"PRIVATE KEY")?;
    runs(text, start).next()
}

fn after_opening(text: &str, from: usize) -> Option<Span> {
    let mut body: Option<Span> = None;
    // The runs since the last full line. A body's last line is among them.
    let mut short = Vec::new();
    let mut is_closed = false;
    let mut previous = from;
    for run in runs(text, from) {
        let gap = &text[body.as_ref().map_or(from, |body| body.end)..run.start];
        is_closed = text[previous..run.start].contains("---")
            || text[run.start..].starts_with("Private-MAC");
        if is_closed || gap.len() > MAX_GAP {
            break;
        }
        previous = run.end;
        if !is_full_line(&text[run.clone()]) {
            short.push(run);
        } else if body.is_none() || line_breaks(gap) <= 2 {
            body = Some(body.map_or(run.start, |body| body.start)..run.end);
            short.clear();
        } else {
            break;
        }
    }
    let Some(body) = body else {
        let whole = short.first()?.start..short.last()?.end;
        let is_base64 = !text[whole.clone()].contains([' ', '"', '\'', '.']) && whole.len() >= 8;
        return (is_base64 && (is_closed || is_mixed(&text[whole.clone()]))).then_some(whole);
    };
    let last = short.into_iter().rfind(|run| {
        let line = &text[run.clone()];
        if is_closed {
            line.contains(|c: char| c.is_ascii_uppercase() || c == '=' || c == '+')
        } else {
            line_breaks(&text[body.end..run.start]) <= 1 && is_mixed(line)
        }
    });
    Some(body.start..last.map_or(body.end, |last| last.end))
}

fn before_closing(text: &str, floor: usize) -> Option<Span> {
    let mut body: Option<Span> = None;
    let mut previous: Option<Span> = None;
    let mut last_start = floor;
    for run in runs(text, floor) {
        let is_near = |earlier: &Span| {
            let gap = &text[earlier.end..run.start];
            gap.len() <= MAX_GAP && line_breaks(gap) <= 2 && !gap.contains("---")
        };
        if is_full_line(&text[run.clone()]) {
            // The text may start in the middle of a line.
            let cut = previous.filter(|line| is_near(line) && is_mixed(&text[line.clone()]));
            last_start = body.filter(is_near).or(cut).map_or(run.start, |earlier| earlier.start);
            body = Some(last_start..run.end);
        }
        previous = Some(run);
    }
    let rest = &text[body?.end..];
    let is_adjacent = rest.len() <= MAX_GAP && line_breaks(rest) <= 4 && !rest.contains("---");
    // From its first line on, it reads like any other body.
    is_adjacent.then(|| after_opening(text, last_start)).flatten().map(|body| last_start..body.end)
}

/// The runs of Base64 from a position on. JSON encoders escape `/`, `+` and `=` within them.
fn runs(text: &str, from: usize) -> impl Iterator<Item = Span> {
    let bytes = text.as_bytes();
    let mut at = from;
    std::iter::from_fn(move || {
        let mut start = at;
        while at < bytes.len() {
            let backslashes = run_length(&bytes[at..], |byte| byte == b'\\');
            let (length, is_base64) = match &bytes[at + backslashes..] {
                [byte, ..] if backslashes == 0 => {
                    (1, byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
                }
                [b'/', ..] => (1, true),
                [b'u', b'0', b'0', b'2', b'b' | b'B' | b'f' | b'F', ..]
                | [b'u', b'0', b'0', b'3', b'd' | b'D', ..] => (5, true),
                [b'n' | b'r' | b't', ..] => (1, false),
                _ => (0, false),
            };
            if !is_base64 && start < at {
                break;
            }
            at += backslashes + length;
            if !is_base64 {
                start = at;
            }
        }
        (start < at).then_some(start..at)
    })
}

fn is_full_line(run: &str) -> bool {
    run.len() >= 32 || (run.len() >= 16 && is_mixed(run))
}

/// Base64 has far more capitals than words and names have.
fn is_mixed(run: &str) -> bool {
    let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
    let has_others = run.bytes().any(|byte| !byte.is_ascii_uppercase()) || run.contains("AAAA");
    run.ends_with('=') || (capitals >= 2 && capitals * 4 >= run.len() && has_others)
}

fn line_breaks(gap: &str) -> usize {
    gap.matches('\n').count().max(gap.matches("\\n").count())
}
