//! Finds secrets such as `postgres` or `1234` only where the text says that they are one.

use super::spans::{Span, run_length};

/// How the name before a weak secret ends. A lone colon counts in a URL, before `@`.
const LABELS: [&str; 12] = [
    "password",
    "passwd",
    "passphrase",
    "pass",
    "pwd",
    "secret",
    "token",
    "apikey",
    "_key",
    "-key",
    "bearer",
    ":",
];

/// The most quotes, spaces and signs between a label and its value.
const MAX_GAP: usize = 24;

#[derive(Default)]
pub(super) struct WeakSecrets(pub(super) Vec<String>);

pub(super) struct Labelled {
    /// From the label to the byte after the value. It ends past a text that ends too soon to tell.
    pub(super) context: Span,
    pub(super) value: Option<Span>,
}

impl WeakSecrets {
    /// Whether a field of a JSON object is one of them under a label.
    pub(super) fn is_field(&self, name: &str, value: &str) -> bool {
        self.0.iter().any(|secret| secret == value)
            && LABELS.iter().any(|label| name.to_ascii_lowercase().ends_with(label))
    }

    pub(super) fn find(&self, text: &str) -> Vec<Labelled> {
        let text = if self.0.is_empty() { b"" } else { text.as_bytes() };
        let mut found = Vec::new();
        for start in 0..text.len() {
            let first = text[start].to_ascii_lowercase();
            for label in LABELS.iter().filter(|label| label.as_bytes()[0] == first) {
                self.after_label(text, start, label, &mut found);
            }
        }
        found
    }

    fn after_label(&self, text: &[u8], start: usize, label: &str, found: &mut Vec<Labelled>) {
        let unfinished = || Labelled { context: start..text.len() + 1, value: None };
        let written = &text[start..text.len().min(start + label.len())];
        if !written.eq_ignore_ascii_case(&label.as_bytes()[..written.len()]) {
            return;
        }
        let is_url = label == ":";
        let rest = &text[start + written.len()..];
        let gap = &rest[..if is_url { 0 } else { rest.len().min(MAX_GAP) }];
        let gap = &gap[..run_length(gap, |byte| b" \t\"'\\=:>".contains(&byte))];
        let from = start + written.len() + gap.len();
        if from == text.len() {
            return found.push(unfinished());
        }
        // With spaces alone it is a sentence, such as "the password postgres asks for".
        if !is_url && label != "bearer" && gap.iter().all(|byte| *byte == b' ') {
            return;
        }
        for secret in self.0.iter().map(String::as_bytes) {
            let end = from + secret.len();
            if text[from..].starts_with(secret) {
                let next = text.get(end).copied().unwrap_or(b' ');
                let ends = if is_url { next == b'@' } else { !next.is_ascii_alphanumeric() };
                found.push(Labelled { context: start..end + 1, value: ends.then_some(from..end) });
            } else if secret.starts_with(&text[from..]) {
                found.push(unfinished());
            }
        }
    }
}
