//! Bounds on what a tool gives: a page of lines, and the two ends of a command's output.

use std::collections::VecDeque;

use korch_core::ToolOutput;

const MAX_PAGE_BYTES: usize = 64 << 10;
/// For each end. A run cuts a long result further, and lets the model page through it.
const KEPT_BYTES: usize = 256 << 10;

/// The lines from the one of some number on, counted from 1.
pub struct Page {
    text: String,
    first: usize,
    limit: usize,
    seen: usize,
    is_full: bool,
}

impl Page {
    pub fn new(first: Option<usize>, limit: usize) -> Self {
        let first = first.unwrap_or(1).max(1);
        Self { text: String::new(), first, limit: limit.max(1), seen: 0, is_full: false }
    }

    /// Whether a line has been turned away.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Counts a line, and makes it from its number if it belongs on the page.
    pub fn offer(&mut self, line: impl FnOnce(usize) -> String) {
        self.seen += 1;
        let Some(taken) = self.seen.checked_sub(self.first) else { return };
        self.is_full = taken >= self.limit || self.text.len() >= MAX_PAGE_BYTES;
        if !self.is_full {
            self.text += &line(self.seen);
            self.text.push('\n');
        }
    }

    pub fn finish(mut self, if_none: &str) -> ToolOutput {
        if self.is_full {
            self.text += &format!("(there is more: go on with offset {})", self.seen);
        } else if self.seen == 0 {
            self.text = format!("({if_none})");
        } else if self.text.is_empty() {
            self.text = format!("(the offset is past the end, which is at {})", self.seen);
        }
        self.text.into()
    }
}

#[derive(Default)]
pub struct Ends {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Ends {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    pub fn into_text(self) -> String {
        let (mut head, mut tail) = (self.head, Vec::from(self.tail));
        if self.dropped > 0 {
            // Between words, since half a secret would not be masked.
            let end = head.iter().rposition(u8::is_ascii_whitespace).unwrap_or(head.len());
            let start = tail.iter().position(u8::is_ascii_whitespace).unwrap_or(0);
            let dropped = self.dropped + (head.len() - end) + start;
            head.truncate(end);
            head.extend(format!("\n[{dropped} bytes are left out]\n").bytes());
            tail.drain(..start);
        }
        String::from_utf8_lossy(&[head, tail].concat()).into()
    }
}
