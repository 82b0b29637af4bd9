//! The places of secrets in a text.

use std::borrow::Cow;
use std::ops::Range;

/// What stands in the place of a secret.
pub const MASK: &str = "[korch:masked]";

/// The bytes of a text that a secret takes up.
pub(super) type Span = Range<usize>;

/// Sorts spans, and joins those that overlap so that no part of either secret is left.
pub(super) fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// The text with [`MASK`] in place of each span.
pub(super) fn masked(text: &str, spans: Vec<Span>) -> Cow<'_, str> {
    if spans.is_empty() {
        return text.into();
    }
    let mut masked = String::with_capacity(text.len());
    let mut from = 0;
    for span in merged(spans) {
        masked.extend([&text[from..span.start], MASK]);
        from = span.end;
    }
    (masked + &text[from..]).into()
}

/// How many bytes at the start are of a kind.
pub(super) fn run_length(bytes: &[u8], is_of_kind: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|byte| !is_of_kind(*byte)).unwrap_or(bytes.len())
}

/// At most so many bytes from a position. A bounded look keeps a scan linear.
pub(super) fn ahead(text: &str, from: usize, length: usize) -> &str {
    &text[from..text.floor_char_boundary(from + length)]
}
