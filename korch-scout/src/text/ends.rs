//! The first and the last bytes of a file or an output, however long it is.

use std::borrow::Cow;
use std::collections::VecDeque;

use encoding_rs::{Encoding, UTF_8};

use super::excerpt::{first_lines, last_lines};
use super::{Excerpt, Masker, Source};

/// What is dropped on each side of the gap, where a secret may have lost what marks it as one.
pub(crate) const MAX_MARGIN: usize = 8 << 10;
/// The start that tells text from a binary file.
pub(crate) const SAMPLE_BYTES: usize = 1024;
/// A crash or a rotation leaves runs of NULs in many a log.
const NULS: &str = "\0\0\0\0\0\0\0\0";

#[derive(Debug, Default)]
pub(crate) struct Ends {
    pub(crate) start: Vec<u8>,
    /// Empty while `start` is all of it.
    pub(crate) end: VecDeque<u8>,
    pub(crate) size: u64,
}

/// UTF-8, unless a byte order mark says otherwise.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

impl Ends {
    pub(crate) fn is_whole(&self) -> bool {
        self.start.len() as u64 == self.size
    }

    /// Adds bytes, and keeps `limit` of them in all.
    pub(crate) fn push(&mut self, bytes: &[u8], limit: usize) {
        let was_whole = self.is_whole();
        self.size += bytes.len() as u64;
        if was_whole {
            self.start.extend_from_slice(bytes);
            if self.start.len() > limit {
                self.end = self.start.split_off(limit / 2).into();
            }
        } else {
            self.end.extend(bytes);
        }
        self.end.drain(..self.end.len().saturating_sub(limit / 2));
    }

    /// NULs alone do not make a file binary: `/proc` parts its words with them.
    pub(crate) fn is_binary(&self) -> bool {
        let start = &self.start[..self.start.len().min(SAMPLE_BYTES)];
        let is_foreign = |c: char| c.is_ascii_control() && !"\0\x07\x08\t\n\x0c\r\x1b".contains(c);
        let text = decode(start);
        text.contains('\0') && text.contains(is_foreign)
    }

    pub(crate) fn excerpt(&self, source: Source, masker: &Masker) -> Excerpt {
        let start = masker.mask(&decode(&self.start));
        if self.is_whole() {
            return Excerpt::new(without_nul_runs(&start), None, source);
        }
        let encoding = Encoding::for_bom(&self.start).map_or(UTF_8, |(encoding, _)| encoding);
        // UTF-16 must be entered at an even offset.
        let odd = (self.size - self.end.len() as u64) as usize % 2;
        let end = Vec::from(self.end.clone());
        let end = end.get(odd..).unwrap_or_default();
        let end = masker.mask(&encoding.decode_without_bom_handling(end).0);
        let inside_margin = |text: &str| text.len() - MAX_MARGIN.min(text.len().div_ceil(8));
        let start = without_nul_runs(first_lines(&start, inside_margin(&start)));
        let end = without_nul_runs(last_lines(&end, inside_margin(&end)));
        Excerpt::new(start, Some(end), source)
    }
}

fn without_nul_runs(mut text: &str) -> String {
    let mut shown = String::new();
    while let Some((before, after)) = text.split_once(NULS) {
        shown.extend([before, "[NUL bytes]"]);
        text = after.trim_start_matches('\0');
    }
    shown + text
}
